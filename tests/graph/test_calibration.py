"""Live calibration over real DDS, from the Femto Bolt node on fake devices."""

import json
import os
import sys
from contextlib import contextmanager

import pytest

from bimanual.calibration.fitting import gaps
from bimanual.cell.config import load_cell
from bimanual.nodes import network
from tests.rig import ROOT, write_cell
from tests.rig.harness import Command, bimanual


@contextmanager
def board_cell(folder, old, new, side):
    """A real cell's file that is wrong by `new` for `old`, the true cell, and the environment that reaches it."""
    cameras = load_cell().model_dump(mode="json", exclude_defaults=True)["cameras"]
    cameras = {name: each | {"serial": f"0{index}"} for index, (name, each) in enumerate(cameras.items())}
    truth = write_cell(
        folder / "truth.yaml", simulated=False, cameras=cameras, femto={"binned": True}, timing={"camera_rate_hz": 5}
    )
    assert old in truth.read_text()
    (file := folder / "cell.yaml").write_text(truth.read_text().replace(old, new))
    domain, lock = network.claim_private()
    env = os.environ | {"ROS_DOMAIN_ID": str(domain), "PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"}
    with lock, Command(file, truth, side, program=[sys.executable, "-m", "tests.rig.board_cell"], env=env) as devices:
        devices.expect("is streaming")
        yield file, load_cell(truth), env


def test_a_misplaced_base_is_found_from_live_images_and_joints(tmp_path):
    with board_cell(tmp_path, "[-1.05, 0.5, -0.26]", "[-1.0, 0.53, -0.24]", 1) as (file, truth, env):
        options = "--cell", file, "--arm", "left", "--square-mm", 50, "--views", 8, "--json"
        result = bimanual("calibrate", "hand-eye", *options, input="\n", env=env, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    metres, degrees = gaps(load_cell(file).left.arm.base.pose, truth.left.arm.base.pose)
    assert metres < 0.002 and degrees < 0.2
    assert [row[3] for row in json.loads(result.stdout)["right_from_left"]] == pytest.approx([0, 1, 0, 1], abs=0.002)
