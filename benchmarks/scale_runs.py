"""The commands around a run, on small inputs and on ones ten times the usual size.

The large folders and the long recording repeat one real trial.
"""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from benchmarks import SEED, Figures
from benchmarks.usage import usage
from bimanual.evaluation.recording import Recorder, read_recording
from bimanual.evaluation.results import Run
from bimanual.evaluation.store import PAGE, RunFolder
from tests.rig import PATIENT, write_cell
from tests.rig.harness import Rig, browse, wait_for

_TRIALS, _HOUR_S = 200, 3600
_SLOW_LIFT = "object: box\nkeyposes: [{{t: 1}}, {{t: {}, position: [0, 0, 0.12]}}, {{t: {}, rpy_deg: [0, 0, -10]}}]\n"


def scale_runs(folder: Path) -> Figures:
    figures = {f"{seconds} s goal": goal(folder, seconds) for seconds in (10, 100)}
    return figures | {
        "200 trials of 10 s": many_trials(folder / "10", folder / "many", replay=True),
        "200 trials of 100 s": many_trials(folder / "100", folder / "many long", replay=False),
        "an hour's recording": long_recording(folder / "100", folder / "hour", _HOUR_S),
        "switches": switches(folder),
        "refusing a million trials": usage("evaluate", "--trials", 10**6, status=2),
    }


def goal(folder: Path, seconds: int) -> Figures:
    """Leaves a run of one trial in a folder named for its seconds."""
    task, out = folder / f"lift_{seconds}.yaml", folder / str(seconds)
    task.write_text(_SLOW_LIFT.format(0.6 * seconds, seconds))
    return {
        "evaluate, 1 trial": usage("evaluate", "--task", task, "--trials", 1, "--seed", SEED, "--out", out),
        "completion": RunFolder(out).report.completion_rate,
        "report": usage("evaluate", "--resume", "--out", out),
        "replay": usage("replay", out),
        "score, 10 trials": usage("score", "box", "--task", task, "--trials", 10, "--seed", SEED),
    }


def many_trials(source: Path, out: Path, replay: bool) -> Figures:
    """Completions are drawn at random, which is the most work for the report's interval."""
    real, rng, held_s, total_s = RunFolder(source), np.random.default_rng(SEED), [], []
    run = Run(**real.report.model_dump(include=set(Run.model_fields)) | {"trials_requested": _TRIALS})
    folder, trace = RunFolder.create(out, run, real.cell(), real.policy()), real.trace(0)
    for index in range(_TRIALS):
        trial = real.report.trials[0].model_copy(update={"index": index, "completion": rng.random()})
        began, began_here = time.process_time(), time.thread_time()
        folder.begin(index)
        folder.save(trial, trace)
        held_s.append(time.thread_time() - began_here)
        folder._writer.submit(int).result()
        total_s.append(time.process_time() - began)
        if replay:
            shutil.copytree(real.recording(0), folder.recording(index))
    folder.close()
    return {
        "heartbeat held up, ms, first and last 10": [round(100 * sum(held_s[span]), 2) for span in np.s_[:10, -10:]],
        "saving, ms, first and last 10": [round(100 * sum(total_s[span]), 1) for span in np.s_[:10, -10:]],
        "report": usage("evaluate", "--resume", "--out", out),
        "report.html, MB, 1 and 200": [round((path / PAGE).stat().st_size / 1e6, 2) for path in (source, out)],
        "opening it, s, 1 and 200": [opening_s(path) for path in (source, out)],
        "replay": usage("replay", out) if replay else None,
    }


def opening_s(run: Path) -> float | None:
    """With the browser's own start."""
    if not shutil.which("chromium"):
        return None
    began = time.perf_counter()
    assert "</canvas>" in browse(run / PAGE, run.parent / "profile")
    return round(time.perf_counter() - began, 1)


def long_recording(source: Path, out: Path, seconds: float) -> Figures:
    folder = RunFolder(Path(shutil.copytree(source, out)))
    messages: list[Any] = read_recording(folder.recording(0))
    shutil.rmtree(folder.recording(0))
    recorder, span = Recorder(folder.recording(0)), messages[-1].stamp - messages[0].stamp + 1
    for _ in range(round(seconds / span)):
        recorder.write(messages)
        for value in (value for message in messages for value in _values(message)):
            value.__dict__.update({key: stamp + span for key, stamp in value if key.endswith("stamp") and stamp})
    recorder.close()
    size = sum(path.stat().st_size for path in folder.recording(0).iterdir())
    return {"MB": round(size / 1e6), "replay": usage("replay", out)}


def _values(value: Any) -> Iterator[BaseModel]:
    """A message, and every value within it."""
    if isinstance(value, BaseModel):
        yield value
    if isinstance(value, BaseModel | dict):
        for each in dict(value).values():
            yield from _values(each)


def switches(folder: Path) -> Figures:
    """`arm`, `stop` and `clear` go to a deployed graph that has no cameras."""
    cell = write_cell(folder / "cell.yaml", safety=PATIENT)
    with Rig(folder, cell, blind=True) as rig:
        wait_for(lambda: rig.call("arm")[0] == "done", "the robots")
        figures = {command: usage(command, "--cell", cell) for command in ("stop", "clear", "arm")}
    return figures | {"doctor": usage("doctor")}
