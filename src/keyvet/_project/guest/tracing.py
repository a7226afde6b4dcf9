"""Trace which lines of some source run, and what a function is given and gives."""

from __future__ import annotations

import dis
import inspect
import sys
from functools import lru_cache
from types import FrameType
from typing import Any, Callable, NamedTuple

MAX_RESULTS = 40
MAX_VALUE_CHARACTERS = 160
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class LineTracer:
    """Collects in `seen` the lines of one file that run in this thread."""

    def __init__(self, path: str) -> None:
        self.seen: set[int] = set()
        self._path = path

    def start(self) -> None:
        sys.settrace(self._call)

    def stop(self) -> None:
        sys.settrace(None)

    def take_lines(self) -> list[int]:
        """The lines that have run since this was last called."""
        lines, self.seen = sorted(self.seen), set()
        return lines

    def _call(self, frame: FrameType, _event: str, _value: object) -> Any:
        return self._line if frame.f_code.co_filename == self._path else None

    def _line(self, frame: FrameType, event: str, _value: object) -> Any:
        if event == "line":
            self.seen.add(frame.f_lineno)
        return self._line


class WatchedFunction(NamedTuple):
    """A function's file and lines. Its dotted `public_name` is empty if users are not meant to call it."""

    path: str
    first_line: int
    last_line: int
    public_name: str


class FunctionTracer(LineTracer):
    """Collects the lines of one function, and in `results` the text of each call of it with the text of its result.

    `flags` has the arguments that were true or false, for each function of the source that the `caller` called.
    """

    def __init__(
        self, function: WatchedFunction | None, text_of: Callable[[Any], str], is_source: Callable[[str], bool]
    ) -> None:
        super().__init__(function.path if function else "")
        self.caller: FrameType | None = None
        self.results: dict[str, str] = {}
        self.flags: dict[str, dict[str, bool]] = {}
        self._function = function
        self._text_of = text_of
        self._is_source = lru_cache(None)(is_source)

    def _call(self, frame: FrameType, _event: str, _value: object) -> Any:
        code, function = frame.f_code, self._function
        if frame.f_back is self.caller and self._is_source(code.co_filename):
            arguments = _arguments_of(frame)
            name = type(arguments.get("self")).__name__ if code.co_name == "__init__" else code.co_name
            self.flags.setdefault(name, {key: value for key, value in arguments.items() if type(value) is bool})
        if function is None or code.co_filename != function.path:
            return None
        if not function.first_line <= code.co_firstlineno <= function.last_line:
            return None
        is_recorded = function.public_name.rpartition(".")[2] == code.co_name and not code.co_flags & _SUSPENDS
        if is_recorded and len(self.results) < MAX_RESULTS:
            return self._recording(function.public_name, frame)
        return self._line

    def _recording(self, name: str, frame: FrameType) -> Any:
        """The trace function for one call, which keeps its result if it returns one."""
        given = {key: value for key, value in _arguments_of(frame).items() if key not in ("self", "cls")}
        call = f"{name}({', '.join(f'{key}={self._short(value)}' for key, value in given.items())})"

        def trace(frame: FrameType, event: str, value: object) -> Any:
            self._line(frame, event, value)
            if event == "return" and dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
                self.results.setdefault(call, self._short(value))
            return trace

        return trace

    def _short(self, value: object) -> str:
        text = self._text_of(value)
        return text if len(text) <= MAX_VALUE_CHARACTERS else f"<{type(value).__name__}>"


def _arguments_of(frame: FrameType) -> dict[str, Any]:
    code, values = frame.f_code, frame.f_locals
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {name: values[name] for name in names if name in values}


def is_outermost(frame: FrameType) -> bool:
    """Whether a frame was called from outside its own file, with no frame of that file above it."""
    outer = frame.f_back
    while outer and outer.f_code.co_filename != frame.f_code.co_filename:
        outer = outer.f_back
    return outer is None
