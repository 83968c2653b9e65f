"""The processes that `torchrun` started for one training run. A plain run is a team of one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from bimanual.files import FailureError, InputError
from bimanual.sim_bridge.simulator import Simulator

Value = TypeVar("Value")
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


@contextmanager
def joined(simulator: Simulator) -> Iterator[tuple[Team, Simulator]]:
    """The team, and this member's part of the machine."""
    if not distributed.is_torchelastic_launched():
        yield ALONE, simulator
        return
    simulator = replace(simulator, index=int(os.environ["LOCAL_RANK"]), sharers=int(os.environ["LOCAL_WORLD_SIZE"]))
    on_gpu = simulator.torch_device != "cpu"
    if on_gpu:
        if simulator.sharers > torch.cuda.device_count():
            raise InputError(
                f"torchrun started {simulator.sharers} processes on {torch.cuda.device_count()} GPU(s). "
                "Use --nproc-per-node gpu."
            )
        torch.cuda.set_device(simulator.index)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=_PATIENCE)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size()), simulator
    finally:
        distributed.destroy_process_group()
