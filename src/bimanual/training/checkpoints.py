"""The folder in which an unfinished run keeps its work."""

import fcntl
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bimanual.files import InputError, make_folder
from bimanual.policies import bundle
from bimanual.training.job import Problem

CHECKPOINTS = "checkpoints"


@contextmanager
def claimed(out: Path, problem: Problem) -> Iterator[Path]:
    """The folder, if `out` is new or holds an unfinished run of this very problem. It goes once the block succeeds."""
    job = {
        "task": problem.task.digest,
        "cell": problem.cell.model_dump(mode="json"),
        "backend": problem.simulator.name,
        "settings": problem.settings.model_dump(mode="json"),
        "seed": problem.seed,
    }
    work = out / CHECKPOINTS
    record = work / "job.json"
    if out.is_dir() and not record.exists() and any(path.is_file() for path in out.rglob("*")):
        raise InputError(f"{out} is not empty, and training would overwrite what is in it. Choose another --out.")
    make_folder(work)
    with record.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{out}: another `bimanual train` is writing here. Choose another --out.") from None
        if not (work / bundle.PLAN).exists() and record.read_text() != json.dumps(job):
            # A failed search is answered by changing the task, and its holds were for the old one.
            for hold in work.glob("hold_*.npy"):
                hold.unlink()
            record.write_text(json.dumps(job))
        started = json.loads(record.read_text())
        if changed := [key for key in job if job[key] != started.get(key)]:
            raise InputError(f"{out} holds an unfinished run with another {changed[0]}. Choose another --out.")
        yield work
        shutil.rmtree(work)
