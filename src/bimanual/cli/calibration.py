"""Brings together what `bimanual calibrate` needs: a board, cameras or files, a folder, and the cell file."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import ValidationError

from bimanual import geometry
from bimanual.calibration import cell_file, outcomes
from bimanual.calibration.board import Board
from bimanual.calibration.capture import MAX_CAPTURE_BYTES, MAX_VIEWS, Capture
from bimanual.calibration.delay import solve_delay
from bimanual.calibration.hand_eye import MIN_PAIRS
from bimanual.calibration.live import Collector, Feed
from bimanual.calibration.pose_files import Poses, read_poses
from bimanual.calibration.simulated import SimulatedFeed
from bimanual.calibration.videos import read_videos
from bimanual.cell.config import load_cell
from bimanual.cell.robots import SIDES
from bimanual.cli.calibrate import Print, Target
from bimanual.cli.terminal import progress, say
from bimanual.files import FailureError, InputError, lock_file, lock_folder, make_folder, read_json, suggest, write_text

_SIMULATED_SQUARE_MM = 50.0
_CAMERAS = (
    "Lay the board flat with its middle on the origin and its arrow pointing away from the robots. Once that view is "
    "counted, hold it still for a second in one place after another, tilted, where two or more cameras see it."
)
_CARRY = "Fix the board firmly to the {} arm's flange or the hand's forearm, and put the arm in freedrive. "
_POSES = "Let it rest for a second in one pose after another, tilted by 20 degrees or more about two axes."
_SWING = "Swing it to and fro by 20 cm about once a second, facing the cameras."


class Job:
    def __init__(self, board: Print, target: Target) -> None:
        self._print, self._target, self._cell = board, target, load_cell(target.cell)
        self._out = target.out or Path("runs") / f"calibration_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"[:-3]

    @contextmanager
    def writing(self) -> Iterator[Self]:
        """This job, as the only writer of its folder."""
        with lock_folder(self._out, empty=True):
            yield self

    def cameras(self, files: Sequence[Path], infos: Sequence[Path], origin_mm: float | None, views: int) -> None:
        _within("origin-mm", origin_mm or 0, 0, 100)
        _within("views", views, MIN_PAIRS, MAX_VIEWS)
        if origin_mm is not None and files and not self._target.cell:
            raise InputError("--origin-mm places the cameras in a cell. Give --cell too.")
        if not files:
            with self._live(_CAMERAS) as (_, collector):
                capture = collector.capture([view for _, view in collector.at_rest(views)])
            self._keep("capture.json", capture.model_dump_json())
            origin_mm = 0.0 if self._cell.simulated else origin_mm
        elif len(files) == 1 and files[0].suffix.lower() == ".json":
            capture = read_json(files[0], Capture, MAX_CAPTURE_BYTES)
            self._check_names(capture.lenses)
            if self._print.square_mm is not None:
                board = _board(capture.board.model_dump() | {"square_mm": self._print.square_mm})
                capture = capture.model_copy(update={"board": board})
        else:
            self._check_names(path.stem for path in files)
            with progress() as report:
                capture = read_videos(
                    files, infos, _board(asdict(self._print)), lambda done: report("videos", done, "")
                )
        self._finish(outcomes.cameras(capture, self._cell if self._target.cell or not files else None, origin_mm))

    def hand_eye(self, file: Path | None, arm: str | None, camera: str | None, frame: str | None, views: int) -> None:
        _within("views", views, MIN_PAIRS, MAX_VIEWS)
        cell, side = self._cell, self._side(arm)
        if file is None:
            with self._live(_CARRY.format(SIDES[side]) + _POSES, side) as (feed, collector):
                stamps, seen = zip(*collector.at_rest(views), strict=True)
            pairs = outcomes.carried(collector.capture(list(seen)), cell, feed.history()(np.array(stamps)))
            first, lens = next(iter(feed.lenses.items()))
            self._keep("pairs.json", json.dumps(geometry.to_homogeneous(pairs).tolist()), f" with --camera {first}")
            return self._finish(outcomes.base(Poses(pairs), cell, side, first, np.array(lens.depth_from_colour)))
        if self._target.cell and camera not in cell.cameras:
            raise InputError(f"--camera must name the one that {file} is about. {suggest(camera or '', cell.cameras)}")
        poses = read_poses(file)
        poses = poses._replace(base_frame=frame or poses.base_frame)
        try:
            outcome = (
                outcomes.base(poses, cell, side, str(camera)) if self._target.cell else outcomes.hand_eye(poses)[1]
            )
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        return self._finish(outcome)

    def delay(self, arm: str | None, seconds: float) -> None:
        _within("seconds", seconds, 3, 120)
        side = self._side(arm)
        base_from_world = geometry.invert(self._cell.sides[side].arm.base.pose)
        cameras = {name: geometry.compose(base_from_world, each.pose) for name, each in self._cell.cameras.items()}
        with self._live(_CARRY.format(SIDES[side]) + _SWING, side, waving=True) as (feed, collector):
            paths = collector.in_motion(seconds, cameras)
        self._finish(outcomes.delay(solve_delay(paths, feed.history())))

    @contextmanager
    def _live(
        self, instruction: str, side: int | None = None, waving: bool = False
    ) -> Iterator[tuple[Feed, Collector]]:
        """A simulated board is as large as it is said to be."""
        cell, fields = self._cell, asdict(self._print)
        board = _board(
            fields | {"square_mm": _SIMULATED_SQUARE_MM} if cell.simulated and fields["square_mm"] is None else fields
        )
        with ExitStack() as stack:
            if cell.simulated:
                feed: Feed = SimulatedFeed(cell, board, side, waving)
            else:
                from bimanual.nodes.feed import open_feed

                say(f"{instruction}\nPress Enter to begin.")
                if not sys.stdin.readline():
                    raise FailureError("A real cell needs a person at the keyboard, and the input has ended.")
                say("Waiting for the cameras...")
                feed = stack.enter_context(open_feed(cell, str(self._target.cell), side))
            make_folder(self._out)  # before the person's work, which would otherwise be lost
            yield feed, Collector(feed, board, partial(stack.enter_context(progress()), "capture"))

    def _side(self, arm: str | None) -> int:
        if arm is None and self._target.cell:
            raise InputError("--arm is missing. Say which arm carries the board: right or left.")
        return SIDES.index(arm or "right")

    def _check_names(self, names: Iterable[str]) -> None:
        """All of them, since a camera that is left out could end up in another world than the rest."""
        if self._target.cell and (given := sorted(names)) != sorted(self._cell.cameras):
            raise InputError(
                f"{self._target.cell} has the cameras {', '.join(self._cell.cameras)}, and the files are of "
                f"{', '.join(given)}. Give one video for each, named after it."
            )

    def _keep(self, name: str, text: str, how: str = "") -> None:
        write_text(self._out / name, text)
        say(f"Saved {self._out / name}, which this command also reads{how}.")

    def _finish(self, outcome: outcomes.Outcome) -> None:
        path = None if self._target.dry_run else self._target.cell
        picture = self._out / "residuals.png" if outcome.draw else None
        if picture or path:
            make_folder(self._out)
        if outcome.draw and picture:
            outcome.draw(picture)
            say(f"Residuals: {picture}")
        if path:
            with lock_file(path.resolve()):
                cell_file.update(path, outcome.changes, self._out / "cell_before.yaml")
            say(f"Wrote {path}. A running graph must be deployed again.")
        extra = {"picture": picture and str(picture), "written": path and str(path)}
        print(json.dumps(outcome.fields | extra, indent=1) if self._target.json else "\n".join(outcome.lines))


def _board(fields: dict[str, object]) -> Board:
    if fields["square_mm"] is None:
        raise InputError(
            "--square-mm is missing. Printers rescale: measure the board across all its squares, and divide."
        )
    try:
        return Board.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        option = str(problem["loc"][0]).replace("_", "-")
        raise InputError(f"--{option}: {problem['msg'].removeprefix('Value error, ')}") from None


def _within(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"--{option} is {value:g}. Give a number from {low:g} to {high:g}.")
