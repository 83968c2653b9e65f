"""Reads a `camera_info`: a live message, what `ros2 topic echo` prints of one, or a file of ROS's calibration tools."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, model_validator

from bimanual.files import Foreign, InputError, read_yaml
from bimanual.perception.camera import Intrinsics

_MESSAGE = {"width": "image_width", "height": "image_height", "k": "camera_matrix", "d": "distortion_coefficients"}
_MODELS = "plumb_bob", "rational_polynomial"


class _Matrix(Foreign):
    rows: int | None = None
    cols: int | None = None
    data: list[float]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.rows and self.cols and len(self.data) != self.rows * self.cols:
            raise ValueError(f"has {len(self.data)} numbers for {self.rows} x {self.cols}. Use decimal points.")
        return self


class _Region(Foreign):
    """The part of the sensor that is read out, in unbinned pixels. A size of 0 stands for all of it."""

    x_offset: NonNegativeInt = 0
    y_offset: NonNegativeInt = 0
    width: NonNegativeInt = 0
    height: NonNegativeInt = 0


class _CameraInfo(Foreign):
    image_width: PositiveInt
    image_height: PositiveInt
    camera_matrix: _Matrix
    distortion_model: str = "plumb_bob"
    distortion_coefficients: _Matrix
    binning_x: NonNegativeInt = 0
    binning_y: NonNegativeInt = 0
    roi: _Region = _Region()

    @model_validator(mode="before")
    @classmethod
    def _from_a_message(cls, block: Any) -> Any:
        if not (isinstance(block, dict) and ("k" in block or "K" in block)):
            return block
        named = {_MESSAGE.get(str(key).lower(), key): value for key, value in block.items()}
        return {key: {"data": value} if isinstance(value, list) else value for key, value in named.items()}

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if (count := len(self.distortion_coefficients.data)) not in (0, 4, 5, 8, 12, 14):
            raise ValueError(
                f"distortion_coefficients has {count} numbers. Give 4, 5, 8, 12 or 14, with decimal points."
            )
        self.intrinsics()
        return self

    def intrinsics(self) -> Intrinsics:
        size = self.image_width, self.image_height
        return _intrinsics(self, size, self.camera_matrix.data, self.distortion_coefficients.data)


def _intrinsics(info: Any, size: tuple[int, int], k: list[float], distortion: list[float]) -> Intrinsics:
    """`size` and `k` are the whole sensor's. The images are cut to `info.roi` first, and then binned."""
    fx, _, cx, _, fy, cy, *_ = *k, *[0.0] * 6
    plain = len(k) == 9 and np.allclose(k, [fx, 0, cx, 0, fy, cy, 0, 0, 1], rtol=0, atol=0.5)
    if not (plain and fx > 1 and fy > 1 and 0 < cx < size[0] and 0 < cy < size[1]):
        raise ValueError(f"camera_matrix is {k}. Give fx 0 cx 0 fy cy 0 0 1, in pixels.")
    if any(distortion) and info.distortion_model.lower() not in _MODELS:
        raise ValueError(f"distortion_model is '{info.distortion_model}'. Calibrate with {' or '.join(_MODELS)}.")
    left, top, width, height = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    width, height = width or size[0], height or size[1]
    if left + width > size[0] or top + height > size[1]:
        raise ValueError(
            f"roi is {width}x{height} at ({left}, {top}), which leaves the sensor's {size[0]}x{size[1]}. "
            "The width and height of a camera_info are those of the whole sensor."
        )
    across, down = info.binning_x or 1, info.binning_y or 1
    lens = fx / across, fy / down, (cx - left) / across, (cy - top) / down
    return Intrinsics(width // across, height // down, *lens, tuple(distortion))


def read_camera_info(path: Path) -> Intrinsics:
    """The intrinsics of the images as they are delivered, after any cropping and binning."""
    return read_yaml(path, _CameraInfo).intrinsics()


def intrinsics_of(message: Any) -> Intrinsics:
    """The same, of a `sensor_msgs/CameraInfo`."""
    try:
        return _intrinsics(message, (message.width, message.height), list(map(float, message.k)), list(message.d))
    except ValueError as error:
        raise InputError(f"a camera_info cannot be used: {error}") from None
