"""The tolerances of appendix C.4, and the completion rate that follows from them."""

from typing import Literal

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, join, like, namespace, norm
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.task import Task

Tolerances = Literal["strict", "loose"]
LOOSE = np.array([0.1, 0.5, 0.5])
ERRORS = ("position", "rotation", "hinge")
RESET_RADIUS_M, RESET_YAW_RAD = 0.03, 0.5
"""Appendix C.3: how far from rest a trial may start."""
EXTREME_STARTS = geometry.from_planar(np.outer([0.0, -1.0, 1.0], [0, 0, RESET_YAW_RAD]))
"""At rest, and turned as far as a start may be."""


def tolerances(item: HingedObject, kind: Tolerances = "strict") -> np.ndarray:
    """The largest position, rotation and hinge error that a trial may have, in metres and radians.

    `strict` is appendix C.4: 5 cm, the angle that moves the longest dimension by 2.5 cm, and 0.5 rad at the hinge.
    `loose` is 10 cm, 0.5 rad, and 0.5 rad at the hinge.
    """
    return LOOSE.copy() if kind == "loose" else np.array([0.05, 0.025 / item.longest_dimension, 0.5])


def named_tolerances(item: HingedObject, kind: Tolerances = "strict") -> dict[str, float]:
    return dict(zip(ERRORS, tolerances(item, kind).tolist(), strict=True))


def errors(state: Array, goal: Array) -> Array:
    """Position, rotation and hinge error between object states."""
    angle = norm(geometry.turn(state[..., 3:7], goal[..., 3:7]))
    return join(norm(state[..., :3] - goal[..., :3]), angle, namespace(state).abs(state[..., 7:] - goal[..., 7:]))


def breached(error: Array, limits: np.ndarray) -> Array:
    """Whether any error is over its limit. NaN counts as over."""
    return ~(error <= like(limits, error)).all(-1)


def completion(breaches: Array) -> Array:
    """The share of steps, along the last axis, that come before the first breach."""
    return (breaches.cumsum(-1) == 0).sum(-1) / breaches.shape[-1]


def idle_completion(task: Task, rate_hz: float, kind: Tolerances = "strict") -> float:
    """What a robot that never moves scores."""
    goal = task.goal(rate_hz)
    return float(completion(breached(errors(goal[0], goal[1:]), tolerances(task.item, kind))))


def placed(start: Array, states: Array) -> Array:
    """Poses or object states moved rigidly to a trial's start pose."""
    moved = geometry.compose(start, states[..., :7])
    extra = namespace(states).broadcast_to(states[..., 7:], (*moved.shape[:-1], states.shape[-1] - 7))
    return join(moved, extra)
