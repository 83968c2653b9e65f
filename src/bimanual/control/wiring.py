"""The topics that a cell's drivers should have, and what is wrong with one as it was heard."""

from dataclasses import dataclass, field
from statistics import median

import numpy as np
from pydantic import BaseModel

from bimanual.cell.config import Cell
from bimanual.cell.topics import Topics
from bimanual.control.drivers import arm_joint_names, hand_joint_names
from bimanual.perception.fusion import CLOCK_SLACK_S, MAX_AGE_S

JOINT_STATE, IMAGE, CAMERA_INFO = "sensor_msgs/msg/JointState", "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
FLOAT, BOOL = "std_msgs/msg/Float64", "std_msgs/msg/Bool"
RATE_SHARE = 0.8
_UR = "Start the UR driver in this namespace"
_LOAD = "Start the UR driver with initial_joint_controller:=forward_position_controller"
_RELAY = "Start the hand's driver, and the relay that `bimanual relay` makes from hand.relay in the cell file"


class Finding(BaseModel):
    check: str
    ok: bool
    detail: str
    fix: str = ""

    @staticmethod
    def of(check: str, ok: object, detail: str, fix: str) -> "Finding":
        return Finding(check=check, ok=bool(ok), detail=detail, fix="" if ok else fix)


@dataclass(frozen=True)
class Expected:
    topic: str
    type: str
    remedy: str
    rate_hz: float = 0.0
    max_age_s: float = 0.0
    names: tuple[str, ...] = ()
    command: bool = False
    """We publish it, and a driver should subscribe."""
    latched: bool = False


@dataclass
class Heard:
    """On one topic. Peers are the other side's publishers, or for a command its subscribers."""

    peer_types: list[str] = field(default_factory=list)
    best_effort: bool = False
    latched: bool = False
    rivals: list[str] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)
    ages: list[float] = field(default_factory=list)
    positions: dict[str, float] = field(default_factory=dict)

    @property
    def rate_hz(self) -> float:
        span = self.arrivals[-1] - self.arrivals[0] if self.arrivals else 0.0
        return (len(self.arrivals) - 1) / span if span else 0.0


def arm_report_hz(cell: Cell) -> int:
    """A UR reports at 500 Hz. A simulated one shares the graph's cores, and at that rate would take half of one."""
    return 125 if cell.simulated else 500


def expectations(cell: Cell) -> list[Expected]:
    topics, age, wanted = Topics(cell), cell.safety.stale_joints_s / 2, []
    for side in range(2):
        arm, hand = tuple(arm_joint_names(cell, side)), tuple(hand_joint_names(cell, side))
        wanted += [
            Expected(topics.arm(side, "state"), JOINT_STATE, _UR, arm_report_hz(cell), age, arm),
            Expected(topics.arm(side, "wrench"), "geometry_msgs/msg/WrenchStamped", _UR, 50),
            Expected(topics.arm(side, "speed"), FLOAT, _UR, 50),
            Expected(topics.arm(side, "program"), BOOL, _UR, latched=True),
            Expected(topics.arm(side, "command"), "std_msgs/msg/Float64MultiArray", _LOAD, command=True),
            Expected(topics.hand(side, "state"), JOINT_STATE, _RELAY, 125, age, hand),
            *(
                Expected(topics.hand(side, group), "trajectory_msgs/msg/JointTrajectory", _RELAY, command=True)
                for group in ("finger", "wrist")
            ),
        ]
    for name in cell.cameras:
        start = f"Start the driver of camera {name} and check its cable"
        wanted += [
            Expected(topics.camera(name, "depth"), IMAGE, start, cell.timing.camera_rate_hz, MAX_AGE_S * 0.7),
            Expected(topics.camera(name, "info"), CAMERA_INFO, start),
        ]
        if cell.estimator.needs_colour:
            start += ", with its colour stream on"
            wanted += [
                Expected(topics.camera(name, "color"), IMAGE, start, cell.timing.camera_rate_hz, MAX_AGE_S * 0.7),
                Expected(topics.camera(name, "color_info"), CAMERA_INFO, start),
            ]
    return wanted


def check_topic(expected: Expected, heard: Heard) -> Finding:
    """The first thing that is wrong with it."""

    def failure(detail: str, fix: str) -> Finding:
        return Finding.of(expected.topic, False, detail, fix)

    if not heard.peer_types:
        where = "or correct the topic in the cell file. If it runs on another machine, set `network: lan`."
        return failure(
            f"nothing {'subscribes to' if expected.command else 'publishes'} it", f"{expected.remedy}, {where}"
        )
    if wrong := set(heard.peer_types) - {expected.type}:
        return failure(f"its type is {wrong.pop()}", f"Name a topic of type {expected.type} in the cell file.")
    if expected.command:
        listens = "a controller listens, as it does even while it is inactive"
        detail = f"{', '.join(heard.rivals)} also publishes on it" if heard.rivals else listens
        return Finding.of(expected.topic, not heard.rivals, detail, "End that node. Only the command node may publish.")
    if expected.latched and not heard.latched:
        return failure("it is not transient-local", "It is sent only on change, so relay it as transient-local.")
    if expected.latched and not heard.arrivals:
        return failure("it has said nothing yet", "Play the External Control program on the teach pendant.")
    if not heard.arrivals:
        return failure("it is advertised, but no message arrives", f"{expected.remedy}, and check the firewall.")
    if missing := [name for name in expected.names if name not in heard.positions]:
        found = ", ".join(list(heard.positions)[:3])
        return failure(f"{missing[0]} is missing; it has {found}", "Set `prefix` in the cell file to match.")
    positions = np.array([heard.positions[name] for name in expected.names])
    if expected.names and not (np.isfinite(positions).all() and positions.any()):
        return failure("its positions are NaN or all zero", "The driver has not reached the robot. Check its log.")
    rate, age = heard.rate_hz, median(heard.ages or [0.0])
    if rate < RATE_SHARE * expected.rate_hz:
        fix = "Make its publisher reliable, and lighten" if heard.best_effort else "Lighten"
        return failure(f"{rate:.0f} Hz, not {expected.rate_hz:g}", f"{fix} the load on its machine and network.")
    if expected.max_age_s and not -CLOCK_SLACK_S <= age <= expected.max_age_s:
        detail = f"its stamps are {abs(age):.3f} s {'old' if age > 0 else 'in the future'}"
        return failure(detail, "Synchronise the machines' clocks (chrony), and have the driver stamp with the host's.")
    facts = [f"{rate:.0f} Hz"] * bool(rate) + [f"{1000 * age:.0f} ms old"] * bool(expected.max_age_s)
    return Finding.of(expected.topic, True, ", ".join([*facts, "best effort" if heard.best_effort else "reliable"]), "")
