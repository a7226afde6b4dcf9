"""The rules by which an output matches the expected one, for input and output pairs.

Printed text is compared token by token, and a returned value member by member. The task's `Comparison` says what may
differ: order, letter case, and how far a number may be off. Where order does not count, both sides are sorted first,
by a key that brings items which may match to the same place.
"""

import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from itertools import groupby
from typing import Any

from keyvet._core.pair_rules import Comparison, LetterCase, Order

NUMBER = re.compile(r"[+-]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][+-]?\d{1,3})?", re.ASCII)
# No float is larger, and converting a huge integer to decimal digits takes quadratic time.
MAX_FLOAT_BITS = 1024
_HALF = Decimal("0.5")
_PLACES = re.compile(r"\.(\d*)")
_COLLECTIONS = (list, tuple, set, frozenset)


def same_text(output: str, expected: str, comparison: Comparison, given: str = "") -> bool:
    """Whether what a program printed for the input `given` matches the expected text."""
    if output.rstrip() == expected.rstrip():  # the commonest difference, and far quicker than splitting a long text
        return True
    if comparison.order is Order.ANY_LINES:
        lines = _sorted_lines(output, comparison)
        expected_lines = _sorted_lines(expected, comparison)
        if len(lines) != len(expected_lines):
            return False
        return all(_same_tokens(a, b, comparison, given) for a, b in zip(lines, expected_lines, strict=True))
    tokens = output.split()
    expected_tokens = expected.split()
    if comparison.order is not Order.KEPT:
        tokens = _sorted_items(tokens, _token_key, comparison)
        expected_tokens = _sorted_items(expected_tokens, _token_key, comparison)
    return _same_tokens(tokens, expected_tokens, comparison, given)


def _same_tokens(tokens: list[str], expected_tokens: list[str], comparison: Comparison, given: str) -> bool:
    if tokens == expected_tokens:
        return True
    if len(tokens) != len(expected_tokens):
        return False
    recased = set()
    for token, expected in zip(tokens, expected_tokens, strict=True):
        if token == expected:
            continue
        if comparison.letter_case is not LetterCase.EXACT and token.lower() == expected.lower():
            recased.add(token.lower())
        elif not (NUMBER.fullmatch(token) and NUMBER.fullmatch(expected) and _is_near(token, expected, comparison)):
            return False
    recased -= {"yes", "no"}
    if recased and comparison.letter_case is LetterCase.IGNORED_UNLESS_COPIED:
        return recased.isdisjoint(given.lower().split())
    return not (recased and comparison.letter_case is LetterCase.IGNORED_IN_YES_AND_NO)


def is_decimal(number: str) -> bool:
    """Whether a number is written as a decimal. An exponent needs its sign, since 12e3 may well be hexadecimal."""
    return any(mark in number.lower() for mark in (".", "e-", "e+"))


def places_of(number: str) -> int:
    """How many digits follow the decimal point."""
    found = _PLACES.search(number)
    if not found:
        return 0
    return len(found[1])


def _is_near(number: str, expected: str, comparison: Comparison) -> bool:
    """Whether a number is within the tolerance. This uses decimal arithmetic, which loses no digit of a large one."""
    target = Decimal(expected)
    error = abs(Decimal(number) - target)
    allowed = max(Decimal(repr(comparison.absolute)), Decimal(repr(comparison.relative)) * abs(target))
    if not is_decimal(expected):
        # A relative tolerance must not stretch from a large whole number to the next.
        return comparison.whole_as_decimal and is_decimal(number) and error <= allowed and error < _HALF
    if 0 < comparison.rounded_from <= places_of(expected):
        allowed = max(allowed, _HALF.scaleb(int(target.as_tuple().exponent)))
    has_tolerance = comparison.absolute or comparison.relative or comparison.whole_as_decimal
    return bool(has_tolerance) and error <= allowed


def _sorted_lines(text: str, comparison: Comparison) -> list[list[str]]:
    lines = filter(None, map(str.split, text.split("\n")))
    return sorted(lines, key=lambda line: [_token_key(token, comparison) for token in line])


def _token_key(token: str, comparison: Comparison) -> tuple[Any, ...]:
    if NUMBER.fullmatch(token):
        return _value_key(Decimal(token), comparison)
    return _value_key(token, comparison)


def _sorted_items(items: Iterable[Any], key_of: Callable[[Any, Comparison], Any], comparison: Comparison) -> list[Any]:
    """The items in order, and without repeats if they are compared as a set."""

    def key(item: Any) -> Any:
        return key_of(item, comparison)

    ordered = sorted(items, key=key)
    if comparison.order is Order.SET:
        return [next(alike) for _, alike in groupby(ordered, key)]
    return ordered


def _value_key(value: Any, comparison: Comparison) -> tuple[Any, ...]:
    """A sort key for values of any types, which brings those that may match to the same place."""
    if isinstance(value, int | float | Decimal):
        return 0, value
    if isinstance(value, str):
        if comparison.letter_case is LetterCase.EXACT:
            return 1, value
        return 1, value.lower()
    if isinstance(value, list | tuple):
        return 2, [_value_key(item, comparison) for item in value]
    if isinstance(value, dict):
        return 3, sorted(_value_key(item, comparison) for item in value.items())
    if isinstance(value, set | frozenset):
        return 3, sorted(_value_key(item, comparison) for item in value)
    return 4, repr(value)


def same_result(value: Any, expected: Any, comparison: Comparison) -> bool:
    """Whether what a function returned matches the expected value."""
    if comparison.order is not Order.KEPT and isinstance(value, _COLLECTIONS) and isinstance(expected, _COLLECTIONS):
        value = _sorted_items(value, _value_key, comparison)
        expected = _sorted_items(expected, _value_key, comparison)
    return _same_value(value, expected, comparison)


def _same_value(value: Any, expected: Any, comparison: Comparison) -> bool:
    if any(isinstance(value, kind) and isinstance(expected, kind) for kind in (list, tuple)):
        return len(value) == len(expected) and all(
            _same_value(a, b, comparison) for a, b in zip(value, expected, strict=True)
        )
    if isinstance(value, dict) and isinstance(expected, dict):
        return value.keys() == expected.keys() and all(_same_value(value[k], expected[k], comparison) for k in value)
    if value == expected:
        return True
    if isinstance(value, str) and isinstance(expected, str):
        return comparison.letter_case is not LetterCase.EXACT and value.lower() == expected.lower()
    if isinstance(value, complex) and isinstance(expected, complex):
        return _same_value([value.real, value.imag], [expected.real, expected.imag], comparison)
    if not (_is_real(value) and _is_real(expected)):
        return False
    if isinstance(value, float) and value.is_integer():
        # A large float is written in full, or its shortest form could pass for a whole number that it is not.
        return _is_near(f"{value:.1f}", repr(expected), comparison)
    return _is_near(repr(value), repr(expected), comparison)


def _is_real(value: Any) -> bool:
    if type(value) is int:
        return value.bit_length() <= MAX_FLOAT_BITS
    return type(value) is float and math.isfinite(value)
