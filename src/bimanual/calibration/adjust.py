"""Moves all cameras and all board poses together until the corners reproject best."""

from dataclasses import dataclass

import numpy as np

from bimanual import geometry
from bimanual.calibration.board import project
from bimanual.calibration.capture import Capture

_MAX_STEPS, _SETTLED = 60, 1e-6


@dataclass(frozen=True)
class Adjusted:
    """The rig's frame is that of the poses that it started from."""

    camera_from_rig: np.ndarray
    rig_from_board: np.ndarray
    cameras: np.ndarray
    """This and the rest have a row for each corner in each image."""
    pixels: np.ndarray
    errors_px: np.ndarray
    errors_mm: np.ndarray
    """Across the line of sight, at the board."""


class Adjustment:
    """Each of the capture's views must show the board to some camera."""

    def __init__(self, capture: Capture) -> None:
        self._lenses = [lens.intrinsics for lens in capture.lenses.values()]
        images = [
            (camera, index, view[name])
            for camera, name in enumerate(capture.lenses)
            for index, view in enumerate(capture.views)
            if name in view
        ]
        counts = [len(seen.ids) for *_, seen in images]
        self._images, self._starts = np.array([image[:2] for image in images]).T, np.cumsum([0, *counts[:-1]])
        self._cameras, self._views = np.repeat(self._images, counts, axis=1)
        self._points = capture.board.points[np.concatenate([seen.ids for *_, seen in images])]
        self._pixels = np.concatenate([seen.pixels for *_, seen in images])

    def solve(self, camera_from_rig: np.ndarray, camera_from_board: np.ndarray, fixed: int = 1) -> Adjusted:
        """Levenberg-Marquardt from `Capture.locate`'s poses. The first `fixed` cameras stay where they are."""
        cameras, boards, damping = camera_from_rig, self._likeliest(camera_from_rig, camera_from_board), 1e-4
        now = self._linearise(cameras, boards)
        for _ in range(_MAX_STEPS):
            knee = 2 * float(np.median(np.linalg.norm(now[0], axis=1))) + 0.01
            camera_steps, board_steps = self._step(*now[:2], knee, len(boards), fixed, damping)
            moved = geometry.compose(_pose(camera_steps), cameras), geometry.compose(boards, _pose(board_steps))
            then = self._linearise(*moved)
            gain = 1 - _costs(then[0], knee).sum() / _costs(now[0], knee).sum()
            if gain > 0:
                (cameras, boards), now = moved, then
            damping *= 0.1 if gain > 0 else 10
            if abs(gain) < _SETTLED:
                break
        errors, _, depths = now
        focal = np.array([lens.k[:2] for lens in self._lenses])[self._cameras]
        return Adjusted(cameras, boards, self._cameras, self._pixels, errors, 1000 * errors * depths[:, None] / focal)

    def _likeliest(self, camera_from_rig: np.ndarray, camera_from_board: np.ndarray) -> np.ndarray:
        """A small, flat board has a false second pose in one image. The other images tell which camera fell for it."""
        options = geometry.compose(geometry.invert(camera_from_rig), camera_from_board)
        costs = np.full(options.shape[:2], np.inf)
        for camera, boards in enumerate(options.swapaxes(0, 1)):
            seen = np.isfinite(boards[:, 0])
            errors = self._linearise(camera_from_rig, np.where(seen[:, None], boards, geometry.IDENTITY))[0]
            costs[seen, camera] = np.bincount(self._views, np.linalg.norm(errors, axis=1))[seen]
        return options[np.arange(len(options)), costs.argmin(1)]

    def _linearise(self, cameras: np.ndarray, boards: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Errors, their (n, 2, 12) derivatives by a camera's and a board's own shift and turn, and depths."""
        poses = geometry.to_homogeneous(geometry.compose(cameras[:, None], boards))[self._cameras, self._views]
        points = (poses[:, :3, :3] @ self._points[..., None])[..., 0] + poses[:, :3, 3]
        parts = [project(points[self._cameras == camera], self._lenses[camera]) for camera in np.unique(self._cameras)]
        pixels, by_point = (np.concatenate(each) for each in zip(*parts, strict=True))
        by_local = by_point @ poses[:, :3, :3]
        columns = by_point, np.cross(points[:, None], by_point), by_local, np.cross(self._points[:, None], by_local)
        return pixels - self._pixels, np.concatenate(columns, axis=-1), points[:, 2]

    def _step(
        self, errors: np.ndarray, derivatives: np.ndarray, knee: float, views: int, fixed: int, damping: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The boards are independent once the cameras are known, so they are eliminated first."""
        weights = knee / np.maximum(np.linalg.norm(errors, axis=1), knee)
        rows = np.concatenate([derivatives, -errors[..., None]], axis=-1)
        count = len(self._lenses)
        blocks = np.zeros((count, views, 12, 13))
        products = (derivatives * weights[:, None, None]).swapaxes(1, 2) @ rows
        blocks[tuple(self._images)] = np.add.reduceat(products, self._starts)
        blocks[..., range(12), range(12)] *= 1 + damping
        own, boards, free = blocks[fixed:, :, :6].sum(1), blocks[:, :, 6:].sum(0), count - fixed
        links = blocks[fixed:, :, 6:, :6].transpose(1, 2, 0, 3).reshape(views, 6, 6 * free)
        solved = np.linalg.solve(boards[..., 6:12], np.concatenate([links, boards[..., 12:]], axis=-1))
        reduced = (links.swapaxes(1, 2) @ solved).sum(0)
        diagonal = np.einsum("ab,aij->aibj", np.eye(free), own[..., :6]).reshape(6 * free, 6 * free)
        steps = np.linalg.solve(diagonal - reduced[:, :-1], own[..., 12].ravel() - reduced[:, -1])
        return np.concatenate([np.zeros(6 * fixed), steps]).reshape(-1, 6), solved[..., -1] - solved[..., :-1] @ steps


def _pose(steps: np.ndarray) -> np.ndarray:
    return np.concatenate([steps[:, :3], geometry.from_rotvec(steps[:, 3:])], axis=1)


def _costs(errors: np.ndarray, knee: float) -> np.ndarray:
    """Huber's: on a board seen at a slant, a few corners are found whole pixels off."""
    size = np.linalg.norm(errors, axis=1)
    return np.where(size < knee, size**2, knee * (2 * size - knee))
