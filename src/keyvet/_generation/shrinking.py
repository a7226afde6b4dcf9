"""Simpler versions of an input, the boldest first. Like any proposal, each must be run to be believed."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from keyvet._generation.inputs import Values, members

_NOTHING = object()


def simpler(values: Values) -> Iterator[Values]:
    yield from _with_simpler_items(values)
    # Fields that must stay as long as each other can only lose an item together.
    lengths = {len(value) for value in values if type(value) in (list, str)}
    for at in range(lengths.pop()) if len(lengths) == 1 and len(values) > 1 else ():
        yield tuple(value[:at] + value[at + 1 :] if type(value) in (list, str) else value for value in values)


def _simpler(value: Any) -> Iterator[Any]:
    kind = type(value)
    if kind is int:
        sign = -1 if value < 0 else 1
        sizes = (1, abs(value) // 100, abs(value) // 10, abs(value) % 100, abs(value) % 10, abs(value) // 2)
        yield from (sign * size for size in dict.fromkeys(sizes) if len(str(size)) < len(str(abs(value))))
    elif kind is float:
        yield from (new for new in (round(value, 0), round(value, 1), round(value, 2)) if new != value)
    elif kind is str:
        yield from (" ".join(words) for words in _shorter(value.split(" ")) if words)
        yield from _shorter(value)
    elif kind in (list, tuple):
        yield from _shorter(value)
        yield from _with_simpler_items(value)
    elif kind in (set, frozenset, dict):
        yield from map(kind, _shorter(list(value.items()) if kind is dict else members(value)))


def _shorter(items: Any) -> Iterator[Any]:
    size = (len(items) + 1) // 2
    while size:
        yield from (items[:at] + items[at + size :] for at in range(0, len(items), size))
        size //= 2


def _with_simpler_items(items: Any) -> Iterator[Any]:
    """Each item in turn, so that a long one does not use up all the tries."""

    def versions(at: int) -> Iterator[Any]:
        return (type(items)([*items[:at], new, *items[at + 1 :]]) for new in _simpler(items[at]))

    turns = zip_longest(*map(versions, range(len(items))), fillvalue=_NOTHING)
    return (version for version in chain.from_iterable(turns) if version is not _NOTHING)
