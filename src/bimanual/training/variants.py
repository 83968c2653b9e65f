"""Goals and objects near a task's own: appendix A.2's variations, and wider ones so that unseen goals can be followed.

A.2's start poses need nothing here. Every episode starts anywhere in the reset region, and its plan moves with it.
"""

from dataclasses import replace
from itertools import chain, islice, zip_longest

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.policies.course import AIRBORNE_M, MORE_SWING, MORE_TURN_RAD, SIZE_SPREAD, Category, Course
from bimanual.policies.reference import reference
from bimanual.sim_bridge.screen import Screen
from bimanual.sim_bridge.variation import Variation
from bimanual.tasks.stages import Stage
from bimanual.tasks.task import Task
from bimanual.training.problem import Problem

_STREAM, _TRIES, _SCALES, _SCREEN_HZ = 6, 3, 7, 4.0
_RATE_HZ, _WAYPOINT_S, _LAST_HOLD_S = 30, 1.2, 0.5
_WAYPOINT_M = 0.02
"""A.2: how far each waypoint moves along each axis."""
_ROAM = np.array([0.04, 0.04, 0.0, 0.15, 0.15, 0.4])
"""The most that a carried object's place and turn drift beyond that, from one waypoint to the next."""
_TEMPO, _PAUSE = (0.75, 1.5), (1.0, 1.4)
_LOW_GAINS, _HIGH_GAINS = (0.5, 0.5, 0.5, 0.4), (1.2, 1.2, 1.6, 1 + MORE_SWING)
"""On a stage's travel in x, y, z and the hinge."""


def courses_near(problem: Problem, category: Category, number: int) -> list[Course]:
    """The task's own course first. Then, in turn, a variant that the arms can follow and the own one at another scale.

    Each plan is made for the size of its object, as it is on a real cell, whose tracker needs the true shape.
    """
    own, screen = Course.of(problem.task, category, number), Screen(problem.cell, problem.task.item)
    rng, count = np.random.default_rng([problem.seed, _STREAM, number]), problem.settings.augmentation.goals
    variants = (vary(own, rng, problem.simulator.stretches(problem.task.item)) for _ in range(_TRIES * count))
    possible = (course for course in variants if not screen.objection(reference(course, category, _SCREEN_HZ).plan))
    scales = Variation.draw(rng, max(count, _SCALES)).object_scale
    scaled = [_resized(own, np.full(3, scale if problem.task.item.resizes else 1.0)) for scale in scales]
    return [own, *filter(None, chain(*zip_longest(islice(possible, count), scaled)))]


def vary(course: Course, rng: np.random.Generator, resizes: bool) -> Course:
    """Some of its stages, at another pace, along another path, and sometimes cut short."""
    task, item, count = course.task, course.task.item, len(course.stages)
    shut = [
        k for k, stage in enumerate(course.stages) if abs(task.goal_at(np.array(stage.start))[7] - item.rest[7]) < 0.1
    ]
    first = int(rng.choice(shut)) if rng.uniform() < 0.3 else 0
    last = int(rng.integers(first, count)) if rng.uniform() < 0.2 else count - 1
    times, states, stages, sources = [np.zeros(1)], [item.rest[None]], [], [np.zeros(1)]
    for index in range(first, last + 1):
        stage = course.stages[index]
        pause = course.stages[0].start if index == first else stage.start - course.stages[index - 1].end
        cut = rng.uniform(0.3, 1.0) if index == last and task.hands is None and rng.uniform() < 0.25 else 1.0
        span = cut * (stage.end - stage.start)
        shares = np.linspace(0, 1, round(span * _RATE_HZ) + 2)
        times.append(times[-1][-1] + pause * rng.uniform(*_PAUSE) + shares * span * rng.uniform(*_TEMPO))
        states.append(_moved(task.goal_at(stage.start + shares * span), states[-1][-1], stage, span, rng))
        sources.append((stage.start + shares * span).clip(max=stage.end - 1e-6))
        states[-1][:, 7] = states[-1][:, 7].clip(*item.hinge_limits)
        stages.append(replace(stage, start=times[-1][0], end=times[-1][-1] + _LAST_HOLD_S * (index == last)))
    size = 1 + rng.uniform(-SIZE_SPREAD, SIZE_SPREAD, 3) * (resizes and rng.uniform() < 0.5)
    times, states = [*times, np.array([stages[-1].end])], [*states, states[-1][-1:]]
    hands = task.hands_at(np.concatenate([*sources, sources[-1][-1:]]))
    varied = Task(task.name, item, task.file, np.concatenate(times), np.concatenate(states), hands=hands)
    return _resized(replace(course, task=varied, stages=tuple(stages), first=first), size)


def _resized(course: Course, size: np.ndarray) -> Course:
    item = course.task.item
    sized = replace(item, hinge_pose=join(item.hinge_pose[:3] * size, item.hinge_pose[3:]))
    return replace(course, task=replace(course.task, item=sized), size=size)


def _moved(states: np.ndarray, start: np.ndarray, stage: Stage, span: float, rng: np.random.Generator) -> np.ndarray:
    """A stage's states, changed, and begun at `start`."""
    own, gains = geometry.compose(geometry.invert(states[0]), states), rng.uniform(_LOW_GAINS, _HIGH_GAINS)
    lifted = own[:, 2].max() > AIRBORNE_M
    free = own[:, 2] > AIRBORNE_M / 10 if lifted else np.arange(len(own)) > 0
    waypoints = max(1, round(span * free.mean() / _WAYPOINT_S))
    drifts = np.cumsum(rng.uniform(-1, 1, (waypoints, 6)), axis=0).clip(-1.5, 1.5) * _ROAM * rng.uniform()
    drifts[-1, :2] /= 3  # the support is small
    drifts[:, :3] += rng.uniform(-_WAYPOINT_M, _WAYPOINT_M, (waypoints, 3))
    drifts = (
        np.vstack([np.zeros(6), drifts.clip(-MORE_TURN_RAD, MORE_TURN_RAD)]) * stage.carries * (1 if lifted else 0.3)
    )
    progress = np.cumsum(free) / free.sum() * waypoints
    drift = np.stack([np.interp(progress, range(waypoints + 1), column) for column in drifts.T], axis=1)
    drift[:, 2:5] *= (gains[2] * own[:, 2:3] / 0.1).clip(0, 1)  # so that it lands flat
    pose = join(
        own[:, :3] * gains[:3] + drift[:, :3], geometry.multiply(geometry.from_rotvec(drift[:, 3:]), own[:, 3:])
    )
    return join(geometry.compose(start, pose), start[7] + gains[3] * (states[:, 7:] - states[0, 7]))
