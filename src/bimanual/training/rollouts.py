"""Scores candidate paths of the wrists and fingers by replaying each in randomised copies of the world."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, clip, flatten, join, like, namespace, norm
from bimanual.policies.action import decode, plain_action, smooth
from bimanual.sim_bridge.disturbances import action_bias, action_noise, reset_poses
from bimanual.sim_bridge.variation import Variation
from bimanual.sim_bridge.worlds import TRAINING_HZ, Worlds
from bimanual.tasks import metric
from bimanual.training.environment import TOLERANCE_SHARE
from bimanual.training.privileged import FIRM_GRIP_N
from bimanual.training.problem import Problem

_PLACEMENT_ERROR = np.array([0.004, 0.004, 0.01])
FAILED_COST = 2.5
_LEEWAY = np.array([1.2, 3.0, 1.5])
"""A copy runs on this far past the tolerances, so that a near miss costs less than not trying."""
_STIRRED = np.array([0.4, 1.5, 0.4])
"""The shares of the tolerances by which an object must move to count as moved."""
_LOOK_EVERY = 8
"""Steps between looks at whether any copy is left, for which a GPU has to wait."""


class Rollouts:
    """The members of a team draw the same copies, and each takes a share of the paths."""

    def __init__(self, problem: Problem) -> None:
        self._task, self._team, self._control = problem.task, problem.team, problem.settings.control
        self._rng, settings = np.random.default_rng([problem.seed, 1]), problem.settings.search
        count = problem.team.share(settings.candidates) * settings.copies
        self._worlds = Worlds(problem.cell, problem.task.item, self._control, count, TRAINING_HZ, problem.simulator)
        self._limits = metric.tolerances(problem.task.item) * TOLERANCE_SHARE
        self._step = self._worlds.device.captured(self._advance)

    def score(
        self,
        times: np.ndarray,
        start: float,
        wrists: np.ndarray,
        hands: np.ndarray,
        parts: np.ndarray,
        groups: np.ndarray | None,
    ) -> np.ndarray:
        """Rows of each path's cost, the share of the time from `start` that it completes, and for each of the three
        errors the share of its copies that this one ends.

        `parts` says which one each hand should touch. The fewer the paths, the more copies each meets, and paths of one
        group meet the same ones. Without groups every copy is the nominal world, with the object a little out of
        place, which a hold that merely balances does not survive.
        """
        worlds, device, rng, total = self._worlds, self._worlds.device, self._rng, len(wrists)
        share = self._team.share(total)
        copies = worlds.count // share
        own, copy = np.divmod(np.arange(worlds.count) % (share * copies), copies)
        path = np.minimum(self._team.rank * share + own, total - 1)
        varied, groups = groups is not None, np.zeros(total, dtype=int) if groups is None else groups
        copy, kinds = groups[path] * copies + copy, (groups.max() + 1) * copies
        poses = varied * reset_poses(rng, kinds)
        variation = Variation.draw(rng, kinds) if varied else Variation.nominal(kinds)
        misplaced = poses + _PLACEMENT_ERROR * (rng.normal(size=poses.shape) if varied else 1.5)
        starts, actual = geometry.from_planar(poses)[copy], geometry.from_planar(misplaced)[copy]
        motors = join(worlds.arms.reach(geometry.compose(starts[:, None], wrists[path, 0])), hands[path, 0])
        states = metric.placed(actual, self._task.goal_at(times[0]))
        worlds.physics.vary(np.arange(worlds.count), variation.map(lambda values: values[copy]))
        worlds.reset(device.everyone(worlds.count), *map(device.array, (motors, states, 0 * motors[:, 0, 0])))
        noise = varied * (action_bias(rng, kinds) + action_noise(rng, len(times) * kinds).reshape(-1, kinds, 2, 26))
        goal = self._task.goal_at(times + self._control.period)
        smoothed, alive = device.array(plain_action(hands[path, 0])), device.array(np.ones(worlds.count, dtype=bool))
        forbidden = 1 - np.eye(2)[parts[path]]
        starts, forbidden, wrists, hands, goal, noise, path, copy = map(
            device.array, (starts, forbidden, wrists, hands, goal, noise, path, copy)
        )
        costs, lasted, on_course = device.zeros(worlds.count), device.zeros(worlds.count), alive
        causes, states, idle = device.zeros(worlds.count, 3), device.array(states), alive
        for step, time in enumerate(times):
            frame = wrists[path, step], hands[path, step], goal[step], noise[step, copy]
            smoothed, alive, over, cost = self._step(smoothed, alive, starts, forbidden, *frame)
            causes += over & on_course[:, None]
            on_course = on_course & alive & ~over.any(-1)
            costs += (cost - FAILED_COST) / len(times)
            if time >= start:
                lasted += on_course
            if step % _LOOK_EVERY == 0:
                idle = idle & ~metric.breached(metric.errors(worlds.physics.states, states), _STIRRED * self._limits)
                if not alive.any():
                    break
        worlds.physics.check()
        completions = device.numpy(lasted) / (times >= start).sum()
        # Leaving the object alone fails late, and would otherwise beat every clumsy try.
        costs = np.where(device.numpy(idle & ~on_course), 0.0, device.numpy(costs)) + FAILED_COST
        scores = np.stack([costs, completions, *device.numpy(causes).T])
        means = scores[:, : share * copies].reshape(-1, share, copies).mean(-1)
        return np.concatenate(self._team.gather(means), axis=1)[:, :total]

    def _advance(
        self,
        smoothed: Array,
        alive: Array,
        starts: Array,
        forbidden: Array,
        wrists: Array,
        hands: Array,
        goal: Array,
        noise: Array,
    ) -> tuple[Array, Array, Array, Array]:
        """`forbidden` marks the part that each hand should leave alone."""
        control, physics = self._control, self._worlds.physics
        smoothed, goal = smooth(control, smoothed, plain_action(hands) + noise), metric.placed(starts, goal)
        targets = decode(control, smoothed, geometry.compose(starts[:, None], wrists), goal)
        self._worlds.step(*targets, 0 * starts[:, :6], alive)
        errors = metric.errors(physics.states, goal)
        xp, alive = namespace(errors), alive & ~metric.breached(errors, _LEEWAY * self._limits) & ~physics.diverged
        forces = norm(physics.grip_forces)[..., 0] / FIRM_GRIP_N
        cost = xp.log1p(((errors / like(self._limits, errors)) ** 2).sum(-1))
        cost = clip(cost + flatten(0.1 * forces**2 + 0.1 * forces * forbidden, 2).sum(-1), 0.0, FAILED_COST)
        return smoothed, alive, errors > like(self._limits, errors), xp.where(alive, cost, like(FAILED_COST, cost))
