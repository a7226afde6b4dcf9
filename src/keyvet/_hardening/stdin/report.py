"""A hardened task that reads standard input, as rows of the output."""

from keyvet._audit.batch import program_ids
from keyvet._audit.panel import Panel
from keyvet._audit.rows import case_rows
from keyvet._audit.vetting import Status, status_of
from keyvet._core.diagnoses import Action, Diagnosis
from keyvet._core.observations import RETURNED, Outcome
from keyvet._core.plans import Plan
from keyvet._core.tasks import Program, Task
from keyvet._core.texts import size_of
from keyvet._generation.inputs import Origin
from keyvet._generation.stdin.checking import describe, describe_layout
from keyvet._generation.stdin.grammar import Source
from keyvet._hardening.mutants import MutantStatus
from keyvet._hardening.rows import MAX_DISPUTES, MutantRow, bare_row
from keyvet._hardening.stdin.building import NewCases
from keyvet._hardening.stdin.cases import Case
from keyvet._hardening.stdin.gates import Gates
from keyvet._hardening.stdin.mutants import ContestMutant
from keyvet._hardening.supplied import SUPPLIED_COUNTS
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.display import show_outcome, show_request, show_value
from keyvet._languages.python.values import literal_text
from keyvet._reporting.diffs import unified_diff
from keyvet._reporting.rows import (
    CaseEvidence,
    CaseRow,
    DisputedInput,
    HardenedSuite,
    InputRule,
    ProgramEvidence,
    SearchReport,
    Side,
    Survivor,
)


def suite_row(plan: Plan, panel: Panel, gates: Gates, own: list[Case], new: NewCases) -> HardenedSuite:
    """The row of a suite whose `plan` has the task's own tests and then the new cases."""
    vetted = gates.suite.vetted
    status, why = vetted.status, vetted.why
    if status is Status.WEAK and new.cases:
        status, why = status_of(plan, None, panel)
    row = bare_row(panel.executor.task, status, why, plan.suite)
    row.panel = program_ids(panel.members)
    row.inputs_tried = new.tried
    kept = [each for each in case_rows(gates.suite.original, vetted.decisions, panel.members) if _is_kept(each)]
    for line, (case_row, case) in enumerate(zip(kept, own, strict=True), 1):
        case_row.line, case_row.origin, case_row.exposes = line, case.origin, len(case.exposes)
    steps = plan.steps[len(own) :]
    row.cases = kept + [
        CaseRow(
            line=step.line,
            name=plan.name_of(step) or None,
            source=plan.source_of(step),
            diagnosis=Diagnosis.SOUND,
            action=Action.KEPT,
            why=f"the correct programs agree on it ({case.how})",
            evidence=CaseEvidence(show_request(case.request), show_value(case.answer), []),
            origin=case.origin,
            exposes=len(case.exposes),
        )
        for step, case in zip(steps, new.cases, strict=True)
    ]
    row.disputed = _disputed_inputs(gates)
    row.search = _search_report(gates, new)
    row.survivors = [_surviving_mutant(each) for each in new.mutants if each.status is MutantStatus.SURVIVED]
    if new.supplied.total():
        counts = dict(new.supplied, chosen=sum(case.origin is Origin.SUPPLIED for case in new.cases))
        row.supplied = {outcome: counts.get(outcome, 0) for outcome in SUPPLIED_COUNTS}
    return row


def mutant_row(task: Task, mutant: ContestMutant) -> MutantRow:
    is_caught_by_own = bool(mutant.exposed_by and mutant.exposed_by[0].judge)
    return MutantRow(
        task_id=task.task_id,
        program_id=mutant.name,
        of=mutant.original.program_id,
        change=mutant.change,
        side=_side_of(mutant),
        fate=mutant.status,
        caught_by_pool=is_caught_by_own if mutant.is_held_out else None,
        diff=_diff_of(mutant),
    )


def surviving_program(program: Program, side: Side, new: NewCases) -> Survivor:
    survivor = Survivor(program_id=program.program_id, kind="program", side=side, diff="")
    exposing = [each for target in new.targets if target.program is program for each in target.exposed_by.items()]
    if exposing:
        _add_input(survivor, *min(exposing, key=lambda each: each[0].size))
    return survivor


def _is_kept(case: CaseRow) -> bool:
    return case.action in (Action.KEPT, Action.REWRITTEN)


def _search_report(gates: Gates, new: NewCases) -> SearchReport:
    grammar = gates.grammar
    rules = dict(reversed(list(describe(grammar)))) if grammar else {}
    if gates.advisers:
        rules["a supplied validator accepts the input"] = Source.VALIDATOR
    return SearchReport(
        added=len(new.cases),
        large=sum(case.is_large for case in new.cases),
        added_bytes=sum(case.size + size_of(encoding.text_in(case.answer)) for case in new.cases),
        why_none=new.why_none,
        may_need_checker=new.may_need_checker,
        has_validator=gates.has_validator,
        ran_out=new.ran_out,
        layout=describe_layout(grammar.parts) if grammar else "",
        rules=[InputRule(rule, source) for rule, source in reversed(rules.items())],
        unread=grammar.unread if grammar else [],
        timings=gates.budget.timings,
    )


def _disputed_inputs(gates: Gates) -> list[DisputedInput]:
    """The shortest inputs on which correct programs differ: one for each program and way of differing."""
    rows: dict[tuple[object, bool], DisputedInput] = {}
    for case, program, outcome, _ in sorted(gates.disputes.found, key=lambda dispute: dispute.case.size):
        evidence = [
            ProgramEvidence(
                program.program_id,
                _what_it_did(outcome),
                literal_text(outcome.value) if outcome.kind is RETURNED else None,
            )
        ]
        if case.output and outcome.value != case.output:
            evidence.insert(
                0,
                ProgramEvidence(gates.lead.program_id, f"printed {show_value(case.output)}", literal_text(case.output)),
            )
        if case.request:
            question = gates.suite.executor.decisions.question_about(case.request)
            rows.setdefault(
                (program.program_id, outcome.kind is RETURNED),
                DisputedInput(show_request(case.request), evidence, question),
            )
    return list(rows.values())[:MAX_DISPUTES]


def _what_it_did(outcome: Outcome) -> str:
    return f"printed {show_value(outcome.value)}" if outcome.kind is RETURNED else show_outcome(outcome)


def _surviving_mutant(mutant: ContestMutant) -> Survivor:
    survivor = Survivor(program_id=mutant.name, kind="mutant", side=_side_of(mutant), diff=_diff_of(mutant))
    if mutant.exposed_by:
        _add_input(survivor, *mutant.exposed_by)
    return survivor


def _add_input(survivor: Survivor, case: Case, outcome: Outcome) -> None:
    survivor.input = show_request(case.request)
    survivor.expected = show_value(case.answer)
    survivor.got = _what_it_did(outcome).removeprefix("printed ")


def _side_of(mutant: ContestMutant) -> Side:
    return "held_out" if mutant.is_held_out else "build"


def _diff_of(mutant: ContestMutant) -> str:
    return unified_diff(mutant.name, mutant.original.source, mutant.code.source)
