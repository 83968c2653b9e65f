"""What a policy has learnt of each task, and how another goal is laid along that."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bimanual import geometry
from bimanual.arrays import norm
from bimanual.cell.robots import HAND_MOTORS, Vector
from bimanual.files import InputError, Settings
from bimanual.tasks.metric import breached, errors
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.stages import Stage, lacks_a_start, stages
from bimanual.tasks.task import Task

SIZE_SPREAD = 0.1
"""Appendix A.2: of each of an object's three dimensions."""
MORE_SWING, MORE_TURN_RAD = 0.35, 0.7
"""How far a goal may go beyond a trained one: a share of its hinge's travel, and of the object's rotation."""
AIRBORNE_M = 0.02
_HINGE_SLACK_RAD, _HINGE_SLACK_M = 0.1, 0.01
KNOTS = 32
"""The planner tells this many moments apart in one unit of a course's clock."""
_NEAR_A_TRACE = np.array([0.02, 0.05, 0.1])
_JOIN_AT = 0.7
"""The share of a pause after which the hands wait in their new hold."""


class Move(Settings):
    """What the object does in one stage."""

    carries: bool
    swings: bool
    hinge: tuple[float, float]
    """The lowest and highest angle."""
    turn_rad: float
    reach: Vector
    """Its furthest place from where the stage begins."""

    @staticmethod
    def of(task: Task, stage: Stage) -> "Move":
        states = task.goal_at(np.linspace(stage.start, stage.end, 200))
        shifts = states[:, :3] - states[0, :3]
        return Move(
            carries=stage.carries,
            swings=stage.swings,
            hinge=(states[:, 7].min(), states[:, 7].max()),
            turn_rad=norm(geometry.turn(states[0, 3:7], states[:, 3:7])).max(),
            reach=(*shifts[norm(shifts).argmax(), :2], shifts[:, 2].max()),
        )

    @property
    def kind(self) -> str:
        return " and ".join(["carry"] * self.carries + ["swing"] * self.swings)

    def beyond(self, known: "Move") -> str:
        """How this asks more than the planner has seen around `known`, if it does."""
        slack = MORE_SWING * np.ptp(known.hinge) + _HINGE_SLACK_RAD
        low, high = known.hinge[0] - slack, known.hinge[1] + slack
        if self.hinge[0] < low or self.hinge[1] > high:
            return f"takes the hinge outside {np.degrees(low):.0f} to {np.degrees(high):.0f} degrees"
        if self.turn_rad > (most := known.turn_rad + MORE_TURN_RAD):
            return f"turns the object by more than {np.degrees(most):.0f} degrees"
        return "lifts the object, which was only slid" * bool(self.reach[2] > AIRBORNE_M > known.reach[2])


class Trace(Settings):
    """A motion for which the search traced a person's hands, frame by frame."""

    rate_hz: float = Field(gt=0)
    goal: tuple[tuple[float, float, float, float, float, float, float, float], ...] = Field(min_length=2)

    def fits(self, task: Task) -> bool:
        goal = task.goal(self.rate_hz)
        return len(goal) == len(self.goal) and not breached(errors(goal, np.array(self.goal)), _NEAR_A_TRACE).any()


class Category(Settings):
    """A trained task. The planner knows one hold for each of its moves, or else the whole of its `trace`."""

    task: str
    object: str
    size: Vector
    hinge_position: Vector
    hinge_axis: Vector
    moves: tuple[Move, ...] = Field(min_length=1)
    hands: tuple[tuple[float, ...], ...]
    """For each move, or each frame of the trace, both hands' targets."""
    trace: Trace | None = None

    @staticmethod
    def of(task: Task, hands: np.ndarray, trace: Trace | None = None) -> "Category":
        item = task.item
        return Category(
            task=task.name,
            object=item.name,
            size=tuple(item.size),
            hinge_position=tuple(item.hinge_pose[:3]),
            hinge_axis=tuple(_axis(item)),
            moves=tuple(Move.of(task, stage) for stage in stages(task)),
            hands=tuple(map(tuple, hands.reshape(len(hands), -1))),
            trace=trace,
        )

    @property
    def span(self) -> float:
        """Of its courses' clock."""
        return (len(self.hands) - 1) / KNOTS if self.trace else len(self.moves)

    def fits(self, item: HingedObject) -> bool:
        size = item.size / self.size
        return bool(
            item.name == self.object
            and np.abs(size - 1).max() <= SIZE_SPREAD + 1e-6
            and np.abs(item.hinge_pose[:3] - size * self.hinge_position).max() < _HINGE_SLACK_M
            and _axis(item) @ self.hinge_axis > np.cos(_HINGE_SLACK_RAD)
        )

    def hands_at(self, clock: np.ndarray) -> np.ndarray:
        hands = np.reshape(self.hands, (-1, 2, len(HAND_MOTORS)))
        if self.trace:
            return hands[np.round(clock * KNOTS).astype(int)]
        shares = handover(clock[:, None] - np.arange(1, len(hands)))
        return hands[0] + np.tensordot(shares, np.diff(hands, axis=0), 1)


@dataclass(frozen=True)
class Course:
    """A goal whose stages take a category's holds in turn, from hold `first` on."""

    task: Task
    stages: tuple[Stage, ...]
    category: int
    first: int
    size: np.ndarray
    """Of the object, as shares of the category's."""
    pace: float = 0.0
    """Of a trace: how far the clock runs in a second."""

    @staticmethod
    def along(trace: Trace, task: Task, category: int) -> "Course":
        return Course(task, (Stage(0.0, task.duration, True, True),), category, 0, np.ones(3), trace.rate_hz / KNOTS)

    @staticmethod
    def own(task: Task, category: int = 0) -> "Course":
        """Of the task that the category was trained on."""
        return Course(task, tuple(stages(task)), category, 0, np.ones(3))

    def clock(self, times: np.ndarray) -> np.ndarray:
        """It runs from k to k + 1 in the pause before hold k, and stands still while the object moves.

        Along a trace it runs evenly.
        """
        if self.pace:
            return times * self.pace
        edges = [0.0, *(time for stage in self.stages for time in (stage.start, stage.end))]
        return np.interp(times, edges, [self.first and self.first + _JOIN_AT, *np.repeat(self.holds, 2) + 1])

    @property
    def holds(self) -> np.ndarray:
        return self.first + np.arange(len(self.stages))


def handover(pause: np.ndarray) -> np.ndarray:
    """How far the hands have changed hold, once this share of a pause has gone."""
    return geometry.smoothstep((pause - 0.2) / 0.55)


def lay(task: Task, categories: tuple[Category, ...]) -> Course:
    """Along the run of trained moves that is most like the goal's. A goal unlike all of them is refused."""
    fitting = {index: category for index, category in enumerate(categories) if category.fits(task.item)}
    for index, category in fitting.items():
        if category.trace and category.trace.fits(task):
            return Course.along(category.trace, task, index)
    found = stages(task)
    if fault := lacks_a_start(found):
        raise InputError(f"{task.name}: {fault}")
    moves, courses, misfits = [Move.of(task, stage) for stage in found], [], []
    for index, category in fitting.items():
        if category.trace:
            misfits.append(f"it strays from {category.task}, whose hands were traced from a person's and suit no other")
            continue
        for first in range(len(category.moves) - len(moves) + 1):
            pairs = list(zip(moves, category.moves[first:], strict=False))
            if any(ours.kind != known.kind for ours, known in pairs):
                continue
            if misfit := next(filter(None, (ours.beyond(known) for ours, known in pairs)), ""):
                misfits.append(f"it {misfit}")
                continue
            course = Course(task, tuple(found), index, first, task.item.size / category.size)
            unlike = sum(np.linalg.norm(_summary(ours) - _summary(known)) for ours, known in pairs)
            courses.append((unlike + np.linalg.norm(course.size - 1), course))
    if courses:
        return min(courses, key=lambda pair: pair[0])[1]
    if fitting:
        known = "; or ".join(_in_words(category.moves) for category in fitting.values())
        why = misfits[0] if misfits else f"its moves are: {_in_words(moves)}. Those trained are: {known}"
    else:
        names = ", ".join(sorted({category.object for category in categories}))
        why = f"its object, '{task.item.name}', is none of those trained ({names}), to within {SIZE_SPREAD:.0%} in size"
    raise InputError(f"This policy cannot follow {task.name}: {why}. Train one for it with `bimanual train`.")


def _axis(item: HingedObject) -> np.ndarray:
    return geometry.rotate(item.hinge_pose[3:], item.hinge_axis)


def _summary(move: Move) -> np.ndarray:
    return np.array([*move.hinge, move.turn_rad, *np.multiply(10, move.reach)])


def _in_words(moves: list[Move] | tuple[Move, ...]) -> str:
    return ", then ".join(move.kind for move in moves)
