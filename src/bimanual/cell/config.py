"""The cell file: where the robots, the table and the cameras are, and how to reach their drivers."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, ValidationInfo, field_validator, model_validator

from bimanual import geometry
from bimanual.cell.cameras import Camera, Femto
from bimanual.cell.estimator import Estimator
from bimanual.cell.fields import Metres, Name, Placement, Prefix, Topic
from bimanual.cell.robots import ARM, SIDES, Vector
from bimanual.files import Settings, digest_of, read_yaml, suggest, versions_up_to

CELL_VERSION = 1
SIMULATED_CELL = Path(__file__).with_name("simulated.yaml")
REAL_SPEED = 0.25


class Box(Placement):
    """`position` is its centre."""

    size: Metres

    @field_validator("size")
    @classmethod
    def _positive(cls, size: Vector) -> Vector:
        if min(size) <= 0:
            raise ValueError(f"{list(size)} has a side that is not positive. Give the three full side lengths.")
        return size


class _Origin(BaseModel, allow_inf_nan=False):
    x: float
    y: float
    z: float
    roll: float
    pitch: float
    yaw: float


class _Chain(BaseModel):
    shoulder: _Origin
    upper_arm: _Origin
    forearm: _Origin
    wrist_1: _Origin
    wrist_2: _Origin
    wrist_3: _Origin


class _KinematicsFile(BaseModel):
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
    payload_kg: float = Field(default=4.3, gt=0, le=12.5)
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
        if not isinstance(given, str):
            return given
        folder = (info.context or {}).get("folder", Path())
        return read_yaml(folder / Path(given).expanduser(), _KinematicsFile).kinematics

    @field_validator("home_deg")
    @classmethod
    def _regular(cls, home: tuple[float, ...]) -> tuple[float, ...]:
        for link, angle in zip(ARM, np.radians(home), strict=True):
            if not link.limits[0] < angle < link.limits[1]:
                raise ValueError(f"{link.joint} at {np.degrees(angle):.0f} degrees is past its limit.")
        if min(abs(np.sin(np.radians([home[2], home[4]])))) < 0.2:
            raise ValueError(f"{list(home)} is a singular pose. Bend the elbow and wrist 2; angles are in degrees.")
        return home

    def origins(self) -> np.ndarray:
        """Each joint's pose in the link before it."""
        if self.kinematics is None:
            return geometry.pose_of([link.position for link in ARM], [link.rpy for link in ARM])
        chain = [origin for _, origin in self.kinematics]
        return geometry.pose_of([(o.x, o.y, o.z) for o in chain], [(o.roll, o.pitch, o.yaw) for o in chain])


class Hand(Settings):
    prefix: Prefix
    mount: Placement = Placement(position=(0.0, 0.0, 0.03))
    """The base of the hand's forearm, in the arm's `tool0`."""
    state_topic: Topic
    finger_topic: Topic
    wrist_topic: Topic


class Side(Settings):
    arm: Arm
    hand: Hand


class Timing(Settings):
    camera_rate_hz: float = Field(default=30.0, ge=4, le=60)
    camera_delay_s: float = Field(default=0.0, ge=0, le=0.3)
    """From the exposure to the stamp on its image."""
    arm_delay_s: float = Field(default=0.0, ge=0, le=0.1)
    """From a command to the start of the arm's response."""


class Safety(Settings):
    """Thresholds of the command node's stops."""

    stale_joints_s: float = Field(default=0.08, gt=0, le=0.5)
    stale_policy_s: float = Field(default=0.09, gt=0, le=0.5)
    stale_evaluator_s: float = Field(default=0.5, gt=0, le=5)
    stall_s: float = Field(default=0.05, gt=0, le=0.5)
    """The longest gap between two commands after which streaming may carry on."""
    tracking_error_rad: float = Field(default=0.03, gt=0, le=0.5)
    wrist_force_n: float = Field(default=100.0, gt=0)
    joint_effort: tuple[PositiveFloat, ...] = Field(
        default=tuple(0.9 * link.effort for link in ARM), min_length=6, max_length=6
    )
    """Of an arm's joints, in the unit of the driver's `effort` field. The default is in N m."""
    clearance_m: float = Field(default=0.01, ge=0.005, le=0.1)


class Cell(Settings):
    version: Annotated[int, versions_up_to(CELL_VERSION)] = CELL_VERSION
    simulated: bool = False
    speed: float = Field(default=REAL_SPEED, gt=0, le=1)
    right: Side
    left: Side
    table: Box
    support: Box | None = None
    """What the object stands on, if not the table. Its top is at z = 0."""
    keep_out: dict[Name, Box] = Field(default_factory=dict)
    cameras: dict[Name, Camera] = Field(min_length=2, max_length=8)
    femto: Femto = Femto()
    estimator: Estimator = Estimator()
    timing: Timing = Timing()
    safety: Safety = Safety()
    network: Literal["local", "lan"] = "local"
    """`local` keeps every message on this machine."""
    machines: dict[Name, list[str]] = Field(default_factory=dict)
    """Nodes that run on other machines, by the machine's name."""

    @model_validator(mode="before")
    @classmethod
    def _full_speed_in_simulation(cls, block: Any) -> Any:
        keys = {str(key).lower(): value for key, value in block.items()} if isinstance(block, dict) else {}
        simulated = keys.get("simulated") in (True, "true", "True", "TRUE")
        return {**block, "speed": 1.0} if simulated and "speed" not in keys else block

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        name, stand = ("support", self.support) if self.support else ("table", self.table)
        top = stand.position[2] + stand.size[2] / 2
        if abs(top) > 0.002:
            raise ValueError(f"{name}: its top is at z = {top:.3f}. The object stands at z = 0; move the origin there.")
        if self.simulated and self.network != "local":
            raise ValueError("network: a simulated cell never leaves this machine. Remove the line.")
        if self.machines and self.network != "lan":
            raise ValueError("machines: nodes on other machines need `network: lan`. Add it.")
        if self.right.arm.namespace == self.left.arm.namespace or self.right.hand.prefix == self.left.hand.prefix:
            raise ValueError("right and left have the same arm.namespace or hand.prefix. Give each side its own.")
        return self

    @model_validator(mode="after")
    def _cameras_fit(self) -> Self:
        serials = list(self.serials.values())
        for name, camera in self.cameras.items():
            if camera.actual and not self.simulated:
                raise ValueError(f"cameras.{name}.actual is for simulated cells. Remove it.")
            if serials.count(camera.serial or "") > 1:
                raise ValueError(f"cameras.{name}.serial: {camera.serial} is given twice. Give each camera its own.")
            if name in self.serials and self.estimator.kind != "builtin" and not camera.registered:
                raise ValueError(
                    f"cameras.{name}: {self.estimator.kind} needs depth in the colour camera's frame. Add "
                    "`registered: true`. The pose is then that frame's, 3 cm and 6 degrees from the depth camera's."
                )
        if serials and self.femto.primary not in (None, *self.serials):
            primary = str(self.femto.primary)
            raise ValueError(f"femto.primary: '{primary}' is no camera with a serial. {suggest(primary, self.serials)}")
        if serials and self.timing.camera_rate_hz > 30:
            raise ValueError(f"timing.camera_rate_hz is {self.timing.camera_rate_hz:g}. A Femto Bolt gives up to 30.")
        return self

    @property
    def serials(self) -> dict[str, str]:
        """Of the cameras that the graph drives itself. A simulated cell drives none."""
        return {name: each.serial for name, each in self.cameras.items() if each.serial and not self.simulated}

    @property
    def as_built(self) -> Self:
        """With each simulated camera where it really is."""
        moved = {name: each.model_copy(update=dict(each.actual)) for name, each in self.cameras.items() if each.actual}
        return self.model_copy(update={"cameras": self.cameras | moved})

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.right, self.left

    @property
    def obstacles(self) -> dict[str, Box]:
        fixed = {"table": self.table} | ({"support": self.support} if self.support else {})
        return fixed | {f"keep_out_{name}": box for name, box in self.keep_out.items()}

    @property
    def digest(self) -> str:
        return digest_of(self.model_dump_json().encode())

    @property
    def home(self) -> np.ndarray:
        return np.radians([getattr(self, side).arm.home_deg for side in SIDES])


def load_cell(path: Path | None = None) -> Cell:
    """The cell in `path`, or the simulated one."""
    return read_yaml(path or SIMULATED_CELL, Cell)
