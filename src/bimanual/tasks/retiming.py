"""Slows a motion where it is too quick for the robots, and makes it wait for changes of grasp. Its path stays."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from bimanual import geometry
from bimanual.arrays import join
from bimanual.tasks.stages import Stage
from bimanual.tasks.task import Task

HANDOVER_S = 1.6
"""The least time for which both hands may touch the object, when one takes over from the other."""
_RATE_HZ = 30.0
_SPEEDS, _ACCELERATIONS = np.array([0.35, 0.6, 1.2]), np.array([1.0, 2.0, 3.5])
"""Of the object's position, rotation and hinge. A flange is 0.4 m behind the fingertips, so turns cost most."""
_LONGEST = 3.7
"""A captured motion is made at most this many times as long, not counting its waits."""
_NOISE_FRAMES, _EASING_FRAMES = 2.0, 7


def retime(task: Task, stages: Sequence[Stage], pauses_s: Sequence[float]) -> tuple[Task, tuple[Stage, ...]]:
    """The task and its stages on the clock by which they are played.

    Args:
        task: The motion as its file has it.
        stages: Its stages, on that clock.
        pauses_s: For each stage, the least time that the hands need before it.
    """
    knots = np.union1d(task.times, [time for stage in stages for time in (stage.start, stage.end)])
    durations = np.diff(knots) * _slowing(task, knots)
    for first, last in _handovers(task, knots, stages):
        durations[first:last] *= max(1.0, HANDOVER_S / durations[first:last].sum())
    for stage, before, pause in zip(stages, [0.0, *(stage.end for stage in stages)], pauses_s, strict=False):
        first, last = int(np.searchsorted(knots, before)), int(np.searchsorted(knots, stage.start, "right")) - 1
        if first == last:
            knots, durations = np.insert(knots, first, before), np.insert(durations, first, pause)
        else:
            durations[first:last] *= max(1.0, pause / durations[first:last].sum())
    played = np.append(0.0, np.cumsum(durations)).round(9)
    starts = played[np.searchsorted(knots, [stage.start for stage in stages], "right") - 1].tolist()
    ends = played[np.searchsorted(knots, [stage.end for stage in stages])].tolist()
    moved = (replace(stage, start=start, end=end) for stage, start, end in zip(stages, starts, ends, strict=True))
    return task.retimed(played, knots), tuple(moved)


def smoothed(states: np.ndarray, frames: float) -> np.ndarray:
    """Object states, evenly spaced in time, under a Gaussian filter that is this many frames wide."""
    flips = np.cumprod(np.where((states[1:, 3:7] * states[:-1, 3:7]).sum(1) < 0, -1, 1))
    states = join(states[:, :3], states[:, 3:7] * np.append(1, flips)[:, None], states[:, 7:])
    mean = gaussian_filter1d(states, frames, axis=0, mode="nearest")
    return join(mean[:, :3], mean[:, 3:7] / np.linalg.norm(mean[:, 3:7], axis=1, keepdims=True), mean[:, 7:])


def _slowing(task: Task, knots: np.ndarray) -> np.ndarray:
    """The factor by which each interval between knots must last longer."""
    if not task.dense:  # the plan rounds the corners between keyposes, so only speed counts
        return (_sizes(_rates(task.goal_at(knots), np.diff(knots))) / _SPEEDS).max(1).clip(1)
    times = task.frame_times(_RATE_HZ)
    rates = _rates(smoothed(task.goal(_RATE_HZ), _NOISE_FRAMES), np.diff(times))
    speeding, surging = _sizes(rates) / _SPEEDS, np.sqrt(_sizes(np.gradient(rates, axis=0)) * _RATE_HZ / _ACCELERATIONS)
    factors = maximum_filter1d(join(speeding, surging).max(1).clip(1), _EASING_FRAMES)
    factors = gaussian_filter1d(factors, _EASING_FRAMES / 3, mode="nearest")
    factors = 1 + (factors - 1) * (_LONGEST - 1) / max(_LONGEST - 1, factors.mean() - 1)
    return np.interp((knots[1:] + knots[:-1]) / 2, (times[1:] + times[:-1]) / 2, factors)


def _rates(states: np.ndarray, durations: np.ndarray) -> np.ndarray:
    changes = np.diff(states, axis=0)
    return join(changes[:, :3], geometry.turn(states[:-1, 3:7], states[1:, 3:7]), changes[:, 7:]) / durations[:, None]


def _sizes(rates: np.ndarray) -> np.ndarray:
    return np.column_stack([np.linalg.norm(block, axis=1) for block in np.split(rates, [3, 6], axis=1)])


def _handovers(task: Task, knots: np.ndarray, stages: Sequence[Stage]) -> list[tuple[int, int]]:
    """The runs of intervals, inside a stage, in which both hands may touch between two in which only one may."""
    both = np.all(task.hands_at((knots[1:] + knots[:-1]) / 2), axis=1)
    runs = np.flatnonzero(np.diff(np.pad(both, 1))).reshape(-1, 2).tolist()
    return [(a, b) for a, b in runs if any(stage.start < knots[a] and knots[b] < stage.end for stage in stages)]
