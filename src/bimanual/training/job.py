"""What every learning stage is given: the problem, a place for checkpoints, and a way to measure an actor."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bimanual.arrays import Array
from bimanual.cell.config import Cell
from bimanual.files import replacing
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.score import Actor, run_trials
from bimanual.sim_bridge.setups import trial_setup
from bimanual.sim_bridge.simulator import MUJOCO, Simulator
from bimanual.tasks.task import Task
from bimanual.training.environment import Environment
from bimanual.training.settings import TrainingSettings
from bimanual.training.team import ALONE, Team

_VALIDATION_STREAM = 2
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


@dataclass(frozen=True, kw_only=True)
class Job(Problem):
    pilot: Pilot
    folder: Path

    def tensor(self, values: Array) -> torch.Tensor:
        """For the networks, from worlds on any device."""
        return torch.as_tensor(values, dtype=torch.float32, device=self.simulator.torch_device)

    def environment(self, stream: int, progress: int, actor: Actor) -> Environment:
        """Worlds that `actor` has spread over the task. `progress` keeps a resumed stage from repeating its draws."""
        rng = np.random.default_rng([self.seed, stream, progress, self.team.rank])
        torch.manual_seed(int(rng.integers(2**31)))
        worlds = self.team.share(self.settings.teacher.worlds)
        environment = Environment(self.cell, self.task, self.pilot, worlds, rng, self.simulator)
        environment.spread(actor)
        return environment

    def validate(self, actor: Actor) -> float:
        """Mean completion on fixed trials that no update has seen, half of them nudged.

        They run as `score` does, on the CPU and at a finer step, so a habit that suits only the back end is not picked.
        """
        setups = [
            trial_setup(self.task, self.seed, trial, "nudge" if trial % 2 else None, _VALIDATION_STREAM)
            for trial in np.array_split(range(self.settings.validation_trials), self.team.size)[self.team.rank].tolist()
        ]
        trials = run_trials(self.cell, self.pilot, actor, setups, self.seed + self.team.rank)
        return float(np.concatenate(self.team.gather([trial.completion for trial in trials])).mean())

    def goes_on(self, state: dict[str, Any], total: int) -> bool:
        """Whether a stage with this checkpoint has more to do."""
        return state["done"] < total and state["score"] < self.settings.good_enough

    def save(self, name: str, checkpoint: dict[str, Any]) -> None:
        if self.team.leads:
            with replacing(self.folder / f"{name}.pt") as scratch:
                torch.save(checkpoint, scratch)

    def load(self, name: str) -> dict[str, Any] | None:
        path = self.folder / f"{name}.pt"
        return self.team.lead(lambda: torch.load(path, "cpu", weights_only=True) if path.exists() else None)


def for_worlds(outputs: torch.Tensor, example: Array) -> Array:
    """A network's outputs as the kind of array that `example` is."""
    return outputs.double().cpu().numpy() if isinstance(example, np.ndarray) else outputs
