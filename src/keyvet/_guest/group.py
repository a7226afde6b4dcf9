"""Watch and end a process group: a command, and all that it has started."""

import os
import signal
from contextlib import suppress
from typing import NamedTuple


class Usage(NamedTuple):
    pids: list[int]
    threads: int
    cpu_seconds: float
    memory_bytes: int


def usage_of(group: int) -> Usage:
    """Nothing is seen where there is no /proc."""
    pids, threads, ticks, pages = [], 0, 0, 0
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()  # from the third, as proc(5) counts them
            if int(fields[2]) == group:
                pids.append(int(pid))
                ticks += sum(map(int, fields[11:15]))
                threads += int(fields[17])
                pages += int(fields[21])
    return Usage(pids, threads, ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE"))


def end(group: int) -> tuple[int, float]:
    """Gives its leader's exit code, and the CPU time of all."""
    for kill in (os.kill, os.killpg):  # the leader may not have made its group yet
        with suppress(ProcessLookupError, PermissionError):
            kill(group, signal.SIGKILL)
    _, status, used = os.wait4(group, 0)
    seconds = used.ru_utime + used.ru_stime
    with suppress(ChildProcessError):
        while True:
            used = os.wait4(-group, 0)[2]
            seconds += used.ru_utime + used.ru_stime
    return os.waitstatus_to_exitcode(status), seconds
