"""Find the layouts that fit a task's tests.

The search reads a few short tests side by side, and adds one part at a time. A part is proposed from the lines at which
the tests now stand: a line of so many tokens, a run whose length an earlier field gives, or a block that an earlier
field counts. The body of a block is found by the same search, on its first row, and must then fit its other rows too.
Each part has a cost. The cheapest unfinished layout is always taken next, and the limit on cost is raised until some
layout reads every test to its end.

A few samples seldom settle a layout: `4 4` and then four lines does not say which number counts them. So several are
given, for the statement and the validator to choose among.
"""

import copy
import heapq
import re
from collections.abc import Iterator
from itertools import combinations, count
from typing import NamedTuple

from keyvet._generation.expressions import Expression, apply, evaluate, shifted
from keyvet._generation.stdin.grammar import Block, Choice, Field, Grammar, Kind, Line, Part, Run
from keyvet._generation.stdin.reading import DECIMAL, INTEGER, Lines, Mismatch, Reader, read

MAX_LAYOUTS = 60
# The tests that are read side by side. Longer ones only confirm a layout.
MAX_TESTS = 4
MAX_LINES = 120
COST_LIMITS = (6, 9, 12, 16, 21, 28, 40)
# A layout may cost this much more than the cheapest that has read as far, since the statement may favour it.
COST_MARGIN = 3.6
# By the depth of the block: how many parts it may have, and how many layouts that have read as far are kept.
MAX_PARTS = (16, 6, 3)
MAX_RIVALS = (12, 4, 2)
# This many parts are tried in all, which takes about a second.
MAX_TRIALS = 12_000
MAX_FIELDS_ON_A_LINE = 10
MAX_FIELDS_BEFORE_A_RUN = 4
MAX_COUNTS_IN_SCOPE = 8
MAX_CHOICES = 8

LINE_COST = 1.0
FIELD_COST = 0.3
TEXT_COST = 1.5
HIDDEN_COUNT_COST = 4.0
FIXED_COUNT_COST = 2.5
# For a count that is never above 1, which anything would fit.
IDLE_COUNT_COST = 1.0
EXPECTED_BLOCK_COST = 0.3
MIXED_KINDS_COST = 4.0
MIXED_CASE_COST = 1.0
_ENDING = re.compile(r"0( 0)*|-1( -1)*|[#*.]|END|end")


class _Layout(NamedTuple):
    """Some parts, the tests after reading them, and the fields in scope there."""

    cost: float
    parts: list[Part]
    readers: list[Reader]
    scope: list[Field]


def infer_layouts(tests: list[Lines], has_blocks: bool) -> list[tuple[float, Grammar]]:
    """Grammars that fit the shortest tests, with the cheapest first. Their fields have no kinds or bounds yet.

    `has_blocks` says that the statement speaks of so many lines, which makes a block likelier.
    """
    short = sorted((lines for lines in tests if len(lines) <= MAX_LINES), key=len) or sorted(tests, key=len)[:1]
    chosen = short[:: max(1, len(short) // MAX_TESTS)][-MAX_TESTS:]
    if not chosen:
        return []
    start = _Layout(0.0, [], [Reader(lines) for lines in chosen], [])
    search = _Search(has_blocks)
    finished: list[_Layout] = []
    for limit in COST_LIMITS:
        found = list(filter(_is_finished, search.layouts(start, 0, limit)))
        # A search that runs out of trials may miss what the one before it found.
        if found and (not finished or found[0].cost <= finished[0].cost):
            finished = found
        if finished and finished[0].cost + COST_MARGIN <= limit:
            break
    costed = []
    for layout in finished[:MAX_LAYOUTS]:
        grammar = Grammar(copy.deepcopy(layout.parts))
        readings = list(filter(None, (read(grammar, lines) for lines in chosen)))
        costed.append((layout.cost + _cost_of_mixing(grammar, readings), grammar))
    return sorted(costed, key=lambda each: each[0])


def tokens_by_field(grammar: Grammar, readings: list[Reader]) -> dict[Field, list[str]]:
    tokens: dict[Field, list[str]] = {field: [] for field in grammar.places}
    for reading in readings:
        for batch in reading.batches:
            for field, column in batch.columns.items():
                tokens[field] += column
    return tokens


def kind_of(tokens: list[str]) -> Kind:
    if all(map(INTEGER.fullmatch, tokens)):
        return Kind.INTEGER
    return Kind.DECIMAL if all(map(DECIMAL.fullmatch, tokens)) else Kind.WORD


def _cost_of_mixing(grammar: Grammar, readings: list[Reader]) -> float:
    """A field that holds both numbers and words is probably two fields."""
    cost = 0.0
    for tokens in tokens_by_field(grammar, readings).values():
        cost += MIXED_KINDS_COST * (len({any(map(str.isdigit, token)) for token in tokens}) > 1)
        cost += MIXED_CASE_COST * (any(map(str.isupper, tokens)) and any(map(str.islower, tokens)))
    return cost


def _is_finished(layout: _Layout) -> bool:
    return all(reader.is_finished for reader in layout.readers)


class _Search:
    """The search for layouts, which counts its trials over all depths and limits."""

    def __init__(self, has_blocks: bool) -> None:
        self._has_blocks = has_blocks
        self._trials = 0

    def layouts(self, start: _Layout, depth: int, limit: float) -> list[_Layout]:
        """The layouts that go on from `start` within a limit on cost, with the cheapest first. Not all are finished."""
        found: list[_Layout] = []
        rivals: dict[tuple[int, ...], list[float]] = {}
        order = count()
        waiting = [(start.cost, next(order), start)]
        while waiting and waiting[0][0] <= limit:
            layout = heapq.heappop(waiting)[2]
            costs = rivals.setdefault(tuple(reader.at for reader in layout.readers), [])
            is_whole = depth == 0 and _is_finished(layout)
            if costs and (layout.cost > costs[0] + COST_MARGIN or (len(costs) >= MAX_RIVALS[depth] and not is_whole)):
                continue
            costs.append(layout.cost)
            found.append(layout)
            if is_whole:
                limit = min(limit, layout.cost + COST_MARGIN)
            elif len(layout.parts) < MAX_PARTS[depth] and self._trials < MAX_TRIALS:
                for longer in self._extensions(layout, depth, limit - layout.cost):
                    heapq.heappush(waiting, (longer.cost, next(order), longer))
        return found[1:]

    def _extensions(self, layout: _Layout, depth: int, room: float) -> Iterator[_Layout]:
        if room < LINE_COST:
            return
        proposals = list(_lines(layout))
        if depth + 1 < len(MAX_PARTS) and room > LINE_COST:
            proposals += self._blocks(layout, depth, room)
        for cost, part in proposals:
            readers = self._after(part, layout.readers) if cost <= room else None
            if readers and any(new.at > old.at for new, old in zip(readers, layout.readers, strict=True)):
                scope = layout.scope + (part.fields if isinstance(part, Line) else [])
                yield _Layout(layout.cost + cost, [*layout.parts, part], readers, scope)

    def _after(self, part: Part, readers: list[Reader]) -> list[Reader] | None:
        self._trials += 1
        after = []
        for reader in readers:
            after.append(reader.fork())
            try:
                after[-1].read([part])
            except Mismatch:
                return None
        if isinstance(part, Block) and part.hidden_count and not part.ending:
            has_repeated = any(reader.values[part.hidden_count] > 1 for reader in after)
            return after if has_repeated else None
        return after

    def _blocks(self, layout: _Layout, depth: int, room: float) -> Iterator[tuple[float, Part]]:
        readers = layout.readers
        left = [len(reader.lines) - reader.at for reader in readers]
        counts = list(_counts(layout.scope, readers))
        single_lines: dict[tuple[bool, ...], list[tuple[float, Part]]] = {}
        if depth == 0 and len(set(left)) == 1 and left[0] > 3:
            counts.append((FIXED_COUNT_COST, left[0], left))
        for cost, rows, lengths in counts:
            cost += EXPECTED_BLOCK_COST if self._has_blocks else LINE_COST + IDLE_COUNT_COST * (max(lengths) == 1)
            if cost + LINE_COST > room or not any(lengths) or any(map(lambda n, most: n > most + 1, lengths, left)):
                continue
            active = [(reader, length) for reader, length in zip(readers, lengths, strict=True) if length]
            # A row is just one line unless there is room for more, and its count could be one of test cases.
            is_shallow = (max(lengths) == 1 and len(layout.scope) > 1) or not isinstance(rows, Field)
            is_shallow = is_shallow or any(2 * length > len(each.lines) - each.at + 1 for each, length in active)
            first_rows = _Layout(0.0, [], [reader for reader, _ in active], layout.scope)
            if is_shallow:
                key = tuple(map(bool, lengths))
                single_lines[key] = single_lines.get(key) or list(_lines(first_rows))
                yield from ((cost + more, Block(rows, [line])) for more, line in single_lines[key])
            else:
                for body in self.layouts(first_rows, depth + 1, room - cost):
                    yield cost + body.cost, Block(rows, body.parts)
            lines = [line for reader, length in active for line in reader.lines[reader.at : reader.at + length]]
            for choice_cost, choice in _choices(lines):
                yield cost + choice_cost, Block(rows, [choice])
        if depth == 0 and max(left) > 1 and min(left) > 0 and len(layout.parts) < 2:
            last = readers[0].lines[-1]
            has_ending = all(reader.lines[-1] == last for reader in readers) and _ENDING.fullmatch(" ".join(last))
            cost = 2 * LINE_COST if has_ending else LINE_COST + HIDDEN_COUNT_COST
            for body in self.layouts(_Layout(0.0, [], readers, layout.scope), depth + 1, room - cost):
                yield cost + body.cost, Block(Field(is_hidden=True), body.parts, last if has_ending else None)


def _counts(scope: list[Field], readers: list[Reader]) -> Iterator[tuple[float, Expression, list[int]]]:
    """Each expression that could be a count here, with its cost and its value in each test."""
    whole = [field for field in scope if all(0 <= reader.values.get(field, -1) < 1 << 20 for reader in readers)]
    fields = whole[-MAX_COUNTS_IN_SCOPE:]
    expressions: list[tuple[float, Expression]] = []
    for field in fields:
        twice, pairs = apply("*", 2, field), apply("/", apply("*", field, shifted(field, -1)), 2)
        expressions += [(0.0, field), (0.8, shifted(field, -1)), (1.2, shifted(field, 1)), (1.6, twice)]
        expressions += [(2.2, shifted(field, -2)), (2.6, apply("*", 3, field))]
        expressions += [(2.2, shifted(twice, -1)), (2.8, shifted(twice, 1)), (3.0, pairs)]
        if all(reader.values[field] < 20 for reader in readers):
            expressions.append((2.6, apply("^", 2, field)))
    for one, other in combinations(fields[-4:], 2):
        expressions += [(2.4, apply("*", one, other)), (2.8, apply("+", one, other))]
    for cost, expression in expressions:
        lengths = [int(evaluate(expression, reader.values)) for reader in readers]
        if min(lengths) >= 0:
            yield cost, expression, lengths


def _lines(layout: _Layout) -> Iterator[tuple[float, Part]]:
    """The kinds of line that every test could have next."""
    rows = [reader.next_line() for reader in layout.readers]
    widths = {len(row) for row in rows}
    least = min(widths)
    if len(widths) == 1 and least <= MAX_FIELDS_ON_A_LINE:
        yield LINE_COST + FIELD_COST * least, Line([Field() for _ in range(least)])
    if len(widths) == 1 and least > MAX_FIELDS_BEFORE_A_RUN:
        yield LINE_COST + FIXED_COUNT_COST, Line([Run(least, [Field()])])
    for size in range(min(least, MAX_FIELDS_BEFORE_A_RUN) + 1):
        fields = [Field() for _ in range(size)]
        cost = LINE_COST + FIELD_COST * (size + 1)
        readers = [reader.fork() for reader in layout.readers]
        for reader, row in zip(readers, rows, strict=True):
            tokens = zip(fields, row, strict=False)
            reader.values |= {field: int(token) for field, token in tokens if INTEGER.fullmatch(token)}
        rests = [len(row) - size for row in rows]
        # After other fields, a run is nearly always counted by one of those.
        for count_cost, items, lengths in _counts(fields or layout.scope, readers) if any(rests) else ():
            for width in (1, 2, 3):
                if rests == [width * length for length in lengths]:
                    run = Run(items, [Field() for _ in range(width)])
                    idle = IDLE_COUNT_COST * (max(lengths) <= 1)
                    yield cost + count_cost + idle + 2 * (width - 1), Line([*fields, run])
        has_words = any(kind_of(row[size:]) is Kind.WORD for row in rows)
        if has_words and size < least and kind_of([token for row in rows for token in row[:size]]) is not Kind.WORD:
            yield cost + TEXT_COST, Line([*fields, Field(kind=Kind.TEXT)])
        if size == 0 and least > 0 and not has_words:
            yield cost + HIDDEN_COUNT_COST, Line([Run(Field(is_hidden=True), [Field()])])


def _choices(rows: Lines) -> Iterator[tuple[float, Choice]]:
    """The rows as a choice of lines, if their first tokens are few and tell their widths."""
    widths: dict[str, set[int]] = {}
    for row in rows:
        if not row:
            return
        widths.setdefault(row[0], set()).add(len(row))
    if not 1 < len(widths) <= MAX_CHOICES or any(len(each) > 1 for each in widths.values()):
        return
    if len(set.union(*widths.values())) == 1 or max(map(len, rows)) > MAX_FIELDS_ON_A_LINE:
        return
    lines = {}
    for tag, [width] in sorted(widths.items()):
        lines[tag] = Line([Field(kind=Kind.WORD, choices=(tag,)), *(Field() for _ in range(width - 1))])
    cost = LINE_COST + sum(FIELD_COST * len(line.items) for line in lines.values())
    # Any few lines of different widths are such a choice, if no first token comes twice.
    is_by_chance = len(rows) == len(widths) and all(map(str.isdigit, widths))
    yield cost + IDLE_COUNT_COST * is_by_chance, Choice(lines)
