"""How keyvet's own processes use the machine."""

import os

# Modules and syntax trees are many small objects and little garbage; by default a tenth of the time goes to scanning.
GC_THRESHOLD = 50_000


def cores() -> int:
    """How many CPUs this process may use, which is the default number of workers."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
