"""Trials in batched worlds, each on its own clock. Training and `score` both step these."""

from dataclasses import replace

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, flatten, join, like, namespace
from bimanual.cell.config import Cell
from bimanual.policies import action
from bimanual.policies.observation import EVEN
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.device import Rows
from bimanual.sim_bridge.disturbances import push_at
from bimanual.sim_bridge.plans import Plans
from bimanual.sim_bridge.sensing import Sensing
from bimanual.sim_bridge.setups import Setup
from bimanual.sim_bridge.simulator import MUJOCO, Simulator
from bimanual.sim_bridge.variation import Variation
from bimanual.sim_bridge.worlds import SCORING_HZ, Worlds
from bimanual.tasks import metric

_START_ITERATIONS = 7
"""Of arm IK, from the plan's first pose to where it lies for any legal start."""


class Episodes:
    def __init__(
        self,
        cell: Cell,
        pilot: Pilot,
        count: int,
        rng: np.random.Generator,
        physics_hz: float = SCORING_HZ,
        simulator: Simulator = MUJOCO,
        plans: Plans | None = None,
    ) -> None:
        """With `plans`, each world follows its own in place of the pilot's."""
        plans = plans or Plans.stack([pilot.plan], np.zeros(count, dtype=int))
        self.worlds = Worlds(cell, pilot.item, pilot.control, count, physics_hz, simulator)
        self.physics, self.device = self.worlds.physics, self.worlds.device
        device, hinge = self.device, pilot.item.hinge_pose
        self.count, self.plans = count, plans.on(device)
        sized = replace(
            pilot.item, hinge_pose=device.array(join(hinge[:3] * plans.sizes, np.tile(hinge[3:], (count, 1))))
        )
        self.pilot = replace(pilot, plan=self.plans, item=sized)
        self.spacing = device.array(np.tile(EVEN, (count, 1)))
        """Of the windows that the student sees."""
        self.draws = device.draws(rng)
        self.sensing = Sensing(device, count, pilot.control.period, self.draws)
        self.tolerances = metric.tolerances(pilot.item)
        self.variation = Variation.nominal(count).map(device.array)
        self.start, self.steps = device.zeros(count, 7), device.zeros(count)
        self.smoothed = device.zeros(count, 2, 26)
        self.untouched = device.zeros(count, 6)
        """The object's shift and turn from where the plan expects it, in its own axes, when no hand last touched it."""
        self._push_time, self._push = device.zeros(count), device.zeros(count, 6)
        self._ready = device.array(pilot.arms.reach(plans.wrists[:, 0])[plans.which])

    @property
    def memory(self) -> list[Array]:
        return [*self.worlds.memory, *self.sensing.memory, self.steps, self.smoothed, self.untouched]

    @property
    def time(self) -> Array:
        return self.steps * self.pilot.control.period

    @property
    def goal(self) -> Array:
        return self.pilot.goal(self.start, self.time)

    def vary(self, ids: np.ndarray, variation: Variation) -> None:
        """Gives these worlds other physics. Each object keeps the size that its plan was made for."""
        sizes = self.plans.sizes[ids]
        variation = variation._replace(object_scale=sizes.mean(1), object_stretch=sizes / sizes.mean(1, keepdims=True))
        self.physics.vary(ids, variation)
        for live, values in zip(self.variation, variation, strict=True):
            live[self.device.array(ids)] = self.device.array(values)

    def set_up(self, setups: list[Setup]) -> None:
        """Start every world on one of these trials."""
        self.vary(np.arange(self.count), Variation.stack([setup.variation for setup in setups]))
        columns = zip(*((setup.start, setup.push_time, setup.push, 0.0) for setup in setups), strict=True)
        self.reset(self.device.everyone(self.count), *(self.device.array(np.array(column)) for column in columns))

    def reset(self, rows: Rows, start: Array, push_time: Array, push: Array, arm_delay_s: Array) -> None:
        """The goal and the plan move to where the object is seen to be, and the hands wait at the plan's start."""
        pilot, now = replace(self.pilot, plan=self.plans.of(rows)), 0 * start[:, 0]
        states = pilot.goal(geometry.from_planar(start), now)
        self.sensing.reset(rows, states)
        first = pilot.goal(geometry.from_planar(0 * start), now)  # not at rest if the plan is of one stage only
        seen = geometry.compose(rows.of(self.sensing.seen), geometry.invert(first))
        seen = geometry.from_planar(geometry.to_planar(seen))
        waiting = action.plain_action(pilot.control, pilot.planned_hands(now))
        for live, value in (
            (self.start, seen),
            (self.steps, 0.0),
            (self.smoothed, waiting),
            (self.untouched, 0.0),
            (self._push_time, push_time),
            (self._push, push),
        ):
            rows.put(live, value)
        wrists, hands = pilot.targets(seen, now, waiting)
        angles = pilot.arms.solve(wrists, rows.of(self._ready), _START_ITERATIONS)
        self.worlds.reset(rows, join(angles, hands), states, arm_delay_s)

    def observe(self) -> Array:
        """What the student sees."""
        joints = self.sensing.joints(self.physics.joints)
        return self.pilot.observe(
            self.start, self.time, joints, self.sensing.seen, self.sensing.seen_time, self.spacing
        )

    def step(self, actions: Array, alive: Array | None = None) -> Array:
        """Returns the true errors against the goal, NaN where physics diverged."""
        xp, control, time = namespace(actions), self.pilot.control, self.time
        self.smoothed[...] = action.smooth(control, self.smoothed, actions)
        wrists, hands = self.pilot.targets(self.start, time + control.lead_s, self.smoothed)
        self.worlds.step(wrists, hands, push_at(time, self._push_time, self._push), alive)
        self.steps += 1
        states, goal = self.physics.states, self.goal
        offset = geometry.compose(geometry.invert(self.plans.expected_at(self.start, self.time)), states)
        touched = (flatten(self.physics.grip_forces, 3) != 0).any(-1)[:, None]
        self.untouched[...] = xp.where(touched, self.untouched, join(offset[:, :3], geometry.to_rotvec(offset[:, 3:])))
        self.sensing.update(self.time, states)
        return xp.where(self.physics.diverged[:, None], like(np.nan, states), metric.errors(states, goal))
