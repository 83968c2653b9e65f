"""A depth camera's geometry."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

REGISTER = "Start Orbbec's driver with depth_registration:=true, and since that moves the frame, calibrate again."


@dataclass(frozen=True)
class Intrinsics:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """In OpenCV's order: k1 k2 p1 p2 k3 k4 k5 k6. Those left out are 0."""

    @property
    def k(self) -> np.ndarray:
        return np.array([self.fx, self.fy, self.cx, self.cy])

    def registered_to(self, other: "Intrinsics") -> bool:
        """Whether the two, once undistorted, show the same ray at each pixel."""
        return (self.width, self.height) == (other.width, other.height) and np.allclose(self.k, other.k, atol=1.0)

    def rays(self) -> np.ndarray:
        """(height, width, 3), with z = 1."""
        u, v = np.meshgrid(np.arange(self.width), np.arange(self.height))
        return np.stack([(u - self.cx) / self.fx, (v - self.cy) / self.fy, np.ones_like(u)], axis=-1)

    def undistort(self, image: np.ndarray, window: tuple[slice, slice] = np.s_[:, :]) -> np.ndarray:
        """What a pinhole camera would see in `window`. Pixels are picked, since blended depths lie on no surface."""
        if not any(self.distortion):
            return image[window]
        sources = self._sources[window]
        picked = image.reshape(-1, *image.shape[2:]).take(sources, axis=0)
        picked[sources < 0] = 0
        return picked

    @cached_property
    def _sources(self) -> np.ndarray:
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, *[0.0] * 8)[:8]
        x, y, _ = np.moveaxis(self.rays(), -1, 0)
        r2 = x * x + y * y
        radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
        u = np.rint(self.fx * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)) + self.cx)
        v = np.rint(self.fy * (y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y) + self.cy)
        inside = (u >= 0) & (u < self.width) & (v >= 0) & (v < self.height)
        return np.where(inside, v * self.width + u, -1).astype(int)


FEMTO_BOLT = Intrinsics(320, 288, 252.0, 252.0, 159.5, 143.5)
"""The binned narrow mode. Its 75 by 65 degrees span a hexagon, which the image's corners cut into."""
FEMTO_BOLT_RANGE_M = (0.5, 5.46)
