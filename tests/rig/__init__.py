"""A multi-process graph with devices that can be told to misbehave. The tests and the benchmarks share it.

No robot or camera is attached: the stand-ins are the product's simulated cell, which keeps the drivers' contracts.
ROS, the processes and the physics are real.
"""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from bimanual.cell.config import SIMULATED_CELL

ROOT = Path(__file__).parents[2]
REFERENCE_DATA = ROOT.parent / "shared" / "data"
VERSION_1 = ROOT / "tests" / "stored"
"""Files as the first release stored them."""
PATIENT = {
    "stale_joints_s": 0.5,
    "stale_policy_s": 0.5,
    "stale_evaluator_s": 3,
    "stall_s": 0.5,
    "tracking_error_rad": 0.3,
}
"""Thresholds for tests in real time, which must not depend on how busy the machine is."""
THREE_CAMERAS = dict(list(YAML(typ="safe").load(SIMULATED_CELL)["cameras"].items())[:3])
TWO_CAMERAS = dict(list(THREE_CAMERAS.items())[:2])
"""Each camera is two processes, and a fifth of a core."""
_CLONE_NEWNET, _SIOCSIFFLAGS, _UP_LOOPBACK_RUNNING_MULTICAST = 0x40000000, 0x8914, 0x1049


def leave_the_network():
    """Give this process and its children a network of their own, with loopback only. It needs root."""
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET) != 0:
        return False
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP_LOOPBACK_RUNNING_MULTICAST))
    return True


def write_cell(path, **changes):
    """The simulated cell's file with some top-level fields replaced. A real one gets names that no driver has."""
    yaml = YAML(typ="safe")
    content = yaml.load(SIMULATED_CELL) | changes
    for side in ("right", "left") if not content["simulated"] else ():
        content[side]["arm"]["namespace"] += f"_stand_in_{os.getpid()}"
        content[side]["hand"] |= {
            key: f"/stand_in{topic}" for key, topic in content[side]["hand"].items() if "topic" in key
        }
    yaml.dump(content, path)
    return path


def reseal(bundle: Path) -> None:
    """Renews the checksums of a bundle that a test has changed on purpose."""
    names = sorted(path.name for path in bundle.iterdir() if path.is_file() and path.name != "SHA256SUMS")
    (bundle / "SHA256SUMS").write_bytes(subprocess.check_output(["sha256sum", *names], cwd=bundle))
