"""Finds a hold for each stage in physics: many guesses, then an evolution of the best on randomised copies."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import numpy as np

from bimanual.arrays import join
from bimanual.control.nearness import GRAZE_M
from bimanual.control.routes import ABOVE_M
from bimanual.files import FailureError, replacing
from bimanual.policies.course import Category, Course
from bimanual.sim_bridge.screen import Screen
from bimanual.tasks import metric
from bimanual.tasks.stages import lacks_a_start, stages
from bimanual.training.assembly import Solution
from bimanual.training.holds import (
    FULL_PAUSE_S,
    PART,
    HoldBuilder,
    Slot,
    hand_targets,
    slots_around,
    standing_off,
    style_bounds,
)
from bimanual.training.problem import Problem
from bimanual.training.proposals import Proposer
from bimanual.training.rollouts import FAILED_COST, Rollouts

_REMEDY = f"Make the motion smaller or slower, or pause for {FULL_PAUSE_S:g} s between carrying and swinging."
_MIN_COMPLETION, _GOOD_COMPLETION = 0.3, 0.75
"""Of a stage replayed blind. Below the second, search goes on."""
_LOST_COST = 0.6 * FAILED_COST
"""A hold that completes less than the first and costs more than this loses the object: feedback has nothing to mend."""
_EASY_COST, _EASY_ROUNDS = 0.15, 3
"""Evolution ends once half the elites have cost less than this in so many rounds."""


class SearchError(FailureError):
    """No plan was found. The message says why, and at which second of the goal."""


def search(problem: Problem, folder: Path) -> tuple[Solution, Category]:
    """Each hold is kept in `folder` once it is found, and serves again while its own stage is unchanged."""
    if fault := lacks_a_start(stages(problem.task)):
        raise SearchError(fault)
    searcher = Searcher(problem)
    slots = searcher.slots

    def progress(done: int, index: int, rounds: int, figures: dict[str, float]) -> None:
        problem.report("search", done * rounds + index, len(slots) * rounds, figures)

    # Across a short pause two holds must be alike. A swing admits the fewer, so it chooses first.
    hurried = {index for index in range(1, len(slots)) if slots[index].before < FULL_PAUSE_S}
    order = sorted(range(len(slots)), key=lambda index: not (index in hurried and slots[index].stage.swings))
    chosen: dict[int, np.ndarray] = {}
    for done, index in enumerate(order):
        slot = slots[index]
        neighbour = (chosen[index + 1], slot.after) if index + 1 in chosen else (chosen.get(index - 1), slot.before)
        path = folder / f"hold_{_key(problem, slot)}.npy"
        if not problem.team.lead(path.exists):
            hold = searcher.solve(slot, style_bounds(*neighbour), partial(progress, done))
            problem.team.lead(partial(_keep, path, hold))
        chosen[index] = problem.team.lead(partial(np.load, path))
    return searcher.assemble(np.array([chosen[index] for index in range(len(slots))]))


def _key(problem: Problem, slot: Slot) -> str:
    """Of all that a hold depends on."""
    goal = problem.task.goal_at(np.linspace(slot.stage.start, slot.stage.end, 100)).round(6) + 0.0
    return problem.digest(slot.stage, slot.before, problem.settings.search, goal.tobytes())


def _keep(path: Path, hold: np.ndarray) -> None:
    with replacing(path) as scratch:
        np.save(scratch, hold)


class Searcher:
    def __init__(self, problem: Problem) -> None:
        self.cell, self.task, self.team = problem.cell, problem.task, problem.team
        self.control, self.settings = problem.settings.control, problem.settings.search
        self.rng = np.random.default_rng([problem.seed, 5, problem.team.rank])
        self.builder, self.rollouts = HoldBuilder(self.cell), Rollouts(problem)
        self.screen = Screen(self.cell, self.task.item, self.control.limits)
        self.slots = slots_around(stages(self.task))

    def assemble(self, holds: np.ndarray) -> tuple[Solution, Category]:
        category, course, rate = (
            Category.of(self.task, hand_targets(holds)),
            Course.own(self.task),
            self.control.rate_hz,
        )
        direct = Solution(self.builder, self.slots, holds, np.zeros((len(holds), 2, 3)))
        solution = direct.with_detours(course, category, rate, self.screen)
        plan = solution.plan(course, category, rate)
        if why := self.screen.objection(plan, starts=None):
            raise SearchError(f"With the holds that were found, {why}.")
        return solution, category

    def guess(self, slot: Slot) -> np.ndarray:
        """A hold that the arms can follow, but that no physics has tried."""
        proposer = Proposer(self.cell, self.task, slot.stage, style_bounds(None, 0.0), self.rng)
        return self._feasible(slot, proposer.anywhere, self.settings.candidates)[0]

    def solve(
        self, slot: Slot, bounds: tuple[np.ndarray, np.ndarray], report: Callable[[int, int, dict[str, float]], None]
    ) -> np.ndarray:
        settings, stage = self.settings, slot.stage
        proposer = Proposer(self.cell, self.task, stage, bounds, self.rng)
        rounds, winners = settings.proposal_rounds + settings.rounds, list[tuple[np.ndarray, np.ndarray]]()
        for attempt in range(settings.attempts):

            def note(index: int, scores: np.ndarray, attempt: int = attempt) -> None:
                cost, completion = scores[:2, scores[0].argmin()]
                report(index + 1, rounds, {"cost": cost, "completion": completion, "attempt": attempt + 1})

            winners.append(self._best(slot, self._evolve(slot, proposer, [hold for hold, _ in winners], note)))
            if winners[-1][1][1] >= _GOOD_COMPLETION:
                break
        hold, (cost, done, *causes) = min(winners, key=lambda winner: winner[1][0])
        if done < _MIN_COMPLETION and cost > _LOST_COST:
            second, error = stage.start + done * (stage.end - stage.start), metric.ERRORS[np.argmax(causes)]
            raise SearchError(
                f"At about {second:.1f} s the object's {error} leaves its goal with every hold tried. {_REMEDY}"
            )
        return hold

    def _evolve(
        self, slot: Slot, proposer: Proposer, earlier: list[np.ndarray], note: Callable[[int, np.ndarray], None]
    ) -> np.ndarray:
        """The winners of `earlier` attempts compete with the new guesses."""
        settings, guesses, costs, easy = self.settings, [], [], 0
        # The nominal world is enough to rule out most guesses.
        for index in range(settings.proposal_rounds):
            guesses.append(self._guesses(slot, proposer, settings.candidates * settings.copies))
            scores = self._score(slot, guesses[-1], None)
            costs.append(scores[0])
            note(index, scores)
        ranked = np.concatenate(guesses)[np.argsort(np.concatenate(costs))[: settings.candidates]]
        holds = np.array([*earlier * (settings.candidates // 10), *ranked])[: settings.candidates]
        for index in range(settings.rounds + 1):
            # The elites are scored anew, so that luck does not last.
            scores = self._score(slot, holds, np.zeros(len(holds), dtype=int))
            best = np.argsort(scores[0])[: max(2, settings.candidates // 5)]
            elites, easy = holds[best], easy + (np.median(scores[0, best]) < _EASY_COST)
            if index == settings.rounds or easy == _EASY_ROUNDS:
                break
            note(settings.proposal_rounds + index, scores)
            draw = partial(proposer.near, elites, index / settings.rounds)
            holds = np.concatenate([elites, self._feasible(slot, draw, settings.candidates - len(elites), elites)])
        return elites

    def _guesses(self, slot: Slot, proposer: Proposer, count: int) -> np.ndarray:
        """Where the hands have little room, few guesses fit. Those that do are varied widely, to explore that room."""
        holds = self._feasible(slot, proposer.anywhere, count)
        if len(few := np.unique(holds, axis=0)) >= count // 4:
            return holds
        return np.concatenate([few, self._feasible(slot, partial(proposer.near, few, 0.0), count - len(few), few)])

    def _best(self, slot: Slot, elites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The winner on many more copies, and its scores."""
        groups, which = np.divmod(np.arange(self.settings.candidates), len(elites))
        scores = np.mean([self._score(slot, elites[which], groups) for _ in range(2)], axis=0)
        means = np.array([np.bincount(which, row) / np.bincount(which) for row in scores])
        return elites[means[0].argmin()], means[:, means[0].argmin()]

    def _feasible(
        self, slot: Slot, draw: Callable[[int], np.ndarray], count: int, otherwise: Collection[np.ndarray] = ()
    ) -> np.ndarray:
        """Holds that the arms can take and follow from every legal start, with only fingertips on the object."""
        stage, kept, faults = slot.stage, list[np.ndarray](), list[tuple[int, str]]()
        moving = np.linspace(stage.start, stage.end, round((1 + self.task.dense) * (stage.end - stage.start)) + 3)
        # The hands wait before the stage, and after it unless it is the last.
        times, share = np.array([stage.start - 1, *moving, stage.end + 1]), self.team.share(count)
        for _ in range(30):
            holds = draw(2 * share)
            paths = self.builder.paths(self.task, stage, holds, times)
            wrists = standing_off(paths, slot, stage.start - times, times - stage.end)
            # Just clear of the surface at the start, middle and end; then waiting, and on the way down to there.
            lifts = [0.0, ABOVE_M / 2, ABOVE_M] if slot.opens else [0.0]
            frames = [1, len(times) // 2, -2] + [0] * len(lifts)
            shifts = np.concatenate([paths.ease[:, frames[:3]], 0 * paths.ease[:, frames[3:]]], axis=1)
            shifts[:, 3:, :, 2] = np.array(lifts)[:, None]
            clear = join(wrists[:, frames, :, :3] + shifts, wrists[:, frames, :, 3:])
            enough = np.array([GRAZE_M, 2 * GRAZE_M, 2 * GRAZE_M] + [0.0] * len(lifts))
            states = self.task.goal_at(times[frames].clip(stage.start))
            fits = ~self.screen.in_object(clear, paths.hands[:, frames], states, enough)
            if fits.any():
                found = self.screen.faults(wrists[fits], paths.hands[fits], times)
                faults += filter(None, found)
                kept += [hold for hold, fault in zip(holds[fits], found, strict=True) if not fault]
            if len(kept) >= share:
                break
        kept = [hold for holds in self.team.gather(kept[:share]) for hold in holds]
        if not kept and not len(otherwise):
            last = sorted(faults)[-1 - len(faults) // 20 :] or [(1, "out of the arms' reach or too cramped for a hand")]
            second, reason = (
                max(stage.start, times[last[0][0] - 1]),
                Counter(why for _, why in last).most_common(1)[0][0],
            )
            raise SearchError(f"After about {second:.1f} s every hold is {reason}. {_REMEDY}")
        return np.resize(kept or list(otherwise), (count, *holds.shape[1:]))

    def _score(self, slot: Slot, holds: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        stage = slot.stage
        times = np.arange(stage.start - min(slot.before, 0.8), stage.end + min(slot.after, 0.6), self.control.period)
        due = times + self.control.lead_s
        due[0] = times[0]  # where the hands wait
        paths = self.builder.paths(self.task, stage, holds, due)
        wrists = standing_off(paths, slot, stage.start - due, due - stage.end)
        scores = self.rollouts.score(times, stage.start, wrists, paths.hands, holds[..., PART].astype(int), groups)
        # Rollouts run without the collision guard, so what it would cost is added.
        frames = np.searchsorted(due, [times[0], stage.start, stage.end]).clip(max=len(due) - 1)
        scores[0] += (FAILED_COST - scores[0]) * self.screen.risks(wrists[:, frames], paths.hands[:, frames])
        return scores
