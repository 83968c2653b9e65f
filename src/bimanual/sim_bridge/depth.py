"""A simulated Femto Bolt: ray-cast depth with occlusion, noise and dropouts. It needs no OpenGL."""

import mujoco
import numpy as np

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns
from bimanual.perception.camera import FEMTO_BOLT, FEMTO_BOLT_RANGE_M, Intrinsics
from bimanual.sim_bridge.rays import RayCaster
from bimanual.sim_bridge.scene import HIDDEN_GROUP, build_scene
from bimanual.tasks.objects import HingedObject

_SURROUND_M = 0.05
"""Rays are cast this far around the object. The rest of the image is left invalid, which saves most of the time."""
_NOISE_M, _NOISE_PER_M2, _BIAS_M = 0.001, 0.0012, 0.0015
_DROPOUT, _EDGE_DROPOUT, _EDGE_M, _MIN_COSINE = 0.02, 0.5, 0.03, 0.2


class DepthCamera:
    def __init__(self, cell: Cell, item: HingedObject, name: str, intrinsics: Intrinsics = FEMTO_BOLT) -> None:
        self.intrinsics, self._item, self._pose = intrinsics, item, cell.cameras[name].pose
        self._number = list(cell.cameras).index(name)
        self._model = build_scene(cell, item, 1.0)
        self._data, self._columns = mujoco.MjData(self._model), joint_columns(self._model)
        self._rays = RayCaster(
            self._model, np.flatnonzero(self._model.geom_group != HIDDEN_GROUP), self._pose, intrinsics
        )
        self._size = np.array([intrinsics.width, intrinsics.height])
        self._corners = np.stack([part.corners for part in item.parts])
        self.reseed(0, 0)

    def reseed(self, seed: int, trial: int) -> None:
        self._rng = np.random.default_rng([seed, trial, self._number, 0xD])
        self._bias = _BIAS_M * self._rng.normal()

    def render(self, joints: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Millimetres as uint16, 0 where invalid."""
        image, window = np.zeros(self._size[::-1], np.uint16), self._window(state)
        self._data.qpos[self._columns], self._data.qpos[-8:] = joints, state
        mujoco.mj_kinematics(self._model, self._data)
        depth, cosine = self._rays.cast(self._data, *window)
        shape = depth.shape
        # A pixel that straddles an edge mixes two distances, and the camera discards many such.
        edge = np.zeros(shape, dtype=bool)
        for jumps, before, after in (
            (np.abs(np.diff(depth, axis=0)) > _EDGE_M, edge[:-1], edge[1:]),
            (np.abs(np.diff(depth, axis=1)) > _EDGE_M, edge[:, :-1], edge[:, 1:]),
        ):
            before |= jumps
            after |= jumps
        valid = (depth > FEMTO_BOLT_RANGE_M[0]) & (depth < FEMTO_BOLT_RANGE_M[1]) & (cosine > _MIN_COSINE)
        valid &= self._rng.random(shape, np.float32) > np.where(edge, _EDGE_DROPOUT, _DROPOUT)
        spread = (_NOISE_M + _NOISE_PER_M2 * depth**2) / np.sqrt(np.maximum(cosine, _MIN_COSINE))
        noisy = depth + self._bias + spread * self._rng.standard_normal(shape, np.float32)
        image[window] = np.where(valid, noisy * 1000 + 0.5, 0)
        return image

    def _window(self, state: np.ndarray) -> tuple[slice, slice]:
        camera_from_parts = geometry.compose(geometry.invert(self._pose), self._item.part_poses(state))
        corners = geometry.transform(camera_from_parts[:, None], self._corners).reshape(-1, 3)
        z, k = np.maximum(corners[:, 2:], 0.1), self.intrinsics.k
        low = ((corners[:, :2] - _SURROUND_M) / z * k[:2] + k[2:]).min(0).clip(0, self._size).astype(int)
        high = ((corners[:, :2] + _SURROUND_M) / z * k[:2] + k[2:]).max(0).clip(0, self._size).astype(int)
        return slice(low[1], high[1]), slice(low[0], high[0])
