"""Time keyvet's commands on a corpus beside a baseline, in one run, and watch their memory. Linux only.

python benchmarks/corpus.py CORPUS --baseline "python plain.py {suites} {programs} --out {out}"
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

COMMANDS = ("grade", "audit", "harden")
SAMPLE_SECONDS = 0.5


def family_of(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for children in list(Path(f"/proc/{pid}/task").glob("*/children")):
            for child in children.read_text().split():
                yield from family_of(int(child))


def megabytes_of(pid: int) -> float:
    """A page that several processes share is divided among them, so the sum counts it once."""
    with suppress(OSError, StopIteration):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
    return 0.0


def measure(command: list[str]) -> tuple[float, float, float]:
    """Wall seconds; then the peak memory of all its processes, and of those that are not sandboxed children."""
    started, peak, own_peak = time.perf_counter(), 0.0, 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.returncode is None:
            sizes = {pid: megabytes_of(pid) for pid in family_of(process.pid)}
            peak = max(peak, sum(sizes.values()))
            own_peak = max(own_peak, sum(size for pid, size in sizes.items() if not is_locked_down(pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
    if process.returncode:
        sys.exit(f"{shlex.join(command)} exited with {process.returncode}")
    return time.perf_counter() - started, peak, own_peak


def is_locked_down(pid: int) -> bool:
    """It has a seccomp filter that this process lacks."""

    def filters(of: int | str) -> int:
        lines = Path(f"/proc/{of}/status").read_text().splitlines()
        return next((int(line.split()[1]) for line in lines if line.startswith("Seccomp_filters:")), 0)

    with suppress(OSError):
        return filters(pid) > filters("self")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a folder of tasks.jsonl.gz, suites.jsonl.gz and programs.jsonl.gz")
    parser.add_argument("--baseline", required=True, help="a command that grades {suites} on {programs} into {out}")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--out", type=Path, help="keep the results here; it should be new, or stored work is reused")
    given = parser.parse_args()
    tasks, suites, programs = (given.corpus / f"{name}.jsonl.gz" for name in ("tasks", "suites", "programs"))
    with tempfile.TemporaryDirectory() as scratch:
        names = {"suites": suites, "programs": programs, "out": Path(scratch, "baseline")}
        baseline, _, _ = measure([word.format(**names) for word in shlex.split(given.baseline)])
        print(f"baseline {baseline:6.1f} s", flush=True)
        for name in given.commands:
            inputs = [tasks, "--suites", suites, "--programs", programs, "--out", Path(given.out or scratch, name)]
            seconds, peak, own = measure([sys.executable, "-m", "keyvet", name, *map(str, inputs), "--json"])
            ratio = f"{seconds / baseline:.2f} of the baseline"
            print(f"{name:8} {seconds:6.1f} s, {ratio}; {peak:.0f} MB, {own:.0f} MB outside the sandbox", flush=True)


if __name__ == "__main__":
    main()
