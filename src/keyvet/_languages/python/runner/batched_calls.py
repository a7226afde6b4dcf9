"""Get through the passing stretches of a long table, hundreds of calls to a message.

A sweep never fails a program. Whatever it does not see pass is asked again in the usual way. A large value
comes with a mark, its digest. Once that value has passed an entry, later programs need send only the mark.
"""

import marshal
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from keyvet._core.observations import Outcome, OutcomeKind, Run
from keyvet._core.plans import TableEntry
from keyvet._core.run_options import RunOptions
from keyvet._guest.wire import BATCHED_CALLS, DIGEST_MARK
from keyvet._languages.python.runner import calls
from keyvet._languages.python.runner.session import SMALL_BYTES, PythonSession

# A shorter table gains more from the stored calls that it shares with other suites.
LONG_TABLE = 64
# A call that never ends costs its time limit twice if a sweep meets it, and most are among the first few.
LEAD_IN = 12
# Most wrong programs fail early, so a sweep covers only this many times the entries before it.
GROWTH, MAX_CALLS = 4, 512


class BatchedCalls:
    """One table, for all the programs that are put to it. Its entries all call one function.

    `known` are the outcomes of a reference, by question, with any mark as their rest.
    """

    def __init__(self, table: Sequence[TableEntry], known: Mapping[bytes, Outcome] | None = None) -> None:
        self._table = table
        self._marks: dict[int, set[bytes]] = {
            at: {outcome.rest}
            for at, entry in enumerate(table if known else ())
            if known and (outcome := known.get(entry.request)) and outcome.rest and entry.is_met(outcome.value)
        }
        prepared = [calls.prepare(entry.request) for entry in table]
        self._function = prepared[0][1]
        self._arguments = [arguments for _, _, arguments in prepared]
        self._is_possible = all(self._arguments)
        self._offsets = [0, *accumulate(map(len, self._arguments))]
        # For each entry, a result that has passed it. Most programs give the same.
        self._passing: list[bytes | None] = [None] * len(table)

    def outcomes(self, subject: PythonSession) -> list[Outcome]:
        """Those of the first entries, as far as sweeps can get."""
        found: list[bytes] = []
        while len(found) < len(self._table) and (values := self._values(subject, len(found), False)[1]):
            found += values
        return [Outcome(OutcomeKind.RETURNED, value, rest=mark) for mark, value in map(_parts, found)]

    def unsettled(self, subject: PythonSession, terms: RunOptions, run: Run) -> Iterator[int]:
        """The places of the entries that must be asked singly. The others are added to the run as passed."""
        yield from range(LEAD_IN)
        at, by_marks = LEAD_IN, True
        while at < len(self._table):
            seconds, values = self._values(subject, at, by_marks)
            if run.all_calls + seconds > terms.total_seconds:
                break
            passed = self._count_passing(at, values)
            run.cases_run += passed
            at += passed
            if passed < len(values) and by_marks and at in self._marks:
                by_marks = False  # its value may be another that is also right, such as 2.0 for 2
            elif not values or passed < len(values):
                break
            else:
                run.all_calls += seconds
        yield from range(at, len(self._table))

    def _values(self, subject: PythonSession, at: int, by_marks: bool) -> tuple[float, list[bytes]]:
        """The time taken, and the results of some entries from this one on; perhaps of none."""
        if not self._is_possible:
            return 0.0, []
        with_room = bisect_right(self._offsets, self._offsets[at] + calls.MAX_BYTES) - 1
        end = max(at + 1, min(with_room, at + GROWTH * at, at + MAX_CALLS))
        marks_only = [by_marks and place in self._marks for place in range(at, end)]
        message = BATCHED_CALLS + b"\n" + marshal.dumps((self._function, self._arguments[at:end], marks_only))
        seconds, values = subject.sweep(self._table[at].request, message)
        return seconds, values[: end - at]

    def _count_passing(self, start: int, values: list[bytes]) -> int:
        if values == self._passing[start : start + len(values)]:
            return len(values)
        for at, given in enumerate(values, start):
            if given == self._passing[at] or (len(given) <= SMALL_BYTES and given in self._marks.get(at, ())):
                continue
            entry, (mark, value) = self._table[at], _parts(given)
            if not (value and entry.is_met(value)):
                return at - start
            if mark:
                self._marks.setdefault(at, set()).add(mark)
            elif len(value) <= SMALL_BYTES or value == entry.encoded:
                self._passing[at] = value
        return len(values)


def has_mark(outcome: Outcome) -> bool:
    """Whether one of `BatchedCalls.outcomes` carries the mark of its value."""
    return (outcome.rest or b"").startswith(DIGEST_MARK)


def _parts(given: bytes) -> tuple[bytes | None, bytes]:
    """The mark, if it has a real one, and the value, if it has that."""
    if not given.startswith(DIGEST_MARK):
        return None, given
    mark, _, value = given.partition(b" ")
    return None if mark == DIGEST_MARK else mark, value
