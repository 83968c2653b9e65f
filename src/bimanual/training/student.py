"""The student: distilled from the teacher by DAgger, on Table 6 alone."""

import copy
import logging
import warnings
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

from bimanual.policies import observation
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import Actor
from bimanual.training.job import Job

_STREAM = 4
_BATCH, _LEARNING_RATE = 512, 1.5e-3
_MIN_INPUT_SPREAD, _MIN_OUTPUT_SPREAD = 0.01, 0.1
_VALIDATED_ROUNDS = 3


class Student(nn.Module):
    """Table 6 to an action: the fixed relative layer, a normalisation, and a perceptron."""

    def __init__(self, hidden: tuple[int, ...]) -> None:
        super().__init__()
        sample = np.ones((1, observation.SIZE))
        sizes = [observation.relative(sample).shape[-1], *hidden]
        layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.SiLU())]
        self.layers = nn.Sequential(*layers, nn.Linear(sizes[-1], 52))
        self.input_scale = nn.Buffer(torch.ones(2, sizes[0]))
        self.output_scale = nn.Buffer(torch.ones(2, 52))

    def fit_scales(self, features: torch.Tensor, actions: torch.Tensor) -> None:
        self.input_scale[:] = torch.stack([features.mean(0), features.std(0).clamp(min=_MIN_INPUT_SPREAD)])
        self.output_scale[:] = torch.stack([actions.mean(0), actions.std(0).clamp(min=_MIN_OUTPUT_SPREAD)])

    def from_features(self, features: torch.Tensor) -> torch.Tensor:
        normalised = ((features - self.input_scale[0]) / self.input_scale[1]).clamp(-8, 8)
        return self.output_scale[0] + self.output_scale[1] * self.layers(normalised)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.from_features(observation.relative(observations))

    @torch.no_grad()
    def act(self, features: torch.Tensor) -> np.ndarray:
        return self.from_features(features).double().numpy().reshape(-1, 2, 26)

    def actor(self, episodes: Episodes) -> np.ndarray:
        return self.act(_features(episodes))

    def to_onnx(self, example: np.ndarray) -> bytes:
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                self.eval(),
                (torch.from_numpy(example).float(),),
                input_names=["observation"],
                output_names=["action"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
        assert program is not None
        model = program.model_proto
        # The exporter notes a stack trace, with this machine's paths, on everything.
        graph: Any = model.graph
        for entry in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            del entry.metadata_props[:]
        return model.SerializeToString()


def _features(episodes: Episodes) -> torch.Tensor:
    return torch.from_numpy(observation.relative(episodes.observe())).float()


def distil(job: Job, teacher: Actor) -> tuple[Student, float]:
    """The teacher drives the first round and labels every round; the student drives the others."""
    settings = job.settings.student
    torch.manual_seed(job.seed)
    student = Student(settings.hidden)
    state = job.load("student") or {"done": 0, "score": -1.0, "features": [], "labels": [], "now": student.state_dict()}
    student.load_state_dict(state["now"])
    environment = job.environment(_STREAM, state["done"], teacher) if state["done"] < settings.rounds else None
    while environment and state["done"] < settings.rounds:
        episodes, features, labels = environment.episodes, [], []
        for _ in range(-(-settings.steps_per_round // episodes.count)):
            advice = np.clip(teacher(episodes), -1, 1)
            features.append(_features(episodes))
            labels.append(torch.from_numpy(advice).float().flatten(1))
            environment.recycle(*environment.step(student.act(features[-1]) if state["done"] else advice)[1:])
        state["features"].append(torch.cat(features))
        state["labels"].append(torch.cat(labels))
        if not state["done"]:
            student.fit_scales(state["features"][0], state["labels"][0])
        loss = _fit(student, torch.cat(state["features"]), torch.cat(state["labels"]), settings.updates_per_round)
        state["done"] += 1
        if (
            state["done"] > settings.rounds - _VALIDATED_ROUNDS
            and (score := job.validate(student.actor)) >= state["score"]
        ):
            state.update(score=score, best=copy.deepcopy(student.state_dict()))
        job.save("student", state | {"now": student.state_dict()})
        best = f", best validation {state['score']:.1%}" if "best" in state else ""
        job.report("student", state["done"] / settings.rounds, f"loss {loss:.4f}{best}")
    student.load_state_dict(state["best"])
    return student, state["score"]


def _fit(student: Student, features: torch.Tensor, labels: torch.Tensor, updates: int) -> float:
    optimiser = torch.optim.AdamW(student.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    losses = []
    for _ in range(updates):
        rows = torch.randint(len(features), (_BATCH,))
        loss = nn.functional.smooth_l1_loss(student.from_features(features[rows]), labels[rows], beta=0.1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return float(np.mean(losses[-100:]))
