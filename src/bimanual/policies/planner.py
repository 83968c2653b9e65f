"""The steps on both sides of the planner, which maps a category and ten goal steps to ten poses of both wrists."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bimanual import geometry
from bimanual.arrays import flatten, join, norm, unflatten
from bimanual.policies.action import GRIP_POINT, Control
from bimanual.policies.course import AIRBORNE_M, SIZE_SPREAD, Category, Course
from bimanual.policies.observation import WINDOW
from bimanual.policies.plan import Plan
from bimanual.policies.reference import reference

INPUTS, OUTPUTS = 13, 18
"""Of one step. The first two inputs are the category and the course's clock."""
_BATCH = 256
_UNIT_M = 0.1
"""So that a move of the fingertips and a turn of the hand count about alike."""


@dataclass(frozen=True)
class Planner:
    categories: tuple[Category, ...]
    control: Control
    network: Callable[[np.ndarray], np.ndarray]
    """From (windows, 10, INPUTS) to (windows, 10, OUTPUTS)."""

    def plan(self, course: Course) -> Plan:
        """It depends on the goal alone, so it is made whole, and can be checked, before anything moves.

        A window starts at every frame, and a frame is the mean of all that cover it.
        """
        rate = self.control.rate_hz
        category = self.categories[course.category]
        steps, times, goal = inputs(course, category, rate), course.task.frame_times(rate), course.task.goal(rate)
        frames = np.arange(len(steps))[:, None] + window_frames(self.control)
        inside = frames < len(steps)
        batches = np.array_split(frames.clip(max=len(steps) - 1), 1 + len(steps) // _BATCH)
        answers, totals = (
            np.concatenate([self.network(steps[batch]) for batch in batches]),
            np.zeros((len(steps), OUTPUTS)),
        )
        np.add.at(totals, frames[inside], answers[inside])
        wrists = _decode(course, goal, totals / np.bincount(frames[inside])[:, None])
        if category.hands:
            return Plan(rate, goal, wrists, category.hands_at(course.clock(category, times)))
        return Plan(rate, goal, wrists, reference(course, category, rate).plan.hands)


def window_frames(control: Control) -> np.ndarray:
    return np.round(np.arange(WINDOW) * control.window_gap_s * control.rate_hz).astype(int)


def inputs(course: Course, category: Category, rate_hz: float) -> np.ndarray:
    """For each frame. None of it depends on where the object stands."""
    times, goal = course.task.frame_times(rate_hz), course.task.goal(rate_hz)
    clock, begins = course.clock(category, times), np.array([stage.start for stage in course.stages])
    began = course.task.goal_at(begins)[(np.searchsorted(begins, times, "right") - 1).clip(0)]
    # A hand makes only part of the object's turn since it took hold. That ceases to matter as it lets go.
    turn = geometry.to_rotvec(geometry.multiply(geometry.conjugate(began[:, 3:7]), goal[:, 3:7]))
    turn *= (1 - geometry.smoothstep(clock[:, None] % 1)) * (not category.trace)
    hinge, lifted = goal[:, 7:], (goal[:, 2:3] / (2 * AIRBORNE_M)).clip(0, 1)
    fixed = np.tile([course.category, *(course.size - 1) / SIZE_SPREAD], (len(times), 1))
    angles = hinge, np.sin(hinge), np.cos(hinge), began[:, 7:]
    return join(fixed[:, :1], clock[:, None], 2 * turn, *angles, lifted, fixed[:, 1:])


def encode(course: Course, goal: np.ndarray, wrists: np.ndarray) -> np.ndarray:
    """Each hand's grip point and two of its axes, in the frame of the goal and for an object of the trained size."""
    own = geometry.compose(geometry.invert(goal[:, None]), wrists)
    axes = geometry.to_matrix(own[..., 3:])
    return flatten(join(geometry.transform(own, GRIP_POINT) / course.size / _UNIT_M, axes[..., 1], axes[..., 2]), 2)


def _decode(course: Course, goal: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    grips, y, z = np.moveaxis(unflatten(outputs, 2, 3, 3), 2, 0)
    x = np.cross(y, z)
    x, z = x / norm(x), z / norm(z)
    rotation = geometry.from_matrix(np.stack([x, np.cross(z, x), z], axis=-1))
    position = grips * _UNIT_M * course.size - geometry.rotate(rotation, GRIP_POINT)
    return geometry.compose(goal[:, None, :7], join(position, rotation))
