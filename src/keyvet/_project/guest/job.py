"""The job that the host gives the guest, and the names and paths that both of them use."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

# The id under which the import of the file of tests is reported, as if it were a test.
COLLECTION = "<import>"

# The tasks that a job can have.
RUN_TESTS = "run"
RECORD_CALLS = "record"
EVALUATE_CANDIDATES = "evaluate"
CATCH_MUTANTS = "catch"
COMPARE_MUTANTS = "compare"

# Importing a project can take far longer than any of its tests.
COLLECTING_FACTOR = 6
# The folder that holds this package, and that the host can read.
WORK = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_STANDARD = os.path.dirname(os.__file__)


class Job(NamedTuple):
    """The work for one guest process.

    `tests` and `module` are real paths, and their texts stand in for those files. The project's own files are under
    `root`, and pytest starts in `folder`. The limits are for one test. `details` depend on the task.
    """

    task: str
    root: str
    folder: str
    tests: str
    tests_text: str
    module: str
    module_text: str
    module_names: list[str]
    seed: int
    cpu_seconds: float
    wall_seconds: float
    # Tests that must not be run, since they do not come to an end.
    endless: list[str]
    details: dict[str, Any]

    @property
    def collection_limits(self) -> tuple[float, float]:
        return COLLECTING_FACTOR * self.cpu_seconds, COLLECTING_FACTOR * self.wall_seconds


def function_of(test_id: str) -> str:
    """A test's id without its parameters."""
    return test_id.partition("[")[0]


def is_standard(path: str) -> bool:
    """Whether a path is in the standard library."""
    return path.startswith((_STANDARD, "<frozen")) and not is_installed(path)


def is_installed(path: str) -> bool:
    """Whether a path is in an installed package."""
    return "/site-packages" in path or "/dist-packages" in path
