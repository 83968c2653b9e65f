"""`bimanual evaluate` on the graph that it starts itself."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from rosbags.highlevel import AnyReader

from bimanual.evaluation.page import write_page
from bimanual.evaluation.recording import read_recording
from bimanual.evaluation.store import RunFolder
from bimanual.nodes import network
from tests.rig import write_cell
from tests.rig.harness import Command, alive, bimanual, bimanual_json, wait_for

SHORT = "--task", Path(__file__).with_name("lift.yaml")
DRIVER = """
import rclpy, sys
from std_msgs.msg import Float64MultiArray
rclpy.init()
node = rclpy.create_node(sys.argv[1])
topic = "/right_arm/forward_position_controller/commands"
for name in (topic, "/sim" + topic):
    node.create_subscription(Float64MultiArray, name, lambda message: print("command", flush=True), 1)
print("listening", flush=True)
while True:
    rclpy.spin_once(node, timeout_sec=0.3)
    for name in set(node.get_node_names()) - {sys.argv[1]}:
        print("sees", name, flush=True)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "two trials"
    return out, bimanual_json("evaluate", *SHORT, "--trials", 2, "--seed", 3, "--out", out)


def test_trials_complete_on_tracked_poses(run):
    out, report = run
    assert report == json.loads((out / "report.json").read_text())
    assert report["task"] == "lift"
    assert report["simulated"] and report["idle_completion_rate"] < 0.45 < 0.9 < report["completion_rate"]
    assert report["completion_rate"] == pytest.approx(report["true_completion_rate"], abs=0.03)
    assert report["trials"][0]["start"] != report["trials"][1]["start"] and report["suspect_cameras"] == {}


def test_the_report_is_one_file_that_draws_in_a_browser(run, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    folder = RunFolder(Path(shutil.copytree(run[0], tmp_path / "run")))
    folder.report.task = "<script>alert(1)</script>"
    page = write_page(folder).read_text()
    assert "<script>alert" not in page and not re.search(r"""(src|href)=["'](?!data:)""", page)
    probe = """<script>document.title = [...document.querySelectorAll("canvas")].map(canvas =>
        canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((value, i) => i % 4 == 3 && value).length)</script>"""
    (tmp_path / "probe.html").write_text(page.replace("</body>", probe + "</body>"))
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    painted = re.search(r"<title>(\d+),(\d+)</title>", dom)
    assert painted and min(map(int, painted.groups())) > 50_000


def test_a_recording_opens_in_rosbags_and_replays_exactly(run):
    out, report = run
    with AnyReader([out / "trials/001"]) as bag:
        assert bag.topics["/bimanual/step"].msgcount > 120
    assert list((out / "trials/001").glob("*.mcap"))
    replayed = bimanual_json("replay", out)
    assert replayed["trials"] == report["trials"]
    assert replayed["differences"].pop("steps") > 240 and not any(replayed["differences"].values())


def test_replay_with_another_policy_shows_other_targets(run, bundle, tmp_path):
    other = Path(shutil.copytree(bundle.folder, tmp_path / "other"))
    manifest = json.loads((other / "manifest.json").read_text())
    manifest["control"]["window_gap_s"] = 0.11
    (other / "manifest.json").write_text(json.dumps(manifest))
    differences = bimanual_json("replay", run[0], "--policy", other)["differences"]
    assert differences["action"] > 1e-3 and differences["fused_pose"] == differences["completion"] == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_run_leaves_nothing_behind_keeps_its_trials_and_is_repeatable(run, tmp_path, number):
    files = set(Path("/dev/shm").iterdir())
    with Command("evaluate", *SHORT, "--trials", 3, "--seed", 3, "--out", tmp_path) as evaluate:
        evaluate.expect("trial 1 of 3")
        nodes = psutil.Process(evaluate.process.pid).children()
        assert {link.laddr.ip for node in nodes for link in node.net_connections()} == {"127.0.0.1"}
        wait_for(lambda: len(RunFolder(tmp_path).report.trials) == 2, "the second trial")
        wait_for((tmp_path / "trials/001").exists, "the first recording")
        evaluate.process.send_signal(number)
        evaluate.process.send_signal(number)
        assert evaluate.wait() == {signal.SIGINT: 130, signal.SIGKILL: -9}[number]
    wait_for(lambda: not alive(nodes), "the nodes to end")
    assert len(nodes) == 12 and set(Path("/dev/shm").iterdir()) <= files
    finished, aborted = RunFolder(tmp_path).report.trials
    assert finished.model_dump(mode="json") == run[1]["trials"][0] and aborted.stop_reason.startswith("aborted")
    assert RunFolder(tmp_path).trace(0) == RunFolder(run[0]).trace(0)
    if number == signal.SIGKILL:
        assert bimanual("evaluate", "--out", tmp_path).returncode == 2
        assert "seed 3" in bimanual("evaluate", "--out", tmp_path, "--resume", "--seed", 4).stderr
        resumed = bimanual_json("evaluate", "--out", tmp_path, "--resume")["trials"]
        assert [trial["stop_reason"].split(":")[0] for trial in resumed[:2]] == ["completed", "aborted"]
        assert resumed[2]["completion"] > 0.5


def test_a_drop_is_scored_as_a_failure_at_once(tmp_path):
    for trial in bimanual_json("evaluate", *SHORT, "--trials", 2, "--inject", "drop", "--out", tmp_path)["trials"]:
        assert trial["completion"] < 0.95 and abs(trial["detection_delay_s"]) <= 0.3
        assert trial["completion"] == pytest.approx(trial["true_completion"], abs=0.03)


@pytest.mark.parametrize(("fault", "verdict"), [("camera-loss", "stale"), ("bad-pose", "rejected")])
def test_a_bad_camera_is_outvoted_and_named(tmp_path, fault, verdict):
    report = bimanual_json("evaluate", *SHORT, "--trials", 1, "--seed", 1, "--inject", fault, "--out", tmp_path)
    assert report["completion_rate"] > 0.9 and report["suspect_cameras"] == {"front_left": verdict}
    assert "Camera <b>front_left</b>" in (tmp_path / "report.html").read_text()


def test_delays_are_simulated_and_compensated(tmp_path):
    timing = {"camera_rate_hz": 15, "camera_delay_s": 0.1, "arm_delay_s": 0.03}
    cell = write_cell(tmp_path / "slow.yaml", timing=timing)
    assert (
        bimanual_json("evaluate", *SHORT, "--trials", 1, "--cell", cell, "--out", tmp_path / "run")["completion_rate"]
        > 0.9
    )
    fused = [each for each in read_recording(tmp_path / "run/trials/001") if getattr(each, "consensus", None)]
    assert {round(each.stamp - each.consensus.stamp, 2) for each in fused} == {0.1, 0.13}


def test_a_driver_on_the_default_domain_hears_nothing(own_network, tmp_path):
    env = os.environ | {"ROS_DOMAIN_ID": "0", "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
    with Command("-c", DRIVER, "driver", program=[sys.executable], env=env) as driver:
        driver.expect("listening")
        bimanual_json("evaluate", *SHORT, "--trials", 1, "--out", tmp_path, env=env)
        assert driver.lines == ["listening\n"]
        with Command("-c", DRIVER, "neighbour", program=[sys.executable], env=env):
            driver.expect("sees neighbour")


def test_a_simulation_avoids_the_users_own_domain(monkeypatch, cell):
    monkeypatch.setenv("ROS_DOMAIN_ID", "87")
    assert network.deploy_domain() == 86
    monkeypatch.setenv("ROS_DOMAIN_ID", "88")
    domain, lock = network.claim_private()
    with lock:
        assert domain != 88 and network.claim(domain) is None
