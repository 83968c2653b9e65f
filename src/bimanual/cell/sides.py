"""The cell file's arms and hands, and each arm's own kinematics file."""

from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from bimanual import geometry
from bimanual.cell.fields import Metres, Placement, Prefix, Topic, resolved
from bimanual.cell.robots import ARM
from bimanual.files import Foreign, Settings, beside, read_yaml

_NOMINAL = geometry.pose_of([link.position for link in ARM], [link.rpy for link in ARM])
_CALIBRATED_M, _CALIBRATED_RAD = 0.02, 0.05
"""A calibration moves a joint by a millimetre or so. Other models' links are 5 cm or more longer or shorter."""


def _dotted(address: str) -> str:
    try:
        return str(IPv4Address(address))
    except ValueError:
        raise ValueError(f"'{address}' is no IPv4 address. Write it like 192.168.1.10.") from None


Address = Annotated[str, AfterValidator(_dotted)]


class _Origin(Foreign):
    x: float
    y: float
    z: float
    roll: float
    pitch: float
    yaw: float


class _Chain(Foreign):
    shoulder: _Origin
    upper_arm: _Origin
    forearm: _Origin
    wrist_1: _Origin
    wrist_2: _Origin
    wrist_3: _Origin
    hash: str | None = None
    """Of the factory calibration that the file was made from, which names one arm."""

    @property
    def poses(self) -> np.ndarray:
        """The angles are URDF's, as in Universal Robots' own description."""
        values = np.array([[value for _, value in origin] for name, origin in self if name != "hash"])
        return geometry.pose_of(values[:, :3], values[:, 3:])

    @model_validator(mode="after")
    def _of_a_ur10e(self) -> Self:
        for link, offset in zip(ARM, geometry.compose(geometry.invert(_NOMINAL), self.poses), strict=True):
            metres, radians = np.linalg.norm([offset[:3], geometry.to_rotvec(offset[3:])], axis=1)
            if not (metres < _CALIBRATED_M and radians < _CALIBRATED_RAD):
                raise ValueError(
                    f"{link.name} is {metres:.3g} m and {radians:.2g} rad from a UR10e's. Give the file that "
                    "ur_calibration wrote for this arm."
                )
        return self


class _KinematicsFile(Foreign):
    """What `ur_calibration` writes."""

    kinematics: _Chain


class Arm(Settings):
    base: Placement
    """Of `base_link`. The controller's `base` frame is this one turned by 180 degrees about z."""
    home_deg: tuple[float, float, float, float, float, float]
    """Where the arm waits between trials. It also fixes the branch of the inverse kinematics."""
    namespace: Topic
    prefix: Prefix = ""
    kinematics: _Chain | None = None
    """Given as the path of the arm's calibration file."""
    address: Address | None = None
    """Of its controller."""
    payload_kg: float = Field(default=5.0, gt=0, le=12.5)
    payload_centre_m: Metres = (0.0, 0.0, 0.12)
    """The payload's centre of gravity in `tool0`. Both defaults are what Shadow sets for its hand on a UR10e."""
    state_topic: Topic = "joint_states"
    command_topic: Topic = "forward_position_controller/commands"
    speed_topic: Topic = "speed_scaling_state_broadcaster/speed_scaling"
    program_topic: Topic = "io_and_status_controller/robot_program_running"
    safety_topic: Topic = "io_and_status_controller/safety_mode"
    mode_topic: Topic = "io_and_status_controller/robot_mode"
    wrench_topic: Topic = "force_torque_sensor_broadcaster/wrench"

    @field_validator("kinematics", mode="before")
    @classmethod
    def _read(cls, given: Any, info: ValidationInfo) -> Any:
        if not (given and isinstance(given, str)):
            return given
        folder = (info.context or {}).get("folder", Path())
        return read_yaml(beside(folder, given), _KinematicsFile).kinematics

    @field_validator("home_deg")
    @classmethod
    def _regular(cls, home: tuple[float, ...]) -> tuple[float, ...]:
        for link, angle in zip(ARM, np.radians(home), strict=True):
            if not link.limits[0] < angle < link.limits[1]:
                raise ValueError(f"{link.joint} at {np.degrees(angle):.0f} degrees is past its limit.")
        if min(abs(np.sin(np.radians([home[2], home[4]])))) < 0.2:
            raise ValueError(f"{list(home)} is a singular pose. Bend the elbow and wrist 2; angles are in degrees.")
        return home

    @property
    def payload(self) -> str:
        """In the units of the teach pendant's payload screen."""
        return f"{self.payload_kg:g} kg at ({', '.join(f'{1000 * each:g}' for each in self.payload_centre_m)}) mm"

    def topic(self, kind: str) -> str:
        return resolved(self.namespace, getattr(self, f"{kind}_topic"))

    def origins(self) -> np.ndarray:
        """Each joint's pose in the link before it."""
        return self.kinematics.poses if self.kinematics else _NOMINAL.copy()


class Relay(Settings):
    """Our script on the PC that runs the hand's ROS 1 driver."""

    address: Address
    port: int = Field(default=7350, ge=1024, le=65535)
    key_file: str = Field(default="relay.key", min_length=1, validate_default=True)
    """Holds the secret that the relay shares with its cell. Runs copy the cell file, so the secret is not in that."""

    @field_validator("key_file")
    @classmethod
    def _beside_the_file(cls, path: str, info: ValidationInfo) -> str:
        return path if path.startswith("~") else str((info.context or {}).get("folder", Path()) / path)


class Hand(Settings):
    prefix: Prefix
    mount: Placement = Placement(position=(0.0, 0.0, 0.03))
    """The base of the hand's forearm, in the arm's `tool0`."""
    state_topic: Topic
    finger_topic: Topic
    wrist_topic: Topic
    relay: Relay | None = None
    """With one, the topics above are also the ROS 1 driver's. Without, some ROS 2 node must serve them."""


class Side(Settings):
    arm: Arm
    hand: Hand
