"""A depth camera's geometry."""

from dataclasses import dataclass
from functools import lru_cache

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
    """In OpenCV's order: k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4 tx ty. Those left out are 0."""

    @property
    def k(self) -> np.ndarray:
        return np.array([self.fx, self.fy, self.cx, self.cy])

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    @property
    def coefficients(self) -> np.ndarray:
        """The distortion, in a length that OpenCV takes."""
        count = 14 if len(self.distortion) > 8 else 8
        return np.array((*self.distortion, *[0.0] * count)[:count])

    def registered_to(self, other: "Intrinsics") -> bool:
        """Whether the two, once undistorted, show the same ray at each pixel."""
        return (self.width, self.height) == (other.width, other.height) and np.allclose(self.k, other.k, atol=1.0)

    def rays(self) -> np.ndarray:
        """(height, width, 3), with z = 1."""
        u, v = np.meshgrid(np.arange(self.width), np.arange(self.height))
        return np.stack([(u - self.cx) / self.fx, (v - self.cy) / self.fy, np.ones_like(u)], axis=-1)

    def undistort(
        self, image: np.ndarray, window: tuple[slice, slice] = np.s_[:, :], blend: bool = False
    ) -> np.ndarray:
        """What a pinhole camera would see in `window`. Never `blend` depths, which would then lie on no surface."""
        if not any(self.distortion) or not image[window].size:
            return image[window]
        import cv2  # the control nodes import this module, and need no OpenCV

        pixels, fractions = _sources(self, blend)
        if blend:
            return cv2.remap(image, pixels[window], fractions[window], cv2.INTER_LINEAR)
        return cv2.remap(image, pixels[window], np.empty(0), cv2.INTER_NEAREST)


@lru_cache(maxsize=16)
def _sources(lens: Intrinsics, blend: bool) -> tuple[np.ndarray, np.ndarray]:
    """Where the lens puts each pixel of a pinhole camera. In fixed point, which remaps twice as fast."""
    import cv2

    k, coefficients = lens.matrix, lens.coefficients
    x, y = cv2.initUndistortRectifyMap(k, coefficients, np.eye(3), k, (lens.width, lens.height), cv2.CV_32F)
    return cv2.convertMaps(x, y, cv2.CV_16SC2, nninterpolation=not blend)


FEMTO_BOLT = Intrinsics(320, 288, 252.0, 252.0, 159.5, 143.5)
"""The binned narrow mode. Its 75 by 65 degrees span a hexagon, which the image's corners cut into."""
FEMTO_BOLT_RANGE_M = (0.5, 5.46)
