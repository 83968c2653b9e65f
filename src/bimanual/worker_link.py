"""Runs a script of `workers/` in another Python. `workers/protocol.py` is the other end."""

import json
import mmap
import os
import socket
import subprocess
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from bimanual.files import FailureError

_SCRIPTS = Path(__file__).with_name("workers")
_PATIENCE_S = 900.0
"""A first start may compile for minutes."""
_LAST_WORDS = 12


class Worker:
    """It ends when this object or this process does, and its memory has no name that could outlive them."""

    def __init__(self, title: str, python: str, script: str, layout: list[Any], **arguments: Any) -> None:
        """`layout` lists a name, a type and a shape for each array in `shared`."""
        self._title, kind, held = title, np.dtype(layout), ExitStack()
        weakref.finalize(self, held.close)
        self._log = held.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryFile(dir="/dev/shm") as memory:
            try:
                os.posix_fallocate(memory.fileno(), 0, kind.itemsize)  # or a full disk would show as a bus error
            except OSError:
                raise FailureError(f"{title} needs {kind.itemsize / 1e6:.0f} MB free in /dev/shm.") from None
            self.shared = np.ndarray((), kind, mmap.mmap(memory.fileno(), 0))
            descriptors = theirs.fileno(), memory.fileno()
            self._process = subprocess.Popen(
                [python, "-E", "-u", _SCRIPTS / script, *map(str, descriptors)],  # -E: a sourced ROS is for our Python
                env=_activated(Path(python).absolute().parent),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                start_new_session=True,
            )
            ours.settimeout(_PATIENCE_S)
            self._channel = held.enter_context(ours.makefile("rwb", buffering=0))
            self._send = held.enter_context(ours.dup()).sendall
        held.callback(self._process.wait)
        held.callback(self._process.kill)
        self.call("start", layout=repr(layout), **arguments)

    def call(self, name: str, **arguments: Any) -> Any:
        try:
            self._send(json.dumps({"call": name, **arguments}).encode() + b"\n")
            if reply := self._channel.readline():
                return json.loads(reply)
        except TimeoutError:
            self._process.kill()
            raise self._failure(f"gave no answer for {_PATIENCE_S:g} s") from None
        except ConnectionError:
            pass
        status = self._process.wait()
        raise self._failure(f"was killed by signal {-status}" if status < 0 else f"ended with status {status}")

    def _failure(self, what: str) -> FailureError:
        self._log.seek(0)
        lines = "".join(f"  {line}" for line in self._log.readlines()[-_LAST_WORDS:]).rstrip()
        return FailureError(f"The {self._title} worker {what}." + (f" Its last output:\n{lines}" if lines else ""))


def _activated(programs: Path) -> dict[str, str]:
    """What activating the worker's environment would give it: its own programs and shared libraries first."""
    ahead = {"PATH": programs, "LD_LIBRARY_PATH": programs.with_name("lib")}
    return os.environ | {
        name: os.pathsep.join(filter(None, [str(path), os.getenv(name)])) for name, path in ahead.items()
    }
