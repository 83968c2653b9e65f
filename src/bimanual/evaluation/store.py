"""A run's folder. Each trial is on disk as soon as it ends, and the folder alone is enough to replay it."""

import logging
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bimanual.cell.config import Cell
from bimanual.evaluation import journal
from bimanual.evaluation.journal import MAX_BYTES, Entry
from bimanual.evaluation.recording import Recorder, play_recording
from bimanual.evaluation.results import Report, Run, Trace, Trial
from bimanual.evaluation.scorer import Scorer
from bimanual.files import InputError, make_folder, read_json, write_text
from bimanual.policies import bundle
from bimanual.tasks.task import save_task

REPORT, PAGE, RESULTS = "report.json", "report.html", "results.jsonl"
CELL, POLICY, GOAL = "cell.json", "policy", "goal"
_BATCH = 250
_warn = logging.getLogger(__name__).warning


class RunFolder:
    """A result is in the journal, in the report and implied by its recording. Any one of them restores it.

    Whoever writes holds the folder's `lock_folder`, from before opening it: a live trial reads as an aborted one.
    """

    def __init__(self, path: Path) -> None:
        """Open one that exists."""
        if not ((path / REPORT).is_file() or (path / RESULTS).is_file()):
            raise InputError(f"{path} has no {REPORT}. Give a folder that `bimanual evaluate` wrote.")
        self.path = path
        self._load()
        # The disk may take longer than the command node waits for a heartbeat, and needs no real-time priority.
        self._writer = ThreadPoolExecutor(
            1, initializer=os.sched_setscheduler, initargs=(0, os.SCHED_OTHER, os.sched_param(0))
        )
        self._pending: deque[Future[None]] = deque()
        self._recorder: Recorder | None = None
        self._batch: list[BaseModel] = []

    @staticmethod
    def check_free(path: Path) -> None:
        if path.is_file() or (path.is_dir() and any(path.iterdir())):
            raise InputError(f"{path} is not empty. Choose another --out, or go on with its run by --resume.")

    @staticmethod
    def create(path: Path, run: Run, cell: Cell, policy: bundle.Bundle) -> "RunFolder":
        RunFolder.check_free(path)
        make_folder(path / POLICY)
        make_folder(path / "trials")
        for name, content in policy.files.items():
            (path / POLICY / name).write_bytes(content)
        if policy.task_file:
            save_task(policy.task, path / GOAL)
        write_text(path / CELL, cell.model_dump_json(indent=1))
        journal.write_entries(path / RESULTS, [Entry(run=run)])
        _write_report(path, Report(**run.model_dump()))
        return RunFolder(path)

    def cell(self) -> Cell:
        return read_json(self.path / CELL, Cell)

    def policy(self) -> bundle.Bundle:
        return bundle.load_bundle(self.path.resolve() / POLICY, self.task_file)

    @property
    def task_file(self) -> Path | None:
        """Of the goal that was followed, if it was not the policy's own."""
        return next((self.path / GOAL).glob("*.yaml"), None)

    def remaining(self) -> range:
        """An aborted trial stays in the report and is not run again."""
        return range(len(self.report.trials), self.report.trials_requested)

    def recording(self, index: int) -> Path:
        return self.path / "trials" / f"{index + 1:03d}"

    def trace(self, index: int) -> Trace:
        path = self.recording(index).with_suffix(".json")
        if path.exists():
            try:
                return read_json(path, Trace, MAX_BYTES)
            except InputError:
                _warn(f"{path} is damaged, so its curves are taken from the recording.")
        return self._rescored(index)[1]

    def resume(self, trials: int) -> None:
        """Ask for so many in all, and put the journal in order."""
        self.report.trials_requested = max(trials, len(self.report.trials))
        run = Run(**self.report.model_dump(include=set(Run.model_fields)))
        make_folder(self.path / "trials")
        journal.write_entries(self.path / RESULTS, [Entry(run=run), *(Entry(trial=t) for t in self.report.trials)])

    def begin(self, index: int) -> None:
        """From here on the trial counts, even if this process is killed."""
        journal.add_entry(self.path / RESULTS, Entry(started=index))
        self._recorder = Recorder(self.recording(index))

    def record(self, message: BaseModel) -> None:
        """Of the trial that has begun."""
        self._batch.append(message)
        if len(self._batch) == _BATCH and self._recorder:
            batch, self._batch = self._batch, []
            self._later(self._recorder.write, batch)

    def save(self, trial: Trial, trace: Trace, messages: Sequence[BaseModel] = ()) -> None:
        """End a trial. `messages` follow those that were recorded already."""
        trials, path = self.report.trials, self.recording(trial.index)
        trials[trial.index :] = [trial]
        journal.add_entry(self.path / RESULTS, Entry(trial=trial))
        recorder, batch, self._recorder, self._batch = self._recorder or Recorder(path), self._batch, None, []
        self._later(journal.sync, self.path / RESULTS)
        self._later(lambda: write_text(path.with_suffix(".json"), trace.model_dump_json()))
        self._later(recorder.write, [*batch, *messages])
        self._later(recorder.close)
        if len(trials) % (1 + len(trials) // 50) == 0:  # less often as it grows, so a trial's share stays the same
            self._later(_write_report, self.path, self.report.model_copy(update={"trials": list(trials)}))

    def close(self) -> None:
        self._writer.shutdown()
        _write_report(self.path, self.report)
        for future in self._pending:
            future.result()

    def _later(self, work: Callable[..., None], *arguments: Any) -> None:
        """A write that has failed, as on a full disk, ends the run here and not after its last trial."""
        self._pending.append(self._writer.submit(work, *arguments))
        while self._pending and self._pending[0].done():
            self._pending.popleft().result()

    def _load(self) -> None:
        entries = journal.read_entries(self.path / RESULTS)
        run = next((entry.run for entry in entries if entry.run), None)
        try:
            saved = read_json(self.path / REPORT, Report, MAX_BYTES)
        except InputError:
            if run is None:
                raise
            _warn(f"{self.path / REPORT} is missing or damaged. `bimanual evaluate --resume` writes it again.")
            saved = Report(**run.model_dump())
        self.report = Report(**run.model_dump()) if run else saved.model_copy()
        if "speed" not in (run or saved).model_fields_set:  # version 0.1.0 kept it only in the cell
            self.report.speed = self.cell().speed
        known = {trial.index: trial for trial in (*saved.trials, *(entry.trial for entry in entries if entry.trial))}
        started = [entry.started for entry in entries if entry.started is not None]
        count = 1 + max((index for index in (*known, *started) if index < self.report.trials_requested), default=-1)
        while self.recording(count).exists():
            count += 1
        self.report.trials = [known.get(index) or self._rescored(index)[0] for index in range(count)]

    def _rescored(self, index: int) -> tuple[Trial, Trace]:
        if self.recording(index).exists():
            scorer = Scorer(self.policy().pilot(self.cell()), index, self.report.tolerance_kind)
            try:
                for message in play_recording(self.recording(index)):
                    scorer.feed(message)
                return scorer.result()
            except InputError as error:
                _warn(error)
        return Trial(index=index, completion=0.0, stop_reason="aborted: no result was saved"), Trace()


def _write_report(folder: Path, report: Report) -> None:
    write_text(folder / REPORT, report.model_dump_json(indent=1))
