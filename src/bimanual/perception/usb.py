"""The Femto Bolts on this machine's USB, as Linux lists them. It needs no camera SDK."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_FEMTO_BOLT = "2bc5", "066b"
_MEMORY, _MIN_MEMORY_MB = "sys/module/usbcore/parameters/usbfs_memory_mb", 128
MORE_MEMORY = f"Run: echo 512 | sudo tee /{_MEMORY}"


@dataclass(frozen=True)
class UsbCamera:
    port: str
    """Linux's name for where it is plugged in, such as 2-1.4."""
    controller: str
    """The PCI address of the host controller behind that port."""
    speed_mbit_s: float
    permitted: bool
    """Whether this user may open it."""


def femto_bolts(root: Path = Path("/")) -> list[UsbCamera]:
    """`root` holds `sys` and `dev`."""
    cameras = []
    for entry in sorted(root.glob("sys/bus/usb/devices/*")):
        with suppress(OSError):  # an interface has none of these files, and a device may be unplugged meanwhile
            vendor, product, speed, bus, number = (
                (entry / name).read_text().strip() for name in ("idVendor", "idProduct", "speed", "busnum", "devnum")
            )
            if (vendor, product) == _FEMTO_BOLT:
                root_hub = next(folder for folder in entry.resolve().parents if folder.name == f"usb{bus}")
                permitted = os.access(root / f"dev/bus/usb/{int(bus):03}/{int(number):03}", os.R_OK | os.W_OK)
                cameras.append(UsbCamera(entry.name, root_hub.parent.name, float(speed), permitted))
    return cameras


def lacks_memory(root: Path = Path("/")) -> bool:
    """Whether Linux gives USB transfers too little memory for the cameras' frames. A limit of 0 is none."""
    return (root / _MEMORY).exists() and 0 < int((root / _MEMORY).read_text()) < _MIN_MEMORY_MB
