"""Reads and writes JSON that may hold integers of any length.

Python's `json` refuses an integer of more than 4,300 digits, and data sets hold such. Each function here tries `json`
first, and takes a slower way only after that error. `members` also says where each value lies in the text, so that one
can be replaced without touching the rest.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from keyvet._core.tasks import Row

_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_encode_readably = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).encode
# Converting takes quadratic time. Real data sets reach about 100,000 digits.
MAX_DIGITS = 1_000_000
_MAX_BUILTIN_DIGITS = 4000
_SPACE = re.compile(r"[ \t\r\n]*")


class Member(NamedTuple):
    """A value in an array or an object, and where it lies in the text."""

    key: str | None
    value: Any
    start: int
    end: int


def loads(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except ValueError:
        return json.loads(text, parse_int=_parse_integer)


def dumps(value: Any, ensure_ascii: bool = False, default: Callable[[Any], Any] | None = None) -> str:
    try:
        return json.dumps(value, ensure_ascii=ensure_ascii, default=default)
    except ValueError:
        if isinstance(value, dict):
            pairs = (f"{dumps(str(k), ensure_ascii)}: {dumps(v, ensure_ascii, default)}" for k, v in value.items())
            return "{" + ", ".join(pairs) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(dumps(item, ensure_ascii, default) for item in value) + "]"
        return str(Decimal(value))


def skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    assert space is not None  # the pattern matches an empty text too
    return space.end()


def members(text: str, start: int) -> tuple[list[Member], int]:
    """The members of the array or object at `start`, and the offset just past its end."""
    closer = "]" if text[start] == "[" else "}"
    found: list[Member] = []
    at = skip_space(text, start + 1)
    while not text.startswith(closer, at):
        key = None
        if found:
            at = _skip_delimiter(",", text, at)
        if closer == "}":
            if not text.startswith('"', at):
                raise json.JSONDecodeError("Expecting property name enclosed in double quotes", text, at)
            key, at = _value_at(text, at)
            at = _skip_delimiter(":", text, skip_space(text, at))
        value, end = _value_at(text, at)
        found.append(Member(key, value, at, end))
        at = skip_space(text, end)
    return found, at + 1


def _skip_delimiter(delimiter: str, text: str, at: int) -> int:
    if at >= len(text):
        raise json.JSONDecodeError("Cut off", text, at)
    if not text.startswith(delimiter, at):
        raise json.JSONDecodeError(f"Expecting {delimiter!r} delimiter", text, at)
    return skip_space(text, at + 1)


def _value_at(text: str, at: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder().raw_decode(text, at)
    except json.JSONDecodeError:
        raise
    except ValueError:
        return json.JSONDecoder(parse_int=_parse_integer).raw_decode(text, at)


def _parse_integer(digits: str) -> int:
    """Convert by halves, until each part is short enough for `int`."""
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"an integer has more than {MAX_DIGITS:,} digits")
    if len(digits) <= _MAX_BUILTIN_DIGITS:
        return int(digits)
    if digits.startswith("-"):
        return -_parse_integer(digits[1:])
    half = len(digits) // 2
    scale: int = 10**half
    return _parse_integer(digits[:-half]) * scale + _parse_integer(digits[-half:])


def json_line(row: Row) -> bytes:
    """One line of a JSON Lines file, in readable UTF-8 where the text allows it.

    Unicode line breaks are escaped, for readers that split on them.
    """
    try:
        text = _encode_readably(row)
        if not text.isascii():
            text = text.translate(_LINE_BREAKS)
        return text.encode() + b"\n"
    except ValueError:  # a lone surrogate, or an integer too long for Python's own limit
        return dumps(row, ensure_ascii=True, default=str).encode() + b"\n"
