"""Finds a plan in physics: for each stage, many guessed holds, then an evolution of the best on randomised copies."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.control.routes import ABOVE_M
from bimanual.files import FailureError, replacing
from bimanual.policies.plan import Plan
from bimanual.tasks import metric
from bimanual.tasks.stages import MIN_PAUSE_S, Stage, stages
from bimanual.training.holds import FULL_PAUSE_S, PART, HoldBuilder, standing_off, style_bounds
from bimanual.training.job import Problem
from bimanual.training.proposals import Proposer
from bimanual.training.rollouts import Rollouts
from bimanual.training.screen import Screen

_REMEDY = f"Make the motion smaller or slower, or pause for {FULL_PAUSE_S:g} s between carrying and swinging."
_MIN_COMPLETION, _GOOD_COMPLETION = 0.3, 0.75
"""Of a stage replayed blind. Below the first, feedback has nothing to build on. Below the second, search goes on."""
_GRAZE_M = 0.004
_DETOURS = [np.zeros(3)] + [
    size * np.array(way)
    for size, way in product((0.05, 0.1, 0.16), ((0, -1, 0), (-0.7, -0.7, 0), (-1, 0, 0), (0, 0, 1)))
]
"""Of the right hand between two holds, smallest first. The left hand's are their mirror images."""


class SearchError(FailureError):
    """No plan was found. The message says at which second, and why."""


@dataclass(frozen=True)
class _Slot:
    """A stage with the pauses around it."""

    stage: Stage
    before: float
    after: float


def search(problem: Problem, folder: Path) -> Plan:
    """Each stage's hold is kept in `folder` once it is found, and is not searched for again."""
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
        path = folder / f"hold_{index + 1}.npy"
        if not problem.team.lead(path.exists):
            hold = searcher.solve(slot, style_bounds(*neighbour), partial(progress, done))
            problem.team.lead(partial(_keep, path, hold))
        holds[index] = problem.team.lead(partial(np.load, path))
    return searcher.assemble(slots, [holds[index] for index in range(len(slots))])


def _keep(path: Path, hold: np.ndarray) -> None:
    with replacing(path) as scratch:
        np.save(scratch, hold)


class _Searcher:
    def __init__(self, problem: Problem) -> None:
        self.cell, self.task, self.team = problem.cell, problem.task, problem.team
        self.control, self.settings = problem.settings.control, problem.settings.search
        self.rng = np.random.default_rng([problem.seed, 5, problem.team.rank])
        self.builder, self.screen, self.rollouts = HoldBuilder(self.cell, self.task), Screen(problem), Rollouts(problem)

    def solve(
        self, slot: _Slot, bounds: tuple[np.ndarray, np.ndarray], report: Callable[[int, int, dict[str, float]], None]
    ) -> np.ndarray:
        settings, stage = self.settings, slot.stage
        proposer = Proposer(self.cell, self.task, stage, bounds, self.rng)
        rounds, winners = settings.proposal_rounds + settings.rounds, []
        for attempt in range(settings.attempts):

            def note(index: int, scores: np.ndarray, attempt: int = attempt) -> None:
                cost, completion = scores[:2, scores[0].argmin()]
                report(index + 1, rounds, {"cost": cost, "completion": completion, "attempt": attempt + 1})

            winners.append(self._best(slot, self._evolve(slot, proposer, note)))
            if winners[-1][1][1] >= _GOOD_COMPLETION:
                break
        hold, (_, done, *causes) = min(winners, key=lambda winner: winner[1][0])
        if done < _MIN_COMPLETION:
            second, error = stage.start + done * (stage.end - stage.start), metric.ERRORS[np.argmax(causes)]
            raise SearchError(
                f"At about {second:.1f} s the object's {error} leaves its goal with every hold tried. {_REMEDY}"
            )
        return hold

    def _evolve(self, slot: _Slot, proposer: Proposer, note: Callable[[int, np.ndarray], None]) -> np.ndarray:
        settings, guesses, costs = self.settings, [], []
        # The nominal world is enough to rule out most guesses.
        for index in range(settings.proposal_rounds):
            guesses.append(self._feasible(slot, proposer.anywhere, settings.candidates * settings.copies))
            scores = self._score(slot, guesses[-1], None)
            costs.append(scores[0])
            note(index, scores)
        holds = np.concatenate(guesses)[np.argsort(np.concatenate(costs))[: settings.candidates]]
        for index in range(settings.rounds + 1):
            # The elites are scored anew, so that luck does not last.
            scores = self._score(slot, holds, np.zeros(len(holds), dtype=int))
            elites = holds[np.argsort(scores[0])[: max(2, settings.candidates // 5)]]
            if index < settings.rounds:
                note(settings.proposal_rounds + index, scores)
                draw = partial(proposer.near, elites, index / settings.rounds)
                fresh = self._feasible(slot, draw, settings.candidates - len(elites))
                holds = np.concatenate([elites, fresh])
        return elites

    def _best(self, slot: _Slot, elites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The winner on many more copies, and its scores."""
        groups, which = np.divmod(np.arange(self.settings.candidates), len(elites))
        scores = np.mean([self._score(slot, elites[which], groups) for _ in range(2)], axis=0)
        means = np.array([np.bincount(which, row) / np.bincount(which) for row in scores])
        return elites[means[0].argmin()], means[:, means[0].argmin()]

    def assemble(self, slots: list[_Slot], holds: list[np.ndarray]) -> Plan:
        """Join the stages. Between two, the hands change hold while they stand off."""
        goal = self.task.goal(self.control.rate_hz)
        times = np.arange(len(goal)) * self.control.period
        wrists, hands = (path[0] for path in self._paths(slots[0], holds[0][None], times))
        for slot, hold in zip(slots[1:], holds[1:], strict=True):
            share = geometry.smoothstep(((times - slot.stage.start) / slot.before + 0.8) / 0.55)[:, None, None]
            next_wrists, next_hands = (path[0] for path in self._paths(slot, hold[None], times))
            wrists, hands = geometry.interpolate(wrists, next_wrists, share), hands + (next_hands - hands) * share
            wrists = self._round_the_object(wrists, hands, goal, np.sin(np.pi * share))
        if stop := self.screen.first_stop(wrists, hands):
            raise SearchError(f"At {times[stop[0]]:.1f} s the collision guard would stop the robots: {stop[1]}.")
        return Plan(self.control.rate_hz, goal, wrists, hands)

    def _round_the_object(
        self, wrists: np.ndarray, hands: np.ndarray, goal: np.ndarray, bump: np.ndarray
    ) -> np.ndarray:
        """With the smallest detours, shaped by `bump`, that touch nothing. If none does, feedback must cope."""
        changing = bump[:, 0, 0] > 0.2
        for right, left in sorted(product(_DETOURS, repeat=2), key=lambda pair: np.linalg.norm(pair)):
            tried = join(wrists[..., :3] + bump * [right, left * [1, -1, 1]], wrists[..., 3:])
            path, fingers = tried[changing], hands[changing]
            touches = self.screen.in_object(path[None], fingers[None], goal[changing], np.zeros(len(path)))[0]
            if not touches and not self.screen.first_stop(path, fingers):
                return tried
        return wrists

    def _paths(self, slot: _Slot, holds: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        paths = self.builder.paths(slot.stage, holds, times)
        return standing_off(paths, slot.stage, times, slot.before, slot.after), paths.hands

    def _feasible(self, slot: _Slot, draw: Callable[[int], np.ndarray], count: int) -> np.ndarray:
        """Holds that the arms can take and follow from every legal start, with only fingertips on the object."""
        stage, kept, reasons = slot.stage, list[np.ndarray](), Counter[str]()
        times = np.linspace(stage.start, stage.end, max(3, round(stage.end - stage.start) + 2))
        share = self.team.share(count)
        for _ in range(30):
            holds = draw(2 * share)
            paths = self.builder.paths(stage, holds, times)
            # Just clear of the surface at the start, middle and end; then waiting, and on the way down to there.
            lifts = [0.0, ABOVE_M / 2, ABOVE_M] if slot.before == stage.start else [0.0]
            frames = [0, len(times) // 2, -1] + [0] * len(lifts)
            shifts = paths.ease[:, frames]
            shifts[:, 3:] += paths.away[:, :1] + np.outer(lifts, [0, 0, 1])[:, None]
            clear = join(paths.wrists[:, frames, :, :3] + shifts, paths.wrists[:, frames, :, 3:])
            enough = np.array([_GRAZE_M, 2 * _GRAZE_M, 2 * _GRAZE_M] + [0.0] * len(lifts))
            fits = ~self.screen.in_object(clear, paths.hands[:, frames], self.task.goal_at(times[frames]), enough)
            if fits.any():
                faults = self.screen.faults(paths.wrists[fits], paths.hands[fits], times)
                reasons.update(fault for fault in faults if fault)
                kept += [hold for hold, fault in zip(holds[fits], faults, strict=True) if not fault]
            if len(kept) >= share:
                break
        kept = [hold for holds in self.team.gather(kept[:share]) for hold in holds]
        if not kept:
            reason = reasons.most_common(1)[0][0] if reasons else "out of the arms' reach or too cramped for a hand"
            raise SearchError(f"From {stage.start:g} to {stage.end:g} s every hold is {reason}. {_REMEDY}")
        return np.resize(kept, (count, *kept[0].shape))

    def _score(self, slot: _Slot, holds: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        stage = slot.stage
        times = np.arange(stage.start - min(slot.before, 0.8), stage.end + min(slot.after, 0.6), self.control.period)
        paths = self._paths(slot, holds, times + self.control.lead_s)
        return self.rollouts.score(times, stage.start, *paths, holds[..., PART].astype(int), groups)
