"""Cuts a goal into stages, in each of which the hands keep one hold."""

from dataclasses import dataclass, replace

import numpy as np

from bimanual.arrays import join
from bimanual.tasks.metric import errors
from bimanual.tasks.task import Task

BOTTOM, TOP = 0, 1
MIN_PAUSE_S = 0.6
"""The least time in which the hands can take a new hold."""
_MIN_START_S = 0.2
"""For the first hold, at which the hands wait from the start."""
_EXACT = np.full(3, 1e-6)
_STILL_SPEEDS, _STILL_OFFSETS = np.array([0.015, 0.08, 0.12]), np.array([0.01, 0.05, 0.1])
"""Of position, rotation and hinge. In a captured motion, less than this is noise."""
_RATE_HZ, _BLUR_S = 30.0, 0.1


@dataclass(frozen=True)
class Stage:
    start: float
    end: float
    carries: bool
    swings: bool


def stages(task: Task) -> list[Stage]:
    """The hands let go only in a pause that is long enough, with the object set down and its top shut or stiff."""
    found: list[Stage] = []
    times, states, moved = _captured_steps(task) if task.dense else _exact_steps(task)
    height, tilt, opening = _STILL_OFFSETS if task.dense else _EXACT
    falls = (np.abs(states[:, 7] - task.item.rest[7]) > opening) & ~task.item.stays_open(states)
    for start, end, state, held, (slides, turns, swings) in zip(times, times[1:], states, falls, moved, strict=False):
        upright = 2 * np.abs(state[4:6]).max() < tilt
        carries = bool(slides or turns or state[2] > height or not upright)
        swings = bool(swings or held)
        if not (carries or swings):
            continue
        last = found[-1] if found else None
        if last and (start - last.end < MIN_PAUSE_S or (last.carries, last.swings) == (carries, swings)):
            found[-1] = replace(last, end=float(end), carries=last.carries or carries, swings=last.swings or swings)
        else:
            found.append(Stage(float(start), float(end), carries, swings))
    return found


def lacks_a_start(found: list[Stage]) -> str:
    """Why the hands cannot begin on these stages, if they cannot."""
    if not found:
        return "The goal never moves. Give a keypose a position, rpy_deg or hinge_deg."
    if found[0].start < _MIN_START_S:
        return f"The goal moves at {found[0].start:g} s, before the hands can take hold. Start with `- {{t: 1.0}}`."
    return ""


def _exact_steps(task: Task) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times, states, and whether position, rotation and hinge change from each to the next."""
    return task.times, task.states, errors(task.states[:-1], task.states[1:]) > _EXACT


def _captured_steps(task: Task) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same, of the motion without its noise."""
    times = np.linspace(0, task.duration, round(task.duration * _RATE_HZ) + 1)
    offsets = np.linspace(-3, 3, 37)
    near, weights = task.goal_at(times[:, None] + _BLUR_S * offsets), np.exp(-(offsets**2) / 2)
    mean = weights @ near / weights.sum()  # a trajectory's quaternions never change sign
    states = join(mean[:, :3], mean[:, 3:7] / np.linalg.norm(mean[:, 3:7], axis=1, keepdims=True), mean[:, 7:])
    moved = errors(states[:-1], states[1:]) / np.diff(times)[:, None] > _STILL_SPEEDS
    for kind, fast in enumerate(moved.T):
        # A creep is too slow to tell from noise, but it gets somewhere.
        for first, last in np.flatnonzero(np.diff([True, *fast, True])).reshape(-1, 2):
            fast[first:last] = errors(states[first], states[last])[kind] > 2 * _STILL_OFFSETS[kind]
    return times.round(2), states, moved
