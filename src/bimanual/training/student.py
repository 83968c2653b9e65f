"""The student: distilled from the teacher by DAgger, on Table 6 alone."""

import logging
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

from bimanual.arrays import Array, clip, flatten, namespace, unflatten
from bimanual.policies import observation
from bimanual.sim_bridge.score import Actor
from bimanual.training.environment import Environment
from bimanual.training.job import Job, for_worlds

_STREAM = 4
_BATCH, _LEARNING_RATE = 512, 1.5e-3
_MIN_INPUT_SPREAD, _MIN_OUTPUT_SPREAD = 0.01, 0.1
_VALIDATED_ROUNDS = 4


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


def distil(job: Job, teacher: Actor) -> tuple[Student, float]:
    """The teacher drives the first round and labels every round; the student drives the others."""
    settings, team = job.settings.student, job.team
    torch.manual_seed(job.seed)
    student = Student(settings.hidden).to(job.simulator.torch_device)
    state = job.load("student") or {"done": 0, "score": -1.0, "features": [], "labels": [], "now": student.state_dict()}
    student.load_state_dict(state["now"])
    if job.goes_on(state, settings.rounds):
        collect = _collector(job, job.environment(_STREAM, state["done"], teacher), teacher, student)
    while job.goes_on(state, settings.rounds):
        shares = team.gather(collect(state["done"] > 0))
        for name, columns in zip(("features", "labels"), zip(*shares, strict=True), strict=True):
            state[name].append(torch.cat(columns))
        loss, weights = team.lead(partial(_learn, job, student, state["features"], state["labels"]))
        student.load_state_dict(weights)
        state["done"] += 1
        figures = {"loss": loss}
        if state["done"] > settings.rounds - _VALIDATED_ROUNDS:
            figures["validation"] = job.validate(lambda episodes: _act(job, student, episodes.observe())[1])
            if figures["validation"] >= state["score"]:
                state.update(score=figures["validation"], best=weights)
        job.save("student", state | {"now": weights})
        job.report("student", state["done"], settings.rounds, figures)
    student.load_state_dict(state["best"])
    return student.cpu(), state["score"]


@torch.no_grad()
def _act(job: Job, student: Student, observations: Array) -> tuple[Array, Array]:
    """The fixed layer's outputs, and the actions."""
    features = observation.relative(observations)
    return features, unflatten(for_worlds(student.from_features(job.tensor(features)), features), 2, 26)


def _collector(
    job: Job, environment: Environment, teacher: Actor, student: Student
) -> Callable[[bool], tuple[torch.Tensor, ...]]:
    """What gathers this process's share of a round's features and labels, given whether the student drives."""
    episodes = environment.episodes

    @environment.captured
    def step(student_drives: Array) -> tuple[Array, Array]:
        advice = clip(teacher(episodes), -1.0, 1.0)
        features, actions = _act(job, student, episodes.observe())
        environment.step(namespace(advice).where(student_drives, actions, advice))
        return features, flatten(advice, 2)

    def collect(student_drives: bool) -> tuple[torch.Tensor, ...]:
        steps = -(-job.team.share(job.settings.student.steps_per_round) // episodes.count)
        driver = environment.device.array(np.array(student_drives))
        rows = [tuple(map(job.tensor, step(driver))) for _ in range(steps)]
        episodes.physics.check()
        return tuple(torch.cat(column).cpu() for column in zip(*rows, strict=True))

    return collect


def _learn(
    job: Job, student: Student, features: list[torch.Tensor], labels: list[torch.Tensor]
) -> tuple[float, dict[str, torch.Tensor]]:
    """Fit to all rounds so far. Returns the loss and a copy of the weights."""
    data = job.tensor(torch.cat(features)), job.tensor(torch.cat(labels))
    if len(features) == 1:
        student.fit_scales(*data)
    loss = _fit(student, *data, job.settings.student.updates_per_round)
    return loss, {name: weights.to("cpu", copy=True) for name, weights in student.state_dict().items()}


def _fit(student: Student, features: torch.Tensor, labels: torch.Tensor, updates: int) -> float:
    optimiser = torch.optim.AdamW(student.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    losses = []
    for _ in range(updates):
        rows = torch.randint(len(features), (_BATCH,), device=features.device)
        loss = nn.functional.smooth_l1_loss(student.from_features(features[rows]), labels[rows], beta=0.1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.detach())
    return torch.stack(losses[-100:]).mean().item()
