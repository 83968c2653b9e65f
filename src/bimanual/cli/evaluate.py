"""`bimanual evaluate`."""

from pathlib import Path
from typing import Literal


def evaluate(
    trials: int | None = None,
    policy: str | None = None,
    task: str | None = None,
    seed: int | None = None,
    inject: Literal["drop", "nudge", "camera-loss", "bad-pose"] | None = None,
    out: Path | None = None,
    cell: Path | None = None,
    resume: bool = False,
    json: bool = False,
    tolerances: Literal["strict", "loose"] | None = None,
) -> None:
    """Run trials on a cell's running graph, and write a report. A simulated one is started if need be.

    Args:
        trials: How many; 20 unless given.
        policy: A bundle's folder, or a built-in task's name; the running graph's, or else box, unless given.
        task: A goal to follow in place of the policy's own: a task file, or a task's name.
        seed: Picks the simulated start poses and physics; 0 unless given.
        inject: A fault for every simulated trial.
        out: The folder for the report and the recordings; a new one under runs/ unless given.
        cell: A cell file. Without one, the simulated cell.
        resume: Go on with the run in --out.
        json: Print the report as JSON.
        tolerances: `strict` is the paper's: 5 cm, and 2.5 cm of turn. `loose` is 10 cm and 0.5 rad.
            Strict unless given.
    """
    from bimanual.cli.trials import Request, run_trials

    run_trials(Request(trials, policy, task, seed, inject, out, cell, resume, tolerances), json)
