"""deploy.launch.py under a stand-in for `ros2 launch`, with the real graph, as a user who is not root."""

import json
import os
import shutil
import sys

import psutil
import pytest

from bimanual.nodes import network
from tests.rig import PATIENT, ROOT, TWO_CAMERAS, write_cell
from tests.rig.harness import BIMANUAL, Command, alive, bimanual, wait_for

LAUNCH = [sys.executable, "-m", "tests.rig.launcher", str(ROOT / "launch/deploy.launch.py")]
NOBODY = 65534
# It may still read everything, since Python itself can lie in root's home.
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
AS_NOBODY += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
USER = AS_NOBODY if os.geteuid() == 0 else []


@pytest.fixture
def env(tmp_path):
    """With a package that has the one executable that the launch file calls."""
    script = tmp_path / "bimanual/lib/bimanual/deploy"
    script.parent.mkdir(parents=True)
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m bimanual deploy "$@"\n')
    script.chmod(0o755)
    if USER:
        shutil.chown(tmp_path, NOBODY, NOBODY)
    prefixes = f"{tmp_path / 'bimanual'}:{os.environ.get('AMENT_PREFIX_PATH', sys.prefix)}"
    return os.environ | {"AMENT_PREFIX_PATH": prefixes, "HOME": str(tmp_path), "PYTHONPATH": f"{ROOT / 'src'}:{ROOT}"}


def whole_trial_succeeds(out, env):
    for arguments in (["clear"], ["evaluate", "--trials", 1, "--out", out]):
        with Command(*arguments, program=[*USER, *BIMANUAL], env=env) as command:
            status = command.wait()
    report = json.loads((out / "report.json").read_text())
    return status == 0 and report["clock"] == "real time" and report["successes"] == 1


def test_a_user_launches_the_graph_with_a_remapping_and_the_whole_box_task_succeeds(tmp_path, env):
    cell = write_cell(tmp_path / "cell.yaml", safety=PATIENT, cameras=TWO_CAMERAS)
    rules = json.dumps([["/sim/front_left/depth/image_raw", "/sim/elsewhere"]])
    with Command(f"cell:={cell}", program=[*USER, *LAUNCH], env=env | {"SET_REMAP": rules}) as launch:
        launch.expect("Starting the simulated cell")
        wait_for(network.deployed_domain, "the simulated cell")
        with Command(program=[sys.executable, "-m", "tests.rig.listener"], env=env) as listener:
            listener.expect("The cell is idle.")
            for camera in TWO_CAMERAS:  # this user has no compiled tracker yet
                listener.expect(f"estimator_{camera}")
            # Without real-time priority a busy machine can starve a camera, which rightly stops that trial.
            assert any(whole_trial_succeeds(tmp_path / f"run{attempt}", env) for attempt in range(6)), launch.lines
            assert "sim.bimanual.monitor" in listener.expect("The cell is running.")
            topics = json.loads(listener.expect("graph ").removeprefix("graph "))["topics"]
        nodes = psutil.Process(launch.process.pid).children()
        assert len(nodes) == 9 and 0 not in {node.uids().effective for node in nodes}
        next(node for node in nodes if "policy" in node.cmdline()).kill()
        assert "policy has ended" in launch.expect("Shutting down")
        assert launch.wait() == 0 and not alive(nodes)
    assert "/sim/elsewhere" in topics and "/sim/front_left/depth/image_raw" not in topics
    assert topics["/sim/bimanual/estimates/front_left/pose"] == "geometry_msgs/msg/PoseWithCovarianceStamped"


@pytest.mark.parametrize(
    ("argument", "cause"), [("dryrun:=true", "unknown argument 'dryrun'"), ("policy:=boxx", "box")]
)
def test_a_bad_launch_argument_starts_nothing(env, argument, cause):
    with Command(argument, program=LAUNCH, env=env) as launch:
        assert cause in launch.expect("RuntimeError:") and launch.wait() == 1


@pytest.mark.parametrize(("rule", "cause"), [("__node:=mine", "would rename nodes"), ("nonsense", "ROS refuses")])
def test_a_bad_remapping_is_named(rule, cause):
    result = bimanual("evaluate", "--trials", 1, "--ros-args", "--remap", rule)
    assert result.returncode == 2 and cause in result.stderr and "Traceback" not in result.stderr
