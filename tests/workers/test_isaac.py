"""The worker under a real Python 3.8. Isaac Gym is a fake, since no registry has it."""

import gc
import json
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from numpy.testing import assert_allclose

from bimanual.cli import training
from bimanual.files import FailureError, InputError
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import blind
from bimanual.sim_bridge.setups import trial_setup
from bimanual.sim_bridge.simulator import MUJOCO, choose
from bimanual.training.job import Job
from bimanual.training.settings import TrainingSettings
from bimanual.training.teacher import Teacher
from tests.rig.harness import alive


def workers():
    return [child for child in alive(psutil.Process().children()) if "isaac.py" in " ".join(child.cmdline())]


def test_backend_check_passes_and_says_that_isaac_gym_itself_was_never_run(isaac_python, capsys):
    before = set(Path("/dev/shm").glob("tmp*"))
    training.backend("check", "isaacgym", isaac_python, json=True)
    out, err = capsys.readouterr()
    assert "never on Isaac Gym itself" in err and len(json.loads(out)["checks"]) == 13
    assert set(Path("/dev/shm").glob("tmp*")) <= before


def test_table_8_reaches_the_worker(isaac_python, cell, pilot, task):
    """Varied worlds lift the box as in MuJoCo, and the teacher's sensors agree."""
    setups, ends = [trial_setup(task, 0, index, None) for index in range(3)], []
    for world, scale in enumerate((0.95, 1.0, 1.05)):
        setups[world].variation.object_scale[:] = scale
    setups[1].variation.object_friction[:] = 0.02
    for backend in (MUJOCO, choose("isaacgym", isaac_python)):
        episodes = Episodes(cell, pilot, 3, np.random.default_rng(0), 90, backend)
        episodes.set_up(setups)
        for _ in range(60):
            episodes.step(blind(episodes))
        ends.append(episodes.physics)
    ours, theirs = ends
    assert (theirs.states[:, 2] > 0.07).tolist() == [True, False, True]
    assert_allclose(theirs.frames[::2, :, :3], ours.frames[::2, :, :3], atol=0.006)
    assert_allclose(theirs.frames[::2, :, 7:10], ours.frames[::2, :, 7:10], atol=0.03)
    assert_allclose(theirs.grip_forces[::2].sum(2), ours.grip_forces[::2].sum(2), rtol=0.3, atol=1.5)


def test_a_dead_worker_is_named_and_leaves_a_checkpoint(isaac_python, cell, task, goals, tmp_path):
    gc.collect()
    assert not workers()

    def kill_after_three(stage, done, total, figures):
        if done == 3 * 8:
            workers()[0].kill()

    settings = TrainingSettings(
        teacher={"worlds": 4, "horizon": 2, "steps": 8000}, validation_trials=2, nearly_good=2, good_enough=2
    )
    backend = choose("isaacgym", isaac_python)
    job = Job(cell, task, settings, simulator=backend, report=kill_after_three, goals=goals, folder=tmp_path)
    with pytest.raises(FailureError, match="Isaac Gym worker was killed by signal 9"):
        Teacher(job).train()
    assert torch.load(tmp_path / "teacher_1.pt")["done"] == 3


@pytest.mark.parametrize(
    ("python", "error", "message"),
    [
        (Path(sys.executable), FailureError, "No module named 'isaacgym'"),
        (Path("/no/python"), InputError, "is not a program"),
        (None, InputError, "--isaac-python"),
    ],
)
def test_a_wrong_python_is_named(python, error, message):
    with pytest.raises(error, match=message):
        training.backend("check", "isaacgym", python)


def test_a_cell_without_a_support_opens(isaac_python, cell, task):
    physics = choose("isaacgym", isaac_python).open(cell.model_copy(update={"support": None}), task.item, 0.01, 1)
    assert physics.frames.shape == (1, 14, 13)
