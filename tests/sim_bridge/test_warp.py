"""MuJoCo Warp itself, on the CPU. Only CUDA's graphs are faked."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from mujoco_warp import OverflowType
from numpy.testing import assert_allclose

from bimanual.files import FailureError
from bimanual.sim_bridge import conformance, simulator
from bimanual.sim_bridge.simulator import MUJOCO, Simulator, choose
from bimanual.sim_bridge.variation import Variation
from bimanual.sim_bridge.worlds import Worlds
from bimanual.training.job import Job
from bimanual.training.settings import TrainingSettings, load_settings
from bimanual.training.student import distil
from bimanual.training.teacher import Teacher
from tests.sim_bridge import fake_cuda

WARP = Simulator("warp")
TINY = TrainingSettings(
    teacher={"worlds": 4, "horizon": 4, "steps": 32, "validations": 1},
    student={"rounds": 2, "steps_per_round": 12, "updates_per_round": 2},
    validation_trials=2,
    nearly_good=2,
)


def test_it_conforms(cell, bundle):
    assert [found for found in conformance.check(cell, bundle, WARP) if not found.passed] == []


def test_varied_worlds_move_as_on_the_cpu(cell, pilot, task):
    variation, plan, paths = Variation.draw(np.random.default_rng(0), 4), pilot.plan, {"mujoco": [], "warp": []}
    motors = np.concatenate([pilot.arms.reach(plan.wrists[0]), plan.hands[0]], axis=-1)
    for backend in (MUJOCO, WARP):
        worlds = Worlds(cell, task.item, pilot.control, 4, 90, backend)

        def batch(*rows, device=worlds.device):
            return (device.array(np.stack([row] * 4)) for row in rows)

        worlds.physics.vary(np.arange(4), variation)
        worlds.reset(worlds.device.everyone(4), *batch(motors, task.item.rest, 0.02))
        for step in range(45):
            worlds.step(*batch(plan.wrists[step], plan.hands[step], np.zeros(6)))
            seen = worlds.physics.states, worlds.physics.joints
            paths[backend.name].append([worlds.device.numpy(values).copy() for values in seen])
    cpu, warp = paths["mujoco"], paths["warp"]
    assert_allclose(warp[20][0], cpu[20][0], atol=0.001)
    assert_allclose(warp[20][1], cpu[20][1], atol=0.03)
    assert cpu[-1][0][:, 2].min() > 0.02
    assert_allclose(warp[-1][0][:, :3], cpu[-1][0][:, :3], atol=0.003)
    # Once the box is held, moving its start by 0.1 mm changes these by 0.011 and 0.042 on the CPU alone.
    assert_allclose(warp[-1][0][:, 3:], cpu[-1][0][:, 3:], atol=0.015)
    assert_allclose(warp[-1][1], cpu[-1][1], atol=0.06)


def test_running_out_of_contacts_is_an_error(cell, bundle):
    with pytest.raises(FailureError, match=r"ran out of room.*--contacts 4"):
        list(conformance.check(cell, bundle, replace(WARP, contacts=2)))


def test_an_overflow_that_more_contacts_cannot_mend_does_not_end_training(cell, task):
    physics = WARP.open(cell, task.item, 0.01, 1)
    physics._step = lambda: physics._flags.fill_(int(OverflowType.EPA_HORIZON))
    physics.step(torch.zeros(1, 1, 2, 26), torch.zeros(1, 6))
    physics.check()
    assert not physics.diverged.any()


def test_recorded_steps_learn_exactly_what_plain_ones_do(cell, task, pilot, goals, tmp_path, monkeypatch):
    """The plan is so short that worlds finish and restart inside the recordings."""
    monkeypatch.setattr("bimanual.training.environment._RESTART_EVERY", 2)
    plan = pilot.plan
    short = [replace(plan, goal=plan.goal[:end], wrists=plan.wrists[:end], hands=plan.hands[:end]) for end in (6, 4)]
    courses = [goals.courses[0], replace(goals.courses[0], size=np.array([0.9, 1.0, 1.1]))]

    def learn(folder):
        folder.mkdir()
        job = Job(
            cell,
            task,
            TINY,
            simulator=WARP,
            goals=replace(goals, courses=courses, references=goals.references * 2, plans=short),
            folder=folder,
        )
        teacher = Teacher(job)
        teacher.train()
        weights = [*teacher.actor.parameters(), *distil([teacher])[0].parameters()]
        return torch.nn.utils.parameters_to_vector(weights).detach().numpy()

    plain = learn(tmp_path / "plain")
    fake_cuda.install(monkeypatch)
    assert np.array_equal(learn(tmp_path / "recorded"), plain) and np.isfinite(plain).all()
    assert fake_cuda.Graph.replays > 50


@pytest.mark.parametrize(
    ("asked", "gpu", "name", "device"),
    [
        (None, True, "warp", "cuda:0"),
        (None, False, "mujoco", "cpu"),
        ("mujoco", True, "mujoco", "cpu"),
        ("warp", False, "warp", "cpu"),
    ],
)
def test_a_gpu_picks_warp_and_larger_batches(monkeypatch, asked, gpu, name, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    chosen = choose(asked)
    assert (chosen.name, chosen.torch_device) == (name, device)
    assert (load_settings("default", None, chosen.on_gpu).teacher.worlds > 1000) == (device != "cpu")
    monkeypatch.setattr(simulator, "find_spec", lambda name: None)
    assert choose(None).name == "mujoco"
