"""Named sockets on this machine. They are abstract, so not even SIGKILL leaves a file behind.

`bimanual stop` reaches a command node through one, so this module imports nothing slow.
"""

import hashlib
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_ANSWER_S = 1.0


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


def request_stop(cell: Path | None) -> bool | None:
    """Whether the cell that was stopped is simulated, or None if its command node is not on this machine.

    Raises TimeoutError if that node does not answer. It then stops as soon as it runs again.
    """
    with _socket() as line:
        line.bind("")  # to a free name, for the answer
        line.settimeout(_ANSWER_S)
        try:
            line.sendto(b"!", _address(stop_line(cell)))
        except ConnectionRefusedError:
            return None
        return bool(line.recv(1)[0])


def _socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)


def _address(name: str) -> str:
    return f"\0bimanual-{name}"
