"""Algorithm 1: the planner learns varied goals, the teachers learn on its plans, and their successes teach it again."""

from functools import partial

import numpy as np
import torch

from bimanual.arrays import Array
from bimanual.policies.action import decode_wrists
from bimanual.policies.planner import Planner
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import run_trials
from bimanual.sim_bridge.setups import trial_setup
from bimanual.training.job import Job
from bimanual.training.planner import Example, Transformer
from bimanual.training.teacher import FIRST_VALIDATION, Teacher

_ROLLOUT_STREAM = 7
_REFRESH = 0.25
"""The share of the first fit's updates and learning rate that a later one gets."""


def run_loop(jobs: list[Job], time_until: float) -> tuple[Transformer, list[Teacher]]:
    """The planner, and a teacher for each job that has begun to learn on its plans.

    The jobs' plans become the planner's. Teachers take no step after the fraction `time_until` of the run's time.
    """
    first, categories = jobs[0], tuple(job.goals.category for job in jobs)
    settings, control = first.settings.augmentation, first.settings.control
    team, examples = (
        first.team,
        [
            [
                Example.of(course, job.goals.category, each.plan.wrists, control.rate_hz)
                for course, each in zip(job.goals.courses, job.goals.references, strict=True)
            ]
            for job in jobs
        ],
    )
    torch.manual_seed(first.seed)
    network, checkpoint = Transformer(categories), first.checkpoint("planner")
    network.start_from([own[0] for own in examples])
    state = checkpoint.load() or {"fits": 0, "weights": network.state_dict(), "successes": []}
    network.load_state_dict(state["weights"])
    planner, loops = Planner(categories, control, network.answer), settings.loops * any(own[1:] for own in examples)

    def learn(figures: dict[str, float]) -> None:
        # A task's own goal counts as much as a quarter of its variants.
        data = [example for own in examples for example in own + own[:1] * (len(own) // 4)]
        data += [Example(*success) for success in state["successes"]]
        pace = _REFRESH if state["fits"] else 1.0
        imitate = partial(network.imitate, data, control, round(pace * settings.planner_updates * len(jobs)), pace)
        loss, state["weights"] = team.lead(lambda: (imitate(), network.state_dict()))
        network.load_state_dict(state["weights"])
        state["fits"] += 1
        checkpoint.save(state)
        first.report("planner", state["fits"], loops + 1, figures | {"loss": loss})

    if not state["fits"]:
        learn({})
    for job in jobs:
        job.goals.plans = [planner.plan(course) for course in job.goals.courses]
    teachers = [Teacher(job) for job in jobs]
    while state["fits"] <= loops:
        for teacher in teachers:
            teacher.train(FIRST_VALIDATION * state["fits"] / (loops + 1), time_until)
        found = [success for teacher in teachers for success in _successes(teacher, state["fits"])]
        state["successes"] += map(tuple, found)
        learn({"successful variants": len(found) / max(1, sum(len(own) - 1 for own in examples))})
        for teacher in teachers:
            teacher.follow([planner.plan(course) for course in teacher.job.goals.courses])
    return network, teachers


def _successes(teacher: Teacher, loop: int) -> list[Example]:
    """One trial of each variant. Of those that complete, the wrist poses that the teacher commanded."""
    job, control = teacher.job, teacher.job.settings.control
    which, taken, found = 1 + job.team.part_of(len(job.goals.courses) - 1), list[np.ndarray](), []

    def actor(episodes: Episodes) -> Array:
        taken.append(episodes.smoothed + 0)
        return teacher(episodes)

    if len(which):
        setups = [
            trial_setup(job.goals.courses[0].task, job.seed, loop * 10**6 + int(k), None, _ROLLOUT_STREAM)
            for k in which
        ]
        trials = run_trials(job.cell, job.pilot, actor, setups, job.seed, plans=job.goals.picked(which))
        # An action shows this many frames after it is recorded.
        actions, lag = np.stack(taken, axis=1), round(control.lead_s * control.rate_hz) - 1
        for index, trial, own in zip(which, trials, actions, strict=True):
            plan = job.goals.plans[index]
            if trial.completion == 1:
                wrists = decode_wrists(
                    control, own[(np.arange(plan.steps + 1) - lag).clip(0, plan.steps - 1)], plan.wrists, plan.goal
                )
                found.append(Example.of(job.goals.courses[index], job.goals.category, wrists, control.rate_hz))
    return [example for share in job.team.gather(found) for example in share]
