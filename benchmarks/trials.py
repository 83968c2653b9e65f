"""What the policy achieves, through the whole graph in lockstep unless a figure says `batched`."""

import os
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks import SEED, Figures
from bimanual.cell.config import load_cell
from bimanual.policies.bundle import SHIPPED, load_bundle
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import blind, run_trials, student
from bimanual.sim_bridge.setups import trial_setup
from bimanual.training.rollouts import strains
from tests.rig import write_cell
from tests.rig.harness import bimanual_json


def summary(report: Figures) -> Figures:
    failed = [trial for trial in report["trials"] if min(trial["completion"], trial["true_completion"]) < 1]
    gaps = [abs(trial["completion"] - trial["true_completion"]) for trial in failed]
    keys = "completion_rate", "completion_interval", "true_completion_rate", "idle_completion_rate", "successes"
    return {key: report[key] for key in (*keys, "time_scale", "suspect_cameras")} | {
        "trials": len(report["trials"]),
        "true_successes": sum(trial["true_completion"] == 1 for trial in report["trials"]),
        "measured_minus_true_on_failures": {"mean": np.mean(gaps), "worst": max(gaps)} if gaps else None,
        "stop_reasons": Counter(trial["stop_reason"] for trial in report["trials"]),
        "failed_trials": [trial["index"] for trial in failed],
    }


def evaluate(out: Path, *options: object, trials: int = 20) -> Figures:
    began = time.monotonic()
    report = bimanual_json("evaluate", "--trials", trials, "--seed", SEED, "--out", out, *options, timeout=3600)
    delays = [trial["detection_delay_s"] for trial in report["trials"] if trial["detection_delay_s"] is not None]
    return summary(report) | {
        "seconds": round(time.monotonic() - began),
        "worst_detection_delay_s": max(delays, default=None),
    }


def scored(policy: Path | str, *options: object, trials: int = 100) -> Figures:
    return summary(bimanual_json("score", policy, "--trials", trials, "--seed", SEED, *options))


def main_job(folder: Path) -> Figures:
    return {"graph": evaluate(folder), "batched": scored("box", trials=500)}


def tasks(folder: Path) -> Figures:
    """Each shipped policy. The environment variable TASKS picks some by name."""
    return {
        name: {"batched": scored(name), "graph": evaluate(folder / name, "--policy", name, trials=3)}
        for name in _shipped()
    }


def _shipped() -> list[str]:
    return os.environ.get("TASKS", "").split() or sorted(path.name for path in SHIPPED.iterdir())


def strain(folder: Path) -> Figures:
    """What each shipped policy asks of the hands, as the mean of ten batched trials."""
    return {name: _strain(name) for name in _shipped()}


def _strain(name: str) -> Figures:
    cell, bundle, steps = load_cell(), load_bundle(name), []
    act = student(bundle)

    def actor(episodes: Episodes) -> np.ndarray:
        steps.append(strains(episodes.physics.drives))
        return act(episodes)

    run_trials(cell, bundle.pilot(cell), actor, [trial_setup(bundle.task, SEED, k, None) for k in range(10)], SEED)
    at_full_drive, alone = (np.sum(each, axis=0) * bundle.control.period for each in zip(*steps, strict=True))
    return {
        "seconds at full drive, of the hardest-worked motor": at_full_drive.max((1, 2)).mean().round(2),
        "seconds with a load on the ring or little finger alone": alone.max(1).mean().round(2),
    }


def feedback(folder: Path) -> Figures:
    """The same 100 set-ups and nudges for each. Batched, at the graph's 2 ms physics step."""
    cell, bundle = load_cell(), load_bundle("box")
    failures = {}
    for name, actor, fault in (
        ("plan, no nudge", blind, None),
        ("plan", blind, "nudge"),
        ("student", student(bundle), "nudge"),
    ):
        setups = [trial_setup(bundle.task, SEED, index, fault) for index in range(100)]
        results = run_trials(cell, bundle.pilot(cell), actor, setups, SEED, physics_hz=500)
        failures[name] = Counter(
            f"second {int(t.completion * bundle.plan.duration)}" for t in results if t.completion < 1
        )
    return {name: {"failures": seconds.total(), **seconds} for name, seconds in failures.items()}


def injected(folder: Path) -> Figures:
    counts = {"drop": 20, "camera-loss": 10, "bad-pose": 10}
    return {fault: evaluate(folder / fault, "--inject", fault, trials=count) for fault, count in counts.items()}


def delays(folder: Path) -> Figures:
    cell = write_cell(folder / "cell.yaml", timing={"camera_rate_hz": 15, "camera_delay_s": 0.1, "arm_delay_s": 0.03})
    return evaluate(folder / "run", "--cell", cell)
