"""Compare the values that programs gave, and write them as Python literals."""

import cmath
import math
from collections.abc import Iterable
from itertools import combinations
from typing import Any

from keyvet._languages.python.runner import encoding

RELATIVE_TOLERANCE = 1e-9
# A longer expected value would make a suite that nobody can read.
MAX_LITERAL_CHARACTERS = 4000


def all_agree(encoded: Iterable[bytes], atol: float | None) -> bool:
    """Whether every two of these encoded values agree. If `atol` is None, floats must be equal."""
    distinct = list(dict.fromkeys(encoded))
    if len(distinct) == 1:
        return True
    values = [encoding.decode(data) for data in distinct]
    try:
        return all(agree(one, other, atol) for one, other in combinations(values, 2))
    except (ArithmeticError, ValueError, TypeError, RecursionError):
        return False


def agree(one: Any, other: Any, atol: float | None) -> bool:
    """As `==`, except that floats agree within the tolerance."""
    if one is encoding.NOT_PLAIN or other is encoding.NOT_PLAIN:
        return False
    one, other = _without_numpy(one), _without_numpy(other)
    if isinstance(one, int | float | complex) and isinstance(other, int | float | complex):
        if atol is None or (isinstance(one, int) and isinstance(other, int)):
            return one == other
        return cmath.isclose(one, other, rel_tol=RELATIVE_TOLERANCE, abs_tol=atol)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(agree(one[key], other[key], atol) for key in one)
    if any(isinstance(one, kind) and isinstance(other, kind) for kind in (list, tuple)):
        return len(one) == len(other) and all(agree(a, b, atol) for a, b in zip(one, other, strict=True))
    return bool(one == other)


def members_of(container: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> Iterable[Any]:
    """The items of a list or a tuple, or the values of a dict."""
    if isinstance(container, dict):
        return container.values()
    return container


def holds_float(value: Any) -> bool:
    """Whether a value is or holds a finite float or complex number."""
    value = _without_numpy(value)
    if isinstance(value, dict | list | tuple):
        return any(map(holds_float, members_of(value)))
    return _is_finite_float(value)


def _is_finite_float(value: object) -> bool:
    return isinstance(value, float | complex) and cmath.isfinite(value)


def as_literal(value: Any, quote: str = "'") -> str | None:
    """Source text that needs no import and equals the value, if there is any."""
    try:
        text = _literal(value, quote)
    except (ValueError, RecursionError):
        return None
    if len(text) > MAX_LITERAL_CHARACTERS:
        return None
    return text


def literal_text(encoded: bytes) -> str | None:
    """An encoded value as a literal, if it has one."""
    return as_literal(encoding.decode(encoded))


def _without_numpy(value: Any) -> Any:
    if type(value).__module__ == "numpy":
        return value.tolist()
    return value


def _literal(value: Any, quote: str) -> str:
    if type(value).__module__ == "numpy" and value.shape == ():
        value = value.item()
    if isinstance(value, float) and math.isinf(value):
        return f"float({quote}{value}{quote})"
    if isinstance(value, str) and "'" not in value and '"' not in value:
        return quote + repr(value)[1:-1] + quote
    if value is None or isinstance(value, int | str | bytes) or _is_finite_float(value):
        return repr(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k, quote)}: {_literal(v, quote)}" for k, v in value.items()) + "}"
    if not isinstance(value, list | tuple | set | frozenset):
        raise ValueError("it has no literal")
    items = [_literal(item, quote) for item in value]
    if isinstance(value, list):
        return f"[{', '.join(items)}]"
    if isinstance(value, tuple):
        if len(items) == 1:
            return f"({items[0]},)"
        return f"({', '.join(items)})"
    if not items:
        return "set()" if isinstance(value, set) else "frozenset()"
    members = "{" + ", ".join(sorted(items)) + "}"
    if isinstance(value, set):
        return members
    return f"frozenset({members})"
