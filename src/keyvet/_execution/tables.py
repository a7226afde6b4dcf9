"""Run a suite that is a table, in which the program answers and the host compares; and what every run goes through."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from keyvet._core.observations import RETURNED, Call, Ending, Outcome, OutcomeKind, Reading, Run, StepRun
from keyvet._core.plans import Plan, TableEntry
from keyvet._core.run_options import RunOptions
from keyvet._languages.python.runner.players import Rationed, Responder, Screened
from keyvet._languages.python.runner.session import MAX_KEPT_IN_ALL, SMALL_BYTES, for_the_record
from keyvet._sandbox.sandbox import Sandbox

# Most wrong programs fail early, so few questions are sent ahead at first and more with each one passed.
MIN_AHEAD = 2


# Given the run so far: the places of the entries that still need to be asked.
Places = Callable[[Run], Iterable[int]]


def run_table(plan: Plan, player: Responder, terms: RunOptions, places: Places | None = None) -> Run | None:
    """None if the program gives something that only a real suite process can judge."""
    run = Run(Ending.PASSED, reached_program=True)
    entries = (plan.table or ()) if terms.keep_going else plan.graded_entries
    if terms.removed:
        entries = [entry for entry in entries if entry.step not in terms.removed]
    turns: dict[int, int] = {}
    room = MAX_KEPT_IN_ALL
    for at in places(run) if places else range(len(entries)):
        entry = entries[at]
        outcome = terms.charge(run, player.observe(entry.request, _after(entries, at)))
        run.cases_run += 1
        holds = entry.is_met(outcome.value) if outcome.kind is RETURNED else False
        if holds is None:
            return None
        if terms.keep_going:
            room -= len(outcome.value)
            outcome = outcome if room > 0 else for_the_record(outcome, SMALL_BYTES)
            turns[entry.step] = turns.get(entry.step, -1) + 1
            run.steps.append(_step_run(entry, outcome, holds, turns[entry.step]))
        elif not holds:
            run.steps.append(_step_run(entry, outcome, holds, 0))
            run.ending, run.fault = run.steps[0].ending, outcome if outcome.is_fatal else None
            break
    return run


def _after(entries: Sequence[TableEntry], at: int) -> Iterator[bytes]:
    for entry in entries[at + 1 : 5 * at + MIN_AHEAD]:
        yield entry.request


def _step_run(entry: TableEntry, outcome: Outcome, holds: bool, turn: int) -> StepRun:
    call = Call(entry.request, for_the_record(outcome))
    if outcome.kind is not RETURNED:
        return StepRun(entry.step, Ending.STOPPED if outcome.is_fatal else Ending.RAISED, turn, calls=[call])
    reading = Reading(holds, call.outcome.value, entry.encoded) if entry.names_value else Reading(holds)
    return StepRun(entry.step, Ending.PASSED if holds else Ending.FAILED, turn, calls=[call], readings=[reading])


def guarded(player: Responder, terms: RunOptions, refuses: Callable[[bytes], bool] | None) -> Responder:
    """The same program, spared the inputs that are refused, and asked no more once it has been stopped too often."""
    if refuses:
        player = Screened(player, refuses)
    return Rationed(player, terms.most_stops) if terms.most_stops else player


def play_table(
    sandbox: Sandbox, plan: Plan, player: Responder, terms: RunOptions, places: Places | None = None
) -> Run | None:
    """As `run_table`, with the program loaded first. Also None if the suite is no table."""
    if plan.table is None:
        return None
    run = played(sandbox, player, lambda: run_table(plan, player, terms, places) or Run(Ending.UNSUPPORTED))
    return None if run.ending is Ending.UNSUPPORTED else run


def played(sandbox: Sandbox, player: Responder, play: Callable[[], Run]) -> Run:
    """As `play_once`, but made again if a process is killed from outside."""
    return sandbox.despite_kills(lambda: play_once(player, play))


def play_once(player: Responder, play: Callable[[], Run]) -> Run:
    """Load the program, make the run, and add any fault that shows only at its end."""
    loaded = player.begin()
    if loaded.kind is not OutcomeKind.RETURNED:
        return not_loaded(loaded)
    try:
        run = play()
    finally:
        fault = player.end()
    run.slowest_call = max(run.slowest_call, loaded.seconds)
    if fault:
        run.ending, run.fault = Ending.STOPPED, fault
    return run


def not_loaded(loaded: Outcome) -> Run:
    return Run(Ending.NOT_LOADED, fault=for_the_record(loaded), timed_out=loaded.kind is OutcomeKind.TIMEOUT)


def returned_values(outcomes: Sequence[Outcome], count: int) -> list[bytes | None]:
    """The value of each outcome that has one. No outcomes at all mean that the program did not load."""
    return [each.value if each.kind is RETURNED else None for each in outcomes] or [None] * count
