"""The topics of the arms' and hands' drivers."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from bimanual.control.commander import Standby
from bimanual.control.drivers import HAND_GROUPS, Joints, Pendant, hand_joint_names, hand_joint_targets
from bimanual.nodes.convert import doubles, seconds
from bimanual.nodes.port import Port


def joint_input(port: Port, joints: Joints) -> Callable[[float], None]:
    """A function that brings `joints` up to date. It decodes no more messages than that takes."""
    boxes = [(port.mailbox(JointState, port.topics.arm(side, "state")), joints.arms[side]) for side in range(2)]
    boxes += [(port.mailbox(JointState, port.topics.hand(side, "state")), joints.hands[side]) for side in range(2)]

    def update(now: float) -> None:
        for take, reader in boxes:
            for message in take():
                if reader.update(now, seconds(message.header.stamp), message.name, message.position, message.effort):
                    break

    return update


def pendant_input(port: Port, pendants: tuple[Pendant, Pendant]) -> Callable[[float], None]:
    """A function that brings their speeds up to date. The rest is sent only on change, and is taken as it comes."""
    inputs: list[tuple[type, str, str, str]] = [(Bool, "program", "program_running", "data")]
    if find_spec("ur_dashboard_msgs") and not port.cell.simulated:
        dashboard = import_module("ur_dashboard_msgs.msg")
        inputs += [
            (dashboard.SafetyMode, "safety", "safety_mode", "mode"),
            (dashboard.RobotMode, "mode", "robot_mode", "mode"),
        ]
    for side, pendant in enumerate(pendants):
        for kind, topic, attribute, field in inputs:
            handler = partial(_copy, pendant, attribute, field)
            port.listen(kind, port.topics.arm(side, topic), handler, foreign=True, latched=True, depth=4)
    # At 500 Hz, whatever the broadcaster's state_publish_rate says.
    speeds = [port.mailbox(Float64, port.topics.arm(side, "speed")) for side in range(2)]
    while port.lockstep and not port.interrupted and any(pendant.program_running is None for pendant in pendants):
        port.spin(0.1)

    def update(now: float) -> None:
        for pendant, take in zip(pendants, speeds, strict=True):
            if message := next(take(), None):
                pendant.speed_percent, pendant.speed_stamp = message.data, now

    return update


def _copy(pendant: Pendant, attribute: str, field: str, message: Any) -> None:
    setattr(pendant, attribute, getattr(message, field))


class Output:
    """One side's three command topics. Only the command node makes one."""

    def __init__(self, port: Port, side: int) -> None:
        self._publish_arm = port.publisher(Float64MultiArray, port.topics.arm(side, "command"), depth=1)
        self._arm = Float64MultiArray()
        names = hand_joint_names(port.cell, side)
        self._hands = [
            (
                port.publisher(JointTrajectory, port.topics.hand(side, group), depth=1),
                JointTrajectory(joint_names=names[span]),
                span,
            )
            for group, span in HAND_GROUPS.items()
        ]
        self._points: list[JointTrajectoryPoint] = []

    def send(self, samples: list[Any], step: float, hands: bool) -> None:
        """One sample in real time, a period's in lockstep. A trajectory with a zero stamp starts on arrival."""
        motors = np.reshape(samples, (-1, 26))
        self._arm.data = doubles(motors[:, :6])
        self._publish_arm(self._arm)
        if hands:
            self._send_hand(motors, step)

    def stand_by(self, standby: Standby, step: float) -> None:
        if standby.arm is not None:
            self._arm.data = doubles(standby.arm)
            self._publish_arm(self._arm)
        if standby.hand is not None:
            self._send_hand(np.pad(standby.hand, (6, 0))[None], step)

    def _send_hand(self, motors: np.ndarray, step: float) -> None:
        for index in range(len(self._points), len(motors)):
            self._points.append(JointTrajectoryPoint(time_from_start=Duration(nanosec=round(1e9 * step * (index + 1)))))
        joints = hand_joint_targets(motors)
        for publish, message, span in self._hands:
            for point, positions in zip(self._points, joints[:, span], strict=False):
                point.positions = doubles(positions)
            message.points = self._points[: len(motors)]
            publish(message)
