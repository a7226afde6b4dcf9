"""Working out the grammar of a task's standard input from samples.

Grammars are grown one part at a time, smallest first. A part is added only if it reads the next lines of every sample.
Of all the grammars that come of this, the least costly one that reads each sample to its end is taken.
"""

from collections.abc import Iterator
from typing import NamedTuple

from keyvet._generation.stdin_grammar import (
    MAX_CHARACTERS,
    CountRef,
    FixedLine,
    GrammarMismatch,
    GrammarPart,
    Lines,
    ListLine,
    RepeatedBlock,
    Scopes,
    StdinGrammar,
    length_given_by,
    parse_token,
    read_parts,
    split_lines,
)

# These bound the time that inference takes.
MAX_PARTS = 8
MAX_DEPTH = 2
MAX_TOKENS = 8
MAX_TRIES = 20_000
MAX_SAMPLES = 12

Parts = tuple[GrammarPart, ...]


class _Cursor(NamedTuple):
    """How far one sample has been read."""

    lines: Lines
    position: int
    # The fields of the blocks that are open, with the innermost last.
    scopes: Scopes

    @property
    def lines_left(self) -> int:
        return len(self.lines) - self.position

    def after(self, part: GrammarPart) -> "_Cursor":
        """The cursor once the part is read. Raises `GrammarMismatch` if it cannot be."""
        outer = self.scopes[:-1]
        fields, end = read_parts((part,), self.lines, self.position, outer, self.scopes[-1])
        return _Cursor(self.lines, end, [*outer, fields])

    def in_new_block(self) -> "_Cursor":
        return _Cursor(self.lines, self.position, [*self.scopes, []])


def infer_grammar(samples: list[str]) -> StdinGrammar | None:
    """The simplest grammar that fits the shortest samples, if there is one."""
    distinct = {text for text in samples if text.strip()}
    shortest = sorted(distinct, key=lambda text: (len(text), text))[:MAX_SAMPLES]
    texts = [text for text in shortest if len(text) <= MAX_CHARACTERS]
    if not texts:
        return None
    for parts in sorted(_GrammarSearch(texts).grammars(), key=_cost):
        grammar = StdinGrammar(parts)
        if all(_fits(grammar, text) for text in texts):
            return grammar
    return None


def _fits(grammar: StdinGrammar, text: str) -> bool:
    values = grammar.parse(text)
    if values is None:
        return False
    written = grammar.write(values)
    # A line of no tokens would fit anywhere, so the sample must really have it.
    return written is not None and written.rstrip().count("\n") <= text.strip().count("\n")


def _size(parts: Parts) -> int:
    """The number of parts, with those inside blocks."""
    return len(parts) + sum(_size(part.body) for part in parts if isinstance(part, RepeatedBlock))


def _cost(parts: Parts) -> int:
    """How unlikely a grammar is. What a count explains is cheaper than what only happens to be the same each time."""
    cost = 0
    for part in parts:
        if isinstance(part, FixedLine):
            cost += 4 + 2 * part.size
            if part.length is not None:
                cost -= 1
        elif isinstance(part, RepeatedBlock):
            cost += 1 + part.length.cost + _cost(part.body)
        elif part.length:
            cost += 5 + part.length.cost
        elif part.counts_itself:
            cost += 12
        else:
            cost += 20
    return cost


class _GrammarSearch:
    """Grows grammars part by part. A block's body is grown on its first turn in each sample, then tried on all."""

    def __init__(self, samples: list[str]) -> None:
        self._starts = [_Cursor(split_lines(text), 0, [[]]) for text in samples]
        self._tries_left = MAX_TRIES

    def grammars(self) -> Iterator[Parts]:
        """The grammars that read the start of every sample.

        The smallest come first, so that one wrong start cannot use up all the tries.
        """
        for size in range(1, MAX_PARTS + 1):
            for parts in self._grow((), self._starts, depth=0, room=size):
                if _size(parts) == size:
                    yield parts

    def _grow(self, parts: Parts, cursors: list[_Cursor], depth: int, room: int) -> Iterator[Parts]:
        """`parts` itself, and each way to continue it with up to `room` more."""
        if parts:
            yield parts
        if room <= 0 or not any(cursor.lines_left for cursor in cursors):
            return
        for part in self._next_parts(cursors, depth, room):
            if not self._tries_left:
                return
            self._tries_left -= 1
            try:
                advanced = [cursor.after(part) for cursor in cursors]
            except GrammarMismatch:
                continue
            yield from self._grow((*parts, part), advanced, depth, room - _size((part,)))

    def _next_parts(self, cursors: list[_Cursor], depth: int, room: int) -> Iterator[GrammarPart]:
        counts = _possible_counts(cursors)
        yield from _possible_lines(cursors, counts)
        if depth >= MAX_DEPTH:
            return
        for count in counts:
            lengths = [(length_given_by(count, cursor.scopes), cursor) for cursor in cursors]
            inside = [cursor.in_new_block() for length, cursor in lengths if length > 0]
            if inside and all(0 <= length <= cursor.lines_left for length, cursor in lengths):
                for body in self._grow((), inside, depth + 1, room - 1):
                    yield RepeatedBlock(count, body)


def _possible_counts(cursors: list[_Cursor]) -> list[CountRef]:
    """Each earlier token that is an integer in every sample, both as it is and less one."""
    counts = []
    for level, scope in enumerate(reversed(cursors[0].scopes)):
        for place in range(len(scope)):
            if all(type(cursor.scopes[-1 - level][place]) is int for cursor in cursors):
                counts += [CountRef(level, place), CountRef(level, place, offset=-1)]
    return counts


def _possible_lines(cursors: list[_Cursor], counts: list[CountRef]) -> Iterator[FixedLine | ListLine]:
    """The parts that might read the next line of every sample."""
    next_lines = [cursor.lines[cursor.position] for cursor in cursors if cursor.lines_left]
    sizes = {len(line) for line in next_lines}
    exact_counts = [count for count in counts if not count.offset]
    if len(sizes) == 1 and min(sizes) <= MAX_TOKENS:
        size = min(sizes)
        words = tuple(place for place in range(size) if any(_is_word(line[place]) for line in next_lines))
        yield FixedLine(size, words)
        if size == 1:
            yield from (FixedLine(1, (0,), count) for count in exact_counts)
    yield from map(ListLine, counts)
    if len(sizes) > 1:
        for count in exact_counts:
            yield ListLine(count._replace(offset=1))
            yield ListLine(count._replace(offset=-2))
            yield ListLine(count._replace(factor=2))
        yield ListLine(None, counts_itself=True)
        # A number just before it probably gives its length, by a rule that could not be kept true.
        if not any(count.level == 0 for count in counts):
            yield ListLine(None)


def _is_word(token: str) -> bool:
    return type(parse_token(token)) is str
