"""The layout of a task's standard input, by which inputs are taken apart and made anew.

A layout is a list of parts: a line of single tokens, a line of as many tokens as an earlier token or its own first
one says, and a block that is repeated as often as an earlier token says. Counts are kept true when an input is written.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_CHARACTERS = 20_000
_INTEGER = re.compile(r"0|-?[1-9]\d{0,18}")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,9})\.\d{1,9}")

Lines = list[list[str]]
Scopes = list[list[Any]]


class Count(NamedTuple):
    """A token that gives a length: how many blocks out it is, its place there, and how the length follows from it."""

    level: int
    place: int
    offset: int = 0
    factor: int = 1

    @property
    def awkwardness(self) -> int:
        return 2 * abs(self.offset) + 3 * (self.factor - 1)


class Tokens(NamedTuple):
    """`words` has the places of the tokens that are not numbers; a count gives the length of some of those."""

    size: int
    words: tuple[int, ...] = ()
    length: Count | None = None


class Counted(NamedTuple):
    """With no count it is a line of any length, which its first token gives if it `counts_itself`."""

    length: Count | None
    counts_itself: bool = False


class Repeated(NamedTuple):
    length: Count
    body: tuple["Part", ...]


Part = Tokens | Counted | Repeated


class Misfit(Exception):
    """The lines, or the values, are not of this layout."""


@dataclass(frozen=True)
class Layout:
    parts: tuple[Part, ...]

    def parsed(self, text: str) -> tuple[Any, ...] | None:
        lines = lines_of(text) if len(text) <= MAX_CHARACTERS else []
        with suppress(Misfit):
            fields, end = read_parts(self.parts, lines, 0, [])
            return tuple(fields) if end == len(lines) else None
        return None

    def written(self, values: tuple[Any, ...]) -> str | None:
        lines: list[list[Any]] = []
        try:
            _write(self.parts, values, [], lines)
        except (Misfit, TypeError, IndexError):
            return None
        return "".join(" ".join(_text(cell.value) for cell in line) + "\n" for line in lines)


def lines_of(text: str) -> Lines:
    return [line.split() for line in text.splitlines() if line.strip()]


def length_by(count: Count, scopes: Scopes) -> int:
    value = scopes[-1 - count.level][count.place]
    if type(value) is not int:
        raise Misfit
    return value * count.factor + count.offset


def read_parts(
    parts: tuple[Part, ...], lines: Lines, at: int, outer: Scopes, earlier: list[Any] | None = None
) -> tuple[list[Any], int]:
    fields = list(earlier or ())
    scopes = [*outer, fields]
    for part in parts:
        if isinstance(part, Repeated):
            blocks = []
            if not 0 <= (length := length_by(part.length, scopes)) <= len(lines) - at:
                raise Misfit
            for _ in range(length):
                block, at = read_parts(part.body, lines, at, scopes)
                blocks.append(tuple(block) if len(block) > 1 else block[0])
            fields.append(blocks)
            continue
        if isinstance(part, Counted) and part.length and length_by(part.length, scopes) == 0:
            fields.append([])
            continue
        if at == len(lines):
            raise Misfit
        fields += _read_line(part, lines[at], scopes)
        at += 1
    return fields, at


def _read_line(part: Tokens | Counted, line: list[str], scopes: Scopes) -> list[Any]:
    if isinstance(part, Counted):
        if part.length and length_by(part.length, scopes) != len(line):
            raise Misfit
        if part.counts_itself and line[0] != str(len(line) - 1):
            raise Misfit
        return [[value_of(token) for token in line[part.counts_itself :]]]
    if len(line) != part.size or (part.length and length_by(part.length, scopes) != len(line[0])):
        raise Misfit
    return [token if at in part.words else value_of(token) for at, token in enumerate(line)]


def value_of(token: str) -> Any:
    return int(token) if _INTEGER.fullmatch(token) else float(token) if _DECIMAL.fullmatch(token) else token


def _text(value: Any) -> str:
    return f"{value:.9f}".rstrip("0").replace(".", ".0", value.is_integer()) if type(value) is float else str(value)


@dataclass
class _Cell:
    """A token to write. A count is settled by the first thing that it counts, and the others are cut to fit."""

    value: Any
    is_settled: bool = False


def _write(parts: tuple[Part, ...], values: tuple[Any, ...], outer: Scopes, lines: list[list[Any]]) -> None:
    cells: list[_Cell] = []
    scopes = [*outer, cells]
    for part in parts:
        size = part.size if isinstance(part, Tokens) else 1
        own = [_Cell(value) for value in values[len(cells) : len(cells) + size]]
        cells += own
        if isinstance(part, Tokens):
            own[0].value = _fitted(own[0].value, part.length, scopes)
            lines.append(own)
        elif isinstance(part, Counted):
            items = _fitted(own[0].value, part.length, scopes)
            lines.append([_Cell(item) for item in [len(items)] * part.counts_itself + items])
        else:
            is_bare = len(part.body) == 1 and getattr(part.body[0], "size", 1) == 1
            for block in _fitted(own[0].value, part.length, scopes):
                _write(part.body, (block,) if is_bare else block, scopes, lines)


def _fitted(items: Any, count: Count | None, scopes: Scopes) -> Any:
    if count is None:
        return items
    cell = scopes[-1 - count.level][count.place]
    if not cell.is_settled:
        cell.value, cell.is_settled = (len(items) - count.offset) // count.factor, True
    if (length := cell.value * count.factor + count.offset) < 0 or (length and not items):
        raise Misfit
    return (items * -(-length // max(len(items), 1)))[:length]
