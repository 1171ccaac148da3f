"""How many cores this process may use."""

import math
import os
from functools import cache


def usable_cores() -> int:
    """Return how many cores this process may run on, within the CPU quota of its container or batch job."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota() or cores)


@cache
def _quota() -> int:
    """Return the quota in whole cores, or 0 if there is none."""
    import proclimits

    return math.ceil(proclimits.get_cpu_limit() or 0)
