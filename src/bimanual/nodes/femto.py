"""One machine's Femto Bolts, on the topics and in the frames of Orbbec's own driver."""

import fcntl
from array import array
from contextlib import closing, suppress
from functools import partial
from typing import BinaryIO

import cv2
import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, Image

from bimanual.cell.config import Cell
from bimanual.nodes.convert import from_depth, from_intrinsics, from_pose, optical_frame, to_stamp
from bimanual.nodes.graph import Options, attached
from bimanual.nodes.port import Port
from bimanual.perception import femto
from bimanual.perception.femto_images import Picture
from bimanual.policies.bundle import Bundle

_TEND_S = 0.1
_INFO_KINDS = {"depth": "info", "color": "color_info"}


class _Outlet:
    def __init__(self, port: Port, name: str) -> None:
        self._port, topic = port, partial(port.topics.camera, name)
        self._colour_topics = topic("color"), topic("color_info")
        self._frames = {"color": f"{name}_color_optical_frame", "depth": optical_frame(port.cell, name)}
        self._images = {kind: port.publisher(Image, topic(kind), depth=2) for kind in _INFO_KINDS}
        self._infos = {kind: port.publisher(CameraInfo, topic(to), latched=True) for kind, to in _INFO_KINDS.items()}
        self._publish_pose, self._told = port.publisher(PoseStamped, port.topics.colour_pose(name), latched=True), False

    def wants_colour(self) -> bool:
        return any(self._port.count_subscribers(topic) for topic in self._colour_topics)

    def send(self, pictures: dict[str, Picture], depth_from_colour: np.ndarray | None) -> None:
        if depth_from_colour is not None and not self._told:
            pose, self._told = PoseStamped(pose=from_pose(depth_from_colour)), True
            pose.header.frame_id = self._frames["depth"]
            self._publish_pose(pose)
        for kind, picture in pictures.items():
            info = from_intrinsics(self._frames[kind], picture.intrinsics)
            info.header.stamp = to_stamp(picture.stamp)
            self._infos[kind](info)
            convert = from_depth if kind == "depth" else _from_rgb
            self._images[kind](convert(picture.stamp, self._frames[kind], picture.pixels))


def _from_rgb(time: float, frame: str, rgb: np.ndarray) -> Image:
    message = Image(height=rgb.shape[0], width=rgb.shape[1], encoding="rgb8", step=3 * rgb.shape[1])
    message.header.stamp, message.header.frame_id, message.data = to_stamp(time), frame, array("B", rgb.tobytes())
    return message


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options, machine: str | None = None) -> None:
        self._names = attached(cell, machine)
        self.port = Port(f"femto_{machine}" if machine else "femto", cell, options.domain)
        cv2.setNumThreads(1)  # each camera has a thread already

    def run(self) -> None:
        with femto.SETTINGS.open("rb") as lock:
            if not any(_locked(lock) for _ in self.port.ticks(_TEND_S)):
                return
            outlets: dict[str, femto.Outlet] = {name: _Outlet(self.port, name) for name in self._names}
            with closing(femto.FemtoBolts(self.port.cell, outlets, self.port.log.warning)) as cameras:
                for _ in self.port.ticks(_TEND_S):
                    cameras.tend()


def _locked(file: BinaryIO) -> bool:
    """A camera serves one process. `calibrate` starts this node whether or not a deployed graph has one."""
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
