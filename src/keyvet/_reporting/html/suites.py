"""What the page shows of the written suites: an entry in the list for each, the detail that it opens to, and counts.

The page's scripts read the entries and the details as JSON, so a change to a key here needs one in `scripts/`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from keyvet._core.diagnoses import Action, Diagnosis
from keyvet._core.rates import Rate, SuiteRates
from keyvet._core.tasks import UNKNOWN_AUTHOR, Row
from keyvet._datasets.files.rows import BadRow
from keyvet._datasets.files.spill import SpillFile
from keyvet._datasets.renaming import Renaming
from keyvet._datasets.rows import fields
from keyvet._reporting.certified_summaries import CertifiedSummary, HardenSummary
from keyvet._reporting.html.words import EDIT_REASONS, k_of_n
from keyvet._reporting.rows import (
    AUDITED,
    MUTANTS,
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
from keyvet._reporting.text import count, spaced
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
    undecided: int
    # The keys of its `warnings`, and how many of its cases a person could be given to judge.
    warnings: list[str]
    sampled: int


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
    text: str = ""
    contract: str = ""
    warnings: dict[str, str] = {}
    # The edits that belong to no case, and the mutants that no input tells from the panel.
    other_edits: list[Row] = []
    undecided: list[Row] = []


class TaskNotes:
    """Each task's row of panels.jsonl, by its id. They hold its text, and so wait on disk."""

    def __init__(self, panels: Path) -> None:
        self._rows: SpillFile[PanelRow] = SpillFile()
        self._numbers = {str(row.task_id): self._rows.add(row) for row in read_rows(panels, PanelRow)}

    def __getitem__(self, task: str) -> PanelRow:
        if task not in self._numbers:
            return PanelRow(task_id=task, panel=[], build=[], held_out=[], copies=[], notes=[])
        row = self._rows[self._numbers[task]]
        return replace(row, text=_cut(row.text), contract=_cut(row.contract))


class AuthorRow(NamedTuple):
    """A row of the table of diagnoses by author. One that stands for several authors `is_group`."""

    name: str
    suites: int
    diagnoses: Counter[str]
    false_rejection: Rate | None = None
    is_group: bool = False


class AuthorTable:
    """Counts the diagnoses of the input suites' cases by who wrote them."""

    def __init__(self, false_rejection: Mapping[str, Rate]) -> None:
        self._false_rejection = false_rejection
        self._suites: Counter[str] = Counter()
        self._diagnoses: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, entry: SuiteEntry) -> None:
        if entry.author is not None:
            self._suites[entry.author] += 1
            self._diagnoses[entry.author].update(entry.diagnoses)

    def rows(self) -> list[AuthorRow]:
        """The worst authors come first. The last row covers everyone."""
        names = sorted(sorted(self._suites), key=self._badness, reverse=True)
        rows = [
            AuthorRow(name, self._suites[name], self._diagnoses[name], self._false_rejection.get(name))
            for name in names[:MAX_AUTHORS]
        ]
        others = names[MAX_AUTHORS:]
        if others:
            rows.append(self._group(f"{len(others):,} more", others))
        if len(rows) > 1:
            rows.append(self._group("All", names))
        return rows

    def _badness(self, name: str) -> tuple[float, float]:
        """The share of correct programs that an author's suites reject, and then the share of their cases at fault."""
        rate = self._false_rejection.get(name)
        cases = self._diagnoses[name]
        return (rate.rate if rate else None) or 0.0, 1 - cases[Diagnosis.SOUND] / cases.total() if cases else 0.0

    def _group(self, label: str, names: list[str]) -> AuthorRow:
        diagnoses = sum((self._diagnoses[name] for name in names), Counter[str]())
        return AuthorRow(label, sum(self._suites[name] for name in names), diagnoses, is_group=True)


def suites_in(
    summary: CertifiedSummary, files: Mapping[str, Path], notes: TaskNotes
) -> Iterator[tuple[SuiteEntry, SuiteDetail]]:
    """The entry and the detail of each suite in a run's files. Any hardened suites come first."""
    audited_file = SUITES
    if isinstance(summary, HardenSummary):
        audited_file = AUDITED
        # Both files are in the order of the tasks.
        by_task = groupby(rows_in(files[MUTANTS]), key=lambda row: row["task_id"])
        task_id, mutants = next(by_task, (None, iter(())))
        for hardened in read_rows(files[SUITES], HardenedSuite):
            detail = _hardened_detail(hardened, notes[str(hardened.task_id)])
            if task_id == hardened.task_id:
                undecided = (row for row in mutants if row["fate"] == "undecided")
                detail.undecided = [{"program": str(row["program_id"]), "diff": _cut(row["diff"])} for row in undecided]
                task_id, mutants = next(by_task, (None, iter(())))
            yield _entry(hardened, detail, author=None), detail
    renaming = Renaming(summary.certificate.options.fields)
    for row in rows_in(files[audited_file]):
        audited = convert_row(row, AuditedSuite)
        detail = _audited_detail(audited, notes[str(audited.task_id)])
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
        undecided=len(detail.undecided),
        warnings=list(detail.warnings),
        sampled=0 if author is None else sum(_can_be_sampled(part) for case in suite.cases for part in case.parts),
    )


def _can_be_sampled(case: CaseRow) -> bool:
    """Whether a case was dropped or given another value. `scripts/sample.js` picks out the same ones."""
    return case.action in (Action.DROPPED, Action.REWRITTEN) and case.diagnosis is not Diagnosis.SOUND


def _warnings(status: str, written: SuiteRates | None, before: SuiteRates | None = None) -> dict[str, str]:
    """What a suite's rates on held-out programs say against it. `before` are its rates as it came."""
    warnings = {}
    if written and written.false_rejection.k:
        rejected = f"{written.false_rejection.k:,} of {count(written.false_rejection.n, 'held-out correct program')}"
        warnings["rejects"] = f"It is {status}, but it still rejects {rejected}."
    if written and before and written.catch.n and written.catch.k < before.catch.k:
        lost = before.catch.k - written.catch.k
        caught = f"{written.catch.k:,} of {count(written.catch.n, 'held-out wrong program')}"
        warnings["weaker"] = f"The repair lost catch: it fails {caught}, which is {lost:,} fewer than before."
    return warnings


def _common_detail(suite: AuditedSuite | HardenedSuite, task: PanelRow) -> SuiteDetail:
    return SuiteDetail(
        why=suite.why,
        notes=list(task.notes),
        text=task.text,
        contract=task.contract,
        panel=[str(member) for member in suite.panel],
        written=_cut(_test_names(suite) or suite.text()),
        cases=[_case(case) for case in suite.cases],
    )


def _test_names(suite: AuditedSuite | HardenedSuite) -> str:
    """A package's tests, one to a line."""
    return "".join(f"{test['name']}\n" for test in suite.test_files or ())


def _audited_detail(suite: AuditedSuite, task: PanelRow) -> SuiteDetail:
    detail = _common_detail(suite, task)
    detail.warnings = _warnings(suite.status, suite.measured.get("repaired"), suite.measured.get("as_written"))
    for edit in suite.edits:
        if edit.get("reason") in EDIT_REASONS:
            changed = _cut(str(edit.get("old") or edit.get("new") or "").strip("\n"))
            detail.other_edits.append({"line": edit.get("line"), "why": EDIT_REASONS[edit["reason"]], "text": changed})
    for treatment, rates in suite.measured.items():
        detail.rates.append((spaced(treatment), k_of_n(rates.false_rejection), k_of_n(rates.catch)))
    detail.notes += _contest_notes(suite)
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


def _hardened_detail(suite: HardenedSuite, task: PanelRow) -> SuiteDetail:
    detail = _common_detail(suite, task)
    if suite.search:
        detail.notes += search_notes(suite)
    elif suite.why_none:
        detail.notes.append(f"no new case: {suite.why_none}")
    if suite.suspect:
        detail.warnings["suspect"] = f"Its reference is probably wrong on {suite.suspect.input}: {suite.suspect.why}."
    if suite.measured:
        rates = suite.measured.hardened
        detail.warnings |= _warnings(suite.status, rates)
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
