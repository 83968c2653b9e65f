"""`bimanual train`: search, teachers, student, bundle. Each keeps checkpoints, so a killed run resumes."""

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
from bimanual.sim_bridge.score import Actor, blind
from bimanual.sim_bridge.sensing import POSE_RATE_HZ
from bimanual.sim_bridge.simulator import Simulator
from bimanual.training.augmentation import run_loop
from bimanual.training.checkpoints import claimed
from bimanual.training.export import to_onnx
from bimanual.training.goal_set import GoalSet
from bimanual.training.job import Job, Score
from bimanual.training.planner import Transformer
from bimanual.training.problem import Problem
from bimanual.training.search import SearchError, search
from bimanual.training.student import Student, as_actor, distil
from bimanual.training.teacher import Teacher
from bimanual.training.team import Team, joined
from bimanual.training.variants import courses_near

METRICS = "metrics"
_SEARCH_ENDS, _TEACHERS_END = 0.5, 0.78
"""At the latest, as fractions of the run's time."""
Show = Callable[[str, float, str], None]
"""Takes the stage, the share of it that is done, and a line of detail."""


@dataclass(frozen=True)
class Outcome:
    scores: dict[str, dict[str, Score]]
    """For each task, the validations of the student, its teacher, and its plan replayed open loop."""
    time_scales: dict[str, float]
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
        jobs = [_job(problem, number, len(problems), work) for number, problem in enumerate(problems)]
        if jobs[0].settings.augmentation.planner:
            network, teachers = run_loop(jobs, _TEACHERS_END)
        else:
            network, teachers = None, [Teacher(job) for job in jobs]
        for number, teacher in enumerate(teachers):
            teacher.train(time_until=teacher.job.deadline(_TEACHERS_END, len(teachers) - number))
        student, learnt = distil(teachers)
        scores = {
            job.task.name: {"student": pupil, "teacher": teacher.score, "plan": job.validate(blind)}
            for job, teacher, pupil in zip(jobs, teachers, learnt, strict=True)
        }
        weak = [job for job, score in zip(jobs, learnt, strict=True) if score.success_rate < job.settings.solved]
        unsolved = [how_it_fails(job, as_actor(job, student)) for job in weak]
        if not team.leads:
            return None
        _save(jobs, network, student.cpu(), scores, out)
    return Outcome(scores, {job.task.name: job.goals.courses[0].task.time_scale for job in jobs}, unsolved)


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


def _job(problem: Problem, number: int, count: int, work: Path) -> Job:
    """Searches for the grasps of the task with this number among `count`."""
    try:
        category = search(problem, work, problem.deadline(_SEARCH_ENDS, count - number))
    except SearchError as error:
        raise SearchError(f"{problem.task.name}: {error}") from None
    goals = GoalSet.of(category, courses_near(problem, category, number), problem.settings.control.rate_hz)
    return Job(**vars(problem), goals=goals, folder=work)


def how_it_fails(job: Job, actor: Actor) -> str:
    failed = [trial for trial in job.trials(actor) if trial.completion < 1]
    played = job.goals.courses[0].task
    second = played.original_time(float(np.median([trial.completion for trial in failed])) * played.duration)
    reason = Counter(trial.stop_reason.partition(":")[0] for trial in failed).most_common(1)[0][0]
    counts = f"{len(failed)} of {job.settings.validation_trials}"
    return f"{job.task.name} is not solved: {counts} trials fail, typically at {second:.1f} s ({reason})."


def _save(
    jobs: list[Job],
    network: Transformer | None,
    student: Student,
    scores: dict[str, dict[str, Score]],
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
        categories=tuple(each.goals.category for each in jobs),
        has_planner=network is not None,
        timing=bundle.timing_of(job.goals.courses[0].task),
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
            "validation": {
                task: {actor: score._asdict() for actor, score in own.items()} for task, own in scores.items()
            },
        },
    )
    models = {bundle.NETWORK: to_onnx(student, example, "observation", "action")}
    if network:
        steps = planner.inputs(job.goals.courses[0], job.goals.category, control.rate_hz)[: 2 * observation.WINDOW]
        models[bundle.PLANNER] = to_onnx(network, steps.reshape(2, observation.WINDOW, -1), "steps", "wrists")
    bundle.save_bundle(out, manifest, [job.task for job in jobs], job.pilot.plan, models)
    saved = bundle.load_bundle(out.resolve())
    saved.network()
    if network:
        saved.planner()


def _observations(job: Job) -> np.ndarray:
    """Two observations from along the plan, in which no two blocks are alike."""
    pilot, rng = job.pilot, np.random.default_rng(0)
    start, time = pilot.plan.goal[[0, 0], :7], np.array([0.2, 0.8]) * pilot.plan.duration
    joints = np.concatenate([pilot.arms.reach(pilot.planned(start, time)), rng.uniform(0, 0.3, (2, 2, 24))], axis=-1)
    return pilot.observe(start, time, joints, pilot.goal(start, time), time)
