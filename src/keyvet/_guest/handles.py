"""Stand-ins for objects that stay in the other process.

A handle is never compared with a plain value, or used in arithmetic with one: that would show the program what the
test expects. Both return NotImplemented, so `==` is false and arithmetic is a TypeError.
"""

import re
import types
from collections.abc import Callable
from functools import lru_cache
from typing import Any

Ask = Callable[[str, str, tuple[Any, ...], dict[str, Any]], Any]

BETWEEN_HANDLES = (
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "add",
    "sub",
    "mul",
    "truediv",
    "and",
    "or",
    "xor",
    "matmul",
    "floordiv",
    "mod",
    "pow",
)
# Offered only when the real object has them, so that `callable` and the collection ABCs tell the truth.
ABILITIES = ("call", "iter", "next", "len", "getitem", "setitem", "delitem", "reversed", "neg", "abs", "enter")
_DISGUISES = {"generator": types.GeneratorType, "Match": re.Match}


class Handle:
    _ask: Ask
    _target: str

    def __init__(self, ask: Ask, target: str) -> None:
        vars(self).update(_ask=ask, _target=target, __name__=target)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._ask("getattr", self._target, (name,), {})

    def __setattr__(self, name: str, value: object) -> None:
        self._ask("setattr", self._target, (name, value), {})

    def __instancecheck__(self, instance: object) -> bool:
        return is_handle(instance) and self._ask("instancecheck", self._target, (instance,), {}) is True


def is_handle(value: object) -> bool:
    return issubclass(type(value), Handle)


class _Container:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def __contains__(self, item: object) -> bool:
        return self._handle._ask("contains", self._handle._target, (item,), {}) is True


def as_container(value: Any) -> object:
    """For an object that the suite made itself, and so may tell what it is looking for."""
    return _Container(value) if is_handle(value) else value


def _forward(operation: str) -> Callable[..., Any]:
    def method(self: Handle, /, *arguments: Any, **keywords: Any) -> Any:
        return self._ask(operation, self._target, arguments, keywords)

    return method


def _between_handles(operation: str) -> Callable[[Handle, object], Any]:
    def method(self: Handle, other: object) -> Any:
        return self._ask(operation, self._target, (other,), {}) if is_handle(other) else NotImplemented

    return method


def _exit(self: Handle, _kind: object, error: BaseException | None, _traceback: object) -> bool:
    # A failed assertion is neither shown to the program nor the program's to swallow.
    shown = error if isinstance(error, Exception) and not isinstance(error, AssertionError) else None
    return self._ask("exit", self._target, (shown,), {}) is True and shown is not None


@lru_cache(maxsize=256)
def handle_class(name: str, abilities: tuple[str, ...]) -> type[Handle]:
    offered = [ability for ability in ABILITIES if ability in abilities]
    members: dict[str, Any] = {f"__{op}__": _forward(op) for op in (*offered, "bool", "str", "repr", "format", "hash")}
    members |= {f"__{op}__": _between_handles(op) for op in BETWEEN_HANDLES}
    if "enter" in offered:
        members["__exit__"] = _exit
    if name in _DISGUISES:
        members["__class__"] = property(lambda _: _DISGUISES[name])
    return type(name, (Handle,), members)


def abilities_of(value: object) -> list[str]:
    return [ability for ability in ABILITIES if any(f"__{ability}__" in vars(base) for base in type(value).__mro__)]
