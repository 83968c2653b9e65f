"""What training is asked to do for one task, and with what."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bimanual.cell.config import Cell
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
