from dataclasses import replace

import numpy as np
import pytest

from bimanual.cell.config import Box, Placement, Timing, load_cell
from bimanual.cell.estimator import Estimator
from bimanual.control import doctor, wiring
from bimanual.control.drivers import Pendant
from bimanual.perception.camera import FEMTO_BOLT
from tests.perception.test_fusion import estimate
from tests.rig import ROOT
from tests.rig.coloured import fake_estimator


def healthy(expected):
    times = np.arange(0, 1, 1 / (expected.rate_hz or 10)).tolist()
    positions = dict.fromkeys(expected.names, 0.1)
    return wiring.Heard([expected.type], latched=expected.latched, arrivals=times, ages=[0.002], positions=positions)


@pytest.mark.parametrize(
    ("index", "change", "detail", "fix"),
    [
        (0, {"peer_types": []}, "nothing publishes", "Start the UR driver"),
        (0, {"peer_types": ["std_msgs/msg/String"]}, "its type", "JointState"),
        (0, {"arrivals": []}, "no message", "firewall"),
        (0, {"arrivals": [0, 0.01, 0.02]}, "100 Hz", "load"),
        (0, {"ages": [-2.0]}, "future", "clocks"),
        (0, {"ages": [37.0]}, "old", "clocks"),
        (0, {"positions": {"elbow_joint": 1.0}}, "right_shoulder_pan_joint is missing", "prefix"),
        (3, {"latched": False}, "transient-local", "relay"),
        (3, {"arrivals": []}, "said nothing", "Play the External Control"),
        (4, {"peer_types": []}, "nothing subscribes", "initial_joint_controller"),
        (4, {"rivals": ["servo_node"]}, "servo_node", "End that node"),
    ],
)
def test_each_fault_of_a_topic_comes_with_its_fix(cell, index, change, detail, fix):
    expected = wiring.expectations(cell.model_copy(update={"simulated": False}))[index]
    assert wiring.check_topic(expected, healthy(expected)).ok
    finding = wiring.check_topic(expected, replace(healthy(expected), **change))
    assert not finding.ok and detail in finding.detail and fix in finding.fix


def failures(findings):
    return [finding.check for finding in findings if not finding.ok and finding.fix]


def test_a_stopped_arm_and_a_moved_camera_are_named():
    pendants = Pendant(True, 100.0, safety_mode=2), Pendant(True, 100.0, safety_mode=3)
    assert failures(doctor.check_pendants(pendants)) == ["left arm's safety state"]
    estimates = {"a": estimate(0.02), "b": estimate(), "c": estimate(0.002), "d": estimate(confidence=0.1)}
    assert sorted(failures(doctor.check_cameras(estimates))) == ["camera a", "camera d"]


def test_a_bundle_is_checked_against_the_cell(cell, bundle):
    def check(**changes):
        findings = doctor.check_bundle(cell.model_copy(update=changes), bundle)
        return {finding.check: finding.detail for finding in findings if not finding.ok}

    far = cell.right.model_copy(
        update={"arm": cell.right.arm.model_copy(update={"base": Placement(position=(-2, -1, 0))})}
    )
    assert failures(doctor.check_bundle(load_cell(ROOT / "examples/real_cell.yaml"), bundle)) == []
    assert list(check(timing=Timing(camera_rate_hz=5))) == ["pose rate"]
    assert "out of the arms' reach" in check(right=far)["plan"]
    assert "lamp" in check(keep_out={"lamp": Box(position=(0, 0, 0.35), size=(0.4, 0.5, 0.1))})["plan"]
    assert "post" in check(keep_out={"post": Box(position=(-1.05, -0.5, 0.2), size=(0.6, 0.6, 0.1))})["home"]


def test_a_pose_rate_under_the_bundles_is_refused_whether_it_is_set_or_heard(cell, bundle, tmp_path):
    def check(heard_hz=None, **settings):
        heard = [wiring.Heard([wiring.JOINT_STATE], arrivals=[0, 1 / heard_hz])] if heard_hz else [wiring.Heard()]
        return doctor.check_pose_rate(cell.model_copy(update={"estimator": Estimator(**settings)}), bundle, heard)

    settings = fake_estimator(tmp_path)
    assert check(**settings).ok and check(15, **settings).ok and "not measured" in check(**settings).detail
    for finding in (check(rate_hz=4, **settings), check(4, **settings)):
        assert not finding.ok and " 4 Hz" in finding.detail and "GPUs" in finding.fix


def test_what_foundationpose_lacks_is_named(cell, tmp_path):
    def check(colour=FEMTO_BOLT, **changes):
        chosen = cell.model_copy(update={"estimator": Estimator(**settings | changes)})
        assert sum("/color/" in each.topic for each in wiring.expectations(chosen)) == 8
        return [each.detail for each in doctor.check_estimator(chosen, {"a": (FEMTO_BOLT, colour)}) if not each.ok]

    settings = fake_estimator(tmp_path)
    assert check() == [] and check(replace(FEMTO_BOLT, fx=400.0)) == ["not registered to colour"]
    assert "not a program" in check(python=str(tmp_path / "python"))[0]
    assert "lacks estimater.py" in check(checkout=str(tmp_path))[0]
