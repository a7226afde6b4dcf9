"""What the page shows of the written suites: an entry in the list for each, the detail that it opens to, and counts.

The page's scripts read the entries and the details as JSON, so a change to a key here needs one in `scripts/`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from keyvet._core.diagnoses import Action
from keyvet._core.tasks import UNKNOWN_AUTHOR, Row
from keyvet._datasets.files.rows import BadRow
from keyvet._datasets.renaming import Renaming
from keyvet._datasets.rows import fields
from keyvet._reporting.certified_summaries import CertifiedSummary, HardenSummary
from keyvet._reporting.html.words import k_of_n
from keyvet._reporting.rows import (
    AUDITED,
    PANELS,
    SUITES,
    AuditedSuite,
    CaseEvidence,
    CaseRow,
    HardenedSuite,
    PanelRow,
    Survivor,
    convert_row,
    count_cases,
    read_rows,
    rows_in,
)
from keyvet._reporting.text import spaced
from keyvet._reporting.text_files import label_findings, search_notes

# One stdin pair can be megabytes, which nobody reads in a browser.
MAX_CHARACTERS = 40_000
MAX_LINE_CHARACTERS = 2000
# Where every suite has its own author, a row for each would be the list of suites again.
MAX_AUTHORS = 30


class SuiteEntry(Struct):
    """A suite's line in the list, with all that the list can be filtered by. A hardened suite has no author."""

    suite: str
    task: str
    status: str
    diagnoses: dict[str, int]
    actions: dict[str, int]
    changed: bool
    questions: int
    survivors: int
    hardened: bool
    author: str | None


class SuiteDetail(Struct, kw_only=True):
    """What an entry opens to. Each item of `rates` is a treatment, its false rejection and its catch, in words."""

    why: str
    notes: list[str]
    panel: list[str]
    written: str
    cases: list[Row]
    rates: list[tuple[str, str, str]] = []
    diff: str = ""
    unstated: list[str] = []
    questions: list[Row] = []
    survivors: list[Row] = []


class AuthorRow(NamedTuple):
    """A row of the table of diagnoses by author. One that stands for several authors `is_group`."""

    name: str
    suites: int
    diagnoses: Counter[str]
    is_group: bool = False


class AuthorTable:
    """Counts the diagnoses of the input suites' cases by who wrote them."""

    def __init__(self) -> None:
        self._suites: Counter[str] = Counter()
        self._diagnoses: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, entry: SuiteEntry) -> None:
        if entry.author is not None:
            self._suites[entry.author] += 1
            self._diagnoses[entry.author].update(entry.diagnoses)

    def rows(self) -> list[AuthorRow]:
        """The authors with the most cases come first. The last row covers everyone."""
        names = sorted(self._suites, key=lambda name: (-self._diagnoses[name].total(), name))
        rows = [AuthorRow(name, self._suites[name], self._diagnoses[name]) for name in names[:MAX_AUTHORS]]
        others = names[MAX_AUTHORS:]
        if others:
            rows.append(self._group(f"{len(others):,} more", others))
        if len(rows) > 1:
            rows.append(self._group("All", names))
        return rows

    def _group(self, label: str, names: list[str]) -> AuthorRow:
        diagnoses = sum((self._diagnoses[name] for name in names), Counter[str]())
        return AuthorRow(label, sum(self._suites[name] for name in names), diagnoses, is_group=True)


def suites_in(summary: CertifiedSummary, files: Mapping[str, Path]) -> Iterator[tuple[SuiteEntry, SuiteDetail]]:
    """The entry and the detail of each suite in a run's files. Any hardened suites come first."""
    notes = {str(task.task_id): task.notes for task in read_rows(files[PANELS], PanelRow)}
    audited_file = SUITES
    if isinstance(summary, HardenSummary):
        audited_file = AUDITED
        for hardened in read_rows(files[SUITES], HardenedSuite):
            detail = _hardened_detail(hardened, notes.get(str(hardened.task_id), []))
            yield _entry(hardened, detail, author=None), detail
    renaming = Renaming(summary.certificate.options.fields)
    for row in rows_in(files[audited_file]):
        audited = convert_row(row, AuditedSuite)
        detail = _audited_detail(audited, notes.get(str(audited.task_id), []))
        yield _entry(audited, detail, _author(row, renaming)), detail


def _author(row: Row, renaming: Renaming) -> str:
    """The author of a written row, which keeps the user's own names for its columns."""
    try:
        return fields.author(renaming.view("suites", row, is_all_text=False)) or UNKNOWN_AUTHOR
    except BadRow:  # one of the row's new fields has taken the column's name
        return UNKNOWN_AUTHOR


def _entry(suite: AuditedSuite | HardenedSuite, detail: SuiteDetail, author: str | None) -> SuiteEntry:
    counts = count_cases(suite.cases)
    return SuiteEntry(
        suite=str(suite.suite_id),
        task=str(suite.task_id),
        status=suite.status,
        diagnoses=counts.diagnoses,
        actions=counts.actions,
        changed=bool(detail.diff),
        questions=len(detail.questions),
        survivors=len(detail.survivors),
        hardened=isinstance(suite, HardenedSuite),
        author=author,
    )


def _common_detail(suite: AuditedSuite | HardenedSuite, notes: list[str]) -> SuiteDetail:
    return SuiteDetail(
        why=suite.why,
        notes=notes,
        panel=[str(member) for member in suite.panel],
        written=_cut(_test_names(suite) or suite.text()),
        cases=[_case(case) for case in suite.cases],
    )


def _test_names(suite: AuditedSuite | HardenedSuite) -> str:
    """A package's tests, one to a line."""
    return "".join(f"{test['name']}\n" for test in suite.test_files or ())


def _audited_detail(suite: AuditedSuite, notes: list[str]) -> SuiteDetail:
    detail = _common_detail(suite, notes)
    for treatment, rates in suite.measured.items():
        detail.rates.append((spaced(treatment), k_of_n(rates.false_rejection), k_of_n(rates.catch)))
    detail.notes = [*notes, *_contest_notes(suite)]
    detail.diff = _cut(suite.diff)
    detail.unstated = suite.unstated_names
    for case in suite.cases:
        for part in case.parts:
            if part.action is Action.SET_ASIDE:
                detail.questions.append(_case(replace(part, source=case.source, stale=part.stale or case.stale)))
    return detail


def _contest_notes(suite: AuditedSuite) -> list[str]:
    notes = label_findings(suite)
    for program in suite.labels.without_verdict if suite.labels else ():
        notes.append(f"{program.program_id} got no verdict: {program.detail}")
    if suite.time_limit and suite.time_limits:
        by_language = ", ".join(f"{name} {seconds:g} s" for name, seconds in suite.time_limits.items())
        notes.append(f"the time limit is {suite.time_limit:g} s; keyvet gives {by_language}")
    return notes


def _hardened_detail(suite: HardenedSuite, notes: list[str]) -> SuiteDetail:
    detail = _common_detail(suite, notes + (search_notes(suite) if suite.search else []))
    if suite.measured:
        rates = suite.measured.hardened
        detail.rates = [
            ("hardened", k_of_n(rates.false_rejection), k_of_n(rates.catch)),
            ("mutants", "", k_of_n(suite.measured.mutants.catch)),
        ]
        if suite.measured.catch_of_wrong and suite.measured.catch_of_slow and suite.measured.catch_of_slow.n:
            detail.rates[1:1] = [
                ("wrong programs", "", k_of_n(suite.measured.catch_of_wrong)),
                ("slow programs", "", k_of_n(suite.measured.catch_of_slow)),
            ]
    detail.questions = [_evidence(CaseEvidence(dispute.input, None, dispute.panel)) for dispute in suite.disputed]
    detail.survivors = [_survivor(survivor) for survivor in suite.survivors]
    return detail


def _case(case: CaseRow) -> Row:
    shown = {
        "line": case.line,
        "source": case.source,
        "diagnosis": case.diagnosis,
        "action": case.action,
        "why": case.why,
        "stale": case.stale or None,
        "origin": case.origin,
        "exposes": case.exposes,
    }
    row = {name: value for name, value in shown.items() if value is not None} | _evidence(case.evidence)
    if case.rows:
        row["rows"] = [_case(part) for part in case.rows]
    return row


def _evidence(evidence: CaseEvidence) -> Row:
    """The evidence, with programs that did the same named together, which is shorter and easier to read."""
    programs: dict[str, list[str]] = {}
    for member in evidence.panel:
        programs.setdefault(member.did, []).append(str(member.program_id))
    return {"input": evidence.input, "expected": evidence.expected, "did": list(programs.items())}


def _survivor(survivor: Survivor) -> Row:
    return {
        "kind": survivor.kind,
        "side": survivor.side,
        "input": survivor.input,
        "expected": survivor.expected,
        "got": survivor.got,
        "program": str(survivor.program_id),
        "diff": _cut(survivor.diff),
    }


def _cut(text: str) -> str:
    lines = text.split("\n")
    text = "\n".join(line if len(line) <= MAX_LINE_CHARACTERS else f"{line[:MAX_LINE_CHARACTERS]}…" for line in lines)
    if len(text) <= MAX_CHARACTERS:
        return text
    return text[:MAX_CHARACTERS].rpartition("\n")[0] + "\n… cut here; the output folder has the rest"
