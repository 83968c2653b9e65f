"""One camera's sight of the object: where to look in an image, and what a match there is worth."""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.perception import alignment, uncertainty
from bimanual.perception.alignment import Match, Placed, View
from bimanual.perception.camera import Intrinsics
from bimanual.perception.fusion import MIN_CONFIDENCE, Estimate
from bimanual.perception.matching import AGREE, FOUND, MISSED, OPEN, THROUGH
from bimanual.perception.model import Model

_PIXELS_ACROSS = 48
"""A nearer or larger object is sampled down to about this. More pixels would add time and no accuracy."""
_ENOUGH_SHARE, _ENOUGH_PIXELS = 0.5, 60
_ALIKE = np.repeat([0.02, 0.08, 0.15], [3, 3, 1])
_OUTLINE_PIXELS = 3
"""What a place on the outline counts for."""
_VOUCHING, _FEW_PIXELS, _MOST = 0.2, 8, 0.7
_CORRELATED = 4.0
"""Neighbouring pixels err alike, so this many count as one."""


class Candidate(NamedTuple):
    placed: Placed
    score: float
    confidence: float
    top_doubtful: bool
    """The image refutes the top part, or shows something else where it should be."""
    information: np.ndarray
    """In the camera's axes."""


class Fit(NamedTuple):
    state: np.ndarray
    """In the world."""
    confidence: float
    """From 0 to 1: whether this is the object. How well each direction is seen is in the covariance."""
    covariance: np.ndarray

    @property
    def hinge_confidence(self) -> float:
        """Under a half while the angle is unseen: a part is hidden, lost or edge-on."""
        return float(min(1.0, 0.5 * uncertainty.SEEN[6] / np.sqrt(self.covariance[6, 6])))

    def at(self, stamp: float) -> Estimate:
        sure = {"confidence": self.confidence, "hinge_confidence": self.hinge_confidence}
        return Estimate(stamp=stamp, state=self.state.tolist(), spread=uncertainty.packed(self.covariance), **sure)


class Sight:
    def __init__(self, model: Model, world_from_camera: np.ndarray, in_cell: bool = True) -> None:
        self.model, self._to_world = model, geometry.to_homogeneous(world_from_camera)
        self._to_camera, self._axes = np.linalg.inv(self._to_world), np.eye(7)
        self._axes[:3, :3] = self._axes[3:6, 3:6] = self._to_world[:3, :3]
        self._floor = self._to_world[2] if in_cell else None
        self._corners = np.pad(model.corners, ((0, 0), (0, 0), (0, 1)), constant_values=1).swapaxes(1, 2)

    def placed(self, state: np.ndarray) -> Placed:
        return alignment.place(self.model, self._to_camera @ geometry.to_homogeneous(state), float(state[7]))

    def fit(self, placed: Placed, confidence: float, information: np.ndarray) -> Fit:
        """`information` is in the camera's axes."""
        state = np.append(geometry.from_homogeneous(self._to_world @ placed.poses[0]), placed.angle)
        return Fit(state, confidence, uncertainty.covariance_of(self._axes @ information @ self._axes.T))

    def view(self, depth: np.ndarray, camera: Intrinsics, placed: Placed, margin: float, sparse: float = 1.0) -> View:
        """The undistorted pixels within `margin` metres of the object."""
        distance = max(0.1, placed.poses[0, 2, :3] @ self.model.centre + placed.poses[0, 2, 3])
        stride = max(1, round(sparse * self.model.size * camera.fx / distance / _PIXELS_ACROSS))
        window, k = self.window(camera, placed, margin, stride)
        return View(np.array(camera.undistort(depth, window), np.float32, order="C"), k, self._floor)

    def window(
        self, camera: Intrinsics, placed: Placed, margin: float, stride: int
    ) -> tuple[tuple[slice, slice], np.ndarray]:
        """Rows and columns, and the fx, fy, cx and cy of what they pick."""
        corners = placed.poses @ self._corners
        distances = np.maximum(corners[:, 2:3], 0.1)
        rays, pad = corners[:, :2] / distances, margin / float(distances.min())
        (left, top), (right, bottom) = rays.min((0, 2)).tolist(), rays.max((0, 2)).tolist()
        left, right = (max(0, int(x * camera.fx + camera.cx)) for x in (left - pad, right + pad))
        top, bottom = (max(0, int(y * camera.fy + camera.cy)) for y in (top - pad, bottom + pad))
        return np.s_[top:bottom:stride, left:right:stride], (camera.k - (0, 0, left, top)) / stride


def alike(one: Placed, other: Placed) -> bool:
    """Whether they differ by no more than a frame's motion and a calibration's error."""
    return bool((np.abs(alignment.between(one, other)) < _ALIKE).all())


def evidence(counts: np.ndarray) -> float:
    """From 0 to 1: how much of the mesh the image shows. What a robot is known to hide does not count against it."""
    return float(min(1.0, counts[AGREE] / max(_ENOUGH_SHARE * counts[OPEN], _ENOUGH_PIXELS)))


def unrefuted(counts: np.ndarray) -> float:
    """From 1 down to 0 as the image refutes the mesh: it shows what lies behind, or a surface with no outline."""
    against = counts[THROUGH] + _OUTLINE_PIXELS * counts[MISSED]
    return float(max(0.0, 1 - 3 * against / (counts[AGREE] + against + _ENOUGH_PIXELS / 3)))


def soundness(counts: np.ndarray) -> float:
    """Stricter, for fits that a search may have put anywhere: a large face agrees with any wall but for its outline."""
    by_outline = 1.6 - 3 * counts[MISSED] / (counts[FOUND] + counts[MISSED] + _FEW_PIXELS)
    return float(max(0.0, min(unrefuted(counts), by_outline)))


def score(counts: np.ndarray, view: View) -> float:
    """Compares fits to one image, whatever their views' strides."""
    both = counts.sum(0)
    worth = both[AGREE] + _OUTLINE_PIXELS * both[FOUND] - 3 * (both[THROUGH] + _OUTLINE_PIXELS * both[MISSED])
    return float(worth / view.k[0] ** 2)


def judged(match: Match, view: View) -> Candidate:
    (bottom, top), both = match.counts, match.counts.sum(0)
    # A closed laptop shows next to nothing of its base, so a sound top part vouches for the whole.
    top_sound = soundness(top) >= MIN_CONFIDENCE
    if top_sound:
        confidence = evidence(both) * soundness(bottom + _VOUCHING * top)
    else:  # and a sliver of the bottom part cannot outweigh a refuted top
        confidence = min(evidence(bottom), bottom[AGREE] / (_VOUCHING * top[OPEN] + 1)) * soundness(bottom)
    # A few pixels of the top part can agree with a wrong angle by chance, so they add a doubt about the hinge.
    information = match.information / _CORRELATED
    doubt = 1 / (1 + (top_sound * (top[AGREE] + top[FOUND]) / _FEW_PIXELS) ** 2)
    information -= np.outer(information[6], information[6]) / (information[6, 6] + doubt**-2)
    doubtful = bool(not top_sound or top[AGREE] < _MOST * (top[OPEN] - _FEW_PIXELS))
    return Candidate(match.placed, score(match.counts, view), float(confidence), doubtful, information)
