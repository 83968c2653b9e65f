"""What training is asked to do for one task, and with what."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bimanual.cell.config import Cell
from bimanual.files import digest_of
from bimanual.sim_bridge.simulator import MUJOCO, Simulator
from bimanual.tasks.task import Task
from bimanual.training.settings import TrainingSettings
from bimanual.training.team import ALONE, Team

Report = Callable[[str, int, int, dict[str, float]], None]
"""Takes the stage, how much of it is done and out of how much, and its latest figures."""


def _unreported(*news: Any) -> None:
    pass


@dataclass(frozen=True)
class Problem:
    cell: Cell
    task: Task
    settings: TrainingSettings
    seed: int = 0
    simulator: Simulator = MUJOCO
    team: Team = ALONE
    report: Report = _unreported
    minutes: float = float("inf")
    """How long the whole run may take."""
    began: float = field(default_factory=time.time)

    def time_spent(self) -> float:
        """As a fraction of `minutes`, by the clock of the team's leader. All members must ask."""
        return self.team.lead(lambda: (time.time() - self.began) / (60 * self.minutes))

    def deadline(self, until: float, parts: int) -> float:
        """When the next of this many equal parts of some work should end, for all to end by the fraction `until`."""
        spent = self.time_spent()
        return spent + (until - spent) / parts

    def has_time(self, until: float) -> bool:
        """Whether less than this fraction of the run's time has gone."""
        return self.time_spent() < until

    def digest(self, *facts: object) -> str:
        """Of `facts`, and of all else that a result of the search depends on, but for the goal."""
        shared = self.seed, self.cell.sides, self.cell.obstacles, self.settings.control
        parts = (fact if isinstance(fact, bytes) else repr(fact).encode() for fact in (*facts, *shared))
        return digest_of(*parts, *self.task.item.files.values())
