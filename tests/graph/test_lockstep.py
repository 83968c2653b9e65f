"""`bimanual evaluate` on the graph that it starts itself."""

import html
import json
import os
import re
import shlex
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from rosbags.highlevel import AnyReader

from bimanual.cli.evaluate import evaluate
from bimanual.evaluation.page import write_page
from bimanual.evaluation.recording import read_recording
from bimanual.evaluation.replay import replay
from bimanual.evaluation.store import RunFolder
from bimanual.files import InputError
from bimanual.nodes import network
from bimanual.policies.bundle import load_bundle
from tests.conftest import ALONE
from tests.rig import reseal, write_cell
from tests.rig.harness import Command, alive, bimanual_json, browse, wait_for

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


ON_DOMAIN_0 = os.environ | {"ROS_DOMAIN_ID": "0", "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
MARKUP = "</script><script>alert(1)</script>\"'[/red]{{ 7 * 7 }}"


@pytest.fixture(scope="module")
def driver():
    """One that listens on the default domain, where this process has a network of its own."""
    with ExitStack() as stack:
        if listener := ALONE and Command("-c", DRIVER, "driver", program=[sys.executable], env=ON_DOMAIN_0):
            stack.enter_context(listener).expect("listening")
        yield listener


@pytest.fixture(scope="module")
def run(tmp_path_factory, driver):
    out = tmp_path_factory.mktemp("run") / "two trials"
    return out, bimanual_json("evaluate", *SHORT, "--trials", 2, "--seed", 3, "--out", out, env=ON_DOMAIN_0)


def test_a_driver_on_the_default_domain_hears_nothing(own_network, driver, run):
    assert driver.lines == ["listening\n"]
    with driver, Command("-c", DRIVER, "neighbour", program=[sys.executable], env=ON_DOMAIN_0):
        driver.expect("sees neighbour")


def test_trials_complete_on_tracked_poses(run):
    out, report = run
    assert report == json.loads((out / "report.json").read_text())
    assert report["task"] == "lift"
    assert report["simulated"] and report["idle_completion_rate"] < 0.45 < 0.9 < report["completion_rate"]
    assert report["completion_rate"] == pytest.approx(report["true_completion_rate"], abs=0.03)
    assert report["trials"][0]["start"] != report["trials"][1]["start"] and report["suspect_cameras"] == {}


def test_the_report_is_one_file_that_draws_in_a_browser(run, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    folder = RunFolder(Path(shutil.copytree(run[0], tmp_path / "run")))
    report, first = folder.report, folder.report.trials[0]
    report.task = report.policy_digest = first.stop_reason = MARKUP
    first.cameras, first.moved_cameras = {MARKUP: {MARKUP: 1}}, {MARKUP: 0.02}
    page = write_page(folder).read_text()
    assert "<script>alert" not in page and not re.search(r"""(src|href)=["'](?!data:)""", page)
    probe = """<script>document.title = [...document.querySelectorAll("canvas")].map(canvas =>
        canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((value, i) => i % 4 == 3 && value).length)</script>"""
    (tmp_path / "probe.html").write_text(page.replace("</body>", probe + "</body>"))
    dom = browse(tmp_path / "probe.html", tmp_path / "profile")
    painted = re.search(r"<title>(\d+),(\d+)</title>", dom)
    assert painted and min(map(int, painted.groups())) > 50_000
    assert f"<h1>{html.escape(MARKUP, quote=False)}</h1>" in dom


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
    reseal(other)
    differences = replay(RunFolder(run[0]), load_bundle(other, SHORT[1]), lambda share: None).differences
    assert differences.action > 1e-3 and differences.fused_pose == differences.completion == 0


def end_in_the_next_trial(command, out, finished, number):
    """Send a signal twice, and see that no node is left behind."""
    command.expect(f"trial {finished} of")
    nodes = psutil.Process(command.process.pid).children()
    assert {link.laddr.ip for node in nodes for link in node.net_connections()} == {"127.0.0.1"}
    wait_for(lambda: len(RunFolder(out).report.trials) > finished, "the next trial")
    wait_for(RunFolder(out).recording(finished - 1).exists, "the recording")
    command.process.send_signal(number)
    command.process.send_signal(number)
    status = command.wait()
    wait_for(lambda: not alive(nodes), "the nodes to end")
    assert len(nodes) == 12
    return status


def test_an_ended_run_leaves_nothing_behind_keeps_its_trials_and_is_repeatable(run, tmp_path, capsys):
    out, files = tmp_path / "it's [red] $(run)", set(Path("/dev/shm").iterdir())
    with Command("evaluate", *SHORT, "--trials", 5, "--seed", 3, "--out", out) as first:
        assert end_in_the_next_trial(first, out, 1, signal.SIGKILL) == -9
    assert set(Path("/dev/shm").iterdir()) <= files
    assert RunFolder(out).report.trials[0].model_dump(mode="json") == run[1]["trials"][0]
    assert RunFolder(out).trace(0) == RunFolder(run[0]).trace(0)
    with pytest.raises(InputError, match="not empty"):
        evaluate(out=out)
    with pytest.raises(InputError, match="seed 3"):
        evaluate(out=out, resume=True, seed=4)
    with Command("evaluate", "--out", out, "--resume") as second:
        assert end_in_the_next_trial(second, out, 3, signal.SIGINT) == 130
        assert shlex.split(second.expect("Go on with").partition("with: ")[2])[-1] == f"--out={out}"
    assert set(Path("/dev/shm").iterdir()) <= files
    (out / "report.html").unlink()
    evaluate(out=out, resume=True, trials=4, json=True)
    reasons = [trial["stop_reason"].split(":")[0] for trial in json.loads(capsys.readouterr().out)["trials"]]
    assert reasons == ["completed", "aborted", "completed", "aborted"] and (out / "report.html").exists()


def test_a_drop_is_scored_as_a_failure_at_once(tmp_path):
    for trial in bimanual_json("evaluate", *SHORT, "--trials", 2, "--inject", "drop", "--out", tmp_path)["trials"]:
        assert trial["completion"] < 0.95 and abs(trial["detection_delay_s"]) <= 0.3
        assert trial["completion"] == pytest.approx(trial["true_completion"], abs=0.03)


def one_trial_with_a_bad_camera(out, fault, camera, verdict, *options):
    report = bimanual_json("evaluate", *SHORT, "--trials", 1, "--seed", 1, "--inject", fault, "--out", out, *options)
    assert report["completion_rate"] > 0.9 and report["suspect_cameras"] == {camera: verdict}
    assert f"Camera <b>{camera}</b>" in (out / "report.html").read_text()


def test_a_wrong_camera_is_outvoted_and_named(tmp_path):
    one_trial_with_a_bad_camera(tmp_path, "bad-pose", "front_left", "rejected")


def test_a_silent_camera_is_named_and_delays_are_simulated_and_compensated(tmp_path):
    timing = {"camera_rate_hz": 15, "camera_delay_s": 0.1, "arm_delay_s": 0.03}
    cell = write_cell(tmp_path / "slow.yaml", timing=timing)
    one_trial_with_a_bad_camera(tmp_path / "run", "camera-loss", "back_right", "stale", "--cell", cell)
    fused = [each for each in read_recording(tmp_path / "run/trials/001") if getattr(each, "consensus", None)]
    assert {round(each.stamp - each.consensus.stamp, 2) for each in fused} == {0.1, 0.13}


def test_a_simulation_avoids_the_users_own_domain(monkeypatch, cell):
    monkeypatch.setenv("ROS_DOMAIN_ID", "87")
    assert network.deploy_domain() == 86
    monkeypatch.setenv("ROS_DOMAIN_ID", "88")
    domain, lock = network.claim_private()
    with lock:
        assert domain != 88 and network.claim(domain) is None
