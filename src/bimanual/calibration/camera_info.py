"""Reads a `camera_info` as ROS's calibration tools write it, or as `ros2 topic echo` prints it."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from bimanual.files import Foreign, read_yaml
from bimanual.perception.camera import Intrinsics

_MESSAGE = {"width": "image_width", "height": "image_height", "k": "camera_matrix", "d": "distortion_coefficients"}


class _Matrix(Foreign):
    rows: int | None = None
    cols: int | None = None
    data: list[float]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.rows and self.cols and len(self.data) != self.rows * self.cols:
            raise ValueError(f"has {len(self.data)} numbers for {self.rows} x {self.cols}. Use decimal points.")
        return self


class _CameraInfo(Foreign):
    image_width: PositiveInt
    image_height: PositiveInt
    camera_matrix: _Matrix
    distortion_model: Literal["plumb_bob", "rational_polynomial"] = "plumb_bob"
    distortion_coefficients: _Matrix

    @model_validator(mode="before")
    @classmethod
    def _from_a_message(cls, block: Any) -> Any:
        if not (isinstance(block, dict) and ("k" in block or "K" in block)):
            return block
        named = {_MESSAGE.get(str(key).lower(), key): value for key, value in block.items()}
        return {key: {"data": value} if isinstance(value, list) else value for key, value in named.items()}

    @model_validator(mode="after")
    def _pinhole(self) -> Self:
        given, count = self.camera_matrix.data, len(self.distortion_coefficients.data)
        fx, _, cx, _, fy, cy, *_ = *given, *[0.0] * 6
        plain = len(given) == 9 and np.allclose(given, [fx, 0, cx, 0, fy, cy, 0, 0, 1], rtol=0, atol=0.5)
        if not (plain and fx > 1 and fy > 1 and 0 < cx < self.image_width and 0 < cy < self.image_height):
            raise ValueError(f"camera_matrix is {given}. Give fx 0 cx 0 fy cy 0 0 1, in pixels.")
        if count not in (0, 4, 5, 8):
            raise ValueError(f"distortion_coefficients has {count} numbers. Give 4, 5 or 8, with decimal points.")
        return self


def read_camera_info(path: Path) -> Intrinsics:
    info = read_yaml(path, _CameraInfo)
    fx, _, cx, _, fy, cy, *_ = info.camera_matrix.data
    return Intrinsics(info.image_width, info.image_height, fx, fy, cx, cy, tuple(info.distortion_coefficients.data))
