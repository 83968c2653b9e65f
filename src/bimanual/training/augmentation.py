"""Algorithm 1: the planner learns varied goals, the teachers learn on its plans, and their successes teach it again."""

from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from bimanual.arrays import Array
from bimanual.policies.action import decode
from bimanual.policies.course import Category, Course
from bimanual.policies.plan import Plan
from bimanual.policies.planner import Planner
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import run_trials
from bimanual.sim_bridge.screen import Screen
from bimanual.sim_bridge.setups import trial_setup
from bimanual.training.assembly import Solution
from bimanual.training.checkpoints import Checkpoint
from bimanual.training.drills import Drills
from bimanual.training.job import Job
from bimanual.training.planner import Example, Transformer
from bimanual.training.problem import Problem
from bimanual.training.teacher import FIRST_VALIDATION, Teacher
from bimanual.training.variants import vary

_VARIANT_STREAM, _ROLLOUT_STREAM = 6, 7
_TRIES, _SCREEN_HZ = 4, 6.0
_REFRESH = 0.25
"""The share of the first fit's updates and learning rate that a later one gets."""


def run_loop(
    problems: list[Problem], solved: list[tuple[Solution | Plan, Category]], folder: Path
) -> tuple[Transformer, list[Teacher]]:
    """The planner, and a teacher for each task that has begun to learn on its plans."""
    first, categories = problems[0], tuple(category for _, category in solved)
    settings, control, team = first.settings.augmentation, first.settings.control, first.team
    paths = [_paths(problem, *solved[index], index) for index, problem in enumerate(problems)]
    examples = [[Example.of(course, wrists, control.rate_hz) for course, wrists in own] for own in paths]
    torch.manual_seed(first.seed)
    network, checkpoint = Transformer(categories), Checkpoint(folder / "planner.pt", team)
    network.start_from([own[0] for own in examples])
    state = checkpoint.load() or {"fits": 0, "weights": network.state_dict(), "successes": []}
    network.load_state_dict(state["weights"])
    planner, loops = Planner(categories, control, network.answer), settings.loops * any(own[1:] for own in paths)

    def learn(figures: dict[str, float]) -> None:
        # A task's own goal counts as much as a quarter of its variants.
        data = [example for own in examples for example in own + own[:1] * (len(own) // 4)]
        data += [Example(*success) for success in state["successes"]]
        pace = _REFRESH if state["fits"] else 1.0
        imitate = partial(network.imitate, data, control, round(pace * settings.planner_updates * len(problems)), pace)
        loss, state["weights"] = team.lead(lambda: (imitate(), network.state_dict()))
        network.load_state_dict(state["weights"])
        state["fits"] += 1
        checkpoint.save(state)
        first.report("planner", state["fits"], loops + 1, figures | {"loss": loss})

    if not state["fits"]:
        learn({})
    teachers = []
    for problem, own in zip(problems, paths, strict=True):
        drills = Drills([course for course, _ in own], [planner.plan(course) for course, _ in own])
        teachers.append(Teacher(Job(**vars(problem), drills=drills, folder=folder)))
    while state["fits"] <= loops:
        for teacher in teachers:
            teacher.train(FIRST_VALIDATION * state["fits"] / (loops + 1))
        found = [success for teacher in teachers for success in _successes(teacher, state["fits"])]
        state["successes"] += map(tuple, found)
        learn({"successful variants": len(found) / max(1, sum(len(own) - 1 for own in paths))})
        for teacher in teachers:
            teacher.follow([planner.plan(course) for course in teacher.job.drills.courses])
    return network, teachers


def _paths(
    problem: Problem, solution: Solution | Plan, category: Category, index: int
) -> list[tuple[Course, np.ndarray]]:
    """The task and the variants of it that the arms can follow, with the wrist paths that its holds give for them."""
    task, control, count = problem.task, problem.settings.control, problem.settings.augmentation.goals
    if isinstance(solution, Plan):
        assert category.trace
        return [(Course.along(category.trace, task, index), solution.wrists)]
    own, screen = Course.own(task, index), Screen(problem.cell, task.item, control.limits)
    rng, resizes = np.random.default_rng([problem.seed, _VARIANT_STREAM, index]), problem.simulator.stretches(task.item)
    variants = (vary(own, rng, resizes) for _ in range(_TRIES * count))
    possible = (course for course in variants if not screen.objection(solution.plan(course, category, _SCREEN_HZ)))
    courses = [own, *islice(possible, count)]
    return [(course, solution.plan(course, category, control.rate_hz).wrists) for course in courses]


def _successes(teacher: Teacher, loop: int) -> list[Example]:
    """One trial of each variant. Of those that complete, the wrist poses that the teacher commanded."""
    job, control = teacher.job, teacher.job.settings.control
    which, taken, found = 1 + job.team.part_of(len(job.drills.courses) - 1), list[np.ndarray](), []

    def actor(episodes: Episodes) -> Array:
        taken.append(episodes.smoothed + 0)
        return teacher(episodes)

    if len(which):
        setups = [trial_setup(job.task, job.seed, loop * 10**6 + int(k), None, _ROLLOUT_STREAM) for k in which]
        trials = run_trials(job.cell, job.pilot, actor, setups, job.seed, plans=job.drills.picked(which))
        # An action shows this many frames after it is recorded.
        actions, lag = np.stack(taken, axis=1), round(control.lead_s * control.rate_hz) - 1
        for index, trial, own in zip(which, trials, actions, strict=True):
            plan = job.drills.plans[index]
            if trial.completion == 1:
                wrists = decode(
                    control, own[(np.arange(plan.steps + 1) - lag).clip(0, plan.steps - 1)], plan.wrists, plan.goal
                )
                found.append(Example.of(job.drills.courses[index], wrists[0], control.rate_hz))
    return [example for share in job.team.gather(found) for example in share]
