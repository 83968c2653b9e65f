"""The simulated cell's colour cameras, and someone who moves the board for them. Nothing ever hides it."""

from collections.abc import Callable

import cv2
import numpy as np

from bimanual import geometry
from bimanual.calibration.board import Board, matrix_of
from bimanual.calibration.capture import Lens
from bimanual.calibration.live import REST_S, Shot, Wrists
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.perception.camera import FEMTO_BOLT, Intrinsics

COLOUR = Intrinsics(1280, 720, 748.5, 747.8, 639.0, 363.3)
DEPTH_FROM_COLOUR = geometry.pose_of((0.032, 0.002, -0.004), np.radians([6.0, 0.0, 0.0]))
_SQUARE_PX, _MARGIN_PX, _OVERSAMPLING, _BLUR_PX = 48, 24, 3, 0.7
_GREY, _GREY_NOISE, _DEPTH_NOISE_M = 110, 2.0, 0.002
_LOOK_S = 1.1 * REST_S


class Renderer:
    def __init__(self, board: Board, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 0xB])
        self._print = np.pad(30 + board.image(_SQUARE_PX) // 255 * 190, _MARGIN_PX, constant_values=220)
        metres, (height, width) = board.square_mm / 1000 / _SQUARE_PX, self._print.shape
        self._flat = np.array(
            [[metres, 0, metres * (1 - width) / 2], [0, -metres, metres * (height - 1) / 2], [0, 0, 1]]
        )
        self._outline = np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]]).T
        self._rays = FEMTO_BOLT.rays().astype(np.float32)

    def grey(self, camera_from_board: np.ndarray) -> np.ndarray:
        image, pose = (
            np.full((COLOUR.height, COLOUR.width), _GREY, np.uint8),
            geometry.to_homogeneous(camera_from_board),
        )
        warp = matrix_of(COLOUR) @ pose[:3, [0, 1, 3]] @ self._flat
        outline = warp @ self._outline
        if pose[:3, 2] @ pose[:3, 3] >= 0 or outline[2].min() < 0.1:
            return image
        ends = outline[:2] / outline[2]
        low, high = np.clip([ends.min(1) - 4, ends.max(1) + 4], 0, image.shape[::-1]).astype(int)
        if (high > low).all():
            zoom = np.diag([_OVERSAMPLING, _OVERSAMPLING, 1.0])
            zoom[:2, 2] = (_OVERSAMPLING - 1) / 2 - _OVERSAMPLING * low
            fine = cv2.warpPerspective(
                self._print, zoom @ warp, (_OVERSAMPLING * (high - low)).tolist(), borderValue=(_GREY,)
            )
            patch = cv2.GaussianBlur(
                cv2.resize(fine, (high - low).tolist(), interpolation=cv2.INTER_AREA), (0, 0), _BLUR_PX
            )
            image[low[1] : high[1], low[0] : high[0]] = patch + _GREY_NOISE * self._rng.standard_normal(patch.shape)
        return image

    def depth(self, camera_from_board: np.ndarray) -> np.ndarray:
        """Of the board's whole plane, in metres."""
        normal = geometry.to_matrix(camera_from_board[3:])[:, 2]
        depth = normal @ camera_from_board[:3] / np.minimum(self._rays @ normal.astype(np.float32), -1e-3)
        return (depth + _DEPTH_NOISE_M * self._rng.standard_normal(depth.shape, np.float32)) * (depth < 5)


class SimulatedFeed:
    """Without a `side`, the board lies on the origin and is then held here and there. With one, that arm carries it."""

    def __init__(self, cell: Cell, board: Board, side: int | None = None, waving: bool = False, seed: int = 0) -> None:
        self._cell, self._side, self._seed, self._arms = cell.as_built, side, seed, Arms(cell)
        self._renderer, self._time, self._step_s = Renderer(board, seed), 0.0, 0.1 if waving else _LOOK_S
        self._offsets: Callable[[np.ndarray], np.ndarray] = self._waved if waving else self._held
        offsets = {name: camera.depth_from_colour for name, camera in cell.cameras.items()}
        self._colours = {name: DEPTH_FROM_COLOUR if pose is None else pose for name, pose in offsets.items()}
        self.lenses = {
            name: Lens(intrinsics=COLOUR, depth_from_colour=pose.tolist()) for name, pose in self._colours.items()
        }
        above = geometry.pose_of((-0.05, 0.1 if side else -0.1, 0.15))
        self._wrist_from_board = geometry.compose(geometry.invert(self._arms.wrists(cell.home)[side or 0]), above)
        self._wrist_from_board[:3] = 0.0, 0.0, 0.1
        self._middle = self._arms.reach(
            geometry.compose(above, geometry.invert(self._wrist_from_board))[None].repeat(2, 0)
        )

    def look(self) -> dict[str, Shot]:
        self._time += self._step_s
        stamp, shots = self._time + self._cell.timing.camera_delay_s, {}
        board = self.board_at(self._time)
        for name, camera in self._cell.cameras.items():
            pose = geometry.compose(geometry.invert(camera.pose), board)
            grey = self._renderer.grey(geometry.compose(geometry.invert(self._colours[name]), pose))
            shots[name] = Shot(stamp, grey, (self._renderer.depth(pose), FEMTO_BOLT))
        return shots

    def history(self) -> Wrists:
        side = self._side or 0
        base_from_world = geometry.invert(self._cell.sides[side].arm.base.pose)
        return lambda stamps: geometry.compose(base_from_world, self._arms.wrists(self.angles(stamps))[:, side])

    def angles(self, times: np.ndarray) -> np.ndarray:
        """(times, 2, 6)."""
        return self._middle + self._offsets(times)[:, None] * [0.12, 0.08, 0.1, 0.35, 0.35, 0.4]

    def board_at(self, time: float) -> np.ndarray:
        if self._side is not None:
            wrist = self._arms.wrists(self.angles(np.array([time])))[0, self._side]
            return geometry.compose(wrist, self._wrist_from_board)
        shift, turn = self._offsets(np.array([time])).reshape(2, 3) * [[0.18, 0.18, 0.1], [0.35, 0.35, np.pi]]
        return geometry.pose_of(np.add(shift, [0, 0, 0.15]), turn) if _turn(time) else geometry.IDENTITY

    def _held(self, times: np.ndarray) -> np.ndarray:
        return np.array([np.random.default_rng([self._seed, _turn(time)]).uniform(-1, 1, 6) for time in times])

    def _waved(self, times: np.ndarray) -> np.ndarray:
        return np.sin(times[:, None] * [3.1, 2.3, 3.7, 1.1, 1.7, 1.3] + self._seed) * [1, 1, 1, 0.5, 0.5, 0.5]


def _turn(time: float) -> int:
    """Each place lasts for two looks."""
    return max(0, int((time / _LOOK_S - 0.5) / 2))
