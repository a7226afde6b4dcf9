"""The summary of a project's tests, as `--json` prints it, with the types of its parts."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct, field

from keyvet._core.edits import Edit, apply
from keyvet._core.rates import Rate
from keyvet._languages.python.parsing import split_lines
from keyvet._languages.python.suites.source import Source
from keyvet._project.findings import FindingKind, Remedy
from keyvet._reporting.summary import Summary


class TestCounts(Struct, frozen=True):
    """How the tests ended on the module as it stands."""

    total: int = 0
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    not_run: int = 0


class ReferenceResult(Struct, frozen=True):
    """What one reference did in a test, in words."""

    reference: str
    did: str


class FindingRow(Struct, frozen=True):
    """A finding as it is reported."""

    file: str
    line: int
    test: str | None
    kind: FindingKind
    message: str
    why: str | None
    call: str | None
    expected: str | None
    got: list[ReferenceResult]
    remedy: Remedy
    needs_trust: bool
    diff: str


class UnjudgedRow(Struct, frozen=True):
    """A test that got no verdict, because the sandbox hindered it or it ran out of time."""

    file: str
    line: int
    test: str
    why: str


class FailureMode(StrEnum):
    """How a test fails on other code. The last two show only that the code lacks a name or a parameter."""

    ASSERTION = "assertion"
    ERROR = "error"
    STOPPED = "stopped"
    IMPORT = "import"
    SIGNATURE = "signature"

    @property
    def is_proof(self) -> bool:
        return self not in (FailureMode.IMPORT, FailureMode.SIGNATURE)


class CatchRow(Struct, frozen=True):
    """A test that passes on the project as it is, and fails on a wrong program. `why` is the failure in words."""

    test: str
    how: FailureMode
    why: str


class WrongProgramRow(Struct, frozen=True):
    """A version that the tests should fail. It `is_caught` if one of the failures is a proof."""

    name: str
    is_caught: bool
    caught_by: list[CatchRow]


class ChangedTestRow(Struct, frozen=True):
    """A test that is `new` or `changed`, or is `unchanged` and ends otherwise than it did.

    `before` and `after` are `passed`, `failed`, `skipped` or `not_judged`. `how` and `why` are of a failure before.
    """

    file: str
    line: int
    test: str
    state: str
    before: str
    after: str
    how: FailureMode | None
    why: str | None


class ChangeSummary(Struct, frozen=True):
    """What `--since` compared. `base` is the commit at which the work left `since`, and `sources` are changed files."""

    since: str
    base: str
    sources: list[str]
    tests: list[ChangedTestRow]


class DistinguishingCall(Struct, frozen=True):
    """A call on which a mutant differs from the code, with what each did in words, as in `gives 3`.

    `call` may have several lines. `test` is the test that makes it, if it is not one that keyvet made up.
    """

    call: str
    code: str
    mutant: str
    test: str | None = None


class MutantRow(Struct, frozen=True):
    """Any mutant that was tried, for the reports that list them all. Lines and columns count from 1.

    `status` is `caught`, `caught_by_new`, `timeout`, `missed`, `unreached`, `accepted` or `undecided`.
    """

    id: str
    file: str
    start: tuple[int, int]
    end: tuple[int, int]
    change: str
    replacement: str
    status: str
    caught_by: str | None


class FileMutants(Struct, frozen=True):
    """The mutants of one source file that got a verdict."""

    file: str
    caught: int
    missed: int
    unreached: int


class MissedMutantRow(Struct, frozen=True):
    """A mutant that no test catches. It `is_reached` if a passing test runs its line.

    Its `change` is `hunk` if it undoes one hunk of a change. One that `was_searched` and has no `call` may be
    equivalent to the code.
    """

    file: str
    line: int
    change: str
    diff: str
    is_reached: bool
    id: str = ""
    was_searched: bool = False
    call: DistinguishingCall | None = None


class ProjectMutants(Struct, frozen=True):
    """The results of mutation testing. The survivors that the baseline has `accepted` are in no other field."""

    possible: int
    tried: int
    undecided: int
    caught: Rate
    caught_by_new_cases: int
    missed: list[MissedMutantRow]
    accepted: int = 0
    files: list[FileMutants] = []


class ProjectSummary(Summary, kw_only=True):
    """Everything that `audit` or `harden` reports about a project's tests.

    `files` are the files of tests that were judged, and `file` is the only one, if one was named. `module` is the
    source file that such tests are mostly about. `failed_checks` says in words why the exit status is 1, if it is.
    """

    isolation: str
    shared_process: bool
    python: str
    file: str | None
    module: str | None
    files: list[str] = field(default_factory=list)
    references: list[str]
    trust_reference: bool
    tests: TestCounts
    findings: list[FindingRow]
    warnings: list[FindingRow] = field(default_factory=list)
    unjudged: list[UnjudgedRow]
    wrong: list[WrongProgramRow] = field(default_factory=list)
    change: ChangeSummary | None = None
    fail_to_pass: list[str] = field(default_factory=list, name="FAIL_TO_PASS")
    pass_to_pass: list[str] = field(default_factory=list, name="PASS_TO_PASS")
    mutants: ProjectMutants
    inputs_tried: int
    notes: list[str]
    diff: str
    written: bool
    failed_checks: list[str] = field(default_factory=list)


def changed_lines(source: Source, edit: Edit) -> Iterator[str]:
    """The `-` and `+` lines of the diff that an edit makes, with no context."""
    start = source.line_start(source.line_of(edit.start))
    if edit.start == edit.end == start and edit.new.endswith("\n"):
        end = start  # it only inserts whole lines
    else:
        last_line = source.line_of(max(edit.start, edit.end - 1))
        end = source.line_start(last_line + 1)
    old = source.text[start:end]
    new = apply(old, [Edit(edit.start - start, edit.end - start, edit.new, "")])
    for sign, text in (("-", old), ("+", new)):
        for line in split_lines(text):
            yield sign + line.rstrip("\r\n") + "\n"
