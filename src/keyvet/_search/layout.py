"""Work out the layout of a task's standard input from samples, so that inputs can be taken apart and made anew.

A layout is a list of parts: a line of single tokens, a line of as many tokens as an earlier token or its own first
one says, and a block that is repeated as often as an earlier token says. Counts are kept true when an input is written.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

# Layouts are tried simplest first, on the first lines of a few samples. These bound the time that it takes.
MOST_PARTS, MOST_DEPTH, MOST_TOKENS, MOST_TRIES, MOST_SAMPLES = 8, 2, 8, 20_000, 12
MOST_CHARACTERS = 20_000
_RARE_LENGTHS = ({"offset": 1}, {"offset": -2}, {"factor": 2})
_INTEGER = re.compile(r"0|-?[1-9]\d{0,18}")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,9})\.\d{1,9}")

Lines = list[list[str]]
Scopes = list[list[Any]]
# For each sample: its lines, how many are read, and the fields of the blocks that are open.
Places = list[tuple[Lines, int, Scopes]]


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


class _Misfit(Exception):
    pass


@dataclass(frozen=True)
class Layout:
    parts: tuple[Part, ...]

    def parsed(self, text: str) -> tuple[Any, ...] | None:
        lines = _lines(text) if len(text) <= MOST_CHARACTERS else []
        with suppress(_Misfit):
            fields, end = _read(self.parts, lines, 0, [])
            return tuple(fields) if end == len(lines) else None
        return None

    def written(self, values: tuple[Any, ...]) -> str | None:
        lines: list[list[Any]] = []
        try:
            _write(self.parts, values, [], lines)
        except (_Misfit, TypeError, IndexError):
            return None
        return "".join(" ".join(_text(cell.value) for cell in line) + "\n" for line in lines)


def infer_layout(samples: list[str]) -> Layout | None:
    """The simplest layout that fits the shortest samples, if there is one."""
    texts = sorted({text for text in samples if text.strip()}, key=lambda text: (len(text), text))[:MOST_SAMPLES]
    texts = [text for text in texts if len(text) <= MOST_CHARACTERS]
    layouts = map(Layout, sorted(_Search([_lines(text) for text in texts]).layouts(), key=_awkwardness))
    return next((layout for layout in layouts if all(_fits(layout, text) for text in texts)), None)


def _lines(text: str) -> Lines:
    return [line.split() for line in text.splitlines() if line.strip()]


def _fits(layout: Layout, text: str) -> bool:
    """A line of no tokens would fit anywhere, so the sample must really have it."""
    values = layout.parsed(text)
    written = None if values is None else layout.written(values)
    return written is not None and written.rstrip().count("\n") <= text.strip().count("\n")


def _size(parts: tuple[Part, ...]) -> int:
    return sum(1 + (_size(part.body) if isinstance(part, Repeated) else 0) for part in parts)


def _awkwardness(parts: tuple[Part, ...]) -> int:
    """What a count explains is cheaper than what only happens to be the same in every sample."""
    cost = 0
    for part in parts:
        if isinstance(part, Tokens):
            cost += 4 + 2 * part.size - (part.length is not None)
        elif isinstance(part, Counted):
            cost += 5 + part.length.awkwardness if part.length else 12 if part.counts_itself else 20
        else:
            cost += 1 + part.length.awkwardness + _awkwardness(part.body)
    return cost


class _Search:
    """Grows layouts part by part. A block's body is grown on its first turn in each sample, then tried on all."""

    def __init__(self, samples: list[Lines]) -> None:
        self._samples = samples
        self._tries = MOST_TRIES

    def layouts(self) -> Iterator[tuple[Part, ...]]:
        """The smallest first, so that the tries are not all spent within one wrong beginning."""
        starts: Places = [(lines, 0, [[]]) for lines in self._samples]
        for size in range(1, MOST_PARTS + 1) if starts else ():
            yield from (parts for parts in self._grown((), starts, 0, size) if _size(parts) == size)

    def _grown(self, parts: tuple[Part, ...], places: Places, depth: int, room: int) -> Iterator[tuple[Part, ...]]:
        if parts:
            yield parts
        if room <= 0 or all(at == len(lines) for lines, at, _ in places):
            return
        for part in self._next_parts(places, depth, room):
            if (tries := self._tries - 1) < 0:
                return
            self._tries = tries
            try:
                read = [_read((part,), lines, at, scopes[:-1], scopes[-1]) for lines, at, scopes in places]
            except _Misfit:
                continue
            after = [(lines, end, [*s[:-1], fields]) for (lines, _, s), (fields, end) in zip(places, read, strict=True)]
            yield from self._grown((*parts, part), after, depth, room - _size((part,)))

    def _next_parts(self, places: Places, depth: int, room: int) -> Iterator[Part]:
        scopes = places[0][2]
        counts = [
            Count(level, place, offset)
            for level, scope in enumerate(reversed(scopes))
            for place, offset in product(range(len(scope)), (0, -1))
            if all(type(each[-1 - level][place]) is int for _, _, each in places)
        ]
        following = [lines[at] for lines, at, _ in places if at < len(lines)]
        sizes = {len(line) for line in following}
        if len(sizes) == 1 and (size := min(sizes)) <= MOST_TOKENS:
            columns = zip(*following, strict=True)
            words = tuple(at for at, column in enumerate(columns) if any(type(_value(t)) is str for t in column))
            yield Tokens(size, words)
            yield from (Tokens(1, (0,), count) for count in counts if size == 1 and not count.offset)
        yield from map(Counted, counts)
        if len(sizes) > 1:
            plain = [count for count in counts if not count.offset]
            yield from (Counted(count._replace(**change)) for count in plain for change in _RARE_LENGTHS)
            yield Counted(None, counts_itself=True)
            # A number just before it probably gives its length, by a rule that could not be kept true.
            if not any(count.level == 0 for count in counts):
                yield Counted(None)
        for count in counts if depth < MOST_DEPTH else ():
            lengths = [(_length(count, each), lines, at, each) for lines, at, each in places]
            firsts = [(lines, at, [*each, []]) for length, lines, at, each in lengths if length > 0]
            if firsts and all(0 <= length <= len(lines) - at for length, lines, at, _ in lengths):
                yield from (Repeated(count, body) for body in self._grown((), firsts, depth + 1, room - 1))


def _length(count: Count, scopes: Scopes) -> int:
    value = scopes[-1 - count.level][count.place]
    if type(value) is not int:
        raise _Misfit
    return value * count.factor + count.offset


def _read(
    parts: tuple[Part, ...], lines: Lines, at: int, outer: Scopes, earlier: list[Any] | None = None
) -> tuple[list[Any], int]:
    fields = list(earlier or ())
    scopes = [*outer, fields]
    for part in parts:
        if isinstance(part, Repeated):
            blocks = []
            if not 0 <= (length := _length(part.length, scopes)) <= len(lines) - at:
                raise _Misfit
            for _ in range(length):
                block, at = _read(part.body, lines, at, scopes)
                blocks.append(tuple(block) if len(block) > 1 else block[0])
            fields.append(blocks)
            continue
        if isinstance(part, Counted) and part.length and _length(part.length, scopes) == 0:
            fields.append([])
            continue
        if at == len(lines):
            raise _Misfit
        fields += _read_line(part, lines[at], scopes)
        at += 1
    return fields, at


def _read_line(part: Tokens | Counted, line: list[str], scopes: Scopes) -> list[Any]:
    if isinstance(part, Counted):
        if part.length and _length(part.length, scopes) != len(line):
            raise _Misfit
        if part.counts_itself and line[0] != str(len(line) - 1):
            raise _Misfit
        return [[_value(token) for token in line[part.counts_itself :]]]
    if len(line) != part.size or (part.length and _length(part.length, scopes) != len(line[0])):
        raise _Misfit
    return [token if at in part.words else _value(token) for at, token in enumerate(line)]


def _value(token: str) -> Any:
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
        raise _Misfit
    return (items * -(-length // max(len(items), 1)))[:length]
