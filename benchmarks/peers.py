"""What the tracker and fusion are compared with."""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.perception.fusion import GATE
from bimanual.perception.model import Model
from bimanual.tasks import metric


class IcpSettings(NamedTuple):
    distance_m: float
    tukey_m: float
    iterations: int
    points: int
    """At most, of the image."""
    samples: int
    """Of each part."""


ICP = {"icp": IcpSettings(0.012, 0.003, 10, 3000, 4000), "light_icp": IcpSettings(0.007, 0.004, 4, 1000, 1500)}
"""The most accurate of 17 settings tried on other seeds, and a quick one that gives up some accuracy."""


class PartIcp:
    """Open3D's point-to-plane ICP of the image's points to each part. The parts have exact normals, found once."""

    def __init__(self, model: Model, settings: IcpSettings) -> None:
        import open3d  # the `bench` extra

        open3d.utility.set_max_threads(1)
        self._open3d, self._model, self._settings, self._parts = open3d, model, settings, []
        for part in model.parts:
            points, faces = part.sample(settings.samples, return_index=True, seed=0)
            self._parts.append((np.array(points), part.face_normals[faces]))
        self._icp = registration = open3d.pipelines.registration
        self._estimation = registration.TransformationEstimationPointToPlane(registration.TukeyLoss(settings.tukey_m))
        self._criteria = registration.ICPConvergenceCriteria(1e-3, 1e-5, settings.iterations)

    def track(self, points: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, float]:
        """From each part's 4 x 4 pose in the camera to the bottom part's, and the angle between the two."""
        points, poses = points[:: 1 + len(points) // self._settings.points], []
        for (samples, normals), start, corners in zip(self._parts, starts, self._model.corners, strict=True):
            local, reach = (points - start[:3, 3]) @ start[:3, :3], self._settings.distance_m
            near = local[((local > corners[0] - reach) & (local < corners[-1] + reach)).all(1)]
            facing = ((samples + start[:3, 3] @ start[:3, :3]) * normals).sum(1) < 0
            source, target = self._cloud(near), self._cloud(samples[facing])
            target.normals = self._open3d.utility.Vector3dVector(normals[facing])
            moved = np.eye(4)
            if len(near) > 10:
                moved = self._icp.registration_icp(
                    source, target, reach, moved, self._estimation, self._criteria
                ).transformation
            poses.append(start @ np.linalg.inv(moved))
        turn, hinge = poses[0][:3, :3].T @ poses[1][:3, :3], self._model.hinge
        return poses[0], float(np.clip(geometry.to_rotvec(geometry.from_matrix(turn)) @ hinge[3:6], *hinge[6:]))

    def _cloud(self, points: np.ndarray) -> object:
        return self._open3d.geometry.PointCloud(self._open3d.utility.Vector3dVector(points))


def plain_rule(states: np.ndarray, goal: np.ndarray) -> np.ndarray | None:
    """Appendix C.1: the mean of the estimates that lie within the gate around the goal."""
    kept = states[~metric.breached(metric.errors(states, goal), GATE)]
    return geometry.average(kept) if len(kept) else None
