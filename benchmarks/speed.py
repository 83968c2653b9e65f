"""How fast the commands are."""

import time
from pathlib import Path

from benchmarks import Figures
from tests.rig.harness import bimanual


def commands(folder: Path) -> Figures:
    """Seconds from start to exit."""
    seconds = {}
    for line in (
        "--help",
        "task check box",
        "score box --trials 1",
        "score box --trials 100",
        "evaluate --trials 1 --out run",
        "replay run",
        "doctor",
    ):
        began = time.perf_counter()
        result = bimanual(*line.split(), cwd=folder)
        assert result.returncode == 0, result.stdout + result.stderr
        seconds[line] = round(time.perf_counter() - began, 2)
    return seconds
