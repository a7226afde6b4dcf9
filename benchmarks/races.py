"""Time `keyvet grade` beside another grader on the same work, and list the verdicts on which they differ."""

import ast
import resource
import shlex
import subprocess
import sys
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from workload import HUMANEVAL, HUMANEVAL_PLUS, PLAIN_VERDICTS, PROGRAMS, SUITES, TASKS, Row, Workload, rows_in

# A suite and a program.
Pair = tuple[str, str]


class Timing(NamedTuple):
    wall_seconds: float
    cpu_seconds: float


def against_plain(work: Workload) -> None:
    """Model-written suites, beside plain.py. Programs that never end are left out: they would time the limit."""
    endless = {name for row in rows_in(work.data / PLAIN_VERDICTS) for name in row["timeout"]}
    programs = work.write("programs", (row for row in work.rows(PROGRAMS) if row["program_id"] not in endless))
    tasks, suites = work.write("tasks", work.rows(TASKS)), work.write("suites", work.rows(SUITES))
    out = work.folder / "theirs.jsonl"
    ours = work.keyvet("grade", tasks, "--suites", suites, "--programs", programs)
    graded = _race(work, ours, "plain.py", work.plain_python(suites, programs, out))
    passed = {(row["suite_id"], name) for row in rows_in(out) for name in row["passed"]}
    # plain.py passes a suite whose tests it never calls, so only those with a bare assertion and no function compare.
    flat = {row["suite_id"] for row in rows_in(suites) if _is_flat(row["test"])}
    _compare(graded, "plain.py", {pair: pair in passed for pair in graded if pair[0] in flat})


def against_human_eval(work: Workload) -> None:
    """HumanEval's own tests, beside the human-eval package."""
    _against_package(work, HUMANEVAL, "human-eval", "with_human_eval.py")


def against_evalplus(work: Workload) -> None:
    """The HumanEval+ inputs, beside EvalPlus. Each works out the expected values from the reference, on the clock."""
    graded = _against_package(work, HUMANEVAL_PLUS, "EvalPlus", "with_evalplus.py")
    labels = {(row["task_id"], row["program_id"]): row["label"] == "correct" for row in work.rows(PROGRAMS)}
    _compare(graded, "the labels", labels)


def _against_package(work: Workload, data: str, name: str, script: str) -> dict[Pair, Row]:
    tasks, programs = work.write("tasks", work.rows(data)), work.write("programs", work.rows(PROGRAMS))
    out = work.folder / "theirs.jsonl"
    ours = work.keyvet("grade", tasks, "--programs", programs)
    graded = _race(work, ours, name, work.rival(script, tasks, programs, out))
    graded = {(row["task_id"], row["program_id"]): row for row in graded.values()}
    _compare(graded, name, {(row["task_id"], row["program_id"]): row["passed"] for row in rows_in(out)})
    return graded


def _race(work: Workload, ours: list[str], name: str, theirs: list[str]) -> dict[Pair, Row]:
    """Gives keyvet's verdicts."""
    timings = {name: _timed(theirs, work.folder), "keyvet": _timed(ours, work.folder)}
    for who, (wall, cpu) in timings.items():
        print(f"{who:12}{wall:8.1f} s{cpu:8.1f} s of CPU")
    by_wall, by_cpu = (slow / fast for slow, fast in zip(*timings.values(), strict=True))
    print(f"keyvet is {by_wall:.2f} times as fast ({by_cpu:.2f} by CPU time)")
    return {(row["suite_id"], row["program_id"]): row for row in rows_in(work.folder / "grade" / "verdicts.jsonl")}


def _timed(command: list[str], folder: Path) -> Timing:
    """The CPU time is that of every descendant that its parent waited for."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{done.stderr.decode(errors='replace')[-2000:]}\n{shlex.join(command)} exited with {done.returncode}")
    return Timing(seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def _compare(graded: Mapping[Pair, Row], name: str, passes: Mapping[Pair, bool]) -> None:
    """The others cannot say "no verdict", so that agrees with their "fail"."""
    differing = [pair for pair, passed in passes.items() if (graded[pair]["verdict"] == "pass") != passed]
    print(f"{len(differing):,} of {len(passes):,} verdicts differ from {name}")
    for pair in differing:
        row = graded[pair]
        words = ", ".join(filter(None, (row["verdict"], row["reason"], row["detail"])))
        print(f"  {pair[1]} on {pair[0]}: keyvet says {ascii(words)[1:-1]:.100}")


def _is_flat(test: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            kinds = set(map(type, ast.parse(test).body))
    except SyntaxError:
        return False
    return ast.Assert in kinds and kinds.isdisjoint({ast.FunctionDef, ast.ClassDef})
