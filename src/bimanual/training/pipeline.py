"""`bimanual train`: search, planner, teachers, student, bundle. Each keeps checkpoints, so a killed run resumes."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from bimanual.cell.urdf import JOINT_NAMES, MOTOR_NAMES
from bimanual.policies import bundle, observation, planner
from bimanual.policies.course import Category
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.score import Actor, blind
from bimanual.sim_bridge.sensing import POSE_RATE_HZ
from bimanual.sim_bridge.simulator import Simulator
from bimanual.training.assembly import Solution
from bimanual.training.augmentation import run_loop
from bimanual.training.checkpoints import claimed
from bimanual.training.export import to_onnx
from bimanual.training.job import Job
from bimanual.training.planner import Transformer
from bimanual.training.problem import Problem
from bimanual.training.search import SearchError, search
from bimanual.training.student import Student, as_actor, distil
from bimanual.training.team import Team, joined
from bimanual.training.tracing.search import trace

METRICS = "metrics"
Show = Callable[[str, float, str], None]
"""Takes the stage, the share of it that is done, and a line of detail."""


@dataclass(frozen=True)
class Outcome:
    scores: dict[str, dict[str, float]]
    """For each task, the validation completions of its plan replayed blind, its teacher and the student."""
    unsolved: list[str]
    """When and why the student fails, for each task that it has not learnt."""


def train(problems: list[Problem], out: Path, show: Show) -> Outcome | None:
    """One policy for problems that differ only in their task. Under torchrun, one process has an outcome."""
    with joined(problems[0].simulator, partial(_train, problems, out, None)) as (team, simulator):
        return _train(problems, out, show, team, simulator)


def _train(problems: list[Problem], out: Path, show: Show | None, team: Team, simulator: Simulator) -> Outcome | None:
    # The networks are small, and torch's idle threads would spin on the cores that physics needs.
    torch.set_num_threads(1)
    problems = [replace(problem, team=team, simulator=simulator) for problem in problems]
    with ExitStack() as stack:
        work = team.lead(lambda: stack.enter_context(claimed(out, problems)))
        if team.leads and show:
            report = stack.enter_context(_reporter(out / METRICS, show))
            problems = [
                replace(each, report=partial(report, each.task.name * (len(problems) > 1))) for each in problems
            ]
        solved = [_search(problem, work) for problem in problems]
        network, teachers = run_loop(problems, solved, work)
        for teacher in teachers:
            teacher.train()
        jobs = [teacher.job for teacher in teachers]
        student, learnt = distil(teachers)
        scores = {
            job.task.name: {"plan": job.validate(blind), "teacher": teacher.score, "student": pupil}
            for job, teacher, pupil in zip(jobs, teachers, learnt, strict=True)
        }
        weak = [job for job, score in zip(jobs, learnt, strict=True) if score < job.settings.solved]
        unsolved = [how_it_fails(job, as_actor(job, student)) for job in weak]
        if not team.leads:
            return None
        _save(jobs, tuple(category for _, category in solved), network, student.cpu(), scores, out)
    return Outcome(scores, unsolved)


@contextmanager
def _reporter(folder: Path, show: Show) -> Iterator[Callable[..., None]]:
    """A `Report` that first takes the name of the task, if there are several."""
    with SummaryWriter(folder, flush_secs=5) as board:

        def report(task: str, stage: str, done: int, total: int, figures: dict[str, float]) -> None:
            stage = f"{stage} of {task}" if task and stage in ("search", "teacher") else stage
            for name, value in figures.items():
                board.add_scalar(f"{stage}/{name}", value, done)
            show(stage, done / total, ", ".join(f"{name} {value:.3g}" for name, value in figures.items()))

        yield report


def _search(problem: Problem, work: Path) -> tuple[Solution | Plan, Category]:
    if problem.task.fingertips is not None:
        return problem.team.lead(partial(trace, problem, work))
    try:
        return search(problem, work)
    except SearchError as error:
        raise SearchError(f"{problem.task.name}: {error}") from None


def how_it_fails(job: Job, actor: Actor) -> str:
    failed = [trial for trial in job.trials(actor) if trial.completion < 1]
    second = np.median([trial.completion for trial in failed]) * job.task.duration
    reason = Counter(trial.stop_reason for trial in failed).most_common(1)[0][0]
    counts = f"{len(failed)} of {job.settings.validation_trials}"
    return f"{job.task.name} is not solved: {counts} trials fail, typically at {second:.1f} s ({reason})."


def _save(
    jobs: list[Job],
    categories: tuple[Category, ...],
    network: Transformer,
    student: Student,
    scores: dict[str, dict[str, float]],
    out: Path,
) -> None:
    job = jobs[0]
    example, control = _observations(job), job.settings.control
    with torch.no_grad():
        known_action = student(torch.from_numpy(example[:1]).float())[0].tolist()
    packages = ["bimanual", "mujoco-core", "torch", "rsl-rl-lib"] + ["mujoco-warp"] * (job.simulator.name == "warp")
    manifest = bundle.Manifest(
        version=bundle.BUNDLE_VERSION,
        task=job.task.name,
        categories=categories,
        control=control,
        joints=JOINT_NAMES,
        motors=MOTOR_NAMES,
        observation=tuple(observation.LAYOUT.items()),
        known_observation=tuple(example[0]),
        known_action=known_action,
        pose_rate_hz=POSE_RATE_HZ,
        training={
            "seed": job.seed,
            "backend": job.simulator.name,
            "processes": job.team.size,
            "versions": {name: version(name) for name in packages},
            "settings": job.settings.model_dump(mode="json", exclude={"control"}),
            "validation_completion": scores,
        },
    )
    steps = planner.inputs(job.drills.courses[0], control.rate_hz)[: 2 * observation.WINDOW]
    models = {
        bundle.NETWORK: to_onnx(student, example, "observation", "action"),
        bundle.PLANNER: to_onnx(network, steps.reshape(2, observation.WINDOW, -1), "steps", "wrists"),
    }
    bundle.save_bundle(out, manifest, [job.task for job in jobs], job.pilot.plan, models)
    saved = bundle.load_bundle(out.resolve())
    saved.network()
    saved.planner()


def _observations(job: Job) -> np.ndarray:
    """Two observations from along the plan, in which no two blocks are alike."""
    pilot, rng = job.pilot, np.random.default_rng(0)
    start, time = pilot.plan.goal[[0, 0], :7], np.array([0.2, 0.8]) * pilot.plan.duration
    joints = np.concatenate([pilot.arms.reach(pilot.planned(start, time)), rng.uniform(0, 0.3, (2, 2, 24))], axis=-1)
    return pilot.observe(start, time, joints, pilot.goal(start, time), time)
