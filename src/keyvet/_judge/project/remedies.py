"""Where no new value mends a test, mark it as expected to fail. Nothing is deleted, and no passing test is weakened."""

from collections.abc import Sequence

from keyvet._cases.in_project import functions_in
from keyvet._cases.plan import Plan
from keyvet._cases.source import Edit, settled
from keyvet._judge.project.diagnosis import Opinion
from keyvet._judge.project.explaining import Explainer
from keyvet._judge.project.findings import HEADLINES, Finding, Kind, Remedy
from keyvet._judge.project.marking import mark_function, mark_row
from keyvet._judge.rewriting import helper_for
from keyvet._run.project.reports import Ended

_MAY_PASS = (Kind.FLAKY, Kind.VACUOUS)


def edits_of(plan: Plan, findings: Sequence[Finding]) -> list[Edit]:
    edits = [edit for finding in findings for edit in finding.edits]
    return settled(dict.fromkeys([*edits, *helper_for(plan, edits)]))


def mark_what_is_left(plan: Plan, explainer: Explainer, first: Opinion, findings: Sequence[Finding]) -> None:
    """`findings` are those of one test function that may be marked. `first` is the module as the project has it."""
    function = functions_in(plan).get(findings[0].function)
    left = {f.test: f for f in reversed(findings) if f.remedy is not Remedy.REWRITE and f.kind is not Kind.DISAGREEMENT}
    if function is None or not left:
        return
    for finding in findings:
        if finding.remedy is Remedy.MARK:
            finding.withdraw()
    turns = [run for run in first.plain[0].tests.values() if run.line == findings[0].function]
    turns = [run for run in turns if run.outcome is not Ended.SKIPPED]

    def may_pass(finding: Finding) -> bool:
        return finding.kind in _MAY_PASS or not all(run.has_failed for run in first.runs_of(finding.test or ""))

    def are_all_faulty(tests: list[str]) -> bool:
        return all(test in left for test in tests) and len({left[test].is_trusted for test in tests}) == 1

    head = next(reversed(left.values()))
    if head.kind is Kind.VACUOUS or are_all_faulty([run.id for run in turns]):
        how = {"is_unittest": any(run.is_unittest for run in turns), "may_pass": any(map(may_pass, left.values()))}
        _give(head, mark_function(plan, function.node, _reason(head), **how))
        return
    watched = first.watched.tests if first.watched else {}
    rows = {run.id: explainer.rows_of(function, watched.get(run.id, run)) for run in turns}
    for finding in left.values():
        own = rows.get(finding.test or "", [])
        if (
            own
            and are_all_faulty(sharers := [test for test in rows if rows[test] == own])
            and sharers[0] == finding.test
        ):
            lenient = any(may_pass(left[test]) for test in sharers)
            _give(finding, [edit for row in own for edit in mark_row(plan, row, _reason(finding), may_pass=lenient)])


def _give(finding: Finding, edits: list[Edit]) -> None:
    if edits:
        finding.remedy, finding.edits = Remedy.MARK, edits


def _reason(finding: Finding) -> str:
    if finding.why and finding.kind in (*_MAY_PASS, Kind.BROKEN):
        return f"{HEADLINES[finding.kind]}: {finding.why}"
    named = len(set(finding.got.values())) > 1
    got = dict.fromkeys(f"{name if named else 'the code'} {did}" for name, did in finding.got.items())
    return "; ".join(filter(None, (finding.expected and f"the test expects {finding.expected}", *got)))
