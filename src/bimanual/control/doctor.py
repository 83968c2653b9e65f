"""Judges what was heard from a cell's drivers and cameras. Every failure comes with its fix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np
from pydantic import BaseModel

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.estimator import INSTALL
from bimanual.cell.robots import SIDES
from bimanual.cell.topics import Topics
from bimanual.control.drivers import Pendant, arm_joint_names, hand_joint_names
from bimanual.perception.camera import REGISTER, Intrinsics
from bimanual.perception.fusion import CLOCK_SLACK_S, MAX_AGE_S, MIN_CONFIDENCE, Estimate
from bimanual.policies.bundle import Bundle
from bimanual.tasks import metric

JOINT_STATE, IMAGE, CAMERA_INFO = "sensor_msgs/msg/JointState", "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
FLOAT, BOOL = "std_msgs/msg/Float64", "std_msgs/msg/Bool"
_AGREEMENT = np.array([0.012, 0.05, np.inf])
_RATE_SHARE = 0.8
_UR = "Start the UR driver in this namespace"
_BRIDGE = "Start the hand's driver and ros1_bridge with examples/ros1_bridge_topics.yaml"


class Finding(BaseModel):
    check: str
    ok: bool
    detail: str
    fix: str = ""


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


def expectations(cell: Cell) -> list[Expected]:
    topics, age, wanted = Topics(cell), cell.safety.stale_joints_s / 2, []
    for side in range(2):
        arm, hand = tuple(arm_joint_names(cell, side)), tuple(hand_joint_names(cell, side))
        activate = "Activate it: ros2 control switch_controllers --activate forward_position_controller"
        wanted += [
            Expected(topics.arm(side, "state"), JOINT_STATE, _UR, 500, age, arm),
            Expected(topics.arm(side, "wrench"), "geometry_msgs/msg/WrenchStamped", _UR, 50),
            Expected(topics.arm(side, "speed"), FLOAT, _UR),
            Expected(topics.arm(side, "program"), BOOL, _UR, latched=True),
            Expected(topics.arm(side, "command"), "std_msgs/msg/Float64MultiArray", activate, command=True),
            Expected(topics.hand(side, "state"), JOINT_STATE, _BRIDGE, 125, age, hand),
            *(
                Expected(topics.hand(side, group), "trajectory_msgs/msg/JointTrajectory", _BRIDGE, command=True)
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


def _finding(check: str, ok: object, detail: str, fix: str) -> Finding:
    return Finding(check=check, ok=bool(ok), detail=detail, fix="" if ok else fix)


def check_topic(expected: Expected, heard: Heard) -> Finding:
    """The first thing that is wrong with it."""

    def failure(detail: str, fix: str) -> Finding:
        return _finding(expected.topic, False, detail, fix)

    if not heard.peer_types:
        where = "or correct the topic in the cell file. If it runs on another machine, set `network: lan`."
        return failure(
            f"nothing {'subscribes to' if expected.command else 'publishes'} it", f"{expected.remedy}, {where}"
        )
    if wrong := set(heard.peer_types) - {expected.type}:
        return failure(f"its type is {wrong.pop()}", f"Name a topic of type {expected.type} in the cell file.")
    if expected.command:
        detail = f"{', '.join(heard.rivals)} also publishes on it" if heard.rivals else "a controller listens"
        return _finding(expected.topic, not heard.rivals, detail, "End that node. Only the command node may publish.")
    if expected.latched and not heard.latched:
        return failure("it is not transient-local", "It is sent only on change, so relay it as transient-local.")
    if not heard.arrivals:
        return failure("it is advertised, but no message arrives", f"{expected.remedy}, and check the firewall.")
    if missing := [name for name in expected.names if name not in heard.positions]:
        found = ", ".join(list(heard.positions)[:3])
        return failure(f"{missing[0]} is missing; it has {found}", "Set `prefix` in the cell file to match.")
    positions = np.array([heard.positions[name] for name in expected.names])
    if expected.names and not (np.isfinite(positions).all() and positions.any()):
        return failure("its positions are NaN or all zero", "The driver has not reached the robot. Check its log.")
    rate, age = heard.rate_hz, median(heard.ages or [0.0])
    if rate < _RATE_SHARE * expected.rate_hz:
        fix = "Make its publisher reliable, and lighten" if heard.best_effort else "Lighten"
        return failure(f"{rate:.0f} Hz, not {expected.rate_hz:g}", f"{fix} the load on its machine and network.")
    if expected.max_age_s and not -CLOCK_SLACK_S <= age <= expected.max_age_s:
        detail = f"its stamps are {abs(age):.3f} s {'old' if age > 0 else 'in the future'}"
        return failure(detail, "Synchronise the machines' clocks (chrony), and have the driver stamp with the host's.")
    facts = [f"{rate:.0f} Hz"] * bool(rate) + [f"{1000 * age:.0f} ms old"] * bool(expected.max_age_s)
    return _finding(expected.topic, True, ", ".join([*facts, "best effort" if heard.best_effort else "reliable"]), "")


def check_pendants(pendants: tuple[Pendant, Pendant]) -> Iterator[Finding]:
    for name, pendant in zip(SIDES, pendants, strict=True):
        fault = pendant.fault(name)
        detail = str(fault) if fault else f"program running, speed slider at {pendant.speed_percent:.0f}%"
        fix = "On the teach pendant, release any stop and play the External Control program."
        yield _finding(f"{name} arm's safety state", not fault, detail, fix)


def check_cameras(estimates: dict[str, Estimate]) -> Iterator[Finding]:
    """Each camera's view of the object at rest against the one that agrees best with the others."""
    sure = {name: np.array(each.state) for name, each in estimates.items() if each.confidence >= MIN_CONFIDENCE}
    for name in sorted(estimates.keys() - sure.keys()):
        fix = "Put the object in the reset region, clear the view, and check this camera's pose in the cell file."
        yield _finding(f"camera {name}", False, "does not find the object", fix)
    if sure:
        states = np.array(list(sure.values()))
        gaps = metric.errors(states[:, None], states[None])
        for name, gap in zip(sure, gaps[(gaps / _AGREEMENT).sum((1, 2)).argmin()], strict=True):
            detail = f"{1000 * gap[0]:.0f} mm and {gap[1]:.3f} rad from the others"
            fix = "It has moved or its pose in the cell file is wrong. Calibrate it again."
            yield _finding(f"camera {name}", not metric.breached(gap, _AGREEMENT), detail, fix)


def check_estimator(cell: Cell, infos: dict[str, tuple[Intrinsics, Intrinsics]]) -> Iterator[Finding]:
    """What FoundationPose needs. `infos` has each camera's depth and colour intrinsics."""
    elsewhere = {node for nodes in cell.machines.values() for node in nodes}
    if cell.estimator.needs_colour and any(f"estimator_{name}" not in elsewhere for name in cell.cameras):
        fault = cell.estimator.fault()
        yield _finding("FoundationPose", not fault, fault or "its Python, checkout and weights are there", INSTALL)
    for name, (depth, colour) in infos.items():
        registered = depth.registered_to(colour)
        yield _finding(
            f"camera {name}'s depth", registered, "not " * (not registered) + "registered to colour", REGISTER
        )


def check_pose_rate(cell: Cell, bundle: Bundle, estimates: Sequence[Heard] = ()) -> Finding:
    """As the cell file sets it, and as the estimators deliver it if they are running."""
    low, rate = bundle.manifest.pose_rate_hz[0], cell.estimator.pose_rate_hz(cell.timing.camera_rate_hz)
    rates = [each.rate_hz for each in estimates if each.peer_types]
    heard = f"{median(rates):.0f} Hz heard" if rates else "not measured, as no estimator is running"
    detail = f"set to {rate:g} Hz, {heard}; the policy was trained for {low:g} Hz or more"
    fix = "Run the cameras faster, and set timing.camera_rate_hz and any estimator.rate_hz to match."
    if cell.estimator.needs_colour:
        fix = "Give FoundationPose more GPUs (estimator.gpus) and raise estimator.rate_hz, or use `kind: builtin`."
    return _finding("pose rate", rate >= low and median(rates or [rate]) >= _RATE_SHARE * low, detail, fix)


def check_bundle(cell: Cell, bundle: Bundle, estimates: Sequence[Heard] = ()) -> Iterator[Finding]:
    """Whether this cell can carry out the plan, from the middle and both ends of the reset region's yaw."""
    yield check_pose_rate(cell, bundle, estimates)
    arms, guard, plan = bundle.pilot(cell).arms, CollisionModel(cell), bundle.plan
    wrists = geometry.compose(metric.EXTREME_STARTS[:, None, None], plan.wrists)
    angles = arms.reach(wrists)
    miss = np.linalg.norm(arms.wrists(angles)[..., :3] - wrists[..., :3], axis=-1).max()
    retrain = "Correct the cell file, or train for this cell: bimanual train TASK --cell FILE."
    yield _finding("plan within reach", miss < 1e-3, f"the worst wrist pose is missed by {1000 * miss:.1f} mm", retrain)
    motors = [join(arms.home, plan.hands[0]), *(frame for path in angles for frame in join(path, plan.hands))]
    names = next(filter(None, (guard.nearest(frame)[1] for frame in motors)), "")
    yield _finding(
        "plan and home clear", not names, f"{names} come too close" if names else "nothing is in the way", retrain
    )
