"""The command node's stops, applied to batched worlds once a control period, as a graph in lockstep applies them."""

import numpy as np

from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.robots import ARM, JOINTS_TO_MOTORS
from bimanual.control.messages import Stop
from bimanual.control.stops import PhysicalStops
from bimanual.policies.motion import Motion
from bimanual.sim_bridge.mujoco_backend import MujocoBackend
from bimanual.sim_bridge.worlds import Worlds

_LOOK_CLOSER_M = 0.005
"""A braking path is checked all along once its end comes this near to the guard's clearance."""
_RESOLVED_STEP_RAD = np.array([0.25 * link.effort / link.stiffness for link in ARM])
"""A joint that moves further in one physics step gets over a quarter of its rated torque from that step alone."""


class BatchStops:
    """Make it once the worlds are at their start."""

    def __init__(self, cell: Cell, worlds: Worlds) -> None:
        assert isinstance(worlds.physics, MujocoBackend)
        self._worlds, self._physics, self._now = worlds, worlds.physics, 0.0
        self._guard, self._roomy = CollisionModel(cell), CollisionModel(cell, cell.safety.clearance_m + _LOOK_CLOSER_M)
        self._stops = PhysicalStops(
            cell, self._now, worlds.motion.position, np.zeros((worlds.count, 2, 3)), worlds.control.rate_hz
        )

    def after_step(self, alive: np.ndarray) -> dict[int, Stop]:
        """The stops that the last step caused, by the index of each world that is `alive` and has one."""
        worlds, physics, stops = self._worlds, self._physics, self._stops
        self._now += worlds.control.period
        stops.on_command(worlds.motion.position_after(worlds.control.period))
        found = [
            *self._collisions(np.flatnonzero(alive)),
            *stops.overloads(self._now, physics.hand_forces, self._torques()),
            *stops.tracking(self._now, physics.joints @ JOINTS_TO_MOTORS),
        ]
        return {world: stop for world, stop in reversed(found) if alive[world]}

    def _torques(self) -> np.ndarray:
        """At a long physics step a fast joint's servo chatters, so its torque is left out. An obstacle slows it."""
        physics = self._physics
        resolved = np.abs(physics.joint_speeds[..., :6]) * physics.model.opt.timestep < _RESOLVED_STEP_RAD
        return physics.joint_efforts[..., :6] * resolved

    def _collisions(self, ids: np.ndarray) -> list[tuple[int, Stop]]:
        """From one step to the next, the end of the braking path runs ahead over all that the path will cover."""
        pieces = Motion(*(field[ids].reshape(-1, field.shape[-1]) for field in self._worlds.motion))
        paths = self._worlds.filter.braking(pieces)[0]
        paths = paths.reshape(len(paths), len(ids), 2, -1).swapaxes(0, 1)
        return [
            (int(world), Stop(cause="collision ahead", detail=names))
            for world, path in zip(ids, paths, strict=True)
            if self._roomy.nearest(path[-1])[1] and (names := self._guard.first_hit(path))
        ]
