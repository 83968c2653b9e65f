"""Named sockets on this machine. They are abstract, so not even SIGKILL leaves a file behind.

`bimanual stop` reaches a command node through one, so this module imports nothing slow.
"""

import hashlib
import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_ANSWER_S = 1.0
_SOCKETS = Path("/proc/net/unix")


def claim(name: str) -> socket.socket | None:
    """Hold a name until the socket closes, unless another process does."""
    line = _socket()
    try:
        line.bind(_address(name))
    except OSError:
        line.close()
        return None
    return line


def claimed(name: str) -> bool:
    with _socket() as probe:
        return probe.connect_ex(_address(name)) == 0


def stop_line(cell: str | Path | None) -> str:
    """The name that the command node of this cell file holds."""
    return "stop-" + hashlib.sha256(os.fsencode(Path(cell).resolve() if cell else "")).hexdigest()


def answer_stop(line: socket.socket, stop: Callable[[], None], simulated: bool) -> None:
    """Carry out a stop, if one is waiting. Never blocks, and never fails for a caller that has gone."""
    try:
        _, caller = line.recvfrom(1, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return
    stop()
    with suppress(OSError):
        line.sendto(bytes([simulated]), socket.MSG_DONTWAIT, caller or "")


def stop_lines() -> list[str]:
    """Those of every command node on this machine."""
    return sorted(set(re.findall(r"@bimanual-(stop-[0-9a-f]{64})$", _SOCKETS.read_text("latin-1"), re.MULTILINE)))


def request_stop(names: list[str]) -> list[bool]:
    """Stop the command nodes that hold these names. Returns, for each one that is there, whether it is simulated.

    All are told before any answer is awaited. Raises TimeoutError if one does not answer. That one then stops as soon
    as it runs again.
    """
    with _socket() as line:
        line.bind("")  # to a free name, for the answers
        line.setblocking(False)
        told = 0
        for name in names:
            with suppress(ConnectionRefusedError):
                with suppress(BlockingIOError):  # a frozen node's queue is full of earlier requests
                    line.sendto(b"!", _address(name))
                told += 1
        answers, deadline = [], time.monotonic() + _ANSWER_S
        for _ in range(told):
            line.settimeout(max(1e-3, deadline - time.monotonic()))
            answers.append(bool(line.recv(1)[0]))
        return answers


def _socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)


def _address(name: str) -> str:
    return f"\0bimanual-{name}"
