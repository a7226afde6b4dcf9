"""When an output counts as the expected one, for input and output pairs."""

import json
import math
import re
from decimal import Decimal
from importlib import import_module
from typing import Any

from keyvet._guest import codec

RELATIVE_TOLERANCE = 1e-9
_NUMBER = re.compile(r"[+-]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][+-]?\d{1,3})?", re.ASCII)
_SEQUENCES = ("tuple", "keys", "values")
_MAPPINGS = ("dict", "Counter", "OrderedDict", "defaultdict")


def same_tokens(output: str, expected: str, atol: float | None) -> bool:
    """White space is ignored. Only an expected decimal gets a tolerance, and none does if `atol` is None."""
    ours, theirs = output.split(), expected.split()
    if ours == theirs or atol is None or len(ours) != len(theirs):
        return ours == theirs
    return all(a == b or _is_near(a, b, atol) for a, b in zip(ours, theirs, strict=True))


def _is_near(token: str, expected: str, atol: float) -> bool:
    is_decimal = "." in expected or "e-" in expected.lower()
    if not (is_decimal and _NUMBER.fullmatch(expected) and _NUMBER.fullmatch(token)):
        return False
    ours, theirs = Decimal(token), Decimal(expected)
    return abs(ours - theirs) <= max(Decimal(repr(atol)), Decimal(RELATIVE_TOLERANCE) * abs(theirs))


def same_json(value: Any, expected: Any, atol: float | None) -> bool:
    if isinstance(value, list) and isinstance(expected, list):
        return len(value) == len(expected) and all(same_json(a, b, atol) for a, b in zip(value, expected, strict=True))
    if isinstance(value, dict) and isinstance(expected, dict):
        return value.keys() == expected.keys() and all(same_json(value[key], expected[key], atol) for key in value)
    if value == expected:
        return True
    is_decimal = isinstance(expected, float) or (isinstance(value, float) and isinstance(expected, int) and bool(atol))
    try:
        return (
            atol is not None and is_decimal and math.isclose(value, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=atol)
        )
    except (TypeError, OverflowError):
        return False


def as_json(data: bytes) -> Any:
    """An encoded value as JSON would hold it: tuples as lists, keys as text. ValueError if it has no such form."""
    try:
        return _converted(codec.load(data))
    except (codec.Undecodable, TypeError, LookupError, RecursionError, AttributeError) as error:
        raise ValueError(str(error)) from None


def _converted(tree: Any) -> Any:
    if isinstance(tree, list):
        if {list, dict}.isdisjoint(map(type, tree)):
            return tree
        return [_converted(item) if isinstance(item, list | dict) else item for item in tree]
    if not isinstance(tree, dict):
        return tree
    [(tag, body)] = tree.items()
    if tag == "int":
        return int(body, 16)
    if tag in ("set", "frozenset"):
        return _converted(
            sorted(body, key=lambda item: (0, item, b"") if type(item) is int else (1, 0, codec.dump(item)))
        )
    if tag in _SEQUENCES or tag in ("deque", "namedtuple"):
        return _converted(body[{"deque": 1, "namedtuple": 2}.get(tag, 0) :])
    if tag in _MAPPINGS:
        parts = _converted(body[len(body) % 2 :])
        return {k if isinstance(k, str) else json.dumps(k): v for k, v in zip(parts[::2], parts[1::2], strict=True)}
    if tag in ("array", "numpy"):
        value = codec.Decoder(lambda *_: None, share=False).value(tree)
        if import_module("numpy").asarray(value).dtype.kind in "biufU":
            return value.tolist()
    raise ValueError(f"JSON has no {tag}")
