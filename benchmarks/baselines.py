"""Two baselines on `box`, in the same simulator: the paper's PPO recipe, and appendix H's sampling MPC.

Neither searches. Both get one wrist path: the first guess from geometry that the arms can follow, with the fingertips
just touching. It stands in for the paper's planner, which has a person's wrists to imitate.
"""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks import SEED, Figures
from benchmarks.generality import trained
from benchmarks.trials import scored
from bimanual.cell.config import load_cell
from bimanual.cell.kinematics import Arms
from bimanual.policies.bundle import load_bundle
from bimanual.policies.course import Category, Course
from bimanual.policies.pilot import Pilot
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import Actor, blind, run_trials
from bimanual.sim_bridge.setups import Setup, trial_setup
from bimanual.sim_bridge.simulator import MUJOCO, Simulator
from bimanual.sim_bridge.worlds import TRAINING_HZ
from bimanual.tasks import metric
from bimanual.tasks.task import load_task
from bimanual.training.goal_set import GoalSet
from bimanual.training.job import Job
from bimanual.training.problem import Problem
from bimanual.training.search import search
from bimanual.training.settings import PRESETS, SearchSettings, TrainingSettings
from bimanual.training.teacher import Teacher
from bimanual.training.team import Team, joined

_CURVE_POINTS = 4
_SAMPLES, _HORIZON, _KNOTS, _REPLAN_EVERY, _SPREAD = 16, 12, 3, 3, 0.25
_BRIEF = SearchSettings(rounds=2)


def learning(folder: Path) -> Figures:
    """Validation completion against seconds. The paper's recipe gets as long as our whole training took."""
    began = time.time()
    seconds = 60 * trained(folder / "ours", "box")["minutes"]
    return {
        "ours": our_curve(folder / "ours", began),
        "ours, briefly": brief(folder),
        "paper": paper_curve(folder, seconds),
    }


def our_curve(bundle: Path, began: float) -> Figures:
    events = EventAccumulator(str(bundle / "metrics")).Reload()
    curves = {name: events.Scalars(f"{name}/completion") for name in ("teacher", "student")}
    return {name: {round(event.wall_time - began): event.value for event in curve} for name, curve in curves.items()}


def brief(folder: Path) -> Figures:
    """What our method has early on: the plan of a very short search, replayed blind."""
    began, problem = time.monotonic(), Problem(load_cell(), load_task("box"), TrainingSettings(search=_BRIEF))
    plan = _goals(problem, search(problem, folder)).plans[0]
    return {round(time.monotonic() - began): _completions(_pilot(problem, plan), blind, 64).mean()}


def paper_curve(folder: Path, seconds: float) -> dict[int, float]:
    with joined(MUJOCO, partial(_paper, folder, seconds)) as (team, simulator):
        return _paper(folder, seconds, team, simulator)


def _paper(folder: Path, seconds: float, team: Team, simulator: Simulator) -> dict[int, float]:
    """Its teacher, on true states. Validation is not counted against its time."""
    torch.set_num_threads(1)
    problem = Problem(load_cell(), load_task("box"), PRESETS["paper"])
    shared = vars(replace(problem, team=team, simulator=simulator))
    teacher = Teacher(Job(**shared, goals=_unsearched(problem), folder=folder))
    curve = {0: teacher.job.validate(teacher).completion_rate}
    for point in range(1, _CURVE_POINTS + 1):
        until = time.monotonic() + seconds / _CURVE_POINTS
        while team.lead(lambda until=until: time.monotonic() < until):
            teacher.improve()
        curve[round(point * seconds / _CURVE_POINTS)] = teacher.job.validate(teacher).completion_rate
    return curve


def mpc(folder: Path, trials: int = 10) -> Figures:
    problem = Problem(load_cell(), load_task("box"), TrainingSettings())
    pilot = _pilot(problem, _unsearched(problem).plans[0])
    theirs, ours = (
        _completions(pilot, _PredictiveSampling(problem, pilot, trials), trials),
        scored("box", trials=trials),
    )
    return {
        "mpc": {"completion_rate": theirs.mean(), "failures": int((theirs < 1).sum())},
        "ours": {"completion_rate": ours["completion_rate"], "failures": trials - ours["successes"]},
    }


class _PredictiveSampling:
    """Tries noisy splines about its last answer, and keeps the best. It is told the true state, masses and friction."""

    def __init__(self, problem: Problem, pilot: Pilot, count: int) -> None:
        self._rng, self._weights = np.random.default_rng(SEED), problem.settings.teacher.reward_weights
        self._model = Episodes(problem.cell, pilot, count * _SAMPLES, self._rng, TRAINING_HZ)
        self._model.set_up([setup for setup in _setups(count) for _ in range(_SAMPLES)])
        self._residuals, self._step = np.zeros((count, _HORIZON, 2, 26)), 0
        knots = np.linspace(0, _HORIZON - 1, _KNOTS)
        self._spline = np.stack([np.interp(range(_HORIZON), knots, unit) for unit in np.eye(_KNOTS)], axis=1)

    def __call__(self, episodes: Episodes) -> np.ndarray:
        if self._step % _REPLAN_EVERY == 0:
            self._replan(episodes)
        action, self._step = blind(episodes) + self._residuals[:, 0], self._step + 1
        self._residuals[:, :-1] = self._residuals[:, 1:].copy()
        return action

    def _replan(self, episodes: Episodes) -> None:
        model, count = self._model, episodes.count
        for ours, theirs in zip([*model.memory, model.start], [*episodes.memory, episodes.start], strict=True):
            ours[...] = theirs.repeat(_SAMPLES, 0)
        noise = (
            self._rng.normal(0, _SPREAD, (count, _SAMPLES, _KNOTS, 2, 26))
            * np.linspace(0, 1, _SAMPLES)[:, None, None, None]
        )
        tried = (self._residuals[:, None] + np.einsum("hk,wskij->wshij", self._spline, noise)).clip(-1, 1)
        lost = metric.breached(metric.errors(episodes.physics.states, episodes.goal), 2 * episodes.tolerances)
        costs = sum(
            np.nan_to_num(model.step(blind(model) + step.reshape(-1, 2, 26), ~lost.repeat(_SAMPLES)), nan=1.0)
            @ self._weights
            for step in np.moveaxis(tried, 2, 0)
        )
        self._residuals = tried[np.arange(count), np.reshape(costs, (count, -1)).argmin(1)]


def _unsearched(problem: Problem) -> GoalSet:
    """Our grasps' wrist paths, with hands that stay open: what a planner gives a learner that has to find the grasp."""
    category = load_bundle("box").manifest.categories[0]
    for index, move in enumerate(category.moves):
        idle = ({"touching": each.opened, "squeeze": (0.0,) * len(each.squeeze)} for each in move.grasps)
        category = category.with_move(index, grasps=[each.model_copy(update=next(idle)) for each in move.grasps])
    return _goals(problem, category)


def _goals(problem: Problem, category: Category) -> GoalSet:
    return GoalSet.of(category, [Course.of(problem.task, category, 0)], problem.settings.control.rate_hz)


def _pilot(problem: Problem, plan: Plan) -> Pilot:
    return Pilot(problem.task.item, plan, problem.settings.control, Arms(problem.cell))


def _setups(count: int) -> list[Setup]:
    return [trial_setup(load_task("box"), SEED, index, None) for index in range(count)]


def _completions(pilot: Pilot, actor: Actor, count: int) -> np.ndarray:
    """At the physics step that the MPC predicts with."""
    trials = run_trials(load_cell(), pilot, actor, _setups(count), SEED, TRAINING_HZ)
    return np.array([trial.completion for trial in trials])
