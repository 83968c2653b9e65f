"""Batched worlds behind the action path: wrist and hand targets in, one control period of physics out."""

import numpy as np

from bimanual.arrays import join
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.policies.action import Control, motor_targets
from bimanual.policies.motion import Motion, MotionFilter
from bimanual.sim_bridge.mujoco_backend import MujocoBackend
from bimanual.sim_bridge.scene import build_scene
from bimanual.tasks.objects import HingedObject

PHYSICS_HZ = 180.0
MAX_DELAY_S = 0.1


class Worlds:
    def __init__(
        self, cell: Cell, item: HingedObject, control: Control, count: int, physics_hz: float = PHYSICS_HZ
    ) -> None:
        self.item, self.control, self.count = item, control, count
        self.arms = Arms(cell)
        self.filter = MotionFilter(control.limits, control.period)
        substeps = int(np.ceil(physics_hz / control.rate_hz - 1e-6))
        self._timestep = control.period / substeps
        self._times = self._timestep * np.arange(1, substeps + 1)[:, None, None, None]
        self.physics = MujocoBackend(build_scene(cell, item, self._timestep), count)
        self.motion = Motion.resting(np.zeros((count, 2, 26)))
        self._target = np.zeros((count, 2, 26))
        self._queue = np.zeros((count, round(MAX_DELAY_S / self._timestep) + substeps, 2, 26))
        self._delay = np.zeros(count, dtype=int)

    @property
    def memory(self) -> list[np.ndarray]:
        """The live arrays, one row a world, that hold everything a step changes."""
        return [self.physics.snapshot, *self.motion, self._target, self._queue]

    def reset(
        self, ids: np.ndarray, wrists: np.ndarray, hands: np.ndarray, states: np.ndarray, delay_s: np.ndarray | float
    ) -> None:
        motors = join(self.arms.reach(wrists), hands)
        self.physics.reset(ids, motors, states)
        for field, value in zip(self.motion, Motion.resting(motors), strict=True):
            field[ids] = value
        self._target[ids], self._queue[ids] = motors, motors[:, None]
        self._delay[ids] = np.round(np.divide(delay_s, self._timestep))

    def step(
        self, wrists: np.ndarray, hands: np.ndarray, push: np.ndarray | float = 0.0, ids: np.ndarray | None = None
    ) -> None:
        """With `ids`, physics skips the other worlds."""
        target = motor_targets(self.arms, wrists, hands, self.physics.joints)
        self.motion = self.filter.steer(self.motion.after(self.control.period), target, self._target)
        self._target = target
        samples = self.motion.position_after(self._times).swapaxes(0, 1)
        substeps, length = samples.shape[1], self._queue.shape[1]
        self._queue = np.concatenate([self._queue[:, substeps:], samples], axis=1)
        due = np.arange(length - substeps, length) - self._delay[:, None]
        self.physics.step(self._queue[np.arange(self.count)[:, None], due], push, ids)
