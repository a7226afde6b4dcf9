"""Do once, before forking, what each mutant's fork would otherwise do for itself."""

from __future__ import annotations

import os
import re
import sys
import tempfile
import threading
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING

from ..job import Job
from ..overrides import SourceOverrides

if TYPE_CHECKING:
    from ..session import PytestSession


class _NeedsProject(BaseException):
    """Stops the import of a library that imports the project. It is not an Exception, so that nothing catches it."""


def import_libraries(job: Job, overrides: SourceOverrides) -> None:
    """Import the libraries that the tests will, but none that would import the project, and compile their patterns."""

    def refuse(path: str) -> None:
        if job.is_own(path):
            raise _NeedsProject

    on_load, overrides.on_load = overrides.on_load, refuse
    failed: set[str] = set()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in job.details["libraries"]:
            package = name.partition(".")[0]
            if name in sys.modules or package in failed or name.endswith("__main__"):
                continue
            try:
                __import__(name)
            except BaseException:
                failed.add(package)
        for text, flags in job.details["patterns"]:
            with suppress(re.error):
                re.compile(text, flags)
    overrides.on_load = on_load


def compile_project(job: Job, overrides: SourceOverrides) -> None:
    for path in job.details["imported"]:
        with suppress(OSError, SyntaxError, ValueError):
            overrides.compiled(path)


def set_up_fixtures(job: Job, session: PytestSession) -> bool:
    """Set up the slow fixtures of the whole session, such as a database in memory, and say whether to fork from here.

    That is sound only if all they made is in this process's memory, so that no fork can change it for the next.
    """
    before = _outside_memory()
    try:
        for fixture, test in job.details["slow_fixtures"]:
            session.set_up_early(fixture, test)
    except BaseException:
        return False
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return False
    return _outside_memory() == before


def _outside_memory() -> tuple[object, ...]:
    return threading.active_count(), sorted(os.listdir(tempfile.gettempdir())), len(os.listdir("/dev/fd"))
