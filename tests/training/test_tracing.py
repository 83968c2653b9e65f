"""The search for captured hands. The "person" is the shipped policy, filmed in simulation as it lifts the box."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual import geometry
from bimanual.arrays import join
from bimanual.control.nearness import Nearness
from bimanual.control.routes import Routes
from bimanual.files import InputError
from bimanual.policies.bundle import load_bundle
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import run_trials, student
from bimanual.sim_bridge.setups import Setup, trial_setup
from bimanual.sim_bridge.variation import Variation
from bimanual.tasks import metric
from bimanual.tasks.task import load_task
from bimanual.tasks.trajectory import Trajectory
from bimanual.training.pipeline import train
from bimanual.training.problem import Problem
from bimanual.training.settings import TrainingSettings
from bimanual.training.tracing.retarget import Retargeter
from bimanual.training.tracing.squares import Squares
from bimanual.training.tracing.touches import touches_of

SETTINGS = {
    "tracing": {"worlds": 16, "rounds": 2, "attempts": 1, "troupe": 4},
    "augmentation": {"planner_updates": 20},
    "teacher": {"steps": 256, "worlds": 16, "validations": 1},
    "student": {"rounds": 2, "steps_per_round": 1200, "updates_per_round": 300},
    "validation_trials": 2,
}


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


def test_the_fingertips_land_on_the_object_and_the_arms_keep_their_limits(cell, bundle, filmed, tmp_path):
    # A capture is a little off, and jitters.
    noise = np.random.default_rng(0).normal(0.003, 0.002, filmed.fingertips.shape)
    task = load_task(captured(tmp_path, "lift", replace(filmed, fingertips=filmed.fingertips + noise)))
    touches, limits = touches_of(task), bundle.control.limits
    fitted = Retargeter(cell, task.item, bundle.control).fit(touches)
    nearness, parts = Nearness(cell, task.item, 0.05), task.item.part_poses(touches.states)
    gaps = np.array(list(map(nearness.gap, fitted.motors, parts)))
    assert gaps[0] > 0.004 and np.abs(gaps[task.states[:, 2] > 0.02]).max() < 0.002
    assert (np.abs(np.diff(fitted.motors, axis=0)) * 30 < limits.speed).all()
    assert (np.abs(np.diff(fitted.motors, 2, axis=0)) * 30**2 < limits.acceleration).all()
    assert not fitted.squeezes[0].any() and np.abs(fitted.squeezes[-1]).max() > 0.03


def test_a_captured_lift_trains_to_a_policy_that_follows_it_and_no_other(cell, filmed, tmp_path):
    task = load_task(captured(tmp_path, "lift", filmed))
    train([Problem(cell, task, TrainingSettings.model_validate(SETTINGS))], tmp_path / "out", lambda *news: None)
    bundle = load_bundle(tmp_path / "out")
    pilot, setups = bundle.pilot(cell), [trial_setup(task, 1, trial, None) for trial in range(4)]
    trials = run_trials(cell, pilot, student(bundle), setups, 1)
    assert np.mean([trial.completion for trial in trials]) > metric.idle_completion(task, 30) + 0.1
    assert Routes(cell, pilot).approach(join(pilot.arms.home, pilot.plan.hands[0]), geometry.IDENTITY)
    for name, factor in (("near", 1.05), ("far", 1.5)):
        captured(tmp_path, name, Trajectory(filmed.times, filmed.states * [1, 1, factor, 1, 1, 1, 1, 1]))
    risen = bundle.following(tmp_path / "near.yaml").plan.wrists[-1, :, 2] - bundle.plan.wrists[-1, :, 2]
    assert_allclose(risen, 0.05 * task.states[-1, 2], atol=5e-4)
    with pytest.raises(InputError, match="strays from lift"):
        bundle.following(tmp_path / "far.yaml")


def test_banded_least_squares_equals_the_dense_solution():
    rng, squares, rows, misses = np.random.default_rng(0), Squares(6, 3), [], []
    for order in range(3):
        slopes, miss, weights = rng.normal(size=(6, 4, 3)), rng.normal(size=(6 - order, 4)), rng.uniform(size=4)
        squares.add(slopes, miss, weights, order)
        dense = np.diff(np.einsum("tkw,tu->tkuw", slopes, np.eye(6)), order, axis=0)
        rows.append((dense * weights[:, None, None]).reshape(-1, 18))
        misses.append((miss * weights).ravel())
    expected = np.linalg.lstsq(np.vstack(rows), -np.concatenate(misses), rcond=None)[0]
    assert_allclose(squares.step(np.zeros(3)).ravel(), expected, atol=1e-9)
