"""Keeps a machine's Femto Bolts streaming: finds each by its serial number, starts them in order, and reconnects."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyorbbecsdk as sdk

from bimanual.cell.config import Cell
from bimanual.files import read_bytes
from bimanual.perception import usb
from bimanual.perception.femto_images import Developer, Picture

SETTINGS = Path(__file__).with_name("femto.xml")
SILENCE_S = 4.0
"""A camera takes a second or two to give its first frame."""
_RETRY_S, _WAIT_MS, _DEPTH_GAP_US, _RATES_HZ = 1.0, 100, 160, (5, 15, 30)
_SDK_ERRORS = sdk.OBError, RuntimeError
_MODES = sdk.OBMultiDeviceSyncMode


class Outlet(Protocol):
    """Where one camera's images go. It is called from that camera's thread."""

    def wants_colour(self) -> bool: ...

    def send(self, pictures: dict[str, Picture], depth_from_colour: np.ndarray | None) -> None: ...


class _Stream:
    """One camera, from being opened until it is closed or fails."""

    def __init__(self, device: Any, config: Any, registered: bool, outlet: Outlet) -> None:
        self._pipeline, self._developer, self._outlet = sdk.Pipeline(device), Developer(registered), outlet
        self.sets = self.images = 0
        self.failure = ""
        self._closing = False
        self._pipeline.start(config)
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def _read(self) -> None:
        try:
            while not self._closing:
                if (frames := self._pipeline.wait_for_frames(_WAIT_MS)) is not None:
                    pictures = self._developer.develop(frames, self._outlet.wants_colour())
                    self._outlet.send(pictures, self._developer.depth_from_colour)
                    self.sets, self.images = self.sets + 1, self.images + ("depth" in pictures)
        except _SDK_ERRORS as error:
            self.failure = f"has failed ({error})"

    def close(self) -> None:
        self._closing = True
        self._thread.join()
        with suppress(*_SDK_ERRORS):  # an unplugged camera cannot be told to stop
            self._pipeline.stop()


@dataclass
class _Camera:
    name: str
    serial: str
    mode: Any
    delay_us: int
    outlet: Outlet
    stream: _Stream | None = None
    images: int = 0
    since: float = -np.inf
    """When it was last opened, closed or seen to deliver."""
    joined_late: bool = False
    """A secondary that was started after its primary, and has not delivered yet."""
    state: str = ""


class FemtoBolts:
    """Call `tend` a few times a second. `say` hears of each change in a camera's state."""

    def __init__(self, cell: Cell, outlets: dict[str, Outlet], say: Callable[[str], object]) -> None:
        self._cell, self._say, self._unplugged = cell, say, set[str]()
        order = sorted(cell.serials, key=lambda name: name != cell.femto.primary)
        wired = cell.femto.wired and len(order) > 1
        self._cameras = [
            _Camera(name, cell.serials[name], mode, place * _DEPTH_GAP_US * wired, outlets[name])
            for place, name in enumerate(order)
            for mode in [_MODES.STANDALONE if not wired else _MODES.SECONDARY if place else _MODES.PRIMARY]
            if name in outlets
        ][::-1]  # the primary starts last
        if usb.lacks_memory():
            say(f"Too little memory for USB; frames will be lost. {usb.MORE_MEMORY}")
        read_bytes(SETTINGS)  # the SDK passes over a missing file, and then broadcasts
        self._context = sdk.Context(str(SETTINGS))
        self._context.set_device_changed_callback(self._on_change)

    def tend(self) -> None:
        for camera in self._cameras:
            now = time.monotonic()  # opening a camera takes seconds
            if camera.stream:
                self._watch(camera, camera.stream, now)
            elif now - camera.since >= _RETRY_S:
                self._open(camera, now)

    def close(self) -> None:
        for camera in reversed(self._cameras):
            self._close(camera, 0.0)

    def _on_change(self, removed: Any, added: Any) -> None:
        """On a thread of the SDK's, where no device may be touched."""
        self._unplugged.update(_serials(removed))

    def _open(self, camera: _Camera, now: float) -> None:
        camera.since, camera.images = now, 0
        self._unplugged.discard(camera.serial)
        try:
            devices = self._context.query_devices()
            if camera.serial not in (present := _serials(devices)):
                found = ", ".join(present) or "none"
                self._note(camera, f"is not connected (found: {found}). Check its serial, cables and udev rules")
                return
            device = devices.get_device_by_serial_number(camera.serial)
            sync = device.get_multi_device_sync_config()
            sync.mode, sync.depth_delay_us, sync.trigger_out_enable = camera.mode, camera.delay_us, True
            sync.color_delay_us = sync.trigger_to_image_delay_us = sync.trigger_out_delay_us = 0
            device.set_multi_device_sync_config(sync)
            device.enable_global_timestamp(True)
            registered = self._cell.cameras[camera.name].registered
            camera.stream = _Stream(device, self._config(registered), registered, camera.outlet)
        except _SDK_ERRORS as error:
            self._note(camera, f"does not start ({error}). It needs USB 3, OpenGL 4.3, and no other program using it")
            return
        camera.joined_late = camera.mode == _MODES.SECONDARY and self._primary() is not None
        for each in self._cameras if camera.mode == _MODES.PRIMARY else [camera]:
            each.since = time.monotonic()

    def _config(self, registered: bool) -> Any:
        rate = next(rate for rate in _RATES_HZ if rate >= self._cell.timing.camera_rate_hz)
        size = (320, 288) if self._cell.femto.binned else (640, 576)
        config, modes = sdk.Config(), sdk.OBFrameAggregateOutputMode
        config.enable_video_stream(sdk.OBStreamType.DEPTH_STREAM, *size, rate, sdk.OBFormat.Y16)
        # JPEG is left undecoded while nobody listens, and depth need not wait for it unless it is to be registered.
        config.enable_video_stream(sdk.OBStreamType.COLOR_STREAM, 1280, 720, rate, sdk.OBFormat.MJPG)
        config.set_frame_aggregate_output_mode(modes.FULL_FRAME_REQUIRE if registered else modes.DISABLE)
        return config

    def _watch(self, camera: _Camera, stream: _Stream, now: float) -> None:
        if camera.serial in self._unplugged or stream.failure:
            self._note(camera, "was unplugged" if camera.serial in self._unplugged else stream.failure)
            self._close(camera, now)
        elif stream.images > camera.images:
            camera.images, camera.since, camera.joined_late = stream.images, now, False
            self._note(camera, "is streaming")
        elif now - camera.since > SILENCE_S:
            self._revive(camera, stream, now)

    def _revive(self, camera: _Camera, stream: _Stream, now: float) -> None:
        if stream.sets or camera.mode != _MODES.SECONDARY:
            untimed = stream.sets and not stream.images
            self._note(camera, "gives no depth with a capture time" if untimed else "has gone silent")
            self._close(camera, now)
        elif camera.joined_late and (primary := self._primary()):
            # Once only: this interrupts every camera, and it cannot mend a cable.
            self._note(primary, f"is started again, for {camera.name} to take its trigger")
            self._close(primary, -np.inf)
            for each in self._cameras:
                each.joined_late = False
        else:
            self._note(camera, "gets no trigger. Check the sync cables and femto.primary, or set femto.wired to false")

    def _primary(self) -> _Camera | None:
        """If it is attached here, and open."""
        return next((each for each in self._cameras if each.mode == _MODES.PRIMARY and each.stream), None)

    def _close(self, camera: _Camera, now: float) -> None:
        if camera.stream:
            camera.stream.close()
        camera.stream, camera.since = None, now

    def _note(self, camera: _Camera, state: str) -> None:
        if state != camera.state:
            camera.state = state
            self._say(f"Camera {camera.name} ({camera.serial}) {state}.")


def _serials(devices: Any) -> list[str]:
    return [devices.get_device_serial_number_by_index(index) for index in range(devices.get_count())]
