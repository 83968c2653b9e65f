"""Joins the grasps of a task's stages: the way from each to the next, and the time that it takes."""

from itertools import product

import numpy as np

from bimanual.arrays import norm
from bimanual.policies.action import Control
from bimanual.policies.course import Category, Course
from bimanual.policies.grasps import TRANSIT_MARGINS_S, GraspPhase, hand_paths
from bimanual.policies.reference import expected_states, phases_along, reference
from bimanual.sim_bridge.screen import Screen
from bimanual.tasks.task import Task

_WAYS = np.array([way for way in product((-1.0, 0.0, 1.0), repeat=3) if any(way) and way[2] >= 0])
_DETOURS = np.concatenate([np.zeros((1, 3)), *(size * _WAYS / norm(_WAYS) for size in (0.04, 0.09, 0.16))])
_LOOKS, _STOP_COST, _DETOUR_COST = 14, 1.0, 0.15
_ARM_SPEED, _ARM_ACCELERATION, _HAND_SPEED = 0.85, 0.85, 0.8
"""The fractions of the limits that a change of grasp may use."""
_LONGEST_PAUSE_S = 5.0


def joined_up(task: Task, category: Category, screen: Screen, control: Control) -> Category:
    """With a detour to each grasp that keeps clear of all, and pauses that are long enough for the robots."""
    for index, move in [*enumerate(category.moves)] * 2:  # twice, since each hand must avoid the other's last way
        for place in range(len(move.grasps)):
            category = _with_detour(task, category, index, place, screen, control.rate_hz)
    for index in range(1, len(category.moves)) if category.retimes else ():
        for _ in range(5):
            pause, excess = _hurry(task, category, index, screen, control)
            if excess < 1.03:
                break
            longer = pause + (excess - 1) * (pause - sum(TRANSIT_MARGINS_S))
            category = category.with_move(index, pause_s=round(min(longer, _LONGEST_PAUSE_S), 1))
    return category


def _with_detour(task: Task, category: Category, index: int, place: int, screen: Screen, rate_hz: float) -> Category:
    """The smallest that touches nothing. If all do, feedback must cope."""
    course, parked, grasps = Course.of(task, category, 0), np.array(category.parked), category.moves[index].grasps
    phases, own = phases_along(course, category), sum(len(move.grasps) for move in category.moves[:index]) + place
    phase, side = phases[own], grasps[place].side
    left = max((each.end for each in phases[:own] if each.grasp.side == side), default=0.0) + TRANSIT_MARGINS_S[0]
    arrives = phase.start - TRANSIT_MARGINS_S[1]
    if arrives <= left:
        return category
    frames = np.linspace(max(left, arrives - 4.0), arrives, _LOOKS + 2)[1:-1] * rate_hz
    times, states = frames.round() / rate_hz, expected_states(course, rate_hz)[frames.round().astype(int)]

    def cost(detour: np.ndarray) -> float:
        bowed = GraspPhase(phase.grasp.model_copy(update={"detour": detour}), *phase[1:])
        wrists, hands = hand_paths(task.item, [*phases[:own], bowed, *phases[own + 1 :]], parked, times, states)[:2]
        stops = screen.guard_stops(wrists, hands)
        wrists[:, 1 - side] = parked[1 - side]  # the other hand may be meant to touch the object
        return _STOP_COST * stops + screen.crowding(wrists, hands, states) + _DETOUR_COST * float(norm(detour)[0])

    best, least = _DETOURS[0], np.inf
    for detour in _DETOURS:
        if _DETOUR_COST * norm(detour)[0] < least and (value := cost(detour)) < least:
            best, least = detour, value
    bowed = grasps[place].model_copy(update={"detour": tuple(best.round(4).tolist())})
    return category.with_move(index, grasps=(*grasps[:place], bowed, *grasps[place + 1 :]))


def _hurry(task: Task, category: Category, index: int, screen: Screen, control: Control) -> tuple[float, float]:
    """The length of the pause before a move, and the factor by which the hands' way in it is too quick."""
    course, rate, limits = Course.of(task, category, 0), control.rate_hz, control.limits
    plan, left, arrives = (
        reference(course, category, rate).plan,
        course.stages[index - 1].end,
        course.stages[index].start,
    )
    frames = slice(round((left + TRANSIT_MARGINS_S[0]) * rate) - 1, round((arrives - TRANSIT_MARGINS_S[1]) * rate) + 2)
    angles = screen.angles_along(plan.wrists[frames])
    speeds, accelerations = (np.abs(np.diff(angles, order, axis=0)) * rate**order for order in (1, 2))
    fingers = np.abs(np.diff(plan.hands[frames], axis=0)) * rate / (_HAND_SPEED * limits.speed[6:])
    surging = np.sqrt(accelerations / (_ARM_ACCELERATION * limits.acceleration[:6]))
    return arrives - left, max((speeds / (_ARM_SPEED * limits.speed[:6])).max(), surging.max(), fingers.max())
