"""Which node gets a core first."""

import os
import resource
from contextlib import suppress

HIGHEST = 80
_A_NICE_STEP = 4


def take_priority(priority: int, simulated: bool) -> bool:
    """Above 0 it asks for real-time scheduling. Returns whether that was granted.

    Simulated devices can fill a small machine, and late commands then fall behind the goal. So a user who may not
    raise the urgent nodes has the others lowered.
    """
    if priority:
        with suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
            return True
    if simulated and os.geteuid() and not resource.getrlimit(resource.RLIMIT_RTPRIO)[0]:
        os.nice((HIGHEST - priority) // _A_NICE_STEP)
    return False
