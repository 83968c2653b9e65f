"""`bimanual train`: search, teacher, student, bundle. Each stage keeps checkpoints, so a killed run resumes."""

import fcntl
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.cell.urdf import JOINT_NAMES, MOTOR_NAMES
from bimanual.files import InputError, make_folder, replacing
from bimanual.policies import bundle, observation
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.score import blind
from bimanual.sim_bridge.sensing import POSE_RATE_HZ
from bimanual.tasks.task import Task
from bimanual.training.job import Job
from bimanual.training.search import search
from bimanual.training.settings import TrainingSettings
from bimanual.training.student import distil
from bimanual.training.teacher import train_teacher

CHECKPOINTS = "checkpoints"


def train(
    cell: Cell, task: Task, settings: TrainingSettings, seed: int, out: Path, report: Callable[[str, float, str], None]
) -> bundle.Bundle:
    job_description = {
        "task": task.file.model_dump(mode="json", exclude={"object"}),
        "object": task.item.urdf.hex(),
        "cell": cell.model_dump(mode="json"),
        "settings": settings.model_dump(mode="json"),
        "seed": seed,
    }
    with _checkpoints(out, job_description) as work:
        # The networks are small, and torch's idle threads would spin on the cores that physics needs.
        torch.set_num_threads(1)
        if not (work / bundle.PLAN).exists():
            plan = search(cell, task, settings.control, settings.search, seed, lambda *news: report("search", *news))
            with replacing(work / bundle.PLAN) as scratch:
                scratch.write_bytes(bundle.plan_bytes(plan))
        plan = bundle.read_plan(work / bundle.PLAN, task, settings.control)
        job = Job(cell, task, Pilot(task.item, plan, settings.control, Arms(cell)), settings, seed, work, report)
        teacher, teacher_score = train_teacher(job)
        student, student_score = distil(job, teacher)
        example = _observations(job)
        with torch.no_grad():
            known_action = student(torch.from_numpy(example[:1]).float())[0].tolist()
        manifest = bundle.Manifest(
            version=bundle.BUNDLE_VERSION,
            task=task.name,
            control=settings.control,
            joints=JOINT_NAMES,
            motors=MOTOR_NAMES,
            observation=tuple(observation.LAYOUT.items()),
            known_observation=tuple(example[0]),
            known_action=known_action,
            pose_rate_hz=POSE_RATE_HZ,
            training={
                "seed": seed,
                "backend": "mujoco",
                "versions": {name: version(name) for name in ("bimanual", "mujoco-core", "torch", "rsl-rl-lib")},
                "settings": settings.model_dump(mode="json", exclude={"control"}),
                "validation_completion": {
                    "plan": job.validate(blind),
                    "teacher": teacher_score,
                    "student": student_score,
                },
            },
        )
        bundle.save_bundle(out, manifest, task, plan, student.to_onnx(example))
        trained = bundle.load_bundle(out.resolve())
        trained.network()
    return trained


@contextmanager
def _checkpoints(out: Path, job: dict[str, Any]) -> Iterator[Path]:
    """The folder for them, if `out` is new or holds an unfinished run of this very job. It goes once that is done."""
    work = out / CHECKPOINTS
    record = work / "job.json"
    if out.is_dir() and not record.exists() and any(path.is_file() for path in out.rglob("*")):
        raise InputError(f"{out} is not empty, and training would overwrite what is in it. Choose another --out.")
    make_folder(work)
    with record.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{out}: another `bimanual train` is writing here. Choose another --out.") from None
        if not (work / bundle.PLAN).exists():  # nothing is lost if the job has changed
            record.write_text(json.dumps(job))
        started = json.loads(record.read_text())
        if changed := [key for key in job if job[key] != started.get(key)]:
            raise InputError(f"{out} holds an unfinished run with another {changed[0]}. Choose another --out.")
        yield work
        shutil.rmtree(work)


def _observations(job: Job) -> np.ndarray:
    """Two observations from along the plan, in which no two blocks are alike."""
    pilot, rng = job.pilot, np.random.default_rng(0)
    start, time = pilot.plan.goal[[0, 0], :7], np.array([0.2, 0.8]) * pilot.plan.duration
    joints = np.concatenate([pilot.arms.reach(pilot.planned(start, time)), rng.uniform(0, 0.3, (2, 2, 24))], axis=-1)
    return pilot.observe(start, time, joints, pilot.goal(start, time), time)
