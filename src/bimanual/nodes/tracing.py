"""ROS links LTTng, which makes files in /dev/shm when it loads and never removes them."""

import os
from contextlib import suppress
from pathlib import Path

VARIABLE = "BIMANUAL_LTTNG_FILES"


def _files() -> list[Path]:
    return sorted(Path("/dev/shm").glob("lttng-ust-wait-*"))


def note_files() -> None:
    """Call before ROS is imported. What is there already is someone else's; nodes inherit the list."""
    os.environ.setdefault(VARIABLE, ":".join(map(str, _files())) or "none")


def remove_files() -> None:
    """They only let a tracing daemon that starts later wake this process, so they can go at once."""
    for path in _files():
        if str(path) not in os.environ.get(VARIABLE, str(path)).split(":"):
            with suppress(OSError):
                path.unlink()
