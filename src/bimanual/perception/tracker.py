"""Tracks a hinged mesh in one camera's depth images, on a CPU and without a mask of the object."""

import fcntl
from collections.abc import Iterator
from functools import reduce
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.perception import alignment, search
from bimanual.perception.alignment import Placed, View
from bimanual.perception.camera import Intrinsics
from bimanual.perception.fusion import MIN_CONFIDENCE
from bimanual.perception.model import Model
from bimanual.perception.sight import Candidate, Fit, Sight, alike, judged, score
from bimanual.perception.surroundings import Surroundings
from bimanual.tasks.metric import RESET_YAW_RAD
from bimanual.tasks.objects import HingedObject

MARGIN_M, _NEAR_M, _FAR_M = 0.025, 0.06, 0.25
"""Around the object: what is looked at while following it, and the two reaches of a search."""
_SURE = 0.75
"""Below this confidence other starting points are tried as well."""
_STARTS_A_FRAME, _RECHECK_FRAMES, _MEMORY_FRAMES = 3, 6, 60
_SWEEP_FRAMES, _SWEEP_STEP_RAD = 4, 0.15
_HINGE_STEP_RAD, _MIN_POINTS = 0.7, 20
_Guess = tuple[float, float, int, float | None]


class Tracker:
    def __init__(self, cell: Cell, item: HingedObject, name: str) -> None:
        pose = cell.cameras[name].pose
        self._model = Model.of(item)
        self._sight, self._surroundings = Sight(self._model, pose), Surroundings(cell, pose)
        self._rest, self._up = self._sight.placed(item.rest), geometry.to_matrix(pose[3:])[2]
        self._guesses = _guesses(*item.hinge_limits)
        self._angles = np.arange(*item.hinge_limits, _SWEEP_STEP_RAD).tolist()
        self._gate = max(alignment.FOLLOW[-1], self._model.levers[6] * _SWEEP_STEP_RAD / 3)
        self.forget()
        # Compile now. The lock lets one process do it for the cache, where each camera's would do it at once.
        with Path(__file__).open("rb") as source:
            fcntl.flock(source, fcntl.LOCK_EX)
            self._surroundings.move(None)
            blank = View(np.zeros((8, 8), np.float32), np.ones(4), np.ones(4))
            cloud = search.thinned(self._surroundings.foreground(blank))
            alignment.refine(self._model, blank, search.approach(self._model, cloud, self._rest, _NEAR_M))

    def forget(self) -> None:
        self._last = self._rest
        self._agreed: Placed | None = None
        """Where the cameras last agreed. A search goes back to it, so one false fit cannot lead it astray."""
        self._followed, self._missed = 0, _MEMORY_FRAMES
        """Frames in a row."""
        self._starts = cycle(self._guesses)
        self._hinge_starts = cycle([guess for guess in self._guesses if guess[2] == 0 and guess[3] is not None])

    def track(
        self,
        depth: np.ndarray,
        camera: Intrinsics,
        hint: np.ndarray | None = None,
        joints: np.ndarray | None = None,
    ) -> Fit:
        """`depth` is as the lens formed it, in metres and 0 where invalid. `joints` are the robots' at its exposure.

        `hint` is where the cameras together last saw the object. It fills in the directions that this image does not
        show, and is one more starting point when the fit is poor or differs.
        """
        self._surroundings.move(joints)
        image, told = (depth, camera), None if hint is None else self._sight.placed(hint)
        agreed, self._agreed = told is not None and alike(self._last, told), told or self._agreed
        best = self._refined(image, self._last, told if agreed else None)
        if told and (best.confidence < _SURE or best.top_doubtful or not agreed):
            best = _better(self._refined(image, told), best)
        if best.confidence >= MIN_CONFIDENCE and best.top_doubtful and self._followed % _SWEEP_FRAMES == 0:
            best = _better(best, self._swept(image, best.placed))
            if best.top_doubtful:  # the bottom part may have slid into the top part's place
                best = reduce(_better, self._search(image, best.placed, self._hinge_starts), best)
        if self._should_search(best, told is not None):
            anchor = best.placed if best.confidence >= MIN_CONFIDENCE else told or self._last
            best = reduce(_better, self._search(image, anchor, self._starts), best)
        if best.confidence >= MIN_CONFIDENCE:
            self._last, self._followed, self._missed = best.placed, self._followed + 1, 0
        else:
            self._followed, self._missed = 0, self._missed + 1
            if self._missed > _MEMORY_FRAMES:  # by now a person may have put it back
                self._last, self._agreed = self._rest, None
            self._last = self._agreed or self._last
        return self._sight.fit(best.placed, best.confidence, best.information)

    def _should_search(self, best: Candidate, confirmed: bool) -> bool:
        """A first fit may be the best of too few. While other cameras agree, a failure here is likely an occlusion."""
        failed, due = best.confidence < MIN_CONFIDENCE, (self._followed + self._missed) % _RECHECK_FRAMES == 0
        if confirmed:
            return due and failed
        return failed or due or _STARTS_A_FRAME * self._followed < len(self._guesses)

    def _view(self, image: tuple[np.ndarray, Intrinsics], placed: Placed, margin: float, sparse: float = 1.0) -> View:
        view = self._sight.view(*image, placed, margin, sparse)
        self._surroundings.mask(view)
        return view

    def _refined(self, image: tuple[np.ndarray, Intrinsics], start: Placed, prior: Placed | None = None) -> Candidate:
        view = self._view(image, start, MARGIN_M)
        return judged(alignment.refine(self._model, view, start, prior=prior), view)

    def _swept(self, image: tuple[np.ndarray, Intrinsics], placed: Placed) -> Candidate:
        """From the hinge angle that suits the image best, with the bottom part where it is."""
        view = self._view(image, placed, self._model.levers[6], sparse=1.4)
        tried = (alignment.place(self._model, placed.poses[0], angle) for angle in self._angles)
        start = max(tried, key=lambda each: score(alignment.compare(self._model, view, each, self._gate)[1], view))
        return self._refined(image, start)

    def _search(
        self, image: tuple[np.ndarray, Intrinsics], anchor: Placed, starts: Iterator[_Guess]
    ) -> Iterator[Candidate]:
        """A few starting points a frame, so that a missing object does not overload the machine."""
        points = self._surroundings.foreground(self._view(image, anchor, _FAR_M, sparse=2.0))
        distances = np.linalg.norm(points - (anchor.poses[0] @ [*self._model.centre, 1])[:3], axis=1)
        if (distances < self._model.radius + _FAR_M).sum() < _MIN_POINTS:
            return
        for reach, yaw, part, angle in islice(starts, _STARTS_A_FRAME):
            pose = anchor.poses[part].copy()
            pose[:3, :3] = geometry.to_matrix(geometry.from_rotvec(yaw * self._up)) @ pose[:3, :3]
            start = alignment.swung(self._model, part, pose, anchor.angle if angle is None else angle)
            cloud = search.thinned(points[distances < self._model.radius + reach])
            yield self._refined(image, search.approach(self._model, cloud, start, reach))


def _better(holder: Candidate, rival: Candidate) -> Candidate:
    """Between two places a near tie goes to the holder, or a symmetric object would jump between its twins."""
    elsewhere = not alike(holder.placed, rival.placed._replace(angle=holder.placed.angle))
    held = holder.confidence >= MIN_CONFIDENCE, holder.score + 0.05 * elsewhere * abs(holder.score)
    return rival if (rival.confidence >= MIN_CONFIDENCE, rival.score) > held else holder


def _guesses(low: float, high: float) -> list[_Guess]:
    """A reach, a turn about the vertical, and a part that stays while the hinge takes another angle, if it does.

    A short reach is not misled by clutter.
    """
    angles = np.linspace(low, high, int(np.ceil((high - low) / _HINGE_STEP_RAD)) + 1).tolist()
    far, near = ([(reach, share * RESET_YAW_RAD, 0, None) for share in (0, 0.8, -0.8)] for reach in (_FAR_M, _NEAR_M))
    tops, bottoms = ([(_FAR_M, 0.0, part, angle) for angle in angles] for part in range(2))
    return [*far, *tops, *near, *bottoms]
