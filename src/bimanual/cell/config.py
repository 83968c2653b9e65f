"""The cell file: where the robots, the table and the cameras are, and how to reach their drivers."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, ValidationInfo, field_validator, model_validator

from bimanual.cell.cameras import Camera, Femto
from bimanual.cell.estimator import Estimator
from bimanual.cell.fields import Metres, Name, Placement, resolved
from bimanual.cell.robots import ARM, SIDES, Vector
from bimanual.cell.sides import Side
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
    hand_tracking_error_rad: float = Field(default=0.5, gt=0, le=1.5)
    """For each joint that a motor drives. A firm grasp holds fingers back from their commands by less."""
    hand_full_drive_s: float = Field(default=90.0, gt=0)
    """The longest that a hand's motor may give all that it has."""
    hand_temperature_c: float = Field(default=55.0, gt=0, lt=60)
    """A Shadow motor cuts out at 60, and would drop what it holds."""
    wrist_force_n: float = Field(default=100.0, gt=0)
    joint_effort: tuple[PositiveFloat, ...] = Field(
        default=tuple(0.9 * link.effort for link in ARM), min_length=6, max_length=6
    )
    """Of an arm's joints, in N m. A real driver's motor currents are converted."""
    clearance_m: float = Field(default=0.01, ge=0.005, le=0.1)


class Cell(Settings):
    version: Annotated[int, versions_up_to(CELL_VERSION)] = CELL_VERSION
    simulated: bool = False
    speed: float = Field(default=math.nan, gt=0, le=1, validate_default=True)
    """Unless given, `REAL_SPEED`, and 1 in simulation."""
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

    @field_validator("speed", mode="before")
    @classmethod
    def _full_speed_in_simulation(cls, speed: Any, info: ValidationInfo) -> Any:
        return speed if speed is not math.nan else 1.0 if info.data.get("simulated") else REAL_SPEED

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
        right, left = self.right.arm, self.left.arm
        # Only joint states can say which arm they are about.
        for kind in ["command", "speed", "program", "safety", "mode", "wrench"] + ["state"] * (
            right.prefix == left.prefix
        ):
            if (topic := right.topic(kind)) == left.topic(kind):
                raise ValueError(f"both arms have the {kind}_topic {topic}. Give each side its own arm.namespace.")
        if self.right.hand.prefix == self.left.hand.prefix:
            raise ValueError("right and left have the same hand.prefix. Give each side its own.")
        return self

    @model_validator(mode="after")
    def _own_topics(self) -> Self:
        """A command topic that two controllers share moves the wrong one. Cameras that share one always agree."""
        owners = {side.arm.topic("command"): f"{name}.arm" for name, side in zip(SIDES, self.sides, strict=True)}
        topics = {
            f"{name}.hand.{field}": resolved("", getattr(side.hand, field))
            for name, side in zip(SIDES, self.sides, strict=True)
            for field in ("finger_topic", "wrist_topic")
        } | {f"cameras.{name}.depth_topic": resolved(name, each.depth_topic) for name, each in self.cameras.items()}
        for field, topic in topics.items():
            if (first := owners.setdefault(topic, field)) != field:
                raise ValueError(f"{field} is {topic}, which {first} has too. Give each its own topic.")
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
