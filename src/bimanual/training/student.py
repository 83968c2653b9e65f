"""The student: distilled from the teacher by DAgger, on Table 6 alone."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from bimanual.arrays import Array, clip, flatten, namespace, unflatten
from bimanual.policies import observation
from bimanual.sim_bridge.score import Actor
from bimanual.training.fitting import fit
from bimanual.training.job import UNSTARTED, Job, Score, for_worlds, is_best
from bimanual.training.teacher import Teacher

_BATCH, _LEARNING_RATE = 512, 1.5e-3
_MIN_INPUT_SPREAD, _MIN_OUTPUT_SPREAD = 0.01, 0.1
_FIRST_VALIDATED_ROUND, _LAST_ROUND_BEGINS = 2, 0.95
"""The second is a fraction of the run's time."""
_NEAR = 0.005
"""A student this near its teachers' validation successes has learnt what they have to teach."""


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


def distil(teachers: list[Teacher]) -> tuple[Student, list[Score]]:
    """The teachers drive the first round and label every round; the student drives the others.

    Returns it with its validation on each teacher's task.
    """
    jobs = [teacher.job for teacher in teachers]
    job, settings, checkpoint = jobs[0], jobs[0].settings.student, jobs[0].checkpoint("student")
    torch.manual_seed(job.seed)
    student = Student(settings.hidden).to(job.simulator.torch_device)
    state = checkpoint.load() or UNSTARTED | {"features": [], "labels": [], "now": student.state_dict()}
    student.load_state_dict(state["now"])
    taught = np.mean([teacher.score for teacher in teachers], axis=0)

    def goes_on() -> bool:
        matched = state["score"][0] >= taught[0] - _NEAR and state["score"][1] >= taught[1] - _NEAR
        return "best" not in state or (
            not matched and job.goes_on(state, settings.rounds) and job.has_time(_LAST_ROUND_BEGINS)
        )

    collectors = [_collector(teacher, student) for teacher in teachers if goes_on()]
    while goes_on():
        shares = [share for collect in collectors for share in job.team.gather(collect(state["done"] > 0))]
        for name, columns in zip(("features", "labels"), zip(*shares, strict=True), strict=True):
            state[name].append(torch.cat(columns))
        loss, weights = job.team.lead(partial(_learn, jobs, student, state["features"], state["labels"]))
        student.load_state_dict(weights)
        state["done"] += 1
        figures = {"loss": loss}
        if state["done"] >= min(_FIRST_VALIDATED_ROUND, settings.rounds) or not job.has_time(_LAST_ROUND_BEGINS):
            scores = [tuple(each.validate(as_actor(each, student))) for each in jobs]
            mean = Score(*np.mean(scores, axis=0).tolist())
            figures |= {"successes": mean.success_rate, "completion": mean.completion_rate}
            if is_best(state, mean):
                state.update(scores=scores, best=weights)
        checkpoint.save(state | {"now": weights})
        job.report("student", state["done"], settings.rounds, figures)
    student.load_state_dict(state["best"])
    return student, [Score(*score) for score in state["scores"]]


def as_actor(job: Job, student: Student) -> Actor:
    return lambda episodes: _act(job, student, episodes.observe())[1]


@torch.no_grad()
def _act(job: Job, student: Student, observations: Array) -> tuple[Array, Array]:
    """The fixed layer's outputs, and the actions."""
    features = observation.relative(observations)
    return features, unflatten(for_worlds(student.from_features(job.tensor(features)), features), 2, 26)


def _collector(teacher: Teacher, student: Student) -> Callable[[bool], tuple[torch.Tensor, ...]]:
    """What gathers this process's share of a round's features and labels, given whether the student drives."""
    job, environment, episodes = teacher.job, teacher.environment, teacher.environment.episodes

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
    jobs: list[Job], student: Student, features: list[torch.Tensor], labels: list[torch.Tensor]
) -> tuple[float, dict[str, torch.Tensor]]:
    """Fit to all rounds so far. Returns the loss and a copy of the weights."""
    inputs, outputs = jobs[0].tensor(torch.cat(features)), jobs[0].tensor(torch.cat(labels))
    if len(features) == 1:
        student.fit_scales(inputs, outputs)

    def loss() -> torch.Tensor:
        rows = torch.randint(len(inputs), (_BATCH,), device=inputs.device)
        return nn.functional.smooth_l1_loss(student.from_features(inputs[rows]), outputs[rows], beta=0.1)

    final = fit(student, loss, len(jobs) * jobs[0].settings.student.updates_per_round, _LEARNING_RATE)
    return final, {name: weights.to("cpu", copy=True) for name, weights in student.state_dict().items()}
