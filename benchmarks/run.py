"""Run keyvet's benchmarks. README.md, beside this file, says what each one measures."""

import argparse
import io
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import grader
import scale
import soak
from commands import time_commands
from races import against_evalplus, against_human_eval, against_plain
from workload import Workload


class Benchmark(NamedTuple):
    run: Callable[[Workload], object]
    needs_plain: bool = False
    needs_module: str = ""


BENCHMARKS = {
    "plain": Benchmark(against_plain, needs_plain=True),
    "human-eval": Benchmark(against_human_eval, needs_module="human_eval"),
    "evalplus": Benchmark(against_evalplus, needs_module="evalplus"),
    "commands": Benchmark(time_commands, needs_plain=True),
    "grader": Benchmark(lambda work: grader.main([str(work.data), "--batches", str(grader.BATCHES // work.every)])),
    "soak": Benchmark(lambda work: soak.main(["--gradings", str(soak.GRADINGS // work.every)])),
    "scale": Benchmark(
        lambda work: scale.main([str(work.data / "humaneval"), "--without-endless", "--every", str(work.every)])
    ),
}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Whatever is missing is reported before anything runs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds humaneval/ and native/")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--plain", type=Path, help="the path of plain.py")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth task, for a quick look")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="workers, for each grader")
    parser.add_argument("--cpu-seconds", type=float, default=1.0, help="the time limit, for each grader")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the inputs and results")
    given = parser.parse_intermixed_args(argv)
    given.names = list(dict.fromkeys(given.names or BENCHMARKS))
    if min(given.every, given.jobs, given.cpu_seconds) <= 0:
        parser.error("--every, --jobs and --cpu-seconds must be above 0")
    if given.out and given.out.exists():
        parser.error(f"{given.out} exists, and stored work would be reused")
    for name in given.names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
        if BENCHMARKS[name].needs_plain and not (given.plain and given.plain.is_file()):
            parser.error(f"{name} needs --plain, with the path of plain.py")
        if (module := BENCHMARKS[name].needs_module) and not find_spec(module):
            parser.error(f"{name} needs: pip install -r {Path(__file__).with_name('requirements.txt')}")
    return given


def main(argv: Sequence[str] | None = None) -> None:
    given = parse(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    plain = given.plain and given.plain.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.names:
            print(f"== {name}")
            folder = Path(given.out or scratch, name).resolve()
            try:
                folder.mkdir(parents=True)
                BENCHMARKS[name].run(Workload(given.data, given.every, given.jobs, given.cpu_seconds, plain, folder))
            except OSError as error:
                print(error, file=sys.stderr)
                sys.exit(2)


if __name__ == "__main__":
    main()
