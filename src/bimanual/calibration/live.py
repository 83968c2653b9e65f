"""Collects views of the board from running cameras: whenever it comes to rest somewhere new, or while it is waved."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bimanual import geometry
from bimanual.calibration.board import Board, Corners, Finder, project
from bimanual.calibration.capture import Capture, Lens, View, why_unseen
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.cell.robots import SIDES
from bimanual.files import FailureError
from bimanual.perception.camera import Intrinsics

REST_S = 0.3
"""As long as the longest camera delay, so that the board was at rest at the stamp less this, whatever the delay."""
PATIENCE_S = 90.0
_REST_PX, _NEW_PX, _MAX_JOINT_GAP_S = 1.0, 25.0, 0.1
Report = Callable[[float, str], None]
Wrists = Callable[[np.ndarray], np.ndarray]
"""`base_from_wrist` at some stamps."""


@dataclass(frozen=True)
class Shot:
    stamp: float
    grey: np.ndarray
    depth: tuple[np.ndarray, Intrinsics] | None
    """In metres."""


class Feed(Protocol):
    """The cell's cameras, and one of its arms."""

    lenses: dict[str, Lens]
    """Each with its `depth_from_colour`."""

    def look(self) -> dict[str, Shot]:
        """Wait for new images of one moment from all cameras."""

    def history(self) -> Wrists:
        """Of the arm, up to now."""


class Collector:
    def __init__(self, feed: Feed, board: Board, report: Report) -> None:
        self._feed, self._board, self._report = feed, board, report
        self._finders = {name: Finder(board) for name in feed.lenses}

    def at_rest(self, count: int) -> Iterator[tuple[float, View]]:
        """Views that two or more cameras share, each with a time at which the board was there."""
        recent, waiting_since = deque[tuple[float, np.ndarray]](), None
        taken = np.empty((0, len(self._finders), len(self._board.points), 2))
        while len(taken) < count:
            shots, view = self._look()
            now = min(shot.stamp for shot in shots.values())
            recent.append((now, self._pixels(view)))
            while len(recent) > 1 and recent[1][0] <= now - REST_S:
                recent.popleft()
            past = np.array([pixels for _, pixels in recent])
            always = dict(zip(self._finders, np.isfinite(past).any((2, 3)).all(0), strict=True))
            steady = {name: seen for name, seen in view.items() if always[name]}
            pixels = self._pixels(steady)
            resting = recent[0][0] <= now - REST_S and (_moved(pixels, past) < _REST_PX).all()
            waiting_since = now if waiting_since is None else waiting_since
            if len(steady) > 1 and resting and (_moved(pixels, taken) > _NEW_PX).all():
                taken, waiting_since = np.concatenate([taken, [pixels]]), now
                yield now - REST_S, {name: self._sized(name, seen, shots[name]) for name, seen in steady.items()}
            elif now - waiting_since > PATIENCE_S:
                raise FailureError(f"No new view of the board at rest in {PATIENCE_S:g} s. {self._advice(view)}")
            views = np.isfinite(taken).any((2, 3)).sum(0)
            counts = ", ".join(f"{name} {number}" for name, number in zip(self._finders, views, strict=True))
            self._report(len(taken) / count, f"{counts}; {len(view)} see it now")

    def in_motion(self, seconds: float, base_from_depths: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """For each camera, rows of a stamp and the board's position in the arm's base."""
        paths: dict[str, list[list[float]]] = {name: [] for name in self._finders}
        stamps: list[float] = []
        while not stamps or stamps[-1] - stamps[0] < seconds:
            shots, view = self._look()
            stamps.append(max(shot.stamp for shot in shots.values()))
            for name, seen in view.items():
                position = geometry.transform(base_from_depths[name], self._locate(name, seen)[:3])
                paths[name].append([shots[name].stamp, *position])
            self._report((stamps[-1] - stamps[0]) / seconds, f"{len(view)} see it now")
        if not any(paths.values()):
            raise FailureError(f"No camera saw the board. {self._advice({})}")
        return {name: np.array(path) for name, path in paths.items() if path}

    def capture(self, views: list[View]) -> Capture:
        return Capture(board=self._board, lenses=self._feed.lenses, views=views)

    def _look(self) -> tuple[dict[str, Shot], View]:
        shots = self._feed.look()
        return shots, {name: seen for name, shot in shots.items() if (seen := self._finders[name].find(shot.grey))}

    def _pixels(self, view: View) -> np.ndarray:
        """(cameras, corners, 2), with NaN for what is not seen."""
        pixels = np.full((len(self._finders), len(self._board.points), 2), np.nan)
        for row, name in zip(pixels, self._finders, strict=True):
            if name in view:
                row[view[name].ids] = view[name].pixels
        return pixels

    def _locate(self, name: str, seen: Corners) -> np.ndarray:
        """In the depth image's frame."""
        lens = self._feed.lenses[name]
        return geometry.compose(np.array(lens.depth_from_colour), seen.locate(self._board, lens.intrinsics))

    def _advice(self, view: View) -> str:
        if view:
            return "Hold it still for a second where two cameras see it, then move it on by a hand's width."
        return why_unseen(self._board, max(self._finders.values(), key=lambda finder: finder.misfits))

    def _sized(self, name: str, seen: Corners, shot: Shot) -> Corners:
        """A board that is smaller than was said looks further away than its depth."""
        if shot.depth is None:
            return seen
        (depth, intrinsics), board = shot.depth, self._board
        points = geometry.transform(self._locate(name, seen), board.points[seen.ids])
        columns, rows = np.rint(project(points, intrinsics)[0]).astype(int).T
        inside = (rows >= 0) & (rows < depth.shape[0]) & (columns >= 0) & (columns < depth.shape[1])
        ratios = depth[rows[inside], columns[inside]] / points[inside, 2]
        if 2 * np.count_nonzero(ratios) < len(points):
            return seen
        return seen.model_copy(update={"square_by_depth_mm": float(board.square_mm * np.median(ratios[ratios > 0]))})


def _moved(pixels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """To each of `others`, the corners' median way in the camera in which it is longest. Infinite if none is shared."""
    ways = np.ma.masked_invalid(np.linalg.norm(others - pixels, axis=-1))
    return np.ma.median(ways, axis=-1).max(-1).filled(np.inf) if len(others) else np.empty(0)


def wrist_history(cell: Cell, side: int, log: np.ndarray) -> Wrists:
    """From an arm's joint states, as rows of a stamp and six angles."""
    arms, base_from_world = Arms(cell), geometry.invert(cell.sides[side].arm.base.pose)
    spans = np.diff(log[:, 0], prepend=-np.inf, append=np.inf)

    def wrists(stamps: np.ndarray) -> np.ndarray:
        if spans[np.searchsorted(log[:, 0], stamps)].max() > _MAX_JOINT_GAP_S:
            raise FailureError(
                f"The {SIDES[side]} arm's joint states are stale: some images have none near their stamp. "
                "Check the driver, and that cameras and arm are stamped by one clock."
            )
        angles = np.stack([np.interp(stamps, log[:, 0], column) for column in log.T[1:]], axis=1)
        return geometry.compose(base_from_world, arms.wrists(angles[:, None].repeat(2, 1))[:, side])

    return wrists
