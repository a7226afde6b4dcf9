"""A vetted suite's cases, as rows of the output, in source order."""

from dataclasses import dataclass, field

from keyvet._cases.plan import Plan
from keyvet._cases.source import Edit
from keyvet._cases.steps import Step
from keyvet._judge import removal
from keyvet._judge.diagnosis import Diagnosis, Finding
from keyvet._judge.evidence import Action, described, lost_case
from keyvet._judge.staleness import stale_texts
from keyvet._judge.wording import shorten
from keyvet._read.records import Program, Row

RANK = {diagnosis: rank for rank, diagnosis in enumerate(Diagnosis)}
# A table's other faulty rows are repaired too, but only this many are described.
MOST_ROWS = 100


@dataclass
class Decision:
    """One turn of a case, and what was done about it."""

    finding: Finding
    action: Action
    edits: list[Edit] = field(default_factory=list)


def case_rows(plan: Plan, decided: dict[Step, list[Decision]], panel: list[Program]) -> list[Row]:
    rows = [lost_case(plan, loss) for loss in plan.salvage.losses if removal.held_a_case(plan, loss)]
    by_row: dict[int, list[Decision]] = {number: [] for number, row in plan.rows.items() if row.is_case}
    tables = {plan.rows[number].owner for number in by_row}
    for case in plan.cases:
        decisions = decided[case]
        table = next((outer for outer in case.ancestors() if outer in tables), None)
        others = [other for other in plan.cases if other is not case and table in other.ancestors()] if table else []
        if table is None or (_is_gone(decisions) and not all(_is_gone(decided[other]) for other in others)):
            rows.append(_assertion_row(plan, decisions, panel))
            continue
        for decision in decisions:
            own = [decision.finding.row] if decision.finding.row in by_row else []
            for number in own or [number for number in by_row if plan.rows[number].owner is table]:
                by_row[number or 0].append(decision)
    for number, decisions in by_row.items():
        row = plan.rows[number]
        place = {"line": row.line, "source": shorten(plan.source.of(row.items[0][0]))}
        skipped = Decision(Finding(row.owner, Diagnosis.VACUOUS, "it never runs", []), Action.DROPPED)
        rows.append(place | _described(plan, min(decisions, key=_rank, default=skipped), panel))
    return sorted(rows, key=lambda row: row["line"])


def _rank(decision: Decision) -> int:
    return RANK[decision.finding.diagnosis]


def _is_gone(decisions: list[Decision]) -> bool:
    return all(decision.action in (Action.DROPPED, Action.SET_ASIDE) for decision in decisions)


def _assertion_row(plan: Plan, decisions: list[Decision], panel: list[Program]) -> Row:
    worst = min(decisions, key=_rank)
    node = worst.finding.case.node
    row = {"line": node.lineno, "source": shorten(plan.source.of(node)), **_described(plan, worst, panel)}
    faulty = [
        (plan.rows[decision.finding.row].line, decision)
        for decision in decisions
        if decision.action is not Action.KEPT and decision.finding.row is not None
    ]
    if faulty:
        faulty.sort(key=lambda pair: pair[0])
        row["rows"] = [{"line": line, **_described(plan, decision, panel)} for line, decision in faulty[:MOST_ROWS]]
    return row


def _described(plan: Plan, decision: Decision, panel: list[Program]) -> Row:
    stale = stale_texts(plan, decision.finding, decision.edits) if decision.edits and not plan.pairs else []
    return described(plan, decision.finding, decision.action, panel) | ({"stale": stale} if stale else {})
