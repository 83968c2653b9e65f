"""What to tell someone who lacks one of the package's extras."""

import os
import shlex
import sys
from importlib.metadata import requires

_TRAIN = "torch", "rsl_rl", "tensordict", "tensorboard", "onnx", "onnxscript"
_MODULES = {
    "ros": ("rclpy",),
    "mesh": ("coacd", "fast_simplification", "networkx", "collada", "charset_normalizer", "lxml"),
    "train": _TRAIN,
    "warp": (*_TRAIN, "warp", "mujoco_warp"),
    "skills": ("torch", "onnx", "onnxscript", "h5py", "transformers"),
}
_ROS_SUFFIXES = "_msgs", "_srvs", "_interfaces"


def remedy(error: ModuleNotFoundError, arguments: list[str]) -> str | None:
    """For a module that failed to import, if an extra has it. Of several, that is the one that the command names."""
    module = error.name or str(error).removeprefix("No module named ").strip("'")  # trimesh keeps only the message
    name = module.partition(".")[0]
    having = ["ros"] if name.endswith(_ROS_SUFFIXES) else [extra for extra in _MODULES if name in _MODULES[extra]]
    if not having:
        return None
    named = [extra for extra in having if any(word.rpartition("=")[2] == extra for word in arguments)]
    extra = named[-1] if named else having[0]
    if extra == "ros" and (distro := os.environ.get("ROS_DISTRO")):
        return (
            f"{sys.executable} cannot import {module} from the sourced ROS 2 ({distro}). It needs an up-to-date Jazzy "
            "or later, and the Python that this was built for."
        )
    how = "Source your ROS 2 installation. On a machine without one, run" if extra == "ros" else "Run"
    return f"{name} is not installed. It comes with bimanual[{extra}]. {how}:\n  {_install_line(extra)}"


def _install_line(extra: str) -> str:
    """It names the requirements, so it works wherever bimanual came from and never asks an index for that name."""
    pairs = (line.partition(";") for line in requires("bimanual") or ())
    wanted = [requirement.strip() for requirement, _, marker in pairs if extra in marker]
    return shlex.join([sys.executable, "-m", "pip", "install", *wanted])
