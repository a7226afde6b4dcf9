"""Write values as text: as a literal where there is one, and otherwise as their `repr`."""

from __future__ import annotations

import math
import re
from typing import Any

MAX_CHARACTERS = 4000
_SCALARS = (type(None), bool, int, str, bytes)
_ADDRESS = re.compile(r" (at 0x[0-9a-f]+|id='\d+')")


def literal_of(value: Any, exact: bool = False) -> str | None:
    """The literal for a value, or None. Unless it must be `exact`, a subclass of a container is written as its base."""
    try:
        text = _literal(value, exact, [MAX_CHARACTERS])
    except Exception:
        return None
    return text if len(text) <= MAX_CHARACTERS else None


def value_of(literal: str) -> Any:
    return eval(literal, {"__builtins__": {"set": set}})  # Python 3.8's `literal_eval` lacks the empty set


def is_close(one: Any, other: Any) -> bool:
    """Compare more loosely than a written case will, so that only a real difference counts."""
    if isinstance(other, float) and isinstance(one, (int, float)):
        return abs(one) < 1e300 and math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-9)
    if type(one) is type(other) and isinstance(one, (list, tuple)) and len(one) == len(other):
        return all(map(is_close, one, other))
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return all(is_close(one[key], other[key]) for key in one)
    return bool(one == other)


def show_value(value: Any) -> dict[str, Any]:
    """A value as the host's `ShownValue`."""
    text = literal_of(value)
    return {"text": text or repr_of(value), "is_literal": text is not None}


def repr_of(value: Any) -> str:
    """A `repr` that cannot fail, and that has no addresses, since those differ from run to run."""
    try:
        return _ADDRESS.sub("", repr(value)[:MAX_CHARACTERS])
    except Exception:
        return f"<{type(value).__name__} object>"


def _literal(value: Any, exact: bool, room: list[int]) -> str:
    """Write a literal, or raise ValueError. `room[0]` counts down the values that may still be written."""
    kind = type(value)
    room[0] -= 1
    if room[0] > 0 and (kind in _SCALARS or (kind is float and math.isfinite(value))):
        return repr(value)
    base = next((base for base in (list, tuple, dict, set) if issubclass(kind, base)), None)
    if room[0] <= 0 or base is None or (exact and kind is not base):
        raise ValueError("it has no literal")
    if base is dict:
        pairs = (f"{_literal(k, exact, room)}: {_literal(v, exact, room)}" for k, v in dict.items(value))
        return "{" + ", ".join(pairs) + "}"
    items = [_literal(item, exact, room) for item in base.__iter__(value)]
    if base is set:
        return "{" + ", ".join(sorted(items)) + "}" if items else "set()"
    if base is list:
        return f"[{', '.join(items)}]"
    if len(items) == 1:
        return f"({items[0]},)"
    return f"({', '.join(items)})"
