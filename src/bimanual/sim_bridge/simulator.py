"""The choice of a back end. Each is imported only when it is opened, since each needs its own extra."""

import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from bimanual.cell.config import Cell
from bimanual.files import InputError
from bimanual.sim_bridge.backend import Backend
from bimanual.sim_bridge.mujoco_backend import MujocoBackend
from bimanual.sim_bridge.scene import build_scene
from bimanual.tasks.objects import HingedObject

Name = Literal["mujoco", "warp", "isaacgym"]
_CONTACTS = 96
_MAX_CONTACTS = 4096


@dataclass(frozen=True)
class Simulator:
    name: Name = "mujoco"
    on_gpu: bool = False
    contacts: int = _CONTACTS
    """Warp's room in each world."""
    python: str = ""
    """Isaac Gym's interpreter."""
    index: int = 0
    sharers: int = 1
    """This is process `index` of the `sharers` on this machine. It takes that GPU, or its share of the cores."""

    def open(self, cell: Cell, item: HingedObject, timestep: float, count: int) -> Backend:
        model = build_scene(cell, item, timestep)
        if self.name == "warp":
            from bimanual.sim_bridge.torch_device import TorchDevice
            from bimanual.sim_bridge.warp_backend import WarpBackend

            return WarpBackend(model, count, TorchDevice(self.torch_device), self.contacts)
        if self.name == "isaacgym":
            from bimanual.sim_bridge.isaac_backend import IsaacBackend

            return IsaacBackend(cell, item, model, count, self.python, self.index)
        return MujocoBackend(model, count, self.sharers)

    def stretches(self, item: HingedObject) -> bool:
        """Whether each world can have its own proportions. Isaac Gym scales evenly."""
        return self.name != "isaacgym" and item.resizes

    @property
    def torch_device(self) -> str:
        """Where the worlds' tensors are, and so where the networks should be."""
        return f"cuda:{self.index}" if self.name == "warp" and self.on_gpu else "cpu"


MUJOCO = Simulator()


def choose(name: Name | None, isaac_python: Path | None = None, contacts: int | None = None) -> Simulator:
    """Without a name: Warp if it is installed and there is a GPU, or else MuJoCo on the CPU."""
    contacts = _CONTACTS if contacts is None else contacts
    if not 1 <= contacts <= _MAX_CONTACTS:
        raise InputError(f"--contacts is {contacts}. Give a number from 1 to {_MAX_CONTACTS}.")
    if (name == "isaacgym") != (isaac_python is not None):
        raise InputError("The isaacgym back end and --isaac-python, the Python that has Isaac Gym, go together.")
    if isaac_python:
        if not (python := shutil.which(isaac_python.expanduser())):
            raise InputError(f"--isaac-python {isaac_python} is not a program. Give the Python that has Isaac Gym.")
        return Simulator("isaacgym", on_gpu=True, python=python)
    on_gpu = name != "mujoco" and find_spec("mujoco_warp") is not None and _has_gpu()
    return Simulator(name or ("warp" if on_gpu else "mujoco"), on_gpu, contacts)


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
