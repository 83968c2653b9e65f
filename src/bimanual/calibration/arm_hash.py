"""Asks a UR controller for the hash of its factory calibration, which `ur_calibration` puts in a kinematics file."""

import io
import socket
import struct
import time
from collections.abc import Iterator
from typing import BinaryIO

PORT = 30011
"""The read-only copy of the primary interface. Nothing that is sent to it can move the arm."""
_PATIENCE_S, _MAX_PACKAGE_BYTES = 3.0, 2**20
_ROBOT_STATE, _KINEMATICS_INFO = 16, 5
_HEADER, _DH_TABLE = struct.Struct(">IB"), struct.Struct(">24x24d")
"""A package's size and type. The table follows six checksums: theta, a, d and alpha, for six joints each."""


def read_hash(address: str) -> str:
    """The controller sends its kinematics to each new client. Raises OSError if they do not come."""
    deadline = time.monotonic() + _PATIENCE_S
    with socket.create_connection((address, PORT), _PATIENCE_S) as link, link.makefile("rb") as stream:
        for kind, body in _packages(stream):
            for part, content in _packages(io.BytesIO(body)) if kind == _ROBOT_STATE else ():
                if part == _KINEMATICS_INFO and len(content) >= _DH_TABLE.size:
                    return hash_of(_DH_TABLE.unpack_from(content))
            if time.monotonic() > deadline:
                break
    raise OSError("it sends no kinematics")


def _packages(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    while len(header := stream.read(_HEADER.size)) == _HEADER.size:
        size, kind = _HEADER.unpack(header)
        if not _HEADER.size <= size <= _MAX_PACKAGE_BYTES:
            return
        yield kind, stream.read(size - _HEADER.size)


def hash_of(table: tuple[float, ...]) -> str:
    """UR's library prints each joint's theta, d, a and alpha to six digits, and takes C++'s `std::hash` of that."""
    text = "".join(f"{table[6 * row + joint]:g}" for joint in range(6) for row in (0, 2, 1, 3))
    return f"calib_{_murmur(text.encode())}"


def _murmur(text: bytes) -> int:
    """MurmurHash64A with the seed of 64-bit libstdc++."""
    factor, wrap, whole = 0xC6A4A7935BD1E995, 2**64, len(text) // 8 * 8

    def folded(value: int) -> int:
        return value ^ value >> 47

    state = 0xC70F6907 ^ len(text) * factor % wrap
    for (word,) in struct.iter_unpack("<Q", text[:whole]):
        state = (state ^ folded(word * factor % wrap) * factor) * factor % wrap
    if text[whole:]:
        state = (state ^ int.from_bytes(text[whole:], "little")) * factor % wrap
    return folded(folded(state) * factor % wrap)
