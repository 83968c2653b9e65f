"""A dense motion in CSV: what its columns mean, and the one clean form in which it is written."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.robots import SIDES
from bimanual.files import InputError, suggest
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.table import Table, read_table

MIN_DURATION_S, MAX_DURATION_S = 1.0, 300.0
MAX_TRAVEL_M = 1.0
Up = Literal["y", "z"]

_POSITION, _QUATERNION, _RPY = ("x", "y", "z"), ("qw", "qx", "qy", "qz"), ("roll", "pitch", "yaw")
_CLEAN = ("t", *_POSITION, *_QUATERNION, "hinge")
_WRIST_PREFIXES = tuple(f"{side}_" for side in SIDES)
_LENGTHS, _ANGLES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}, {"rad": 1.0, "deg": math.pi / 180}
_PLAIN: dict[str, float] = {}
_POSE_UNITS = dict.fromkeys(_POSITION, _LENGTHS) | dict.fromkeys(_RPY, _ANGLES) | dict.fromkeys(_QUATERNION, _PLAIN)
_UNITS: dict[str, dict[str, float]] = {
    "t": {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9},
    "hinge": _ANGLES,
    **{prefix + name: units for prefix in ("", *_WRIST_PREFIXES) for name, units in _POSE_UNITS.items()},
}
"""Each column that is read, with the units that its name may state."""
_UNIT_SPELLINGS = {
    "s": "sec(ond)?s?",
    "ms": "millisec(ond)?s?",
    "us": "\N{GREEK SMALL LETTER MU}s",
    "m": "met(er|re)s?",
    "cm": "centimet(er|re)s?",
    "mm": "millimet(er|re)s?",
    "in": "inch(es)?",
    "rad": "radians?",
    "deg": "degrees?|°",
}
_NAME_SPELLINGS = (
    (r"^(object|obj|pose)_|(?<=t_)wrist_", ""),
    (r"^time(_?stamp)?$", "t"),
    (r"^(hinge_)?angle$", "hinge"),
    (r"(^|(?<=_))(position|pos|translation|p|t)_?(?=[xyz]$)", ""),
    (r"(^|(?<=_))(quaternion|quat|orientation|rotation|rot|q)_?(?=[wxyz]$)", "q"),
)
_COUNTERS = ("", "frame", "index")
_HINGE_SLACK_RAD = math.radians(5)
_ARM_SPAN_M = 2.5


@dataclass(frozen=True)
class Trajectory:
    """Relative to the object at rest, from time 0."""

    times: np.ndarray
    states: np.ndarray
    wrists: np.ndarray | None = None

    def csv(self) -> str:
        names, table = list(_CLEAN), np.column_stack([self.times, self.states])
        if self.wrists is not None:
            names += [prefix + name for prefix in _WRIST_PREFIXES for name in (*_POSITION, *_QUATERNION)]
            table = join(table, self.wrists.reshape(len(table), -1))
        return "".join(",".join(map(str, row)) + "\n" for row in [names, *(table.round(9) + 0.0).tolist()])


class _Column(NamedTuple):
    place: int
    unit: str
    values: np.ndarray
    """In metres, radians or seconds."""


def read_trajectory(path: Path, item: HingedObject, up: Up = "z") -> Trajectory:
    """`up` is the axis of the tracked frame that points up at rest."""
    table = _with_units(read_table(path, _is_header, ",".join(_CLEAN)))
    columns = _columns(table)
    times, poses = _times(table, columns["t"]), _poses(table, columns, "")
    upright = geometry.pose_of((0, 0, 0), (-np.pi / 2 if up == "y" else 0, 0, 0))
    poses = geometry.compose(poses, upright)
    world_from_capture = geometry.invert(poses[0])
    poses = geometry.compose(world_from_capture, poses)
    _require_within(table, columns, "", poses, MAX_TRAVEL_M)
    poses[0] = geometry.IDENTITY
    wrists = []
    for prefix in _WRIST_PREFIXES if any(name.startswith(_WRIST_PREFIXES) for name in columns) else ():
        wrists.append(_continuous(geometry.compose(world_from_capture, _poses(table, columns, prefix))))
        _require_within(table, columns, prefix, wrists[-1], _ARM_SPAN_M)
    states = np.column_stack([_continuous(poses), _hinge(table, columns.get("hinge"), item)])
    return Trajectory(times, states, np.stack(wrists, axis=1) if wrists else None)


def _unit(word: str) -> str:
    return next((unit for unit, spelt in _UNIT_SPELLINGS.items() if re.fullmatch(spelt, word)), word)


def _understood(title: str) -> tuple[str, str]:
    """A column's name and unit: `Position X (mm)` and `x_mm` are both x, in mm."""
    words = re.findall(r"[^\s_./:()\[\]-]+", title.lower())
    stated = title.endswith((")", "]")) or any(_unit(word) in units for word in words[-1:] for units in _UNITS.values())
    unit = _unit(words.pop()) if stated and len(words) > 1 else ""
    name = "_".join(words)
    for spelt, plain in _NAME_SPELLINGS:
        name = re.sub(spelt, plain, name)
    return name, unit


def _is_header(cells: list[str]) -> bool:
    return len({_understood(cell.strip())[0] for cell in cells} & set(_UNITS)) >= 2


def _with_units(table: Table) -> Table:
    """Some tools put the units in a row of their own, under the names."""
    words = [cell.strip(" ()[]").lower() for row in table.rows[:1] for cell in row[: len(table.header)]]
    known = {unit for units in _UNITS.values() for unit in units}
    if not words or not all(_unit(word) in known for word in words if word.strip("-")):
        return table
    header = [
        f"{title} ({word})" if word.strip("-") and _understood(title)[1] != _unit(word) else title
        for title, word in zip(table.header, words, strict=True)
    ]
    return replace(table, header=header, lines=table.lines[1:], rows=table.rows[1:])


def _columns(table: Table) -> dict[str, _Column]:
    found: dict[str, tuple[int, str]] = {}
    unknown = []
    for place, title in enumerate(table.header):
        name, unit = _understood(title)
        if name in found:
            raise InputError(f"{table.path}: '{table.header[found[name][0]]}' and '{title}' are both {name}. Keep one.")
        if name not in _UNITS:
            unknown += [title] * (name not in _COUNTERS)
        elif unit and unit not in _UNITS[name]:
            choices = ", ".join(_UNITS[name]) or "none: it is part of a quaternion. Angles go in roll, pitch and yaw"
            raise InputError(f"{table.path}: the column '{title}' has the unit '{unit}'. It takes {choices}.")
        else:
            found[name] = place, unit
    rotation = _QUATERNION if found.keys() & set(_QUATERNION) else _RPY
    absent = [name for name in ("t", *_POSITION, *rotation, "hinge") if name not in found]
    # A column that is left out stays at rest, which must not happen to one that is only misspelt.
    if absent and unknown:
        remedy = suggest(unknown[0].lower(), absent)
        raise InputError(f"{table.path}: '{unknown[0]}' is no known column, and {absent[0]} is missing. {remedy}")
    if "t" in absent:
        raise InputError(f"{table.path}: the column t is missing. Add the time, in seconds.")
    if len(table.rows) < 2:
        raise InputError(f"{table.path}: has {len(table.rows)} rows of numbers. A motion needs two or more.")
    values = table.numbers([place for place, _ in found.values()]).T
    return {
        name: _Column(place, unit, column * _UNITS[name].get(unit, 1.0))
        for (name, (place, unit)), column in zip(found.items(), values, strict=True)
    }


def _times(table: Table, column: _Column) -> np.ndarray:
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


def _poses(table: Table, columns: dict[str, _Column], prefix: str) -> np.ndarray:
    def given(names: tuple[str, ...]) -> list[_Column]:
        return [columns[prefix + name] for name in names if prefix + name in columns]

    def block(names: tuple[str, ...], whole: bool) -> np.ndarray:
        if whole and (absent := [prefix + name for name in names if prefix + name not in columns]):
            raise InputError(f"{table.path}: the column {absent[0]} is missing. Add it.")
        zeros = _Column(0, "", np.zeros(len(table.rows)))
        return np.column_stack([columns.get(prefix + name, zeros).values for name in names])

    positions = block(_POSITION, bool(prefix))
    if quaternion := given(_QUATERNION):
        wxyz = block(_QUATERNION, True)
        lengths = np.linalg.norm(wxyz, axis=1)
        for row in np.flatnonzero(np.abs(lengths - 1) > 0.02)[:1]:
            problem = f"in a quaternion of length {lengths[row]:.3g}, not 1. Correct it, or delete the row."
            raise table.fault(row, quaternion[0].place, problem)
        return join(positions, wxyz / lengths[:, None])
    for column in given(_RPY):
        for row in np.flatnonzero((np.abs(column.values) > 2 * np.pi + 0.01) & (not column.unit))[:1]:
            title = table.header[column.place]
            raise table.fault(row, column.place, f"over a turn in radians. For degrees, name it `{title} (deg)`.")
    return join(positions, geometry.from_rpy(block(_RPY, bool(prefix))))


def _require_within(table: Table, columns: dict[str, _Column], prefix: str, poses: np.ndarray, limit: float) -> None:
    distances = np.linalg.norm(poses[:, :3], axis=1)
    if distances[row := int(distances.argmax())] > limit:
        given = [columns[prefix + name] for name in _POSITION if prefix + name in columns]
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


def _hinge(table: Table, column: _Column | None, item: HingedObject) -> np.ndarray:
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
