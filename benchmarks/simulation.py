"""How fast the back ends step whole training environments, and what training in them gives."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import SEED, Figures, stock
from benchmarks.trials import evaluate
from bimanual.cell.config import load_cell
from bimanual.policies.bundle import load_bundle
from bimanual.policies.course import Course
from bimanual.sim_bridge.score import run_trials, student
from bimanual.sim_bridge.setups import trial_setup
from bimanual.sim_bridge.simulator import MUJOCO, Simulator, choose
from bimanual.sim_bridge.worlds import SCORING_HZ, TRAINING_HZ
from bimanual.tasks.task import load_task
from bimanual.training.goal_set import GoalSet
from bimanual.training.job import Job
from bimanual.training.settings import load_settings
from bimanual.training.teacher import Teacher
from bimanual.training.team import Team, joined
from tests.rig import REFERENCE_DATA
from tests.rig.harness import bimanual_json


def simulator(folder: Path) -> Figures:
    figures: Figures = {"ours": _rate(MUJOCO, folder)}
    if REFERENCE_DATA.is_dir():
        figures["stock_menagerie"] = stock.rates(load_cell(), load_bundle("box").pilot(load_cell()), 32)
    return figures


def training(folder: Path) -> Figures:
    return _train("mujoco", folder)


def gpu(folder: Path) -> Figures:
    """The rate comes first, and compiles the kernels that training then finds in Warp's cache."""
    backend = choose(None)
    if not backend.on_gpu:
        return {"not measured": "this needs an NVIDIA GPU and the warp extra"}
    return {"control_steps_a_second": _rate(backend, folder), **_train("warp", folder)}


def _rate(backend: Simulator, folder: Path) -> int:
    """Steps as the teacher takes them, but for its networks: action path, physics, resets, observation and reward."""
    with joined(backend, partial(_members_rate, folder)) as (team, backend):
        return _members_rate(folder, team, backend)


def _members_rate(folder: Path, team: Team, backend: Simulator) -> int:
    torch.set_num_threads(1)
    cell, bundle, settings = load_cell(), load_bundle("box"), load_settings("default", None, backend.on_gpu)
    category = bundle.manifest.categories[0]
    goals = GoalSet.of(category, [Course.of(load_task("box"), category, 0)], bundle.control.rate_hz)
    teacher = Teacher(Job(cell, bundle.task, settings, SEED, backend, team, goals=goals, folder=folder))
    environment, step = teacher.environment, teacher.step
    view, device = teacher.view(environment.episodes), environment.device
    draws, shape = environment.episodes.draws, (environment.episodes.count, teacher.outputs)
    for steps in (3, bundle.plan.steps):  # the first few record the graph
        team.gather(None)
        began = time.perf_counter()
        for _ in range(steps):
            view, rewards, *_ = step(view.seen, draws.normal(0, settings.teacher.noise, shape))
        environment.episodes.physics.check()
        assert np.isfinite(device.numpy(rewards)).all()
    return round(sum(team.gather(len(rewards))) * steps / (time.perf_counter() - began))


def _train(backend: str, folder: Path) -> Figures:
    began = time.monotonic()
    result = bimanual_json("train", "box", "--backend", backend, "--out", folder / "box", timeout=3600)
    return {
        "minutes": round((time.monotonic() - began) / 60, 1),
        "validation": result["validation_completion"],
        "completion_by_physics_hz": _by_timestep(folder / "box"),
        "graph": evaluate(folder / "run", "--policy", folder / "box"),
    }


def _by_timestep(policy: Path | str) -> dict[float, float]:
    """100 batched trials, half of them nudged, at training's step, `score`'s and the cell's."""
    cell, bundle, figures = load_cell(), load_bundle(policy), {}
    setups = [trial_setup(bundle.task, SEED, index, "nudge" if index % 2 else None) for index in range(100)]
    for rate in (TRAINING_HZ, SCORING_HZ, 500.0):
        trials = run_trials(cell, bundle.pilot(cell), student(bundle), setups, SEED, rate)
        figures[rate] = round(float(np.mean([trial.completion for trial in trials])), 4)
    return figures
