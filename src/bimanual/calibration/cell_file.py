"""Writes results into a user's cell file. Only the numbers change: comments, order, spacing and encoding stay."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML, YAMLError

from bimanual.cell.config import Cell, load_cell
from bimanual.cell.fields import Placement
from bimanual.files import FailureError, InputError, read_bytes, replacing

Changes = dict[tuple[str, ...], Any]
"""A number or a tuple of them, by its keys."""


def pose_changes(keys: tuple[str, ...], pose: np.ndarray) -> Changes:
    return {(*keys, field): value for field, value in Placement.of(pose)}


def update(path: Path, changes: Changes, backup: Path) -> None:
    """The file is replaced only if it then reads as the same cell but for `changes`."""
    expected, content = load_cell(path).model_dump(), read_bytes(path)
    encoding = json.detect_encoding(content)
    for keys, value in changes.items():
        block = expected
        for key in keys[:-1]:
            block[key] = block[key] or {}
            block = block[key]
        block[keys[-1]] = value
        if keys[-1] == "rpy_deg":
            block.pop("look_at", None)
    try:
        text = content.decode(encoding, "surrogateescape")  # a comment in Windows-1252 keeps its bytes
        for keys, value in changes.items():
            text = _set(text, keys, value)
        with replacing(path.resolve()) as scratch:
            scratch.write_bytes(text.encode(encoding, "surrogateescape"))
            shutil.copymode(path, scratch)
            if load_cell(scratch) != Cell.model_validate(expected):
                raise YAMLError
            backup.write_bytes(content)
    except (InputError, YAMLError, OSError) as error:
        reason = error.strerror if isinstance(error, OSError) else "a YAML alias or tag is in the way"
        lines = "".join(f"\n  {'.'.join(keys)}: {_spelled(value)}" for keys, value in changes.items())
        raise FailureError(f"{path} was left as it is ({reason}). Put these in by hand:{lines}") from None


def _set(text: str, keys: tuple[str, ...], value: Any) -> str:
    plain = text.encode(errors="replace").decode().replace("\N{NO-BREAK SPACE}", " ")  # of the same length
    node, edits = YAML(typ="base").compose(plain), []
    for depth, key in enumerate(keys):
        entries = {name.value.strip().lower(): (name, child) for name, child in node.value}
        entries |= {name.value: (name, child) for name, child in node.value}
        if key == "rpy_deg" and "look_at" in entries and key in entries:  # one of the two is null
            edits.append((entries["look_at"][1], "null"))
        elif key == "rpy_deg" and "look_at" in entries:
            entries[key] = entries["look_at"]
            edits.append((entries[key][0], key))
        if key not in entries:
            return _inserted(text, node, keys[depth:], value)
        node = entries[key][1]
        if not isinstance(node.value, list):  # a number, or a null that stands for all below it
            edits.append((node, _nested(keys[depth + 1 :], value)))
            break
    else:
        edits += zip(node.value, map(_spelled, value), strict=True)
    for old, new in sorted(edits, key=lambda edit: -edit[0].start_mark.index):
        text = text[: old.start_mark.index] + new + text[old.end_mark.index :]
    return text


def _inserted(text: str, mapping: Any, keys: tuple[str, ...], value: Any) -> str:
    entry = f"{keys[0]}: {_nested(keys[1:], value)}"
    if mapping.flow_style:
        at = mapping.value[-1][1].end_mark.index if mapping.value else mapping.end_mark.index - 1
        return text[:at] + ", " * bool(mapping.value) + entry + text[at:]
    # After the line on which the mapping's last value ends, and so before the comments of whatever follows.
    last, newline = mapping, "\r\n" if "\r\n" in text else "\n"
    while isinstance(last.value, list) and not last.flow_style:
        last = last.value[-1][1] if isinstance(last.value[-1], tuple) else last.value[-1]
    at = (text + newline).index(newline, last.end_mark.index)
    return text[:at] + newline + " " * mapping.value[0][0].start_mark.column + entry + text[at:]


def _nested(keys: tuple[str, ...], value: Any) -> str:
    return "".join(f"{{{key}: " for key in keys) + _spelled(value) + "}" * len(keys)


def _spelled(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    return np.format_float_positional(value, trim="-")
