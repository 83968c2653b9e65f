"""What the cameras saw of the board. It is saved as `capture.json`, so that nobody has to wave the board twice."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from bimanual.calibration.board import Board, Corners, Finder, in_line
from bimanual.files import Settings, versions_up_to
from bimanual.perception.camera import Intrinsics

CAPTURE_VERSION, MAX_VIEWS, MAX_CAPTURE_BYTES = 1, 600, 100_000_000
View = dict[str, Corners]
"""One moment, by the name of each camera that saw the board."""


class Lens(Settings, extra="forbid"):
    """A colour camera."""

    intrinsics: Intrinsics
    depth_from_colour: Annotated[list[float], Field(min_length=7, max_length=7)] | None = None


class Capture(Settings):
    version: Annotated[int, versions_up_to(CAPTURE_VERSION)] = CAPTURE_VERSION
    board: Board
    lenses: dict[str, Lens] = Field(min_length=2)
    views: list[View] = Field(max_length=MAX_VIEWS)
    step_s: float | None = Field(default=None, gt=0)
    """Between the views of videos. Live views have none: each is of a board at rest."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        for name, lens in self.lenses.items():
            if lens.intrinsics.k.min() <= 0:
                raise ValueError(f"lenses.{name} has fx, fy, cx, cy {lens.intrinsics.k}. Check its camera_info.")
        for index, view in enumerate(self.views):
            for name, seen in view.items():
                known = name in self.lenses and 0 <= min(seen.ids) <= max(seen.ids) < len(self.board.points)
                whole = len(set(seen.ids)) == len(seen.ids) == len(seen.pixels)
                if not (known and whole) or in_line(self.board.points[seen.ids]):
                    raise ValueError(f"views[{index}].{name} does not fit the board or the lenses. Capture again.")
        return self

    def locate(self) -> np.ndarray:
        """(views, cameras, 7) `camera_from_board`, each from its image alone. NaN where the board was not seen."""
        poses = np.full((len(self.views), len(self.lenses), 7), np.nan)
        for index, view in enumerate(self.views):
            for column, (name, lens) in enumerate(self.lenses.items()):
                if name in view:
                    poses[index, column] = view[name].locate(self.board, lens.intrinsics)
        return poses


def why_unseen(board: Board, finder: Finder) -> str:
    across, down = board.squares
    if finder.misfits:
        return f"Its markers do not lie as on {across} by {down} squares. Check --squares; is it {down} {across}?"
    return (
        f"No markers of {board.dictionary} were found. Check --dictionary and the light, and that no image is mirrored."
    )
