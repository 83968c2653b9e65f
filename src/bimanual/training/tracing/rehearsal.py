"""Tries stretches of candidate plans in a troupe of randomised worlds, which goes along with the search."""

from dataclasses import dataclass

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.kinematics import Arms
from bimanual.policies.pilot import Pilot
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.plans import Plans
from bimanual.sim_bridge.setups import Setup, trial_setup
from bimanual.tasks import metric
from bimanual.training.problem import Problem
from bimanual.training.reflexes import with_reflexes

_STREAM = 8
_LOST = np.array([1.5, 3.5, 2.0])
"""Past these multiples of the tolerances a world is no longer simulated."""


@dataclass(frozen=True)
class Troupe:
    """Worlds as they stand at one step."""

    step: int
    setups: list[Setup]
    memory: list[np.ndarray]
    """Empty at the start."""

    @staticmethod
    def fresh(problem: Problem, count: int, turn: int = 0) -> "Troupe":
        setups = [trial_setup(problem.task, problem.seed, turn * count + k, None, _STREAM) for k in range(count)]
        return Troupe(0, setups, [])

    def only(self, worlds: np.ndarray) -> "Troupe":
        return Troupe(self.step, [self.setups[world] for world in worlds], [array[worlds] for array in self.memory])


class Rehearsal:
    def __init__(self, problem: Problem, plan: Plan, worlds: int, physics_hz: float) -> None:
        pilot = Pilot(problem.task.item, plan, problem.settings.control, Arms(problem.cell))
        own = Plans.stack([plan] * worlds, np.arange(worlds))
        rng = np.random.default_rng([problem.seed, _STREAM])
        self._episodes = Episodes(problem.cell, pilot, worlds, rng, physics_hz, plans=own)

    def run(self, wrists: np.ndarray, hands: np.ndarray, troupe: Troupe, until: int) -> np.ndarray:
        """Each plan meets the whole troupe. Returns (steps, plans, copies, 7) offsets from the goal, NaN once lost.

        An offset is a shift and a turn in the goal's axes, and the hinge's error.
        """
        episodes, plans, copies = self._episodes, len(wrists), len(troupe.setups)
        episodes.plans.wrists[:], episodes.plans.hands[:] = wrists.repeat(copies, 0), hands.repeat(copies, 0)
        episodes.set_up(troupe.setups * plans)
        episodes.start[:] = np.tile(episodes.start[:copies], (plans, 1))
        for live, saved in zip([episodes.start, *episodes.memory], troupe.memory, strict=False):
            if live.shape[1:] == saved.shape[1:]:  # only the arms' queue, unused here, depends on the physics step
                live[:] = np.concatenate([saved] * plans)
        offsets, alive = np.full((until - troupe.step, episodes.count, 7), np.nan), np.ones(episodes.count, dtype=bool)
        for row in offsets:
            alive &= ~metric.breached(episodes.step(with_reflexes(episodes), alive), _LOST * episodes.tolerances)
            if not alive.any():
                break
            states, goal = episodes.physics.states, episodes.goal
            off = geometry.compose(geometry.invert(goal), states)
            row[alive] = join(off[:, :3], geometry.to_rotvec(off[:, 3:]), states[:, 7:] - goal[:, 7:])[alive]
        return offsets.reshape(-1, plans, copies, 7)

    def troupe(self, setups: list[Setup], step: int) -> Troupe:
        """Of the first plan, after a run."""
        arrays = self._episodes.start, *self._episodes.memory
        return Troupe(step, setups, [array[: len(setups)].copy() for array in arrays])
