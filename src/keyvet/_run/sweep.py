"""Get through the passing stretches of a long table, hundreds of calls to a message.

A sweep never fails a program. Whatever it does not see pass is asked again in the usual way.
"""

import marshal
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from keyvet._cases.table import Entry
from keyvet._guest.control import SWEEP
from keyvet._run import calls
from keyvet._run.observations import Kind, Outcome, Run
from keyvet._run.subject import SMALL_BYTES, Subject
from keyvet._run.tabled import is_met
from keyvet._run.terms import Terms

# A shorter table gains more from the stored calls that it shares with other suites.
LONG_TABLE = 64
# A call that never ends costs its time limit twice if a sweep meets it, and most are among the first few.
LEAD_IN = 12
# Most wrong programs fail early, so a sweep covers only this many times the entries before it.
GROWTH, MOST_CALLS = 4, 512


class Sweep:
    """One table, for all the programs that are put to it. Its entries all call one function."""

    def __init__(self, table: list[Entry]) -> None:
        self._table = table
        prepared = [calls.prepare(entry.question) for entry in table]
        self._function = prepared[0][1]
        self._arguments = [arguments for _, _, arguments in prepared]
        self._is_possible = all(self._arguments)
        self._offsets = [0, *accumulate(map(len, self._arguments))]
        # For each entry, a result that has passed it. Most programs give the same.
        self._passing: list[bytes | None] = [None] * len(table)

    def outcomes(self, subject: Subject) -> list[Outcome]:
        """Those of the first entries, as far as sweeps can get."""
        found: list[bytes] = []
        while len(found) < len(self._table) and (values := self._values(subject, len(found))[1]):
            found += values
        return [Outcome(Kind.RETURNED, value) for value in found]

    def unsettled(self, subject: Subject, terms: Terms, run: Run) -> Iterator[int]:
        """The places of the entries that must be asked singly. The others are added to the run as passed."""
        yield from range(LEAD_IN)
        at = LEAD_IN
        while at < len(self._table):
            seconds, values = self._values(subject, at)
            if run.all_calls + seconds > terms.total_seconds:
                break
            passed = self._count_passing(at, values)
            run.cases_run += passed
            at += passed
            if not values or passed < len(values):
                break
            run.all_calls += seconds
        yield from range(at, len(self._table))

    def _values(self, subject: Subject, at: int) -> tuple[float, list[bytes]]:
        """The time taken, and the results of some entries from this one on; perhaps of none."""
        if not self._is_possible:
            return 0.0, []
        with_room = bisect_right(self._offsets, self._offsets[at] + calls.MOST_BYTES) - 1
        end = max(at + 1, min(with_room, at + GROWTH * at, at + MOST_CALLS))
        message = SWEEP + b"\n" + marshal.dumps((self._function, self._arguments[at:end]))
        seconds, values = subject.sweep(self._table[at].question, message)
        return seconds, values[: end - at]

    def _count_passing(self, start: int, values: list[bytes]) -> int:
        if values == self._passing[start : start + len(values)]:
            return len(values)
        for at, value in enumerate(values, start):
            entry = self._table[at]
            if value != self._passing[at]:
                if not is_met(entry, value):
                    return at - start
                if value == entry.encoded or len(value) <= SMALL_BYTES:
                    self._passing[at] = entry.encoded if value == entry.encoded else value
        return len(values)
