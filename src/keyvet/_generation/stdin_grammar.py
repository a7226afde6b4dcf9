"""The grammar of a task's standard input, by which an input is parsed into values and written back.

A grammar is a list of parts, of three kinds: a line with a fixed number of tokens; a line that holds a list, whose
length an earlier token or its own first one gives; and a block that is repeated as often as an earlier token says.
For example, `3` and then `5 1 4` is a `FixedLine` and a `ListLine`, and parses to `(3, [5, 1, 4])`.

Counts are kept true when an input is written, so the mutator can change a list without knowing what counts it.
"""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_CHARACTERS = 20_000
_INTEGER = re.compile(r"0|-?[1-9]\d{0,18}")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,9})\.\d{1,9}")

# The tokens of each line.
Lines = list[list[str]]
# The fields of each block that is open, with the innermost last.
Scopes = list[list[Any]]


class CountRef(NamedTuple):
    """A token that gives a length: how many blocks out it is, and its place there.

    The length is the token times `factor`, plus `offset`.
    """

    level: int
    place: int
    offset: int = 0
    factor: int = 1

    @property
    def cost(self) -> int:
        """How unlikely it is that a length follows from a token in this way."""
        return 2 * abs(self.offset) + 3 * (self.factor - 1)


class FixedLine(NamedTuple):
    """A line of `size` tokens.

    `words` has the places of those that are not numbers. `length` is that of a lone word, such as a grid's row.
    """

    size: int
    words: tuple[int, ...] = ()
    length: CountRef | None = None


class ListLine(NamedTuple):
    """A line that holds a list. With no count it has any length, which its first token gives if it `counts_itself`."""

    length: CountRef | None
    counts_itself: bool = False


class RepeatedBlock(NamedTuple):
    """Some parts that are repeated, such as the test cases of one input or the edges of a graph."""

    length: CountRef
    body: tuple["GrammarPart", ...]


GrammarPart = FixedLine | ListLine | RepeatedBlock


class GrammarMismatch(Exception):
    """The lines, or the values, are not of this grammar."""


@dataclass(frozen=True)
class StdinGrammar:
    """The parts of a task's standard input, in order."""

    parts: tuple[GrammarPart, ...]

    def parse(self, text: str) -> tuple[Any, ...] | None:
        """The values in the text, or None if it does not fit."""
        if len(text) > MAX_CHARACTERS:
            return None
        lines = split_lines(text)
        try:
            fields, end = read_parts(self.parts, lines, 0, [])
        except GrammarMismatch:
            return None
        if end < len(lines):
            return None
        return tuple(fields)

    def write(self, values: tuple[Any, ...]) -> str | None:
        """The text for some values, with its counts made true, or None if they do not fit."""
        lines: list[list[Any]] = []
        try:
            _write(self.parts, values, [], lines)
        except (GrammarMismatch, TypeError, IndexError):
            return None
        return "".join(" ".join(_format_token(token.value) for token in line) + "\n" for line in lines)


def split_lines(text: str) -> Lines:
    return [line.split() for line in text.splitlines() if line.strip()]


def length_given_by(count: CountRef, scopes: Scopes) -> int:
    value = scopes[-1 - count.level][count.place]
    if type(value) is not int:
        raise GrammarMismatch
    return value * count.factor + count.offset


def read_parts(
    parts: tuple[GrammarPart, ...], lines: Lines, position: int, outer: Scopes, earlier: list[Any] | None = None
) -> tuple[list[Any], int]:
    """Read from the line at `position`. Gives the block's fields, after its `earlier` ones, and the next position."""
    fields = list(earlier or ())
    scopes = [*outer, fields]
    for part in parts:
        if isinstance(part, RepeatedBlock):
            blocks = []
            length = length_given_by(part.length, scopes)
            if not 0 <= length <= len(lines) - position:
                raise GrammarMismatch
            for _ in range(length):
                block, position = read_parts(part.body, lines, position, scopes)
                blocks.append(tuple(block) if len(block) > 1 else block[0])
            fields.append(blocks)
            continue
        if isinstance(part, ListLine) and part.length and length_given_by(part.length, scopes) == 0:
            fields.append([])
            continue
        if position == len(lines):
            raise GrammarMismatch
        fields += _read_line(part, lines[position], scopes)
        position += 1
    return fields, position


def _read_line(part: FixedLine | ListLine, line: list[str], scopes: Scopes) -> list[Any]:
    if isinstance(part, ListLine):
        if part.length and length_given_by(part.length, scopes) != len(line):
            raise GrammarMismatch
        if part.counts_itself:
            count, *line = line
            if count != str(len(line)):
                raise GrammarMismatch
        return [[parse_token(token) for token in line]]
    if len(line) != part.size or (part.length and length_given_by(part.length, scopes) != len(line[0])):
        raise GrammarMismatch
    return [token if place in part.words else parse_token(token) for place, token in enumerate(line)]


def parse_token(token: str) -> Any:
    if _INTEGER.fullmatch(token):
        return int(token)
    if _DECIMAL.fullmatch(token):
        return float(token)
    return token


def _format_token(value: Any) -> str:
    if type(value) is not float:
        return str(value)
    if value.is_integer():
        return f"{value:.1f}"
    return f"{value:.9f}".rstrip("0")


@dataclass
class _Token:
    """A token to write. A count is settled by the first thing that it counts, and the others are cut to fit."""

    value: Any
    is_settled: bool = False


def _write(parts: tuple[GrammarPart, ...], values: tuple[Any, ...], outer: Scopes, lines: list[list[Any]]) -> None:
    """Add the tokens of one block to `lines`."""
    tokens: list[_Token] = []
    scopes = [*outer, tokens]
    for part in parts:
        size = part.size if isinstance(part, FixedLine) else 1
        own = [_Token(value) for value in values[len(tokens) : len(tokens) + size]]
        tokens += own
        if isinstance(part, FixedLine):
            own[0].value = _fit_to_count(own[0].value, part.length, scopes)
            lines.append(own)
        elif isinstance(part, ListLine):
            items = _fit_to_count(own[0].value, part.length, scopes)
            prefix = [len(items)] if part.counts_itself else []
            lines.append([_Token(item) for item in prefix + items])
        else:
            # A block of one field is held as that field, and not as a tuple.
            is_bare = len(part.body) == 1 and getattr(part.body[0], "size", 1) == 1
            for block in _fit_to_count(own[0].value, part.length, scopes):
                _write(part.body, (block,) if is_bare else block, scopes, lines)


def _fit_to_count(items: Any, count: CountRef | None, scopes: Scopes) -> Any:
    """The items, cut or repeated to the length that their count gives. They settle the count if nothing has yet."""
    if count is None:
        return items
    token = scopes[-1 - count.level][count.place]
    if not token.is_settled:
        token.value = (len(items) - count.offset) // count.factor
        token.is_settled = True
    length = token.value * count.factor + count.offset
    if length < 0 or (length and not items):
        raise GrammarMismatch
    repeats = math.ceil(length / max(len(items), 1))
    return (items * repeats)[:length]
