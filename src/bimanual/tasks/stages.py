"""Cuts a goal into stages. Between two stages the object rests by itself, so both hands may change their grasps."""

from dataclasses import dataclass, replace

import numpy as np

from bimanual.arrays import join
from bimanual.tasks.metric import errors, tolerances
from bimanual.tasks.task import Task

BOTTOM, TOP = 0, 1
MIN_PAUSE_S = 0.6
"""The least time in which the hands can take new grasps."""
_MIN_START_S = 0.2
"""For the first grasps, at which the hands wait from the start."""
_EXACT = np.full(3, 1e-6)
_STILL_SPEEDS, _STILL_OFFSETS = np.array([0.015, 0.08, 0.12]), np.array([0.01, 0.05, 0.1])
"""Of position, rotation and hinge. In a captured motion, less than this is noise."""
_RATE_HZ, _BLUR_S = 30.0, 0.1
_AJAR_RAD, _WIDE_RAD = 0.6, 1.5
_IGNORED = np.array([0.4, 0.5, 0.4])
"""A captured twitch that stays within these fractions of the tolerances needs no grasp."""


@dataclass(frozen=True)
class Stage:
    start: float
    end: float
    carries: bool
    swings: bool


def stages(task: Task, waits: bool = False) -> list[Stage]:
    """The hands let go only with the object set down and its top shut or stiff.

    Args:
        task: The goal to cut.
        waits: Whether the goal's clock may wait for a change of grasp. If not, a stage ends only at a pause that is
            long enough as it is.
    """
    found: list[Stage] = []
    times, states, moved = _captured_steps(task, waits) if task.dense else _exact_steps(task)
    height, tilt, opening = _STILL_OFFSETS if task.dense else _EXACT
    falls = (np.abs(states[:, 7] - task.item.rest[7]) > opening) & ~task.item.stays_open(states)
    # In a captured motion, one move blends into the next unless the object stops between them.
    shortest_pause = task.dense / _RATE_HZ if waits else MIN_PAUSE_S
    for start, end, state, held, (slides, turns, swings) in zip(times, times[1:], states, falls, moved, strict=False):
        aloft = bool(state[2] > height or 2 * np.abs(state[4:6]).max() >= tilt)
        carries, swings = bool(slides or turns or aloft), bool(swings or held)
        if not (carries or swings):
            continue
        if found:
            last, allowed = found[-1], task.hands_at(np.array([found[-1].end - 1e-6, start]))
            alike = (last.carries, last.swings) == (carries, swings) and (allowed[0] == allowed[1]).all()
            if alike or start - last.end < shortest_pause or (start == last.end and (aloft or held)):
                found[-1] = Stage(last.start, float(end), last.carries or carries, last.swings or swings)
                continue
        found.append(Stage(float(start), float(end), carries, swings))
    return [part for stage in found for part in _cut_when_ajar(task, stage)] if waits else found


def _cut_when_ajar(task: Task, stage: Stage) -> list[Stage]:
    """A shut top offers a hand only its edge, and few such grasps last through a wide swing. So a top that stays
    where it is left is first set ajar, and then taken anew."""
    times = np.linspace(stage.start, stage.end, round((stage.end - stage.start) * _RATE_HZ) + 2)
    states = task.goal_at(times)
    opened = np.abs(states[:, 7] - task.item.rest[7])
    ajar = int((opened > _AJAR_RAD).argmax())
    is_free = states[ajar, 2] < _STILL_OFFSETS[0] and task.item.stays_open(states[ajar])
    if opened.max() < _WIDE_RAD or opened[0] > _AJAR_RAD / 2 or not is_free:
        return [stage]
    return [replace(stage, end=float(times[ajar])), replace(stage, start=float(times[ajar]))]


def hand_windows(task: Task, stage: Stage, side: int) -> list[tuple[float, float]]:
    """The spans of a stage in which one hand may touch the object."""
    edges = np.array([stage.start, *task.times[(task.times > stage.start) & (task.times < stage.end)], stage.end])
    allowed = task.hands_at((edges[1:] + edges[:-1]) / 2)[:, side]
    return [(first, last) for first, last in edges[np.flatnonzero(np.diff([0, *allowed, 0]))].reshape(-1, 2).tolist()]


def swing_within(task: Task, stage: Stage) -> Stage:
    """The part of a stage in which the top needs a hand: from when it first moves until it is left to itself."""
    times = np.linspace(stage.start, stage.end, round((stage.end - stage.start) * _RATE_HZ) + 2)
    states, noise = task.goal_at(times), (_STILL_OFFSETS[2] / 2 if task.dense else _EXACT[2])
    hinge = states[:, 7]
    begun, unfinished = np.abs(hinge - hinge[0]) > noise, np.abs(hinge - hinge[-1]) > noise
    stays = abs(hinge[-1] - task.item.rest[7]) <= 2 * noise or task.item.stays_open(states[-1])
    last = len(times) - int(unfinished[::-1].argmax()) * bool(stays)
    return replace(stage, start=times[max(int(begun.argmax()) - 1, 0)], end=times[min(last, len(times) - 1)])


def lacks_a_start(found: list[Stage], waits: bool) -> str:
    """Why the hands cannot begin on these stages, if they cannot."""
    if not found:
        return "The goal never moves. Give a keypose a position, rpy_deg or hinge_deg."
    if found[0].start < _MIN_START_S and not waits:
        return f"The goal moves at {found[0].start:g} s, before the hands can take hold. Start with `- {{t: 1.0}}`."
    return ""


def _exact_steps(task: Task) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times, states, and whether position, rotation and hinge change from each to the next."""
    return task.times, task.states, errors(task.states[:-1], task.states[1:]) > _EXACT


def _captured_steps(task: Task, without_twitches: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same, of the motion without its noise."""
    times = np.linspace(0, task.duration, round(task.duration * _RATE_HZ) + 1)
    offsets = np.linspace(-3, 3, 37)
    near, weights = task.goal_at(times[:, None] + _BLUR_S * offsets), np.exp(-(offsets**2) / 2)
    mean = weights @ near / weights.sum()  # a trajectory's quaternions never change sign
    states = join(mean[:, :3], mean[:, 3:7] / np.linalg.norm(mean[:, 3:7], axis=1, keepdims=True), mean[:, 7:])
    moved = errors(states[:-1], states[1:]) / np.diff(times)[:, None] > _STILL_SPEEDS
    ignored = _IGNORED * tolerances(task.item)
    creep = 1.5 * ignored if without_twitches else 2 * _STILL_OFFSETS
    for kind, fast in enumerate(moved.T):
        for first, last in np.flatnonzero(np.diff([False, *fast, False])).reshape(-1, 2) if without_twitches else ():
            fast[first:last] = errors(states[first], states[first : last + 1])[:, kind].max() > ignored[kind]
        # A creep is too slow to tell from noise, but it gets somewhere.
        for first, last in np.flatnonzero(np.diff([True, *fast, True])).reshape(-1, 2):
            fast[first:last] = errors(states[first], states[last])[kind] > creep[kind]
    return times.round(2), states, moved
