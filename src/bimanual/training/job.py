"""What learning is given for a task: its goals, a place for checkpoints, and a way to measure an actor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from bimanual.arrays import Array
from bimanual.cell.kinematics import Arms
from bimanual.evaluation.results import Trial
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.score import Actor, run_trials
from bimanual.sim_bridge.setups import trial_setup
from bimanual.training.checkpoints import Checkpoint
from bimanual.training.environment import Environment
from bimanual.training.goal_set import GoalSet
from bimanual.training.problem import Problem

_ENVIRONMENT_STREAM, _VALIDATION_STREAM = 3, 2
UNSTARTED: dict[str, Any] = {"done": 0, "score": (-1.0, -1.0), "stalls": 0}
"""Of every stage's checkpoint. `stalls` counts the validations since the best."""


class Score(NamedTuple):
    """On validation trials. Scores compare by their successes first."""

    success_rate: float
    completion_rate: float


@dataclass(frozen=True, kw_only=True)
class Job(Problem):
    goals: GoalSet
    folder: Path

    @property
    def pilot(self) -> Pilot:
        """For the task's own goal."""
        return Pilot(self.task.item, self.goals.plans[0], self.settings.control, Arms(self.cell))

    def tensor(self, values: Array) -> torch.Tensor:
        """For the networks, from worlds on any device."""
        return torch.as_tensor(values, dtype=torch.float32, device=self.simulator.torch_device)

    def environment(self, progress: int, actor: Actor) -> Environment:
        """Worlds that `actor` has spread over the task. `progress` keeps a resumed run from repeating its draws."""
        rng = np.random.default_rng([self.seed, _ENVIRONMENT_STREAM, progress, self.team.rank])
        torch.manual_seed(int(rng.integers(2**31)))
        plans = self.goals.for_worlds(self.team.share(self.settings.teacher.worlds), self.team.rank)
        environment = Environment(self.cell, self.pilot, plans, self.goals.push_spans, rng, self.simulator)
        environment.spread(actor)
        return environment

    def trials(self, actor: Actor) -> list[Trial]:
        """Fixed trials of the task's own goal that no update has seen, half of them nudged.

        They run as `score` does, on the CPU and at a finer step, so a habit that suits only the back end is not picked.
        """
        setups = [
            trial_setup(
                self.goals.courses[0].task, self.seed, trial, "nudge" if trial % 2 else None, _VALIDATION_STREAM
            )
            for trial in self.team.part_of(self.settings.validation_trials).tolist()
        ]
        plans = self.goals.picked(np.zeros(len(setups), dtype=int))
        trials = (
            run_trials(self.cell, self.pilot, actor, setups, self.seed + self.team.rank, plans=plans) if setups else []
        )
        return [trial for share in self.team.gather(trials) for trial in share]

    def validate(self, actor: Actor) -> Score:
        completions = np.array([trial.completion for trial in self.trials(actor)])
        return Score(float((completions == 1).mean()), float(completions.mean()))

    def goes_on(self, state: dict[str, Any], total: int, enough: float | None = None) -> bool:
        """Whether a stage with this checkpoint has more to do. It has not once it is good, or has ceased to gain."""
        settings, successes = self.settings, state["score"][0]
        patience = 2 if successes >= settings.solved else 3
        return state["done"] < total and successes < (enough or settings.good_enough) and state["stalls"] < patience

    def checkpoint(self, name: str) -> Checkpoint:
        return Checkpoint(self.folder / f"{name}.pt", self.team)


def is_best(state: dict[str, Any], score: Score) -> bool:
    """Notes a validation in a stage's checkpoint, and says whether none so far has been better."""
    state["stalls"] = 0 if score > state["score"] else state["stalls"] + 1
    state["score"] = max(state["score"], tuple(score))
    return score == state["score"]


def for_worlds(outputs: torch.Tensor, example: Array) -> Array:
    """A network's outputs as the kind of array that `example` is."""
    return outputs.double().cpu().numpy() if isinstance(example, np.ndarray) else outputs
