"""Subscriptions to the arms' and hands' drivers."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64

from bimanual.control.drivers import Joints, Pendant
from bimanual.nodes.convert import seconds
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


def listen_to_pendants(port: Port, pendants: tuple[Pendant, Pendant]) -> None:
    inputs: list[tuple[type, str, str, str]] = [
        (Float64, "speed", "speed_percent", "data"),
        (Bool, "program", "program_running", "data"),
    ]
    if find_spec("ur_dashboard_msgs") and not port.cell.simulated:
        dashboard = import_module("ur_dashboard_msgs.msg")
        inputs += [
            (dashboard.SafetyMode, "safety", "safety_mode", "mode"),
            (dashboard.RobotMode, "mode", "robot_mode", "mode"),
        ]
    for side, pendant in enumerate(pendants):
        for kind, topic, attribute, field in inputs:
            handler = partial(_copy, pendant, attribute, field)
            port.listen(kind, port.topics.arm(side, topic), handler, foreign=True, latched=topic != "speed", depth=4)
    while port.lockstep and not port.interrupted and any(pendant.program_running is None for pendant in pendants):
        port.spin(0.1)


def _copy(pendant: Pendant, attribute: str, field: str, message: Any) -> None:
    setattr(pendant, attribute, getattr(message, field))
