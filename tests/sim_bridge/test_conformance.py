import json

import numpy as np
import pytest

from bimanual.cli import training
from bimanual.sim_bridge import conformance
from bimanual.sim_bridge.mujoco_backend import MujocoBackend
from bimanual.sim_bridge.scene import build_scene
from bimanual.sim_bridge.simulator import MUJOCO


def test_mujoco_conforms(capsys):
    training.backend("check", "mujoco", json=True)
    assert json.loads(capsys.readouterr().out)["passed"]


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


def test_a_mujoco_error_or_warning_marks_its_own_world_and_leaves_no_log(cell, task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    physics, aloft = MujocoBackend(build_scene(cell, task.item, 0.01), 3), task.item.rest + np.eye(8)[2]
    commands = np.tile(np.pad(cell.home, ((0, 0), (0, 20))), (3, 2, 1, 1))
    physics.reset(physics.device.everyone(3), commands[:, 0], np.stack([aloft] * 3))
    physics.set_fields(np.array([1]), {"opt.integrator": np.array(-1)})
    commands[2] = np.nan
    physics.step(commands, np.zeros((3, 6)))
    assert physics.diverged.tolist() == [False, True, True] and physics.states[0, 2] < 1
    assert not list(tmp_path.iterdir())
