"""A vetted suite's cases as rows of the output: each one's diagnosis, what was done about it, and the evidence.

The audit decides on each turn of each assertion, but a reader thinks of cases as they are written. So the decisions are
regrouped in one of three ways:

- A plain assertion is one case.
- Each row of a parametrized test is one case, whichever of the test's assertions found fault with it.
- An assertion that a loop or a helper runs on a table is one case. It counts its rows, and lists those that changed.

Here "row" alone means a row of such a table, known by its number in the plan. A row of the output is a `CaseRow`.
"""

from collections import Counter
from dataclasses import dataclass, field

from keyvet._audit.diagnosis import OWN_FAULTS
from keyvet._core.diagnoses import Action, Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.observations import RETURNED, CaseResult
from keyvet._core.plans import ClaimStyle, Plan, Step, UnparsedLines, claims_with_results
from keyvet._core.tasks import Program
from keyvet._languages.python.runner.display import (
    deciding_call,
    shorten,
    show_apart,
    show_call,
    show_outcome,
    show_value,
)
from keyvet._languages.python.values import literal_text
from keyvet._languages.suite_kinds import editor_for
from keyvet._reporting.rows import CaseCounts, CaseEvidence, CaseRow, ProgramEvidence

RANK = {diagnosis: rank for rank, diagnosis in enumerate(Diagnosis)}
# A table's other faulty rows are repaired too, but only this many are described.
MAX_ROWS = 100


@dataclass
class Decision:
    """One turn of a case, and what was done about it."""

    finding: Finding
    action: Action
    edits: list[Edit] = field(default_factory=list)


def case_rows(plan: Plan, decided: dict[Step, list[Decision]], panel: list[Program]) -> list[CaseRow]:
    """The cases of a suite, in source order."""
    cases = [_unparsed_case(lines) for lines in plan.unparsed if lines.held_a_case]
    # The decisions on each row of a parametrized test, and the rows of each such test.
    by_row: dict[int, list[Decision]] = {number: [] for number, row in plan.rows.items() if row.is_case}
    rows_of: dict[Step, list[int]] = {}
    for number in by_row:
        for reader in plan.rows[number].readers:
            rows_of.setdefault(reader, []).append(number)
    tests_of = {case: _parametrized_tests(plan, case, decided[case], rows_of) for case in plan.cases}
    # A table is known by its first row.
    tables_of = {case: {rows_of[test][0] for test in tests} for case, tests in tests_of.items()}

    for case, tests in tests_of.items():
        decisions = decided[case]
        if not tests:
            cases.append(_assertion_case(plan, decisions, _decisions_by_row(plan, case, decided), panel))
            continue
        neighbours = [other for other in plan.cases if other is not case and tables_of[case] & tables_of[other]]
        if _is_gone(decisions) and not all(_is_gone(decided[other]) for other in neighbours):
            cases.append(_assertion_case(plan, decisions, {}, panel))  # the assertion went, and the rows stay
            continue
        without_row = []
        for decision in decisions:
            row = decision.finding.row
            if row is not None and row in by_row:
                by_row[row].append(decision)
            else:
                without_row.append(decision)
        if without_row and tests.isdisjoint(case.ancestors()):  # a helper that other tests call too
            cases.append(_assertion_case(plan, without_row, {}, panel))
        else:
            for number in {number for test in tests for number in rows_of[test]}:
                by_row[number] += without_row

    for number, decisions in by_row.items():
        if decisions:
            decision = min(decisions, key=_precedence)
        else:
            decision = _decision_on_idle_row(plan, number, tests_of, decided)
        table_row = plan.rows[number]
        cases.append(_describe(plan, decision, panel, table_row.line, shorten(plan.source_of(table_row))))
    return sorted(cases, key=lambda case: case.line)


def _parametrized_tests(plan: Plan, case: Step, decisions: list[Decision], rows_of: dict[Step, list[int]]) -> set[Step]:
    """The parametrized tests that hold the case, or else those that reach it through a helper."""
    tests = rows_of.keys() & case.ancestors()
    if tests:
        return tests
    for decision in decisions:
        row = decision.finding.row
        if row is not None and plan.rows[row].is_case:
            tests.update(plan.rows[row].readers)
    return tests


def _decision_on_idle_row(
    plan: Plan, number: int, tests_of: dict[Step, set[Step]], decided: dict[Step, list[Decision]]
) -> Decision:
    """Say why a row of a parametrized test is gone, though no assertion ran on it."""
    row = plan.rows[number]
    of_test = []
    for case, tests in tests_of.items():
        if row.owner in tests:
            of_test += decided[case]
    if of_test and _is_gone(of_test):
        return _removed_with(row.owner, min(of_test, key=_precedence))
    if row.is_malformed:
        finding = Finding(row.owner, Diagnosis.BROKEN, "it does not have one value for each name", [])
    else:
        finding = Finding(row.owner, Diagnosis.VACUOUS, "it never runs", [])
    return Decision(finding, Action.DROPPED)


def _precedence(decision: Decision) -> tuple[bool, bool, int]:
    """A sort key. Of the decisions on one row, the first says what became of it."""
    return not _is_gone([decision]), decision.action is Action.KEPT, RANK[decision.finding.diagnosis]


def _is_gone(decisions: list[Decision]) -> bool:
    return all(decision.action in (Action.DROPPED, Action.SET_ASIDE) for decision in decisions)


def _removed_with(case: Step, cause: Decision) -> Decision:
    """The decision on a row that is gone for a fault which was found elsewhere."""
    why = f"it went with the case on line {cause.finding.case.line}: {cause.finding.why}"
    return Decision(Finding(case, cause.finding.diagnosis, why, []), cause.action)


def _assertion_case(
    plan: Plan, decisions: list[Decision], by_row: dict[int, Decision], panel: list[Program]
) -> CaseRow:
    """An assertion as one case, described by its worst turn. `by_row` is empty unless it runs on a table."""
    worst = min(decisions, key=lambda decision: (RANK[decision.finding.diagnosis], _precedence(decision)))
    step = worst.finding.case
    case = _describe(plan, worst, panel, step.line, shorten(plan.source_of(step)))
    if not by_row:
        return case
    if _is_gone([worst]) and not _is_gone(decisions):
        case.action = Action.REWRITTEN  # the assertion stays, with fewer rows
    case.counts = CaseCounts(
        diagnoses=Counter(decision.finding.diagnosis.value for decision in by_row.values()),
        actions=Counter(decision.action.value for decision in by_row.values()),
    )
    changed = []
    for number, decision in sorted(by_row.items()):
        # A question is listed once, where it arose.
        is_asked_elsewhere = decision.action is Action.SET_ASIDE and decision not in decisions
        if decision.action is not Action.KEPT and not is_asked_elsewhere:
            changed.append(number)
    changed.sort(key=lambda number: plan.rows[number].line)
    case.rows = [_describe(plan, by_row[number], panel, plan.rows[number].line) for number in changed[:MAX_ROWS]]
    return case


def _decisions_by_row(plan: Plan, case: Step, decided: dict[Step, list[Decision]]) -> dict[int, Decision]:
    """What became of each row of a loop or a helper. It is empty if the assertion was kept or removed as one thing."""
    if not (plan.rows and case.parent):
        return {}
    decisions = decided[case]
    by_row: dict[int, Decision] = {}
    for decision in sorted(decisions, key=_precedence):
        if decision.finding.row is not None:
            by_row.setdefault(decision.finding.row, decision)
    is_gone = _is_gone(decisions)
    if any(plan.rows[number].is_computed for number in by_row):
        if is_gone or all(decision.action is Action.KEPT for decision in decisions):
            return {}
        return by_row

    loop, own_rows = _written_rows(plan, case, by_row)
    if not own_rows:
        return by_row
    neighbours = [decided[other] for other in decided if other is not case and loop in set(other.ancestors())]
    if is_gone and not all(map(_is_gone, neighbours)):
        return {}  # its rows stay, for the others
    removals = {}
    for of_case in decided.values():
        removals.update({decision.finding.row: decision for decision in of_case if _is_gone([decision])})
    for number in own_rows:
        if number in by_row:
            continue
        cause = min(decisions, key=_precedence) if is_gone else removals.get(number)
        if cause:
            by_row[number] = _removed_with(case, cause)
    return by_row


def _written_rows(plan: Plan, case: Step, by_row: dict[int, Decision]) -> tuple[Step | None, list[int]]:
    """The nearest loop round a case that reads written rows, and those rows.

    A case in a helper has no such loop. Its rows are then those of the tables that it was seen to run on.
    """
    written = [row for row in plan.rows.values() if not (row.is_relay or row.is_computed)]
    readers = {reader for row in written for reader in row.readers}
    loop = next((outer for outer in case.ancestors() if outer in readers), None)
    if loop is not None:
        return loop, [row.number for row in written if loop in row.readers]
    owners = {plan.rows[number].owner for number in by_row if plan.rows[number].is_listed}
    return None, [row.number for row in written if row.owner in owners]


def _unparsed_case(lines: UnparsedLines) -> CaseRow:
    return CaseRow(
        line=lines.line,
        source=shorten(lines.text.strip()),
        diagnosis=Diagnosis.BROKEN,
        action=Action.DROPPED,
        why=f"it does not parse: {lines.why}",
        evidence=CaseEvidence(None, None, []),
    )


def _describe(plan: Plan, decision: Decision, panel: list[Program], line: int, source: str | None = None) -> CaseRow:
    finding = decision.finding
    stale = []
    if decision.edits and finding.diagnosis is Diagnosis.WRONG_VALUE:
        stale = editor_for(plan).stale_texts(finding, decision.edits)
    return CaseRow(
        line=line,
        name=plan.name_of(finding.case) or None,
        source=source,
        diagnosis=finding.diagnosis,
        action=decision.action,
        why=finding.why,
        evidence=_evidence(plan, finding, panel),
        stale=stale,
    )


def _evidence(plan: Plan, finding: Finding, panel: list[Program]) -> CaseEvidence:
    results = [*finding.seen, *finding.attempts.values()]
    failed = [reading for result in results for reading in result.claim_results if not reading.holds]
    compared = list({value: None for reading in failed for value in (reading.expected, reading.actual) if value})
    shown = dict(zip(compared, show_apart(compared), strict=True))
    is_question = finding.is_set_aside
    programs = []
    for member, runs in zip(panel, finding.views, strict=False):
        distinct = list(dict.fromkeys(_what_it_did(run, shown) for run in runs))
        value = _result_as_literal(runs[0]) if is_question else None
        programs.append(ProgramEvidence(member.program_id, ", and on a rerun ".join(distinct[:2]), value))
    for program_id, result in finding.attempts.items():
        value = _result_as_literal(result) if is_question else None
        programs.append(ProgramEvidence(program_id, _what_it_did(result, shown), value))
    evidence = CaseEvidence(_input_text(finding.seen), _expected_text(plan, finding, shown), programs)
    if is_question:
        evidence.question = finding.question or None
        evidence.value = literal_text(failed[0].expected) if failed and failed[0].expected else None
    return evidence


def _result_as_literal(result: CaseResult | None) -> str | None:
    call = deciding_call(result.calls) if result else None
    return literal_text(call.outcome.value) if call and call.outcome.kind is RETURNED else None


def _input_text(results: list[CaseResult]) -> str | None:
    """The call that decided the first run that failed, or else the first run."""
    if not results:
        return None
    result = next((result for result in results if not result.passed), results[0])
    call = deciding_call(result.calls)
    return show_call(call, result.calls) if call else None


def _expected_text(plan: Plan, finding: Finding, shown: dict[bytes, str]) -> str | None:
    """What the test expected: the value that it was seen to compare with, or else what its source says."""
    check = finding.case.check
    if check is None:
        return None
    if check.raises is not None:
        return f"raises {' or '.join(check.raises or ['an exception'])}"
    pairs = [pair for result in finding.seen for pair in claims_with_results(check.claims, result)]
    claim = None
    if pairs:
        claim, reading = next((pair for pair in pairs if not pair[1].holds), pairs[0])
        if reading.expected is not None:
            return shown.get(reading.expected) or show_value(reading.expected)
    claim = claim or next(iter(check.claims), None)
    if claim is None:
        return None
    if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
        return f"something {claim.style.name.lower()}"
    return shorten(plan.expectation_of(finding.case, claim))


def _what_it_did(result: CaseResult | None, shown: dict[bytes, str]) -> str:
    """A program's part in a case. `shown` has the words for the values that were compared."""
    if result is None:
        return "did not reach it"
    call = deciding_call(result.calls)
    did = show_outcome(call.outcome) if call else "was not called"
    if call and call.outcome.kind is RETURNED and call.outcome.value in shown:
        did = f"returned {shown[call.outcome.value]}"
    if result.ending in OWN_FAULTS:
        return f"{did}; the test then failed with {result.error}"
    reading = next((reading for reading in result.claim_results if not reading.holds), None)
    if reading and reading.actual is not None and not (call and call.outcome.value == reading.actual):
        return f"{did}; the test saw {shown[reading.actual]}"
    return did
