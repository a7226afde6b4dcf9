"""Try keyvet on a project of your choice: its past fixes beside plain pytest, and its mutants beside other tools'.

PROJECT is a git repository whose tests pass with PYTHON. To be compared, mutmut and irradiate must be installed there.
Everything runs in clones of it, and all but keyvet run its code unconfined.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from keyvet._project.guest.job import is_for_testing

MAX_SECONDS = 1800
# mutmut numbers the mutants of each function from 1, so a sample by last digit takes low and high ones by turns.
_DIGITS = "3816059274"
# Given a sample, mutmut would first run its tests in the order of a set, and stop if that made one fail.
_MUTMUT = "import mutmut.__main__ as main; main.tests_for_mutant_names = lambda names: set(); main.cli()"
_OUTCOME = re.compile(r"^(PASSED|ERROR|XFAIL|XPASS) (\S.*?::.*?)(?: - .*)?$", re.MULTILINE)


class Clone:
    """A clone at one commit, with a cache of its own."""

    def __init__(self, given: argparse.Namespace, folder: Path) -> None:
        self.root = folder / "project"
        self._given = given
        source = str(self.root / "src") if (given.project / "src").is_dir() else str(self.root)
        path = f"{given.python.parent}{os.pathsep}{os.environ['PATH']}"
        self._environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "PYTHONPATH": source, "PATH": path}

    def run(self, *command: object) -> tuple[str, float]:
        """What a command prints, and its wall time."""
        start = time.monotonic()
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.root,
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=MAX_SECONDS,
            check=False,
        )
        return done.stdout or done.stderr, time.monotonic() - start

    def audit(self, *arguments: object) -> tuple[dict[str, Any], float]:
        flags = [f"--pytest-arg={each}" for each in self._given.pytest_args]
        printed, seconds = self.run(
            sys.executable, "-m", "keyvet", "audit", *arguments, "--python", self._given.python, "--json", *flags
        )
        if not printed.startswith("{"):
            sys.exit(printed)
        return json.loads(printed), seconds

    def plain_outcomes(self) -> tuple[dict[str, str], float]:
        """The tests that do not fail under an ordinary pytest."""
        flags = ["-rpxXE", "--tb=no", "--color=no", "--continue-on-collection-errors", "-p", "no:cacheprovider", "-vv"]
        printed, seconds = self.run(self._given.python, "-B", "-m", "pytest", *flags, *self._given.pytest_args)
        # A test that fails in its teardown is listed twice, and its error comes last.
        outcomes = {test: outcome for outcome, test in _OUTCOME.findall(printed)}
        return {test: outcome for test, outcome in outcomes.items() if outcome != "ERROR"}, seconds


@contextmanager
def clone_at(given: argparse.Namespace, commit: str) -> Iterator[Clone]:
    with tempfile.TemporaryDirectory() as folder:
        clone = Clone(given, Path(folder))
        subprocess.run(["git", "clone", "--quiet", given.project, clone.root], check=True, capture_output=True)
        clone.run("git", "checkout", "--quiet", commit)
        yield clone


def compare_fix(given: argparse.Namespace, commit: str) -> None:
    """Audit one commit as a pull request, twice. Then run its tests plainly, on its source and on its parent's."""
    with clone_at(given, commit) as clone:
        summary, seconds = clone.audit("--since", "HEAD~1")
        _, again = clone.audit("--since", "HEAD~1")
        after, suite_seconds = clone.plain_outcomes()
        changed, _ = clone.run("git", "diff", "--name-only", "--no-renames", "HEAD~1")
        sources = [name for name in changed.splitlines() if not is_for_testing(name) and name != "pyproject.toml"]
        clone.run("git", "restore", "--source=HEAD~1", "--", *sources)
        before, _ = clone.plain_outcomes()
    passing = {test for test, outcome in after.items() if outcome == "PASSED"}
    plain = {
        "FAIL_TO_PASS": passing - before.keys(),
        "PASS_TO_PASS": {each for each in passing if before.get(each) == "PASSED"},
    }
    differing = sorted(test for name, tests in plain.items() for test in tests.symmetric_difference(summary[name]))
    mutants = summary["mutants"]
    print(
        f"{commit}: {len(summary['FAIL_TO_PASS'])} fail to pass, {len(summary['PASS_TO_PASS'])} pass to pass, "
        f"{len(differing)} differ from pytest {differing[:3]}; {len(mutants['missed'])} of {mutants['tried']} mutants "
        f"missed, {sum(bool(each['call']) for each in mutants['missed'])} with a call; "
        f"findings {[each['kind'] for each in summary['findings']]}; "
        f"{seconds:.1f} s, again {again:.1f} s, pytest {suite_seconds:.1f} s",
        flush=True,
    )


def time_keyvet(given: argparse.Namespace, clone: Clone) -> tuple[int, float]:
    summary, seconds = clone.audit(
        *given.source, *(["--max-mutants", 10**6] if given.all else []), "--jobs", given.jobs
    )
    return summary["mutants"]["caught"]["n"], seconds


def time_mutmut(given: argparse.Namespace, clone: Clone) -> tuple[int, float]:
    package = given.source[0].partition("/")[0]
    settings = {
        "source_paths": [package],
        "only_mutate": [f"{each}/*" if (clone.root / each).is_dir() else each for each in given.source],
        "do_not_mutate": ["*/migrations/*"],
        "pytest_add_cli_args": given.pytest_args,
        "also_copy": [each.name for each in clone.root.iterdir() if each.name not in (package, ".git")],
    }
    with open(clone.root / "pyproject.toml", "a", encoding="utf-8") as file:
        file.write("\n[tool.mutmut]\n" + "".join(f"{name} = {json.dumps(each)}\n" for name, each in settings.items()))
    names = [f"*__mutmut_*{digit}" for digit in _DIGITS[: given.tenths]] if given.tenths < len(_DIGITS) else []
    printed, seconds = clone.run(given.python, "-c", _MUTMUT, "run", "--max-children", given.jobs, *names)
    done = re.findall(r"(\d+)/\d+ +🎉", printed)
    if not done:
        print(printed[-1500:])
    return int(done[-1]) if done else 0, seconds


def time_irradiate(given: argparse.Namespace, clone: Clone) -> tuple[int, float]:
    """It is given the whole package, which it needs to name the modules, and its slow second phase is turned off."""
    package = Path(*Path(given.source[0]).parts[: 2 if given.source[0].startswith("src/") else 1])
    files = (file.relative_to(clone.root) for file in (clone.root / package).rglob("*.py"))
    flags = [f"--ignore={file}" for file in files if not any(map(file.is_relative_to, given.source))]
    flags += ["--no-source-patch", *(f"--pytest-args={each}" for each in given.pytest_args)]
    flags += [f"--sample={given.tenths / len(_DIGITS)}"] if given.tenths < len(_DIGITS) else []
    report = clone.root / "irradiate.json"
    command = [given.python.with_name("irradiate"), "run", package, "--python", given.python, *flags]
    printed, seconds = clone.run(*command, "--workers", given.jobs, "--report", "json", "--output", report)
    if not report.exists():
        print(printed[-1500:])
        return 0, seconds
    statuses = [
        each["status"] for file in json.loads(report.read_bytes())["files"].values() for each in file["mutants"]
    ]
    return sum(status in ("Killed", "Survived", "Timeout", "NoCoverage") for status in statuses), seconds


TOOLS = {"keyvet": time_keyvet, "irradiate": time_irradiate, "mutmut": time_mutmut}


def compare_speed(given: argparse.Namespace) -> None:
    """Each tool starts from a new clone, and its whole run is timed. Each makes its own mutants."""
    rates = {}
    for name in given.tool or TOOLS:
        with clone_at(given, "HEAD") as clone:
            judged, seconds = TOOLS[name](given, clone)
        rates[name] = judged / seconds
        ratio = f"; keyvet is {rates['keyvet'] / rates[name]:.2f} times as fast" if "keyvet" in rates and judged else ""
        print(f"{name}: {judged} mutants in {seconds:.1f} s, {rates[name]:.1f} a second{ratio}", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=lambda text: Path(text).resolve(), metavar="PROJECT")
    parser.add_argument("python", type=lambda text: Path(text).absolute(), metavar="PYTHON")
    parser.add_argument("--fix", nargs="+", default=[], metavar="COMMIT", help="commits to audit as pull requests")
    parser.add_argument("--source", nargs="+", metavar="PATH", help="files or folders for the tools to mutate")
    parser.add_argument("--all", action="store_true", help="have keyvet try every mutant, and not its usual sample")
    parser.add_argument("--tenths", type=int, default=10, help="the share of their mutants that the other tools try")
    parser.add_argument("--tool", choices=TOOLS, action="append", help="by default, all of them")
    parser.add_argument("--pytest-args", type=shlex.split, default=[], help="as one text")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    given = parser.parse_args(argv)
    for commit in given.fix:
        compare_fix(given, commit)
    if given.source:
        compare_speed(given)


if __name__ == "__main__":
    main()
