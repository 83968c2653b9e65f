"""What a policy has learnt of each task, and how another goal is laid along that."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from bimanual import geometry
from bimanual.arrays import norm
from bimanual.cell.robots import HAND_MOTORS, Vector
from bimanual.files import InputError, Settings
from bimanual.policies.grasps import REACH_S, Grasp, Pose
from bimanual.tasks.metric import breached, errors
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.retiming import retime
from bimanual.tasks.stages import Stage, hand_windows, lacks_a_start, stages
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
    windows: tuple[int, int] = (1, 1)
    """In how many spans the right and the left hand may touch it."""
    grasps: tuple[Grasp, ...] = ()
    pause_s: float = Field(default=0.0, ge=0)
    """How long the hands need to come to these grasps from those of the move before."""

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
            windows=(len(hand_windows(task, stage, 0)), len(hand_windows(task, stage, 1))),
        )

    @property
    def kind(self) -> str:
        hands = {(1, 1): "", (1, 0): " with the right hand", (0, 1): " with the left hand"}
        how = hands.get(self.windows, f" with the hands in turn, {self.windows[0]} and {self.windows[1]} times")
        return " and ".join(["carry"] * self.carries + ["swing"] * self.swings) + how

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
    """In a bundle of version 1: a motion for which the search traced a person's hands, frame by frame."""

    rate_hz: float = Field(gt=0)
    goal: tuple[tuple[float, float, float, float, float, float, float, float], ...] = Field(min_length=2)

    def fits(self, task: Task) -> bool:
        goal = task.goal(self.rate_hz)
        return len(goal) == len(self.goal) and not breached(errors(goal, np.array(self.goal)), _NEAR_A_TRACE).any()


class Category(Settings):
    """A trained task, with the grasps for each of its moves.

    A bundle of version 1 has `hands` or `trace` in their place, and only its planner knows where the wrists go.
    """

    task: str
    object: str
    size: Vector
    hinge_position: Vector
    hinge_axis: Vector
    moves: tuple[Move, ...] = Field(min_length=1)
    parked: tuple[Pose, Pose] | None = None
    """The wrist poses at which the hands wait while they have nothing to do."""
    retimes: bool = False
    """Whether a goal is slowed where it is too quick, and waits for changes of grasp."""
    hands: tuple[tuple[float, ...], ...] = ()
    """For each move, or each frame of the trace, both hands' targets."""
    trace: Trace | None = None

    @staticmethod
    def of(task: Task, moves: list[Move], parked: np.ndarray, retimes: bool) -> "Category":
        item = task.item
        return Category(
            task=task.name,
            object=item.name,
            size=tuple(item.size),
            hinge_position=tuple(item.hinge_pose[:3]),
            hinge_axis=tuple(_axis(item)),
            moves=tuple(moves),
            parked=parked.round(7).tolist(),
            retimes=retimes,
        )

    def with_move(self, index: int, **changes: Any) -> "Category":
        moves = *self.moves[:index], self.moves[index].model_copy(update=changes), *self.moves[index + 1 :]
        return self.model_copy(update={"moves": moves})

    @property
    def span(self) -> float:
        """Of its courses' clock."""
        return 2 * len(self.moves)

    def fits(self, item: HingedObject) -> bool:
        size = item.size / self.size
        return bool(
            item.name == self.object
            and np.abs(size - 1).max() <= SIZE_SPREAD + 1e-6
            and np.abs(item.hinge_pose[:3] - size * self.hinge_position).max() < _HINGE_SLACK_M
            and _axis(item) @ self.hinge_axis > np.cos(_HINGE_SLACK_RAD)
        )

    def hands_at(self, clock: np.ndarray) -> np.ndarray:
        """The hand targets of a category of version 1."""
        hands = np.reshape(self.hands, (-1, 2, len(HAND_MOTORS)))
        if self.trace:
            return hands[np.round(clock * KNOTS).astype(int)]
        shares = _changed_over(clock[:, None] - np.arange(1, len(hands)))
        return hands[0] + np.tensordot(shares, np.diff(hands, axis=0), 1)


@dataclass(frozen=True)
class Course:
    """A goal whose stages take the grasps of a category's moves in turn, from move `first` on."""

    task: Task
    """On the clock by which it is played."""
    stages: tuple[Stage, ...]
    category: int
    first: int
    size: np.ndarray
    """Of the object, as shares of the category's."""

    @staticmethod
    def of(task: Task, category: Category, number: int, first: int = 0) -> "Course":
        """`task` is as its file has it, and `category` is the one with this number in its bundle."""
        found = tuple(stages(task, category.retimes))
        if category.retimes:
            pauses = [REACH_S, *(move.pause_s for move in category.moves[first + 1 :])]
            task, found = retime(task, found, pauses)
        return Course(task, found, number, first, task.item.size / category.size)

    def clock(self, category: Category, times: np.ndarray) -> np.ndarray:
        """How far the course has come. It gains 1 in each pause and 1 in each stage.

        In version 1 it stands still during a stage, or runs evenly along a trace.
        """
        if category.trace:
            return times * category.trace.rate_hz / KNOTS
        edges = [0.0, *(time for stage in self.stages for time in (stage.start, stage.end))]
        if not category.hands:
            return np.interp(times, edges, 2 * self.first + np.arange(len(edges)))
        moves = self.first + np.arange(len(self.stages))
        return np.interp(times, edges, [self.first and self.first + _JOIN_AT, *np.repeat(moves, 2) + 1])


def _changed_over(pause: np.ndarray) -> np.ndarray:
    """How far the hands have changed hold, once this share of a pause has gone."""
    return geometry.smoothstep((pause - 0.2) / 0.55)


def lay(task: Task, categories: tuple[Category, ...]) -> Course:
    """Along the run of trained moves that is most like the goal's. A goal unlike all of them is refused."""
    fitting = {index: category for index, category in enumerate(categories) if category.fits(task.item)}
    for index, category in fitting.items():
        if category.trace and category.trace.fits(task):
            return Course(task, (Stage(0.0, task.duration, True, True),), index, 0, np.ones(3))
    waits = categories[0].retimes
    found = stages(task, waits)
    if fault := lacks_a_start(found, waits):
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
            course = Course.of(task, category, index, first)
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
