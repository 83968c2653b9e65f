"""The ChArUco board, and finding it in an image."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from bimanual import geometry
from bimanual.files import Settings, suggest
from bimanual.perception.camera import Intrinsics

MIN_CORNERS, _IN_PLACE = 6, 0.8
_DICTIONARIES = [name for name in dir(cv2.aruco) if name.startswith("DICT_") and name.isupper()]
_OFFSET_PX = 0.5 if (cv2.getVersionMajor(), cv2.getVersionMinor()) < (4, 14) else 0.0
"""Older ChArUco detectors count from a pixel's corner. ROS and the rest of OpenCV count from its middle."""


class Board(Settings):
    """Its frame is at the middle of its face: x along the rows as printed, y up the page, z out of it."""

    squares: tuple[int, int] = (7, 5)
    """Across and down."""
    square_mm: float
    marker_ratio: float = Field(default=0.75, ge=0.3, le=0.9)
    dictionary: str = Field(default="DICT_4X4_50", validate_default=True)

    @field_validator("squares")
    @classmethod
    def _enough(cls, squares: tuple[int, int]) -> tuple[int, int]:
        if min(squares) < 3 or max(squares) > 30 or sum(squares) < 7:
            raise ValueError(f"{list(squares)} is no usable board. Count the squares across and down, 3 to 30 each.")
        return squares

    @field_validator("square_mm")
    @classmethod
    def _in_millimetres(cls, side: float) -> float:
        if not 10 <= side <= 150:
            raise ValueError(f"{side:g} is not from 10 to 150. Give the side of one printed square, in millimetres.")
        return side

    @field_validator("dictionary")
    @classmethod
    def _known(cls, name: str, info: ValidationInfo) -> str:
        if (known := "DICT_" + name.upper().removeprefix("DICT_")) not in _DICTIONARIES:
            raise ValueError(f"OpenCV has no '{name}'. {suggest(known, _DICTIONARIES)}")
        needed = np.prod(info.data.get("squares", 0)) // 2
        if (markers := len(cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, known)).bytesList)) < needed:
            raise ValueError(f"{known} has {markers} markers, and this board {needed}. Give the one that was printed.")
        return known

    @property
    def size(self) -> np.ndarray:
        return np.array(self.squares) * self.square_mm / 1000

    @cached_property
    def points(self) -> np.ndarray:
        """The inner corners, by their ids."""
        return (self.pattern().getChessboardCorners() * self.square_mm / 1000 - [*self.size / 2, 0]) * [1, -1, 1]

    def pattern(self, legacy: bool = False) -> Any:
        """OpenCV's board, in units of a square."""
        markers = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, self.dictionary))
        pattern = cv2.aruco.CharucoBoard(self.squares, 1.0, self.marker_ratio, markers)
        pattern.setLegacyPattern(legacy)
        return pattern

    def image(self, square_px: int) -> np.ndarray:
        return self.pattern().generateImage([count * square_px for count in self.squares])


class Corners(Settings):
    """What one image shows of the board."""

    ids: list[int] = Field(min_length=MIN_CORNERS)
    pixels: list[tuple[float, float]]
    square_by_depth_mm: float | None = None
    """The size of a square by the depth image, which owes nothing to a ruler."""

    def locate(self, board: Board, lens: Intrinsics) -> np.ndarray:
        """`camera_from_board`."""
        _, turn, shift = cv2.solvePnP(board.points[self.ids], np.array(self.pixels), *_opencv(lens))
        return np.concatenate([shift.ravel(), geometry.from_rotvec(turn.ravel())])


class Finder:
    """For one camera. It tries inverted prints and the layout from before OpenCV 4.6, and keeps what it finds."""

    def __init__(self, board: Board) -> None:
        self._board = board
        layouts = [board.pattern(legacy) for legacy in (False, True)[: 2 - board.squares[1] % 2]]
        self._detector = cv2.aruco.ArucoDetector(layouts[0].getDictionary())
        self._prints = [(inverted, layouts) for inverted in (False, True)]
        self._last: Corners | None = None
        self.misfits = 0
        """Images with many markers, but not where this board has them."""

    def find(self, grey: np.ndarray) -> Corners | None:
        """It looks around the last place first, which takes a fraction of the time."""
        found = None
        if last := self._last:
            low, high = np.min(last.pixels, axis=0), np.max(last.pixels, axis=0)
            reach = (high - low).max() * (0.3 + 1 / (max(self._board.squares) - 2))  # the outer squares, and a move
            (left, top), (right, bottom) = (low - reach).clip(0).astype(int), (high + reach).astype(int)
            found = self._search(grey[top:bottom, left:right], (left, top))
        if not (found and last and len(found.ids) >= len(last.ids)):
            found = self._search(grey, (0, 0))
        self._last = found
        return found

    def _search(self, grey: np.ndarray, corner: tuple[int, int]) -> Corners | None:
        for inverted, layouts in self._prints:
            image = cv2.bitwise_not(grey) if inverted else grey
            markers, names, _ = self._detector.detectMarkers(image)
            if len(markers) < 4:
                continue
            shares = [_share_in_place(each, markers, names) for each in layouts]
            self.misfits += max(shares) < _IN_PLACE
            # On part of a board, one layout can look like the other moved by a square.
            if max(shares) < _IN_PLACE or shares.count(max(shares)) > 1:
                continue
            layout = layouts[np.argmax(shares)]
            pixels, ids, _, _ = cv2.aruco.CharucoDetector(layout).detectBoard(image, None, None, markers, names)
            known = [] if ids is None else [int(each) for each in ids.flat]
            if len(known) < MIN_CORNERS or in_line(self._board.points[known]):
                continue
            if 2 * len(markers) > len(layout.getIds()):
                self._prints = [(inverted, [layout])]
            return Corners(ids=known, pixels=(pixels.reshape(-1, 2) + corner - _OFFSET_PX).tolist())
        return None


def project(points: np.ndarray, lens: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of points in the camera's frame, and their (n, 2, 3) derivatives by those points."""
    pixels, derivatives = cv2.projectPoints(np.ascontiguousarray(points), np.zeros(3), np.zeros(3), *_opencv(lens))
    return pixels[:, 0], derivatives[:, 3:6].reshape(-1, 2, 3)


def matrix_of(lens: Intrinsics) -> np.ndarray:
    return np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])


def _opencv(lens: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
    return matrix_of(lens), lens.coefficients


def in_line(points: np.ndarray) -> bool:
    """Or all but one of them, which leaves the pose as open."""
    return max(np.unique(points[:, axis].round(5), return_counts=True)[1].max() for axis in (0, 1)) >= len(points) - 1


def _share_in_place(layout: Any, markers: Any, names: np.ndarray) -> float:
    """Of the markers, those that lie where a flat `layout` has them, to a third of a square."""
    known = np.flatnonzero(names.ravel() < len(layout.getIds()))
    if len(known) < 4:
        return 0.0
    flat, seen = np.array(layout.getObjPoints())[names.ravel()[known], :, :2], np.array(markers)[known]
    _, agree = cv2.findHomography(seen.reshape(-1, 2), flat.reshape(-1, 2), cv2.RANSAC, 0.33)
    return 0.0 if agree is None else float(agree.mean())
