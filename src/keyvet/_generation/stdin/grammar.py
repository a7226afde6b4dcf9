"""The grammar of a task's standard input: its layout, and the bounds on each of its fields.

An input is a list of parts. A `Line` holds fields, and perhaps a `Run` of fields that repeat along it. A `Block`
repeats some parts, such as the edges of a graph or whole test cases. A `Choice` is one of several lines, told apart by
their first token. For example, `3` and then `5 1 4` are a line with the field n, and a line with a run of n.

In an expression, a field stands for its latest value, or for its length if it is a word or a text.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Protocol

from keyvet._generation.expressions import Expression, Number, Values, Variable, evaluate, variables_in
from keyvet._generation.stdin.patterns import Patterns


class Kind(StrEnum):
    """What a field holds. A text is the rest of its line, and may have spaces."""

    INTEGER = "integer"
    DECIMAL = "decimal"
    WORD = "word"
    TEXT = "text"


class Form(StrEnum):
    """What a word must be as a whole."""

    BALANCED = "balanced"
    PALINDROME = "a palindrome"


class Source(StrEnum):
    """Where a rule was learnt. One that comes from the tests is only an assumption."""

    VALIDATOR = "validator"
    STATEMENT = "statement"
    TESTS = "tests"


class Bound(NamedTuple):
    """The least or the most that a field may be."""

    limit: Expression
    source: Source

    @property
    def is_relative(self) -> bool:
        """Whether it depends on another field or on the number of the row."""
        return any(variables_in(self.limit))


class Total(NamedTuple):
    """The most that the values of an expression may add up to, over the whole input."""

    subject: Expression
    limit: Number


@dataclass(eq=False)
class Field(Variable):
    """One value of the input. It is hidden if it only counts something, and is not written."""

    kind: Kind = Kind.INTEGER
    lows: list[Bound] = field(default_factory=list)
    highs: list[Bound] = field(default_factory=list)
    # Expressions that must be true once this field has its value.
    checks: list[Expression] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)
    # The least and the most digits after a decimal's point.
    places: tuple[int, int] | None = None
    # A word is one of `choices` if there are any, and otherwise is made of `alphabet`.
    alphabet: str = ""
    choices: tuple[str, ...] = ()
    alphabet_source: Source = Source.TESTS
    # The punctuation that a word must have, where no validator can say whether it matters.
    patterns: Patterns | None = None
    form: Form | None = None
    is_hidden: bool = False
    # Its values in the task's own tests, as they are written there.
    seen: list[str] = field(default_factory=list)

    @property
    def is_string(self) -> bool:
        return self.kind in (Kind.WORD, Kind.TEXT)

    def number(self, token: str) -> Number:
        """What a token of this field stands for in an expression. Raises ValueError if it is of another kind."""
        if self.kind is Kind.INTEGER:
            return int(token)
        return float(token) if self.kind is Kind.DECIMAL else len(token)

    def range(self, values: Values) -> tuple[Number, Number]:
        low = max([evaluate(bound.limit, values) for bound in self.lows], default=-math.inf)
        high = min([evaluate(bound.limit, values) for bound in self.highs], default=math.inf)
        return low, high

    def depends_on(self) -> set[str | Variable]:
        """The variables in its bounds and its checks."""
        limits = [bound.limit for bound in (*self.lows, *self.highs)]
        subjects = [total.subject for total in self.totals]
        return {each for rule in (*limits, *self.checks, *subjects) for each in variables_in(rule)} - {self}


class Rows(Protocol):
    """One occurrence of a run or a block in an input."""

    values: Values

    def column(self, of: Field) -> list[str]:
        """All the tokens of one field, in order."""

    def matrix(self, of: Field) -> list[list[str]]:
        """The characters of each word of a field, or the tokens of each run of it."""


class Condition(Protocol):
    """Something that is true of all the rows of a run or a block together. `conditions` has the kinds."""

    def holds(self, rows: Rows) -> bool: ...


@dataclass(eq=False)
class Repeat:
    """What a run and a block share. `index` is the number of the row, from 1."""

    count: Expression
    conditions: dict[Condition, Source] = field(default_factory=dict, kw_only=True)
    index: Variable = field(default_factory=lambda: Variable("i"), kw_only=True)

    @property
    def hidden_count(self) -> Field | None:
        return self.count if isinstance(self.count, Field) and self.count.is_hidden else None

    @property
    def own_fields(self) -> list[Field]:
        """The fields that occur exactly once in each row."""
        raise NotImplementedError


@dataclass(eq=False)
class Run(Repeat):
    """Fields that repeat along a line. With a hidden count, they go on to its end."""

    fields: list[Field]

    @property
    def own_fields(self) -> list[Field]:
        return self.fields


@dataclass(eq=False)
class Line:
    """One line, which is blank if it has no items."""

    items: list[Field | Run]

    @cached_property
    def fields(self) -> list[Field]:
        return [item for item in self.items if isinstance(item, Field)]

    @cached_property
    def is_fixed(self) -> bool:
        """Whether it always has one token for each of its items."""
        return bool(self.items) and all(isinstance(item, Field) and item.kind is not Kind.TEXT for item in self.items)


@dataclass(eq=False)
class Choice:
    """One of several lines, by their first token. The first field of each has only that token among its choices."""

    lines: dict[str, Line]


@dataclass(eq=False)
class Block(Repeat):
    """Parts that repeat. With a hidden count, they go on to the line `ending`, or else to the end of the input."""

    body: list["Part"]
    ending: list[str] | None = None

    @property
    def own_fields(self) -> list[Field]:
        return fields_of_lines(self.body)

    @property
    def is_table(self) -> bool:
        """Whether each row is one line with a fixed number of tokens."""
        return len(self.body) == 1 and isinstance(self.body[0], Line) and self.body[0].is_fixed


Part = Line | Choice | Block


class Place(NamedTuple):
    """Where a field is: its line, and the runs and blocks round it, with the innermost last."""

    line: Line | None
    repeats: tuple[Repeat, ...]


@dataclass(eq=False)
class Grammar:
    """The parts of an input, in order. `unread` are sentences of the statement whose demands it does not hold."""

    parts: list[Part]
    unread: list[str] = field(default_factory=list)

    @cached_property
    def places(self) -> dict[Field, Place]:
        """Every field, in the order of the input."""
        return dict(_places(self.parts, ()))

    @cached_property
    def repeats(self) -> list[Repeat]:
        return list(dict.fromkeys(repeat for place in self.places.values() for repeat in place.repeats))

    def counts(self) -> set[object]:
        """The fields that give the length of a run, a block or a word."""
        lengths = [bound.limit for each in self.places if each.is_string for bound in each.lows]
        return {
            each for count in (*(repeat.count for repeat in self.repeats), *lengths) for each in variables_in(count)
        }

    def visible_from(self, target: Field) -> list[Field]:
        """The earlier fields that have one value wherever `target` occurs, with the nearest last."""
        repeats = self.places[target].repeats
        visible = []
        for each, place in self.places.items():
            if each is target:
                break
            if place.repeats == repeats[: len(place.repeats)] and not each.is_hidden:
                visible.append(each)
        return visible


def fields_of_lines(parts: list[Part]) -> list[Field]:
    return [each for part in parts if isinstance(part, Line) for each in part.fields]


def _places(parts: list[Part], repeats: tuple[Repeat, ...]) -> Iterator[tuple[Field, Place]]:
    for part in parts:
        if isinstance(part, Choice):
            yield from _places(list(part.lines.values()), repeats)
        elif isinstance(part, Block):
            if part.hidden_count:
                yield part.hidden_count, Place(None, repeats)
            yield from _places(part.body, (*repeats, part))
        else:
            for item in part.items:
                if isinstance(item, Field):
                    yield item, Place(part, repeats)
                    continue
                if item.hidden_count:
                    yield item.hidden_count, Place(None, repeats)
                yield from ((each, Place(part, (*repeats, item))) for each in item.fields)
