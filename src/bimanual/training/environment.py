"""Endless training episodes: random set-ups, Table 8's action noise, early ends, and rewinds after a failure."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from bimanual.arrays import Array, clip, join, like, namespace, norm
from bimanual.cell.config import Cell
from bimanual.policies.observation import EVEN, WINDOW
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.device import Draws, Rows, Step
from bimanual.sim_bridge.disturbances import action_bias, action_noise, level_vectors, reset_poses, shove
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.plans import Plans
from bimanual.sim_bridge.simulator import Simulator
from bimanual.sim_bridge.variation import Variation
from bimanual.sim_bridge.worlds import MAX_ARM_DELAY_S, TRAINING_HZ
from bimanual.tasks import metric

_START_SPREAD = np.array([0.02, 0.02, 0.2])
_MAX_SLIDE_M, _SPIN_LEVER_M = 0.036, 0.002
_SAVE_EVERY_S, _MAX_REWINDS = 0.75, 2
_RESTART_EVERY = 8
"""Steps between restarts, which cost about as much for one world as for many. Until then, a world rewinds."""
TOLERANCE_SHARE = np.array([0.9, 0.85, 0.5])
"""Episodes end inside the scored tolerances, so that the policy learns to keep a margin. The hinge's is tightest:
otherwise leaving the lid alone fails so late that it pays better than the risk of touching it."""


class Environment:
    def __init__(
        self,
        cell: Cell,
        pilot: Pilot,
        plans: Plans,
        push_spans: np.ndarray,
        rng: np.random.Generator,
        simulator: Simulator,
    ) -> None:
        """`push_spans` has, for each plan, equally likely spans of time."""
        count = len(plans.which)
        self.episodes = episodes = Episodes(cell, pilot, count, rng, TRAINING_HZ, simulator, plans)
        self._limits = episodes.tolerances * TOLERANCE_SHARE
        self.device = device = episodes.device
        self._item, self._usual_steps, self._rng = pilot.item, pilot.plan.steps, rng
        self._push_spans = device.array(push_spans)
        self._bias, self._rewinds = device.zeros(count, 2, 26), device.zeros(count)
        self._spent, self._steps = device.array(np.zeros(count, dtype=bool)), 0
        self._saves = [[array + 0 for array in episodes.memory] for _ in range(2)]
        self._save_every = round(_SAVE_EVERY_S * pilot.control.rate_hz)
        episodes.vary(np.arange(count), Variation.draw(rng, count))
        self._restart(device.everyone(count))

    def captured(self, work: Step) -> Step:
        """`work`, which calls `step` once, made quick to repeat. Steps with and without restarts are recorded apart."""
        kinds = [self.device.captured(work) for _ in range(2)]

        def run(*arguments: Any) -> Any:
            self._steps += 1
            return kinds[self._restarts](*arguments)

        return cast(Step, run)

    @property
    def _restarts(self) -> bool:
        return self._steps % _RESTART_EVERY == 0

    def spread(self, actor: Callable[[Episodes], Array]) -> None:
        """Let `actor` drive for a plan's length while the worlds start in turn, which spreads them over the task."""
        episodes, steps = self.episodes, self._usual_steps
        turns = self.device.array(np.arange(episodes.count) * steps // episodes.count)

        def step(waiting: Array) -> None:
            self._spent |= waiting
            self.step(actor(episodes), ~self._spent)

        captured = self.captured(step)
        for turn in range(steps):
            captured(turns > turn)

    def step(self, actions: Array, alive: Array | None = None) -> tuple[Array, Array, Array]:
        """Errors, who failed, and who was cut short without failing. Those have already gone back or started anew.

        A world that failed goes back a second or so, twice, to practise what is hard.
        """
        episodes = self.episodes
        errors = episodes.step(actions + self._bias + action_noise(episodes.draws, episodes.count), alive)
        failed = metric.breached(errors, self._limits)
        self._rewinds += failed
        self._spent |= (self._rewinds > _MAX_REWINDS) | (episodes.steps >= episodes.plans.ends)
        restart = self._spent & self._restarts
        if (rows := self.device.rows(failed & ~restart)).count:
            for live, old, new in zip(episodes.memory, *self._saves, strict=True):
                rows.put(live, rows.of(old))
                rows.put(new, rows.of(old))
        if self._restarts and (rows := self.device.rows(restart)).count:
            if episodes.physics.varies_quickly:
                episodes.vary(rows.ids, Variation.draw(self._rng, rows.count))
            self._restart(rows)
        self._spent &= ~restart
        self._save(self.device.rows(episodes.steps % self._save_every == 0))
        return errors, failed, restart & ~failed

    def _restart(self, rows: Rows) -> None:
        draws, count = self.episodes.draws, rows.count
        anywhere, near = reset_poses(draws, count), clip(draws.normal(0, 1, (count, 3)), -2.5, 2.5)
        xp = namespace(near)
        start = xp.where(draws.uniform(0, 1, (count, 1)) < 0.5, anywhere, near * like(_START_SPREAD, near))
        distance = _MAX_SLIDE_M * draws.uniform(0, 1, count) ** 0.5 * (draws.uniform(0, 1, count) < 0.85)
        slide = level_vectors(distance, draws.uniform(0, 2 * np.pi, count))
        push = shove(self._item, self.episodes.variation.map(rows.of), slide)
        spin = norm(push[:, :3]) * draws.uniform(-_SPIN_LEVER_M, _SPIN_LEVER_M, (count, 1))
        span = xp.astype(draws.uniform(0, self._push_spans.shape[1] - 1e-3, count), xp.int64)
        spans = self._push_spans[rows.of(self.episodes.plans.which), span]
        push_time = spans[:, 0] + (spans[:, 1] - spans[:, 0]) * draws.uniform(0, 1, count)
        delay = draws.uniform(0, MAX_ARM_DELAY_S, count)
        self.episodes.reset(rows, start, push_time, join(push[:, :5], spin), delay)
        rows.put(self._bias, action_bias(draws, count))
        rows.put(self.episodes.spacing, time_gaps(draws, count))
        rows.put(self._rewinds, 0.0)
        for _ in self._saves:
            self._save(rows)

    def _save(self, rows: Rows) -> None:
        for live, old, new in zip(self.episodes.memory, *self._saves, strict=True):
            rows.put(old, rows.of(new))
            rows.put(new, rows.of(live))


def time_gaps(draws: Draws, count: int) -> Array:
    """Appendix G: windows sampled as usual, or evenly at a third to three times the gap, or with gaps of 0 to 3."""
    kind = draws.uniform(0, 1, (count, 1))
    xp, even = namespace(kind), like(EVEN, kind)
    uneven = draws.uniform(0, 3, (count, WINDOW)) @ like(np.triu(np.ones((WINDOW, WINDOW)), 1), kind)
    return xp.where(kind < 0.8, even * 3 ** (draws.uniform(-1.1, 1.1, (count, 1)) * (kind > 0.35)), uneven)
