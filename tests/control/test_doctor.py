from dataclasses import replace

import numpy as np
import pytest

from bimanual.cell.config import Box, Placement, Timing, load_cell
from bimanual.control import doctor
from bimanual.control.drivers import Pendant
from tests.perception.test_fusion import estimate
from tests.rig import ROOT


def healthy(expected):
    times = np.arange(0, 1, 1 / (expected.rate_hz or 10)).tolist()
    positions = dict.fromkeys(expected.names, 0.1)
    return doctor.Heard([expected.type], latched=expected.latched, arrivals=times, ages=[0.002], positions=positions)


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
        (4, {"peer_types": []}, "nothing subscribes", "switch_controllers"),
        (4, {"rivals": ["servo_node"]}, "servo_node", "End that node"),
    ],
)
def test_each_fault_of_a_topic_comes_with_its_fix(cell, index, change, detail, fix):
    expected = doctor.expectations(cell)[index]
    assert doctor.check_topic(expected, healthy(expected)).ok
    finding = doctor.check_topic(expected, replace(healthy(expected), **change))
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
        return failures(doctor.check_bundle(cell.model_copy(update=changes), bundle))

    far = cell.right.model_copy(
        update={"arm": cell.right.arm.model_copy(update={"base": Placement(position=(-2, -1, 0))})}
    )
    assert failures(doctor.check_bundle(load_cell(ROOT / "examples/real_cell.yaml"), bundle)) == []
    assert check(timing=Timing(camera_rate_hz=5)) == ["pose rate"]
    assert "plan within reach" in check(right=far)
    assert check(keep_out={"lamp": Box(position=(0, 0, 0.35), size=(0.4, 0.5, 0.1))}) == ["plan and home clear"]
