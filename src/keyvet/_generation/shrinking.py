"""Shrinking: simpler versions of an input, with the largest cuts first.

These are only guesses. The caller runs each to see whether it is still valid and still exposes the same bug.
"""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from keyvet._generation.inputs import members
from keyvet._generation.invocations import Values, is_scenario, over_arguments
from keyvet._generation.trees import Tree, simpler_trees

_EXHAUSTED = object()


def simpler(values: Values) -> Iterator[Values]:
    """Versions of an input that are one step simpler."""
    if is_scenario(values):
        yield from ((values[0], *calls) for calls in _with_a_slice_cut(values[1:]))
    yield from over_arguments(values, _simpler_arguments)


def _simpler_arguments(values: Values, _path: str) -> Iterator[Values]:
    yield from _with_one_item_simpler(values)
    # Fields that must stay as long as each other can only lose an item together.
    lengths = {len(value) for value in values if type(value) in (list, str)}
    if len(lengths) == 1 and len(values) > 1:
        for index in range(lengths.pop()):
            yield tuple(_without_item(value, index) for value in values)


def _without_item(value: Any, index: int) -> Any:
    if type(value) in (list, str):
        return value[:index] + value[index + 1 :]
    return value


def _simpler_values(value: Any) -> Iterator[Any]:
    kind = type(value)
    if kind is int:
        yield from _with_fewer_digits(value)
    elif kind is float:
        yield from (new for new in (round(value, 0), round(value, 1), round(value, 2)) if new != value)
    elif kind is str:
        yield from (" ".join(words) for words in _with_a_slice_cut(value.split(" ")) if words)
        yield from _with_a_slice_cut(value)
    elif kind in (list, tuple):
        yield from _with_a_slice_cut(value)
        yield from _with_one_item_simpler(value)
    elif kind is Tree:
        yield from simpler_trees(value)
    elif kind is dict:
        yield from map(dict, _with_a_slice_cut(list(value.items())))
    elif kind in (set, frozenset):
        yield from map(kind, _with_a_slice_cut(members(value)))


def _with_fewer_digits(number: int) -> Iterator[int]:
    sign = -1 if number < 0 else 1
    size = abs(number)
    for smaller in dict.fromkeys((1, size // 100, size // 10, size % 100, size % 10, size // 2)):
        if len(str(smaller)) < len(str(size)):
            yield sign * smaller


def _with_a_slice_cut(items: Any) -> Iterator[Any]:
    """The sequence without each half, then without each quarter, and so on down to single items."""
    size = (len(items) + 1) // 2
    while size:
        for start in range(0, len(items), size):
            yield items[:start] + items[start + size :]
        size //= 2


def _with_one_item_simpler(items: Any) -> Iterator[Any]:
    """The sequence with one item simplified. The items take turns, so that a long one does not use up all the tries."""

    def versions(index: int) -> Iterator[Any]:
        for new in _simpler_values(items[index]):
            yield type(items)([*items[:index], new, *items[index + 1 :]])

    turns = zip_longest(*map(versions, range(len(items))), fillvalue=_EXHAUSTED)
    return (version for version in chain.from_iterable(turns) if version is not _EXHAUSTED)
