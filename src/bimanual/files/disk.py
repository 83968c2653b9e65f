"""Reading a file up to a limit, and writing one so that a kill never leaves half of it."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bimanual.files.errors import InputError, unwritable
from bimanual.files.locks import lock_file, make_folder

MAX_SETTINGS_BYTES = 1_000_000
UNREADABLE, NOT_UTF8 = "\N{REPLACEMENT CHARACTER}", "has a letter that is not UTF-8. Save the file as UTF-8."


def beside(folder: Path, name: str) -> Path:
    """A path as a file in `folder` gives it, perhaps with backslashes."""
    return folder / os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111, since pathlib's raises on `~lid.stl`


def other_case(path: Path) -> str:
    """For a missing file, a sentence about one that Windows would have opened in its place."""
    names = [each.name for each in path.parent.glob("*") if each.name.lower() == path.name.lower() and each != path]
    return f"Letter case counts: did you mean '{names[0]}'?" if names else ""


def read_bytes(path: Path, limit: int = MAX_SETTINGS_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {other_case(path) or 'Check the path.'}") from None
    if len(content) > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes for this kind of file.")
    return content


def read_text(path: Path, limit: int = MAX_SETTINGS_BYTES) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Other bytes become `UNREADABLE`."""
    content = read_bytes(path, limit)
    return content.decode(json.detect_encoding(content), errors="replace")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` in one step once the block has written it. Writers take turns."""
    scratch = path.with_name(f".partial.{path.name}")
    with lock_file(path):
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def saving(path: Path) -> Iterator[Path]:
    """`replacing`, for a path that the user chose."""
    make_folder(path.parent)
    try:
        with replacing(path) as scratch:
            yield scratch
    except OSError as error:
        raise unwritable(path, "cannot be written", error) from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def digest_of(*contents: bytes) -> str:
    """A short name for these bytes."""
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]
