"""The cell file's cameras."""

import math
from typing import Self

import numpy as np
from pydantic import model_validator

from bimanual import geometry
from bimanual.cell.fields import Metres, Name, Placement, Serial, Topic
from bimanual.cell.robots import Vector
from bimanual.files import Settings


class Viewpoint(Settings):
    """An optical frame: z forward, x right, y down."""

    position: Metres
    rpy_deg: Vector | None = None
    look_at: Metres | None = None

    @model_validator(mode="after")
    def _aimed(self) -> Self:
        if (self.rpy_deg is None) == (self.look_at is None):
            raise ValueError("give either rpy_deg or look_at.")
        if self.look_at is not None and math.dist(self.look_at[:2], self.position[:2]) < 1e-3:
            raise ValueError("look_at is straight above or below the camera, which leaves its roll open. Use rpy_deg.")
        return self

    @property
    def pose(self) -> np.ndarray:
        if self.rpy_deg is not None:
            return geometry.pose_of(self.position, np.radians(self.rpy_deg))
        x, y, z = np.array(self.look_at) - self.position
        roll, yaw = np.arctan2(z, np.hypot(x, y)) - np.pi / 2, np.arctan2(y, x) - np.pi / 2
        return geometry.pose_of(self.position, (roll, 0.0, yaw))


class Camera(Viewpoint):
    """Its pose is that of the frame in which its depth topic is published."""

    serial: Serial | None = None
    """Of a Femto Bolt that the graph is to drive. Without one, another driver publishes the topics."""
    registered: bool = False
    """Whether depth is published in the colour camera's frame, which moves the pose by 3 cm and 6 degrees."""
    color: Placement | None = None
    """The colour camera's optical frame in the depth camera's. Only calibration needs it."""
    actual: Viewpoint | None = None
    """Where a simulated camera really is, if not where the graph takes it to be."""
    depth_topic: Topic = "depth/image_raw"
    info_topic: Topic = "depth/camera_info"
    color_topic: Topic = "color/image_raw"
    color_info_topic: Topic = "color/camera_info"

    @model_validator(mode="after")
    def _one_frame(self) -> Self:
        if self.registered and self.color:
            moved = Placement.of(geometry.compose(self.pose, self.color.pose))
            raise ValueError(
                "with `color`, the pose is the depth camera's, and `registered` needs the colour camera's. Remove "
                f"`color` and give position: {list(moved.position)}, rpy_deg: {list(moved.rpy_deg)}."
            )
        return self

    @property
    def depth_from_colour(self) -> np.ndarray | None:
        return geometry.IDENTITY if self.registered else self.color.pose if self.color else None


class Femto(Settings):
    """For the cameras that have a serial number."""

    wired: bool = True
    """Whether sync cables join them. Without, their lasers disturb each other's depth."""
    primary: Name | None = None
    """The camera whose cable triggers the others; the first, unless given."""
    binned: bool = False
    """Depth at 320x288 in place of 640x576."""
