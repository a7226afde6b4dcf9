"""The guest's entry point: read one job from standard input, and print its events as JSON lines.

Only forks of this process run the project's code.
"""

from __future__ import annotations

import json
import os
import sys

from .forks import Channel
from .job import CATCH_MUTANTS, COMPARE_MUTANTS, EVALUATE_CANDIDATES, RECORD_CALLS, REPLAY_TESTS, RUN_TESTS, Job
from .mutation.loop import MutantLoop
from .mutation.suite_check import SuiteCheck
from .new_cases.evaluation import CandidateCheck, evaluate_candidates
from .new_cases.recording import record_calls
from .new_cases.replay import replay_tests
from .overrides import SourceOverrides, patch_subprocess
from .running.tests import run_tests


def main() -> None:
    job = Job(**json.load(sys.stdin))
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
    if job.task == RUN_TESTS:
        run_tests(job, overrides, host)
    elif job.task == RECORD_CALLS:
        record_calls(job, host)
    elif job.task == EVALUATE_CANDIDATES:
        evaluate_candidates(job, host)
    elif job.task == CATCH_MUTANTS:
        MutantLoop(job, overrides, host, SuiteCheck(job)).run()
    elif job.task == COMPARE_MUTANTS:
        MutantLoop(job, overrides, host, CandidateCheck(job)).run()
    elif job.task == REPLAY_TESTS:
        replay_tests(job, overrides, host)
    host.send({"event": "end"})
