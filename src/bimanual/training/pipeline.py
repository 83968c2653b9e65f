"""`bimanual train`: search, teacher, student, bundle. Each stage keeps checkpoints, so a killed run resumes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from bimanual.cell.kinematics import Arms
from bimanual.cell.urdf import JOINT_NAMES, MOTOR_NAMES
from bimanual.files import replacing
from bimanual.policies import bundle, observation
from bimanual.policies.pilot import Pilot
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.score import blind
from bimanual.sim_bridge.sensing import POSE_RATE_HZ
from bimanual.sim_bridge.simulator import Simulator
from bimanual.training.checkpoints import claimed
from bimanual.training.job import Job, Problem, Report
from bimanual.training.search import search
from bimanual.training.student import Student, distil
from bimanual.training.teacher import train_teacher
from bimanual.training.team import Team, joined

METRICS = "metrics"
Show = Callable[[str, float, str], None]
"""Takes the stage, the share of it that is done, and a line of detail."""


def train(problem: Problem, out: Path, show: Show) -> dict[str, float] | None:
    """Returns the validation completions, or under torchrun nothing on all but the first process."""
    with joined(problem.simulator, partial(_train, problem, out, None)) as (team, simulator):
        return _train(problem, out, show, team, simulator)


def _train(problem: Problem, out: Path, show: Show | None, team: Team, simulator: Simulator) -> dict[str, float] | None:
    # The networks are small, and torch's idle threads would spin on the cores that physics needs.
    torch.set_num_threads(1)
    problem = replace(problem, team=team, simulator=simulator)
    with ExitStack() as stack:
        work = team.lead(lambda: stack.enter_context(claimed(out, problem)))
        if team.leads and show:
            problem = replace(problem, report=stack.enter_context(_reporter(out / METRICS, show)))
        pilot = Pilot(problem.task.item, _plan(problem, work), problem.settings.control, Arms(problem.cell))
        job = Job(**vars(problem), pilot=pilot, folder=work)
        teacher, teacher_score = train_teacher(job)
        student, student_score = distil(job, teacher)
        scores = {"plan": job.validate(blind), "teacher": teacher_score, "student": student_score}
        if not team.leads:
            return None
        _save(job, student, scores, out)
    return scores


@contextmanager
def _reporter(folder: Path, show: Show) -> Iterator[Report]:
    with SummaryWriter(folder, flush_secs=5) as board:

        def report(stage: str, done: int, total: int, figures: dict[str, float]) -> None:
            for name, value in figures.items():
                board.add_scalar(f"{stage}/{name}", value, done)
            show(stage, done / total, ", ".join(f"{name} {value:.3g}" for name, value in figures.items()))

        yield report


def _plan(problem: Problem, work: Path) -> Plan:
    path = work / bundle.PLAN
    if not problem.team.lead(path.exists):
        found = search(problem, work)
        if problem.team.leads:
            with replacing(path) as scratch:
                scratch.write_bytes(bundle.plan_bytes(found))
    return problem.team.lead(lambda: bundle.read_plan(path, problem.task, problem.settings.control))


def _save(job: Job, student: Student, scores: dict[str, float], out: Path) -> None:
    example = _observations(job)
    with torch.no_grad():
        known_action = student(torch.from_numpy(example[:1]).float())[0].tolist()
    packages = ["bimanual", "mujoco-core", "torch", "rsl-rl-lib"] + ["mujoco-warp"] * (job.simulator.name == "warp")
    manifest = bundle.Manifest(
        version=bundle.BUNDLE_VERSION,
        task=job.task.name,
        control=job.settings.control,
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
    bundle.save_bundle(out, manifest, job.task, job.pilot.plan, student.to_onnx(example))
    bundle.load_bundle(out.resolve()).network()


def _observations(job: Job) -> np.ndarray:
    """Two observations from along the plan, in which no two blocks are alike."""
    pilot, rng = job.pilot, np.random.default_rng(0)
    start, time = pilot.plan.goal[[0, 0], :7], np.array([0.2, 0.8]) * pilot.plan.duration
    joints = np.concatenate([pilot.arms.reach(pilot.planned(start, time)), rng.uniform(0, 0.3, (2, 2, 24))], axis=-1)
    return pilot.observe(start, time, joints, pilot.goal(start, time), time)
