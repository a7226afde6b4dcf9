"""Time `keyvet grade` beside `verifyproblem -p submissions` on a folder of problem packages, with empty caches.

verifyproblem runs the submissions with no sandbox.
"""

import argparse
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from memory import measure

# What verifyproblem prints for a submission that got the verdict of its folder, and for one that did not.
CONFIRMED, DENIED = re.compile(r"^ +\S+ .*\bOK: ", re.MULTILINE), re.compile(r"^ERROR .* got ", re.MULTILINE)


def children_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def time_keyvet(packages: list[Path], jobs: int, scratch: Path) -> float:
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    for package in packages:
        shutil.copytree(package, scratch / "packages" / package.name)
    command = [sys.executable, "-m", "keyvet", "grade", str(scratch / "packages"), "--out", str(scratch / "out")]
    before = children_cpu_seconds()
    usage = measure([*command, "--jobs", str(jobs)], sample_seconds=2)
    labels = json.loads((scratch / "out/summary.json").read_text())["labels"]
    print(
        f"keyvet: {usage.seconds:.1f} s, {children_cpu_seconds() - before:.1f} s of CPU, "
        f"{usage.own_peak:.0f} MB in its own processes; "
        f"{labels['agree']} labels confirmed, and {len(labels['differ'])} not: {labels['differ']}"
    )
    return usage.seconds


def time_verifyproblem(program: str, packages: list[Path], jobs: int, scratch: Path) -> float:
    copies = []
    for number, package in enumerate(packages):  # it takes only letters and digits in a package's name
        copies.append(shutil.copytree(package, scratch / f"p{number}{re.sub('[^a-z0-9]', '', package.name.lower())}"))
    before, started = children_cpu_seconds(), time.perf_counter()
    command = [program, *map(str, copies), "-p", "submissions", "-j", str(jobs)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False).stdout
    seconds = time.perf_counter() - started
    print(
        f"verifyproblem: {seconds:.1f} s, {children_cpu_seconds() - before:.1f} s of CPU; "
        f"{len(CONFIRMED.findall(printed))} labels confirmed, and {len(DENIED.findall(printed))} not"
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of packages")
    parser.add_argument("--match", default="*", help="a pattern for the names of the packages to use")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--verifyproblem", default="verifyproblem", help="that program, if it is not on PATH")
    given = parser.parse_args()
    packages = sorted(path.parent for path in given.folder.glob(f"{given.match}/problem.yaml"))
    if not packages:
        sys.exit(f"{given.folder} has no such package")
    with tempfile.TemporaryDirectory() as scratch:
        ours = time_keyvet(packages, given.jobs, Path(scratch))
        theirs = time_verifyproblem(given.verifyproblem, packages, given.jobs, Path(scratch))
    print(f"On {len(packages)} packages, keyvet is {theirs / ours:.2f} times as fast.")


if __name__ == "__main__":
    main()
