"""Trace the mutated function while a scenario runs: its lines, the values that get to it, and its results."""

from __future__ import annotations

import dis
import inspect
from collections import Counter
from functools import lru_cache
from itertools import islice
from types import FrameType
from typing import Any, Callable, Collection, Iterator, NamedTuple

from ..tracing import LineTracer

MAX_RESULTS = 40
MAX_VALUE_CHARACTERS = 160
MAX_VALUES = 80
MAX_ITEMS = 8
# The values at a statement are read only this often, since it may be in a long loop.
MAX_READINGS = 30
# These take random numbers from the system, which the state of `random` does not show.
_DRAWING = frozenset({"uuid1", "uuid4", "uuid7", "token_bytes", "getrandbits", "random", "randbytes"})
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class WatchedFunction(NamedTuple):
    """A function's file and lines. Its dotted `public_name` is empty if users are not meant to call it."""

    path: str
    first_line: int
    last_line: int
    public_name: str


class WatchedStatement(NamedTuple):
    """The lines of a statement, and the variables that it reads."""

    lines: Collection[int] = ()
    names: Collection[str] = ()


class FunctionTracer(LineTracer):
    """Traces one function, if any, in this thread.

    `counts` has how often each of its lines ran, and `results` the text of each call with the text of its result.
    `values` are the texts and numbers in the variables of the `statement`. `callees` has the file and first line of
    each function of the source that ran and has one of the `called` names. For a class, that is its `__init__`.
    It `draws` once anything has asked the system for a random number.
    """

    def __init__(
        self,
        function: WatchedFunction | None,
        statement: WatchedStatement,
        called: Collection[str],
        text_of: Callable[[Any], str],
        is_source: Callable[[str], bool],
    ) -> None:
        super().__init__(function.path if function else "")
        self.counts: Counter[int] = Counter()
        self.results: dict[str, str] = {}
        self.values: dict[str, None] = {}
        self.callees: dict[str, tuple[str, int]] = {}
        self.draws = False
        self._function = function
        self._statement = statement
        self._called = {*called, "__init__"}
        self._text_of = text_of
        self._is_source = lru_cache(None)(is_source)

    def _call(self, frame: FrameType, _event: str, _value: object) -> Any:
        code, function = frame.f_code, self._function
        self.draws |= code.co_name in _DRAWING
        if code.co_name in self._called and self._is_source(code.co_filename):
            name = type(frame.f_locals.get("self")).__name__ if code.co_name == "__init__" else code.co_name
            if name in self._called:
                self.callees.setdefault(name, (code.co_filename, code.co_firstlineno))
        if function is None or code.co_filename != function.path:
            return None
        if not function.first_line <= code.co_firstlineno <= function.last_line:
            return None
        is_recorded = function.public_name.rpartition(".")[2] == code.co_name and not code.co_flags & _SUSPENDS
        if is_recorded and len(self.results) < MAX_RESULTS:
            return self._recording(function.public_name, frame)
        return self._line

    def _line(self, frame: FrameType, event: str, _value: object) -> Any:
        if event == "line":
            line = frame.f_lineno
            self.seen.add(line)
            self.counts[line] += 1
            if line in self._statement.lines and self.counts[line] <= MAX_READINGS and len(self.values) < MAX_VALUES:
                variables = frame.f_locals
                for name in self._statement.names:
                    self.values.update(dict.fromkeys(_scalars_in(variables.get(name), 3)))
        return self._line

    def _recording(self, name: str, frame: FrameType) -> Any:
        """The trace function for one call, which keeps its result if it returns one."""
        code, variables = frame.f_code, frame.f_locals
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = (f"{key}={self._short(variables[key])}" for key in names if key not in ("self", "cls"))
        call = f"{name}({', '.join(given)})"

        def trace(frame: FrameType, event: str, value: object) -> Any:
            self._line(frame, event, value)
            if event == "return" and dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
                self.results.setdefault(call, self._short(value))
            return trace

        return trace

    def _short(self, value: object) -> str:
        text = self._text_of(value)
        return text if len(text) <= MAX_VALUE_CHARACTERS else f"<{type(value).__name__}>"


def _scalars_in(value: Any, depth: int) -> Iterator[str]:
    """The texts, numbers and built-in types in a value, as texts. It runs none of the value's own code."""
    kind = type(value)
    parts: list[Any] = []
    if kind in (str, float) or (kind is int and value.bit_length() < 64):
        yield str(value)[:MAX_VALUE_CHARACTERS]
    elif kind is type:
        yield value.__name__
    elif issubclass(kind, dict):
        parts = [each for pair in islice(dict.items(value), MAX_ITEMS) for each in pair]
    elif issubclass(kind, (list, tuple)):
        base: Any = list if issubclass(kind, list) else tuple
        parts = list(islice(base.__iter__(value), MAX_ITEMS))
    elif hasattr(kind, "__dataclass_fields__"):
        parts = [inspect.getattr_static(value, name, None) for name in kind.__dataclass_fields__]
    for part in parts if depth else ():
        yield from _scalars_in(part, depth - 1)
