"""A run's folder. Each trial is on disk as soon as it ends, and the folder alone is enough to replay it."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from pydantic import BaseModel

from bimanual.cell.config import Cell
from bimanual.evaluation.recording import write_recording
from bimanual.evaluation.results import Report, Run, Trace, Trial
from bimanual.files import InputError, make_folder, read_json, write_text
from bimanual.policies import bundle
from bimanual.tasks.task import save_task

REPORT, PAGE, CELL, POLICY, GOAL = "report.json", "report.html", "cell.json", "policy", "goal"
_MAX_BYTES = 200_000_000


class RunFolder:
    def __init__(self, path: Path) -> None:
        """Open one that exists."""
        if not (path / REPORT).is_file():
            raise InputError(f"{path} has no {REPORT}. Give a folder that `bimanual evaluate` wrote.")
        self.path, self.report = path, read_json(path / REPORT, Report, _MAX_BYTES)
        # Writing a bag takes longer than the command node waits for a heartbeat.
        # It needs none of the evaluator's real-time priority.
        self._writer = ThreadPoolExecutor(
            1, initializer=os.sched_setscheduler, initargs=(0, os.SCHED_OTHER, os.sched_param(0))
        )
        self._pending: list[Future[None]] = []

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
        write_text(path / REPORT, Report(**run.model_dump()).model_dump_json(indent=1))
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
        return read_json(path, Trace, _MAX_BYTES) if path.exists() else Trace()

    def save(self, trial: Trial, trace: Trace, messages: list[BaseModel] | None = None) -> None:
        self.report.trials[trial.index :] = [trial]
        write_text(self.path / REPORT, self.report.model_dump_json(indent=1))
        if messages:
            path = self.recording(trial.index)
            write_text(path.with_suffix(".json"), trace.model_dump_json())
            self._pending.append(self._writer.submit(write_recording, path, messages))

    def close(self) -> None:
        for future in self._pending:
            future.result()
