"""Edits to the text of a suite or a program."""

import re
from collections.abc import Iterable

from msgspec import Struct

# The reason for removing set-up that only removed cases used.
UNUSED = "unused"
_LINE_BREAK = re.compile(r"\r\n|\r|\n")


class Edit(Struct, frozen=True):
    """One change to a text: `text[start:end]` is replaced with `new`."""

    start: int
    end: int
    new: str
    reason: str


def without_overlaps(edits: Iterable[Edit]) -> list[Edit]:
    """Sort the edits, and drop each that repeats or overlaps an earlier one. Insertions go first, then the widest."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end > edit.start, -edit.end)):
        if not kept or (edit.start >= kept[-1].end and edit != kept[-1]):
            kept.append(edit)
    return kept


def apply(text: str, edits: list[Edit]) -> str:
    """Make the edits, which must be in order and must not overlap."""
    pieces = []
    at = 0
    for edit in edits:
        pieces += [text[at : edit.start], edit.new]
        at = edit.end
    return "".join([*pieces, text[at:]])


def line_at(text: str, offset: int) -> int:
    """The number of the line that holds this character, counted from 1."""
    return len(_LINE_BREAK.findall(text, 0, offset)) + 1
