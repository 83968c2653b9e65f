"""Reads named columns of numbers from CSV, as capture tools and spreadsheets save it."""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from bimanual.files import NOT_UTF8, UNREADABLE, InputError, read_text

MAX_TABLE_BYTES = 50_000_000
_MAX_TITLE_ROWS, _MAX_HEADER_LETTERS = 100, 100_000


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    lines: list[int]
    """Where each row is in the file, from 1."""
    rows: list[list[str]]

    def fault(self, row: int, column: int, problem: str) -> InputError:
        value = self.rows[row][column].strip()
        return InputError(f"{self.path}: line {self.lines[row]}: {self.header[column]} is '{value}', {problem}")

    def numbers(self, columns: Collection[int]) -> np.ndarray:
        """(rows, columns), all finite. Decimal commas count as points, unless the two are mixed."""
        cells = [[row[column] for column in columns] for row in self.rows]
        values = np.array([[_number(cell) for cell in row] for row in cells])
        for row, place in np.argwhere(~np.isfinite(values))[:1]:
            problem = "a gap, NaN or text. Give a finite number, with no unit or thousands mark, or delete the row."
            raise self.fault(row, list(columns)[place], problem)
        if any("." in cell for row in cells for cell in row):
            for row, place in np.argwhere([["," in cell for cell in row] for row in cells])[:1]:
                problem = "but other numbers have a decimal point. Use one decimal mark, and none for thousands."
                raise self.fault(row, list(columns)[place], problem)
        return values


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return np.nan


def read_table(path: Path, is_header: Callable[[list[str]], bool], example: str) -> Table:
    """What stands above the header is skipped, and so are blank rows and rows that start with `# `."""
    lines = re.split(r"\r\n?|\n", unicodedata.normalize("NFKC", read_text(path, MAX_TABLE_BYTES)))
    try:
        for first, line in islice(enumerate(lines, start=1), _MAX_TITLE_ROWS):
            for delimiter in ",;\t":
                header = next(csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True), [])
                if len(line) <= _MAX_HEADER_LETTERS and is_header(header):
                    return _below(path, [name.strip() for name in header], lines, first, delimiter)
    except csv.Error as error:
        raise InputError(f"{path}: not CSV ({error}). Save it as CSV.") from None
    raise InputError(f"{path}: found no header row, such as `{example}`. Save it as CSV, with named columns.")


def _below(path: Path, header: list[str], lines: list[str], first: int, delimiter: str) -> Table:
    for name in header:
        if UNREADABLE in name:
            raise InputError(f"{path}: line {first}: the column '{name}' {NOT_UTF8}")
    table, reader = Table(path, header, [], []), csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
    for line, row in enumerate(reader, start=first + 1):
        if first + reader.line_num > line:  # the rows after it would be lost in one cell
            raise InputError(f'{path}: line {line} has a " that is not closed on that line. Remove it.')
        if not "".join(row).strip() or row[0].partition(" ")[0] == "#":  # #N/A is a gap, not a comment
            continue
        if "".join(row[len(header) :]).strip():
            raise InputError(
                f"{path}: line {line} has {len(row)} cells under {len(header)} names. "
                "Name every column; with decimal commas, put semicolons between the cells."
            )
        table.lines.append(line)
        table.rows.append(row + [""] * (len(header) - len(row)))
    return table
