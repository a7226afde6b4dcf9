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

    `line` is the last line of the `file` of tests in its traceback. It `is_check` if it came from an assertion, and
    `through_source` if the traceback passes through the source. `importing` is another file that was being imported.
    """

    error: str
    text: str
    is_check: bool = True
    file: str = ""
    line: int = 0
    raised_at: tuple[str, int] | None = None
    through_source: bool = False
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
    # Only from a watched run. `statement` and the keys of `values` are sites; `call` is the last to the source.
    statement: str | None = None
    values: dict[str, ShownValue] = {}
    variables: dict[str, ShownValue] = {}
    call: str | None = None
    returned: ShownValue | None = None


class TestRun(Struct, frozen=True):
    """One run of one test.

    `line` is the first line of its function, or 0 if that is not in its `file`. `definition` has the function's own
    file, first line and name. `denial` says what the sandbox denied it, and `denied_variables` names each variable.
    """

    id: str
    outcome: TestOutcome
    file: str = ""
    line: int = 0
    definition: tuple[str, int, str] | None = None
    arguments: list[str] = []
    is_unittest: bool = False
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0
    failures: list[Failure] = []
    fixtures: list[str] = []
    denial: str | None = None
    denied_variables: list[str] = []
    writes_in_project: bool = False
    starts_a_process: bool = False
    # Only from a watched run: the first lines of the module's functions that ran, and sites that had an object.
    parameters: dict[str, ShownValue] = {}
    entered: list[int] = []
    calls_source: bool = False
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
    `caller` is the project's file that was nearest to it.
    """

    owner: str
    kind: str
    what: str
    file: str
    line: int
    caller: str


class SharedFixture(Struct, frozen=True):
    """A fixture that several tests use. It `lasts` if it is set up once for the whole session."""

    cpu_seconds: float
    lasts: bool
    first_test: str


class ImportReport(Struct, frozen=True):
    """What a run imported, how many `tests` it found, and in which `collected` files.

    `files` has the module's name for each of the project's files that it imported, and `libraries` names the other
    modules. `copies` has the files from elsewhere that it imported under the project's names. `patterns` are the
    regular expressions that it compiled, with their flags.
    """

    tests: int = 0
    ids: list[str] = []
    collected: list[str] = []
    files: dict[str, str] = {}
    libraries: list[str] = []
    patterns: list[tuple[str, int]] = []
    copies: dict[str, str] = {}
    why_skipped: str = ""
    shared_fixtures: dict[str, SharedFixture] = {}


class Hits(Struct, frozen=True):
    """The statements that a test, a shared fixture or the collection ran, as `guest/coverage.py` packs them."""

    owner: str
    is_in_call: bool
    slots: str


class ParseFailure(Struct, frozen=True):
    """A syntax error that the project's Python found in the tests or the module."""

    path: str
    line: int
    text: str


class RunReport(Struct, frozen=True):
    """One run of pytest. `tests` are by id and in order, and the first stands for their collection."""

    tests: dict[str, TestRun]
    imports: ImportReport
    unparsed: ParseFailure | None
    printed: str
    hits: list[Hits]

    @property
    def is_collected(self) -> bool:
        """Whether every file was imported and its tests were collected."""
        return COLLECTION in self.tests and self.tests[COLLECTION].outcome is TestOutcome.PASSED

    @property
    def own_tests(self) -> list[TestRun]:
        """The tests, without the entry for the import."""
        return [test for test in self.tests.values() if test.id != COLLECTION]

    @property
    def files_with_tests(self) -> set[Path]:
        """The collected files, but for those that only have the name of one."""
        failures = (failure.file for test in self.tests.values() for failure in test.failures)
        return set(map(Path, {*(test.file for test in self.own_tests), *failures}.intersection(self.imports.collected)))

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

    Revisions of one file have the same `path`. It is None if the tests reach no source, and then so is the `text`.
    """

    name: str
    path: Path | None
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
