"""The guest's entry point: read one job from standard input, and print its events as JSON lines.

Only forks of this process run the project's code.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Callable

from .forks import Channel
from .job import CATCH_MUTANTS, COMPARE_MUTANTS, EVALUATE_CANDIDATES, RECORD_CALLS, REPLAY_TESTS, RUN_TESTS, Job
from .overrides import SourceOverrides, patch_subprocess


def main() -> None:
    job = Job(**json.load(sys.stdin))
    do_task = _import_task(job.task)
    host = Channel(os.dup(1))
    with open(os.devnull, "r+b") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(nothing.fileno(), 1)  # pytest's own errors go to standard error
    sys.path[:] = filter(None, sys.path)
    os.chdir(job.folder)
    patch_subprocess()
    moved = [job.original, job.visible] if job.original else []
    overrides = SourceOverrides(job.texts, job.details.get("slots", {}), job.task == CATCH_MUTANTS, moved)
    for path in job.texts:
        try:
            overrides.compiled(path)
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", None) or 1
            host.send({"event": "unparsed", "path": path, "line": line, "text": getattr(error, "msg", str(error))})
            return
    overrides.share()
    do_task(job, overrides, host)
    host.send({"event": "end"})


def _import_task(task: str) -> Callable[[Job, SourceOverrides, Channel], object]:
    """The function that does a task. Only its own modules are imported, since this Python may have to compile them."""
    if task == RUN_TESTS:
        from .running.tests import run_tests

        return run_tests
    if task == CATCH_MUTANTS:
        from .mutation.loop import MutantLoop
        from .mutation.suite_check import SuiteCheck

        return lambda job, overrides, host: MutantLoop(job, overrides, host, SuiteCheck(job)).run()
    from .mutation.loop import MutantLoop
    from .new_cases.evaluation import CandidateCheck, evaluate_candidates
    from .new_cases.recording import record_calls
    from .new_cases.replay import replay_tests

    tasks: dict[str, Callable[[Job, SourceOverrides, Channel], object]] = {
        RECORD_CALLS: lambda job, _, host: record_calls(job, host),
        EVALUATE_CANDIDATES: lambda job, _, host: evaluate_candidates(job, host),
        COMPARE_MUTANTS: lambda job, overrides, host: MutantLoop(job, overrides, host, CandidateCheck(job)).run(),
        REPLAY_TESTS: replay_tests,
    }
    return tasks[task]
