"""Judges the machine that runs a real cell: its socket buffers, its real-time priority and its USB."""

import os
import socket
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bimanual.control.wiring import Finding
from bimanual.perception import usb

BUFFER_BYTES = 4 * 2**20
"""What our DDS profile asks for. Linux doubles it, which then holds a registered depth image and its colour image."""
_USB_3_MBIT_S = 5000
_CAMERAS_A_CONTROLLER = 2
"""A Femto Bolt sends raw frames at an estimated 1.5 Gbit/s, and a controller carries less than 4."""


def receive_buffer(asked: int | None) -> int:
    """The bytes that a UDP socket gets if it asks for so many, or if it does not ask."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        if asked:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, asked)
        return probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // (2 if asked else 1)


def check_buffers(lan: bool) -> Finding:
    """On a `lan` our DDS profile does not apply, and Fast DDS then takes the system's default size."""
    sizes = {"rmem_max": receive_buffer(BUFFER_BYTES)} | ({"rmem_default": receive_buffer(None)} if lan else {})
    short = [name for name, size in sizes.items() if size < BUFFER_BYTES]
    detail = f"a socket gets {min(sizes.values()):,} bytes" + ", so camera frames will be lost" * bool(short)
    lines = " ".join(f"net.core.{name}={BUFFER_BYTES}" for name in short)
    fix = f"Run: printf '%s\\n' {lines} | sudo tee -a /etc/sysctl.d/60-bimanual.conf && sudo sysctl --system"
    return Finding.of("socket buffers", not short, detail, fix)


def check_priority(priority: int) -> Finding:
    """Asks for the command node's real-time `priority`, in a thread that ends at once."""
    with ThreadPoolExecutor(1) as thread:
        refused = thread.submit(os.sched_setscheduler, 0, os.SCHED_FIFO, os.sched_param(priority)).exception()
    detail = f"{priority} is refused, so commands will jitter" if refused else f"{priority} is permitted"
    fix = (
        'Run: echo "$USER - rtprio 99" | sudo tee /etc/security/limits.d/60-bimanual.conf, and log in again. '
        "Start a container with --ulimit rtprio=99."
    )
    return Finding.of("real-time priority", not refused, detail, fix)


def check_usb(expected: int, root: Path = Path("/")) -> Iterator[Finding]:
    """Every Femto Bolt that is plugged in, whichever driver it has. The graph drives `expected` of them here."""
    cameras = usb.femto_bolts(root)
    if not (cameras or expected):
        return
    detail = f"{len(cameras)} Femto Bolts are plugged in, and the cell file drives {expected} here"
    yield Finding.of("USB cameras", len(cameras) >= expected, detail, "Check each camera's power and USB cable.")
    for camera in cameras:
        check, fast = f"USB port {camera.port}", camera.speed_mbit_s >= _USB_3_MBIT_S
        if fast and not camera.permitted:
            yield Finding.of(check, False, "this user may not open it", "Install the SDK's udev rules, and replug it.")
        else:
            yield Finding.of(check, fast, f"{camera.speed_mbit_s:g} Mbit/s", "Use a USB 3 port and a USB 3 cable.")
    for controller, count in Counter(camera.controller for camera in cameras).items():
        detail = f"has {count} Femto Bolts, and can carry {_CAMERAS_A_CONTROLLER}"
        fix = "Move cameras to another controller, such as a PCIe USB card. A hub adds no bandwidth."
        yield Finding.of(f"USB controller {controller}", count <= _CAMERAS_A_CONTROLLER, detail, fix)
    short = usb.lacks_memory(root)
    yield Finding.of("USB memory", not short, "too little for the frames" if short else "enough", usb.MORE_MEMORY)
