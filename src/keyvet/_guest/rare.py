"""The less common values that cross by copy, each as a tag and plain parts. Their modules load only when met."""

import math
import re
import sys
from collections import OrderedDict, namedtuple
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any

TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (bool, int, float, complex, str, bytes, list, tuple, dict, set, frozenset, object, type(None))
}
_VIEWS = {type(getattr(kind(), view)()): view for kind in (dict, OrderedDict) for view in ("keys", "values", "items")}
_DTYPE = re.compile(r"[<>|][biufcSUmM]\d{1,6}(\[\w{1,8}\])?")
# Reducing a fraction takes quadratic time, so a forged one must not be huge.
MOST_FRACTION_BITS = 1 << 18
# An empty array carries no data to vouch for its shape.
MOST_EMPTY_ROWS = 1 << 16


def _is(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and issubclass(type(value), kind)


def is_array(value: Any) -> bool:
    return "numpy" in sys.modules and _is(value, "numpy", "ndarray") and _has_plain_dtype(value)


def _has_plain_dtype(value: Any) -> bool:
    return bool(value.dtype.kind == "O" or _DTYPE.fullmatch(value.dtype.str))


def flatten_array(array: Any) -> list[object]:
    data = tuple(array.flat) if array.dtype.kind == "O" else array.tobytes()
    return [array.dtype.str, array.shape, data]


def build_array(dtype: str, shape: tuple[int, ...], data: Any) -> Any:
    numpy = import_module("numpy")
    if not data and math.prod(size or 1 for size in shape) > MOST_EMPTY_ROWS:
        raise ValueError("an empty array of enormous shape")
    if dtype == "|O":
        return numpy.fromiter(data, dtype=object, count=len(data)).reshape(shape)
    if not _DTYPE.fullmatch(dtype):
        raise ValueError("not a plain dtype")
    return numpy.frombuffer(data, dtype=dtype).reshape(shape).copy()


def flatten(value: Any) -> tuple[str, list[object]] | None:
    kind = type(value)
    if kind is complex:
        return "complex", [value.real, value.imag]
    if kind is range or kind is slice:
        return kind.__name__, [value.start, value.stop, value.step]
    if kind in _VIEWS:
        return _VIEWS[kind], list(value)
    if value is Ellipsis:
        return "ellipsis", []
    if kind is type and value in TYPES.values():
        return "type", [value.__name__]
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return "namedtuple", [kind.__name__, tuple(kind._fields), *value]
    if _is(value, "decimal", "Decimal"):
        return "Decimal", [import_module("decimal").Decimal.__str__(value)]
    if _is(value, "fractions", "Fraction"):
        return "Fraction", [value.numerator, value.denominator]
    if _is(value, "numpy", "generic") and not issubclass(kind, str | bytes) and _has_plain_dtype(value):
        return "numpy", [value.dtype.str, value.tobytes()]
    if _is(value, "pathlib", "PurePosixPath") or _is(value, "uuid", "UUID"):
        return "UUID" if _is(value, "uuid", "UUID") else "Path", [str(value)]
    if _is(value, "datetime", "timedelta"):
        return "timedelta", [value.days, value.seconds, value.microseconds]
    for name in ("datetime", "date", "time"):
        if _is(value, "datetime", name):
            return name, [getattr(import_module("datetime"), name).isoformat(value)]
    return None


@lru_cache(maxsize=64)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    make: Any = namedtuple  # it accepts only identifiers
    return make(name, fields, rename=True)


def _fraction(numerator: int, denominator: int) -> object:
    if max(numerator.bit_length(), denominator.bit_length()) > MOST_FRACTION_BITS:
        raise ValueError("a fraction too large to reduce")
    return import_module("fractions").Fraction(numerator, denominator)


def _moment(name: str) -> Callable[[str], object]:
    return lambda text: getattr(import_module("datetime"), name).fromisoformat(text)


BUILDERS: dict[str, Callable[..., object]] = {
    "complex": complex,
    "range": range,
    "slice": slice,
    "keys": lambda *keys: dict.fromkeys(keys).keys(),
    "values": lambda *values: dict(enumerate(values)).values(),
    "items": lambda *items: dict(items).items(),
    "ellipsis": lambda: ...,
    "type": TYPES.__getitem__,
    "namedtuple": lambda name, fields, *items: _named_tuple(name, fields)(*items),
    "Decimal": lambda text: import_module("decimal").Decimal(str.__str__(text)),
    "Fraction": _fraction,
    "Path": lambda text: import_module("pathlib").Path(str.__str__(text)),
    "UUID": lambda text: import_module("uuid").UUID(text),
    "numpy": lambda dtype, data: build_array(dtype, (), bytes.__bytes__(data))[()],
    "timedelta": lambda days, seconds, micro: import_module("datetime").timedelta(days, seconds, micro),
    **{name: _moment(name) for name in ("datetime", "date", "time")},
}
