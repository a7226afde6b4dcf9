"""Run a suite that is a table: the program answers, and the host compares."""

import re
from collections.abc import Callable, Iterable, Iterator

from keyvet._core.observations import RETURNED, Call, Ending, Outcome, Reading, Run, StepRun
from keyvet._core.run_options import RunOptions
from keyvet._languages.python.runner import plain
from keyvet._languages.python.runner.players import Runner
from keyvet._languages.python.runner.session import LARGE, MAX_KEPT_IN_ALL, SMALL_BYTES, for_the_record
from keyvet._languages.python.suites.table import Entry

# Most wrong programs fail early, so few questions are sent ahead at first and more with each one passed.
MIN_AHEAD = 2
# Values whose comparison is not the plain one, or could be made slow.
_UNUSUAL = re.compile(rb'\{"(array|numpy|Decimal|Fraction|dtype)"')


# Given the run so far: the places of the entries that still need to be asked.
Places = Callable[[Run], Iterable[int]]


def tests_in(table: list[Entry]) -> list[Entry]:
    """A pair for which the reference has no output is no test."""
    return [entry for entry in table if entry.encoded] if table and table[0].judge else table


def run_table(table: list[Entry], player: Runner, terms: RunOptions, places: Places | None = None) -> Run | None:
    """None if the program gives something that only a real suite process can judge."""
    run = Run(Ending.PASSED, reached_program=True)
    entries = [entry for entry in table if entry.step not in terms.removed] if terms.removed else table
    entries = entries if terms.keep_going else tests_in(entries)
    turns: dict[int, int] = {}
    room = MAX_KEPT_IN_ALL
    for at in places(run) if places else range(len(entries)):
        entry = entries[at]
        outcome = terms.charge(run, player.observe(entry.question, _after(entries, at)))
        run.cases_run += 1
        holds = is_met(entry, outcome.value) if outcome.kind is RETURNED else False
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


def _after(entries: list[Entry], at: int) -> Iterator[bytes]:
    for entry in entries[at + 1 : 5 * at + MIN_AHEAD]:
        yield entry.question


def is_met(entry: Entry, data: bytes) -> bool | None:
    """Whether an encoded result passes. None if only a real suite process could say."""
    if entry.judge:
        return None if data == LARGE else entry.judge(data)
    if data == entry.encoded:
        return bool(entry.holds(entry.expected, entry.expected))
    if _UNUSUAL.search(data):
        return None
    value = plain.decode(data)
    try:
        return None if value is plain.NOT_PLAIN else bool(entry.holds(value, entry.expected))
    except (TypeError, ValueError, ArithmeticError, RecursionError):
        return None


def _step_run(entry: Entry, outcome: Outcome, holds: bool, turn: int) -> StepRun:
    call = Call(entry.question, for_the_record(outcome))
    if outcome.kind is not RETURNED:
        return StepRun(entry.step, Ending.STOPPED if outcome.is_fatal else Ending.RAISED, turn, calls=[call])
    reading = Reading(holds, call.outcome.value, entry.encoded) if entry.names_value else Reading(holds)
    return StepRun(entry.step, Ending.PASSED if holds else Ending.FAILED, turn, calls=[call], readings=[reading])
