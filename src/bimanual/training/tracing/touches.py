"""Where a person's fingertips touched the object, and so where the robots' should be."""

from dataclasses import dataclass, replace

import numpy as np
import trimesh
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.tasks import metric
from bimanual.tasks.objects import Part
from bimanual.tasks.task import Task

RATE_HZ = 30.0
_TIP_RADIUS_M, _TOUCHING_M, _APART_M = 0.0075, 0.012, 0.019
_SAMPLES, _NEIGHBOURS = 30_000, 12
_WAITING_M, _REACH_IN_FRAMES = 0.02, 3
_EASING = np.array([0.25, 0.25, 0.3])
"""The shares of the tolerances by which the goal's corners are cut."""


@dataclass(frozen=True)
class Touches:
    """Frames at `RATE_HZ`. All but `states` and `palms` are for (frames, 2, 5) fingertips."""

    states: np.ndarray
    """Of the object: the goal, eased."""
    places: np.ndarray
    normals: np.ndarray
    """Of the nearest surface."""
    firmness: np.ndarray
    """From 0 in free air to 1 on the object."""
    parts: np.ndarray
    palms: np.ndarray
    """Their orientations."""

    @property
    def grasps(self) -> np.ndarray:
        """(frames, 2): how often each hand has let go or changed parts. The way to a grasp counts as part of it."""
        on_part = blur(np.stack([(self.firmness * (self.parts == part)).sum(-1) for part in (0, 1)], axis=-1), 3)
        kinds = np.where(on_part.sum(-1) < 1, -1, on_part.argmax(-1))
        return np.cumsum(np.pad((kinds[1:] != kinds[:-1]) & (kinds[:-1] >= 0), ((1, 0), (0, 0))), axis=0)

    def only(self, frames: slice) -> "Touches":
        return Touches(*(values[frames] for values in vars(self).values()))

    def moved(self, poses: np.ndarray) -> "Touches":
        """With the object, by a pose a frame in its own axes."""
        states = join(geometry.compose(self.states, poses), self.states[:, 7:])
        moves = geometry.compose(states, geometry.invert(self.states))[:, None, None]
        places, normals = geometry.transform(moves, self.places), geometry.rotate(moves[..., 3:], self.normals)
        return replace(self, states=states, places=places, normals=normals)


def blur(values: np.ndarray, frames: float, order: int = 0) -> np.ndarray:
    """Over time. With an `order`, that derivative, per frame."""
    return gaussian_filter1d(values.astype(float), frames, axis=0, order=order, mode="nearest")


def airborne(states: np.ndarray) -> np.ndarray:
    """From 0 for an object that stands on its support to 1 for one that is clear of it."""
    return geometry.smoothstep((states[..., 2:3] - 0.002) / 0.015)


def touches_of(task: Task) -> Touches:
    assert task.wrists is not None and task.fingertips is not None
    times, goal = task.frame_times(RATE_HZ), task.goal(RATE_HZ)
    rows = np.interp(times, task.times, np.arange(len(task.times))).round().astype(int)
    states, poses = _eased(task, goal), task.item.part_poses(task.states[rows])
    own = [geometry.transform(geometry.invert(poses[:, k, None, None]), task.fingertips[rows]) for k in (0, 1)]
    gaps, spots, normals = map(np.array, zip(*map(_nearest, task.item.parts, own), strict=True))
    parts = (blur(gaps[1] - gaps[0], 2) < 0).astype(int)
    firmness = geometry.smoothstep((_APART_M - blur(np.choose(parts, gaps), 1.5)) / (_APART_M - _TOUCHING_M))
    places, outward = [], []
    for part, pose in enumerate(task.item.part_poses(states).swapaxes(0, 1)[:, :, None, None]):
        # In the part's own frame a fingertip that holds it stands still, so there noise can be averaged away.
        weights = (firmness * (parts == part))[..., None] + 1e-6
        spot, normal = (blur(weights * values[part], 2.5) / blur(weights, 2.5) for values in (spots, normals))
        places.append(geometry.transform(pose, own[part] + firmness[..., None] * (spot - own[part])))
        outward.append(geometry.rotate(pose[..., 3:], normal / (norm(normal) + 1e-12)))
    tips, palms = places[0] + blur(parts, 1)[..., None] * (places[1] - places[0]), task.wrists[rows, :, 3:]
    for side in (0, 1):  # a person reaches in from afar, but the robots wait near
        first = max(0, int(np.argmax(firmness[:, side].sum(-1) > 1.5)) - _REACH_IN_FRAMES)
        away = (tips[:first, side] - tips[first, side]).mean(1, keepdims=True)
        tips[:first, side] = tips[first, side] + away * np.tanh(norm(away) / _WAITING_M) * _WAITING_M / (
            norm(away) + 1e-9
        )
        palms[:first, side] = palms[first, side]
    return Touches(states, tips, np.choose(parts[..., None], outward), firmness, parts, palms)


def _nearest(part: Part, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's gap to the surface, where the middle of a fingertip that touches it would be, and the normal."""
    mesh = trimesh.Trimesh(*part.mesh(), process=False)
    samples, faces = trimesh.sample.sample_surface(mesh, _SAMPLES, seed=0)[:2]
    gaps, found = KDTree(samples).query(points, _NEIGHBOURS)
    normals = mesh.face_normals[faces[found]].mean(-2)
    normals /= norm(normals) + 1e-9
    heights = ((points - samples[found].mean(-2)) * normals).sum(-1)
    sunk = (heights < 0) & (gaps[..., 0] < _TOUCHING_M)
    return gaps[..., 0] * np.where(sunk, 0.3, 1.0), points + normals * (_TIP_RADIUS_M - heights[..., None]), normals


def _eased(task: Task, goal: np.ndarray) -> np.ndarray:
    """A person is quicker than the arms, which need every bit that the tolerances can spare."""
    turned = np.vstack([np.zeros(3), geometry.turn(goal[:-1, 3:7], goal[1:, 3:7])]).cumsum(0)
    exact = eased = join(goal[:, :3], turned, goal[:, 7:])
    lifted = geometry.smoothstep((goal[:, 2:3] - 0.004) / 0.04)
    room = np.repeat(_EASING * metric.tolerances(task.item) * join(lifted, lifted, 0 * lifted + 1), [3, 3, 1], axis=1)
    for _ in range(6):
        eased = blur(eased, 1.5).clip(exact - room, exact + room)
    eased = blur(eased, 1)
    return join(
        eased[:, :3], geometry.multiply(geometry.from_rotvec((eased - exact)[:, 3:6]), goal[:, 3:7]), eased[:, 6:]
    )
