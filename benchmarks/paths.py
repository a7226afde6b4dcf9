"""Time each job through each interface, on a small input and on one ten times as large, beside another release.

The other release runs in the same way just afterwards, and its results are compared. One that has no server is timed
through its Grader instead. Problem packages and whole repositories are timed only beside their own smaller size.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from interfaces import INTERFACES, SUBJECT
from jobs import JOBS, TIMES, DataSet, Folder, Replies
from memory import measure

STARTS = 9
SAMPLE_SECONDS = 0.25
SIZES = {"small": 1, "large": TIMES}
_PROJECT = {
    "pyproject.toml": "",
    "sums.py": "def add(a, b):\n    return a + b\n",
    "test_sums.py": "from sums import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
}
_UNTIL_FIRST_PROCESS = """
import os, runpy, sys
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and os._exit(0))
runpy.run_module("keyvet", run_name="__main__")
"""


class Run(NamedTuple):
    """A run's time, the peak memory outside the sandbox, the size of its store of observations, and its results."""

    seconds: float
    megabytes: float
    stored_megabytes: float
    results: list[object]


def write_job(job: Replies | DataSet | Folder, folder: Path) -> None:
    if isinstance(job, Replies):
        inputs, rest = {"tasks": [{"task_id": "task", **job.task}]}, {"replies": job.replies}
    else:
        inputs = job.inputs if isinstance(job, DataSet) else {}
        rest = {"command": job.command, "inputs": list(inputs)}
    for name, text in job.files.items() if isinstance(job, Folder) else ():
        (folder / SUBJECT / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / SUBJECT / name).write_text(text, encoding="utf-8")
    for name, rows in inputs.items():
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    (folder / "job.json").write_text(json.dumps(rest), encoding="utf-8")


def run(python: Path, interface: str, job: Path) -> Run:
    with tempfile.TemporaryDirectory(dir=job) as folder:
        script = Path(__file__).resolve().with_name("interfaces.py")
        with_own_cache = ["env", f"XDG_CACHE_HOME={folder}/cache", f"VIRTUAL_ENV={sys.prefix}"]
        usage = measure([*with_own_cache, str(python), str(script), interface, str(job)], SAMPLE_SECONDS, folder)
        seconds, results = json.loads(Path(folder, "timed.json").read_bytes())
        stored = sum(path.stat().st_size for path in Path(folder).glob("out/observations.sqlite*"))
    return Run(seconds, usage.own_peak, stored / 2**20, results)


def time_job(name: str, given: argparse.Namespace) -> None:
    smaller: dict[str, Run] = {}
    for size in given.size or SIZES:
        job = JOBS[name](given.data, SIZES[size], random.Random(given.seed))
        fitting = ("Grader", "server") if isinstance(job, Replies) else ("command", "Python")
        with tempfile.TemporaryDirectory() as scratch:
            write_job(job, Path(scratch))
            for interface in (each for each in fitting if each in (given.through or fitting)):
                ours = run(Path(sys.executable), interface, Path(scratch))
                words = [f"{name:10} {size:5} {interface:7} {_figures(ours, job)}"]
                if first := smaller.get(interface):
                    words.append(
                        f"{ours.seconds / first.seconds:.1f} and {ours.megabytes / first.megabytes:.1f} of small"
                    )
                smaller[interface] = ours
                if given.beside and not isinstance(job, Folder):
                    theirs = run(given.beside, _nearest(given.beside, interface), Path(scratch))
                    differing = sum(one != other for one, other in zip(ours.results, theirs.results, strict=True))
                    words.append(f"beside {_figures(theirs, job)}: {theirs.seconds / ours.seconds:.2f} times as fast")
                    words.append(f"{differing} of {len(ours.results):,} results differ")
                print("; ".join(words), flush=True)


def _nearest(python: Path, interface: str) -> str:
    serving = [python, "-m", "keyvet", "serve", "--help"]
    if interface == "server" and subprocess.run(serving, capture_output=True, check=False).returncode:
        return "Grader"
    return interface


def _figures(run: Run, job: Replies | DataSet | Folder) -> str:
    if isinstance(job, Replies):
        return f"{1000 * run.seconds / len(job.replies):.1f} ms a reply, {run.megabytes:.0f} MB"
    return f"{run.seconds:.1f} s, {run.megabytes:.0f} MB, {run.stored_megabytes:.1f} MB stored"


def time_start(given: argparse.Namespace) -> None:
    """The help, and the pre-commit hook on one test that has changed each time. Each figure is a median.

    The hook's time before any work ends as it starts its first process, to try the sandbox or to find the interpreter.
    """
    hook = ["audit", "--check", "--max-mutants", "0", "test_sums.py", "--python", sys.executable]
    commands = {
        "--help": ["-m", "keyvet", "--help"],
        "before work": ["-c", _UNTIL_FIRST_PROCESS, *hook],
        "hook": ["-m", "keyvet", *hook],
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in _PROJECT.items():
            Path(folder, name).write_text(text)
        for name, arguments in commands.items():
            pythons = [Path(sys.executable), *filter(None, [given.beside])]
            rounds = [[_seconds_of(python, arguments, folder) for python in pythons] for _ in range(STARTS)]
            ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
            beside = "".join(f"; beside {each:.2f} s: {each / ours:.2f} times as fast" for each in theirs)
            print(f"start      {name:13} {ours:.2f} s{beside}", flush=True)


def _seconds_of(python: Path, arguments: list[str], folder: str) -> float:
    with open(Path(folder, "test_sums.py"), "a") as file:
        file.write("# changed\n")
    started = time.perf_counter()
    subprocess.run([python, *arguments], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def main(argv: Sequence[str] | None = None) -> None:
    names = ["start", *JOBS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds humaneval/ and native/")
    parser.add_argument("names", nargs="*", metavar="JOB", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--beside", type=lambda text: Path(text).absolute(), help="a Python with another release")
    parser.add_argument("--size", choices=SIZES, action="append", help="by default, both")
    parser.add_argument("--through", choices=INTERFACES, action="append", help="by default, all that fit the job")
    parser.add_argument("--seed", type=int, default=0, help="for the inputs that are made up")
    given = parser.parse_intermixed_args(argv)
    if unknown := set(given.names).difference(names):
        parser.error(f"there is no job {min(unknown)!r}; choose from {', '.join(names)}")
    for name in given.names or names:
        if name == "start":
            time_start(given)
        else:
            time_job(name, given)


if __name__ == "__main__":
    main()
