"""Runs a suite that is a table: the program answers each request, and the host compares the result.

The second half of the file has what every run goes through, table or not: loading the program, and guarding it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from keyvet._core.observations import RETURNED, Call, ClaimResult, Ending, Outcome, OutcomeKind, Run, StepRun
from keyvet._core.plans import Plan, TableEntry
from keyvet._core.run_options import RunOptions
from keyvet._execution.decisions import Decisions
from keyvet._languages.python.runner.responders import (
    DecidedResponder,
    FilteredResponder,
    Responder,
    StopLimitedResponder,
)
from keyvet._languages.python.runner.session import MAX_KEPT_TOTAL_BYTES, SMALL_BYTES, trimmed
from keyvet._sandbox.sandbox import Sandbox

# Most wrong programs fail early, so few requests are sent ahead at first and more with each one passed.
MIN_AHEAD = 2


# Given the run so far: the indexes of the entries that still need to be asked.
EntrySelector = Callable[[Run], Iterable[int]]


def run_table(plan: Plan, responder: Responder, options: RunOptions, select: EntrySelector | None = None) -> Run | None:
    """Run the table on a loaded program. Gives None if a result can be judged only by a real suite process."""
    run = Run(Ending.PASSED, reached_program=True)
    entries = plan.graded_entries
    if options.keep_going:
        entries = plan.table or ()
    if options.removed:
        entries = [entry for entry in entries if entry.step not in options.removed]
    if options.takes_any_failure and not select:
        # A program that has failed one suite often fails the next on the same input.
        entries = sorted(entries, key=lambda entry: not responder.knows(entry.request))
    turns: dict[int, int] = {}
    room = MAX_KEPT_TOTAL_BYTES
    indexes = select(run) if select else range(len(entries))
    for at in indexes:
        entry = entries[at]
        outcome = options.charge(run, responder.observe(entry.request, _likely_next(entries, at)))
        run.cases_run += 1
        is_met = outcome.kind is RETURNED and (
            entry.is_met_by_huge() if outcome.is_huge else entry.is_met(outcome.value)
        )
        if is_met is None:
            return None
        if options.keep_going:
            room -= len(outcome.value)
            if room <= 0:
                outcome = trimmed(outcome, SMALL_BYTES)
            turns[entry.step] = turns.get(entry.step, -1) + 1
            run.steps.append(_step_run(entry, outcome, is_met, turns[entry.step]))
        elif not is_met:
            run.steps.append(_step_run(entry, outcome, is_met, 0))
            run.ending = run.steps[0].ending
            if outcome.is_fatal:
                run.fault = outcome
            break
    return run


def _likely_next(entries: Sequence[TableEntry], at: int) -> Iterator[bytes]:
    for entry in entries[at + 1 : 5 * at + MIN_AHEAD]:
        yield entry.request


def _step_run(entry: TableEntry, outcome: Outcome, is_met: bool, turn: int) -> StepRun:
    call = Call(entry.request, trimmed(outcome))
    if outcome.kind is not RETURNED:
        ending = Ending.STOPPED if outcome.is_fatal else Ending.RAISED
        return StepRun(entry.step, ending, turn, calls=[call])
    claim = ClaimResult(is_met, call.outcome.value, entry.encoded) if entry.names_value else ClaimResult(is_met)
    ending = Ending.PASSED if is_met else Ending.FAILED
    return StepRun(entry.step, ending, turn, calls=[call], claim_results=[claim])


class Guards(NamedTuple):
    """What stands between a suite and a program: the inputs that are kept from it, and a person's decisions."""

    refuses: Callable[[bytes], bool] | None = None
    decisions: Decisions | None = None


def with_guards(responder: Responder, options: RunOptions, guards: Guards) -> Responder:
    """Wrap a responder in its guards, and give up on it after `options.max_stops` stops."""
    if guards.decisions:
        responder = DecidedResponder(responder, guards.decisions.results_for)
    if guards.refuses:
        responder = FilteredResponder(responder, guards.refuses)
    if options.max_stops:
        responder = StopLimitedResponder(responder, options.max_stops)
    return responder


def load_and_run_table(
    sandbox: Sandbox, plan: Plan, responder: Responder, options: RunOptions, select: EntrySelector | None = None
) -> Run | None:
    """As `run_table`, with the program loaded first. Also None if the suite is no table."""
    if plan.table is None:
        return None
    run = run_program(
        sandbox, responder, lambda: run_table(plan, responder, options, select) or Run(Ending.UNSUPPORTED)
    )
    if run.ending is Ending.UNSUPPORTED:
        return None
    return run


def run_program(sandbox: Sandbox, responder: Responder, make_run: Callable[[], Run]) -> Run:
    """As `run_program_once`, but made again if a process is killed from outside."""
    return sandbox.retry_if_killed(lambda: run_program_once(responder, make_run))


def run_program_once(responder: Responder, make_run: Callable[[], Run]) -> Run:
    """Load the program, make the run, and add any fault that shows only at its end."""
    loaded = responder.begin()
    if loaded.kind is not OutcomeKind.RETURNED:
        return not_loaded(loaded)
    try:
        run = make_run()
    finally:
        fault = responder.end()
    run.slowest_call = max(run.slowest_call, loaded.seconds)
    if fault:
        run.ending = Ending.STOPPED
        run.fault = fault
    return run


def not_loaded(loaded: Outcome) -> Run:
    """The run of any suite on a program that failed to load in this way."""
    return Run(Ending.NOT_LOADED, fault=trimmed(loaded), timed_out=loaded.kind is OutcomeKind.TIMEOUT)


def returned_values(outcomes: Sequence[Outcome], count: int) -> list[bytes | None]:
    """The value of each outcome that has one. No outcomes at all mean that the program did not load."""
    if not outcomes:
        return [None] * count
    return [outcome.value if outcome.kind is RETURNED else None for outcome in outcomes]
