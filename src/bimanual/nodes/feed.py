"""A real cell's images and one arm's joints, for calibration. It sends nothing."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, Image, JointState

from bimanual.calibration.camera_info import intrinsics_of
from bimanual.calibration.capture import Lens
from bimanual.calibration.live import Shot, Wrists, wrist_history
from bimanual.calibration.world import depth_from_colour
from bimanual.cell.config import Cell
from bimanual.control.drivers import JointReader, arm_joint_names
from bimanual.files import FailureError, InputError
from bimanual.nodes import graph
from bimanual.nodes.convert import seconds, to_depth, to_rgb
from bimanual.nodes.port import Port
from bimanual.perception.image_faults import size_fault

_START_S, _SILENCE_S, _MAX_AGE_S, _MAX_SKEW_S = 30.0, 10.0, 2.0, 0.15
_KEPT = 6


class RosFeed:
    def __init__(self, port: Port, side: int | None) -> None:
        self._port, self._side = port, side
        self._heard: dict[str, deque[Any]] = {}
        self._joints: list[list[float]] = []
        cell, topics = port.cell, port.topics
        self._colours = [topics.camera(name, "color") for name in cell.cameras]
        for name in cell.cameras:
            for kind, message in (("color", Image), ("depth", Image), ("color_info", CameraInfo), ("info", CameraInfo)):
                self._listen(message, topics.camera(name, kind))
            if name in cell.serials:
                self._listen(PoseStamped, topics.colour_pose(name))
        if side is not None:
            reader = JointReader("arm", arm_joint_names(cell, side))
            port.listen(
                JointState, topics.arm(side, "state"), partial(self._on_joints, reader), foreign=True, depth=500
            )
        self._await(self._missing, _START_S)
        self._check_stamps()
        self._looked = port.now  # earlier images may have no joint states
        self.lenses = {name: self._lens(name) for name in cell.cameras}

    def look(self) -> dict[str, Shot]:
        topics = self._colours
        self._port.drain()
        self._await(lambda: [topic for topic in topics if _stamp(self._heard[topic][-1]) <= self._looked], _SILENCE_S)
        self._check_stamps()
        moment = min(_stamp(self._heard[topic][-1]) for topic in topics)
        shots = {}
        for name in self.lenses:
            colour, depth = (self._nearest(name, kind, moment) for kind in ("color", "depth"))
            timely = abs(_stamp(depth) - moment) < _MAX_SKEW_S
            ranged = (to_depth(depth), intrinsics_of(self._nearest(name, "info", moment))) if timely else None
            shots[name] = Shot(_stamp(colour), to_rgb(colour)[..., 1].copy(), ranged)  # green is sharpest
        self._looked = max(self._looked + 1e-3, moment + 0.005)  # past the others' images of the same trigger
        return shots

    def history(self) -> Wrists:
        return wrist_history(self._port.cell, self._side or 0, np.array(self._joints))

    def _check_stamps(self) -> None:
        for topic in self._colours:
            *before, newest = self._heard[topic]
            if not -_MAX_SKEW_S < (age := self._port.now - _stamp(newest)) < _MAX_AGE_S:
                raise FailureError(
                    f"{topic} is stamped {age:+.2f} s before this machine's time. Synchronise the clocks."
                )
            if len(before) == _KEPT - 1 and all(each.data == newest.data for each in before):
                raise FailureError(f"{topic} is stale: it repeats one image under fresh stamps. Restart its driver.")

    def _listen(self, kind: type, topic: str) -> None:
        self._heard[topic] = deque(maxlen=_KEPT)
        self._port.listen(kind, topic, self._heard[topic].append, foreign=True, depth=3)

    def _on_joints(self, reader: JointReader, message: JointState) -> None:
        if reader.update(self._port.now, _stamp(message), message.name, message.position, ()):
            self._joints.append([_stamp(message), *reader.positions])

    def _missing(self) -> list[str]:
        arm = [] if self._side is None or self._joints else [self._port.topics.arm(self._side, "state")]
        return arm + [topic for topic, heard in self._heard.items() if not heard]

    def _await(self, missing: Callable[[], list[str]], patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        while not self._port.interrupted and (topics := missing()):
            if time.monotonic() > deadline:
                raise FailureError(f"Nothing new comes on {', '.join(topics)}. Run `bimanual doctor`.")
            self._port.spin(0.05)
        if self._port.interrupted:
            raise KeyboardInterrupt

    def _nearest(self, name: str, kind: str, moment: float) -> Any:
        return min(self._heard[self._port.topics.camera(name, kind)], key=lambda each: abs(_stamp(each) - moment))

    def _lens(self, name: str) -> Lens:
        cell, told = self._port.cell, None
        image, colour, depth = (self._nearest(name, kind, self._port.now) for kind in ("color", "color_info", "info"))
        for stream, shown, info in (
            ("colour", image, colour),
            ("depth", self._nearest(name, "depth", self._port.now), depth),
        ):
            if fault := size_fault(stream, shown.width, shown.height, intrinsics_of(info)):
                raise InputError(f"camera {name}: {fault}")
        if name in cell.serials:
            pose = self._heard[self._port.topics.colour_pose(name)][-1].pose
            shift, turn = pose.position, pose.orientation
            told = [shift.x, shift.y, shift.z, turn.w, turn.x, turn.y, turn.z]
        if (
            colour.header.frame_id
            and (colour.header.frame_id == depth.header.frame_id) != cell.cameras[name].registered
        ):
            raise InputError(
                f"cameras.{name}.registered is {str(cell.cameras[name].registered).lower()}, but depth comes in "
                f"{depth.header.frame_id} and colour in {colour.header.frame_id}. Make the file and the driver agree."
            )
        return Lens(intrinsics=intrinsics_of(colour), depth_from_colour=depth_from_colour(cell, name, told).tolist())


@contextmanager
def open_feed(cell: Cell, file: str, side: int | None) -> Iterator[RosFeed]:
    """With this machine's Femto Bolts running, whether or not a graph is deployed."""
    driver = graph.camera_driver(cell, graph.Options(policy="box", cell=file))
    with graph.Running(driver), closing(Port("calibrate", cell, None)) as port:
        yield RosFeed(port, side)


def _stamp(message: Any) -> float:
    return seconds(message.header.stamp)
