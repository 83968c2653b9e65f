"""Cuts a goal into stages, in each of which the hands keep one hold."""

from dataclasses import dataclass, replace

import numpy as np

from bimanual.tasks.metric import errors
from bimanual.tasks.task import Task

BOTTOM, TOP = 0, 1
MIN_PAUSE_S = 0.6
"""The least time in which the hands can take a new hold."""


@dataclass(frozen=True)
class Stage:
    start: float
    end: float
    carries: bool
    swings: bool

    @property
    def parts(self) -> tuple[int, int]:
        """Which part the right and the left hand hold."""
        return TOP if self.swings else BOTTOM, BOTTOM if self.carries else TOP


def stages(task: Task) -> list[Stage]:
    """The hands let go only in a pause that is long enough, with the object set down and the hinge at rest."""
    found: list[Stage] = []
    moved = errors(task.states[:-1], task.states[1:]) > 1e-6
    for start, end, state, (slides, turns, swings) in zip(task.times, task.times[1:], task.states, moved, strict=False):
        upright = np.abs(state[4:6]).max() < 1e-6
        carries = bool(slides or turns or state[2] > 1e-6 or not upright)
        swings = bool(swings or abs(state[7] - task.item.rest[7]) > 1e-6)
        if not (carries or swings):
            continue
        last = found[-1] if found else None
        if last and (start - last.end < MIN_PAUSE_S or (last.carries, last.swings) == (carries, swings)):
            found[-1] = replace(last, end=float(end), carries=last.carries or carries, swings=last.swings or swings)
        else:
            found.append(Stage(float(start), float(end), carries, swings))
    return found
