"""What training is asked to do for one task, and with what."""

from collections.abc import Callable
from dataclasses import dataclass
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

    def digest(self, *facts: object) -> str:
        """Of `facts`, and of all else that a result of the search depends on, but for the goal."""
        shared = self.seed, self.cell.sides, self.cell.obstacles, self.settings.control
        parts = (fact if isinstance(fact, bytes) else repr(fact).encode() for fact in (*facts, *shared))
        return digest_of(*parts, *self.task.item.files.values())
