"""Trials of one plan in batched worlds, each on its own clock. Training and `score` both step these."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.config import Cell
from bimanual.policies import action
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.sensing import Sensing
from bimanual.sim_bridge.setups import Setup, push_at
from bimanual.sim_bridge.variation import Variation
from bimanual.sim_bridge.worlds import PHYSICS_HZ, Worlds
from bimanual.tasks import metric


class Episodes:
    def __init__(
        self, cell: Cell, pilot: Pilot, count: int, rng: np.random.Generator, physics_hz: float = PHYSICS_HZ
    ) -> None:
        self.pilot, self.count = pilot, count
        self.worlds = Worlds(cell, pilot.item, pilot.control, count, physics_hz)
        self.physics = self.worlds.physics
        self.sensing = Sensing(count, pilot.control.period, rng)
        self.tolerances = metric.tolerances(pilot.item)
        self.start = np.tile(geometry.IDENTITY, (count, 1))
        self.steps = np.zeros(count, dtype=int)
        self.smoothed = np.zeros((count, 2, 26))
        self.untouched = np.zeros((count, 6))
        """The object's shift and turn from its goal, in the goal's axes, when no hand last touched it."""
        self.hidden = np.zeros((count, 8))
        """`Variation.summary` of each world."""
        self._push_time, self._push = np.zeros(count), np.zeros((count, 6))

    @property
    def memory(self) -> list[np.ndarray]:
        return [*self.worlds.memory, *self.sensing.memory, self.steps, self.smoothed, self.untouched]

    @property
    def time(self) -> np.ndarray:
        return self.steps * self.pilot.control.period

    @property
    def goal(self) -> np.ndarray:
        return self.pilot.goal(self.start, self.time)

    def reset(self, ids: np.ndarray, setups: list[Setup], arm_delay_s: np.ndarray | float = 0.0) -> None:
        """The goal and the plan move to where the object is seen to be, and the hands wait at the plan's start."""
        variation, plan = Variation.stack([setup.variation for setup in setups]), self.pilot.plan
        states = metric.placed(geometry.from_planar(np.array([setup.start for setup in setups])), plan.goal[0])
        self.sensing.reset(ids, states)
        self.start[ids] = geometry.from_planar(np.array([geometry.to_planar(seen) for seen in self.sensing.seen[ids]]))
        self.steps[ids], self.smoothed[ids], self.hidden[ids] = (
            0,
            action.plain_action(plan.hands[0]),
            variation.summary(),
        )
        self._push_time[ids], self._push[ids] = [s.push_time for s in setups], [s.push for s in setups]
        self.untouched[ids] = 0.0
        self.physics.vary(ids, variation)
        wrists, hands = self.pilot.targets(self.start[ids], self.time[ids], self.smoothed[ids])
        self.worlds.reset(ids, wrists, hands, states, arm_delay_s)

    def observe(self) -> np.ndarray:
        """What the student sees."""
        joints = self.sensing.joints(self.physics.joints)
        return self.pilot.observe(self.start, self.time, joints, self.sensing.seen, self.sensing.seen_time)

    def step(self, actions: np.ndarray, ids: np.ndarray | None = None) -> np.ndarray:
        """Returns the true errors against the goal, NaN where physics diverged."""
        control = self.pilot.control
        self.smoothed = action.smooth(control, self.smoothed, actions)
        wrists, hands = self.pilot.targets(self.start, self.time + control.lead_s, self.smoothed)
        self.worlds.step(wrists, hands, push_at(self.time, self._push_time, self._push), ids)
        self.steps += 1
        states, goal = self.physics.states, self.goal
        offset = geometry.compose(geometry.invert(goal), states)
        free = ~self.physics.grip_forces.any((1, 2, 3))
        self.untouched[free] = join(offset[:, :3], geometry.to_rotvec(offset[:, 3:]))[free]
        self.sensing.update(self.time, states)
        return np.where(self.physics.diverged[:, None], np.nan, metric.errors(states, goal))
