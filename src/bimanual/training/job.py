"""What every learning stage is given: the problem, a place for checkpoints, and a way to measure an actor."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bimanual.cell.config import Cell
from bimanual.files import replacing
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.score import Actor, run_trials
from bimanual.sim_bridge.setups import trial_setup
from bimanual.tasks.task import Task
from bimanual.training.environment import Environment
from bimanual.training.settings import TrainingSettings

_VALIDATION_STREAM = 2


@dataclass(frozen=True)
class Job:
    cell: Cell
    task: Task
    pilot: Pilot
    settings: TrainingSettings
    seed: int
    folder: Path
    report: Callable[[str, float, str], None]
    """Takes the stage, the share of it that is done, and a line of detail."""

    def environment(self, stream: int, progress: int, actor: Actor) -> Environment:
        """Worlds that `actor` has spread over the task. `progress` keeps a resumed stage from repeating its draws."""
        rng = np.random.default_rng([self.seed, stream, progress])
        torch.manual_seed(int(rng.integers(2**31)))
        environment = Environment(self.cell, self.task, self.pilot, self.settings.teacher.worlds, rng)
        for step in range(self.pilot.plan.steps):
            environment.recycle(*environment.step(actor(environment.episodes))[1:])
            environment.stagger(step)
        return environment

    def validate(self, actor: Actor) -> float:
        """Mean completion on fixed trials that no update has seen, half of them nudged."""
        setups = [
            trial_setup(self.task, self.seed, trial, "nudge" if trial % 2 else None, _VALIDATION_STREAM)
            for trial in range(self.settings.validation_trials)
        ]
        trials = run_trials(self.cell, self.pilot, actor, setups, self.seed)
        return float(np.mean([trial.completion for trial in trials]))

    def save(self, name: str, checkpoint: dict[str, Any]) -> None:
        with replacing(self.folder / f"{name}.pt") as scratch:
            torch.save(checkpoint, scratch)

    def load(self, name: str) -> dict[str, Any] | None:
        path = self.folder / f"{name}.pt"
        return torch.load(path, weights_only=True) if path.exists() else None
