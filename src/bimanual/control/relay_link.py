"""The cell's end of the link to the relay on the hands' PC. `workers/shadow_relay.py` describes the protocol."""

import hmac
import json
import math
import secrets
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from bimanual.cell.sides import Relay
from bimanual.control.relay_script import read_key
from bimanual.control.wiring import Finding

_HEARTBEAT_S, _SILENT_S = 0.008, 1.0
_FROM_CELL, _FROM_RELAY = b"bimanual cell 1", b"bimanual relay 1"
START = "Start Shadow's driver with its trajectory controllers, and beside it the script that `bimanual relay` writes"


class HandState(NamedTuple):
    topic: str
    stamp: float
    """On this machine's clock, and never later than the measurement."""
    names: list[str]
    values: dict[str, list[float]]
    """Whichever of `position`, `velocity` and `effort` the driver gave."""


class _Heard(NamedTuple):
    run: str
    sent: float
    """On the relay's clock."""
    received: float


class RelayLink:
    """One thread keeps calling `poll`, and any may call `command`."""

    def __init__(self, relay: Relay, on_temperatures: Callable[[dict[str, str]], None] = lambda _: None) -> None:
        """`on_temperatures` gets the motors' temperatures, as the driver's diagnostics name and spell them."""
        self._on_temperatures = on_temperatures
        self._address, self._key, self._run = (relay.address, relay.port), read_key(relay), secrets.token_hex(8)
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._sending, self._sequence, self._beat_at = threading.Lock(), count(), -math.inf
        self._heard = _Heard("", 0.0, time.monotonic())
        self._status = {"busy": False, "fault": ""}

    def command(self, topic: str, names: list[str], points: list[tuple[float, list[float]]], published: float) -> None:
        """Send a trajectory. Each point is a time from the start and positions, and `published` is a `time.time()`."""
        self._send(published, command={"topic": topic, "names": names, "points": points})

    def poll(self) -> HandState | None:
        """Send a heartbeat if one is due, and wait for a datagram until the next is."""
        if time.monotonic() >= self._beat_at:
            self._beat_at = time.monotonic() + _HEARTBEAT_S
            self._send(time.time())
        select.select([self._socket], [], [], max(0.0, self._beat_at - time.monotonic()))
        try:
            datagram = self._socket.recv(65535)
        except BlockingIOError:
            return None
        signature, body = datagram[:32], datagram[32:]
        if not hmac.compare_digest(signature, hmac.digest(self._key, _FROM_RELAY + body, "sha256")):
            return None
        if (message := json.loads(body))["cell"] != self._run:
            return None
        if message["relay"] != self._heard.run or message["sent"] > self._heard.sent:
            self._heard = _Heard(message["relay"], message["sent"], time.monotonic())
            self._status = message.get("status", self._status)
        if "temperatures" in message:
            self._on_temperatures(message["temperatures"])
        return HandState(**message["state"]) if "state" in message else None

    def finding(self) -> Finding:
        """What is known of the relay and of the driver behind it."""
        check = "hands' relay at {}:{}".format(*self._address)
        if not self._heard.run or time.monotonic() - self._heard.received > _SILENT_S:
            fix = f"{START}. It must have been written for this cell's key. Check its address and the firewall."
            return Finding.of(check, False, "does not answer", fix)
        healthy = "is serving another of this cell's programs" if self._status["busy"] else "reaches the driver"
        return Finding.of(check, not self._status["fault"], str(self._status["fault"] or healthy), f"{START}.")

    def close(self) -> None:
        self._socket.close()

    def _send(self, published: float, **content: Any) -> None:
        heard = self._heard
        made = heard.sent + time.monotonic() - heard.received - max(0.0, time.time() - published)
        with self._sending, suppress(OSError):  # the network is down, and the hands' states grow stale
            message = {"cell": self._run, "relay": heard.run, "sequence": next(self._sequence), "sent": time.time()}
            body = json.dumps(message | {"made": made} | content, separators=(",", ":")).encode()
            self._socket.sendto(hmac.digest(self._key, _FROM_CELL + body, "sha256") + body, self._address)
