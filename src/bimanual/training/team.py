"""The processes of one training run: those that `torchrun` started, or else one for each of a few cores."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import numpy as np
import torch
from torch import distributed

from bimanual.files import FailureError, InputError
from bimanual.sim_bridge.simulator import Simulator

Value = TypeVar("Value")
_MAX_LOCAL = 4
"""With more, each has so few worlds that NumPy's cost a call takes over."""
_PATIENCE = timedelta(hours=1)
"""For a member that is still compiling Warp's kernels, or for the leader's own work."""


@dataclass(frozen=True)
class Team:
    """Only the leader reads and writes the output folder, so machines need no shared disk."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> int:
        """One member's part of a number that the settings give for the whole team."""
        return -(-count // self.size)

    def part_of(self, count: int) -> np.ndarray:
        """This member's indices among `count`."""
        return np.array_split(np.arange(count), self.size)[self.rank]

    def gather(self, value: Value) -> list[Value]:
        """Every member's value, by rank. All members call this and `lead` in the same order."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def lead(self, work: Callable[[], Value]) -> Value:
        """What the leader's `work` returns or refuses, for everyone."""
        try:
            result, fault = work() if self.leads else None, None
        except (InputError, FailureError) as error:
            result, fault = None, error
        result, fault = self.gather((result, fault))[0]
        if fault:
            raise fault
        return result  # type: ignore[return-value]


ALONE = Team()
Work = Callable[[Team, Simulator], object]


@contextmanager
def joined(simulator: Simulator, helpers_work: Work) -> Iterator[tuple[Team, Simulator]]:
    """The team, and this member's part of the machine.

    Without torchrun, MuJoCo gets helper processes that run `helpers_work`, which must do what the block does.
    Physics has threads of its own, but observations and learning would otherwise leave all cores but one idle.
    """
    size = min(len(os.sched_getaffinity(0)), _MAX_LOCAL) if simulator.name == "mujoco" else 1
    if distributed.is_torchelastic_launched():
        simulator = replace(simulator, index=int(os.environ["LOCAL_RANK"]), sharers=int(os.environ["LOCAL_WORLD_SIZE"]))
        with _connected(_claim_device(simulator)) as team:
            yield team, simulator
    elif size == 1:
        yield ALONE, simulator
    else:
        simulator = replace(simulator, sharers=size)
        with _helpers(simulator, helpers_work) as meeting, _connected("gloo", meeting, 0, size) as team:
            yield team, simulator


def _claim_device(simulator: Simulator) -> str:
    """Returns the library for collectives that suits it."""
    if simulator.torch_device == "cpu":
        return "gloo"
    if simulator.sharers > (gpus := torch.cuda.device_count()):
        raise InputError(f"torchrun started {simulator.sharers} processes on {gpus} GPU(s). Use --nproc-per-node gpu.")
    torch.cuda.set_device(simulator.index)
    return "cpu:gloo,cuda:nccl"


@contextmanager
def _connected(library: str, meeting: str = "env://", rank: int = -1, size: int = -1) -> Iterator[Team]:
    distributed.init_process_group(library, meeting, _PATIENCE, size, rank)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


@contextmanager
def _helpers(simulator: Simulator, work: Work) -> Iterator[str]:
    """Yields where they meet. They listen on loopback only."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        meeting = f"file://{folder}/team"
        shares, (roll, answer) = [replace(simulator, index=k) for k in range(1, simulator.sharers)], spawn.Pipe(False)
        helpers = [spawn.Process(target=_help, args=(share, meeting, work, answer)) for share in shares]
        for helper in helpers:
            helper.start()
        sentinels = [helper.sentinel for helper in helpers]
        try:
            for _ in helpers:  # the meeting would wait an hour for one that has died
                if roll not in wait([roll, *sentinels]):
                    raise FailureError("A helper process ended as it started. The same command resumes.")
                roll.recv()
            yield meeting
        except RuntimeError:  # which is how a collective reports a lost peer
            wait(sentinels, timeout=1.0)
            if killed := [-helper.exitcode for helper in helpers if (helper.exitcode or 0) < 0]:  # type: ignore[operator]
                raise FailureError(
                    f"A helper process was killed by signal {killed[0]}. The same command resumes."
                ) from None
            raise
        finally:
            for helper in helpers:
                helper.kill()
                helper.join()


def _help(simulator: Simulator, meeting: str, work: Work, answer: Connection) -> None:
    """The leader reports for everyone, and a helper ends with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    leader = multiprocessing.parent_process()
    assert leader
    threading.Thread(target=lambda: (leader.join(), os._exit(1)), daemon=True).start()  # type: ignore[func-returns-value]
    answer.send(None)
    try:
        with (
            suppress(InputError, FailureError),
            _connected("gloo", meeting, simulator.index, simulator.sharers) as team,
        ):
            work(team, simulator)
    except RuntimeError:
        leader.join(timeout=1.0)  # if the leader is what went, there is nothing to say
        raise
