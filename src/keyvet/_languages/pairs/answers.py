"""When an output counts as the expected one, for input and output pairs."""

import math
import re
from decimal import Decimal
from itertools import groupby
from typing import Any

from keyvet._core.rules import Comparison, LetterCase, Order

NUMBER = re.compile(r"[+-]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][+-]?\d{1,3})?", re.ASCII)
# No float is larger, and converting a huge integer to decimal digits takes quadratic time.
MAX_FLOAT_BITS = 1024
_HALF = Decimal("0.5")
_PLACES = re.compile(r"\.(\d*)")
_COLLECTIONS = (list, tuple, set, frozenset)


def same_text(output: str, expected: str, comparison: Comparison, given: str = "") -> bool:
    """Compare what a program printed for the input `given`, token by token."""
    if comparison.order is Order.ANY_LINES:
        ours, theirs = (_sorted_lines(text, comparison) for text in (output, expected))
        return len(ours) == len(theirs) and all(
            _same_tokens(a, b, comparison, given) for a, b in zip(ours, theirs, strict=True)
        )
    tokens, wanted = output.split(), expected.split()
    if comparison.order is not Order.KEPT:
        tokens, wanted = (_in_order(each, lambda t: _token_key(t, comparison), comparison) for each in (tokens, wanted))
    return _same_tokens(tokens, wanted, comparison, given)


def _same_tokens(ours: list[str], theirs: list[str], comparison: Comparison, given: str) -> bool:
    if ours == theirs or len(ours) != len(theirs):
        return ours == theirs
    recased = set()
    for token, expected in zip(ours, theirs, strict=True):
        if token == expected:
            continue
        if comparison.letter_case is not LetterCase.EXACT and token.lower() == expected.lower():
            recased.add(token.lower())
        elif not (NUMBER.fullmatch(token) and NUMBER.fullmatch(expected) and _is_near(token, expected, comparison)):
            return False
    recased -= {"yes", "no"}
    if recased and comparison.letter_case is LetterCase.IGNORED_UNLESS_COPIED:
        return recased.isdisjoint(given.lower().split())
    return True


def is_decimal(number: str) -> bool:
    """An exponent needs its sign, since a word such as 12e3 may well be hexadecimal."""
    return any(mark in number.lower() for mark in (".", "e-", "e+"))


def places_of(number: str) -> int:
    return len(found[1]) if (found := _PLACES.search(number)) else 0


def _is_near(number: str, expected: str, comparison: Comparison) -> bool:
    """In decimal arithmetic, which loses no digit of a large number."""
    wanted = Decimal(expected)
    error = abs(Decimal(number) - wanted)
    allowed = max(Decimal(repr(comparison.absolute)), Decimal(repr(comparison.relative)) * abs(wanted))
    if not is_decimal(expected):
        # A relative tolerance must not stretch from a large whole number to the next.
        return comparison.whole_as_decimal and is_decimal(number) and error <= allowed and error < _HALF
    if 0 < comparison.rounded_from <= places_of(expected):
        allowed = max(allowed, _HALF.scaleb(int(wanted.as_tuple().exponent)))
    has_tolerance = comparison.absolute or comparison.relative or comparison.whole_as_decimal
    return bool(has_tolerance) and error <= allowed


def _sorted_lines(text: str, comparison: Comparison) -> list[list[str]]:
    lines = filter(None, map(str.split, text.split("\n")))
    return sorted(lines, key=lambda line: [_token_key(token, comparison) for token in line])


def _token_key(token: str, comparison: Comparison) -> tuple[Any, ...]:
    return _value_key(Decimal(token) if NUMBER.fullmatch(token) else token, comparison)


def _in_order(items: Any, key: Any, comparison: Comparison) -> list[Any]:
    ordered = sorted(items, key=key)
    return [next(alike) for _, alike in groupby(ordered, key)] if comparison.order is Order.SET else ordered


def _value_key(value: Any, comparison: Comparison) -> tuple[Any, ...]:
    """Sorts values of any types, so that those which may be alike come to the same place."""
    if isinstance(value, int | float | Decimal):
        return 0, value
    if isinstance(value, str):
        return 1, value if comparison.letter_case is LetterCase.EXACT else value.lower()
    if isinstance(value, list | tuple):
        return 2, [_value_key(item, comparison) for item in value]
    if isinstance(value, dict | set | frozenset):
        return 3, sorted(_value_key(item, comparison) for item in (value.items() if isinstance(value, dict) else value))
    return 4, repr(value)


def same_result(value: Any, expected: Any, comparison: Comparison) -> bool:
    """Compare what a function returned."""
    if comparison.order is not Order.KEPT and isinstance(value, _COLLECTIONS) and isinstance(expected, _COLLECTIONS):
        value, expected = (
            _in_order(each, lambda v: _value_key(v, comparison), comparison) for each in (value, expected)
        )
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
    # A large float is written in full, or its shortest form could pass for a whole number that it is not.
    written = f"{value:.1f}" if isinstance(value, float) and value.is_integer() else repr(value)
    return _is_near(written, repr(expected), comparison)


def _is_real(value: Any) -> bool:
    if type(value) is int:
        return value.bit_length() <= MAX_FLOAT_BITS
    return type(value) is float and math.isfinite(value)
