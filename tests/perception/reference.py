"""Readers of the public reference data, for the tests and the benchmarks."""

import json
import re

import numpy as np
import trimesh
from scipy.spatial import KDTree

from bimanual import geometry
from bimanual.perception import still_files
from bimanual.perception.alignment import View
from bimanual.perception.camera import Intrinsics

_NEAR_M = 0.02


class Bottle:
    """One real frame of `rgbd_bottle`. Its points are fixed beforehand: those near the mesh at the reference pose."""

    def __init__(self, data, frame):
        folder = data / "rgbd_bottle"
        text = (folder / "depth_camera.yaml").read_text()
        keys = "width", "height", "f_u", "f_v", "pp_x", "pp_y"
        self.camera = Intrinsics(*(json.loads(re.search(rf"{key}: (\S+)", text)[1]) for key in keys))
        colour_from_depth = np.reshape(json.loads(re.search(r"data: (\[.*?\])", text, re.DOTALL)[1]), (4, 4))
        in_colour = json.loads((folder / "schauma_reference_pose.json").read_text())["T_colorcam_from_schauma_obj_m"]
        self.reference = geometry.to_homogeneous(
            geometry.from_homogeneous(np.linalg.inv(colour_from_depth) @ in_colour)
        )
        self.mesh = still_files.read_surface(folder / "schauma.obj")
        self.depth = still_files.read_depth(folder / f"depth_camera_image_{frame}.png", self.camera)
        # A third of a millimetre apart, which stands in for the exact distance.
        self._surface = KDTree(trimesh.sample.sample_surface(trimesh.Trimesh(*self.mesh), 300_000, seed=0)[0])
        self.points = View(self.depth, self.camera.k).points()
        self.points = self.points[np.linalg.norm(self.points - self.reference[:3, 3], axis=1) < 0.25]
        self.points = self.points[self.distances(self.reference) < _NEAR_M][::4]

    def distances(self, pose):
        return self._surface.query((self.points - pose[:3, 3]) @ pose[:3, :3], distance_upper_bound=_NEAR_M)[0]

    def start(self, rng):
        """The reference pose, turned by 10 degrees about the mesh's origin and moved by 2 cm."""
        shift, axis = trimesh.unitize(rng.normal(size=(2, 3)))
        pose = self.reference.copy()
        pose[:3, :3] = geometry.to_matrix(geometry.from_rotvec(np.radians(10) * axis)) @ pose[:3, :3]
        pose[:3, 3] += 0.02 * shift
        return pose


def pose_errors(data):
    """MegaPose's errors on LM-O, from its best estimate of each instance, without the two symmetric objects.

    Rows of the image's number, a shift and a rotation vector, in axes whose z is the line of sight.
    """

    def best(name):
        rows = [line.split(",") for line in (data / "pose_estimates" / name).read_text().splitlines()[1:]]
        rows = sorted((row for row in rows if row[2] not in ("10", "11")), key=lambda row: float(row[3]))
        return {(int(row[1]), int(row[2])): np.array(f"{row[4]} {row[5]}".split(), float) for row in rows}

    truth, found, errors = best("ground_truth.csv"), best("megapose_estimates.csv"), []
    for key in sorted(truth.keys() & found.keys()):
        turn = geometry.to_rotvec(geometry.from_matrix(found[key][:9].reshape(3, 3) @ truth[key][:9].reshape(3, 3).T))
        axes = sight_axes(truth[key][9:])
        errors.append([key[0], *(found[key][9:] - truth[key][9:]) @ axes / 1000, *turn @ axes])
    return np.array(errors)


def sight_axes(sight):
    """As columns."""
    return trimesh.geometry.align_vectors([0, 0, 1], sight)[:3, :3]
