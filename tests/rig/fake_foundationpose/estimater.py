"""Stands in for NVlabs' `estimater`: its signatures, its demands on the inputs, and its silent failures.

In place of a network it reads each pixel's place on its part from the colours that `tests.rig.coloured` paints, and
fits those to the depth. So it fails, as the real one would, on swapped channels, a wrong K or unregistered depth.
"""

import logging
import os
import tempfile
import threading
import uuid
from pathlib import Path

import numpy as np
import torch
import trimesh
from nvdiffrast.torch import RasterizeCudaContext
from scipy.spatial.transform import Rotation

assert "CUDA_VISIBLE_DEVICES" in os.environ, "the GPU has to be chosen before this import"
logging.basicConfig(level=logging.INFO)
_NOISE_M, _NOISE_RAD = np.array([0.001, 0.001, 0.002]), 0.01
_BASIN_DIAMETERS, _BASIN_RAD = 0.15, 0.25
"""What an iteration of tracking can make up."""
_HOME = "/home/someone/debug/"
wp, mycpp = object(), next(Path(__file__).parent.glob("mycpp/build"), None)
"""None after a failed import, as there."""


class _Predictor:
    RUN = ""

    def __init__(self):
        for name in ("config.yml", "model_best.pth"):
            (Path(__file__).parent / "weights" / self.RUN / name).read_bytes()


class ScorePredictor(_Predictor):
    RUN = "2024-01-11-20-02-45"


class PoseRefinePredictor(_Predictor):
    RUN = "2023-10-28-18-33-37"


class FoundationPose:
    def __init__(
        self,
        model_pts,
        model_normals,
        symmetry_tfs=None,
        mesh=None,
        scorer=None,
        refiner=None,
        glctx=None,
        debug=0,
        debug_dir=_HOME,
    ):
        assert debug_dir != _HOME, "the default debug_dir is in someone's home"
        assert isinstance(mesh, trimesh.Trimesh) and mesh.extents.max() < 2, "the mesh is a trimesh in metres"
        assert mycpp and mesh.vertices.dtype == np.float64
        assert np.shape(model_pts) == np.shape(model_normals) == mesh.vertices.shape
        assert isinstance(scorer, ScorePredictor) and isinstance(refiner, PoseRefinePredictor)
        assert isinstance(glctx, RasterizeCudaContext)
        Path(debug_dir).mkdir(parents=True, exist_ok=True)
        self.model_center, self.diameter, self._extents = mesh.bounds.mean(0), mesh.scale, mesh.extents
        self.mesh_path = f"{tempfile.gettempdir()}/{uuid.uuid4()}.obj"
        Path(self.mesh_path).touch()
        self.pose_last = None
        self._rng = np.random.default_rng(0)

    def register(self, K, rgb, depth, ob_mask, ob_id=None, glctx=None, iteration=5):
        _check(rgb, depth, K)
        assert ob_mask.shape == depth.shape
        v, u = np.nonzero((ob_mask > 0) & (depth >= 0.001))
        pose = np.eye(4)
        if len(v) < 4:
            return pose  # and pose_last stays as it was
        pose[:3, 3] = np.linalg.solve(K, [(u.min() + u.max()) / 2, (v.min() + v.max()) / 2, 1]) * np.median(depth[v, u])
        found = self._fit(rgb, depth, K, pose)
        if found is not None and np.linalg.norm(found[:3, 3] - pose[:3, 3]) < self.diameter / 2:
            pose = found
        flip = np.diag(
            [*np.where(np.arange(3) == self._rng.integers(3), 1.0, -1.0), 1.0]
        )  # a plain part looks the same
        return self._keep(pose @ flip)

    def track_one(self, rgb, depth, K, iteration, extra={}):  # noqa: B006
        if self.pose_last is None:
            raise RuntimeError
        _check(rgb, depth, K)
        assert self.pose_last.device == "cuda" and self.pose_last.dtype is torch.float
        pose = self.pose_last.reshape(1, 4, 4).data.cpu().numpy()[0].astype(float)
        found = self._fit(rgb, depth, K, pose)
        if found is not None:
            shift, turn = (
                np.linalg.norm(found[:3, 3] - pose[:3, 3]),
                Rotation.from_matrix(found[:3, :3] @ pose[:3, :3].T),
            )
            if shift < iteration * _BASIN_DIAMETERS * self.diameter and turn.magnitude() < iteration * _BASIN_RAD:
                pose = found
        return self._keep(pose)  # lost or not, it answers alike

    def _fit(self, rgb, depth, K, near):
        """The pose of the centred mesh, from its pixels around `near`."""
        v, u = np.nonzero(((rgb & 1) @ [1, 2, 4] == round(1000 * self._extents.sum()) % 7 + 1) & (depth >= 0.001))
        rays = np.stack([u, v, np.ones_like(u)], axis=1) @ np.linalg.inv(K).T
        inside = (np.abs(rays * near[2, 3] - near[:3, 3]) < 0.6 * self.diameter).all(1)
        if inside.sum() < 40:
            return None
        seen, own = (rays * depth[v, u, None])[inside], ((rgb[v, u][inside] >> 1) / 127 - 0.5) * (self._extents + 0.02)
        pose = np.eye(4)
        pose[:3, :3] = Rotation.align_vectors(seen - seen.mean(0), own - own.mean(0))[0].as_matrix()
        pose[:3, 3] = seen.mean(0) - pose[:3, :3] @ own.mean(0)
        return pose

    def _keep(self, pose):
        pose = pose.copy()
        pose[:3, :3] = Rotation.from_rotvec(self._rng.normal(0, _NOISE_RAD, 3)).as_matrix() @ pose[:3, :3]
        pose[:3, 3] += self._rng.normal(0, _NOISE_M)
        self.pose_last = torch.as_tensor(pose[None], device="cuda", dtype=torch.float)
        pose[:3, 3] -= pose[:3, :3] @ self.model_center
        return pose.astype(np.float32)


def _check(rgb, depth, K):
    logging.info("a line for every call")
    assert threading.current_thread() is threading.main_thread()
    assert rgb.dtype == np.uint8 and rgb.shape == (*depth.shape, 3) and rgb.flags.c_contiguous
    assert depth.dtype.kind == "f" and depth.min() >= 0 and depth.max() < 20, "depth is in metres, 0 where invalid"
    assert K.shape == (3, 3) and K[0, 1] == 0 and K[2].tolist() == [0, 0, 1]
    assert K.dtype == np.float64, "torch multiplies it with points that have the mesh's precision"
