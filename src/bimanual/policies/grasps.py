"""Grasps, and the paths of the wrists and fingers that take them, keep them and let them go.

A grasp is fixed to a part of the object. So is the way into it and out of it, and the object may move meanwhile.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.robots import HAND_MOTORS, MOTOR_LIMITS, Vector
from bimanual.files import Settings
from bimanual.policies.action import GRIP_POINT
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.stages import TOP, Stage, hand_windows, swing_within
from bimanual.tasks.task import Task

Pose = tuple[float, float, float, float, float, float, float]
HandAngles = Annotated[tuple[float, ...], Field(min_length=len(HAND_MOTORS), max_length=len(HAND_MOTORS))]

REACH_S, RELEASE_S = 1.0, 0.8
"""From where a hand stands off until the object may move, and from the object's last move back to there."""
REGRASP_S = 2.0
"""The usual pause between two stages."""
_CLOSING, _APPROACHING = (0.15, 0.6), (0.5, REACH_S)
"""Seconds before a grasp phase."""
_NEARER, _SETTING_OUT = 0.55, (0.45, 0.88)
"""A hand that waits at its grasp from the start sets out later and from nearer, since the plan is read ahead."""
_OPENING, _RETREATING = (0.05, 0.4), (0.3, RELEASE_S)
"""Seconds after one."""
TRANSIT_MARGINS_S = 0.75, REACH_S
"""A hand is on its way between two grasps from this long after the one until this long before the other."""
ROOMY_PAUSE_S, _OVERLAP = 2.6, 0.7
"""In a shorter pause that way overlaps with the retreat and the approach, down to this fraction of its margins."""
_PARKING_S, _AJAR_RAD = 2.0, (0.02, 0.25)
RELAXED = np.full(len(HAND_MOTORS), 0.1) * [not motor.endswith("FJ4") for motor in HAND_MOTORS]


class Grasp(Settings):
    """One hand on one part of the object. Poses and vectors are in that part's frame."""

    side: Literal[0, 1]
    part: Literal[0, 1]
    window: int = Field(ge=0)
    """Which of the spans in which the task lets this hand touch the object, counted within the stage."""
    for_the_swing: bool
    """Whether it lasts only while the top needs a hand, and not for the whole window."""
    wrist: Pose
    hinge: float
    """The angle at which the wrist has that pose."""
    follow: float
    """The fraction of the top's swing by which the hand turns too. For the rest it rolls about `pivot`."""
    pivot: Vector
    touching: HandAngles
    """The motor positions at which the fingertips meet the surface."""
    squeeze: HandAngles
    """What is added to those targets, so that the servos press."""
    opened: HandAngles
    ease: Vector
    """The wrist's shift to the pregrasp, in which the opened hand is just clear of the object."""
    away: Vector
    """Its shift on from there to where the hand stands off."""
    deepen: Vector = (0.0, 0.0, 0.0)
    """Its shift as the top comes ajar, by which a fingertip that had only the edge gets underneath."""
    detour: Vector = (0.0, 0.0, 0.0)
    """How far the way to this grasp bows out, in the bottom part's axes."""
    finger_detour: HandAngles = (0.0,) * len(HAND_MOTORS)
    """How far the fingers' way to it does, so that they do not cross."""


class GraspPhase(NamedTuple):
    """A grasp and the time for which it is closed."""

    grasp: Grasp
    start: float
    end: float


class HandPaths(NamedTuple):
    """Arrays of (frames, 2, ...), or (frames, ...) for one hand."""

    wrists: np.ndarray
    hands: np.ndarray
    squeezes: np.ndarray
    """The part of `hands` that presses."""
    closed: np.ndarray
    """From 0 for an open hand to 1 for one in a grasp, with a last axis of one."""


def phase_span(task: Task, stage: Stage, side: int, window: int, for_the_swing: bool) -> tuple[float, float]:
    """When such a grasp is closed. Inside a stage, the fingers also close and open within the hand's window."""
    start, end = hand_windows(task, stage, side)[window]
    start, end = start + _CLOSING[1] * (start > stage.start), end - _OPENING[1] * (end < stage.end)
    if for_the_swing:
        swing = swing_within(task, stage)
        start, end = max(start, swing.start), min(end, swing.end)
    return start, max(start, end)


def grasp_phases(task: Task, stage: Stage, grasps: Sequence[Grasp], is_last: bool) -> list[GraspPhase]:
    """In the task's last stage, the hands that hold the object at its end keep it."""
    spans = [phase_span(task, stage, grasp.side, grasp.window, grasp.for_the_swing) for grasp in grasps]
    return [
        GraspPhase(grasp, start, np.inf if is_last and end >= stage.end else end)
        for grasp, (start, end) in zip(grasps, spans, strict=True)
    ]


def carriers(
    item: HingedObject, states: np.ndarray, part: int, hinge: float, follow: np.ndarray, pivot: np.ndarray
) -> np.ndarray:
    """The poses of the frame that carries a grasp, for these object states. At the angle `hinge` it is the part's."""
    if part != TOP:
        return states[..., :7] + 0 * follow[..., None]
    back = geometry.from_rotvec(((follow - 1) * (states[..., 7] - hinge))[..., None] * item.hinge_axis)
    return geometry.compose(item.top_pose(states), join(pivot - geometry.rotate(back, pivot), back))


def hand_paths(
    item: HingedObject, phases: Sequence[GraspPhase], parked: np.ndarray, times: np.ndarray, states: np.ndarray
) -> HandPaths:
    """Both hands' paths through these phases.

    Args:
        item: The object.
        phases: Of both hands, each hand's in the order of time.
        parked: The (2, 7) wrist poses at which a hand waits while it has nothing to do.
        times: On the goal's clock.
        states: Where the object is expected at those times.
    """
    sides = [
        _one_hand(item, [phase for phase in phases if phase.grasp.side == side], parked[side], times, states)
        for side in (0, 1)
    ]
    return HandPaths(*(np.stack(both, axis=1) for both in zip(*sides, strict=True)))


def _one_hand(
    item: HingedObject, phases: list[GraspPhase], parked: np.ndarray, times: np.ndarray, states: np.ndarray
) -> HandPaths:
    still = np.zeros((len(times), 1))
    path = waiting = HandPaths(parked + still, RELAXED + still, 0 * RELAXED + still, still)
    gaps = np.diff([0.0, *(time for phase in phases for time in phase[1:])])[::2]
    # In a pause that is shorter than usual, all is done more quickly.
    paces = [*(gaps / [REACH_S, *[REGRASP_S] * (len(gaps) - 1)]).clip(1e-3, 1.0), 1.0] if phases else []
    for index, phase in enumerate(phases):
        margins = np.multiply(
            TRANSIT_MARGINS_S, paces[index] * np.interp(gaps[index], [REGRASP_S, ROOMY_PAUSE_S], [_OVERLAP, 1])
        )
        arrives = phase.start - margins[1]
        waits_there = not index and arrives <= _PARKING_S
        own = _around(item, phase, paces[index : index + 2], waits_there, times, states)
        leaves = phases[index - 1].end + margins[0] if index else 0.0
        if index and arrives - leaves > 2 * _PARKING_S:
            path, leaves = _blend(path, waiting, times, leaves, leaves + _PARKING_S), arrives - _PARKING_S
        if not waits_there:
            detour = geometry.rotate(states[:, 3:7], np.array(phase.grasp.detour))
            leaves = leaves if index else arrives - _PARKING_S
            own = _blend(path, own, times, leaves, arrives, detour, np.array(phase.grasp.finger_detour))
        path = own
    if phases and np.isfinite(leaves := phases[-1].end + TRANSIT_MARGINS_S[0]):
        path = _blend(path, waiting, times, leaves, leaves + _PARKING_S)
    return path._replace(hands=path.hands.clip(*MOTOR_LIMITS[:, 6:]))


def _around(
    item: HingedObject, phase: GraspPhase, paces: list[float], waits_there: bool, times: np.ndarray, states: np.ndarray
) -> HandPaths:
    """A hand that stands off, reaches in, closes, opens and stands off again."""
    grasp, until, since = phase.grasp, (phase.start - times) / paces[0], (times - phase.end) / paces[1]
    closed = 1 - np.maximum(_ramp(until, *_CLOSING), _ramp(since, *_OPENING))
    approaching = _NEARER * _ramp(until, *_SETTING_OUT) if waits_there else _ramp(until, *_APPROACHING)
    off = np.maximum(approaching, _ramp(since, *_RETREATING))
    wrist, squeezes = np.array(grasp.wrist), closed * grasp.squeeze
    ajar = _ramp(np.abs(states[:, 7] - grasp.hinge), *_AJAR_RAD)
    local = join(wrist[:3] + ajar * grasp.deepen + (1 - closed) * grasp.ease + off * grasp.away, wrist[3:] + 0 * off)
    frames = carriers(item, states, grasp.part, grasp.hinge, np.array(grasp.follow), np.array(grasp.pivot))
    hands = closed * grasp.touching + (1 - closed) * grasp.opened + squeezes
    return HandPaths(geometry.compose(frames, local), hands, squeezes, closed)


def _blend(
    before: HandPaths,
    after: HandPaths,
    times: np.ndarray,
    start: float,
    end: float,
    detour: np.ndarray | float = 0.0,
    finger_detour: np.ndarray | float = 0.0,
) -> HandPaths:
    """The fingertips take the straight way, plus the detour, and the wrist swings round them."""
    share = _ramp(times, start, end)
    grips = [join(geometry.transform(path.wrists, GRIP_POINT), path.wrists[:, 3:]) for path in (before, after)]
    grip = geometry.interpolate(grips[0], grips[1], share)
    wrists = join(geometry.transform(grip, -GRIP_POINT) + np.sin(np.pi * share) * detour, grip[:, 3:])
    hands, *others = (old + (new - old) * share for old, new in zip(before[1:], after[1:], strict=True))
    return HandPaths(wrists, hands + np.sin(np.pi * share) * finger_detour, *others)


def _ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    return geometry.smoothstep((values - start) / (end - start))[:, None]
