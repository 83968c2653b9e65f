"""One camera's topics, as the Femto Bolt node, Orbbec's driver and the simulated cameras publish them."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from bimanual.calibration.camera_info import intrinsics_of
from bimanual.files import InputError
from bimanual.nodes.convert import seconds, to_depth, to_rgb
from bimanual.nodes.port import Port
from bimanual.perception.camera import REGISTER, Intrinsics
from bimanual.perception.image_faults import ImageFault, size_fault, unit_fault

_UNPAIRED = 4
"""Decoding can hold colour back by a few frames."""
_COLOUR_PATIENCE_S = 10.0
_PERSISTENT = 10
"""Frames in a row that must show a fault before it is named. An image may come a little before its camera_info."""
_INFO_KINDS = {"depth": "info", "colour": "color_info"}


@dataclass(frozen=True)
class Shot:
    """It is decoded only if it is used."""

    stamp: float
    camera: Intrinsics
    _depth: Image
    _colour: tuple[Image, Intrinsics] | None

    def depth(self) -> np.ndarray:
        return to_depth(self._depth)

    def unit_fault(self, world_from_camera: np.ndarray) -> ImageFault | None:
        return unit_fault(self.depth(), self._depth.encoding, self.camera, world_from_camera)

    def colour(self) -> list[np.ndarray]:
        """The undistorted RGB image, if the estimator needs one."""
        return [self._colour[1].undistort(to_rgb(self._colour[0]))] if self._colour else []


class FaultLog:
    """Names a camera's fault in the log once it has lasted, and again only if it has gone and come back."""

    def __init__(self, port: Port, name: str) -> None:
        self._log, self._name, self._frames = port.log, name, 0

    def note(self, fault: ImageFault | None) -> None:
        """Call once for each frame."""
        self._frames = self._frames + 1 if fault else 0
        if self._frames == _PERSISTENT:
            self._log.error(f"camera {self._name}: {fault}")


class Images:
    """Hands each new depth image to `handler`, with its colour image if need be. In lockstep, it or None each tick."""

    def __init__(self, port: Port, name: str, handler: Callable[[Shot | None], None]) -> None:
        self._port, self._name, self._handler, self._coloured = port, name, handler, port.cell.estimator.needs_colour
        self._infos: dict[str, Intrinsics] = {}
        self._depths: deque[Image] = deque(maxlen=_UNPAIRED if self._coloured else 1)
        self._colours: deque[Image] = deque(maxlen=_UNPAIRED)
        self._previous: object = None
        self._logs = {stream: FaultLog(port, name) for stream in _INFO_KINDS}
        kinds = ("info", "color_info")[: 1 + self._coloured]
        for kind in kinds:
            topic = port.topics.camera(name, kind)
            port.listen(CameraInfo, topic, partial(self._on_info, kind), foreign=True, latched=True, depth=1)
        deadline = np.inf
        while port.lockstep and len(self._infos) < len(kinds) and not port.interrupted:
            port.spin(0.1)
            deadline = min(deadline, time.monotonic() + _COLOUR_PATIENCE_S) if self._infos else deadline
            if time.monotonic() > deadline:
                raise InputError("FoundationPose needs colour, which simulated cameras lack. Use `kind: builtin`.")
        if self._coloured:
            port.listen(Image, port.topics.camera(name, "color"), self._on_colour, foreign=True, depth=2)
        port.listen(Image, port.topics.camera(name, "depth"), self._on_depth, foreign=True, depth=1 + self._coloured)

    def _on_info(self, kind: str, message: CameraInfo) -> None:
        self._infos[kind] = intrinsics_of(message)

    def _on_colour(self, message: Image) -> None:
        if message.data and self._fits("colour", message):
            self._colours.append(message)
        if not self._port.lockstep:
            self._handler(self._newest())

    def _on_depth(self, message: Image) -> None:
        # A frozen camera repeats its last image under fresh stamps. A live one never does: it has noise.
        if message.data and message.data != self._previous and self._fits("depth", message):
            self._depths.append(message)
        self._previous = message.data
        self._handler(self._newest())

    def _fits(self, stream: str, image: Image) -> bool:
        if camera := self._infos.get(_INFO_KINDS[stream]):
            fault = size_fault(stream, image.width, image.height, camera)
        else:
            topic = self._port.topics.camera(self._name, _INFO_KINDS[stream])
            fault = ImageFault(
                f"its {stream} images come, but nothing on {topic}", "Correct that topic in the cell file."
            )
        self._logs[stream].note(fault)
        return not fault

    def _newest(self) -> Shot | None:
        half_frame = 0.5 / self._port.cell.timing.camera_rate_hz
        for depth in reversed(self._depths):
            stamp, camera, colour = seconds(depth.header.stamp), self._infos["info"], None
            if size_fault("depth", depth.width, depth.height, camera):  # the camera_info has changed since it came
                continue
            if self._coloured:
                twins = [each for each in self._colours if abs(seconds(each.header.stamp) - stamp) < half_frame]
                if not twins:
                    continue
                colour = twins[-1], self._infos["color_info"]
                if not camera.registered_to(colour[1]):
                    raise InputError(f"camera {self._name}: its depth is not registered to its colour. {REGISTER}")
            while self._depths.popleft() is not depth:
                pass
            return Shot(stamp, camera, depth, colour)
        return None
