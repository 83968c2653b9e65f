"""Adapters for the UR ROS 2 driver and the Shadow controllers: their joint names, their quirks, their commands."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bimanual.cell.config import Cell
from bimanual.cell.robots import ARM_JOINTS, HAND_JOINTS, SIDES, joint_angles
from bimanual.control.messages import Stop
from bimanual.perception.fusion import CLOCK_SLACK_S

_SAFETY_MODES = {
    3: "protective stop",
    4: "recovery",
    5: "safeguard stop",
    6: "system emergency stop",
    7: "robot emergency stop",
    8: "violation",
    9: "fault",
    12: "automatic mode safeguard stop",
    13: "three-position enabling stop",
}
_MOVABLE_SAFETY_MODES, _ROBOT_RUNNING = (1, 2), 7
TORQUE_PER_AMPERE = np.array([14.87, 13.26, 11.13, 10.62, 11.03, 11.47])
"""An arm's `effort` is its motor currents. UR publishes no gains; researchers identified these on one UR10."""
HAND_GROUPS = {"wrist": slice(0, 2), "finger": slice(2, 24)}
"""A hand has one trajectory controller for each."""


def arm_joint_names(cell: Cell, side: int) -> list[str]:
    return [cell.sides[side].arm.prefix + joint for joint in ARM_JOINTS]


def hand_joint_names(cell: Cell, side: int) -> list[str]:
    return [cell.sides[side].hand.prefix + joint for joint in HAND_JOINTS]


def hand_joint_targets(motors: np.ndarray) -> np.ndarray:
    """The 24 joint positions that the hand's controllers take, from a side's 26 motor positions."""
    return joint_angles(motors)[..., 6:]


def motor_temperatures(cell: Cell, statuses: Iterable[tuple[str, dict[str, str]]]) -> dict[str, float]:
    """In degrees Celsius, by side and motor, from the names and values of diagnostic statuses.

    Shadow's driver names a motor's status like `rh SRDMotor FFJ0` or `rh SRDMotor rh_FFJ0`.
    """
    found = {}
    for name, values in statuses:
        device, is_motor, motor = name.partition("SRDMotor ")
        for side, prefix in zip(SIDES, (each.hand.prefix for each in cell.sides), strict=True):
            if is_motor and (prefix.rstrip("_") in device.split() or (prefix and motor.startswith(prefix))):
                with suppress(KeyError, ValueError):  # a joint without a motor, or a motor that gave bad data
                    if np.isfinite(celsius := float(values["Temperature"])):
                        found[f"{side} {motor.removeprefix(prefix)}"] = celsius
    return found


class JointReader:
    """The latest state of one device, from messages in any order of joints, whole or partial."""

    def __init__(self, label: str, names: list[str]) -> None:
        self.label, self.names = label, names
        self.positions, self.efforts = np.zeros(len(names)), np.zeros(len(names))
        self.reports_efforts = False
        self._stamps = np.full(len(names), -np.inf)
        self._layout: tuple[list[str], list[int], list[int]] = [], [], []
        self._nan_stamp, self._ahead = -np.inf, 0.0

    def update(
        self, now: float, stamp: float, names: list[str], positions: Sequence[float], efforts: Sequence[float]
    ) -> bool:
        """Returns whether the message gave every joint, so that older ones need not be read."""
        if names != self._layout[0]:
            shared = [name for name in self.names if name in names]
            self._layout = names, [self.names.index(name) for name in shared], [names.index(name) for name in shared]
        _, ours, theirs = self._layout
        if not ours or len(positions) != len(names):
            return False
        values = np.asarray(positions)[theirs]
        self._ahead = stamp - now
        if not np.isfinite(values).all():
            self._nan_stamp = now
            return False
        # A driver's first messages can be all zeros, before it has heard from the robot.
        unborn = len(ours) == len(self.names) and not values.any()
        if unborn or self._ahead > CLOCK_SLACK_S or stamp < self._stamps[ours].max() <= now + CLOCK_SLACK_S:
            return False
        self.positions[ours], self._stamps[ours] = values, stamp
        self.reports_efforts = len(efforts) == len(names)
        if self.reports_efforts:
            self.efforts[ours] = np.asarray(efforts)[theirs]
        return len(ours) == len(self.names)

    def fault(self, now: float, max_age: float) -> Stop | None:
        if now - self._nan_stamp < max_age:
            return Stop(cause="NaN", detail=f"in the joint positions of the {self.label}")
        age = now - self._stamps.min()
        if -CLOCK_SLACK_S <= age <= max_age:
            return None
        if self._ahead > CLOCK_SLACK_S:
            detail = f"stamps from the {self.label} are {self._ahead:.2f} s in the future; synchronise the clocks"
        elif np.isinf(age):
            detail = f"{self.names[int(self._stamps.argmin())]} of the {self.label} has never been heard"
        else:
            detail = f"the newest state of the {self.label} is {age * 1000:.0f} ms old"
        return Stop(cause="stale joints", detail=detail)


class Joints:
    """Of both arms and both hands."""

    def __init__(self, cell: Cell) -> None:
        self.arms = [JointReader(f"{name} arm", arm_joint_names(cell, side)) for side, name in enumerate(SIDES)]
        self.hands = [JointReader(f"{name} hand", hand_joint_names(cell, side)) for side, name in enumerate(SIDES)]
        self._max_age = cell.safety.stale_joints_s

    @property
    def positions(self) -> np.ndarray:
        readers = self.arms[0], self.hands[0], self.arms[1], self.hands[1]
        return np.concatenate([reader.positions for reader in readers]).reshape(2, -1)

    def fault(self, now: float) -> Stop | None:
        return next(filter(None, (reader.fault(now, self._max_age) for reader in self.arms + self.hands)), None)

    def hand_fault(self, now: float) -> Stop | None:
        return self.hands[0].fault(now, self._max_age) or self.hands[1].fault(now, self._max_age)

    def effort_fault(self) -> Stop | None:
        """Efforts that cannot be compared with a limit. An arm's overload would go unnoticed without them."""
        for reader in self.arms + self.hands:
            if not np.isfinite(reader.efforts).all():
                return Stop(cause="NaN", detail=f"in the efforts of the {reader.label}")
        lacking = next((reader for reader in self.arms if not reader.reports_efforts), None)
        return Stop(cause="stale joints", detail=f"the {lacking.label} reports no efforts") if lacking else None


@dataclass
class Pendant:
    """What one arm's controller says of itself. The two modes stay None without `ur_dashboard_msgs`."""

    program_running: bool | None = None
    speed_percent: float | None = None
    safety_mode: int | None = None
    robot_mode: int | None = None
    speed_stamp: float = -np.inf
    """When the speed last came. It falls to 0 in a pause, which nothing else may show."""

    def fault(self, side: str) -> Stop | None:
        if self.safety_mode is not None and self.safety_mode not in _MOVABLE_SAFETY_MODES:
            mode = _SAFETY_MODES.get(self.safety_mode, f"safety mode {self.safety_mode}")
            return Stop(cause="protective stop", detail=f"the {side} arm reports: {mode}")
        if self.robot_mode not in (None, _ROBOT_RUNNING):
            return Stop(
                cause="paused program", detail=f"the {side} arm is in robot mode {self.robot_mode}, not running"
            )
        if self.speed_percent is None:
            return Stop(cause="paused program", detail=f"the {side} arm has not reported its speed")
        # The driver says nothing of its program until that has first been played.
        if not self.program_running or not self.speed_percent > 0:
            return Stop(cause="paused program", detail=f"the {side} arm's program is paused or stopped")
        return None
