"""The rows that `audit` and `harden` write, and how rows are written to a JSON Lines file and read back.

Fields are written in the order in which they are declared. In a class with `omit_defaults`, a field that has its
default value is left out.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from keyvet._core import bigint_json
from keyvet._core.diagnoses import Action, Diagnosis
from keyvet._core.rates import MutantRates, Rate, SuiteRates
from keyvet._core.tasks import Id, Row
from keyvet._execution.verdicts import Verdict

SUITES = "suites.jsonl"
PANELS = "panels.jsonl"
MUTANTS = "mutants.jsonl"
# Where `harden` puts the audit of the suites that it was given.
AUDITED = "audited.jsonl"

TypedRow = TypeVar("TypedRow", bound=Struct)
# Whether a program helped to build a suite, or was held out to measure it.
Side = Literal["build", "held_out"]


class ProgramEvidence(Struct, omit_defaults=True):
    """What one program did on an input, in words. In a question, `value` is its result as a literal, if it has one."""

    program_id: Id
    did: str
    value: str | None = None


class CaseEvidence(Struct, omit_defaults=True):
    """A case's input, what the test expected, and what each program that was heard did."""

    input: str | None
    expected: str | None
    panel: list[ProgramEvidence]
    # For a case that is set aside: the id of its question, and the expected value as a literal, if it has one.
    question: str | None = None
    value: str | None = None


class CaseCounts(Struct):
    """How many cases got each diagnosis, and each action."""

    diagnoses: dict[str, int]
    actions: dict[str, int]


class CaseRow(Struct, kw_only=True, omit_defaults=True):
    """One case of a suite: its diagnosis, what was done about it, and the evidence."""

    line: int
    # For a package's test, its path under data/.
    name: str | None = None
    # The entries of `rows` have no source of their own.
    source: str | None = None
    diagnosis: Diagnosis
    action: Action
    why: str
    evidence: CaseEvidence
    # The names, comments and messages that still tell of a value which was replaced.
    stale: list[str] = []
    # For an assertion that a loop or a helper runs on a table: the counts of its rows, and those that were not kept.
    counts: CaseCounts | None = None
    rows: list["CaseRow"] = []
    # In a hardened suite: where the input came from, and how many wrong programs and mutants it exposes.
    origin: str | None = None
    exposes: int | None = None

    @property
    def parts(self) -> list["CaseRow"]:
        """The rows of its table that are described, or else the case itself."""
        return self.rows or [self]


class SuiteRow(Struct, kw_only=True, omit_defaults=True):
    """The start of every row of suites.jsonl, in every release.

    A suite is source in `test`, pairs in `input_output`, or a package's tests in `test_files`. An audited row also
    carries the user's own columns along, so a field that does not hold the suite may hold anything.
    """

    task_id: Id
    suite_id: Id
    status: str
    why: str
    test: Any = None
    input_output: Any = None
    test_files: Any = None

    def text(self, ensure_ascii: bool = False) -> str:
        """The suite's source, or its pairs as JSON."""
        suite = self.test or self.input_output or self.test_files or ""
        if isinstance(suite, str):
            return suite
        return bigint_json.dumps(suite, ensure_ascii=ensure_ascii)


class InvalidTest(Struct):
    """A test whose input a validator refuses. `test` is its name, or else its number."""

    test: str
    why: str


class MisjudgedProgram(Struct, omit_defaults=True):
    """A labelled program whose verdict is not its label's, with the first test that it failed, if any."""

    program_id: Id
    reason: str | None = None
    detail: str | None = None
    test: str | None = None


class LabelCheck(Struct):
    """Where a contest's tests disagree with its validators and with the labels of its programs."""

    invalid_tests: list[InvalidTest] = []
    correct_that_fail: list[MisjudgedProgram] = []
    wrong_that_pass: list[MisjudgedProgram] = []
    without_verdict: list[MisjudgedProgram] = []


class AuditedSuite(SuiteRow, kw_only=True):
    """A suite after its audit. `gate` is the verdict of the suite as it came on the first trusted program."""

    edits: list[Row]
    cases: list[CaseRow]
    diff: str
    panel: list[Id]
    unstated_names: list[str]
    gate: Verdict
    shared_process: bool
    # These are for a contest's suite: `labels` for any, and the limits in seconds for a package's.
    labels: LabelCheck | None = None
    time_limit: float | None = None
    time_limits: dict[str, float] | None = None
    # By treatment. The main process adds these, so that no worker has to import SciPy.
    measured: dict[str, SuiteRates] = {}


class Survivor(Struct, kw_only=True):
    """A wrong program or mutant that passes a hardened suite, with the simplest input known to expose it, if any."""

    program_id: Id
    kind: Literal["program", "mutant"]
    side: Side
    diff: str
    input: str | None = None
    expected: str | None = None
    got: str | None = None


class DisputedInput(Struct):
    """An input that the search found, on which programs differ that are all correct as far as is known."""

    input: str
    panel: list[ProgramEvidence]
    question: str = ""


class Suspect(Struct, omit_defaults=True):
    """The evidence that a reference is wrong: an input, who gave what, and any result that the task's text gives."""

    input: str
    question: str
    why: str
    panel: list[ProgramEvidence]
    example: str | None = None
    example_value: str | None = None


class HardenedRates(Struct, omit_defaults=True):
    """The rates of one hardened suite, on held-out programs and on held-out mutants."""

    hardened: SuiteRates
    mutants: MutantRates
    # For a task that reads standard input: its catch of the programs that are wrong, and of those that are too slow.
    catch_of_wrong: Rate | None = None
    catch_of_slow: Rate | None = None


class InputRule(Struct):
    """A rule that new inputs keep to. Its source is the validator, the statement, or else only the tests."""

    rule: str
    source: str


class SearchReport(Struct):
    """What the search did for a task that reads standard input.

    `unread` are sentences of the statement whose demands are in no rule. `timings` let `verify` repeat the search.
    """

    added: int
    large: int
    added_bytes: int
    why_none: str
    may_need_checker: bool
    has_validator: bool
    ran_out: bool
    layout: str
    rules: list[InputRule]
    unread: list[str]
    timings: dict[str, float]


class HardenedSuite(SuiteRow, kw_only=True):
    """The suite that `harden` wrote for a task. `supplied` counts what became of the inputs that were supplied."""

    cases: list[CaseRow]
    panel: list[Id]
    inputs_tried: int | None = None
    survivors: list[Survivor]
    disputed: list[DisputedInput]
    suspect: Suspect | None = None
    # Why it has no case on a new input, if it has none.
    why_none: str = ""
    supplied: dict[str, int] = {}
    search: SearchReport | None = None
    # For a package, in seconds.
    time_limit: float | None = None
    time_limits: dict[str, float] | None = None
    # The main process adds these, as it does for an audited suite.
    measured: HardenedRates | None = None


class PanelRow(Struct, kw_only=True, omit_defaults=True):
    """A row of panels.jsonl: the part that each program of a task played."""

    task_id: Id
    panel: list[Id]
    build: list[Id]
    held_out: list[Id]
    copies: list[Id]
    # These two are given if the panel is a consensus.
    agreeing: list[Id] | None = None
    dissenting: list[Id] | None = None
    notes: list[str]
    # The task's own, without which a person could not judge its cases.
    text: str = ""
    contract: str = ""


def count_cases(cases: Iterable[CaseRow]) -> CaseCounts:
    """Count diagnoses and actions. Each row of a table counts as a case."""
    diagnoses: Counter[str] = Counter()
    actions: Counter[str] = Counter()
    for case in cases:
        if case.counts:
            diagnoses.update(case.counts.diagnoses)
            actions.update(case.counts.actions)
        else:
            diagnoses[case.diagnosis] += 1
            actions[case.action] += 1
    return CaseCounts(diagnoses, actions)


def json_lines(rows: Iterable[Struct]) -> bytes:
    """Rows as JSON Lines. msgspec's own encoder would refuse a lone surrogate, and write no spaces."""
    return b"".join(map(bigint_json.json_line, msgspec.to_builtins(list(rows))))


def rows_in(path: Path) -> Iterator[Row]:
    """The rows of a JSON Lines file that keyvet wrote, as plain data."""
    with path.open("rb") as lines:
        yield from (bigint_json.loads(line.decode()) for line in lines if line.strip())


def convert_row(row: Row, kind: type[TypedRow]) -> TypedRow:
    # The user's own columns go first, since msgspec cannot even pass over a name that holds a lone surrogate.
    return msgspec.convert({name: row[name] for name in kind.__struct_fields__ if name in row}, kind)


def read_rows(path: Path, kind: type[TypedRow]) -> Iterator[TypedRow]:
    return (convert_row(row, kind) for row in rows_in(path))
