"""Reads pose pairs as JSON, and the samples and results that easy_handeye2 saves."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import RootModel, model_validator

from bimanual import geometry
from bimanual.calibration.world import LINK_FRAME
from bimanual.files import Foreign, InputError, read_json, read_yaml
from bimanual.files.matrices import Rigid

_MAX_PAIRS_BYTES = 5_000_000
_Pairs = RootModel[list[tuple[Rigid, Rigid]]]


class _Vector(Foreign):
    x: float
    y: float
    z: float


class _Quaternion(_Vector):
    w: float


class _Transform(Foreign):
    translation: _Vector
    rotation: _Quaternion

    @model_validator(mode="after")
    def _plausible(self) -> Self:
        if abs((length := np.linalg.norm(self.pose[3:])) - 1) > 5e-3:
            raise ValueError(f"rotation has length {length:.3f}. Give a unit quaternion.")
        if (length := np.linalg.norm(self.pose[:3])) > 10:
            raise ValueError(f"translation is {length:.0f} m long. It seems to be in millimetres; give metres.")
        return self

    @property
    def pose(self) -> np.ndarray:
        shift, turn = self.translation, self.rotation
        return np.array([shift.x, shift.y, shift.z, turn.w, turn.x, turn.y, turn.z])


class _Sample(Foreign):
    robot: _Transform
    tracking: _Transform


class _Parameters(Foreign, str_to_lower=True):
    """A file of samples leaves them empty."""

    calibration_type: str = ""
    robot_base_frame: str = ""
    tracking_base_frame: str = ""


class _EasyHandEye(Foreign):
    parameters: _Parameters
    transform: _Transform | None = None
    samples: tuple[_Sample, ...] = ()


class Poses(NamedTuple):
    """Pairs to solve, or else a finished result."""

    pairs: np.ndarray
    base_from_camera: np.ndarray | None = None
    base_frame: str = ""
    camera_frame: str = ""


def read_poses(path: Path) -> Poses:
    if path.suffix.lower() == ".json":
        matrices = np.reshape(read_json(path, _Pairs, _MAX_PAIRS_BYTES).root, (-1, 2, 4, 4))
        return Poses(geometry.from_homogeneous(matrices) if len(matrices) else np.empty((0, 2, 7)))
    saved = read_yaml(path, _EasyHandEye)
    kind, camera = saved.parameters.calibration_type, saved.parameters.tracking_base_frame
    if kind not in ("", "eye_on_base"):
        raise InputError(f"{path}: calibration_type is {kind}. These cameras are fixed: calibrate with eye_on_base.")
    if camera.endswith(("_link", "color_frame", "depth_frame")) and "optical" not in camera:
        raise InputError(f"{path}: tracking_base_frame is {camera}: {LINK_FRAME}.")
    if not (saved.samples or saved.transform):
        raise InputError(f"{path}: has neither samples nor a transform. Take samples in easy_handeye2, and save them.")
    # For a fixed camera it stores the base in the effector's frame.
    pairs = np.reshape(
        [[geometry.invert(_unit(each.robot)), _unit(each.tracking)] for each in saved.samples], (-1, 2, 7)
    )
    return Poses(pairs, _unit(saved.transform) if saved.transform else None, saved.parameters.robot_base_frame, camera)


def _unit(transform: _Transform) -> np.ndarray:
    pose = transform.pose
    return np.concatenate([pose[:3], pose[3:] / np.linalg.norm(pose[3:])])
