"""Progress, results and questions in the terminal. Only results go to standard output."""

import os
import select
import sys
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

from bimanual.evaluation.results import Report
from bimanual.files import AbortedError

_FIRST_LOG_S, _LOG_EVERY_S = 2.0, 10.0


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress() -> Iterator[Callable[[str, float, str], None]]:
    """A function of a stage's name, its share done and a detail. In a log it writes a line now and then."""
    console, bars, due = Console(stderr=True), dict[str, TaskID](), time.monotonic() + _FIRST_LOG_S
    name, detail = TextColumn("{task.description}"), TextColumn("{task.fields[detail]}", markup=False)
    columns = name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), detail
    with Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=2) as display:

        def report(stage: str, share: float, detail: str) -> None:
            nonlocal due
            if stage not in bars:
                bars[stage] = display.add_task(stage, total=1, detail="")
            display.update(bars[stage], completed=share, detail=detail)
            if not console.is_terminal and time.monotonic() > due:
                due = time.monotonic() + _LOG_EVERY_S
                say(f"{stage} {share:.0%} {detail}")

        yield report


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print(report.model_dump_json(indent=1))
        return
    low, high = report.completion_interval
    where = "simulated" if report.simulated else "real cell"
    pace = f"{report.speed:.0%} speed, time scale {report.time_scale:.2f}"
    print(f"{report.task}, {where}, {report.clock}, {pace}, {report.tolerance_kind} tolerances")
    print(f"  successes      {report.successes} of {len(report.trials)}")
    print(f"  completion     {report.completion_rate:.1%}  (95% interval {low:.1%} to {high:.1%})")
    if report.true_completion_rate is not None and report.clock != "batched":
        print(f"  true           {report.true_completion_rate:.1%}")
    print(f"  doing nothing  {report.idle_completion_rate:.1%}")
    for name, verdict in report.suspect_cameras.items():
        print(f"  camera {name} was {verdict} in {report.cameras[name][verdict]:.0%} of frames")
    for notice in report.moved_cameras.values():
        print(f"  {notice}")


class Person:
    """The operator at the keyboard. Typing q, or the end of the input, ends the run."""

    def __init__(self) -> None:
        self._typed, self._shown = b"", 0.0

    def show(self, text: str) -> None:
        live = sys.stderr.isatty()
        if time.monotonic() - self._shown > (0.2 if live else 2.0):
            self._shown = time.monotonic()
            print(f"\r{text}\033[K" if live else text, end="" if live else "\n", file=sys.stderr, flush=True)

    def ask(self, question: str) -> None:
        # An Enter that was pressed earlier must not start a motion.
        if sys.stdin.isatty():
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        while self.answer() is not None:
            pass
        say(f"\n{question} [q quits]")

    def answer(self) -> str | None:
        if select.select([sys.stdin], [], [], 0)[0]:
            if not (chunk := os.read(sys.stdin.fileno(), 4096)):
                raise AbortedError("a real cell needs a person at the keyboard, and the input has ended")
            self._typed += chunk
        line, entered, rest = self._typed.partition(b"\n")
        if not entered:
            return None
        self._typed = rest
        if line.strip().lower() == b"q":
            raise AbortedError("ended by the operator")
        return line.decode(errors="replace")
