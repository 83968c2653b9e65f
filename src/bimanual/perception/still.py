"""The tracker on one saved frame, with no cell around it and no frame before it."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel

from bimanual import geometry
from bimanual.files import InputError, replacing
from bimanual.perception import alignment, uncertainty
from bimanual.perception.alignment import Placed, View
from bimanual.perception.camera import Intrinsics
from bimanual.perception.model import Model
from bimanual.perception.sight import Sight, evidence, judged, unrefuted
from bimanual.tasks.solids import Mesh

_MARGIN_M, _NUDGES_M = 0.06, 0.02 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
_CATCH_UP = (0.04, 0.04, 0.03, 0.02, 0.02, 0.015, 0.015, 0.012)
_POLISHES = 4
_ON_M = 0.008
_ON, _BEHIND, _HIDDEN = (60, 200, 60), (50, 50, 230), (230, 140, 40)
"""Green, red and blue, as BGR."""


class Located(BaseModel):
    camera_from_object: list[list[float]]
    confidence: float
    unseen: list[str]
    """The camera's axes along or about which the image does not fix the pose."""
    residual_mm: float | None
    """The median distance between the image and the mesh along the rays, where both have a depth."""


class Still:
    def __init__(self, mesh: Mesh) -> None:
        # Turns are about the model's origin, which a scan may have anywhere.
        self._middle = np.eye(4)
        self._middle[:3, 3] = (mesh.vertices.min(0) + mesh.vertices.max(0)) / 2
        self._model = Model([Mesh(mesh.vertices - self._middle[:3, 3], mesh.faces)])
        self._sight = Sight(self._model, geometry.IDENTITY, in_cell=False)

    def locate(
        self, depth: np.ndarray, camera: Intrinsics, start: np.ndarray, report: Callable[[float], None] = lambda _: None
    ) -> Located:
        """The best fit from `start` and from just beside it."""
        model, pose = self._model, start @ self._middle
        view = self._sight.view(depth, camera, alignment.place(model, pose, 0.0), _MARGIN_M)
        found = []
        for nudge in _NUDGES_M:
            moved = pose.copy()
            moved[:2, 3] += nudge
            match = alignment.refine(model, view, alignment.place(model, moved, 0.0), _CATCH_UP)
            found.append(judged(alignment.refine(model, view, match.placed), view))
            report(len(found) / len(_NUDGES_M))
        best = max(found, key=lambda each: each.score)
        view = self._sight.view(depth, camera, best.placed, _MARGIN_M, sparse=0.5)
        for _ in range(_POLISHES):
            match = alignment.refine(model, view, best.placed)
            best = judged(match, view)
        gaps = self._gaps(view, best.placed)
        gaps = np.abs(gaps[np.isfinite(gaps)])
        return Located(
            camera_from_object=(best.placed.poses[0] @ np.linalg.inv(self._middle)).tolist(),
            # Nothing here is masked, so an object that stands flush on something has lost much of its outline.
            confidence=evidence(match.counts[0]) * unrefuted(match.counts[0]),
            unseen=[
                axis for axis in uncertainty.unseen(uncertainty.covariance_of(best.information)) if axis != "hinge"
            ],
            residual_mm=1000 * float(np.median(gaps)) if len(gaps) else None,
        )

    def overlay(self, path: Path, depth: np.ndarray, camera: Intrinsics, pose: np.ndarray) -> None:
        """The undistorted depth in grey. The mesh is green where it fits, red where seen through, blue where hidden."""
        depth, placed = camera.undistort(depth), alignment.place(self._model, pose @ self._middle, 0.0)
        reach, distance = 4 * self._model.radius, float(placed.poses[0, 2, 3])
        grey = (148 - (depth - distance).clip(-reach, reach) * (107 / reach)).astype(np.uint8) * (depth > 0)
        picture, (window, k) = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), self._sight.window(camera, placed, 0.01, 1)
        view, part = View(np.ascontiguousarray(depth[window]), k), picture[window]
        gaps, covered = self._gaps(view, placed), alignment.drawn(self._model, view, placed)[0] > 0
        for where, colour in ((np.abs(gaps) <= _ON_M, _ON), (gaps > _ON_M, _BEHIND), (gaps < -_ON_M, _HIDDEN)):
            part[where] = 0.4 * part[where] + 0.6 * np.array(colour)
        part[1:, 1:][(covered[1:, 1:] != covered[:-1, 1:]) | (covered[1:, 1:] != covered[1:, :-1])] = 255
        try:
            with replacing(path) as scratch:
                scratch.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}. Choose another path.") from None

    def _gaps(self, view: View, placed: Placed) -> np.ndarray:
        """How far behind the mesh each pixel lies, or NaN."""
        inverse = alignment.drawn(self._model, view, placed)[0]
        return view.depth - 1 / np.where((inverse > 0) & (view.depth > 0), inverse, np.nan)
