"""Turns a run that carried on after failures into a result for each case, and counts the cases that passed.

A run records steps, and a case is more than its own step. Its result takes in the calls of the set-up steps that it
depends on, and fails if one of those did. A case in a loop has a result for each *turn*, or execution.

A case can also have a result without being reached. If a block round it failed first, it gets that failure. If it is an
`assert False` that an exception handler jumps over, it has passed. Such results get turn numbers that no real turn has,
and which are the same in every run, so that the results of different programs can be set side by side.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from keyvet._core.observations import Call, CaseResult, Ending, OutcomeKind, Run, StepRun, has_failed
from keyvet._core.plans import Plan, Step

# A failure that kept a case from being reached has a turn below zero. This one is for a fault of the whole run.
UNREACHED = -(1 << 62)
# The turns on which a case was jumped over count from here.
JUMPED = 1 << 62

# The results of each case, by turn.
CaseResults = dict[Step, dict[int, CaseResult]]


def results_by_case(plan: Plan, run: Run, cases: Sequence[Step]) -> CaseResults:
    """The results of these cases in one run."""
    results: CaseResults = {case: {} for case in cases}
    latest: dict[Step, StepRun] = {}
    # The calls that went into building each row, which come before its first turn.
    row_calls: dict[int | None, list[Call]] = {}
    for order, step_run in enumerate(run.steps):
        step = plan.steps[step_run.step]
        row = None if step_run.row is None else plan.rows.get(step_run.row)
        latest[step] = step_run
        if step in results:
            result = results[step][step_run.turn] = _with_support(step_run, _support_runs(step, latest), order)
            if step_run.row in row_calls:
                result.calls[:0] = row_calls[step_run.row]
        elif step_run.ending is Ending.PASSED and row and step in row.readers:
            if row.is_worked_out:
                row_calls.setdefault(step_run.row, []).extend(step_run.calls)
        elif has_failed(step_run):
            _pass_on_failure(plan, step_run, order, latest, results)
    _add_unreached(run, latest, results)
    return results


def _pass_on_failure(
    plan: Plan, failure: StepRun, order: int, latest: dict[Step, StepRun], results: CaseResults
) -> None:
    """Give the failure of a block, or of a call to a helper, to the cases inside that it kept from running."""
    row = plan.rows.get(failure.step)
    block = row.owner if row else plan.steps[failure.step]
    if not block.children:
        return
    if row and not row.is_relay:
        failure = replace(failure, row=failure.step)
    turn = -1 - failure.step - len(plan.steps) * failure.turn
    for case, turns in results.items():
        if block in case.ancestors():
            support = [] if row else _support_runs(case, latest)
            turns[turn] = _with_support(failure, support, order)


def _add_unreached(run: Run, latest: dict[Step, StepRun], results: CaseResults) -> None:
    """Add the results that no step reported: a fault of the whole run, and cases that were jumped over."""
    is_unexplained = run.ending is not Ending.PASSED and not any(map(has_failed, run.steps))
    for case, turns in results.items():
        if is_unexplained:
            turns[UNREACHED] = CaseResult(run.ending, run.error)
            continue
        turns |= _jumping_rows(case, turns, run)
        if not turns:
            # An `assert False` that a handler's `return` jumps over has passed.
            jumped = _with_support(StepRun(case.number, Ending.PASSED), _support_runs(case, latest), len(run.steps))
            if any(call.outcome.kind is not OutcomeKind.RETURNED for call in jumped.calls):
                turns[0] = jumped


def _jumping_rows(case: Step, turns: dict[int, CaseResult], run: Run) -> dict[int, CaseResult]:
    """The rows of a table that pass an `assert False` by raising, so that a handler jumps over it."""
    jumping_steps = {step.number for step in case.support if step.decides and step.is_setup}
    if not jumping_steps:
        return {}
    reached_rows = {None, *(result.row for result in turns.values())}
    jumps = {}
    for order, step_run in enumerate(run.steps):
        if step_run.step not in jumping_steps or step_run.row in reached_rows:
            continue
        if any(call.outcome.kind is OutcomeKind.RAISED for call in step_run.calls):
            result = CaseResult(Ending.PASSED, calls=step_run.calls, row=step_run.row, order=order)
            jumps[JUMPED + step_run.turn] = result
    return jumps


def _support_runs(case: Step, latest: dict[Step, StepRun]) -> list[StepRun]:
    """The latest run of each set-up step that a case depends on."""
    return [latest[step] for step in reversed(case.support) if not step.children and step in latest]


def _with_support(step_run: StepRun, support: list[StepRun], order: int) -> CaseResult:
    """The result of a case, with the calls of its set-up in front of its own."""
    calls: list[Call] = []
    for earlier in support:
        calls += earlier.calls
        if has_failed(earlier):  # whatever the case then did, it did with stale values or none
            return CaseResult(earlier.ending, earlier.error, calls, [], step_run.row, order)
    ending = Ending.PASSED if step_run.ending is Ending.UNWOUND else step_run.ending
    return CaseResult(ending, step_run.error, calls + step_run.calls, step_run.claim_results, step_run.row, order)


def counted_cases(plan: Plan) -> list[Step | int]:
    """The cases that count towards a program's share of passes. A row of a table, by number, stands for its assertions.

    They come from the text alone, so that no program can shrink the count.
    """
    rows = [row for row in plan.rows.values() if not (row.is_relay or row.is_excused or row.is_computed)]
    readers: set[Step] = set()
    for row in plan.rows.values():
        if not row.is_computed:
            readers.update(row.readers)
    cases = [case for case in plan.cases if readers.isdisjoint(case.ancestors()) and plan.is_graded(case)]
    return [*cases, *(row.number for row in rows)]


def cases_passed(plan: Plan, run: Run) -> int:
    return sum(result is not None and result.passed for result in deciding_results(plan, run).values())


def deciding_results(plan: Plan, run: Run) -> dict[Step | int, CaseResult | None]:
    """For each of `counted_cases`, its first failure or else a pass. A case that was not reached has None."""
    deciding: dict[Step | int, CaseResult | None] = dict.fromkeys(counted_cases(plan))
    for case, turns in results_by_case(plan, run, plan.cases).items():
        for result in turns.values():
            unit = case if case in deciding else result.row
            if unit is None or unit not in deciding:
                continue
            earlier = deciding[unit]
            if earlier is None or earlier.passed:
                deciding[unit] = result
    return deciding
