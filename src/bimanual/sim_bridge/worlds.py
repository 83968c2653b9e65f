"""Batched worlds behind the action path: wrist and hand targets in, one control period of physics out."""

import numpy as np

from bimanual.arrays import Array, namespace
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.policies.action import Control, motor_targets
from bimanual.policies.motion import Motion, MotionFilter
from bimanual.sim_bridge.device import Rows
from bimanual.sim_bridge.simulator import MUJOCO, Simulator
from bimanual.tasks.objects import HingedObject

SCORING_HZ = 180.0
TRAINING_HZ = 90.0
"""The longest step that still resolves the scene's contact springs, so that MuJoCo does not soften them."""
MAX_ARM_DELAY_S = 0.04


class Worlds:
    def __init__(
        self,
        cell: Cell,
        item: HingedObject,
        control: Control,
        count: int,
        physics_hz: float,
        simulator: Simulator = MUJOCO,
    ) -> None:
        self.item, self.control, self.count = item, control, count
        self.arms = Arms(cell)
        self.filter = MotionFilter(control.limits, control.period)
        substeps = int(np.ceil(physics_hz / control.rate_hz - 1e-6))
        self._timestep = control.period / substeps
        self.physics = simulator.open(cell, item, self._timestep, count)
        self.device = device = self.physics.device
        self._times = device.array(self._timestep * np.arange(1, substeps + 1)[:, None, None, None])
        self.motion = Motion.resting(device.zeros(count, 2, 26))
        self._target = device.zeros(count, 2, 26)
        waiting = round(MAX_ARM_DELAY_S / self._timestep)
        self._queue, self._delay = device.zeros(count, waiting, 2, 26), device.zeros(count)
        self._worlds, self._prompt = (
            device.array(np.arange(count)[:, None]),
            device.array(waiting + np.arange(substeps)),
        )

    @property
    def memory(self) -> list[Array]:
        """The live arrays, one row a world, that hold everything a step changes."""
        return [*self.physics.memory, *self.motion, self._target, self._queue]

    def reset(self, rows: Rows, motors: Array, states: Array, delay_s: Array) -> None:
        self.physics.reset(rows, motors, states)
        for field, value in zip(self.motion, Motion.resting(motors), strict=True):
            rows.put(field, value)
        rows.put(self._target, motors)
        rows.put(self._queue, motors[:, None])
        rows.put(self._delay, namespace(motors).round(delay_s / self._timestep))

    def step(self, wrists: Array, hands: Array, push: Array, alive: Array | None = None) -> None:
        xp = namespace(wrists)
        target = motor_targets(self.arms, wrists, hands, self.physics.joints)
        motion = self.filter.steer(self.motion.after(self.control.period), target, self._target)
        samples = xp.concat([self._queue, motion.position_after(self._times).swapaxes(0, 1)], axis=1)
        for field, value in zip(self.motion, motion, strict=True):
            field[...] = value
        self._target[...], self._queue[...] = target, samples[:, len(self._times) :]
        due = self._prompt - xp.astype(self._delay, xp.int64)[:, None]
        self.physics.step(samples[self._worlds, due], push, alive)
