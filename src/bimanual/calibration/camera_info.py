"""Reads the `camera_info` YAML that ROS's calibration tools write."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, PositiveInt

from bimanual.files import InputError, read_yaml
from bimanual.perception.camera import Intrinsics


class _Matrix(BaseModel, allow_inf_nan=False):
    data: list[float] = Field(min_length=9, max_length=9)


class _Coefficients(BaseModel, allow_inf_nan=False):
    data: list[float] = Field(max_length=8)


class _CameraInfo(BaseModel):
    image_width: PositiveInt
    image_height: PositiveInt
    camera_matrix: _Matrix
    distortion_model: Literal["plumb_bob", "rational_polynomial"] = "plumb_bob"
    distortion_coefficients: _Coefficients


def read_camera_info(path: Path) -> Intrinsics:
    info = read_yaml(path, _CameraInfo)
    fx, _, cx, _, fy, cy, *_ = info.camera_matrix.data
    if not (fx > 1 and fy > 1 and 0 < cx < info.image_width and 0 < cy < info.image_height):
        raise InputError(f"{path}: camera_matrix is {info.camera_matrix.data}. Give fx 0 cx 0 fy cy 0 0 1, in pixels.")
    return Intrinsics(info.image_width, info.image_height, fx, fy, cx, cy, tuple(info.distortion_coefficients.data))
