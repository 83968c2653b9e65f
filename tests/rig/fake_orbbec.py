"""Femto Bolts for a machine without any. Frames, profiles, configs and the align filter are the SDK's own.

Only the context, the devices and the pipeline are fakes, and they keep the real ones' rules: a secondary delivers only
once its primary was started after it, lasers that fire together spoil the depth, capture times are 0 by default, and a
set holds what the aggregate mode lets it.
"""

import threading
import time
from dataclasses import dataclass, field
from functools import cache
from xml.etree import ElementTree

import cv2
import numpy as np
import pyorbbecsdk as sdk

from bimanual import geometry
from bimanual.calibration.simulated import COLOUR, DEPTH_FROM_COLOUR

MODES, AGGREGATES, ARRIVAL_S = sdk.OBMultiDeviceSyncMode, sdk.OBFrameAggregateOutputMode, 0.1
COLOUR_LENS = {"k1": 0.0769, "k2": -0.1058, "p1": -0.0003, "p2": -0.0001, "k3": 0.0436}
DEPTH_LENS = {"k1": 0.5, "k2": -0.01, "p1": 0.001, "p2": -0.002, "k4": 0.84, "k5": 0.09, "k6": -0.01}
_PROFILES_LOCK = threading.Lock()
sdk.Context.set_logger_to_file(sdk.OBLogLevel.NONE, "")  # a real context would read this from our settings


def matrix(kind, width=1280):
    if kind == "color":
        return np.array([[COLOUR.fx, 0, COLOUR.cx], [0, COLOUR.fy, COLOUR.cy], [0, 0, 1]])
    return np.array([[252 * width / 320, 0, (width - 1) / 2], [0, 252 * width / 320, (0.9 * width - 1) / 2], [0, 0, 1]])


@cache
def _bend(kind, width, height):
    """For each pixel, where a pinhole camera has it. Solved on a coarse grid."""
    lens, k = COLOUR_LENS if kind == "color" else DEPTH_LENS, matrix(kind, width)
    order = np.array([lens.get(name, 0.0) for name in ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")])
    grid = np.stack(np.meshgrid(np.arange(3.5, width, 8), np.arange(3.5, height, 8)), axis=-1)
    straight = cv2.undistortPointsIter(grid.reshape(-1, 1, 2), k, order, None, k, (cv2.TERM_CRITERIA_COUNT, 20, 0))
    return cv2.resize(straight.reshape(grid.shape).astype(np.float32), (width, height))


def through_lens(kind, image):
    blend = cv2.INTER_LINEAR if kind == "color" else cv2.INTER_NEAREST
    return cv2.remap(image, _bend(kind, *image.shape[1::-1]), None, blend)


def jpeg(bgr):
    return cv2.imencode(".jpg", through_lens("color", bgr))[1]


def _blank(kind, size):
    kinds = sdk.OBFrameType
    both = (kinds.COLOR_FRAME, sdk.OBFormat.MJPG) if kind == "color" else (kinds.DEPTH_FRAME, sdk.OBFormat.Y16)
    return sdk.Frame.create_video_frame(*both, *size)


@cache
def _profiles(depth_size):
    profiles = {}
    for kind, size, lens in (("color", (1280, 720), COLOUR_LENS), ("depth", depth_size, DEPTH_LENS)):
        k, intrinsic, distortion = matrix(kind, size[0]), sdk.OBCameraIntrinsic(), sdk.OBCameraDistortion()
        intrinsic.width, intrinsic.height = size
        intrinsic.fx, intrinsic.fy, intrinsic.cx, intrinsic.cy = k[0, 0], k[1, 1], k[0, 2], k[1, 2]
        distortion.model = sdk.OBCameraDistortionModel.BROWN_CONRADY_K6
        for name, value in lens.items():
            setattr(distortion, name, value)
        profiles[kind] = _blank(kind, size).get_stream_profile().as_video_stream_profile()
        profiles[kind].set_intrinsic(intrinsic)
        profiles[kind].set_distortion(distortion)
    extrinsic, pose = sdk.OBExtrinsic(), geometry.to_homogeneous(geometry.invert(DEPTH_FROM_COLOUR)).astype(np.float32)
    extrinsic.rot, extrinsic.transform = pose[:3, :3].copy(), 1000 * pose[:3, 3]
    profiles["depth"].bind_extrinsic_to(profiles["color"], extrinsic)
    return profiles


def frames(colour, depth, stamp_us, scale=1.0, leave_out=None):
    """From a JPEG and depth counts, both as the lenses bend them."""
    both = sdk.Frame.create_frame_set()
    with _PROFILES_LOCK:
        profiles = _profiles(depth.shape[::-1])
    for kind, data in (("color", colour), ("depth", depth)):
        if kind == leave_out:
            continue
        frame = _blank(kind, (profiles[kind].get_width(), profiles[kind].get_height()))
        frame.set_stream_profile(profiles[kind])
        frame.update_data(data.tobytes().ljust(frame.get_data_size(), b"\0"))
        sdk.Frame.set_frame_device_timestamp_us(frame, stamp_us)
        if kind == "depth":
            frame.as_depth_frame().set_value_scale(scale)
        both.push_frame(frame)
    return both


@dataclass
class Unit:
    """A camera on the shelf, with what it was last told."""

    cabled: bool = True
    plugged: int = 1
    """0 while unplugged, and a new number each time it is plugged in."""
    sync: sdk.OBMultiDeviceSyncConfig = field(default_factory=sdk.OBMultiDeviceSyncConfig)
    timed: bool = False
    started: int = 0
    """Its place in the order of starts, or 0 while it is stopped."""
    failure: Exception | None = None


class Bus:
    """`scene(serial, stamp, depth_size)` gives a JPEG and depth counts."""

    def __init__(self, serials, scene, patch=setattr):
        self.units, self.scene, self.starts, self.callback = {serial: Unit() for serial in serials}, scene, [], None
        patch(sdk, "Context", lambda path: Context(self, path))
        patch(sdk, "Pipeline", Pipeline)
        patch(sdk, "Config", Config)
        # Only a device can set a frame's global time, so the time that can be set stands in for it.
        patch(sdk.Frame, "get_global_timestamp_us", sdk.Frame.get_timestamp_us)

    def unplug(self, serial):
        self.units[serial] = Unit(plugged=0)
        self.callback(DeviceList(self, [serial]), DeviceList(self, []))

    def plug(self, serial):
        self.units[serial] = Unit()
        self.callback(DeviceList(self, []), DeviceList(self, [serial]))

    def triggered(self, unit):
        primaries = [each for each in self.units.values() if each.sync.mode == MODES.PRIMARY and each.cabled]
        return unit.sync.mode != MODES.SECONDARY or (unit.cabled and any(p.started > unit.started for p in primaries))

    def disturbed(self, unit):
        others = [each for each in self.units.values() if each is not unit and each.started]
        synced = unit.sync.mode in (MODES.PRIMARY, MODES.SECONDARY)
        return any(not synced or abs(each.sync.depth_delay_us - unit.sync.depth_delay_us) < 160 for each in others)


class Context:
    def __init__(self, bus, path):
        assert ElementTree.parse(path).findtext("Device/EnumerateNetDevice") == "false", "it would broadcast"
        self._bus = bus

    def query_devices(self):
        return DeviceList(self._bus, [serial for serial, unit in self._bus.units.items() if unit.plugged])

    def set_device_changed_callback(self, arg0, /):
        self._bus.callback = arg0


class DeviceList:
    def __init__(self, bus, serials):
        self._bus, self._serials = bus, serials

    def get_count(self):
        return len(self._serials)

    def get_device_serial_number_by_index(self, arg0, /):
        return self._serials[arg0]

    def get_device_by_serial_number(self, serial_number, access_mode=None):
        if serial_number not in self._serials or self._bus.units[serial_number].started:
            raise sdk.OBError(f"{serial_number} is absent or busy")
        return Device(self._bus, serial_number)


class Device:
    def __init__(self, bus, serial):
        self._bus, self._serial, self._unit = bus, serial, bus.units[serial]

    def get_multi_device_sync_config(self):
        return sdk.OBMultiDeviceSyncConfig()

    def set_multi_device_sync_config(self, arg0, /):
        assert not self._unit.started and arg0.mode in (MODES.STANDALONE, MODES.PRIMARY, MODES.SECONDARY)
        self._unit.sync = arg0

    def enable_global_timestamp(self, enable):
        self._unit.timed = enable


class Config(sdk.Config):
    """The SDK's own does not give its mode back."""

    _mode = AGGREGATES.ANY_SITUATION

    def set_frame_aggregate_output_mode(self, arg0, /):
        super().set_frame_aggregate_output_mode(arg0)
        self._mode = arg0


class Pipeline:
    def __init__(self, device):
        self._bus, self._serial, self._unit = device._bus, device._serial, device._unit
        self._waiting, self._calls = [], 0

    def start(self, arg0, /):
        if failure := self._unit.failure:
            raise failure
        listed = arg0.get_enabled_stream_profile_list()
        streams = [listed[index].as_video_stream_profile() for index in range(len(listed))]
        (depth,), (colour,) = (
            [s for s in streams if s.get_format() == f] for f in (sdk.OBFormat.Y16, sdk.OBFormat.MJPG)
        )
        self._size, self._rate = (depth.get_width(), depth.get_height()), depth.get_fps()
        assert self._size in ((640, 576), (320, 288)) and (colour.get_width(), colour.get_height()) == (1280, 720)
        assert self._rate == colour.get_fps() and self._rate in (5, 15, 30)
        self._mode = arg0._mode
        self._bus.starts.append(self._serial)
        self._unit.started = len(self._bus.starts)

    def stop(self):
        if self._unit is not self._bus.units[self._serial]:
            raise sdk.OBError("the device is disconnected")
        self._unit.started = 0

    def wait_for_frames(self, arg0, /):
        """Now and then a frame is lost. With aggregation disabled, each frame comes in a set of its own."""
        if self._waiting:
            return self._waiting.pop()
        bus, unit, wait = self._bus, self._unit, -time.time() % (1 / self._rate)
        time.sleep(min(wait, arg0 / 1000))
        if failure := unit.failure:
            raise failure
        if wait > arg0 / 1000 or unit is not bus.units[self._serial] or not bus.triggered(unit):
            return None
        self._calls += 1
        stamp = round(time.time() * self._rate) / self._rate - ARRIVAL_S
        colour, depth = bus.scene(self._serial, stamp, self._size)
        stamp_us = (round(stamp * 1e6) + unit.sync.depth_delay_us) * (unit.timed and self._calls > 1)
        lost, parts = {2: "color", 3: "depth"}.get(self._calls % 40), (colour, depth * (not bus.disturbed(unit)))
        if self._mode == AGGREGATES.DISABLE:
            pairs = ("color", "depth"), ("depth", "color")
            self._waiting = [frames(*parts, stamp_us, leave_out=other) for kind, other in pairs if kind != lost]
            return self._waiting.pop()
        whole = self._mode == AGGREGATES.FULL_FRAME_REQUIRE
        return None if lost and whole else frames(*parts, stamp_us, leave_out=lost)
