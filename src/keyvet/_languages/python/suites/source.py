"""Positions in a Python text, by line and by node."""

import ast
from bisect import bisect_right
from itertools import accumulate

from keyvet._languages.python.parsing import split_lines

Located = ast.stmt | ast.expr


class Source:
    """A Python text, which can say where a node lies in it. Offsets count characters, and lines count from 1.

    If the tree was parsed from a salvaged text, `shifts` says how many leading characters each of its lines lacked.
    """

    def __init__(self, text: str, shifts: dict[int, int] | None = None) -> None:
        self.text = text
        self.lines = split_lines(text)
        self._starts = [0, *accumulate(map(len, self.lines))]
        self._shifts = shifts or {}

    @property
    def newline(self) -> str:
        """The line ending that the first line has."""
        for ending in ("\r\n", "\r"):
            if self.lines and self.lines[0].endswith(ending):
                return ending
        return "\n"

    def line_start(self, line: int) -> int:
        return self._starts[min(line - 1, len(self.lines))]

    def line_of(self, offset: int) -> int:
        return max(1, min(bisect_right(self._starts, offset), len(self.lines)))

    def span(self, node: Located) -> tuple[int, int]:
        """The offsets at which a node starts and ends. A definition starts at its first decorator."""
        start = self._offset(node.lineno, node.col_offset)
        decorators = getattr(node, "decorator_list", None)
        if decorators:
            start = self.text.rindex("@", 0, self.span(decorators[0])[0])
        return start, self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def of(self, node: Located) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def whole_lines(self, start: int, end: int) -> tuple[int, int] | None:
        """The span widened to its lines, if they hold nothing else but a comment."""
        first = self.line_start(self.line_of(start))
        after = self.line_start(self.line_of(max(start, end - 1)) + 1)
        text_before = self.text[first:start].strip("\ufeff \t\f")
        text_after = self.text[end:after].strip().removeprefix(";").strip()
        if text_before or (text_after and not text_after.startswith("#")):
            return None
        return first, after

    def _offset(self, line: int, byte_column: int) -> int:
        shift = self._shifts.get(line, 0)
        text = self.lines[line - 1][shift:]
        column = byte_column
        if not text.isascii():
            column = len(text.encode(errors="replace")[:byte_column].decode(errors="ignore"))
        return self._starts[line - 1] + shift + min(column, len(text.rstrip("\r\n")))
