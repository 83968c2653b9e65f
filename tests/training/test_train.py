"""Real training, on a task and settings small enough for a test."""

import json
import os
import re
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bimanual.policies.bundle import load_bundle
from bimanual.sim_bridge.score import blind
from bimanual.training.job import UNSTARTED, Job, Score, is_best
from bimanual.training.pipeline import how_it_fails
from bimanual.training.problem import Problem
from bimanual.training.search import SearchError, search
from bimanual.training.settings import PRESETS, SearchSettings, TrainingSettings, load_settings
from bimanual.training.teacher import Teacher
from tests.rig.harness import Command, bimanual, bimanual_json, wait_for
from tests.tasks.test_task import task_from

KEYPOSES = "keyposes: [{t: 1}, {t: 2, position: [0, 0, 0.1]}, {t: 2.5}]\n"
SETTINGS = """
search: {guesses: 150, candidates: 12, rounds: 6}
augmentation: {goals: 4, planner: true, planner_updates: 300}
nearly_good: 2
solved: 0
teacher: {steps: 8000, worlds: 32, validations: 2}
student: {rounds: 3, steps_per_round: 2000, updates_per_round: 300}
validation_trials: 4
"""


def test_a_killed_run_of_two_objects_resumes_on_two_processes_to_one_policy_that_lifts_both(tmp_path):
    (tmp_path / "lift.yaml").write_text(f"object: box\n{KEYPOSES}")
    (tmp_path / "bottle.yaml").write_text(f"object: ketchup\n{KEYPOSES}")
    (tmp_path / "small.yaml").write_text(SETTINGS)
    out, tasks = tmp_path / "my bundle", (tmp_path / "lift.yaml", tmp_path / "bottle.yaml")
    arguments = "train", *tasks, "--out", out, "--settings", tmp_path / "small.yaml"
    with Command(*arguments) as first:
        wait_for((out / "checkpoints/teacher_1.pt").exists, "a checkpoint")
        first.process.kill()
    other = bimanual(*arguments, "--seed", 1)
    assert other.returncode == 2 and "another seed" in other.stderr
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m bimanual"
    command = [sys.executable, *launcher.split(), *map(str, arguments), "--json"]
    team = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert team.returncode == 0, team.stderr
    assert set(json.loads(team.stdout)["validation_success"]) == {"lift", "bottle"}
    scalars = EventAccumulator(str(out / "metrics")).Reload().Tags()["scalars"]
    expected = {"search of lift/cost", "planner/successful variants", "teacher of bottle/successes", "student/loss"}
    assert expected <= set(scalars)
    assert load_bundle(out).manifest.training["processes"] == 2
    assert {path.suffix for path in out.glob("*.*")} == {".json", ".onnx", ".npz", ".yaml", ".urdf"}
    again = bimanual(*arguments)
    assert again.returncode == 2 and "not empty" in again.stderr
    for task in tasks:
        task.unlink()
        report = bimanual_json("score", out, "--task", task.stem, "--trials", 8)
        assert report["task"] == task.stem and report["completion_rate"] > report["idle_completion_rate"] + 0.1


def test_the_paper_preset_is_table_7_and_learns(cell, task, goals, tmp_path):
    (tmp_path / "few.yaml").write_text("teacher: {worlds: 4}")
    settings = load_settings("paper", tmp_path / "few.yaml")
    assert settings.teacher == PRESETS["paper"].teacher.model_copy(update={"worlds": 4})
    plan = goals.plans[0]
    goals.plans = [replace(plan, goal=plan.goal[:9], wrists=plan.wrists[:9], hands=plan.hands[:9])]
    teacher = Teacher(Job(cell, task, settings, goals=goals, folder=tmp_path))
    assert [layer.out_features for layer in list(teacher.actor.mlp)[::2]] == [1024, 1024, 512, 256, 52]
    teacher.improve()
    weights = teacher.actor.mlp[-1].weight.detach().numpy()
    assert np.isfinite(weights).all() and weights.any()


@pytest.mark.parametrize(
    ("keyposes", "message"),
    [
        ("[{t: 2}]", "never moves"),
        ("[{t: 2, position: [0, 0, 0.1]}]", "before the hands can take hold"),
        ("[{t: 1}, {t: 9, position: [0.95, 0, 0.1]}]", r"After about \d.\d s.*reach"),
    ],
)
def test_search_says_why_it_fails(tmp_path, cell, keyposes, message):
    task = task_from(tmp_path, f"object: box\nkeyposes: {keyposes}")
    with pytest.raises(SearchError, match=message):
        search(
            Problem(cell, task, TrainingSettings(search=SearchSettings(candidates=4, guesses=30, retime=False))),
            tmp_path,
        )


def test_a_policy_that_fails_is_told_by_its_second_and_its_cause(cell, task, goals, tmp_path):
    job = Job(cell, task, TrainingSettings(validation_trials=2), goals=goals, folder=tmp_path)
    message = how_it_fails(job, lambda episodes: blind(episodes) + np.outer([-1, 1], np.eye(26)[1]))
    assert re.fullmatch(
        r"box is not solved: 2 of 2 trials fail, typically at \d\.\d s \(.* out of tolerance\)\.", message
    )


def test_successes_outrank_completion():
    state = dict(UNSTARTED)
    assert [is_best(state, Score(*each)) for each in [(0.0, 0.92), (0.1, 0.5), (0.0, 0.99), (0.1, 0.6)]] == [1, 1, 0, 1]


def test_a_run_out_of_time_keeps_its_policy_and_fails_if_that_finishes_no_trial(tmp_path):
    """The robots may not move at a useful speed, so the goal leaves them behind, but only near its end."""
    rows = ("t,z", "0,0", *(f"{7 + k / 10},{k / 100}" for k in range(11)))
    (tmp_path / "late.csv").write_text("\n".join(rows))
    (tmp_path / "late.yaml").write_text("object: box\ntrajectory: late.csv\n")
    (tmp_path / "slow.yaml").write_text(
        "search: {guesses: 100, candidates: 4}\naugmentation: {goals: 0}\nteacher: {worlds: 8}\nvalidation_trials: 4\n"
        "student: {steps_per_round: 500, updates_per_round: 50}\ncontrol: {limits: {arm_acceleration: 0.02}}\n"
    )
    options = "--out", tmp_path / "out", "--settings", tmp_path / "slow.yaml", "--json", "--minutes"
    assert bimanual("train", tmp_path / "late.yaml", *options, 0).returncode == 2
    result = bimanual("train", tmp_path / "late.yaml", *options, 0.01)
    figures = json.loads(result.stdout)
    assert result.returncode == 1 and "4 of 4 trials fail" in result.stderr
    assert (
        figures["validation_success"]["late"]["student"]
        == 0
        < figures["validation_completion"]["late"]["student"] - 0.7
    )
    assert load_bundle(tmp_path / "out").network()


def test_two_tasks_of_one_name_are_refused(tmp_path):
    result = bimanual("train", "box", "box", "--out", tmp_path)
    assert result.returncode == 2 and "same name" in result.stderr
