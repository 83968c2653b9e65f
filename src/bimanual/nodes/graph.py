"""The node graph, declared once. The launch file, `bimanual deploy` and `bimanual evaluate` all start this."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from typing import Self

from pydantic import BaseModel

from bimanual.cell.config import Cell
from bimanual.files import InputError, suggest
from bimanual.nodes import tracing
from bimanual.nodes.ros_arguments import ros_arguments

ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_SHUTDOWN_S = 3.0
_PR_SET_PDEATHSIG = 1
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class Options(BaseModel):
    """What every node is started with."""

    policy: str
    task: str | None = None
    """The file of a goal to follow in place of the policy's own."""
    cell: str | None = None
    domain: int | None = None
    lockstep: bool = False
    dry_run: bool = False
    claim_domain: bool = False
    """Whether the simulated cell marks its domain as deployed, for other commands to find."""


class Process(BaseModel):
    name: str
    command: list[str]
    environment: dict[str, str]
    essential: bool
    """The graph ends with it. No node is ever started again."""


def declare(cell: Cell, options: Options, machine: str | None = None) -> list[Process]:
    """The nodes of one machine: those that the cell file gives to `machine`, or by default all the others."""
    names = [f"estimator_{camera}" for camera in cell.cameras] + ["fusion", "policy", "command"]
    if not options.lockstep:
        names.append("monitor")
    elsewhere = [name for listed in cell.machines.values() for name in listed]
    for name in elsewhere:
        if name not in names or elsewhere.count(name) > 1:
            raise InputError(
                f"{options.cell}: machines: '{name}' is no node, or is listed twice. {suggest(name, names)}"
            )
    if machine is not None and machine not in cell.machines:
        raise InputError(f"--machine is '{machine}', which the cell file's `machines` does not list. Add it there.")
    if cell.simulated:
        names = ["cell", *(f"camera_{camera}" for camera in cell.cameras), *names]
    here = cell.machines[machine] if machine else [name for name in names if name not in elsewhere]
    if "command" in here and not cell.simulated and any(side.hand.relay for side in cell.sides):
        here = ["hands", *here]  # on the command node's machine, by whose clock it tells a command's age
    return camera_driver(cell, options, machine) + [_process(name, options) for name in here]


def machine_of(cell: Cell, node: str) -> str | None:
    """The machine that the cell file gives a node to, or None for the main one."""
    return next((machine for machine, nodes in cell.machines.items() if node in nodes), None)


def attached(cell: Cell, machine: str | None) -> list[str]:
    """The Femto Bolts of one machine. Each is plugged in where its estimator runs."""
    return [camera for camera in cell.serials if machine_of(cell, f"estimator_{camera}") == machine]


def camera_driver(cell: Cell, options: Options, machine: str | None = None) -> list[Process]:
    """The node for one machine's Femto Bolts, if it has any. A second one waits until the first has ended."""
    if not attached(cell, machine):
        return []
    if not find_spec("pyorbbecsdk"):
        raise InputError(f"{options.cell}: a camera's serial needs Orbbec's SDK: pip install --no-deps pyorbbecsdk2")
    return [_process(f"femto_{machine}" if machine else "femto", options)]


def _process(name: str, options: Options) -> Process:
    return Process(
        name=name,
        command=[sys.executable, "-P", "-m", "bimanual.nodes", name, options.model_dump_json(), *ros_arguments()],
        environment=_ONE_THREAD | {tracing.VARIABLE: os.environ[tracing.VARIABLE]},
        essential=name in ("cell", "hands", "fusion", "policy", "command"),
    )


class Running:
    """The processes of a graph. They end when the block does, and also if this process is killed."""

    def __init__(self, processes: list[Process]) -> None:
        self._declared = {process.name: process for process in processes}
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self.names = list(self._declared)

    def __enter__(self) -> Self:
        prctl = ctypes.CDLL(None).prctl
        for name, process in self._declared.items():
            # In its own session, a node does not get the terminal's Ctrl-C, so the graph ends in order.
            self._children[name] = subprocess.Popen(
                process.command,
                env=os.environ | process.environment,
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
                start_new_session=True,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
            )
        return self

    def ended(self) -> list[Process]:
        return [self._declared[name] for name, child in self._children.items() if child.poll() is not None]

    def __exit__(self, *_: object) -> None:
        """The command node goes first: it brakes while the rest still runs."""
        first = [child for name, child in self._children.items() if name == "command"]
        for group in (first, list(self._children.values())):
            for child in group:
                child.terminate()
            deadline = time.monotonic() + _SHUTDOWN_S
            for child in group:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(max(0.0, deadline - time.monotonic()))
                child.kill()
                child.wait()
