"""What a hand may be asked to do in a stage, and what it must keep clear of meanwhile."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bimanual.cell.config import Cell
from bimanual.planning.distances import ConvexUnion
from bimanual.policies.grasps import REACH_S, carriers, phase_span
from bimanual.tasks import metric
from bimanual.tasks.objects import HingedObject, Shape
from bimanual.tasks.solids import Mesh
from bimanual.tasks.stages import BOTTOM, TOP, Stage, hand_windows, swing_within
from bimanual.tasks.task import Task

_KEYFRAMES, _SAMPLES_PER_S, _TOUCHING_S = 4, 2.5, 0.3
DISPLACED_M = 0.012
"""How far an object may have been pushed out of the reset region after the first stage."""


class Surroundings(NamedTuple):
    """A plan moves with the trial's start, so the furniture is here as it lies for each end of the reset region."""

    parts: tuple[ConvexUnion, ...]
    support: ConvexUnion | None
    furniture: ConvexUnion

    @staticmethod
    def of(cell: Cell, item: HingedObject, is_first: bool) -> "Surroundings":
        boxes: dict[bool, list[Mesh]] = {True: [], False: []}
        growth = np.array([1.0, 1.0, 0.0]) * (0.9 * metric.RESET_RADIUS_M + DISPLACED_M * (not is_first))
        for name, box in cell.obstacles.items():
            mesh = Shape("box", np.array(box.size) / 2 + growth, box.pose).mesh()
            boxes[name == "support"] += [mesh.moved(start) for start in metric.EXTREME_STARTS]
        parts = tuple(ConvexUnion.of([shape.mesh() for shape in part.shapes]) for part in item.parts)
        return Surroundings(parts, ConvexUnion.of(boxes[True]) if boxes[True] else None, ConvexUnion.of(boxes[False]))


@dataclass(frozen=True)
class Role:
    """One hand on one part for one span of a stage."""

    item: HingedObject
    side: int
    window: int
    part: int
    for_the_swing: bool
    span: tuple[float, float]
    times: np.ndarray
    """Samples from when the fingers arrive, a little before that span, until they leave."""
    states: np.ndarray
    """Of the object at those times."""
    keyframes: np.ndarray
    """A few of those states that differ most, with the first one first and the last one second."""

    @property
    def swings(self) -> bool:
        """Whether the hinge moves meanwhile. If not, the two parts are as good as one."""
        return bool(np.ptp(self.states[:, 7]) > 0.05)

    def carriers(self, states: np.ndarray, follow: np.ndarray, pivots: np.ndarray) -> np.ndarray:
        """The (grasps, states, 7) poses of the frames that carry these grasps."""
        return carriers(self.item, states, self.part, self.states[0, 7], follow[:, None], pivots[:, None])


def roles_in(task: Task, stage: Stage, expected: np.ndarray, rate_hz: float) -> list[list[Role]]:
    """For each window of each hand, the roles between which it chooses. `expected` has the object's states."""
    kinds = [(BOTTOM, False)] + [(TOP, False)] * stage.swings
    if stage.swings:
        swing = swing_within(task, stage)
        kinds += [(TOP, True)] * bool(max(swing.start - stage.start, stage.end - swing.end) > REACH_S)

    def role(side: int, window: int, part: int, for_the_swing: bool) -> Role:
        start, end = phase_span(task, stage, side, window, for_the_swing)
        times = np.linspace(start - _TOUCHING_S, end + _TOUCHING_S, round((end - start) * _SAMPLES_PER_S) + 2)
        states = expected[np.round(times * rate_hz).astype(int).clip(0, len(expected) - 1)]
        return Role(task.item, side, window, part, for_the_swing, (start, end), times, states, _keyframes(states))

    return [
        [each for kind in kinds if (each := role(side, window, *kind)).swings or each.part == BOTTOM]
        for side in (0, 1)
        for window in range(len(hand_windows(task, stage, side)))
    ]


def _keyframes(states: np.ndarray) -> np.ndarray:
    chosen = [0, len(states) - 1]
    while len(chosen) < _KEYFRAMES:
        unlike = (metric.errors(states[:, None], states[chosen]) @ [0.5, 1.0, 1.0]).min(1)
        if unlike.max() < 0.15:
            break
        chosen.append(int(unlike.argmax()))
    return states[chosen]
