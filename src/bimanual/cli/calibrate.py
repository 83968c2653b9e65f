"""`bimanual calibrate`: print a board, and measure the cameras' poses, the arms' bases and the camera delay."""

import json as jsonlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import OmitArgPrefixes, subcommand

Arm = Literal["right", "left"]


@dataclass(frozen=True)
class Print:
    """The board. The defaults describe the one from `calibrate board`."""

    square_mm: float | None = None
    """The side of a square, measured on the print."""
    squares: tuple[int, int] = (7, 5)
    """Across and down."""
    marker_ratio: float = 0.75
    """A marker's side over a square's."""
    dictionary: str = "DICT_4X4_50"
    """OpenCV's name for the markers."""


@dataclass(frozen=True)
class Target:
    """Where the result goes."""

    cell: Path | None = None
    """A cell file, into which the result is written. Without one, live capture is from the simulated cell."""
    out: Path | None = None
    """The folder for the picture, the capture and the cell file as it was; a new one under runs/ unless given."""
    dry_run: bool = False
    """Leave the cell file as it is."""
    json: bool = False
    """Print the result as JSON."""


_PRINT, _TARGET = Print(), Target()


def board(
    out: Path = Path("board.pdf"), paper: Literal["a3", "a4", "tabloid", "letter"] = "a3", json: bool = False
) -> None:
    """Write a ChArUco board to print.

    Args:
        out: The new PDF file.
        paper: The board fills it. A larger one is found more exactly.
        json: Print the result as JSON.
    """
    from bimanual.calibration.pictures import print_board

    made = print_board(out, paper)
    text = f"Wrote {out}. Print it, glue it flat, and measure its squares: they are {made.square_mm:g} mm at 100%."
    print(jsonlib.dumps({"file": str(out)} | made.model_dump()) if json else text)


def cameras(
    files: tuple[Path, ...] = (),
    /,
    camera_info: tuple[Path, ...] = (),
    origin_mm: float | None = None,
    views: int = 25,
    board: Print = _PRINT,
    target: Target = _TARGET,
) -> None:
    """Find all cameras' poses from a board that is moved among them.

    Args:
        files: Videos that start together, each named after its camera, or a saved capture.json. Live without any.
        camera_info: Each video's ROS camera_info file, in order; the video's name with .yaml unless given.
        origin_mm: Set the world's origin from the first view, in which a board this thick lies on it. Without
            this, the cameras that have not moved keep the world where it is.
        views: How many to capture live.
    """
    from bimanual.cli.calibration import Job

    with Job(board, target).writing() as job:
        job.cameras(files, camera_info, origin_mm, views)


def hand_eye(
    file: Path | None = None,
    /,
    arm: Arm | None = None,
    camera: str | None = None,
    base_frame: Literal["base_link", "base"] | None = None,
    views: int = 20,
    board: Print = _PRINT,
    target: Target = _TARGET,
) -> None:
    """Find a camera's pose in an arm's base from a board that the arm carries, and so the base's in the world.

    Args:
        file: JSON of 4x4 pairs [base_from_effector, camera_from_target] in metres, or a .samples or .calib file
            of easy_handeye2. Live without one.
        arm: The one that carries the board. Needed with --cell.
        camera: The cell's name for the file's camera.
        base_frame: Of the file's arm poses; base_link unless given or named there. The pendant shows base.
        views: How many to capture live.
    """
    from bimanual.cli.calibration import Job

    with Job(board, target).writing() as job:
        job.hand_eye(file, arm, camera, base_frame, views)


def delay(arm: Arm | None = None, seconds: float = 15.0, board: Print = _PRINT, target: Target = _TARGET) -> None:
    """Measure the time from an exposure to its image's stamp, while you swing an arm that carries the board.

    Args:
        arm: The one that carries the board. Needed with --cell.
        seconds: How long to watch.
    """
    from bimanual.cli.calibration import Job

    with Job(board, target).writing() as job:
        job.delay(arm, seconds)


def calibrate(
    action: OmitArgPrefixes[
        Annotated[Any, subcommand("board", constructor=board, prefix_name=False)]
        | Annotated[Any, subcommand("cameras", constructor=cameras, prefix_name=False)]
        | Annotated[Any, subcommand("hand-eye", constructor=hand_eye, prefix_name=False)]
        | Annotated[Any, subcommand("delay", constructor=delay, prefix_name=False)]
    ],
) -> None:
    """Measure the cameras' poses, the arms' bases and the camera delay. No robot is ever moved."""
