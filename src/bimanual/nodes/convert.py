"""Between ROS messages and the library's values. Quaternions are xyzw on one side and wxyz on the other."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion
from sensor_msgs.msg import CameraInfo, Image, JointState

from bimanual.cell.config import Cell
from bimanual.cell.urdf import MOTOR_NAMES
from bimanual.files import InputError
from bimanual.perception.camera import Intrinsics

WORLD = "world"
_DEPTH_ENCODINGS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}


def seconds(stamp: Time) -> float:
    return stamp.sec + stamp.nanosec * 1e-9


def to_stamp(time: float) -> Time:
    whole, nanoseconds = divmod(round(time * 1e9), 10**9)
    return Time(sec=whole, nanosec=nanoseconds)


def optical_frame(cell: Cell, camera: str) -> str:
    """The frame of a camera's depth image, whose pose the cell file gives."""
    return f"{camera}_{'color' if cell.cameras[camera].registered else 'depth'}_optical_frame"


def doubles(values: Any) -> "array[float]":
    """A message takes this type as it is. Any other it checks item by item."""
    return array("d", np.asarray(values, dtype=float).tobytes())


def named_values(time: float, names: Sequence[str], values: Any) -> JointState:
    """With None for `values`, the message says that there is nothing to report."""
    message = JointState() if values is None else JointState(name=list(names), position=doubles(values))
    message.header.stamp, message.header.frame_id = to_stamp(time), WORLD
    return message


def from_target(time: float, target: list[float] | None) -> JointState:
    return named_values(time, MOTOR_NAMES, target)


def to_target(message: JointState) -> np.ndarray | None:
    """NaN for each motor that the message lacks."""
    given = dict(zip(message.name, message.position, strict=False))
    return np.array([given.get(name, np.nan) for name in MOTOR_NAMES]).reshape(2, -1) if given else None


def from_point(xyz: Any) -> Point:
    return Point(x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]))


def from_pose(pose: np.ndarray) -> Pose:
    w, x, y, z = pose[3:7].tolist()
    return Pose(position=from_point(pose), orientation=Quaternion(x=x, y=y, z=z, w=w))


def to_pose(message: Pose) -> list[float]:
    point, turn = message.position, message.orientation
    return [point.x, point.y, point.z, turn.w, turn.x, turn.y, turn.z]


def from_depth(time: float, frame: str, millimetres: np.ndarray) -> Image:
    height, width = millimetres.shape
    message = Image(height=height, width=width, encoding="16UC1", step=2 * width)
    message.header.stamp, message.header.frame_id = to_stamp(time), frame
    message.data = array("B", millimetres.astype("<u2").tobytes())
    return message


def to_depth(message: Image) -> np.ndarray:
    """Metres as float32, 0 where invalid."""
    if message.encoding not in _DEPTH_ENCODINGS:
        raise InputError(f"a depth image is encoded as {message.encoding}. Set depth_topic to a 16UC1 or 32FC1 topic.")
    code, scale = _DEPTH_ENCODINGS[message.encoding]
    rows = np.frombuffer(message.data, (">" if message.is_bigendian else "<") + code).reshape(message.height, -1)
    depth = rows[:, : message.width].astype(np.float32) * np.float32(scale)
    return np.nan_to_num(depth, copy=False, posinf=0, neginf=0) if code == "f4" else depth


def to_rgb(message: Image) -> np.ndarray:
    if message.encoding not in ("rgb8", "bgr8", "rgba8", "bgra8"):
        raise InputError(f"a colour image is encoded as {message.encoding}. Set color_topic to an rgb8 or bgr8 topic.")
    channels, rows = len(message.encoding) - 1, np.frombuffer(message.data, np.uint8).reshape(message.height, -1)
    pixels = rows[:, : channels * message.width].reshape(message.height, message.width, channels)
    return pixels[..., :3] if message.encoding.startswith("rgb") else pixels[..., 2::-1]


def from_intrinsics(frame: str, camera: Intrinsics) -> CameraInfo:
    k = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1.0]])
    message = CameraInfo(width=camera.width, height=camera.height, distortion_model="plumb_bob", d=[0.0] * 5)
    message.k, message.r, message.p = k.ravel(), np.eye(3).ravel(), np.column_stack([k, np.zeros(3)]).ravel()
    message.header.frame_id = frame
    return message
