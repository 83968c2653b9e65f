"""Turns a Femto Bolt's frames into undistorted images, stamped at their capture on the host's clock."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import pyorbbecsdk as sdk

from bimanual import geometry
from bimanual.perception.camera import Intrinsics


@dataclass(frozen=True)
class Picture:
    stamp: float
    pixels: np.ndarray
    """Millimetres as uint16 with 0 where invalid, or RGB."""
    intrinsics: Intrinsics


class Developer:
    """For one camera. With `registered`, depth comes out in the colour camera's frame and pixels."""

    def __init__(self, registered: bool) -> None:
        self._align = sdk.AlignFilter(sdk.OBStreamType.COLOR_STREAM) if registered else None
        self._profiles: dict[str, Any] = {}
        self.depth_from_colour = geometry.IDENTITY if registered else None
        """Between the images that come out. Known once a frame of each kind has come."""

    def develop(self, frames: Any, with_colour: bool) -> dict[str, Picture]:
        """`color` and `depth`, as far as the set has them. A frame is of no use before the SDK knows its time."""
        found = {"color": frames.get_color_frame(), "depth": frames.get_depth_frame()}
        found = {kind: each for kind, each in found.items() if each is not None and each.get_global_timestamp_us()}
        stamps = {kind: frame.get_global_timestamp_us() * 1e-6 for kind, frame in found.items()}
        if self._align is not None:
            if len(found) < 2 or (aligned := self._align.process(frames)) is None:
                return {}
            found["depth"] = aligned.as_frame_set().get_depth_frame()
        self._profiles |= {kind: frame.get_stream_profile().as_video_stream_profile() for kind, frame in found.items()}
        if self.depth_from_colour is None and len(self._profiles) == 2:
            extrinsic = self._profiles["color"].get_extrinsic_to(self._profiles["depth"])
            turn = geometry.from_matrix(extrinsic.rot.astype(float))
            self.depth_from_colour = np.concatenate([extrinsic.transform.astype(float) / 1000, turn])
        pictures = {}
        for kind, frame in found.items():
            pixels = _millimetres(frame) if kind == "depth" else _rgb(frame) if with_colour else None
            if pixels is not None:
                lens = _intrinsics(self._profiles[kind])
                straight = lens.undistort(pixels, blend=kind == "color")
                pictures[kind] = Picture(stamps[kind], straight, replace(lens, distortion=()))
        return pictures


def _millimetres(frame: Any) -> np.ndarray:
    counts, scale = frame.get_data().view("<u2").reshape(frame.get_height(), -1), frame.get_depth_scale()
    return counts if scale == 1 else cv2.multiply(counts, scale)


def _rgb(frame: Any) -> np.ndarray | None:
    """None for a frame that USB has damaged."""
    pixels = cv2.imdecode(frame.get_data(), cv2.IMREAD_COLOR) if frame.get_data_size() else None
    return None if pixels is None else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _intrinsics(profile: Any) -> Intrinsics:
    k, d = profile.get_intrinsic(), profile.get_distortion()
    return Intrinsics(k.width, k.height, k.fx, k.fy, k.cx, k.cy, (d.k1, d.k2, d.p1, d.p2, d.k3, d.k4, d.k5, d.k6))
