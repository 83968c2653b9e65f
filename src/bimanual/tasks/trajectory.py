"""A dense motion in CSV: its checks, and the one clean form in which it is written."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.files import InputError
from bimanual.tasks.columns import (
    CLEAN,
    FINGER_PREFIXES,
    POSITION,
    QUATERNION,
    RPY,
    WRIST_PREFIXES,
    Column,
    read_columns,
)
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.table import Table

MIN_DURATION_S, MAX_DURATION_S = 1.0, 300.0
MAX_TRAVEL_M = 1.0
Up = Literal["y", "z"]

_HINGE_SLACK_RAD = math.radians(5)
_ARM_SPAN_M = 2.5


@dataclass(frozen=True)
class Trajectory:
    """Relative to the object at rest, from time 0."""

    times: np.ndarray
    states: np.ndarray
    wrists: np.ndarray | None = None
    fingertips: np.ndarray | None = None

    def csv(self) -> str:
        names, table = list(CLEAN), np.column_stack([self.times, self.states])
        if self.wrists is not None:
            names += [prefix + name for prefix in WRIST_PREFIXES for name in (*POSITION, *QUATERNION)]
            table = join(table, self.wrists.reshape(len(table), -1))
        if self.fingertips is not None:
            names += [prefix + name for prefix in FINGER_PREFIXES for name in POSITION]
            table = join(table, self.fingertips.reshape(len(table), -1))
        return "".join(",".join(map(str, row)) + "\n" for row in [names, *(table.round(9) + 0.0).tolist()])


def read_trajectory(path: Path, item: HingedObject, up: Up = "z") -> Trajectory:
    """`up` is the axis of the tracked frame that points up at rest."""
    table, columns = read_columns(path)
    times, poses = _times(table, columns["t"]), _poses(table, columns, "")
    upright = geometry.pose_of((0, 0, 0), (-np.pi / 2 if up == "y" else 0, 0, 0))
    poses = geometry.compose(poses, upright)
    world_from_capture = geometry.invert(poses[0])
    poses = geometry.compose(world_from_capture, poses)
    _require_within(table, columns, "", poses, MAX_TRAVEL_M)
    poses[0] = geometry.IDENTITY
    wrists = []
    for prefix in WRIST_PREFIXES if any(name.startswith(WRIST_PREFIXES) for name in columns) else ():
        wrists.append(_continuous(geometry.compose(world_from_capture, _poses(table, columns, prefix))))
        _require_within(table, columns, prefix, wrists[-1], _ARM_SPAN_M)
    tips = []
    for prefix in FINGER_PREFIXES if any(name.startswith(FINGER_PREFIXES) for name in columns) else ():
        tips.append(geometry.transform(world_from_capture, _block(table, columns, prefix, POSITION, True)))
        _require_within(table, columns, prefix, tips[-1], _ARM_SPAN_M)
    states = np.column_stack([_continuous(poses), _hinge(table, columns.get("hinge"), item)])
    fingertips = np.stack(tips, axis=1).reshape(len(times), 2, -1, 3) if tips else None
    return Trajectory(times, states, np.stack(wrists, axis=1) if wrists else None, fingertips)


def _times(table: Table, column: Column) -> np.ndarray:
    times = (column.values - column.values[0]).round(9)
    for row in np.flatnonzero(np.diff(times) <= 0)[:1] + 1:
        repeated = times[row] == times[row - 1]
        cause, remedy = ("repeated from", "Keep one row") if repeated else ("earlier than", "Sort the rows by time")
        raise table.fault(row, column.place, f"{cause} line {table.lines[row - 1]}. {remedy}: times must rise.")
    if not MIN_DURATION_S <= times[-1] <= MAX_DURATION_S:
        raise table.fault(
            len(times) - 1,
            column.place,
            f"so the motion lasts {times[-1]:g} s, not {MIN_DURATION_S:g} to {MAX_DURATION_S:g} s. "
            "Times are in seconds; for milliseconds, name the column `t (ms)`.",
        )
    return times


def _block(table: Table, columns: dict[str, Column], prefix: str, names: tuple[str, ...], whole: bool) -> np.ndarray:
    if whole and (absent := [prefix + name for name in names if prefix + name not in columns]):
        raise InputError(f"{table.path}: the column {absent[0]} is missing. Add it.")
    zeros = Column(0, "", np.zeros(len(table.rows)))
    return np.column_stack([columns.get(prefix + name, zeros).values for name in names])


def _poses(table: Table, columns: dict[str, Column], prefix: str) -> np.ndarray:
    def given(names: tuple[str, ...]) -> list[Column]:
        return [columns[prefix + name] for name in names if prefix + name in columns]

    block = partial(_block, table, columns, prefix)
    positions = block(POSITION, bool(prefix))
    if quaternion := given(QUATERNION):
        wxyz = block(QUATERNION, True)
        lengths = np.linalg.norm(wxyz, axis=1)
        for row in np.flatnonzero(np.abs(lengths - 1) > 0.02)[:1]:
            problem = f"in a quaternion of length {lengths[row]:.3g}, not 1. Correct it, or delete the row."
            raise table.fault(row, quaternion[0].place, problem)
        return join(positions, wxyz / lengths[:, None])
    for column in given(RPY):
        for row in np.flatnonzero((np.abs(column.values) > 2 * np.pi + 0.01) & (not column.unit))[:1]:
            title = table.header[column.place]
            raise table.fault(row, column.place, f"over a turn in radians. For degrees, name it `{title} (deg)`.")
    return join(positions, geometry.from_rpy(block(RPY, bool(prefix))))


def _require_within(table: Table, columns: dict[str, Column], prefix: str, poses: np.ndarray, limit: float) -> None:
    distances = np.linalg.norm(poses[:, :3], axis=1)
    if distances[row := int(distances.argmax())] > limit:
        given = [columns[prefix + name] for name in POSITION if prefix + name in columns]
        place = max(given, key=lambda column: np.ptp(column.values)).place
        raise table.fault(
            row,
            place,
            f"{distances[row]:.3g} m from where the object starts, over {limit:g} m. "
            "Positions are in metres; for millimetres, name the columns like `x (mm)`.",
        )


def _continuous(poses: np.ndarray) -> np.ndarray:
    """Of q and -q, each row gets the one nearer to the row before it."""
    wxyz = poses[:, 3:]
    before = np.concatenate([[geometry.IDENTITY[3:]], wxyz[:-1]])
    return join(poses[:, :3], wxyz * np.cumprod(np.where((wxyz * before).sum(1) < 0, -1, 1))[:, None])


def _hinge(table: Table, column: Column | None, item: HingedObject) -> np.ndarray:
    """A capture's small offset at the start is removed, and its noise past the limits."""
    (low, high), rest = item.hinge_limits, item.rest[7]
    if column is None:
        return np.full(len(table.rows), rest)
    excess = np.maximum(low - column.values, column.values - high)
    if excess[row := int(excess.argmax())] > _HINGE_SLACK_RAD:
        remedy = "Widen its <limit>." if column.unit else "For degrees, name the column `hinge (deg)`."
        limits = f"{low:.3g} to {high:.3g} radians ({np.degrees(low):.0f} to {np.degrees(high):.0f} degrees)"
        raise table.fault(row, column.place, f"but this hinge turns from {limits}. {remedy}")
    if abs(offset := column.values[0] - rest) > _HINGE_SLACK_RAD:
        raise table.fault(0, column.place, f"but the object starts at rest, at {rest:.3g}. Start the motion there.")
    return np.clip(column.values - offset, low, high)
