"""The typed reports of a run of a project's tests, which are built from the guest's events."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from keyvet._project.guest.job import COLLECTION


class TestOutcome(StrEnum):
    """How a test ended."""

    PASSED = "passed"
    FAILED = "failed"
    # Also a test that is expected to fail.
    SKIPPED = "skipped"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    NOT_STARTED = "not_started"


class ShownValue(Struct, frozen=True):
    """A value from the sandbox as text: its literal if it has one, and otherwise its `repr`."""

    text: str
    is_literal: bool


class Failure(Struct, frozen=True):
    """An exception that failed a test.

    `line` is the last line of the file of tests in its traceback. It `is_check` if it came from an assertion, and
    `through_module` if the traceback passes through the module. `importing` is another file that was being imported.
    """

    error: str
    text: str
    is_check: bool = True
    line: int = 0
    raised_at: tuple[str, int] | None = None
    through_module: bool = False
    importing: str | None = None
    # What the test could not get. `missing_name` is dotted, and was to come from the file `missing_from`.
    missing_module: str | None = None
    missing_name: str | None = None
    missing_from: str | None = None
    missing_distribution: str | None = None
    missing_fixture: str | None = None
    missing_file: str | None = None
    missing_variable: str | None = None
    refused: str | None = None
    # A line in which another program says that it was refused.
    printed_refusal: str | None = None
    # Only from a watched run. `statement` and the keys of `values` are sites; `call` is the last to the module.
    statement: str | None = None
    values: dict[str, ShownValue] = {}
    variables: dict[str, ShownValue] = {}
    call: str | None = None
    returned: ShownValue | None = None


class TestRun(Struct, frozen=True):
    """One run of one test.

    `line` is the first line of its function, or 0 if that is in another file. `denial` says what the sandbox denied it.
    """

    id: str
    outcome: TestOutcome
    line: int = 0
    is_unittest: bool = False
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0
    failures: list[Failure] = []
    fixtures: list[str] = []
    denial: str | None = None
    # Only from a watched run: the first lines of the module's functions that ran, and sites that had an object.
    parameters: dict[str, ShownValue] = {}
    entered: list[int] = []
    not_plain: list[str] = []

    @property
    def has_failed(self) -> bool:
        return self.outcome not in (TestOutcome.PASSED, TestOutcome.SKIPPED)

    @property
    def was_stopped(self) -> bool:
        """Whether it timed out or ended its process."""
        return self.outcome in (TestOutcome.TIMEOUT, TestOutcome.CRASHED)

    @property
    def failing_line(self) -> int:
        """The line of the file of tests at which it first failed, or 0."""
        return next((failure.line for failure in self.failures if failure.line), 0)


class AccessAttempt(Struct, frozen=True):
    """A test's attempt to use a file, a variable, a program or the network.

    `owner` is the test's id, or a shared fixture's name. `file` and `line` are of an import that was under way.
    """

    owner: str
    kind: str
    what: str
    file: str
    line: int


class ImportReport(Struct, frozen=True):
    """What a run imported, and how many `tests` it collected.

    `files` are the project's files that it imported. `copy` is another file that it imported under the module's name.
    """

    tests: int = 0
    has_module: bool = False
    copy: str | None = None
    is_used_by_pytest: bool = False
    files: list[str] = []
    why_skipped: str = ""


class ParseFailure(Struct, frozen=True):
    """A syntax error that the project's Python found in the tests or the module."""

    path: str
    line: int
    text: str


class RunReport(Struct, frozen=True):
    """One run of the whole file. `tests` are by id and in order, and the first is the import of the file itself."""

    tests: dict[str, TestRun]
    imports: ImportReport
    unparsed: ParseFailure | None
    printed: str

    @property
    def is_collected(self) -> bool:
        """Whether the file was imported and its tests were collected."""
        return COLLECTION in self.tests and self.tests[COLLECTION].outcome is TestOutcome.PASSED

    @property
    def own_tests(self) -> list[TestRun]:
        """The tests, without the entry for the import."""
        return [test for test in self.tests.values() if test.id != COLLECTION]

    @property
    def is_all_skipped(self) -> bool:
        return {test.outcome for test in self.own_tests} == {TestOutcome.SKIPPED}


def failed_tests(reports: Iterable[RunReport]) -> set[str]:
    """The ids of the tests that failed in any of the runs."""
    return {test.id for report in reports for test in report.tests.values() if test.has_failed}


class CallOutcome(Struct, frozen=True):
    """What a candidate case gave: the literal `text` of its result, or the name of the exception that it `raises`.

    `view` is a function, such as `list`, that the result is passed through first. `lines` are those that ran.
    """

    unfit: bool = False
    view: str = ""
    text: str | None = None
    raises: str | None = None
    lines: list[int] = []


@dataclass
class ReferenceRuns:
    """One reference and its runs: a plain one under each hash seed, and a watched one if there was anything to explain.

    Revisions of one file have the same `path`.
    """

    name: str
    path: Path
    text: str
    plain: list[RunReport]
    watched: RunReport | None = None

    def runs_of(self, test_id: str) -> list[TestRun]:
        return [report.tests[test_id] for report in self.plain if test_id in report.tests]

    def explained(self, test_id: str) -> TestRun:
        """The run that best explains a failure: the watched one, unless being watched kept the test from failing."""
        if self.watched and test_id in self.watched.tests and self.watched.tests[test_id].failures:
            return self.watched.tests[test_id]
        return next(run for run in self.runs_of(test_id) if run.has_failed)
