"""Commands that need no ROS."""

from pathlib import Path
from typing import Literal


def score(
    policy: str,
    /,
    task: str | None = None,
    trials: int = 100,
    seed: int = 0,
    inject: Literal["drop", "nudge"] | None = None,
    tolerances: Literal["strict", "loose"] = "strict",
    cell: Path | None = None,
    json: bool = False,
) -> None:
    """Run the trials of `evaluate` in batched simulation, with modelled sensors and without ROS.

    Args:
        policy: A bundle's folder, or a built-in task's name.
        task: A goal to follow in place of the policy's own: a task file, or a task's name.
        trials: How many.
        seed: Picks the start poses and physics.
        inject: A push for every trial.
        tolerances: `strict` is the paper's: 5 cm, and 2.5 cm of turn. `loose` is 10 cm and 0.5 rad.
        cell: A cell file. Only its geometry is used. Without one, the simulated cell.
        json: Print the report as JSON.
    """
    from bimanual.cli.common import check_numbers, loaded
    from bimanual.cli.terminal import print_report, progress
    from bimanual.evaluation.results import Report, describe_run
    from bimanual.sim_bridge.score import run_trials, student
    from bimanual.sim_bridge.setups import trial_setup

    check_numbers(trials, seed)
    config, bundle = loaded(cell, policy, task)
    setups = [trial_setup(bundle.task, seed, index, inject) for index in range(trials)]
    with progress() as report:
        results = run_trials(
            config,
            bundle.pilot(config),
            student(bundle),
            setups,
            seed,
            report=lambda share: report("trials", share, ""),
            tolerances=tolerances,
        )
    run = describe_run(
        bundle, tolerances, simulated=True, clock="batched", seed=seed, inject=inject, trials_requested=trials
    )
    print_report(Report(**run.model_dump(), trials=results), json)


def replay(folder: Path, /, policy: str | None = None, json: bool = False) -> None:
    """Recompute fusion, actions and the score from a run's recordings, and print its report.

    Args:
        folder: What `evaluate --out` wrote.
        policy: Another policy for the same task, to compare its actions with the recorded ones.
        json: Print the report as JSON.
    """
    from bimanual.cli.terminal import print_report, progress
    from bimanual.evaluation import replay as replaying
    from bimanual.evaluation.store import RunFolder
    from bimanual.policies.bundle import load_bundle

    with progress() as report:
        run = RunFolder(folder)
        other = load_bundle(policy, run.task_file) if policy else None
        result = replaying.replay(run, other, lambda share: report("replay", share, ""))
    print_report(result, json)
    if not json:
        gaps = result.differences.model_dump(exclude={"steps"})
        print(
            f"Largest differences over {result.differences.steps} steps: "
            + ", ".join(f"{k} {v:.3g}" for k, v in gaps.items())
        )
