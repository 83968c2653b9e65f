"""A run's results as lines of JSON. Lines are only added, so a kill or a bad byte costs one line at most."""

import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from bimanual.evaluation.results import Run, Trial
from bimanual.files import read_text, write_text

MAX_BYTES = 200_000_000


class Entry(BaseModel):
    """One of the three. The run holds the format's version."""

    run: Run | None = None
    started: int | None = None
    """A trial's index, before anything moves."""
    trial: Trial | None = None

    @property
    def line(self) -> str:
        return self.model_dump_json(exclude_none=True) + "\n"


def read_entries(path: Path) -> list[Entry]:
    entries, bad = [], []
    text = read_text(path, MAX_BYTES) if path.exists() else ""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):  # splitlines would also cut inside names
        try:
            entries += [Entry.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            bad.append(number)
    if bad:
        logging.getLogger(__name__).warning(f"{path}: line {bad[0]} is damaged. Lines left out: {len(bad)}.")
    return entries


def write_entries(path: Path, entries: Iterable[Entry]) -> None:
    write_text(path, "".join(entry.line for entry in entries))


def add_entry(path: Path, entry: Entry) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(entry.line)


def sync(path: Path) -> None:
    """Against a power cut. It may take long."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
