"""The graph in real time, with stand-in drivers. benchmarks/faults.py times every fault; these check the logic."""

import json
import signal
import time

import numpy as np

from bimanual.cell.urdf import JOINT_NAMES
from bimanual.evaluation.replay import replay
from bimanual.evaluation.store import RunFolder
from tests.rig import PATIENT, THREE_CAMERAS, TWO_CAMERAS, write_cell
from tests.rig.harness import Rig, limit_shares, wait_for


def real_cell(folder, cameras):
    return write_cell(folder / "cell.yaml", simulated=False, speed=1.0, safety=PATIENT, cameras=cameras)


def start_trial(rig, evaluate):
    """Enter is refused until the object has been seen to lie still, which for the stand-in takes a moment."""
    evaluate.expect("Place the object")

    def pressed():
        evaluate.type()
        time.sleep(0.5)
        return rig.status["state"] != "idle"

    wait_for(pressed, "arming")


def test_a_person_is_guided_through_a_stop_and_back_home(tmp_path):
    quirks = {"shuffled": True, "nan_velocity": True, "best_effort": True}
    with Rig(tmp_path, real_cell(tmp_path, TWO_CAMERAS), faults=quirks) as rig:
        assert rig.run("arm", input="\n").returncode == 1 and rig.status["state"] == "idle"
        with rig.command("evaluate", "--trials", 1, "--out", tmp_path / "run") as evaluate:
            assert "emergency stop" in evaluate.expect("Type yes")
            evaluate.type("yes")
            start_trial(rig, evaluate)
            rig.await_goal_time(2.0, evaluate)
            rig.order("rival")
            assert "second publisher" in evaluate.expect("trial 1 of 1")
            rig.order("no rival")
            evaluate.expect("press Enter to clear")
            assert rig.status["state"] == "stopped"
            evaluate.type()
            move = ""
            while "move the arms home" not in move:
                move = evaluate.expect("Next:")
                assert "largest joint travel" in move
                time.sleep(0.4)
                assert rig.status["state"] == "idle"
                evaluate.type()
            assert evaluate.wait() == 0
        assert rig.status["state"] == "idle"
    report = RunFolder(tmp_path / "run").report
    assert not report.simulated and report.trials[0].true_completion is None and 0.15 < report.completion_rate < 0.5
    for side, commands in enumerate(rig.commands()):
        assert np.allclose(commands[[0, -1], 1:], rig.cell.home[side], atol=0.01)
        assert (limit_shares(commands, rig.bundle.control.limits) <= 1 + 1e-6).all()
    differences = replay(RunFolder(tmp_path / "run"), None, lambda share: None).differences
    assert differences.steps and not any(differences.model_dump(exclude={"steps"}).values())


def test_doctor_rviz_and_a_dry_run(tmp_path):
    with Rig(tmp_path, real_cell(tmp_path, THREE_CAMERAS), dry_run=True) as rig:
        rig.inject(silent_cameras=["back_right"], paused=True)
        findings = json.loads(rig.run("doctor", "--json").stdout)["findings"]
        failed = {each["check"]: each for each in findings if not each["ok"] and "Hz" not in each["detail"]}
        assert {"/back_right/depth/image_raw", "right arm's safety state"} <= set(failed)
        assert not [topic for topic in failed if "command" in topic]
        assert not {"left arm's safety state", "camera front_left"} & set(failed)
        assert "paused" in rig.run("arm", input="yes\n").stderr
        rig.inject(silent_cameras=["back_right"], slider=50)
        rig.order("rviz")
        with rig.command("evaluate", "--trials", 1, "--out", tmp_path / "run") as evaluate:
            evaluate.expect("Type yes")
            evaluate.type("yes")
            start_trial(rig, evaluate)
            rig.await_goal_time(0.5, evaluate)
            markers = rig.heard("markers")
            assert rig.heard("directive")["speed"] == 0.5
            assert "position out of tolerance" in evaluate.expect("trial 1 of 1")
            assert evaluate.wait() == 0
        assert {"goal_path", "goal", "fused", "wrist_targets"} < set(markers)
        assert markers["state"][0].startswith("running (dry run)")
        assert markers["estimate_back_right"][1:] == [0.5, 0.5, 0.5] != markers["estimate_front_left"][1:]
        assert tuple(rig.heard("joints")) == JOINT_NAMES
        assert rig.heard("diagnostics")["bimanual: camera back_right"] == "stale"
    assert [len(commands) for commands in rig.commands()] == [0, 0]
    assert RunFolder(tmp_path / "run").report.dry_run


def test_a_frozen_policy_stops_the_robots_and_nothing_resumes(tmp_path):
    with Rig(tmp_path, write_cell(tmp_path / "cell.yaml", safety=PATIENT, cameras=TWO_CAMERAS)) as rig:
        with rig.command("evaluate", "--trials", 2, "--out", tmp_path / "run") as evaluate:
            rig.await_goal_time(1.5, evaluate)
            rig.nodes["policy"].send_signal(signal.SIGSTOP)
            assert evaluate.wait() == 1
        rig.nodes["policy"].resume()
        wait_for(lambda: not rig.status["moving"], "the arms to rest")
        rested = time.time()
        assert "stale policy" in rig.run("arm").stderr
        assert rig.run("clear").returncode == 0
        wait_for(lambda: rig.status["state"] == "idle", "the stop to clear")
    assert all(commands[-1, 0] < rested + 0.5 for commands in rig.commands())
    assert [trial.stop_reason.split(":")[0] for trial in RunFolder(tmp_path / "run").report.trials] == ["stale policy"]
