import numpy as np
import pytest

from bimanual.sim_bridge import conformance
from bimanual.sim_bridge.mujoco_backend import MujocoBackend
from bimanual.sim_bridge.scene import build_scene
from bimanual.sim_bridge.simulator import MUJOCO
from tests.rig.harness import bimanual_json


def test_mujoco_conforms():
    assert bimanual_json("backend", "check", "mujoco")["passed"]


@pytest.mark.parametrize(
    ("name", "broken", "experiment"),
    [
        ("frames", lambda real: property(lambda self: real.fget(self)[..., [0, 1, 2, 4, 5, 6, 3]]), "kinematics"),
        (
            "step",
            lambda real: lambda self, motors, *rest: real(self, motors[..., [*range(24), 25, 24]], *rest),
            "kinematics",
        ),
        ("vary", lambda real: lambda *ignored: None, "free fall"),
        ("hinge_speeds", lambda real: property(lambda self: -real.fget(self)), "hinge swing"),
        ("grip_forces", lambda real: property(lambda self: -real.fget(self)), "replayed lift"),
    ],
)
def test_the_suite_notices_a_broken_back_end(monkeypatch, cell, bundle, name, broken, experiment):
    monkeypatch.setattr(MujocoBackend, name, broken(getattr(MujocoBackend, name)))
    assert next(found for found in conformance.check(cell, bundle, MUJOCO) if not found.passed).experiment == experiment


def test_a_world_in_which_mujoco_raises_has_diverged_and_the_others_go_on(cell, task):
    physics, motors = MujocoBackend(build_scene(cell, task.item, 0.01), 2), np.pad(cell.home, ((0, 0), (0, 20)))
    aloft = task.item.rest + np.eye(8)[2]
    physics.reset(physics.device.everyone(2), np.stack([motors] * 2), np.stack([aloft] * 2))
    physics.set_fields(np.array([1]), {"opt.integrator": np.array(-1)})
    physics.step(np.tile(motors, (2, 3, 1, 1)), np.zeros((2, 6)))
    assert physics.diverged.tolist() == [False, True] and physics.states[0, 2] < 1
