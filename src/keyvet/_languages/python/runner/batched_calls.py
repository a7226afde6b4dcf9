"""Gets through the passing stretches of a long table quickly, with hundreds of calls to a message.

A batch never fails a program: whatever it does not see pass is asked again singly, in the usual way. So a batch can
leave out all that a failure would need, such as the time of each call, and its results are not cached.

A large value comes with its digest. Once that value has passed an entry, later programs need send only the digest.
A reference whose own results are the expected values is not asked for them again.
"""

import marshal
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from keyvet._core.observations import RETURNED, Outcome, Run
from keyvet._core.plans import TableEntry
from keyvet._core.run_options import FIRST, RunOptions
from keyvet._guest.wire import BATCHED_CALLS, DIGEST_MARK
from keyvet._languages.python.runner.messages import MAX_BATCH_BYTES, prepare_call
from keyvet._languages.python.runner.session import SMALL_BYTES, PythonSession

# A shorter table gains more from the stored calls that it shares with other suites.
MIN_BATCHED_ENTRIES = 64
# A call that never ends costs its time limit twice if a batch meets it, and most are among the first few.
LEAD_IN = 12
# A batch has only this many times the calls that the last got through. Most wrong programs fail early, and a slow one
# would be sent many calls that it has no time for.
GROWTH, MAX_CALLS = 4, 512


class ReferenceResults(NamedTuple):
    """A reference's source, and its outcomes on one table by request. Each has any digest as its `rest`."""

    source: str
    outcomes: dict[bytes, Outcome]


class BatchedCalls:
    """One table, prepared for all the programs that are run on it. Its entries all call one function.

    `reference` is given if the table's expected values came from one.
    """

    def __init__(self, table: Sequence[TableEntry], reference: ReferenceResults | None = None) -> None:
        self._table = table
        self._reference = reference
        # By index, the digests of large values that have passed an entry.
        self._digests: dict[int, set[bytes]] = {}
        if reference:
            for at, entry in enumerate(table):
                outcome = reference.outcomes[entry.request]
                if outcome.rest and outcome.rest.startswith(DIGEST_MARK) and entry.is_met(outcome.value):
                    self._digests[at] = {outcome.rest}
        prepared = [prepare_call(entry.request) for entry in table]
        self._function = prepared[0][1]
        self._arguments = [arguments for _, _, arguments in prepared]
        self._can_batch = all(self._arguments)
        self._offsets = [0, *accumulate(map(len, self._arguments))]
        # For each entry, a result that has passed it. Most programs give the same.
        self._passing: list[bytes | None] = [None] * len(table)

    def outcomes(self, session: PythonSession) -> list[Outcome]:
        """The outcomes of the first entries, as far as batches can get.

        A batch's time goes to its last call, which is the only one that can have been slow.
        """
        found: list[Outcome] = []
        size = LEAD_IN
        while len(found) < len(self._table):
            seconds, values = self._run_batch(session, len(found), size, by_digest=False)
            if not values:
                break
            size = GROWTH * len(values)
            for number, (digest, value) in enumerate(map(_digest_and_value, values), 1):
                found.append(Outcome(RETURNED, value, seconds if number == len(values) else 0.0, digest))
        return found

    def indexes_to_ask(self, session: PythonSession, options: RunOptions, run: Run) -> Iterator[int]:
        """The indexes of the entries that must be asked singly. The others are added to the run as passed."""
        known = self._known_outcomes(session)
        times = [outcome.seconds for outcome in known]  # which were had with a reference's longer limits
        if known and max(times) < options.limits.cpu_seconds * options.scale and sum(times) <= options.total_seconds:
            return self._indexes_not_met(known, run)
        return self._indexes_past_batches(session, options, run)

    def _known_outcomes(self, session: PythonSession) -> list[Outcome]:
        """The outcome of each entry, if the session is of the reference that gave them."""
        if self._reference and (session.config.source, session.config.variant) == (self._reference.source, FIRST):
            return [self._reference.outcomes[entry.request] for entry in self._table]
        return []

    def _indexes_not_met(self, outcomes: list[Outcome], run: Run) -> Iterator[int]:
        for at, (entry, outcome) in enumerate(zip(self._table, outcomes, strict=True)):
            if outcome.kind is RETURNED and entry.is_met(outcome.value):
                run.cases_run += 1
                run.all_calls += outcome.seconds
            else:
                yield at

    def _indexes_past_batches(self, session: PythonSession, options: RunOptions, run: Run) -> Iterator[int]:
        yield from range(LEAD_IN)
        at = LEAD_IN
        size = GROWTH * LEAD_IN
        by_digest = True
        while at < len(self._table):
            seconds, values = self._run_batch(session, at, size, by_digest)
            size = GROWTH * len(values)
            if run.all_calls + seconds > options.total_seconds:
                break
            passed = self._count_passing(at, values)
            run.cases_run += passed
            at += passed
            if passed < len(values) and by_digest and at in self._digests:
                by_digest = False  # its value may be another that is also right, such as 2.0 for 2
            elif not values or passed < len(values):
                break
            else:
                run.all_calls += seconds
        yield from range(at, len(self._table))

    def _run_batch(self, session: PythonSession, at: int, size: int, by_digest: bool) -> tuple[float, list[bytes]]:
        """The time taken, and the results of up to `size` entries from this one on; perhaps of none."""
        if not self._can_batch:
            return 0.0, []
        end_by_size = bisect_right(self._offsets, self._offsets[at] + MAX_BATCH_BYTES) - 1
        end = max(at + 1, min(end_by_size, at + size, at + MAX_CALLS))
        digests_only = [by_digest and index in self._digests for index in range(at, end)]
        message = BATCHED_CALLS + b"\n" + marshal.dumps((self._function, self._arguments[at:end], digests_only))
        seconds, values = session.call_batch(self._table[at].request, message)
        return seconds, values[: end - at]

    def _count_passing(self, start: int, values: list[bytes]) -> int:
        """How many of the values pass their entries, up to the first that does not."""
        if values == self._passing[start : start + len(values)]:
            return len(values)
        for at, given in enumerate(values, start):
            if given == self._passing[at] or (len(given) <= SMALL_BYTES and given in self._digests.get(at, ())):
                continue
            entry = self._table[at]
            digest, value = _digest_and_value(given)
            if not (value and entry.is_met(value)):
                return at - start
            if digest:
                self._digests.setdefault(at, set()).add(digest)
            elif len(value) <= SMALL_BYTES or value == entry.encoded:
                self._passing[at] = value
        return len(values)


def _digest_and_value(given: bytes) -> tuple[bytes | None, bytes]:
    """Split a result of a batch. Either part may be missing."""
    if not given.startswith(DIGEST_MARK):
        return None, given
    digest, _, value = given.partition(b" ")
    if digest == DIGEST_MARK:
        return None, value
    return digest, value
