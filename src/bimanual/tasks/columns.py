"""What the columns of a trajectory's CSV mean, however a tool spells their names and units."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bimanual.cell.robots import SIDES
from bimanual.files import InputError, suggest
from bimanual.tasks.table import Table, read_table

POSITION, QUATERNION, RPY = ("x", "y", "z"), ("qw", "qx", "qy", "qz"), ("roll", "pitch", "yaw")
CLEAN = ("t", *POSITION, *QUATERNION, "hinge")
WRIST_PREFIXES = tuple(f"{side}_" for side in SIDES)
FINGER_PREFIXES = tuple(
    f"{side}_{finger}_" for side in SIDES for finger in ("index", "middle", "ring", "little", "thumb")
)
_LENGTHS, _ANGLES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}, {"rad": 1.0, "deg": math.pi / 180}
_PLAIN: dict[str, float] = {}
_POSE_UNITS = dict.fromkeys(POSITION, _LENGTHS) | dict.fromkeys(RPY, _ANGLES) | dict.fromkeys(QUATERNION, _PLAIN)
_UNITS: dict[str, dict[str, float]] = {
    "t": {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9},
    "hinge": _ANGLES,
    **{prefix + name: units for prefix in ("", *WRIST_PREFIXES) for name, units in _POSE_UNITS.items()},
    **{prefix + name: _LENGTHS for prefix in FINGER_PREFIXES for name in POSITION},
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
    (r"_?(finger)?_?tip(?=_)", ""),
    (r"_pinky_", "_little_"),
    (r"^time(_?stamp)?$", "t"),
    (r"^(hinge_)?angle$", "hinge"),
    (r"(^|(?<=_))(position|pos|translation|p|t)_?(?=[xyz]$)", ""),
    (r"(^|(?<=_))(quaternion|quat|orientation|rotation|rot|q)_?(?=[wxyz]$)", "q"),
)
_COUNTERS = ("frame", "index")


class Column(NamedTuple):
    place: int
    unit: str
    values: np.ndarray
    """In metres, radians or seconds."""


def read_columns(path: Path) -> tuple[Table, dict[str, Column]]:
    """By their plain names. There is a `t`, and there are two rows or more."""
    table = _with_units(read_table(path, _is_header, ",".join(CLEAN)))
    return table, _columns(table)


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


def _columns(table: Table) -> dict[str, Column]:
    found: dict[str, tuple[int, str]] = {}
    unknown = []
    for place, title in enumerate(table.header):
        name, unit = _understood(title)
        if name in found:
            raise InputError(f"{table.path}: '{table.header[found[name][0]]}' and '{title}' are both {name}. Keep one.")
        if name not in _UNITS:
            # pandas leaves its index without a name, and a spreadsheet its empty columns.
            spare = name in _COUNTERS or not (name or (place and any(row[place].strip() for row in table.rows)))
            unknown += [title] * (not spare)
        elif unit and unit not in _UNITS[name]:
            choices = ", ".join(_UNITS[name]) or "none: it is part of a quaternion. Angles go in roll, pitch and yaw"
            raise InputError(f"{table.path}: the column '{title}' has the unit '{unit}'. It takes {choices}.")
        else:
            found[name] = place, unit
    rotation = QUATERNION if found.keys() & set(QUATERNION) else RPY
    absent = [name for name in ("t", *POSITION, *rotation, "hinge") if name not in found]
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
        name: Column(place, unit, column * _UNITS[name].get(unit, 1.0))
        for (name, (place, unit)), column in zip(found.items(), values, strict=True)
    }
