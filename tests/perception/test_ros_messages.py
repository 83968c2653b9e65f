"""Estimates and frames as other ROS programs see them. tf2_msgs is not on PyPI, so its one message is faked."""

import sys
from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState

from bimanual.cell.topics import Topics
from bimanual.nodes.estimates import EstimateInput, from_estimate
from bimanual.perception import uncertainty
from bimanual.perception.fusion import Estimate, covariances_of

FACTOR = np.random.default_rng(0).normal(0, 0.01, (7, 7))
COVARIANCE = FACTOR @ FACTOR.T + 1e-5 * np.eye(7)


def estimate(stamp=10.0):
    state = [0.1, 0.2, 0.3, 0.8, 0.0, 0.0, 0.6, 0.4]
    spread = uncertainty.packed(COVARIANCE)
    return Estimate(stamp=stamp, state=state, confidence=0.9, hinge_confidence=0.7, spread=spread)


@pytest.fixture
def fusion(cell):
    handlers, heard, warnings = {}, [], []
    port = SimpleNamespace(
        topics=Topics(cell),
        listen=lambda kind, topic, handler, foreign: handlers.update({kind: handler}),
        log=SimpleNamespace(warning=lambda text, throttle_duration_sec: warnings.append(text)),
    )
    EstimateInput(port, "front_left", heard.append)

    def send(*messages):
        for message in messages:
            handlers[type(message)](deserialize_message(serialize_message(message), type(message)))

    return SimpleNamespace(send=send, heard=heard, warnings=warnings)


def test_an_estimate_arrives_whole_in_whichever_order_its_halves_come(fusion):
    (pose, hinge), (next_pose, next_hinge) = from_estimate(estimate()), from_estimate(estimate(10.5))
    assert (pose.pose.pose.orientation.w, pose.pose.pose.orientation.z) == (0.8, 0.6)
    assert pose.pose.covariance.reshape(6, 6) == pytest.approx(COVARIANCE[:6, :6], abs=1e-7)
    fusion.send(pose, next_pose, hinge, next_hinge, *from_estimate(None)[::-1])
    assert fusion.heard == [estimate(), estimate(10.5)] and not fusion.warnings


def test_another_estimator_needs_only_a_pose_and_an_angle(fusion):
    pose = from_estimate(estimate())[0]
    hinge = JointState(header=pose.header, name=["hinge"], position=[0.4])
    bare = PoseWithCovarianceStamped(header=pose.header)
    fusion.send(pose, hinge, bare, hinge)
    assert covariances_of(fusion.heard)[0, :6, :6] == pytest.approx(COVARIANCE[:6, :6], abs=1e-7)
    assert covariances_of(fusion.heard)[:, 6, 6] == pytest.approx(0.02**2, rel=1e-3)
    assert fusion.heard[1].spread is None and fusion.heard[1].confidence == 1


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda pose, hinge: setattr(pose.header, "frame_id", "camera"), "in the frame 'camera'"),
        (lambda pose, hinge: pose.pose.covariance.put(0, -1), "not positive definite"),
        (lambda pose, hinge: setattr(hinge, "name", ["lid"]), "no position named 'hinge'"),
        (lambda pose, hinge: setattr(hinge, "header", JointState().header), "one stamp"),
    ],
)
def test_an_estimate_that_would_mislead_is_left_out_with_the_cause(fusion, spoil, cause):
    for frame in range(12):
        messages = from_estimate(estimate(10.0 + frame))
        spoil(*messages)
        fusion.send(*messages)
    assert not fusion.heard and cause in fusion.warnings[0]


@dataclass(kw_only=True, slots=True)
class TFMessage:
    transforms: list

    def __post_init__(self):
        assert all(isinstance(each, TransformStamped) for each in self.transforms)


def test_cameras_and_the_object_are_in_tf(cell, task, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2_msgs.msg", SimpleNamespace(TFMessage=TFMessage))
    sent = {}
    port = SimpleNamespace(
        cell=cell,
        topics=Topics(cell),
        now=5.0,
        publisher=lambda kind, topic, latched=False: sent.setdefault((topic, latched), []).append,
    )
    frames = import_module("bimanual.nodes.frames").Frames(port)
    parts = task.item.part_poses(np.array(estimate().state))
    for stamp in (6.0, 6.0):
        frames.place_object(stamp, parts)
    (cameras,), (item,) = sent["/sim/bimanual/tf_static", True], sent["/sim/bimanual/tf", False]
    expected = {f"{name}_depth_optical_frame": camera.pose for name, camera in cell.cameras.items()}
    expected |= {"object_bottom": parts[0], "object_top": parts[1]}
    for each in cameras.transforms + item.transforms:
        shift, turn = each.transform.translation, each.transform.rotation
        pose = [shift.x, shift.y, shift.z, turn.w, turn.x, turn.y, turn.z]
        assert each.header.frame_id == "world" and pose == pytest.approx(expected.pop(each.child_frame_id))
    assert not expected
