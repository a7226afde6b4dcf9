"""Time a command and watch the memory of its processes. Linux only."""

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SAMPLE_SECONDS = 0.5


class Usage(NamedTuple):
    """Wall seconds, then peak megabytes: of all its processes, of those outside the sandbox, and of the first."""

    seconds: float
    peak: float
    own_peak: float
    main_peak: float


def family_of(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for children in list(Path(f"/proc/{pid}/task").glob("*/children")):
            for child in children.read_text().split():
                yield from family_of(int(child))


def megabytes_of(pid: int) -> float:
    """A page that several processes share is divided among them, so the sum counts it once."""
    return _number_in(f"/proc/{pid}/smaps_rollup", "Pss:") / 1024


def most_megabytes_of(pid: int) -> float:
    """The kernel's own high-water mark, which a peak between two samples cannot escape."""
    return _number_in(f"/proc/{pid}/status", "VmHWM:") / 1024


def is_locked_down(pid: int) -> bool:
    """It has a seccomp filter that this process lacks."""
    theirs, ours = (_number_in(f"/proc/{of}/status", "Seccomp_filters:") for of in (pid, "self"))
    return theirs > ours or not Path(f"/proc/{pid}").exists()


def measure(command: list[str], sample_seconds: float = SAMPLE_SECONDS, cwd: str | None = None) -> Usage:
    started, peak, own_peak, main_peak = time.perf_counter(), 0.0, 0.0, 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=cwd) as process:
        while process.returncode is None:
            sizes = {pid: megabytes_of(pid) for pid in family_of(process.pid)}
            peak = max(peak, sum(sizes.values()))
            own_peak = max(own_peak, sum(size for pid, size in sizes.items() if not is_locked_down(pid)))
            main_peak = max(main_peak, most_megabytes_of(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(sample_seconds)
    if process.returncode:
        sys.exit(f"{shlex.join(command)} exited with {process.returncode}")
    return Usage(time.perf_counter() - started, peak, own_peak, main_peak)


def _number_in(path: str, name: str) -> int:
    """0 if the process has ended."""
    with suppress(OSError):
        return next((int(line.split()[1]) for line in Path(path).read_text().splitlines() if line.startswith(name)), 0)
    return 0
