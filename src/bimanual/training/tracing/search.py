"""Retargets a person's hands to the robots, then refines the plan from its start for as long as the object is kept."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bimanual.files import replacing
from bimanual.policies.course import Category, Trace
from bimanual.policies.plan import Plan
from bimanual.training.problem import Problem
from bimanual.training.tracing.refine import Changes, Refiner
from bimanual.training.tracing.rehearsal import Troupe
from bimanual.training.tracing.touches import RATE_HZ, Touches, touches_of

_SHORTEST_S, _LONGEST_S, _BEYOND_S, _POLISHES = 1.2, 2.7, 0.3, 3
_FIRST_PACE, _LAST_PACE = 1.8, 0.3
_FOUND_COST, _HOPELESS_COST, _GAIN, _GOOD_SHARE = 1.3, 2.0, 0.95, 0.85
_MENDABLE, _FEWEST = 1.6, 2
"""A world whose errors stay under this multiple of the tolerances stays in the troupe, since feedback may save it."""


class _Result(NamedTuple):
    changes: Changes
    cost: float
    passed: float


def trace(problem: Problem, folder: Path) -> tuple[Plan, Category]:
    """The changes are kept in `folder` after each stretch. Past where the object is lost, the plan is as retargeted."""
    task, settings, rate = problem.task, problem.settings.tracing, problem.settings.control.rate_hz
    touches = touches_of(task)
    refiner = Refiner(problem, touches)
    steps, done, path = refiner.plan().steps, 0, folder / f"trace_{problem.digest(settings, task.digest)}.npz"
    if path.exists():
        with np.load(path) as kept:
            refiner.changes, done = Changes(kept["grasps"], kept["moves"], kept["motors"]), int(kept["done"])
    ends = [round(end * rate) for end in _stretch_ends(touches)]
    troupe = Troupe.fresh(problem, settings.troupe)

    def report(stretch: int, index: int, figures: dict[str, float]) -> None:
        problem.report("search", stretch * settings.rounds + index + 1, len(ends) * settings.rounds, figures)

    for stretch, end in enumerate(ends):
        until, rng = min(steps, end + round(_BEYOND_S * rate)), np.random.default_rng([problem.seed, 9, stretch])
        if stretch >= done:
            _refine(problem, refiner, troupe, until, rng, partial(report, stretch))
            with replacing(path) as scratch:
                np.savez(scratch, done=stretch + 1, **vars(refiner.changes))
        troupe, worst = refiner.advance(troupe, end)
        if (worst < _MENDABLE).sum() < _FEWEST:
            break
        troupe = troupe.only(np.resize(np.flatnonzero(worst < _MENDABLE), settings.troupe))
    plan = refiner.plan()
    return plan, Category.of(task, plan.hands.round(4), Trace(rate_hz=rate, goal=plan.goal.round(4).tolist()))


def _refine(
    problem: Problem,
    refiner: Refiner,
    troupe: Troupe,
    until: int,
    rng: np.random.Generator,
    report: Callable[[int, dict[str, float]], None],
) -> None:
    """Each attempt goes on from the best so far, until most worlds get through or it has ceased to gain."""
    settings, stalls = problem.settings.tracing, 0
    best = _polished(refiner, troupe, until)
    for attempt in range(settings.attempts):
        if best.passed >= _GOOD_SHARE or stalls >= 1 + (best.cost < _HOPELESS_COST):
            break
        refiner.changes = deepcopy(best.changes)
        # Many wide guesses find a grasp, and then fewer on more worlds make it firm.
        begin = 0.0 if stalls or best.cost > _FOUND_COST else 0.35
        for index, share in enumerate(np.linspace(begin, 1, settings.rounds)):
            few = troupe.only(rng.choice(settings.troupe, 1 if share < 0.15 else 2 if share < 0.5 else 4))
            cost = refiner.evolve(few, until, _FIRST_PACE * (_LAST_PACE / _FIRST_PACE) ** share, rng)
            report(index, {"cost": cost, "attempt": attempt + 1})
        found = _polished(refiner, troupe, until)
        report(settings.rounds - 1, {"troupe's cost": found.cost, "through": found.passed, "attempt": attempt + 1})
        stalls = (stalls + 1) * (found.cost > _GAIN * best.cost)
        best = min(best, found, key=lambda result: result.cost)
    refiner.changes = best.changes


def _polished(refiner: Refiner, troupe: Troupe, until: int) -> _Result:
    results = [_Result(deepcopy(refiner.changes), *refiner.polish(troupe, until)) for _ in range(_POLISHES)]
    return min(results, key=lambda result: result.cost)


def _stretch_ends(touches: Touches) -> list[float]:
    """Just before a hand changes its grasp, where that makes them neither short nor long."""
    regrasps = np.flatnonzero(np.diff(touches.grasps, axis=0).any(1)) / RATE_HZ - _BEYOND_S
    ends, duration = [0.0], (len(touches.states) - 1) / RATE_HZ
    while duration - ends[-1] > _LONGEST_S:
        ends.append(regrasps[regrasps > ends[-1] + _SHORTEST_S].min(initial=ends[-1] + _LONGEST_S))
    return [*ends[1:], duration]
