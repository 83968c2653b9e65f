"""The goals that one task is practised on: its own, and variants of it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from bimanual.arrays import join
from bimanual.policies.course import Category, Course
from bimanual.policies.plan import Plan
from bimanual.policies.reference import Reference, reference
from bimanual.sim_bridge.plans import Plans, padded
from bimanual.training.reflexes import cue_table

_BUMPS_PER_S = 1.5
_PUSH_SPANS = 20


@dataclass
class GoalSet:
    category: Category
    courses: list[Course]
    """The task's own comes first."""
    references: list[Reference]
    plans: list[Plan]
    """Those of the references, or the planner's latest."""

    @staticmethod
    def of(category: Category, courses: list[Course], rate_hz: float) -> "GoalSet":
        references = [reference(course, category, rate_hz) for course in courses]
        return GoalSet(category, courses, references, [each.plan for each in references])

    def for_worlds(self, count: int, rank: int = 0) -> Plans:
        """The worlds of all members of a team take the courses in turn."""
        return self.picked((rank * count + np.arange(count)) % len(self.courses))

    def picked(self, which: np.ndarray) -> Plans:
        sizes = np.array([course.size for course in self.courses])[which]
        return Plans.stack(self.plans, which, sizes, [each.expected for each in self.references])

    @cached_property
    def cues(self) -> np.ndarray:
        """What the teacher is told in each frame: the reflexes' cues, then bumps along the task's own clock."""
        own, rate, tables = self.courses[0], self.plans[0].rate_hz, []
        own_times = own.task.frame_times(rate)
        centres = np.arange(own.task.duration * _BUMPS_PER_S + 1)
        for course, each in zip(self.courses, self.references, strict=True):
            times = course.task.frame_times(rate)
            alike = np.interp(course.clock(self.category, times), own.clock(self.category, own_times), own_times)
            bumps = (1 - np.abs(alike[:, None] * _BUMPS_PER_S - centres)).clip(0)
            tables.append(join(cue_table(course.stages, times, each.paths), bumps))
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
