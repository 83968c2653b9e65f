"""Rules out paths without simulating them: out of reach, too fast, blocked, or through the object."""

import mujoco
import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.kinematics import Arms, regularity
from bimanual.cell.model import joint_columns
from bimanual.cell.robots import MOTORS_TO_JOINTS
from bimanual.sim_bridge.scene import PARTS, build_scene
from bimanual.tasks import metric
from bimanual.training.job import Problem

_CLEARANCE_M = 0.02
"""Kept from obstacles, so that feedback has room before the collision guard stops it."""
_MIN_REGULARITY, _SPEED_SHARE = 0.3, 0.7
_NEARBY_ITERATIONS = 7


class Screen:
    """Wrist paths are (..., frames, 2, 7), for the object at rest, and are tried from the ends of the reset region."""

    def __init__(self, problem: Problem) -> None:
        cell = problem.cell
        self.arms, self._speeds = Arms(cell), _SPEED_SHARE * problem.settings.control.limits.speed[:6]
        self._roomy, self._guard = CollisionModel(cell, _CLEARANCE_M), CollisionModel(cell)
        self._model = model = build_scene(cell, problem.task.item, 1.0)
        held = np.isin(model.geom_bodyid, [model.body(part).id for part in PARTS])
        solid = model.geom_contype != 0
        # Only the robots against the object.
        model.geom_contype[:], model.geom_conaffinity[:] = held & solid, ~held & (model.geom_bodyid > 0)
        self._data, self._columns = mujoco.MjData(model), joint_columns(model)

    def in_object(self, wrists: np.ndarray, hands: np.ndarray, states: np.ndarray, enough: np.ndarray) -> np.ndarray:
        """For each path, whether in some frame the robots are deeper in the object, at `states`, than `enough`."""
        joints, data = join(self._angles(wrists, wrists[:, :1]), hands) @ MOTORS_TO_JOINTS, self._data

        def too_deep(angles: np.ndarray, state: np.ndarray, limit: float) -> bool:
            data.qpos[self._columns], data.qpos[-len(state) :] = angles, state
            mujoco.mj_kinematics(self._model, data)
            mujoco.mj_collision(self._model, data)
            return bool(data.ncon and -data.contact.dist.min() > limit)

        return np.array([any(map(too_deep, path, states, enough)) for path in joints], dtype=bool)

    def faults(self, wrists: np.ndarray, hands: np.ndarray, times: np.ndarray) -> list[str]:
        """For each path, why the arms cannot follow it with room to spare, or nothing."""
        wrists = geometry.compose(metric.EXTREME_STARTS[:, None, None], wrists[:, None])
        angles = self._angles(wrists, wrists[:, :1, :1])
        far = np.linalg.norm(self.arms.wrists(angles)[..., :3] - wrists[..., :3], axis=-1).max((1, 2, 3)) > 1e-3
        far |= regularity(angles).min((1, 2, 3, 4)) < _MIN_REGULARITY
        fast = (np.abs(np.diff(angles, axis=2)) / np.diff(times)[:, None, None] > self._speeds).any((1, 2, 3, 4))
        motors = join(angles, np.broadcast_to(hands[:, None], (*angles.shape[:-1], hands.shape[-1])))

        def fault(index: int) -> str:
            if far[index] or fast[index]:
                return "out of the arms' reach" if far[index] else "too fast for the arms"
            return "blocked" * any(self._roomy.nearest(frame)[1] for frame in motors[index].reshape(-1, 2, 26))

        return [fault(index) for index in range(len(wrists))]

    def first_stop(self, wrists: np.ndarray, hands: np.ndarray) -> tuple[int, str] | None:
        """A frame of one path at which the collision guard would stop the robots, and who would be too near."""
        for start in metric.EXTREME_STARTS:
            for index, frame in enumerate(join(self.arms.reach(geometry.compose(start, wrists)), hands)):
                if names := self._guard.nearest(frame)[1]:
                    return index, names
        return None

    def _angles(self, wrists: np.ndarray, first: np.ndarray) -> np.ndarray:
        return self.arms.solve(wrists, self.arms.reach(first) + 0 * wrists[..., :6], _NEARBY_ITERATIONS)
