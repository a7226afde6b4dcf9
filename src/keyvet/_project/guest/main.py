"""Take one job on standard input, and print its events as JSON lines. Only forks run the project's code."""

from __future__ import annotations

import json
import os
import sys

from .calls import record_calls
from .catching import Catching
from .forks import Channel
from .hunting import Hunt
from .job import Job
from .probing import TellingApart, probe_all
from .running import run_all
from .standins import StandIns, compiled, reach_children


def main() -> None:
    job, host = Job(**json.load(sys.stdin)), Channel(os.dup(1))
    with open(os.devnull, "r+b") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(nothing.fileno(), 1)  # pytest's own errors go to standard error
    sys.path[:] = filter(None, sys.path)
    os.chdir(job.folder)
    reach_children()
    standins = StandIns()
    for path, text in ((job.module, job.module_text), (job.tests, job.tests_text)):
        try:
            standins.codes[path] = compiled(text, path)
        except (SyntaxError, ValueError) as error:
            line, words = getattr(error, "lineno", 1), getattr(error, "msg", str(error))
            host.send({"event": "unparsed", "path": path, "line": line or 1, "text": words})
            return
    standins.share(job.module, job.module_text)
    if job.task == "run":
        run_all(job, standins, host)
    elif job.task == "record":
        record_calls(job, host)
    elif job.task == "probe":
        probe_all(job, host)
    else:
        Hunt(job, standins, host, Catching(job, standins) if job.task == "catch" else TellingApart(job)).run()
    host.send({"event": "end"})
