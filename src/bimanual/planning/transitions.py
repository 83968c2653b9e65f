"""Joins the grasps of a task's stages: the way from each to the next, and the time that it takes."""

from itertools import product

import numpy as np

from bimanual.arrays import join, norm
from bimanual.cell.config import Cell
from bimanual.cell.robots import MOTOR_LIMITS
from bimanual.planning.hand_model import posture
from bimanual.planning.self_contact import SelfContact
from bimanual.policies.action import Control
from bimanual.policies.course import Category, Course
from bimanual.policies.grasps import RELAXED, ROOMY_PAUSE_S, TRANSIT_MARGINS_S, GraspPhase, hand_paths
from bimanual.policies.plan import Plan
from bimanual.policies.reference import expected_states, phases_along, reference
from bimanual.sim_bridge.screen import Screen
from bimanual.tasks.task import Task

_WAYS = np.array([way for way in product((-1.0, 0.0, 1.0), repeat=3) if any(way) and way[2] >= 0])
_DETOURS = np.concatenate([np.zeros((1, 3)), *(size * _WAYS / norm(_WAYS) for size in (0.04, 0.09, 0.16))])
_LOOKS, _DETOUR_COST = 12, 0.25
_FINGER_DETOURS = [
    size * posture(FJ3=-fingers, FJ0=-fingers, THJ5=-thumb, THJ2=-thumb / 2, THJ1=-thumb / 2, THJ4=lift)
    for size in (0.0, 0.3, 0.6)
    for fingers, thumb, lift in product((0, 1), (0, 1), (0, 1, -1))
]
_SLOWER = (1.0, 1.2, 1.45, 1.75, 2.1)
"""Factors on the time of a way, which are tried until the arms can follow it."""


def joined_up(cell: Cell, task: Task, category: Category, control: Control) -> Category:
    """With a detour to each grasp that keeps clear of all, and pauses that are long enough for the robots."""
    screen, category = Screen(cell, task.item), _uncrossed(category, SelfContact(cell))
    for index, move in [*enumerate(category.moves)] * 2:  # twice, since each hand must avoid the other's last way
        for place in range(len(move.grasps)):
            category = _with_detour(task, category, index, place, screen, control.rate_hz)
    for index in range(1, len(category.moves)) if category.retimes else ():
        transit = max(_transit_s(task, category, index, screen, control), ROOMY_PAUSE_S - sum(TRANSIT_MARGINS_S))
        for factor in _SLOWER:
            category = category.with_move(index, pause_s=round(sum(TRANSIT_MARGINS_S) + factor * transit, 1))
            if screen.can_follow(*_way(task, category, index, control.rate_hz), control):
                break
    return category


def _uncrossed(category: Category, contact: SelfContact) -> Category:
    """With a way for each hand's fingers from one grasp to the next on which they do not pass through each other."""
    shares, last = np.linspace(0, 1, _LOOKS)[:, None], [RELAXED, RELAXED]
    for index, move in enumerate(category.moves):
        grasps = []
        for grasp in move.grasps:
            straight = last[grasp.side] + (grasp.opened - last[grasp.side]) * shares
            ways = ((straight + np.sin(np.pi * shares) * each).clip(*MOTOR_LIMITS[:, 6:]) for each in _FINGER_DETOURS)
            depths = [max(0.001, *map(contact.depth, way)) for way in ways]
            detour = _FINGER_DETOURS[np.argmin(depths)]
            grasps.append(grasp.model_copy(update={"finger_detour": tuple(detour.round(4).tolist())}))
            last[grasp.side] = np.array(grasp.opened)
        category = category.with_move(index, grasps=tuple(grasps))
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
        tightness = screen.tightness(wrists, hands)
        wrists[:, 1 - side] = parked[1 - side]  # the other hand may be meant to touch the object
        return tightness + screen.crowding(wrists, hands, states) + _DETOUR_COST * float(norm(detour)[0])

    best, least = _DETOURS[0], np.inf
    for detour in _DETOURS:
        if _DETOUR_COST * norm(detour)[0] < least and (value := cost(detour)) < least:
            best, least = detour, value
    bowed = grasps[place].model_copy(update={"detour": tuple(best.round(4).tolist())})
    return category.with_move(index, grasps=(*grasps[:place], bowed, *grasps[place + 1 :]))


def _way(task: Task, category: Category, index: int, rate_hz: float) -> tuple[Plan, slice]:
    """The plan, and its frames from the end of one move until the hands reach in for the next."""
    course = Course.of(task, category, 0)
    left, arrives = course.stages[index - 1].end, course.stages[index].start - TRANSIT_MARGINS_S[1]
    return reference(course, category, rate_hz).plan, slice(round(left * rate_hz), round(arrives * rate_hz) + 1)


def _transit_s(task: Task, category: Category, index: int, screen: Screen, control: Control) -> float:
    """How long the hands need for their way in the pause before a move, from the start that is worst for it."""
    plan, frames = _way(task, category, index, control.rate_hz)
    frames = slice(frames.start + round(TRANSIT_MARGINS_S[0] * control.rate_hz), frames.stop)
    angles = screen.angles_along(plan.wrists[frames])
    motors = join(angles, plan.hands[frames, None].repeat(angles.shape[1], 1))
    return float(control.limits.smooth_step_s(np.abs(np.diff(motors, axis=0)).sum(0)).max())
