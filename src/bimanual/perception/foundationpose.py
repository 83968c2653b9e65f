"""The paper's estimator. FoundationPose tracks each part in `workers/foundation_pose.py`, under its own Python.

It never says that it has lost a part, so each pose is drawn and compared with the depth image.
"""

from math import ceil, sqrt
from typing import Any

import numpy as np

from bimanual.cell.config import Cell
from bimanual.cell.estimator import INSTALL
from bimanual.files import InputError
from bimanual.perception import alignment, parts
from bimanual.perception.alignment import Placed, View
from bimanual.perception.camera import Intrinsics
from bimanual.perception.fusion import MIN_CONFIDENCE
from bimanual.perception.matching import AGREE, MISSED
from bimanual.perception.model import Model
from bimanual.perception.sight import Fit, Sight, alike, evidence, soundness
from bimanual.perception.surroundings import Surroundings
from bimanual.tasks.objects import HingedObject
from bimanual.worker_link import Worker

_PIXELS = 1280 * 720
_LAYOUT = [("rgb", "u1", (_PIXELS, 3)), ("depth", "f4", (_PIXELS,)), ("mask", "?", (_PIXELS,))]
_GATE_M = 0.015
"""Wider than the built-in tracker's, since these poses were not fitted to the depth alone."""
_MAX_MISFIT = 30.0
_REGISTER_EVERY, _MEMORY_FRAMES = 10, 30
"""Registering takes over a second. After a loss, the frames in between try the last pose."""


class FoundationPose:
    def __init__(self, cell: Cell, item: HingedObject, name: str) -> None:
        settings, pose = cell.estimator, cell.cameras[name].pose
        if fault := settings.fault():
            raise InputError(f"{fault}. {INSTALL}")
        self._model = model = Model.of(item)
        self._sight, self._surroundings = Sight(model, pose), Surroundings(cell, pose)
        self._rest = self._sight.placed(item.rest)
        self._worker = Worker(
            "FoundationPose",
            str(settings.program),
            "foundation_pose.py",
            _LAYOUT,
            checkout=str(settings.folder),
            gpu=settings.gpus[list(cell.cameras).index(name) % len(settings.gpus)],
            meshes=[[part.vertices.tolist(), part.faces.tolist()] for part in model.parts],
        )
        self.forget()

    def forget(self) -> None:
        self._last, self._missed = self._rest, _MEMORY_FRAMES

    def track(
        self, depth: np.ndarray, camera: Intrinsics, hint: np.ndarray | None, joints: np.ndarray | None, rgb: np.ndarray
    ) -> Fit:
        """As `Tracker.track`. `rgb` is undistorted, and the depth is registered to it."""
        self._surroundings.move(joints)
        told = None if hint is None else self._sight.placed(hint)
        start = told if told and (self._missed or not alike(self._last, told)) else self._last
        # FoundationPose looks at a square of 1.2 diameters around each part.
        window, k = self._sight.window(camera, start, 1.2 * self._model.radius, ceil(sqrt(depth.size / _PIXELS)))
        view = View(np.ascontiguousarray(camera.undistort(depth, window)), k)
        confidence, placed, information = 0.0, start, np.zeros((7, 7))
        if view.depth.any():
            self._share("rgb", rgb[window])
            self._share("depth", view.depth)
            if not told and self._missed and self._missed % _REGISTER_EVERY == 0:
                start = self._registered(view, start)
            poses = np.array(self._call("track", view, starts=start.poses.tolist()))
            if np.isfinite(poses).all():
                confidence, placed, information = self._judged(depth, camera, poses, (told or start).angle)
        if confidence >= MIN_CONFIDENCE:
            self._last, self._missed = placed, 0
        else:
            self._missed += 1
            if self._missed >= _MEMORY_FRAMES:  # by now a person may have put it back
                self._last = self._rest
        return self._sight.fit(placed, confidence, information)

    def _registered(self, view: View, expected: Placed) -> Placed:
        """From a mask of the expected pose. The parts take turns, the larger first, and the other goes with it."""
        inverse, ids, *_ = alignment.drawn(self._model, view, expected)
        masks = [(inverse > 0) & ((ids >= self._model.first_top_face) == part) for part in range(2)]
        part = int(masks[1].sum() > masks[0].sum()) ^ ((self._missed - _MEMORY_FRAMES) // _REGISTER_EVERY % 2)
        self._share("mask", masks[part])
        if (pose := self._call("register", view, part=part)) is None or not np.isfinite(pose).all():
            return expected
        pose = parts.unflipped(self._model, part, np.array(pose), expected.poses[part])
        return alignment.swung(self._model, part, pose, expected.angle)

    def _judged(
        self, depth: np.ndarray, camera: Intrinsics, poses: np.ndarray, angle: float
    ) -> tuple[float, Placed, np.ndarray]:
        """The confidence, the fit and its information, from the parts that the depth bears out."""
        view = self._sight.view(depth, camera, Placed(poses, angle), 0.0, sparse=0.7)
        self._surroundings.mask(view)
        counts = alignment.compare(self._model, view, Placed(poses, angle), _GATE_M)[1]
        counts[:, MISSED] = 0  # at this gate, a thin part has no outline on the table
        confidences = np.array([evidence(part) * soundness(part) for part in counts])
        seen, best = confidences >= MIN_CONFIDENCE, np.arange(2) == (confidences * counts[:, AGREE]).argmax()
        placed, information, misfit = parts.joined(self._model, poses, seen if seen.any() else best, angle)
        if misfit > _MAX_MISFIT:  # no hinge joins these two
            placed, information, _ = parts.joined(self._model, poses, best, angle)
        return float(confidences.max()), placed, information

    def _share(self, name: str, image: np.ndarray) -> None:
        self._worker.shared[name][: image.shape[0] * image.shape[1]].reshape(image.shape)[...] = image

    def _call(self, name: str, view: View, **arguments: Any) -> Any:
        fx, fy, cx, cy = view.k.tolist()
        return self._worker.call(name, shape=view.depth.shape, k=[[fx, 0, cx], [0, fy, cy], [0, 0, 1]], **arguments)
