"""Training on a captured motion. The "person" is the shipped policy, filmed in simulation as it lifts the box."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual import geometry
from bimanual.planning.guesses import from_a_person
from bimanual.planning.hand_model import HandModel
from bimanual.planning.roles import Surroundings, roles_in
from bimanual.policies.bundle import load_bundle
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import student
from bimanual.sim_bridge.setups import Setup
from bimanual.sim_bridge.variation import Variation
from bimanual.tasks.stages import stages
from bimanual.tasks.task import load_task
from bimanual.tasks.trajectory import Trajectory
from tests.rig.harness import bimanual_json

SETTINGS = """
search: {guesses: 150, candidates: 12, rounds: 6}
augmentation: {goals: 2}
teacher: {steps: 256, worlds: 16, validations: 1}
student: {rounds: 2, steps_per_round: 3000, updates_per_round: 400}
validation_trials: 8
"""


def captured(folder, name, rows):
    (folder / f"{name}.csv").write_text(rows.csv())
    (folder / f"{name}.yaml").write_text(f"object: box\ntrajectory: {name}.csv\n")
    return folder / f"{name}.yaml"


@pytest.fixture(scope="module")
def filmed(cell, bundle):
    episodes, act, frames = Episodes(cell, bundle.pilot(cell), 1, np.random.default_rng(0)), student(bundle), []
    episodes.set_up([Setup(Variation.nominal(1), np.zeros(3), np.inf, np.zeros(6))])
    for _ in range(70):
        episodes.step(act(episodes))
        physics = episodes.physics
        frames.append(
            (physics.states[0], physics.frames[0, :2, :7].copy(), physics.frames[0, 4:, :3].reshape(2, 5, 3).copy())
        )
    return Trajectory(np.arange(60) / 30, *map(np.array, zip(*frames[10:], strict=True)))


def test_guesses_lie_where_the_persons_fingertips_did(cell, filmed, tmp_path):
    task = load_task(captured(tmp_path, "lift", filmed))
    role = roles_in(task, stages(task)[0], task.goal(30), 30)[0][0]
    guesses = from_a_person(
        task, role, Surroundings.of(cell, task.item, True), HandModel(0), 200, np.random.default_rng(0)
    )
    held = geometry.transform(geometry.invert(task.states[-1]), task.fingertips[-1, 0])
    assert len(guesses.tips) > 150
    assert_allclose(guesses.tips.mean(0), held, atol=0.01)


def test_a_lift_that_is_too_quick_is_slowed_and_trains_to_a_policy_that_follows_it(filmed, tmp_path):
    clip = captured(tmp_path, "lift", replace(filmed, times=filmed.times * np.where(filmed.times < 1.9, 0.3, 0.55)))
    (tmp_path / "small.yaml").write_text(SETTINGS)
    trained = bimanual_json("train", clip, "--out", tmp_path / "out", "--settings", tmp_path / "small.yaml")
    report = bimanual_json("score", tmp_path / "out", "--trials", 8)
    assert report["successes"] >= 6 and report["time_scale"] == pytest.approx(trained["time_scale"]["lift"], abs=1e-3)
    assert report["time_scale"] > 1.5
    bundle = load_bundle(tmp_path / "out")
    assert_allclose(bundle.task.original.states, load_task(clip).states, atol=1e-8)
    assert_allclose(bundle.following(clip).plan.wrists, bundle.plan.wrists, atol=1e-5)
