"""The record that a traced program leaves, which is the same in every language.

It is a row of 64-bit words in the machine's own order: the count of steps, and then each branch that was taken, as its
number and its hit count. The program could have written anything in its place.
"""

from keyvet._languages.protocols import Trace

WORD_BYTES = 8
MAX_BRANCHES = 1 << 16
MAX_RECORD_BYTES = WORD_BYTES * (1 + 2 * MAX_BRANCHES)
# Enough for every bucket of a 64-bit count.
BUCKETS = 128


def read_trace(record: bytes) -> Trace | None:
    """The trace in a record, or None if it is malformed."""
    if len(record) > MAX_RECORD_BYTES or len(record) % (2 * WORD_BYTES) != WORD_BYTES:
        return None
    words = memoryview(record).cast("Q").tolist()
    branches, counts = words[1::2], words[2::2]
    if max(branches, default=0) >= MAX_BRANCHES:
        return None
    features = (branch * BUCKETS + _bucket_of(count) for branch, count in zip(branches, counts, strict=True))
    return Trace(frozenset(features), words[0])


def _bucket_of(count: int) -> int:
    """Counts are told apart as 1, 2, 3, 4 to 7, 8 to 15, and so on."""
    return count if count < 4 else count.bit_length() + 1
