"""What each case saw in a run: its own step, together with the steps that set it up."""

from collections.abc import Sequence

from msgspec.structs import replace

from keyvet._core.observations import Call, CaseResult, Ending, OutcomeKind, Run, StepRun, has_failed
from keyvet._core.plans import Plan, Step

# What befalls a case without its being reached has a turn below zero; this one is for a fault of the whole run.
UNREACHED = -(1 << 62)
# The turns on which a case was jumped over count from here.
JUMPED = 1 << 62


Sightings = dict[Step, dict[int, CaseResult]]


def sightings_in(plan: Plan, run: Run, cases: Sequence[Step]) -> Sightings:
    seen: Sightings = {case: {} for case in cases}
    latest: dict[Step, StepRun] = {}
    # The calls that went into building each row, which come before its first turn.
    built: dict[int | None, list[Call]] = {}
    for order, ran in enumerate(run.steps):
        step = plan.steps[ran.step]
        row = None if ran.row is None else plan.rows.get(ran.row)
        latest[step] = ran
        if step in seen:
            sighting = seen[step][ran.turn] = _with_support(ran, _support_runs(step, latest), order)
            if ran.row in built:
                sighting.calls[:0] = built[ran.row]
        elif ran.ending is Ending.PASSED and row and step in row.readers:
            if row.is_worked_out:
                built.setdefault(ran.row, []).extend(ran.calls)
        elif has_failed(ran):  # a block, or a call to a helper, that failed on the way to its cases
            is_row = ran.step in plan.rows
            holder = plan.rows[ran.step].owner if is_row else step
            failure = replace(ran, row=ran.step) if is_row and not plan.rows[ran.step].is_relay else ran
            for case in (case for case in cases if holder.children and holder in case.ancestors()):
                earlier = [] if is_row else _support_runs(case, latest)
                seen[case][-1 - ran.step - len(plan.steps) * ran.turn] = _with_support(failure, earlier, order)

    is_unexplained = run.ending is not Ending.PASSED and not any(map(has_failed, run.steps))
    for case, turns in seen.items():
        if is_unexplained:
            turns[UNREACHED] = CaseResult(run.ending, run.error)
        elif jumps := _rows_that_jump(case, turns, run):
            turns |= jumps
        elif not turns and (earlier := _support_runs(case, latest)):
            # An `assert False` that a handler's `return` jumps over has passed.
            jumped = _with_support(StepRun(case.number, Ending.PASSED), earlier, len(run.steps))
            if any(call.outcome.kind is not OutcomeKind.RETURNED for call in jumped.calls):
                turns[0] = jumped
    return seen


def _rows_that_jump(case: Step, turns: dict[int, CaseResult], run: Run) -> dict[int, CaseResult]:
    """The rows of a table that pass an `assert False` by raising, so that a handler jumps over it."""
    jumping = {step.number for step in case.support if step.decides and step.is_setup}
    reached = {None, *(sighting.row for sighting in turns.values())} if jumping else set()
    return {
        JUMPED + ran.turn: CaseResult(Ending.PASSED, calls=ran.calls, row=ran.row, order=order)
        for order, ran in enumerate(run.steps if jumping else ())
        if ran.step in jumping
        and ran.row not in reached
        and any(c.outcome.kind is OutcomeKind.RAISED for c in ran.calls)
    }


def _support_runs(case: Step, latest: dict[Step, StepRun]) -> list[StepRun]:
    return [latest[step] for step in reversed(case.support) if not step.children and step in latest]


def _with_support(ran: StepRun, support: list[StepRun], order: int) -> CaseResult:
    calls: list[Call] = []
    for earlier in support:
        calls += earlier.calls
        if has_failed(earlier):  # whatever the case then did, it did with stale values or none
            return CaseResult(earlier.ending, earlier.error, calls, [], ran.row, order)
    ending = Ending.PASSED if ran.ending is Ending.UNWOUND else ran.ending
    return CaseResult(ending, ran.error, calls + ran.calls, ran.readings, ran.row, order)
