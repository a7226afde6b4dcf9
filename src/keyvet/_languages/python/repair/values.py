"""Compare the values that programs gave, and write them as Python."""

import cmath
import math
from collections.abc import Iterable
from itertools import combinations
from typing import Any

from keyvet._languages.python.runner import plain

RELATIVE_TOLERANCE = 1e-9
# A longer expected value would make a suite that nobody can read.
MAX_LITERAL_CHARACTERS = 4000


def all_agree(encoded: Iterable[bytes], atol: float | None) -> bool:
    """With no `atol` at all, floats must be equal."""
    distinct = list(dict.fromkeys(encoded))
    if len(distinct) == 1:
        return True
    values = [plain.decode(data) for data in distinct]
    try:
        return all(agree(one, other, atol) for one, other in combinations(values, 2))
    except (ArithmeticError, ValueError, TypeError, RecursionError):
        return False


def agree(one: Any, other: Any, atol: float | None) -> bool:
    """As `==`, except that floats agree within the tolerance."""
    if one is plain.NOT_PLAIN or other is plain.NOT_PLAIN:
        return False
    one, other = _builtin(one), _builtin(other)
    if isinstance(one, int | float | complex) and isinstance(other, int | float | complex):
        if atol is None or (isinstance(one, int) and isinstance(other, int)):
            return one == other
        return cmath.isclose(one, other, rel_tol=RELATIVE_TOLERANCE, abs_tol=atol)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(agree(one[key], other[key], atol) for key in one)
    if any(isinstance(one, kind) and isinstance(other, kind) for kind in (list, tuple)):
        return len(one) == len(other) and all(agree(a, b, atol) for a, b in zip(one, other, strict=True))
    return bool(one == other)


def holds_float(value: Any) -> bool:
    value = _builtin(value)
    if isinstance(value, dict | list | tuple):
        return any(map(holds_float, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float | complex) and cmath.isfinite(value)


def as_literal(value: Any, quote: str = "'") -> str | None:
    """Source text that needs no import and equals the value, if there is any."""
    try:
        text = _literal(value, quote)
    except (ValueError, RecursionError):
        return None
    return text if len(text) <= MAX_LITERAL_CHARACTERS else None


def _builtin(value: Any) -> Any:
    return value.tolist() if type(value).__module__ == "numpy" else value


def _literal(value: Any, quote: str) -> str:
    if type(value).__module__ == "numpy" and value.shape == ():
        value = value.item()
    if isinstance(value, float) and math.isinf(value):
        return f"float({quote}{value}{quote})"
    if isinstance(value, str) and "'" not in value and '"' not in value:
        return quote + repr(value)[1:-1] + quote
    if (
        value is None
        or isinstance(value, int | str | bytes)
        or (isinstance(value, float | complex) and cmath.isfinite(value))
    ):
        return repr(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k, quote)}: {_literal(v, quote)}" for k, v in value.items()) + "}"
    if not isinstance(value, list | tuple | set | frozenset):
        raise ValueError("it has no literal")
    items = [_literal(item, quote) for item in value]
    if isinstance(value, list):
        return f"[{', '.join(items)}]"
    if isinstance(value, tuple):
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    members = "{" + ", ".join(sorted(items)) + "}" if items else "set()"
    return members if isinstance(value, set) else f"frozenset({members if items else ''})"
