"""Runs FoundationPose on an object's two parts for `perception/foundationpose.py`. It has not met the real one.

Poses are `camera_from_part`, 4 x 4. Each call brings the poses to start from, so nothing here can go stale.
"""

from __future__ import annotations

import fcntl
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from protocol import serve

_REGISTER_ITERATIONS, _TRACK_ITERATIONS = 5, 2


@contextmanager
def _alone() -> Iterator[None]:
    """For work that takes gigabytes, which the cameras' workers do in turn."""
    with Path(__file__).open("rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        yield


class Parts:
    def __init__(self, shared: np.ndarray, *, checkout: str, gpu: int, meshes: list[list[Any]]) -> None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)  # before CUDA loads
        sys.path.insert(0, checkout)
        import nvdiffrast.torch
        import torch
        import trimesh
        from estimater import FoundationPose, PoseRefinePredictor, ScorePredictor, mycpp, wp

        if mycpp is None or wp is None:  # it passes over a failed import of either, and fails obscurely later
            sys.exit("FoundationPose's mycpp is not built, or its warp-lang does not load. Follow its README again.")
        logging.disable(logging.INFO)  # it writes a dozen lines a call
        self._shared, self._torch, self._parts = shared, torch, []
        common = {
            "scorer": ScorePredictor(),
            "refiner": PoseRefinePredictor(),
            "glctx": nvdiffrast.torch.RasterizeCudaContext(),
        }
        for vertices, faces in meshes:
            mesh = trimesh.Trimesh(vertices, faces, process=False)
            mesh.unmerge_vertices()  # it shades by vertex normals, which would round off every edge
            with _alone(), tempfile.TemporaryDirectory() as unused:  # it takes the distance of every pair of vertices
                part = FoundationPose(
                    mesh.vertices, mesh.vertex_normals, mesh=mesh, debug=0, debug_dir=unused, **common
                )
            Path(part.mesh_path).unlink()  # a copy that it leaves in /tmp and never reads
            self._parts.append(part)

    def register(self, part: int, shape: list[int], k: list[list[float]]) -> list[list[float]] | None:
        """None where FoundationPose gave up, which shows only in that it sets no `pose_last`."""
        estimator = self._parts[part]
        estimator.pose_last = None
        rgb, depth, mask = (self._image(name, shape) for name in ("rgb", "depth", "mask"))
        with _alone():  # it scores 252 poses at once
            pose = estimator.register(K=np.array(k), rgb=rgb, depth=depth, ob_mask=mask, iteration=_REGISTER_ITERATIONS)
            self._torch.cuda.empty_cache()
        return None if estimator.pose_last is None else pose.tolist()

    def track(self, starts: list[Any], shape: list[int], k: list[list[float]]) -> list[list[list[float]]]:
        rgb, depth, poses = self._image("rgb", shape), self._image("depth", shape), []
        for estimator, start in zip(self._parts, np.array(starts)):
            start[:3, 3] += start[:3, :3] @ estimator.model_center  # it keeps the pose of a centred mesh
            estimator.pose_last = self._torch.as_tensor(start, device="cuda", dtype=self._torch.float)
            poses.append(estimator.track_one(rgb=rgb, depth=depth, K=np.array(k), iteration=_TRACK_ITERATIONS).tolist())
        return poses

    def _image(self, name: str, shape: list[int]) -> np.ndarray:
        pixels = self._shared[name][: shape[0] * shape[1]]
        return pixels.reshape(*shape, *pixels.shape[1:])


if __name__ == "__main__":
    serve(Parts)
