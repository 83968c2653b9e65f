"""What learning is given for a task: its goals, a place for checkpoints, and a way to measure an actor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bimanual.arrays import Array
from bimanual.cell.kinematics import Arms
from bimanual.evaluation.results import Trial
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.score import Actor, run_trials
from bimanual.sim_bridge.setups import trial_setup
from bimanual.training.checkpoints import Checkpoint
from bimanual.training.drills import Drills
from bimanual.training.environment import Environment
from bimanual.training.problem import Problem

_ENVIRONMENT_STREAM, _VALIDATION_STREAM = 3, 2
UNSTARTED: dict[str, Any] = {"done": 0, "score": -1.0, "stalls": 0}
"""Of every stage's checkpoint. `stalls` counts the validations since the best."""


@dataclass(frozen=True, kw_only=True)
class Job(Problem):
    drills: Drills
    folder: Path

    @property
    def pilot(self) -> Pilot:
        """For the task's own goal."""
        return Pilot(self.task.item, self.drills.plans[0], self.settings.control, Arms(self.cell))

    def tensor(self, values: Array) -> torch.Tensor:
        """For the networks, from worlds on any device."""
        return torch.as_tensor(values, dtype=torch.float32, device=self.simulator.torch_device)

    def environment(self, progress: int, actor: Actor) -> Environment:
        """Worlds that `actor` has spread over the task. `progress` keeps a resumed run from repeating its draws."""
        rng = np.random.default_rng([self.seed, _ENVIRONMENT_STREAM, progress, self.team.rank])
        torch.manual_seed(int(rng.integers(2**31)))
        plans = self.drills.for_worlds(self.team.share(self.settings.teacher.worlds), self.team.rank)
        environment = Environment(
            self.cell, self.pilot, plans, self.drills.push_spans, self.drills.traced, rng, self.simulator
        )
        environment.spread(actor)
        return environment

    def trials(self, actor: Actor) -> list[Trial]:
        """Fixed trials of the task's own goal that no update has seen, half of them nudged unless it is traced.

        They run as `score` does, on the CPU and at a finer step, so a habit that suits only the back end is not picked.
        """
        setups = [
            trial_setup(
                self.task,
                self.seed,
                trial,
                "nudge" if trial % 2 and not self.drills.traced else None,
                _VALIDATION_STREAM,
            )
            for trial in self.team.part_of(self.settings.validation_trials).tolist()
        ]
        trials = run_trials(self.cell, self.pilot, actor, setups, self.seed + self.team.rank)
        return [trial for share in self.team.gather(trials) for trial in share]

    def validate(self, actor: Actor) -> float:
        return float(np.mean([trial.completion for trial in self.trials(actor)]))

    def goes_on(self, state: dict[str, Any], total: int, enough: float = 1.0) -> bool:
        """Whether a stage with this checkpoint has more to do. It has not once it is good, or has ceased to gain."""
        settings, score = self.settings, state["score"]
        patience = 1 if score >= settings.nearly_good else 2 if score >= settings.solved else np.inf
        return state["done"] < total and score < min(enough, settings.good_enough) and state["stalls"] < patience

    def checkpoint(self, name: str) -> Checkpoint:
        return Checkpoint(self.folder / f"{name}.pt", self.team)


def for_worlds(outputs: torch.Tensor, example: Array) -> Array:
    """A network's outputs as the kind of array that `example` is."""
    return outputs.double().cpu().numpy() if isinstance(example, np.ndarray) else outputs
