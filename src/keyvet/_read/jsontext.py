"""JSON that may hold integers of any length, which Python's own limit on digits would refuse."""

import json
from decimal import Decimal
from typing import Any

# Converting takes quadratic time. Real data sets reach about 100,000 digits.
MOST_DIGITS = 1_000_000
_LIMITED_DIGITS = 4000


def loads(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except ValueError:
        return json.loads(text, parse_int=_integer)


def dumps(value: Any, ensure_ascii: bool = False) -> str:
    try:
        return json.dumps(value, ensure_ascii=ensure_ascii)
    except ValueError:
        if isinstance(value, dict):
            pairs = (f"{dumps(str(key), ensure_ascii)}: {dumps(item, ensure_ascii)}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(dumps(item, ensure_ascii) for item in value) + "]"
        return str(Decimal(value))


def _integer(digits: str) -> int:
    if len(digits) > MOST_DIGITS:
        raise ValueError(f"an integer has more than {MOST_DIGITS:,} digits")
    if len(digits) <= _LIMITED_DIGITS:
        return int(digits)
    if digits.startswith("-"):
        return -_integer(digits[1:])
    half = len(digits) // 2
    scale: int = 10**half
    return _integer(digits[:-half]) * scale + _integer(digits[-half:])
