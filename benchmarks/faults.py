"""Each fault, injected into the multi-process graph in real time while the box is being lifted.

The thresholds are the defaults. The run being resumed already has one finished trial, which must survive.
"""

import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import SEED, Figures
from bimanual.evaluation.store import RunFolder
from tests.rig import write_cell
from tests.rig.harness import Command, Rig, limit_shares

Inject = Callable[[Rig, Command], None]
_CAMERAS = ["front_right", "front_left", "back_right", "back_left"]
_AT_S, _FAULT_S, _WATCH_S = 1.6, 1.0, 1.0

TOLERATED = {
    "names shuffled and partial, NaN velocities, q and -q, best effort": dict.fromkeys(
        ("shuffled", "partial", "nan_velocity", "flipped_quaternions", "best_effort"), True
    ),
    "poses 150 ms late and out of order": {"late_poses": True},
}
"""Present from the start. All-zero first states are in every run."""


def _devices(rig: Rig, evaluate: Command, **faults: object) -> None:
    rig.inject(**faults)


def _pause_jog(rig: Rig, evaluate: Command) -> None:
    rig.inject(paused=True)
    time.sleep(0.3)
    rig.inject(paused=True, jog=True)


def _signal(rig: Rig, evaluate: Command, node: str, numbers: tuple[int, ...], gap_s: float = 0.02) -> None:
    for number in numbers:
        os.kill(evaluate.process.pid if node == "evaluator" else rig.nodes[node].pid, number)
        time.sleep(gap_s)


FAULTS: dict[str, Inject] = {
    "silent arm": partial(_devices, silent_joints="state"),
    "silent hand": partial(_devices, silent_joints="hand"),
    "NaN position": partial(_devices, nan_position=True),
    "joint stamps in the future": partial(_devices, stamp_offset=5.0),
    "joint stamps going backwards": partial(_devices, stamp_offset=-5.0),
    "pose stamps in the future": partial(_devices, pose_stamp_offset=5.0),
    "pause, jog, resume": _pause_jog,
    "protective stop": partial(_devices, protective_stop=True),
    "stuck arm": partial(_devices, stuck_arm=True),
    "wrist force": partial(_devices, force=150.0),
    "joint effort": partial(_devices, effort=30.0),
    "NaN effort": partial(_devices, effort=float("nan")),
    "hot hand motor": partial(_devices, celsius=57.0),
    "a hand that ignores its commands": partial(_devices, deaf_hand=True),
    "one camera silent": partial(_devices, silent_cameras=_CAMERAS[:1]),
    "one frozen pose": partial(_devices, frozen_poses=_CAMERAS[:1]),
    "all poses frozen": partial(_devices, frozen_poses=_CAMERAS),
    "second publisher": lambda rig, evaluate: rig.order("rival"),
    "second policy": lambda rig, evaluate: rig.order("rival policy"),
    "command stalls 100 ms": partial(_signal, node="command", numbers=(signal.SIGSTOP, signal.SIGCONT), gap_s=0.1),
    "policy stalls 100 ms": partial(_signal, node="policy", numbers=(signal.SIGSTOP, signal.SIGCONT), gap_s=0.1),
    "SIGINT evaluator": partial(_signal, node="evaluator", numbers=(signal.SIGINT,)),
    "SIGTERM evaluator": partial(_signal, node="evaluator", numbers=(signal.SIGTERM,)),
    "double Ctrl-C evaluator": partial(_signal, node="evaluator", numbers=(signal.SIGINT,) * 2),
    "double Ctrl-C command": partial(_signal, node="command", numbers=(signal.SIGINT,) * 2),
    **{
        f"{number.name} {node}": partial(_signal, node=node, numbers=(number,))
        for node in (
            "cell",
            "camera_back_left",
            "estimator_front_left",
            "fusion",
            "policy",
            "command",
            "monitor",
            "evaluator",
        )
        for number in (signal.SIGKILL, signal.SIGSTOP)
    },
}


def every_fault(folder: Path) -> Figures:
    """The environment variable FAULTS picks those whose names contain it."""
    cell, finished = write_cell(folder / "cell.yaml"), folder / "finished"
    with Rig(folder, cell) as rig:
        result = rig.run("evaluate", "--trials", 1, "--seed", SEED, "--out", finished)
        assert result.returncode == 0, result.stderr
    figures = {}
    for index, name in enumerate([*TOLERATED, *FAULTS]):
        if any(part in name for part in os.environ.get("FAULTS", "").split("|")):
            shutil.copytree(finished, folder / str(index) / "run")
            figures[name] = _trial(folder / str(index), cell, name)
            figures[name]["finished_trial_kept"] = (
                RunFolder(folder / str(index) / "run").report.trials[0] == RunFolder(finished).report.trials[0]
            )
            print(name, figures[name], file=sys.stderr, flush=True)
    return figures


def _trial(folder: Path, cell: Path, name: str) -> Figures:
    with Rig(folder, cell, faults=TOLERATED.get(name)) as rig:
        with rig.command("evaluate", "--resume", "--trials", 2, "--out", folder / "run") as evaluate:
            rig.await_goal_time(_AT_S, evaluate)
            began = time.time()
            if name in FAULTS:
                FAULTS[name](rig, evaluate)
                time.sleep(_FAULT_S)
                # A fault that stopped the robots now goes away, so that anything that would resume does.
                if rig.status["stop"] or time.time() - rig.status["stamp"] > 0.5:
                    rig.inject()
                    for pid in (evaluate.process.pid, *(node.pid for node in rig.nodes.values())):
                        if Path(f"/proc/{pid}").exists():
                            os.kill(pid, signal.SIGCONT)
                    time.sleep(_WATCH_S)
            evaluate.wait()
        stop = next((status["stop"] for status in rig.history("status") if status["stop"]), None)
    figures: Figures = {"trial": RunFolder(folder / "run").report.trials[1].stop_reason, "stop": stop and stop["cause"]}
    if not (folder / "commands.npz").exists():  # the stand-in that logs them is what was killed
        return figures | {"latched_after_ms": stop and round(1000 * (stop["stamp"] - began))}
    # A device reads its faults every 20 ms, and notes when it first had one.
    began = max(began, float(np.load(folder / "commands.npz")["onset"]))
    commands = rig.commands()
    if "cell" not in name:  # a halted logger misses commands
        shares = [limit_shares(side, rig.bundle.control.limits) for side in commands]
        figures["largest_share_of_a_limit"] = round(float(np.max(shares)), 3)
        figures["ignored_commands"] = int(np.load(folder / "commands.npz")["ignored"])
    if figures["trial"] != "completed":
        figures["latched_after_ms"] = stop and round(1000 * (stop["stamp"] - began))
        figures["last_command_after_ms"] = round(1000 * (max(side[-1, 0] for side in commands) - began))
    return figures
