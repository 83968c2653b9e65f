"""Finds a plan in physics: for each stage, a cross-entropy search over one hold, scored on randomised copies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms, regularity
from bimanual.files import FailureError
from bimanual.policies.action import Control, decode, plain_action, smooth
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.variation import Variation, action_bias, action_noise, reset_pose
from bimanual.sim_bridge.worlds import Worlds
from bimanual.tasks import metric
from bimanual.tasks.stages import MIN_PAUSE_S, Stage, stages
from bimanual.tasks.task import Task
from bimanual.training.environment import TOLERANCE_SHARE
from bimanual.training.holds import FULL_PAUSE_S, RANGES, HoldBuilder, hold_bounds, standing_off
from bimanual.training.job import Problem
from bimanual.training.rollouts import Rollouts

_CLEARANCE_M = 0.04
"""Kept from obstacles, so that feedback has room before the collision guard stops it."""
_MIN_REGULARITY = 0.3
_REMEDY = f"Make the motion smaller or slower, or pause for {FULL_PAUSE_S:g} s between carrying and swinging."
_MIN_COMPLETION = 0.5
"""Of a stage replayed blind. Below this, feedback has nothing to build on."""


class SearchError(FailureError):
    """No plan was found. The message says at which second, and why."""


@dataclass(frozen=True)
class _Slot:
    """A stage with the pauses around it."""

    stage: Stage
    before: float
    after: float


def search(problem: Problem) -> Plan:
    found = stages(problem.task)
    if not found:
        raise SearchError("The goal never moves. Give a keypose a position, rpy_deg or hinge_deg.")
    if found[0].start < MIN_PAUSE_S:
        raise SearchError(
            f"The goal moves at {found[0].start:g} s, before the hands can take hold. Start with `- {{t: 1.0}}`."
        )
    edges = [0.0, *(time for stage in found for time in (stage.start, stage.end)), found[-1].end]
    pauses = np.diff(edges)[::2]
    slots = [_Slot(stage, before, after) for stage, before, after in zip(found, pauses, pauses[1:], strict=False)]
    searcher = _Searcher(problem)

    def progress(done: int, index: int, rounds: int, figures: dict[str, float]) -> None:
        problem.report("search", done * rounds + index, len(slots) * rounds, figures)

    # Across a short pause two holds must be alike. A swing admits the fewer, so it chooses first.
    hurried = {index for index in range(1, len(slots)) if slots[index].before < FULL_PAUSE_S}
    order = sorted(range(len(slots)), key=lambda index: not (index in hurried and slots[index].stage.swings))
    holds: dict[int, np.ndarray] = {}
    for done, index in enumerate(order):
        slot = slots[index]
        neighbour = (holds[index + 1], slot.after) if index + 1 in holds else (holds.get(index - 1), slot.before)
        holds[index] = searcher.solve(slot, hold_bounds(*neighbour), partial(progress, done))
    return searcher.assemble(slots, [holds[index] for index in range(len(slots))])


class _Searcher:
    def __init__(self, problem: Problem) -> None:
        cell, self.task, self.team = problem.cell, problem.task, problem.team
        self.control, self.settings = problem.settings.control, problem.settings.search
        self.rng = np.random.default_rng([problem.seed, 1])
        self.builder, self.arms, self.rollouts = HoldBuilder(cell, self.task), Arms(cell), Rollouts(problem)
        self.collisions = CollisionModel(cell, _CLEARANCE_M)
        self.guard = CollisionModel(cell)
        yaws = np.array([-1.0, 0.0, 1.0]) * metric.RESET_YAW_RAD
        self.starts = geometry.from_planar(np.outer(yaws, [0, 0, 1]))

    def solve(
        self, slot: _Slot, bounds: tuple[np.ndarray, np.ndarray], report: Callable[[int, int, dict[str, float]], None]
    ) -> np.ndarray:
        settings, stage = self.settings, slot.stage
        elite_count = max(2, settings.candidates // 5)
        # Proposals cover the whole space; the first rounds keep the best of them all.
        elites, elite_costs, done = np.empty((0, len(RANGES))), np.empty(0), 0.0
        rounds = settings.proposal_rounds + settings.rounds
        for index in range(rounds):
            if index < settings.proposal_rounds:
                holds = self.team.lead(partial(self._feasible, slot, partial(self._anywhere, bounds)))
            else:
                fresh = self.team.lead(partial(self._feasible, slot, partial(self._near, elites, bounds)))
                holds = np.concatenate([elites, fresh[len(elites) :]])
                elites, elite_costs = elites[:0], elite_costs[:0]  # scored anew, so that luck does not last
            costs, completions = self._score(slot, holds)
            pool, pool_costs = np.concatenate([elites, holds]), np.concatenate([elite_costs, costs])
            best = np.argsort(pool_costs)[:elite_count]
            elites, elite_costs, done = pool[best], pool_costs[best], completions[np.argmin(costs)]
            report(index + 1, rounds, {"cost": elite_costs[0], "completion": done})
        # The last word goes to many more copies of the few that are left.
        finalists = np.resize(elites, (settings.candidates, len(RANGES)))
        which = np.arange(settings.candidates) % elite_count
        scores = np.mean([self._score(slot, finalists, np.arange(len(which)) // elite_count) for _ in range(2)], axis=0)
        costs, completions = (np.bincount(which, score) / np.bincount(which) for score in scores)
        done = completions[np.argmin(costs)]
        if done < _MIN_COMPLETION:
            second = stage.start + done * (stage.end - stage.start)
            raise SearchError(f"At about {second:.1f} s the object leaves its goal with every hold tried. {_REMEDY}")
        return elites[np.argmin(costs)]

    def assemble(self, slots: list[_Slot], holds: list[np.ndarray]) -> Plan:
        """Join the stages. Between two, the hands change hold while they stand off."""
        goal = self.task.goal(self.control.rate_hz)
        times = np.arange(len(goal)) * self.control.period
        wrists, hands = (path[0] for path in self._paths(slots[0], holds[0][None], times))
        for slot, hold in zip(slots[1:], holds[1:], strict=True):
            share = geometry.smoothstep(((times - slot.stage.start) / slot.before + 0.8) / 0.55)[:, None, None]
            next_wrists, next_hands = (path[0] for path in self._paths(slot, hold[None], times))
            wrists, hands = geometry.interpolate(wrists, next_wrists, share), hands + (next_hands - hands) * share
        for start in self.starts:
            motors = join(self.arms.reach(geometry.compose(start, wrists)), hands)
            for time, frame in zip(times, motors, strict=True):
                if names := self.guard.nearest(frame)[1]:
                    raise SearchError(f"At {time:.1f} s the collision guard would stop the robots: {names}.")
        return Plan(self.control.rate_hz, goal, wrists, hands)

    def _paths(self, slot: _Slot, holds: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        paths = self.builder.paths(slot.stage, holds, times)
        return standing_off(paths, slot.stage, times, slot.before, slot.after), paths.hands

    def _anywhere(self, bounds: tuple[np.ndarray, np.ndarray], count: int) -> np.ndarray:
        return self.rng.uniform(*bounds, (count, len(RANGES)))

    def _near(self, elites: np.ndarray, bounds: tuple[np.ndarray, np.ndarray], count: int) -> np.ndarray:
        """Around the better elites, drawn halfway to their mean."""
        spread = 0.7 * elites.std(0) + 0.03
        parents = elites[np.minimum(*self.rng.integers(len(elites), size=(2, count)))]
        return np.clip((parents + elites.mean(0)) / 2 + spread * self.rng.normal(size=parents.shape), *bounds)

    def _feasible(self, slot: _Slot, draw: Callable[[int], np.ndarray]) -> np.ndarray:
        """Holds that the arms can reach and follow from every legal start, clear of everything but the object."""
        stage, arms, count = slot.stage, self.arms, self.settings.candidates
        keys = self.task.times[(self.task.times > stage.start) & (self.task.times < stage.end)]
        times = np.unique([*np.linspace(stage.start, stage.end, 5), *keys])
        kept, reasons = [], dict.fromkeys(("out of the arms' reach", "too fast for the arms", "blocked"), 0)
        for _ in range(30):
            holds = draw(count)
            wrists, hands = self._paths(slot, holds, times)
            wrists = geometry.compose(self.starts[:, None, None], wrists[:, None])
            angles = arms.reach(wrists)
            missed = np.linalg.norm(arms.wrists(angles)[..., :3] - wrists[..., :3], axis=-1).max((1, 2, 3)) > 1e-3
            missed |= regularity(angles).min((1, 2, 3, 4)) < _MIN_REGULARITY
            speeds = np.abs(np.diff(angles, axis=2)) / np.diff(times)[:, None, None]
            hurried = (speeds > 0.7 * self.control.limits.speed[:6]).any((1, 2, 3, 4))
            motors = join(angles, np.broadcast_to(hands[:, None], (*angles.shape[:-1], hands.shape[-1])))
            for hold, frames, far, fast in zip(holds, motors.reshape(count, -1, 2, 26), missed, hurried, strict=True):
                faults = far, fast, far or fast or any(self.collisions.nearest(frame)[1] for frame in frames)
                if any(faults):
                    reasons[list(reasons)[faults.index(True)]] += 1
                else:
                    kept.append(hold)
            if len(kept) >= count:
                break
        if not kept:
            reason = max(reasons, key=reasons.__getitem__)
            raise SearchError(f"From {stage.start:g} to {stage.end:g} s every hold is {reason}. {_REMEDY}")
        return np.resize(kept, (count, len(RANGES)))

    def _score(self, slot: _Slot, holds: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """Each hold's cost and completion. Holds of one group meet the same copies; by default all do."""
        stage, groups = slot.stage, np.zeros(len(holds), dtype=int) if groups is None else groups
        times = np.arange(stage.start - min(slot.before, 0.8), stage.end + min(slot.after, 0.6), self.control.period)
        return self.rollouts.score(stage, times, *self._paths(slot, holds, times + self.control.lead_s), groups)
