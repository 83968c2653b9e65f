"""The goals that one task is practised on: its own, and variants of it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.policies.course import Course
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.plans import Plans, padded

_PHASES_A_PAUSE, _FADE_S = 5, 0.5
_PUSH_SPANS = 20


@dataclass
class Drills:
    courses: list[Course]
    """The task's own comes first."""
    plans: list[Plan]
    """The planner's latest."""

    @property
    def traced(self) -> bool:
        return bool(self.courses[0].pace)

    def for_worlds(self, count: int, rank: int = 0) -> Plans:
        """Every second world follows a variant."""
        worlds, variants = rank * count + np.arange(count), len(self.courses) - 1
        return self.picked(worlds % 2 * (1 + worlds // 2 % variants) if variants else 0 * worlds)

    def picked(self, which: np.ndarray) -> Plans:
        return Plans.stack(self.plans, which, np.array([course.size for course in self.courses])[which])

    @cached_property
    def cues(self) -> np.ndarray:
        """What the teacher is told in each frame: that the object is not being carried, then bumps along the clock."""
        centres, tables = np.arange(self.courses[0].clock(np.array(self.plans[0].duration)) * _PHASES_A_PAUSE + 1), []
        for course, plan in zip(self.courses, self.plans, strict=True):
            times = np.arange(plan.steps + 1)[:, None] / plan.rate_hz
            outside = [np.maximum(s.start + _FADE_S - times, times - s.end) for s in course.stages if s.carries]
            free = geometry.smoothstep(np.min([0 * times + _FADE_S, *outside], axis=0) / _FADE_S)
            tables.append(join(free, (1 - np.abs(course.clock(times) * _PHASES_A_PAUSE - centres)).clip(0)))
        return padded(tables)

    @property
    def push_spans(self) -> np.ndarray:
        """For each course, equally likely spans of time. Most lie early in a pause, where the object is free."""
        tables = []
        for course in self.courses:
            whole = [(0.0, course.task.duration)]
            pauses = [(a.end, a.end + 0.6 * (b.start - a.end)) for a, b in pairwise(course.stages)] or whole
            tables.append([*np.resize(pauses, (_PUSH_SPANS * 7 // 10, 2)), *whole * (_PUSH_SPANS * 3 // 10)])
        return np.array(tables)
