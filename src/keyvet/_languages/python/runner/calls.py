"""Many calls in one message, in the form that a program's process reads quickest."""

import marshal
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from keyvet._guest.wire import CALLS
from keyvet._languages.python.runner import plain

# Calls that follow a failure are wasted, and those that wait take the program's memory.
MAX_CALLS, MAX_BYTES = 128, 1 << 16
# A longer question goes as it is, so that the cache stays small.
MAX_PREPARED_BYTES = 1 << 12
# marshal would turn a bytearray or an array into bytes, and only a sandbox has the hash seed that orders a set.
_OTHER_TAG = re.compile(rb'\{"(?!(?:tuple|dict|int|bytes)")\w+":')


def one_load(questions: Iterable[bytes]) -> list[bytes]:
    """The first of them, and as many more as one message should hold, once each."""
    load: list[bytes] = []
    room = MAX_BYTES
    for question in questions:
        room -= len(question)
        if load and (room < 0 or len(load) == MAX_CALLS):
            break
        load.append(question)
    return list(dict.fromkeys(load))


def pack(questions: Iterable[bytes]) -> bytes:
    calls = [_prepared(asked) if len(asked) <= MAX_PREPARED_BYTES else (asked, "", b"") for asked in questions]
    return CALLS + b"\n" + marshal.dumps(calls)


def prepare(question: bytes) -> tuple[bytes, str, bytes]:
    """The question, its function, and its marshalled arguments if it is a plain call."""
    _, operation, function, keywords, trees = question.split(b"\n")
    is_plain = (operation, keywords) == (b"call", b"[]") and not _OTHER_TAG.search(trees)
    if is_plain and isinstance(values := plain.decode(trees), list):
        with suppress(ValueError):  # nested too deeply
            return question, function.decode(), marshal.dumps(values)
    return question, "", b""


_prepared = lru_cache(maxsize=2048)(prepare)  # every program of a task is asked the same
