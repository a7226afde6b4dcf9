"""JSON that may hold integers of any length, which Python's own limit on digits would refuse."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from keyvet._core.tasks import Row

_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_readable = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).encode
# Converting takes quadratic time. Real data sets reach about 100,000 digits.
MAX_DIGITS = 1_000_000
_LIMITED_DIGITS = 4000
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
        return json.loads(text, parse_int=_integer)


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
    return found.end() if (found := _SPACE.match(text, at)) else at


def members(text: str, start: int) -> tuple[list[Member], int]:
    """What the array or object at `start` holds, and where it ends."""
    closer = "]" if text[start] == "[" else "}"
    found: list[Member] = []
    at = skip_space(text, start + 1)
    while not text.startswith(closer, at):
        key = None
        if found:
            at = _after(",", text, at)
        if closer == "}":
            if not text.startswith('"', at):
                raise json.JSONDecodeError("Expecting property name enclosed in double quotes", text, at)
            key, at = _value_at(text, at)
            at = _after(":", text, skip_space(text, at))
        value, end = _value_at(text, at)
        found.append(Member(key, value, at, end))
        at = skip_space(text, end)
    return found, at + 1


def _after(delimiter: str, text: str, at: int) -> int:
    if not text.startswith(delimiter, at):
        raise json.JSONDecodeError(f"Expecting {delimiter!r} delimiter" if at < len(text) else "Cut off", text, at)
    return skip_space(text, at + 1)


def _value_at(text: str, at: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder().raw_decode(text, at)
    except json.JSONDecodeError:
        raise
    except ValueError:
        return json.JSONDecoder(parse_int=_integer).raw_decode(text, at)


def _integer(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"an integer has more than {MAX_DIGITS:,} digits")
    if len(digits) <= _LIMITED_DIGITS:
        return int(digits)
    if digits.startswith("-"):
        return -_integer(digits[1:])
    half = len(digits) // 2
    scale: int = 10**half
    return _integer(digits[:-half]) * scale + _integer(digits[-half:])


def json_line(row: Row) -> bytes:
    """Readable UTF-8 where the text allows it. Unicode line breaks are escaped, for readers that split on them."""
    try:
        text = _readable(row)
        return (text if text.isascii() else text.translate(_LINE_BREAKS)).encode() + b"\n"
    except ValueError:  # a lone surrogate, or an integer too long for Python's own limit
        return dumps(row, ensure_ascii=True, default=str).encode() + b"\n"
