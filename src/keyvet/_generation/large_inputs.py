"""A few inputs that are as long as a task's text allows. Each is written as a short expression that makes it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from keyvet._generation.argument_rules import ArgumentRules, Quantity
from keyvet._generation.dictionary import children
from keyvet._generation.invocations import Values

# An input of a smaller size is the search's to find.
MIN_LENGTH = 300
MAX_LENGTH = 100_000
STYLES = ("scattered", "rising", "level")
# A prime, so that its multiples come round to every value before they repeat.
_STRIDE = 1_000_003


class Computed(NamedTuple):
    """A value, and the source that makes it."""

    value: Any
    source: str


def large_versions(seed: Values, rules: ArgumentRules, max_length: int) -> Iterator[tuple[Values, str]]:
    """Versions of an input with its lists and texts at their longest, each with the source of its arguments."""
    for style in STYLES:
        arguments = [_large(value, path, rules, max_length, style) for path, value in children("", seed)]
        if any(arguments):
            made = [each or Computed(value, repr(value)) for each, value in zip(arguments, seed, strict=True)]
            yield tuple(each.value for each in made), ", ".join(each.source for each in made)


def _large(value: Any, path: str, rules: ArgumentRules, max_length: int, style: str) -> Computed | None:
    longest = rules.ranges.get(Quantity(path, is_length=True), (0, math.inf))[1]
    if not MIN_LENGTH <= longest < math.inf:
        return None
    length = min(int(longest), max_length)
    if type(value) is str and path in rules.alphabets:
        return _large_text(length, rules.alphabets[path].replace(" ", ""), style)
    low, high = rules.ranges.get(Quantity(f"{path}[]"), (-math.inf, math.inf))
    if type(value) is list and set(map(type, value)) == {int} and isinstance(low, int) and isinstance(high, int):
        return _large_list(length, low, high, style)
    return None


def _large_list(length: int, low: int, high: int, style: str) -> Computed:
    span = high - low + 1
    if style == "level":
        return Computed([high] * length, f"[{high}] * {length}")
    if style == "rising":
        values = [low + i * span // length for i in range(length)]
        return Computed(values, f"[{low} + i * {span} // {length} for i in range({length})]")
    values = [low + i * _STRIDE % span for i in range(length)]
    return Computed(values, f"[{low} + i * {_STRIDE} % {span} for i in range({length})]")


def _large_text(length: int, letters: str, style: str) -> Computed:
    count = len(letters)
    if style == "level":
        return Computed(letters[0] * length, f"{letters[0]!r} * {length}")
    if style == "rising":
        text = "".join(letters[i * count // length] for i in range(length))
        return Computed(text, f"''.join({letters!r}[i * {count} // {length}] for i in range({length}))")
    text = "".join(letters[i**3 % _STRIDE % count] for i in range(length))
    return Computed(text, f"''.join({letters!r}[i**3 % {_STRIDE} % {count}] for i in range({length}))")
