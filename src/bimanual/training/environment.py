"""Endless training episodes: random set-ups, Table 8's action noise, early ends, and rewinds after a failure."""

from itertools import pairwise

import numpy as np

from bimanual.cell.config import Cell
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.setups import Setup
from bimanual.sim_bridge.variation import Variation, action_bias, action_noise, reset_pose, shove
from bimanual.tasks import metric
from bimanual.tasks.stages import stages
from bimanual.tasks.task import Task

MAX_ARM_DELAY_S = 0.04
_START_SPREAD = np.array([0.02, 0.02, 0.2])
_MAX_SLIDE_M, _SPIN_LEVER_M = 0.036, 0.002
_SAVE_EVERY_S, _MAX_REWINDS = 0.75, 2
TOLERANCE_SHARE = np.array([0.9, 0.85, 0.5])
"""Episodes end inside the scored tolerances, so that the policy learns to keep a margin. The hinge's is tightest:
otherwise leaving the lid alone fails so late that it pays better than the risk of touching it."""


class Environment:
    def __init__(self, cell: Cell, task: Task, pilot: Pilot, count: int, rng: np.random.Generator) -> None:
        self.episodes = Episodes(cell, pilot, count, rng)
        self._task, self._rng = task, rng
        found = stages(task)
        self._pauses = [(before.end, after.start) for before, after in pairwise(found)]
        self._bias, self._rewinds = np.zeros((count, 2, 26)), np.zeros(count, dtype=int)
        self._saves = [[array.copy() for array in self.episodes.memory] for _ in range(2)]
        self._save_every = round(_SAVE_EVERY_S * pilot.control.rate_hz)
        self.restart(np.arange(count))

    def stagger(self, step: int) -> None:
        """Called after each of a plan's worth of steps, this spreads the worlds evenly over the task."""
        episodes = self.episodes
        due = np.flatnonzero(np.arange(episodes.count) * episodes.pilot.plan.steps // episodes.count == step)
        if len(due):
            self.restart(due)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Errors, and who failed and who finished. Call `recycle` once the step's state has been read."""
        episodes = self.episodes
        errors = episodes.step(actions + self._bias + action_noise(self._rng, episodes.count))
        failed = metric.breached(errors, TOLERANCE_SHARE * episodes.tolerances)
        return errors, failed, ~failed & (episodes.steps >= episodes.pilot.plan.steps)

    def recycle(self, failed: np.ndarray, finished: np.ndarray) -> None:
        """A world that failed goes back a second or so, twice at most, to practise what is hard."""
        episodes = self.episodes
        older, newer = self._saves
        rewind = failed & (self._rewinds < _MAX_REWINDS)
        if len(ids := np.flatnonzero(rewind)):
            for live, old, new in zip(episodes.memory, older, newer, strict=True):
                live[ids] = new[ids] = old[ids]
            episodes.physics.refresh(ids)
            self._rewinds[ids] += 1
        if len(ids := np.flatnonzero((failed | finished) & ~rewind)):
            self.restart(ids)
        self._save(np.flatnonzero(episodes.steps % self._save_every == 0))

    def restart(self, ids: np.ndarray) -> None:
        rng = self._rng
        self.episodes.reset(ids, [self._setup() for _ in ids], rng.uniform(0, MAX_ARM_DELAY_S, len(ids)))
        self._bias[ids], self._rewinds[ids] = action_bias(rng, len(ids)), 0
        for _ in self._saves:
            self._save(ids)

    def _save(self, ids: np.ndarray) -> None:
        for live, old, new in zip(self.episodes.memory, *self._saves, strict=True):
            old[ids], new[ids] = new[ids], live[ids]

    def _setup(self) -> Setup:
        rng = self._rng
        variation = Variation.draw(rng, 1)
        start = reset_pose(rng) if rng.uniform() < 0.5 else _START_SPREAD * np.clip(rng.normal(size=3), -2.5, 2.5)
        # Most pushes come while the hands are off the object, where they matter most.
        first, last = 0.0, self._task.duration
        if self._pauses and rng.uniform() < 0.7:
            first, last = self._pauses[rng.integers(len(self._pauses))]
            last = first + 0.6 * (last - first)
        bearing, distance = rng.uniform(0, 2 * np.pi), _MAX_SLIDE_M * np.sqrt(rng.uniform()) * (rng.uniform() < 0.85)
        push = shove(self._task.item, variation, distance * np.array([[np.cos(bearing), np.sin(bearing), 0.0]]))[0]
        push[5] = np.linalg.norm(push[:3]) * _SPIN_LEVER_M * rng.uniform(-1, 1)
        return Setup(variation, start, rng.uniform(first, last), push)
