"""What one command costs."""

import json
import subprocess
import sys
from pathlib import Path

# A child starts with its parent's peak memory as its own, so a bare Python stands between the two.
_METER = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([status, used.ru_utime + used.ru_stime, time.perf_counter() - began, used.ru_maxrss / 1024]))
"""


def usage(*cli_arguments: object, cwd: Path | None = None, status: int = 0) -> dict[str, float]:
    """Run `bimanual`, which must exit with `status`. CPU time is of all its processes, and memory of the largest."""
    command = [sys.executable, "-S", "-c", _METER, sys.executable, "-m", "bimanual", *map(str, cli_arguments)]
    result = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    found, cpu_s, wall_s, peak_mb = json.loads(result.stdout)
    assert found == status, f"bimanual {' '.join(map(str, cli_arguments))} exited with {found}:\n{result.stderr}"
    return {"cpu_s": round(cpu_s, 2), "wall_s": round(wall_s, 2), "peak_mb": round(peak_mb)}
