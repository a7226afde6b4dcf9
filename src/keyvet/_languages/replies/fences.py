"""Markdown's code fences, as models write them. Nothing here depends on the language of the code inside.

`fenced_blocks` pairs each opening fence with its closing one. `FENCE` and `without_margin` are its parts, for a reader
that cannot trust the fences to come in pairs.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# A pattern for the fence itself. Tildes that are glued to other text are an operator or a drawing.
FENCE = r"(?:`{3,}+|(?<!\S)~{3,}+)"

_OPENING = re.compile(rf"(?P<margin>\s*+)(?P<fence>{FENCE})(?P<label>[^`]*+)")
# A fence with more than a word after it is only being mentioned.
_OPENING_AFTER_PROSE = re.compile(rf"(?P<prose>(?:(?!{FENCE}).)*+)(?P<fence>{FENCE})(?P<label>[\w+-]*+)\s*+")


@dataclass(frozen=True, slots=True)
class FencedBlock:
    """The text between two fences, with what the reply says about it."""

    label: str  # all that follows the opening fence on its line, such as "python" or "c src/main.c"
    text: str  # each line ends in a line break, and has lost the indentation of the fence
    closed: bool  # false if the reply ends first, so the text may have been cut off
    intro: str  # the last line of prose since the block before, or ""

    @property
    def language(self) -> str:
        """The word that the label starts with, in lower case."""
        return re.split(r"[^\w+-]", self.label, maxsplit=1)[0].lower()


def fenced_blocks(reply: str, *, lenient: bool = False) -> Iterator[FencedBlock]:
    """The blocks of a reply whose lines end in "\\n", in order.

    A fence stands on a line of its own, and a closing one is indented no further than its opening one. This lets a
    block hold any file, or a diff whose context lines are fences. Where it cannot hold those, `lenient` also takes a
    fence at the end of a line of prose or of code, and a closing one at any indentation.
    """
    lines = iter(reply.split("\n"))
    intro = ""
    for line in lines:
        opening = _OPENING.fullmatch(line)
        if opening:
            margin = opening["margin"]
        elif lenient and (opening := _OPENING_AFTER_PROSE.fullmatch(line)):
            margin = ""
            intro = opening["prose"]
        else:
            if line.strip():
                intro = line
            continue
        text, closed = _read_to_closing_fence(lines, opening["fence"], margin, lenient)
        yield FencedBlock(opening["label"].strip(), text, closed, intro)
        intro = ""


def _read_to_closing_fence(lines: Iterator[str], fence: str, margin: str, lenient: bool) -> tuple[str, bool]:
    """The text of a block, and whether it was closed."""
    inside: list[str] = []
    for indented in lines:
        line = indented.removeprefix(margin)
        if line.startswith(fence) and not indented.strip(" \t`~"):
            return "".join(inside), True
        if lenient and line.rstrip().endswith(fence):
            code = line.rstrip().rstrip(fence[0])
            if code.strip():
                inside.append(code + "\n")
            return "".join(inside), True
        inside.append(line + "\n")
    return "".join(inside), False


def without_margin(text: str, margin: str) -> str:
    """Take off what a list or a quotation puts before a fence and before each line of its block."""
    if margin.strip(" \t>") or not text.lstrip("\n").startswith(margin):
        return text
    blank = margin.rstrip()
    return "\n".join("" if line == blank else line.removeprefix(margin) for line in text.split("\n"))
