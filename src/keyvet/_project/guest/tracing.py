"""Trace which lines of the module run."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any

_STARTS_A_PROGRAM = frozenset({"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"})


class LineTracer:
    """Collects in `seen` the lines of one file that run.

    `is_incomplete` is set when code may have run unseen, in a fork or under someone else's trace function.
    """

    def __init__(self, path: str) -> None:
        self.seen: set[int] = set()
        self.is_incomplete = self.has_started_a_program = False
        self._path = path
        self._on_call, self._on_line = self._call, self._line  # bound once, so that they can be recognised

    def start(self) -> None:
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        self.is_incomplete |= sys.gettrace() is not self._on_call
        sys.settrace(None)
        threading.settrace(None)

    def notice_processes(self) -> None:
        """Take note of forks and of programs that are started, for the rest of this process's life."""

        def on_event(event: str, _arguments: object) -> None:
            self.is_incomplete |= event in ("os.fork", "os.forkpty")
            self.has_started_a_program |= event in _STARTS_A_PROGRAM

        sys.addaudithook(on_event)

    def _call(self, frame: FrameType, _event: str, _value: object) -> Any:
        return self._on_line if frame.f_code.co_filename == self._path else None

    def _line(self, frame: FrameType, event: str, _value: object) -> Any:
        if event == "line":
            self.seen.add(frame.f_lineno)
        return self._on_line


def is_outermost(frame: FrameType) -> bool:
    """Whether a frame was called from outside its own file, with no frame of that file above it."""
    outer = frame.f_back
    while outer and outer.f_code.co_filename != frame.f_code.co_filename:
        outer = outer.f_back
    return outer is None
