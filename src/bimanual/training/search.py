"""Finds the grasps for a task, a stage at a time, and joins them into one reference trajectory."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bimanual.cell.kinematics import Arms
from bimanual.files import FailureError, InputError, read_json, write_text
from bimanual.planning.transitions import joined_up
from bimanual.policies.course import Category, Course, Move
from bimanual.policies.grasps import ROOMY_PAUSE_S
from bimanual.policies.reference import reference
from bimanual.sim_bridge.screen import Screen
from bimanual.tasks.stages import lacks_a_start, stages
from bimanual.training.problem import Problem
from bimanual.training.refinement import Candidate, Refiner

_REMEDY = "Make the motion smaller, or set the object down between carrying and swinging."
_MIN_COMPLETION = 0.3
"""Of a stage. Grasps that do less of it lose the object, and learning has nothing to mend."""
_SHORTER = (0.7, 0.5, 0.35, 0.2, 0.1)
"""The fractions of a stage for which grasps are looked for, if none do the whole of it."""


class SearchError(FailureError):
    """No plan was found. The message says why, and at which second of the goal."""


def search(problem: Problem, folder: Path, until: float = 1.0) -> Category:
    """The task's moves with their grasps.

    A captured motion gets the best grasps that were found, however little of it they do. Keyposes can be changed, so
    for them the search ends with a `SearchError` that says what to change.

    Args:
        problem: The task and its settings.
        folder: Keeps each stage's grasps once they are found. They serve again while that stage is unchanged.
        until: The fraction of the run's time by which the search should end.
    """
    task, settings, arms = problem.task, problem.settings, Arms(problem.cell)
    found, rate = stages(task, settings.search.retime), settings.control.rate_hz
    if fault := lacks_a_start(found, settings.search.retime):
        raise SearchError(fault)
    moves = [Move.of(task, stage).model_copy(update={"pause_s": ROOMY_PAUSE_S}) for stage in found]
    category = Category.of(task, moves, arms.wrists(arms.home), settings.search.retime)
    course = Course.of(task, category, 0)
    for index in range(len(moves)):
        path = folder / f"grasps_{_key(problem, course, index)}.json"
        if not (move := problem.team.lead(partial(_kept, path))):
            before = reference(course, category, rate).plan.wrists[round(course.stages[index - 1].end * rate)]
            best = _solve(problem, course, index, category, arms.reach(before) if index else None, until)
            move = moves[index].model_copy(update={"grasps": best.grasps})
            problem.team.lead(partial(write_text, path, move.model_dump_json()))
        category = category.with_move(index, grasps=move.grasps)
    screen = Screen(problem.cell, task.item)
    category = joined_up(problem.cell, task, category, settings.control)
    why = screen.objection(reference(Course.of(task, category, 0), category, rate).plan, starts=None)
    if why and not task.dense:
        raise SearchError(f"With the grasps that were found, {why}.")
    return category


def _solve(
    problem: Problem, course: Course, index: int, category: Category, before: np.ndarray | None, until: float
) -> Candidate:
    stage, rounds, count = course.stages[index], problem.settings.search.rounds, len(course.stages)
    has_time = partial(problem.has_time, problem.deadline(until, count - index))

    def report(done: int, best: Candidate) -> None:
        figures = {"successes": best.success, "completion": best.completion, "cost": best.cost}
        problem.report("search", index * rounds + done + 1, count * rounds, figures)

    def second(fraction: float) -> str:
        return f"{course.task.original_time(stage.start + fraction * (stage.end - stage.start)):.1f} s"

    def refiner_for(fraction: float) -> Refiner:
        part = stage if fraction == 1 else replace(stage, end=stage.start + fraction * (stage.end - stage.start))
        shortened = course if fraction == 1 else replace(course, stages=(*course.stages[:index], part))
        return Refiner(problem, shortened, part, np.array(category.parked), before)

    whole, patient = refiner_for(1.0), problem.task.dense
    best = whole.refine(has_time, report)
    done = best.completion if best else 0.0
    # Grasps that need not suit the whole stage may get further into it.
    for fraction in _SHORTER if patient else ():
        if best and (done > 0.8 * fraction or not has_time()):
            break
        if (found := refiner_for(fraction).refine(has_time, report)) and (
            not best or found.completion * fraction > done
        ):
            best, done = found, found.completion * fraction
    if best is None:
        reason = problem.team.lead(lambda: whole.obstacle)
        possible = problem.team.lead(lambda: next((each for each in _SHORTER if refiner_for(each).is_possible()), 0.0))
        raise SearchError(f"After about {second(possible)} every grasp is {reason}. {_REMEDY}")
    if done < _MIN_COMPLETION and not patient:
        raise SearchError(
            f"At about {second(done)} the {best.cause} leaves its limit with every grasp tried. {_REMEDY}"
        )
    return best


def _key(problem: Problem, course: Course, index: int) -> str:
    """Of all that a stage's grasps depend on."""
    stage = course.stages[index]
    times = np.linspace(stage.start, stage.end, 100)
    goal, hands = course.task.goal_at(times).round(6) + 0.0, course.task.hands_at(times)
    return problem.digest(stage, problem.settings.search, goal.tobytes(), hands.tobytes())


def _kept(path: Path) -> Move | None:
    try:
        return read_json(path, Move)
    except InputError:  # absent or damaged
        return None
