"""The graph in real time, with the simulated devices and the evaluator on the same cores."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks import SEED, Figures
from benchmarks.trials import summary
from bimanual import geometry
from bimanual.control.messages import Status, Step
from bimanual.evaluation.recording import read_recording
from bimanual.evaluation.store import RunFolder
from bimanual.policies import bundle
from bimanual.policies.plan import Plan
from tests.rig import write_cell
from tests.rig.harness import Command, Rig, bimanual_json, deployed, limit_shares

_SOAK_S = 60 * float(os.environ.get("SOAK_MINUTES", 30))


def _timing(out: Path, trials: int) -> Figures:
    """From the last trial's recording. The command node's figures cover its whole life."""
    messages = read_recording(RunFolder(out).recording(trials - 1))
    periods = np.diff([message.stamp for message in messages if isinstance(message, Step)])
    status = [message for message in messages if isinstance(message, Status)][-1]
    return {
        "command_ms": status.timing_ms,
        "policy_hz": round(1 / periods.mean(), 2),
        "policy_period_p99_ms": round(1000 * np.quantile(periods, 0.99), 1),
        "stops": status.stops,
    }


def soak(folder: Path) -> Figures:
    """Trial after trial on one deployed graph for half an hour, or for SOAK_MINUTES.

    They are the nudged trials of `feedback`, here through the whole graph.
    """
    with (
        deployed() as deploy,
        Command("evaluate", "--trials", 1000, "--seed", SEED, "--inject", "nudge", "--out", folder) as evaluate,
    ):
        evaluate.expect("trial 1 of")
        began = time.monotonic()
        nodes = {node.cmdline()[-2]: node for node in psutil.Process(deploy.process.pid).children()}
        nodes["evaluator"] = psutil.Process(evaluate.process.pid)
        memory = []
        while time.monotonic() - began < _SOAK_S:
            memory.append([node.memory_info().rss / 1e6 for node in nodes.values()])
            evaluate.expect("trial ")
        minutes = (time.monotonic() - began) / 60
        finished = RunFolder(folder).report
        finished.trials = [trial for trial in finished.trials if trial.true_completion is not None]
        report = finished.model_dump(mode="json")
        evaluate.process.terminate()
        evaluate.wait()
    return (
        summary(report)
        | _timing(folder, len(report["trials"]))
        | {
            "minutes": round(minutes, 1),
            "memory_mb_at_start_middle_end": {
                name: [round(memory[row][column], 1) for row in (0, len(memory) // 2, -1)]
                for column, name in enumerate(nodes)
            },
        }
    )


def sixty_hertz(folder: Path) -> Figures:
    """The shipped network, which has no memory, with its plan resampled and its control rate doubled."""
    shipped = bundle.load_bundle("box")
    policy = Path(shutil.copytree(shipped.folder, folder / "policy"))
    control = shipped.control.model_copy(update={"rate_hz": 60.0})
    goal = shipped.task.goal(control.rate_hz)
    times = np.arange(len(goal)) * control.period
    plan = Plan(control.rate_hz, goal, shipped.plan.wrists_at(geometry.IDENTITY, times), shipped.plan.hands_at(times))
    models = {bundle.NETWORK: shipped.files[bundle.NETWORK]}
    bundle.save_bundle(policy, shipped.manifest.model_copy(update={"control": control}), [shipped.task], plan, models)
    with deployed("--policy", policy):
        report = bimanual_json("evaluate", "--trials", 3, "--seed", SEED, "--out", folder / "run")
    return summary(report) | _timing(folder / "run", 3)


def real_cell(folder: Path) -> Figures:
    """A real cell's file, at its default speed and thresholds, against stand-in drivers, with a scripted operator."""
    with Rig(folder, write_cell(folder / "cell.yaml", simulated=False)) as rig:
        with rig.command("evaluate", "--trials", 1, "--seed", SEED, "--out", folder / "run") as evaluate:
            while "Report:" not in (line := evaluate.expect("[q quits]", "Report:")):
                time.sleep(1.5)
                evaluate.type("yes" if "Type yes" in line else "")
            assert evaluate.wait() == 0
        questions = sum("[q quits]" in line for line in evaluate.lines)
    return _timing(folder / "run", 1) | {
        "completions": [trial.completion for trial in RunFolder(folder / "run").report.trials],
        "questions": questions,
        "share_of_speed_acceleration_jerk_limits": np.max(
            [limit_shares(each, rig.bundle.control.limits) for each in rig.commands()], axis=0
        )
        .round(3)
        .tolist(),
        "replay": bimanual_json("replay", folder / "run")["differences"],
    }
