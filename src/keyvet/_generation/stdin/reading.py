"""Take a text apart by the layout of a grammar. Whether its values keep to their bounds is for `checking`."""

import re
from dataclasses import dataclass, field
from typing import Any

from keyvet._generation.expressions import Number, Values, Variable, evaluate
from keyvet._generation.stdin.grammar import Block, Choice, Field, Grammar, Kind, Line, Part, Repeat, Run

INTEGER = re.compile(r"0|-?[1-9]\d{0,3999}")
DECIMAL = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?")

# The tokens of each line.
Lines = list[list[str]]


class Mismatch(Exception):
    """The text does not have this layout."""


@dataclass(slots=True)
class Batch:
    """Some tokens that were read together: those of one line's fields, of one run, or of one table.

    `values` are those of the fields before them. `index` numbers the rows, if they are a run's or a table's.
    """

    columns: dict[Field, list[str]]
    values: Values
    index: Variable | None
    line: int
    place: int
    is_table: bool = False

    def position(self, of: Field, row: int) -> tuple[int, int]:
        """The line of one token, and its place there."""
        offset = list(self.columns).index(of)
        if self.is_table:
            return self.line + row, offset
        return self.line, self.place + row * len(self.columns) + offset


@dataclass
class Occurrence:
    """One occurrence of a run or a block, as the `Rows` that its conditions are about."""

    repeat: Repeat
    values: Values
    batches: list[Batch]

    def column(self, of: Field) -> list[str]:
        return [token for batch in self.batches for token in batch.columns.get(of, ())]

    def matrix(self, of: Field) -> list[list[str]]:
        if of in self.repeat.own_fields:
            return list(map(list, self.column(of)))
        return [batch.columns[of] for batch in self.batches if of in batch.columns]


@dataclass
class Reader:
    """Reads parts from some lines, starting at the line `at`, and keeps what it has read."""

    lines: Lines
    at: int = 0
    values: dict[Any, Number] = field(default_factory=dict)
    batches: list[Batch] = field(default_factory=list)
    occurrences: list[Occurrence] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        return self.at >= len(self.lines)

    def fork(self) -> "Reader":
        return Reader(self.lines, self.at, dict(self.values))

    def next_line(self) -> list[str]:
        return [] if self.is_finished else self.lines[self.at]

    def read(self, parts: list[Part]) -> None:
        for part in parts:
            if isinstance(part, Block):
                self._read_block(part)
            elif isinstance(part, Line):
                self._read_line(part)
            else:
                self._read_choice(part)

    def count_of(self, repeat: Repeat) -> int:
        try:
            count = int(evaluate(repeat.count, self.values))
        except (ArithmeticError, ValueError):
            raise Mismatch from None
        if count < 0:
            raise Mismatch
        return count

    def _read_choice(self, choice: Choice) -> None:
        tokens = self.next_line()
        if not tokens or tokens[0] not in choice.lines:
            raise Mismatch
        self._read_line(choice.lines[tokens[0]])

    def _read_block(self, block: Block) -> None:
        before, first_batch = dict(self.values), len(self.batches)
        if block.hidden_count:
            self._read_to_ending(block)
        else:
            count = self.count_of(block)
            # The last lines may be blank, and those are not kept.
            if count > 2 * (len(self.lines) - self.at) + 2:
                raise Mismatch
            if block.is_table:
                self._read_table(block, count)
            else:
                for row in range(count):
                    self.values[block.index] = row + 1
                    self.read(block.body)
        self.occurrences.append(Occurrence(block, before, self.batches[first_batch:]))

    def _read_to_ending(self, block: Block) -> None:
        assert block.hidden_count
        count = 0
        while not self.is_finished and self.next_line() != block.ending:
            count += 1
            self.values[block.index] = count
            start = self.at
            self.read(block.body)
            if self.at == start:
                raise Mismatch
        if block.ending:
            if self.is_finished:
                raise Mismatch
            self.at += 1
        self._add_row([block.hidden_count], [str(count)], 0)

    def _read_table(self, block: Block, count: int) -> None:
        fields = block.own_fields
        rows = self.lines[self.at : self.at + count]
        if len(rows) < count or set(map(len, rows)) - {len(fields)}:
            raise Mismatch
        columns = {each: [row[place] for row in rows] for place, each in enumerate(fields)}
        self.batches.append(Batch(columns, dict(self.values), block.index, self.at, 0, is_table=True))
        self.at += count

    def _read_line(self, line: Line) -> None:
        tokens = self.next_line()
        if len(line.items) == 1 and isinstance(line.items[0], Run) and tokens:
            run = line.items[0]
            if not run.hidden_count and self.count_of(run) == 0:  # its blank line was left out
                return
        place = 0
        pending: list[Field] = []
        for item in line.items:
            if isinstance(item, Field):
                pending.append(item)
            else:
                place = self._read_run(item, tokens, self._read_fields(pending, tokens, place))
                pending = []
        if self._read_fields(pending, tokens, place) != len(tokens):
            raise Mismatch
        self.at += 1

    def _read_fields(self, fields: list[Field], tokens: list[str], place: int) -> int:
        if not fields:
            return place
        end = place + len(fields)
        if end > len(tokens):
            raise Mismatch
        own = tokens[place:end]
        if fields[-1].kind is Kind.TEXT:
            own[-1] = " ".join(tokens[end - 1 :])
            end = len(tokens)
        self._add_row(fields, own, place)
        return end

    def _read_run(self, run: Run, tokens: list[str], place: int) -> int:
        width = len(run.fields)
        if run.hidden_count:
            self._add_row([run.hidden_count], [str((len(tokens) - place) // width)], 0)
        end = place + self.count_of(run) * width
        if end > len(tokens):
            raise Mismatch
        columns = {each: tokens[place + offset : end : width] for offset, each in enumerate(run.fields)}
        batch = Batch(columns, dict(self.values), run.index, self.at, place)
        self.batches.append(batch)
        self.occurrences.append(Occurrence(run, batch.values, [batch]))
        return end

    def _add_row(self, fields: list[Field], tokens: list[str], place: int) -> None:
        columns = {each: [token] for each, token in zip(fields, tokens, strict=True)}
        self.batches.append(Batch(columns, dict(self.values), None, self.at, place))
        for each, token in zip(fields, tokens, strict=True):
            try:
                self.values[each] = each.number(token)
            except ValueError:  # its kind is not known yet, or the token is wrong, which `checking` will say
                self.values.pop(each, None)


def text_of(lines: Lines) -> str:
    return "".join([f"{' '.join(tokens)}\n" for tokens in lines])


def split_lines(text: str) -> Lines:
    """The tokens of each line, without the blank lines at the end."""
    return [line.split() for line in text.rstrip().split("\n")]


def read(grammar: Grammar, lines: Lines) -> Reader | None:
    """All of an input as the grammar lays it out, or None if it does not fit."""
    reader = Reader(lines)
    try:
        reader.read(grammar.parts)
    except Mismatch:
        return None
    return reader if reader.is_finished else None
