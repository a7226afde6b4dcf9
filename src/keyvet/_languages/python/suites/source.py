"""Positions in a Python text, by line and by node."""

import ast
from bisect import bisect_right
from itertools import accumulate

from keyvet._languages.python.parsing import split_lines

Located = ast.stmt | ast.expr


class Source:
    """`shifts` says, by line, how many leading characters the parsed text lacked."""

    def __init__(self, text: str, shifts: dict[int, int] | None = None) -> None:
        self.text = text
        self.lines = split_lines(text)
        self._starts = [0, *accumulate(map(len, self.lines))]
        self._shifts = shifts or {}

    @property
    def newline(self) -> str:
        return next((end for end in ("\r\n", "\r") if self.lines and self.lines[0].endswith(end)), "\n")

    def line_start(self, line: int) -> int:
        return self._starts[min(line - 1, len(self.lines))]

    def line_of(self, offset: int) -> int:
        return max(1, min(bisect_right(self._starts, offset), len(self.lines)))

    def span(self, node: Located) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        if decorators := getattr(node, "decorator_list", None):
            start = self.text.rindex("@", 0, self.span(decorators[0])[0])
        return start, self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def of(self, node: Located) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def whole_lines(self, start: int, end: int) -> tuple[int, int] | None:
        """The span widened to its lines, if they hold nothing else but a comment."""
        first, after = self.line_start(self.line_of(start)), self.line_start(self.line_of(max(start, end - 1)) + 1)
        rest = self.text[end:after].strip().removeprefix(";").strip()
        alone = not self.text[first:start].strip("\ufeff \t\f") and (not rest or rest.startswith("#"))
        return (first, after) if alone else None

    def _offset(self, line: int, byte_column: int) -> int:
        shift = self._shifts.get(line, 0)
        text = self.lines[line - 1][shift:]
        column = (
            byte_column if text.isascii() else len(text.encode(errors="replace")[:byte_column].decode(errors="ignore"))
        )
        return self._starts[line - 1] + shift + min(column, len(text.rstrip("\r\n")))
