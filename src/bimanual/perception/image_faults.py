"""Faults of a camera's driver that would otherwise look like a missing object."""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.perception.camera import Intrinsics

_REGION_M = 0.15
"""The radius around the world's origin in which a camera sees the object, or what it stands on."""
_MIN_PIXELS, _IMPLAUSIBLE = 20, 3.0
_USUAL_FACTORS = np.array([4, 10, 100, 1000])
"""Between the units that depth cameras use: 0.1 mm, 0.25 mm, 1 mm, 1 cm and 1 m."""


class ImageFault(NamedTuple):
    detail: str
    fix: str

    def __str__(self) -> str:
        return f"{self.detail}. {self.fix}"


def size_fault(stream: str, width: int, height: int, camera: Intrinsics) -> ImageFault | None:
    """Whether an image of the depth or colour `stream` differs in size from what its `camera_info` describes."""
    if (width, height) == (camera.width, camera.height):
        return None
    return ImageFault(
        f"its {stream} image is {width}x{height}, but its camera_info describes {camera.width}x{camera.height}",
        "Name this stream's own camera_info in the cell file. A driver that bins or crops must say so in the "
        "message's binning and roi.",
    )


def unit_fault(
    depth: np.ndarray, encoding: str, camera: Intrinsics, world_from_camera: np.ndarray
) -> ImageFault | None:
    """Whether the depths towards the world's origin are several times off that origin's known distance.

    Args:
        depth: The image as its `encoding` says to read it, in metres and 0 where invalid.
        encoding: The image message's, for the explanation.
        camera: The image's intrinsics.
        world_from_camera: The camera's pose in the cell file.
    """
    origin = geometry.invert(world_from_camera)[:3]
    if origin[2] < _REGION_M:
        return None
    corners = (origin[:2] + np.array([[-_REGION_M], [_REGION_M]])) / origin[2] * camera.k[:2] + camera.k[2:]
    (left, top), (right, bottom) = corners.clip(0).astype(int)
    region = depth[top:bottom, left:right]
    if len(valid := region[region > 0]) < _MIN_PIXELS:
        return None
    seen = float(np.median(valid))
    if (ratio := max(seen / origin[2], origin[2] / seen)) < _IMPLAUSIBLE:
        return None
    factor = _USUAL_FACTORS[np.abs(np.log(_USUAL_FACTORS / ratio)).argmin()]
    return ImageFault(
        f"its depth unit looks wrong: its {encoding} values are about {factor} times too "
        f"{'large' if seen > origin[2] else 'small'} ({seen:.3g} m to the reset region, not {origin[2]:.2f} m)",
        "Set the driver's depth unit, so that 16UC1 is in millimetres and 32FC1 in metres. If it is, the camera does "
        "not see the reset region where its pose in the cell file puts it.",
    )
