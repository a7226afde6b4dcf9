"""A vetted suite's cases, as rows of the output, in source order."""

from collections import Counter
from dataclasses import dataclass, field

from keyvet._audit.evidence import described, lost_case
from keyvet._core.diagnoses import Action, Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.plans import Plan, Step
from keyvet._core.tasks import Program, Row
from keyvet._languages.python.runner.wording import shorten
from keyvet._languages.suite_kinds import editor_for

RANK = {diagnosis: rank for rank, diagnosis in enumerate(Diagnosis)}
# A table's other faulty rows are repaired too, but only this many are described.
MAX_ROWS = 100
_NEVER_RUN = (Diagnosis.VACUOUS, "it never runs")
_MALFORMED = (Diagnosis.BROKEN, "it does not have one value for each name")


@dataclass
class Decision:
    """One turn of a case, and what was done about it."""

    finding: Finding
    action: Action
    edits: list[Edit] = field(default_factory=list)


def case_rows(plan: Plan, decided: dict[Step, list[Decision]], panel: list[Program]) -> list[Row]:
    rows = [lost_case(lost) for lost in plan.unparsed if lost.held_a_case]
    by_row: dict[int, list[Decision]] = {number: [] for number, row in plan.rows.items() if row.is_case}
    rows_of: dict[Step, list[int]] = {}
    for number in by_row:
        for reader in plan.rows[number].readers:
            rows_of.setdefault(reader, []).append(number)
    tests = {case: _tests_of(plan, case, decided[case], rows_of) for case in plan.cases}
    tables = {case: {rows_of[test][0] for test in own} for case, own in tests.items()}
    for case, own in tests.items():
        decisions = decided[case]
        others = [other for other in plan.cases if other is not case and tables[case] & tables[other]] if own else []
        if not own or (_is_gone(decisions) and not all(_is_gone(decided[other]) for other in others)):
            rows.append(_assertion_row(plan, decisions, {} if own else _decisions_by_row(plan, case, decided), panel))
            continue
        loose = [decision for decision in decisions if decision.finding.row not in by_row]
        for decision in decisions:
            if decision.finding.row in by_row:
                by_row[decision.finding.row or 0].append(decision)
        if loose and own.isdisjoint(case.ancestors()):  # a helper that other tests call too
            rows.append(_assertion_row(plan, loose, {}, panel))
        else:
            for number in {number for test in own for number in rows_of[test]}:
                by_row[number] += loose
    for number, decisions in by_row.items():
        row = plan.rows[number]
        place = {"line": row.line, "source": shorten(plan.source_of(row))}
        idle = _MALFORMED if row.is_malformed else _NEVER_RUN
        skipped = Decision(Finding(row.owner, *idle, []), Action.DROPPED)
        of_test = [] if decisions else [d for case in tests if row.owner in tests[case] for d in decided[case]]
        if of_test and _is_gone(of_test):
            skipped = _swept_along(row.owner, min(of_test, key=_rank))
        rows.append(place | _described(plan, min(decisions, key=_rank, default=skipped), panel))
    return sorted(rows, key=lambda row: row["line"])


def _tests_of(plan: Plan, case: Step, decisions: list[Decision], rows_of: dict[Step, list[int]]) -> set[Step]:
    """The parametrized tests that hold the case, or that reach it through a helper."""
    if around := rows_of.keys() & case.ancestors():
        return around
    turns = (plan.rows[decision.finding.row] for decision in decisions if decision.finding.row is not None)
    return {reader for row in turns if row.is_case for reader in row.readers}


def _rank(decision: Decision) -> tuple[bool, bool, int]:
    """Of the decisions on one row, the first by this says what became of it."""
    return not _is_gone([decision]), decision.action is Action.KEPT, RANK[decision.finding.diagnosis]


def _is_gone(decisions: list[Decision]) -> bool:
    return all(decision.action in (Action.DROPPED, Action.SET_ASIDE) for decision in decisions)


def _swept_along(case: Step, cause: Decision) -> Decision:
    """A row that is gone for a fault which was found elsewhere."""
    why = f"it went with the case on line {cause.finding.case.line}: {cause.finding.why}"
    return Decision(Finding(case, cause.finding.diagnosis, why, []), cause.action)


def _assertion_row(plan: Plan, decisions: list[Decision], by_row: dict[int, Decision], panel: list[Program]) -> Row:
    worst = min(decisions, key=lambda decision: (RANK[decision.finding.diagnosis], _rank(decision)))
    case = worst.finding.case
    row = {"line": case.line, "source": shorten(plan.source_of(case)), **_described(plan, worst, panel)}
    if not by_row:
        return row
    if _is_gone([worst]) and not _is_gone(decisions):
        row["action"] = Action.REWRITTEN  # the assertion stays, with fewer rows
    row["counts"] = {
        "diagnoses": dict(Counter(decision.finding.diagnosis.value for decision in by_row.values())),
        "actions": dict(Counter(decision.action.value for decision in by_row.values())),
    }
    # A question is listed once, where it arose.
    changed = [
        number
        for number, decision in sorted(by_row.items())
        if decision.action is not Action.KEPT and (decision.action is not Action.SET_ASIDE or decision in decisions)
    ]
    changed.sort(key=lambda number: plan.rows[number].line)
    if changed:
        row["rows"] = [{"line": plan.rows[n].line, **_described(plan, by_row[n], panel)} for n in changed[:MAX_ROWS]]
    return row


def _decisions_by_row(plan: Plan, case: Step, decided: dict[Step, list[Decision]]) -> dict[int, Decision]:
    """What became of each row of a loop or a helper. Nothing, if the assertion was kept or removed as one thing."""
    decisions, by_row = decided[case], dict[int, Decision]()
    if not (plan.rows and case.parent):
        return {}
    for decision in sorted(decisions, key=_rank):
        if decision.finding.row is not None:
            by_row.setdefault(decision.finding.row, decision)
    is_gone = _is_gone(decisions)
    if any(plan.rows[number].is_computed for number in by_row):
        return {} if is_gone or all(each.action is Action.KEPT for each in decisions) else by_row

    readers = {plan.rows[number].owner for number in by_row if plan.rows[number].is_listed}
    written = [row for row in plan.rows.values() if not (row.is_relay or row.is_computed)]
    every_reader = {reader for row in written for reader in row.readers}
    nearest = next((outer for outer in case.ancestors() if outer in every_reader), None)
    own = [row.number for row in written if nearest in row.readers or (nearest is None and row.owner in readers)]
    if not own:
        return by_row
    neighbours = [decided[other] for other in decided if other is not case and nearest in set(other.ancestors())]
    if is_gone and not all(map(_is_gone, neighbours)):
        return {}  # its rows stay, for the others
    causes = {d.finding.row: d for other in decided.values() for d in other if _is_gone([d])}
    for number in own:
        if number not in by_row and (cause := min(decisions, key=_rank) if is_gone else causes.get(number)):
            by_row[number] = _swept_along(case, cause)
    return by_row


def _described(plan: Plan, decision: Decision, panel: list[Program]) -> Row:
    has_new_value = decision.edits and decision.finding.diagnosis is Diagnosis.WRONG_VALUE
    stale = editor_for(plan).stale_texts(decision.finding, decision.edits) if has_new_value else []
    return described(plan, decision.finding, decision.action, panel) | ({"stale": stale} if stale else {})
