"""Real training, on a task and settings small enough for a test."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bimanual.policies.bundle import load_bundle
from bimanual.training.job import Job, Problem
from bimanual.training.search import SearchError, search
from bimanual.training.settings import PRESETS, SearchSettings, TrainingSettings, load_settings
from bimanual.training.teacher import Teacher
from tests.rig.harness import Command, bimanual, bimanual_json, wait_for
from tests.tasks.test_task import task_from

TASK = "object: box\nkeyposes: [{t: 1}, {t: 2, position: [0, 0, 0.1]}, {t: 2.5}]\n"
SETTINGS = """
search: {candidates: 20, copies: 2, proposal_rounds: 8, rounds: 12}
teacher: {steps: 20000, worlds: 32, validations: 4}
student: {rounds: 4, steps_per_round: 3000, updates_per_round: 800}
validation_trials: 8
"""


def test_a_killed_run_resumes_on_two_processes_to_a_bundle_that_lifts(tmp_path):
    (tmp_path / "lift.yaml").write_text(TASK)
    (tmp_path / "small.yaml").write_text(SETTINGS)
    out = tmp_path / "my bundle"
    arguments = "train", tmp_path / "lift.yaml", "--out", out, "--settings", tmp_path / "small.yaml"
    with Command(*arguments) as first:
        wait_for((out / "checkpoints/teacher.pt").exists, "a checkpoint")
        first.process.kill()
    plan = (out / "checkpoints/plan.npz").read_bytes()
    other = bimanual(*arguments, "--seed", 1)
    assert other.returncode == 2 and "another seed" in other.stderr
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m bimanual"
    command = [sys.executable, *launcher.split(), *map(str, arguments), "--json"]
    team = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert team.returncode == 0, team.stderr
    assert json.loads(team.stdout)["validation_completion"]["student"] > 0.8
    scalars = EventAccumulator(str(out / "metrics")).Reload().Tags()["scalars"]
    assert {"search/cost", "teacher/reward", "teacher/validation", "student/loss"} <= set(scalars)
    assert load_bundle(out).manifest.training["processes"] == 2
    assert (out / "plan.npz").read_bytes() == plan
    assert {path.suffix for path in out.glob("*.*")} == {".json", ".onnx", ".npz", ".yaml", ".urdf"}
    assert load_bundle(out).manifest.task == "lift"
    report = bimanual_json("score", out, "--trials", 16)
    assert report["completion_rate"] > report["idle_completion_rate"] + 0.05
    again = bimanual(*arguments)
    assert again.returncode == 2 and "not empty" in again.stderr


def test_the_paper_preset_is_table_7_and_learns(cell, task, pilot, tmp_path):
    (tmp_path / "few.yaml").write_text("teacher: {worlds: 4}")
    settings = load_settings("paper", tmp_path / "few.yaml")
    assert settings.teacher == PRESETS["paper"].teacher.model_copy(update={"worlds": 4})
    job = Job(cell, task, settings, pilot=pilot, folder=tmp_path)
    teacher = Teacher(job)
    assert [layer.out_features for layer in list(teacher.actor.mlp)[::2]] == [1024, 1024, 512, 256, 52]
    environment = job.environment(0, 0, teacher)
    teacher.improve(environment, teacher.stepper(environment))
    weights = teacher.actor.mlp[-1].weight.detach().numpy()
    assert np.isfinite(weights).all() and weights.any()


@pytest.mark.parametrize(
    ("keyposes", "message"),
    [
        ("[{t: 2}]", "never moves"),
        ("[{t: 2, position: [0, 0, 0.1]}]", "before the hands can take hold"),
        ("[{t: 1}, {t: 9, position: [0.95, 0, 0.1]}]", "From 1 to 9 s.*reach"),
    ],
)
def test_search_says_why_it_fails(tmp_path, cell, keyposes, message):
    task = task_from(tmp_path, f"object: box\nkeyposes: {keyposes}")
    with pytest.raises(SearchError, match=message):
        search(Problem(cell, task, TrainingSettings(search=SearchSettings(candidates=4))), tmp_path)
