"""The folder in which an unfinished run keeps its work."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import RootModel

from bimanual.files import InputError, lock_folder, make_folder, read_json, replacing, write_text
from bimanual.training.problem import Problem
from bimanual.training.team import Team

CHECKPOINTS = "checkpoints"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    team: Team

    def save(self, state: dict[str, Any]) -> None:
        if self.team.leads:
            with replacing(self.path) as scratch:
                torch.save(state, scratch)

    def load(self) -> dict[str, Any] | None:
        return self.team.lead(self._read)

    def _read(self) -> dict[str, Any] | None:
        try:
            return torch.load(self.path, "cpu", weights_only=True) if self.path.exists() else None
        except Exception:  # torch's errors for a damaged file share no narrower base
            raise InputError(f"{self.path} is damaged. Delete it, and the same command redoes that stage.") from None


@contextmanager
def claimed(out: Path, problems: list[Problem]) -> Iterator[Path]:
    """The folder, if `out` is new or holds an unfinished run of these problems. It goes once the block succeeds."""
    job = {
        "task": [problem.task.digest for problem in problems],
        "cell": problems[0].cell.model_dump(mode="json"),
        "backend": problems[0].simulator.name,
        "settings": problems[0].settings.model_dump(mode="json"),
        "seed": problems[0].seed,
    }
    work = out / CHECKPOINTS
    record = work / "job.json"
    if out.is_dir() and not record.exists() and any(path.is_file() for path in out.rglob("*")):
        raise InputError(f"{out} is not empty, and training would overwrite what is in it. Choose another --out.")
    with lock_folder(out):
        make_folder(work)
        if not any(work.glob("*.pt")):  # a failed search is answered by changing the task
            write_text(record, json.dumps(job))
        started = read_json(record, RootModel[dict[str, Any]]).root
        if changed := [key for key in job if job[key] != started.get(key)]:
            raise InputError(f"{out} holds an unfinished run with another {changed[0]}. Choose another --out.")
        yield work
        shutil.rmtree(work)
