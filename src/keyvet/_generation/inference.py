"""Work out the layout of standard input from samples."""

from collections.abc import Iterator
from itertools import product

from keyvet._generation.layout import (
    MAX_CHARACTERS,
    Count,
    Counted,
    Layout,
    Lines,
    Misfit,
    Part,
    Repeated,
    Scopes,
    Tokens,
    length_by,
    lines_of,
    read_parts,
    value_of,
)

# Layouts are tried simplest first, on the first lines of a few samples. These bound the time that it takes.
MAX_PARTS, MAX_DEPTH, MAX_TOKENS, MAX_TRIES, MAX_SAMPLES = 8, 2, 8, 20_000, 12
_RARE_LENGTHS = ({"offset": 1}, {"offset": -2}, {"factor": 2})

# For each sample: its lines, how many are read, and the fields of the blocks that are open.
Places = list[tuple[Lines, int, Scopes]]


def infer_layout(samples: list[str]) -> Layout | None:
    """The simplest layout that fits the shortest samples, if there is one."""
    texts = sorted({text for text in samples if text.strip()}, key=lambda text: (len(text), text))[:MAX_SAMPLES]
    texts = [text for text in texts if len(text) <= MAX_CHARACTERS]
    layouts = map(Layout, sorted(_Search([lines_of(text) for text in texts]).layouts(), key=_awkwardness))
    return next((layout for layout in layouts if all(_fits(layout, text) for text in texts)), None)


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
        self._tries = MAX_TRIES

    def layouts(self) -> Iterator[tuple[Part, ...]]:
        """The smallest first, so that the tries are not all spent within one wrong beginning."""
        starts: Places = [(lines, 0, [[]]) for lines in self._samples]
        for size in range(1, MAX_PARTS + 1) if starts else ():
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
                read = [read_parts((part,), lines, at, scopes[:-1], scopes[-1]) for lines, at, scopes in places]
            except Misfit:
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
        if len(sizes) == 1 and (size := min(sizes)) <= MAX_TOKENS:
            columns = zip(*following, strict=True)
            words = tuple(at for at, column in enumerate(columns) if any(type(value_of(t)) is str for t in column))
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
        for count in counts if depth < MAX_DEPTH else ():
            lengths = [(length_by(count, each), lines, at, each) for lines, at, each in places]
            firsts = [(lines, at, [*each, []]) for length, lines, at, each in lengths if length > 0]
            if firsts and all(0 <= length <= len(lines) - at for length, lines, at, _ in lengths):
                yield from (Repeated(count, body) for body in self._grown((), firsts, depth + 1, room - 1))
