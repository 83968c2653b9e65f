"""Beyond the built-in tasks: new ones, goals that a policy never saw, other time gaps, and captured human motion."""

import os
import time
from pathlib import Path

import numpy as np

from benchmarks import SEED, Figures
from benchmarks.trials import scored
from bimanual.cell.config import load_cell
from bimanual.policies.bundle import load_bundle
from bimanual.policies.observation import EVEN, WINDOW
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import run_trials, student
from bimanual.sim_bridge.setups import trial_setup
from bimanual.tasks import metric
from bimanual.tasks.task import load_task
from tests.rig.harness import bimanual, bimanual_json

TASKS = Path(__file__).with_name("tasks")
CLIPS = ("box", "laptop", "microwave", "mixer", "ketchup", "notebook")
_PATIENCE_S = 7200
_GAPS = {"skip 2": 3.0, "skip 1": 2.0, "origin": 1.0, "inter 1": 1 / 2, "inter 2": 1 / 3, "random sample": None}


def trained(out: Path, *arguments: object) -> Figures:
    began = time.monotonic()
    result = bimanual("train", *arguments, "--out", out, timeout=_PATIENCE_S)
    figures = {"minutes": round((time.monotonic() - began) / 60, 1)}
    return figures | ({"refusal": result.stderr.strip().splitlines()[-2:]} if result.returncode else {})


def new_tasks(folder: Path) -> Figures:
    return {
        path.stem: trained(folder / path.stem, path) | scored(folder / path.stem)
        for path in sorted((TASKS / "new").glob("*.yaml"))
    }


def several_tasks(folder: Path) -> Figures:
    names = "mixer", "ketchup", "coffee_maker"
    return trained(folder / "all", *names) | {name: scored(folder / "all", "--task", name) for name in names}


def unseen_goals(folder: Path) -> Figures:
    (folder / "off.yaml").write_text("augmentation: {goals: 0}\n")
    trained(folder / "off", "box", "--settings", folder / "off.yaml")
    return {"shipped": on_unseen_goals("box"), "without variants": on_unseen_goals(folder / "off")}


def on_unseen_goals(policy: Path | str) -> Figures:
    """A goal that is refused counts as one on which nothing is done."""
    rates, idle = {}, []
    for path in sorted((TASKS / "unseen").glob("*.yaml")):
        idle.append(metric.idle_completion(load_task(path), 30))
        refused = bimanual("score", policy, "--task", path, "--trials", 1).returncode
        rates[path.stem + " (refused)" * bool(refused)] = (
            idle[-1] if refused else scored(policy, "--task", path, trials=20)["completion_rate"]
        )
    return rates | {"mean": np.mean(list(rates.values())), "doing nothing": np.mean(idle)}


def time_gaps(folder: Path) -> Figures:
    """Table 10, on its object. The gaps space the window's samples, and the goal plays at its own speed."""
    cell, bundle, rng = load_cell(), load_bundle("coffee_maker"), np.random.default_rng(SEED)
    setups, act, rates = [trial_setup(bundle.task, SEED, index, None) for index in range(100)], student(bundle), {}
    for name, gap in _GAPS.items():

        def actor(episodes: Episodes, gap: float | None = gap) -> np.ndarray:
            drawn = np.cumsum(rng.integers(0, 4, (episodes.count, WINDOW)) * (EVEN > 0), axis=1)
            episodes.spacing[:] = drawn if gap is None else gap * EVEN
            return act(episodes)

        rates[name] = np.mean([trial.completion for trial in run_trials(cell, bundle.pilot(cell), actor, setups, SEED)])
    return rates | {"spread": np.ptp(list(rates.values()))}


def arctic(folder: Path) -> Figures:
    """The environment variable ARCTIC names your own download: the folder that holds raw_seqs and meta.

    SUBJECT picks another person than s01, and MINUTES limits the training of each clip.
    """
    if not (root := os.environ.get("ARCTIC")):
        return {"not measured": "set ARCTIC to the folder of your own download"}
    subject = os.environ.get("SUBJECT", "s01")
    clips = {name: clip(Path(root), f"{subject}/{name}_use_01", folder / name) for name in CLIPS}
    means = {kind: np.mean([each[kind]["completion_rate"] for each in clips.values()]) for kind in ("strict", "loose")}
    return clips | {"mean completion": means}


def clip(root: Path, sequence: str, out: Path) -> Figures:
    task = out.with_suffix(".yaml")
    bimanual_json("task", "import-arctic", root, sequence, "--start", 30, "--end", 280, "--out", task)
    minutes = ("--minutes", os.environ["MINUTES"]) if "MINUTES" in os.environ else ()
    return trained(out, task, *minutes) | {kind: scored(out, "--tolerances", kind) for kind in ("strict", "loose")}
