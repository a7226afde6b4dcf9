"""What running a project's tests yields."""

from enum import StrEnum

from msgspec import Struct

from keyvet._project.guest.running import COLLECTION


class Ended(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    # Also a test that is expected to fail.
    SKIPPED = "skipped"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    NOT_STARTED = "not_started"


class Value(Struct, frozen=True):
    text: str
    is_literal: bool


class Failure(Struct, frozen=True):
    """`line` is the last of the tests' own file that it passed through. `importing` is another that was loading."""

    error: str
    text: str
    is_check: bool = True
    line: int = 0
    raised_at: tuple[str, int] | None = None
    through_module: bool = False
    importing: str | None = None
    # What it could not have. `missing_name` is dotted, and was to come from the file `missing_from`.
    missing_module: str | None = None
    missing_name: str | None = None
    missing_from: str | None = None
    missing_distribution: str | None = None
    missing_fixture: str | None = None
    missing_file: str | None = None
    missing_variable: str | None = None
    refused: str | None = None
    # Words of a refusal in what it printed.
    told_of: str | None = None
    # Only from a watched run. `statement` and the keys of `values` are sites; `call` is the last to the module.
    statement: str | None = None
    values: dict[str, Value] = {}
    variables: dict[str, Value] = {}
    call: str | None = None
    returned: Value | None = None


class TestRun(Struct, frozen=True):
    """`line` is the first of its function, or 0 if that is in another file. `want` is what it was denied."""

    id: str
    outcome: Ended
    line: int = 0
    is_unittest: bool = False
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0
    failures: list[Failure] = []
    fixtures: list[str] = []
    want: str | None = None
    # Only from a watched run: the first lines of the module's functions that ran, and sites that had an object.
    parameters: dict[str, Value] = {}
    entered: list[int] = []
    not_plain: list[str] = []

    @property
    def has_failed(self) -> bool:
        return self.outcome not in (Ended.PASSED, Ended.SKIPPED)

    @property
    def was_stopped(self) -> bool:
        return self.outcome in (Ended.TIMEOUT, Ended.CRASHED)


class Attempt(Struct, frozen=True):
    """`owner` is a test's id or a shared fixture's name. `file` and `line` are of an import that was under way."""

    owner: str
    kind: str
    what: str
    file: str
    line: int


class Imports(Struct, frozen=True):
    """`copy` is another file that was imported under the module's name. `files` are the project's that were."""

    tests: int = 0
    has_module: bool = False
    copy: str | None = None
    is_pytests_own: bool = False
    files: list[str] = []
    why_skipped: str = ""


class Unparsed(Struct, frozen=True):
    path: str
    line: int
    text: str


class Report(Struct, frozen=True):
    """`tests` are by id, in order, and start with what the file does as it is imported."""

    tests: dict[str, TestRun]
    imports: Imports
    unparsed: Unparsed | None
    printed: str

    @property
    def is_collected(self) -> bool:
        return COLLECTION in self.tests and self.tests[COLLECTION].outcome is Ended.PASSED


class Observed(Struct, frozen=True):
    """What a would-be case gave: the literal `text` of its result through `view`, or the name of what it `raises`."""

    unfit: bool = False
    view: str = ""
    text: str | None = None
    raises: str | None = None
    lines: list[int] = []
