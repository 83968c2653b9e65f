"""Joins the holds of a task's stages into whole wrist paths, for that task or for any course along it."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.policies.course import Category, Course, handover
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.screen import Screen
from bimanual.tasks.stages import Stage
from bimanual.training.holds import SPOT, HoldBuilder, Slot, standing_off

_WAYS = np.array([way for way in product((-1.0, 0.0, 1.0), repeat=3) if any(way) and way[2] >= 0])
_DETOURS = np.concatenate([np.zeros((1, 3)), *(size * _WAYS / norm(_WAYS) for size in (0.04, 0.08, 0.13, 0.2))])
"""Of a hand between two holds, in the object's axes, smallest first."""
_STOP_COST = 100


@dataclass(frozen=True)
class Solution:
    builder: HoldBuilder
    slots: list[Slot]
    holds: np.ndarray
    detours: np.ndarray
    """Of both hands, on the way to each hold."""

    def plan(self, course: Course, category: Category, rate_hz: float) -> Plan:
        times = course.task.frame_times(rate_hz)
        return Plan(
            rate_hz, course.task.goal(rate_hz), self._wrists(course, times), category.hands_at(course.clock(times))
        )

    def _wrists(self, course: Course, times: np.ndarray) -> np.ndarray:
        """Between two stages, the hands change hold while they stand off."""
        clock, goal = course.clock(times), course.task.goal_at(times)
        stages = {course.first - 1: Stage(0.0, 0.0, False, False)} | dict(enumerate(course.stages, course.first))
        wrists = self._keeping(course, first := max(course.first - 1, 0), stages[first], times)
        for index in course.holds[course.holds > first]:
            share = handover(clock - index)[:, None, None]
            wrists = geometry.interpolate(wrists, self._keeping(course, index, stages[index], times), share)
            detour = geometry.rotate(goal[:, None, 3:7], self.detours[index])
            wrists = join(wrists[..., :3] + np.sin(np.pi * share) * detour, wrists[..., 3:])
        return wrists

    def _keeping(self, course: Course, index: int, stage: Stage, times: np.ndarray) -> np.ndarray:
        slot, hold, clock = self.slots[index], self.holds[index].copy(), course.clock(times) - index - 1
        hold[:, SPOT] *= course.size
        paths = self.builder.paths(course.task, stage, hold[None], times)
        return standing_off(paths, slot, -clock * slot.before, clock * slot.after)[0]

    def with_detours(self, course: Course, category: Category, rate_hz: float, screen: Screen) -> "Solution":
        """The smallest that touch nothing, found for one hand at a time. If all touch, feedback must cope."""
        solution, times = self, course.task.frame_times(rate_hz)
        for index in range(1, len(self.slots)):
            changing = np.flatnonzero(np.abs(handover(course.clock(times) - index) - 0.5) < 0.49)[::2]
            moments, fingers, best = times[changing], category.hands_at(course.clock(times[changing])), np.inf
            for side, detour in product((0, 1, 0), _DETOURS):
                tried = replace(solution, detours=solution.detours.copy())
                tried.detours[index, side] = detour
                stops, touches = screen.hindrances(
                    tried._wrists(course, moments), fingers, course.task.goal_at(moments)
                )
                if (cost := _STOP_COST * stops + touches) < best:
                    best, solution = cost, tried
                if not best:
                    break
        return solution
