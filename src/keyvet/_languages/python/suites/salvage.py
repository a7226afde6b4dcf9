"""Save the lines that parse from a suite that does not. Line numbers are kept: a lost line is left blank.

First each logical line is parsed alone, and dropped if that fails. The faults that remain are in the structure, such as
a stray indent or a block with no body. Those are mended one at a time, where the parser points, by moving lines left or
by dropping the statement, until the whole text parses.
"""

import re
import tokenize
from dataclasses import dataclass, field
from itertools import chain, islice

from keyvet._languages.python.parsing import parse, parse_strictly, split_lines

# What must surround a logical line for it to parse alone, by how it starts.
_CONTEXTS = {
    "try": ("", "\nfinally: pass"),
    "except": ("try: pass\n", ""),
    "finally": ("try: pass\n", ""),
    "else": ("if 1: pass\n", ""),
    "elif": ("if 1: pass\n", ""),
    "case": ("match 1:\n ", ""),
    "@": ("", "\ndef f(): pass"),
}
_FIRST_WORD = re.compile(r"\w+|@|")
_STATEMENT_START = re.compile(r"\s*(assert|def)\b")
_ASSIGNMENT = re.compile(r"[ \t]*\w+(?: ?, ?\w+)* *=(?!=)", re.ASCII)
FENCE = "```"
_CLAUSES = ("except", "else", "elif", "finally")
# Each costs a parse of the whole suite. One that needs more has little left to save.
MAX_STRUCTURAL_FAULTS = 200


@dataclass(frozen=True)
class Loss:
    """Lines `first` to `last`, counted from 1, that could not be saved."""

    first: int
    last: int
    why: str


@dataclass
class Salvage:
    """The lines of a suite as they have been mended so far, and what was done to them."""

    lines: list[str]
    # How many characters were cut off the start of a line, by its number.
    shifts: dict[int, int] = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    # Lines that parse once a code fence is cut off their end.
    fenced: list[int] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.lines)

    def lose(self, first: int, last: int, why: str) -> None:
        """Blank some lines. This loss takes in the earlier ones among them, and the reason of the first of those."""
        inner = [loss for loss in self.losses if first <= loss.first <= last]
        if inner:
            why = inner[0].why
        others = [loss for loss in self.losses if loss not in inner]
        self.losses = sorted([*others, Loss(first, last, why)], key=lambda loss: loss.first)
        self.lines[first - 1 : last] = ["\n"] * (last - first + 1)

    def shift(self, line: int, characters: int) -> None:
        self.lines[line - 1] = self.lines[line - 1][characters:]
        self.shifts[line] = self.shifts.get(line, 0) + characters


def salvage(text: str) -> Salvage:
    saved = Salvage(split_lines(text))
    original = list(saved.lines)
    if text.startswith("\ufeff"):
        saved.shift(1, 1)
    statements = _drop_bad_lines(saved)
    for _ in range(MAX_STRUCTURAL_FAULTS):
        try:
            parse_strictly(saved.text, whole=True)
        except SyntaxError as error:
            statements = {first: last for first, last in statements.items() if saved.lines[first - 1].strip()}
            if not (error.lineno and statements):
                saved.lose(1, len(original), error.msg)
            else:
                _mend_structure(saved, statements, original, error.lineno, error.msg)
        else:
            _poison_lost_variables(saved, original)
            return saved
    saved.lose(1, len(original), "it has too many syntax errors")
    return saved


def _poison_lost_variables(saved: Salvage, original: list[str]) -> None:
    """Make each lost assignment raise. A case that reads its variable must break, not carry on with an older value."""
    for loss in saved.losses[:MAX_STRUCTURAL_FAULTS]:
        assignment = _ASSIGNMENT.match(original[loss.first - 1])
        if assignment:
            saved.lines[loss.first - 1] = f"{assignment[0]} __a_line_that_does_not_parse__\n"
            if parse(saved.text, whole=True) is None:
                saved.lines[loss.first - 1] = "\n"


def _drop_bad_lines(saved: Salvage) -> dict[int, int]:
    """Drop each logical line that does not parse by itself. Gives the last line of each other, by its first."""
    statements = {}
    first = 1
    while first <= len(saved.lines):
        last = first
        _cut_off_fence(saved, first)
        if _is_code(saved.lines[first - 1]):
            last = _logical_end(saved.lines, first) or _unclosed_end(saved.lines, first)
            why = _why_unparsable("".join(saved.lines[first - 1 : last]).strip())
            if why:
                saved.lose(first, last, why)
            else:
                statements[first] = last
        first = last + 1
    return statements


def _cut_off_fence(saved: Salvage, number: int) -> None:
    """Mend an assertion that has a closing code fence at the end of its line."""
    line = saved.lines[number - 1].rstrip()
    if not line.endswith(FENCE):
        return
    code = line.removesuffix(FENCE)
    if code.lstrip().startswith("assert") and "#" not in code and not _why_unparsable(code.strip()):
        saved.lines[number - 1] = f"{code}\n"
        saved.fenced.append(number)


def _logical_end(lines: list[str], first: int) -> int | None:
    """The last line of the logical line that starts at `first`, or None if it never closes."""
    feed = chain([lines[first - 1].lstrip()], islice(lines, first, None))
    try:
        for token in tokenize.generate_tokens(lambda: next(feed, "")):
            if token.type == tokenize.NEWLINE:
                return first + token.start[0] - 1
            if token.type == tokenize.ERRORTOKEN or (token.start[0] > 1 and token.string in ("assert", "def")):
                break
    except (tokenize.TokenError, SyntaxError, ValueError, SystemError):
        pass
    return None


def _unclosed_end(lines: list[str], first: int) -> int:
    """The last line of a statement that never closes, which takes its continuation lines with it."""
    last = first
    depth = _indent(lines[first - 1])
    if not lines[first - 1].rstrip().endswith(":"):
        while last < len(lines) and _indent(lines[last]) > depth and not _STATEMENT_START.match(lines[last]):
            last += 1
    return last


def _why_unparsable(statement: str) -> str:
    """The parser's complaint about one logical line, or nothing if the line could parse in some place."""
    before, after = _CONTEXTS.get(_first_word(statement), ("", ""))
    if any(parse(f"{before}{statement}{body}{after}") for body in ("", "\n  pass", "\n case 1: pass")):
        return ""
    try:
        parse_strictly(statement)
    except SyntaxError as error:
        return re.sub(r" \(detected at line \d+\)", "", error.msg)
    return ""


def _mend_structure(saved: Salvage, statements: dict[int, int], original: list[str], line: int, why: str) -> None:
    """Mend the one fault that the parser reported at `line`, with the message `why`."""
    starts = list(statements)
    at = max((first for first in starts if first <= line), default=starts[0])
    empty_block = re.search(r"expected an indented block.* on line (\d+)", why)
    if why.startswith(("unexpected indent", "unindent does not match")):
        if _move_left(saved, starts, at):
            return
    elif empty_block:
        at = int(empty_block[1])
    elif why.startswith("expected 'except'"):
        at = next((first for first in reversed(starts) if first <= at and _lacks_handler(saved, starts, first)), at)
        saved.lose(at, at, why)  # what it holds may be sound, and is moved left next
        return
    saved.lose(at, _block_end(saved, statements, original, at), re.sub(r" on line \d+", "", why))


def _move_left(saved: Salvage, starts: list[int], at: int) -> bool:
    """Move the block that starts at line `at` to the nearest lesser indent before it, and say whether it moved."""
    depth = _indent(saved.lines[at - 1])
    earlier = [_indent(saved.lines[first - 1]) for first in starts if first < at]
    excess = depth - next((indent for indent in reversed(earlier) if indent < depth), 0)
    for first in starts[starts.index(at) :]:
        if _indent(saved.lines[first - 1]) < depth:
            break
        saved.shift(first, excess)
    return excess > 0


def _lacks_handler(saved: Salvage, starts: list[int], first: int) -> bool:
    depth = _indent(saved.lines[first - 1])
    following = (saved.lines[later - 1] for later in starts if later > first)
    after = next((line for line in following if _indent(line) <= depth), "")
    return _first_word(saved.lines[first - 1]) == "try" and _first_word(after) not in ("except", "finally")


def _block_end(saved: Salvage, statements: dict[int, int], original: list[str], first: int) -> int:
    """The last line of the statement at `first`, with its body and its later clauses, lost or not."""
    last = statements.get(first, first)
    depth = _indent(original[first - 1])
    takes_clauses = _first_word(original[first - 1]) == "try"
    ends = statements | {loss.first: loss.last for loss in saved.losses}
    for later in sorted(start for start in ends if start > first):
        line = original[later - 1]
        is_clause = takes_clauses and _indent(line) == depth and _first_word(line) in _CLAUSES
        if _indent(line) <= depth and not is_clause:
            break
        last = ends[later]
    return last


def _is_code(line: str) -> bool:
    """Whether a line is neither blank nor a comment that Python accepts."""
    return bool(line.strip(" \t\f\r\n")) and (not line.lstrip().startswith("#") or parse(line.lstrip()) is None)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _first_word(line: str) -> str:
    found = _FIRST_WORD.match(line.lstrip())
    return found[0] if found else ""
