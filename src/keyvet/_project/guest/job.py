"""The job that the host gives the guest, and the names and paths that both of them use."""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

# The id under which the collection of the tests is reported, as if it were a test.
COLLECTION = "<import>"

# The tasks that a job can have.
RUN_TESTS = "run"
RECORD_CALLS = "record"
EVALUATE_CANDIDATES = "evaluate"
CATCH_MUTANTS = "catch"
COMPARE_MUTANTS = "compare"
REPLAY_TESTS = "replay"

# Importing a project can take far longer than any of its tests.
COLLECTING_FACTOR = 12
# The folder that holds this package, and that the host can read.
WORK = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# The tests can write here too. It has the copy of a project whose tests write in it.
WRITABLE = os.path.dirname(WORK) + os.sep
_STANDARD = os.path.dirname(os.__file__)
_FOR_TESTING = re.compile(r"(^|/)((unit|integration)?tests?([_-][^/]*)?|[^/]*_tests?|testdata|conftest)(/|\.py$)")


class Job(NamedTuple):
    """The work for one guest process. All paths are real paths, and the limits are for one test.

    The project is under `root`, and the sandbox can read `visible`. pytest starts in `folder`, and is given the `paths`
    and the user's `arguments`. Of what it finds, only the `files` are collected and only the `tests` are run, unless
    those are None. The `texts` stand in for the files at their paths. `module` is the source file that the user named,
    if any. `details` depend on the task.
    """

    task: str
    root: str
    visible: str
    folder: str
    paths: list[str]
    arguments: list[str]
    files: list[str] | None
    tests: list[str] | None
    texts: dict[str, str]
    module: str
    packages: list[str]
    # If `visible` is a copy of the project with other versions of some files, the folder that it was copied from.
    original: str
    seed: int
    cpu_seconds: float
    wall_seconds: float
    # Tests that must not be run, since they do not come to an end.
    endless: list[str]
    details: dict[str, Any]

    @property
    def collection_limits(self) -> tuple[float, float]:
        return COLLECTING_FACTOR * self.cpu_seconds, COLLECTING_FACTOR * self.wall_seconds

    def is_own(self, path: str) -> bool:
        """Whether a file is the project's, be it source or a test."""
        is_inside = path.startswith(self.root + os.sep) and not path.startswith(WORK)
        return path == self.module or (is_inside and not is_installed(path) and not is_standard(path))

    def is_source(self, path: str) -> bool:
        """Whether a file is the project's, and is not for testing."""
        return path == self.module or (self.is_own(path) and not is_for_testing(path[len(self.root) :]))


def function_of(test_id: str) -> str:
    """A test's id without its parameters."""
    file, colons, name = test_id.partition("::")
    return file + colons + name.partition("[")[0]


def is_for_testing(path: str) -> bool:
    """Whether a path from the project's root is named as tests, their helpers and their data are."""
    return bool(_FOR_TESTING.search(path)) or "__snapshots__" in path


def is_standard(path: str) -> bool:
    """Whether a path is in the standard library."""
    return path.startswith((_STANDARD, "<frozen")) and not is_installed(path)


def is_installed(path: str) -> bool:
    """Whether a path is in an installed package."""
    return "/site-packages" in path or "/dist-packages" in path
