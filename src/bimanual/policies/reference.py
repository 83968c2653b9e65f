"""The reference trajectory: a category's grasps laid along a goal, as the plan that a policy corrects."""

from dataclasses import dataclass

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.policies.course import AIRBORNE_M, Category, Course
from bimanual.policies.grasps import Grasp, GraspPhase, HandPaths, grasp_phases, hand_paths
from bimanual.policies.plan import Plan
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.retiming import smoothed
from bimanual.tasks.stages import swing_within

_ROUNDING_S = 0.1
"""The width of the filter that rounds the goal's corners, which no arm could follow."""
_CARRYING_CLEARANCE_M = 0.022
"""A carried object sinks in its grasp by a centimetre or so, and would then strike the support."""


@dataclass(frozen=True)
class Reference:
    """A plan, with what the teacher needs to know about it in each frame."""

    plan: Plan
    expected: np.ndarray
    """The object's states if all goes to plan."""
    paths: HandPaths


def reference(course: Course, category: Category, rate_hz: float) -> Reference:
    task, expected, phases = course.task, expected_states(course, rate_hz), phases_along(course, category)
    paths = hand_paths(task.item, phases, np.array(category.parked), task.frame_times(rate_hz), expected)
    return Reference(Plan(rate_hz, task.goal(rate_hz), paths.wrists, paths.hands), expected, paths)


def phases_along(course: Course, category: Category) -> list[GraspPhase]:
    """On an object of another size, each grasp moves with the middle of its contacts."""
    return [
        phase._replace(grasp=_resized(phase.grasp, course.size))
        for stage, move in zip(course.stages, category.moves[course.first :], strict=False)
        for phase in grasp_phases(course.task, stage, move.grasps, stage is course.stages[-1])
    ]


def expected_states(course: Course, rate_hz: float) -> np.ndarray:
    """The goal with its corners rounded, and with whatever no hand is moving at rest. Captured goals drift."""
    task, times = course.task, course.task.frame_times(rate_hz)
    goal, states = task.goal(rate_hz), np.tile(task.item.rest, (len(times), 1))
    for stage in course.stages:
        spans = [(stage, slice(0, 7))] * stage.carries + [(swing_within(task, stage), slice(7, 8))] * stage.swings
        for span, values in spans:
            states[times >= span.start, values] = goal[times >= span.start, values]
            states[times > span.end, values] = _set_down(task.goal_at(np.array(span.end)), task.item.rest)[values]
        if stage.carries:
            during = (times >= stage.start) & (times <= stage.end)
            states[during, 2] += _raise_over_support(task.item, states[during])
    return smoothed(states, _ROUNDING_S * rate_hz)


def airborne(states: np.ndarray) -> np.ndarray:
    """From 0 for an object that stands on its support to 1 for one that is clear of it."""
    return geometry.smoothstep((states[..., 2:3] - 0.002) / 0.015)


def _raise_over_support(item: HingedObject, states: np.ndarray) -> np.ndarray:
    """How much higher to carry an object whose goal dips towards the support between being lifted and set down."""
    poses = item.part_poses(states)
    corners = [np.concatenate([shape.mesh().vertices for shape in part.shapes]) for part in item.parts]
    upward = geometry.to_matrix(poses[..., 3:])[..., 2, :]
    lowest = np.min([poses[:, part, 2] + (upward[:, part] @ corners[part].T).min(1) for part in (0, 1)], axis=0)
    cleared = np.minimum(np.maximum.accumulate(lowest), np.maximum.accumulate(lowest[::-1])[::-1])
    return (cleared.clip(max=_CARRYING_CLEARANCE_M) - lowest).clip(0.0, _CARRYING_CLEARANCE_M)


def _set_down(state: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Flat on the support, and shut, if it nearly is."""
    flat = geometry.from_planar(geometry.to_planar(state))
    resting = state[2] < AIRBORNE_M and np.linalg.norm(geometry.turn(flat[3:], state[3:7])) < 0.1
    return join(flat if resting else state[:7], rest[7:] if abs(state[7] - rest[7]) < 0.1 else state[7:])


def _resized(grasp: Grasp, size: np.ndarray) -> Grasp:
    shift = grasp.pivot * (size - 1)
    return grasp.model_copy(update={"pivot": grasp.pivot + shift, "wrist": grasp.wrist + np.pad(shift, (0, 4))})
