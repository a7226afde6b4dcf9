"""Trace which lines of some source run."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any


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


def is_outermost(frame: FrameType) -> bool:
    """Whether a frame was called from outside its own file, with no frame of that file above it."""
    outer = frame.f_back
    while outer and outer.f_code.co_filename != frame.f_code.co_filename:
        outer = outer.f_back
    return outer is None
