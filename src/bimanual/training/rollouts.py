"""Scores candidate paths of the wrists and fingers by replaying each in randomised copies of the world."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, clip, flatten, join, like, namespace, norm
from bimanual.policies.action import decode, plain_action, smooth
from bimanual.sim_bridge.disturbances import action_bias, action_noise, reset_poses
from bimanual.sim_bridge.variation import Variation
from bimanual.sim_bridge.worlds import TRAINING_HZ, Worlds
from bimanual.tasks import metric
from bimanual.tasks.stages import Stage
from bimanual.training.environment import TOLERANCE_SHARE
from bimanual.training.job import Problem

_PLACEMENT_ERROR = np.array([0.004, 0.004, 0.01])
_FIRM_GRIP_N = 40.0
_FAILED_COST = 2.0


class Rollouts:
    """The members of a team each take a share of the copies."""

    def __init__(self, problem: Problem) -> None:
        self._task, self._team, self._control = problem.task, problem.team, problem.settings.control
        self._rng = np.random.default_rng([problem.seed, 1, 1 + problem.team.rank])
        self._copies = problem.team.share(problem.settings.search.copies)
        count = problem.settings.search.candidates * self._copies
        self._worlds = Worlds(problem.cell, problem.task.item, self._control, count, TRAINING_HZ, problem.simulator)
        self._limits = metric.tolerances(problem.task.item) * TOLERANCE_SHARE
        self._step = self._worlds.device.captured(self._advance)

    def score(
        self, stage: Stage, times: np.ndarray, wrists: np.ndarray, hands: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """Each path's cost, and the share of the stage that it completes. Paths of one group meet the same copies."""
        worlds, device, rng = self._worlds, self._worlds.device, self._rng
        copy = (groups[:, None] * self._copies + np.arange(self._copies)).ravel()
        path, kinds = np.arange(len(wrists)).repeat(self._copies), copy.max() + 1
        poses = reset_poses(rng, kinds)
        starts = geometry.from_planar(poses)[copy]
        actual = geometry.from_planar(poses + _PLACEMENT_ERROR * rng.normal(size=poses.shape))[copy]
        motors = join(worlds.arms.reach(geometry.compose(starts[:, None], wrists[path, 0])), hands[path, 0])
        states = metric.placed(actual, self._task.goal_at(times[0]))
        worlds.physics.vary(np.arange(worlds.count), Variation.draw(rng, kinds).map(lambda values: values[copy]))
        worlds.reset(device.everyone(worlds.count), *map(device.array, (motors, states, 0 * motors[:, 0, 0])))
        noise = action_bias(rng, kinds) + action_noise(rng, len(times) * kinds).reshape(-1, kinds, 2, 26)
        goal = self._task.goal_at(times + self._control.period)
        smoothed, alive = device.array(plain_action(hands[path, 0])), device.array(np.ones(worlds.count, dtype=bool))
        forbidden = 1 - np.eye(2)[list(stage.parts)]
        starts, forbidden, wrists, hands, goal, noise, path, copy = map(
            device.array, (starts, forbidden, wrists, hands, goal, noise, path, copy)
        )
        costs, lasted = device.zeros(worlds.count), device.zeros(worlds.count)
        for step, time in enumerate(times):
            frame = wrists[path, step], hands[path, step], goal[step], noise[step, copy]
            smoothed, alive, cost = self._step(smoothed, alive, starts, forbidden, *frame)
            costs += cost / len(times)
            if time >= stage.start:
                lasted += alive
        worlds.physics.check()
        scores = np.stack([device.numpy(costs), device.numpy(lasted) / (times >= stage.start).sum()])
        return np.mean(self._team.gather(scores.reshape(2, -1, self._copies).mean(-1)), axis=0)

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
    ) -> tuple[Array, Array, Array]:
        """`forbidden` marks the part that each hand should leave alone."""
        control, physics = self._control, self._worlds.physics
        smoothed, goal = smooth(control, smoothed, plain_action(hands) + noise), metric.placed(starts, goal)
        targets = decode(control, smoothed, geometry.compose(starts[:, None], wrists), goal)
        self._worlds.step(*targets, 0 * starts[:, :6], alive)
        errors = metric.errors(physics.states, goal)
        alive = alive & ~metric.breached(errors, self._limits) & ~physics.diverged
        forces = norm(physics.grip_forces)[..., 0] / _FIRM_GRIP_N
        cost = ((errors / like(self._limits, errors)) ** 2).sum(-1)
        cost = cost + flatten(0.1 * forces**2 + 0.2 * forces * forbidden, 2).sum(-1)
        return smoothed, alive, namespace(cost).where(alive, clip(cost, 0.0, _FAILED_COST), like(_FAILED_COST, cost))
