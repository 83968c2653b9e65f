"""Tracks a hinged mesh in one camera's depth images, on a CPU and without a mask."""

import fcntl
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.perception import raster
from bimanual.perception.camera import Intrinsics
from bimanual.perception.fusion import MIN_CONFIDENCE, Estimate
from bimanual.tasks.metric import RESET_RADIUS_M, RESET_YAW_RAD, placed
from bimanual.tasks.objects import HingedObject

# Rows of gate (m) and pixel stride. The last gate is under a finger's thickness, so fingers do not pull.
_FOLLOW = np.array([[0.015, 3], [0.008, 2], [0.008, 2]])
_CATCH_UP = np.array([[0.04, 4], [0.04, 4], [0.025, 4], [0.025, 3], [0.015, 3], *_FOLLOW])
_SURE = 0.85
"""Below this confidence other starting points are tried as well."""
_ENOUGH_SHARE, _ENOUGH_PIXELS, _ENOUGH_LEVERAGE = 0.4, 60, 0.6
_REFERENCE_FOCAL = 252.0


class Fit(NamedTuple):
    state: np.ndarray
    """In the world."""
    confidence: float
    """From 0 to 1, in the bottom part's pose."""
    hinge_confidence: float
    """Low while the top part is hidden or seen edge-on."""
    score: float
    """Compares fits to one image."""

    def at(self, stamp: float) -> Estimate:
        sure = {"confidence": self.confidence, "hinge_confidence": self.hinge_confidence}
        return Estimate(stamp=stamp, state=self.state.tolist(), **sure)


class Tracker:
    def __init__(self, item: HingedObject, world_from_camera: np.ndarray) -> None:
        (bottom, bottom_faces), (top, top_faces) = item.bottom.mesh(), item.top.mesh()
        vertices = np.concatenate([bottom, geometry.transform(item.hinge_pose, top)])
        self._mesh = vertices, np.concatenate([bottom_faces, top_faces + len(bottom)]), len(bottom), len(bottom_faces)
        axis = geometry.rotate(item.hinge_pose[3:], item.hinge_axis)
        self._hinge = np.concatenate([item.hinge_pose[:3], axis, item.hinge_limits])
        self._to_world = geometry.to_homogeneous(world_from_camera)
        self._to_camera = np.linalg.inv(self._to_world)
        self._rest = item.rest
        self._buffers: tuple[np.ndarray, ...] = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.int32)
        self.forget()
        # Compile now. The lock lets one process do it for the cache, where each camera's would do it at once.
        with Path(raster.__file__).open("rb") as source:
            fcntl.flock(source, fcntl.LOCK_EX)
            self.refine(np.zeros((8, 8), np.float32), Intrinsics(8, 8, 8.0, 8.0, 4.0, 4.0), item.rest)

    def forget(self) -> None:
        self._state: np.ndarray | None = None
        self._guesses = cycle(self._reset_region())

    def track(self, depth: np.ndarray, intrinsics: Intrinsics, hint: np.ndarray | None = None) -> Fit:
        """`depth` is float32 metres, 0 where invalid. `hint` is where the cameras together last saw the object.

        The hint is only one more starting point when the fit is poor. With neither, the reset region is searched.
        """
        fits = [] if self._state is None else [self.refine(depth, intrinsics, self._state, _FOLLOW)]
        if not fits or min(fits[0].confidence, fits[0].hinge_confidence) < _SURE:
            if hint is not None:
                fits.append(self.refine(depth, intrinsics, hint, _FOLLOW if fits else _CATCH_UP))
            # Hands and edge-on parts lower the confidence for seconds at a time. Only a loss is worth the wide search.
            if hint is None or max(fit.confidence for fit in fits) < MIN_CONFIDENCE:
                starts = [self._state] if self._state is not None else next(self._guesses) if hint is None else []
                fits += [self.refine(depth, intrinsics, start) for start in starts]
        best = max(fits, key=lambda fit: fit.score)
        self._state = best.state if best.confidence >= MIN_CONFIDENCE else None
        return best

    def refine(
        self, depth: np.ndarray, intrinsics: Intrinsics, start: np.ndarray, schedule: np.ndarray = _CATCH_UP
    ) -> Fit:
        """The nearest fit to `start`."""
        if self._buffers[0].shape != depth.shape:
            self._buffers = np.zeros(depth.shape, np.float32), np.zeros(depth.shape, np.int32)
        schedule = schedule * [1.0, max(1, round(intrinsics.fx / _REFERENCE_FOCAL))]
        pose = self._to_camera @ geometry.to_homogeneous(start)
        pose, angle, counts, leverage = raster.refine(
            depth, intrinsics.k, self._mesh, self._hinge, pose, float(start[7]), schedule, *self._buffers
        )
        agree, through, drawn = counts[[raster.AGREE, raster.THROUGH, raster.DRAWN]]
        # Seeing through the mesh refutes a fit. Something in front of it only leaves less evidence.
        evidence = np.minimum(1.0, agree / np.maximum(_ENOUGH_SHARE * drawn, _ENOUGH_PIXELS))
        bottom, top = evidence * np.maximum(0.0, 1 - 4 * through / (agree + through + 1))
        state = np.append(geometry.from_homogeneous(self._to_world @ pose), angle)
        return Fit(state, float(bottom), float(min(top, leverage / _ENOUGH_LEVERAGE)), (agree - 3 * through).sum())

    def _reset_region(self) -> Iterator[list[np.ndarray]]:
        """One batch of starting points a frame, so that a missing object does not overload the machine."""
        for x, y in np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)]) * 1.5 * RESET_RADIUS_M:
            yaws = np.linspace(-1.2, 1.2, 7) * RESET_YAW_RAD
            yield [placed(geometry.from_planar(np.array([x, y, yaw])), self._rest) for yaw in yaws]
