"""Change a small input slightly, in a few of its tokens or by one row. The result must still be checked."""

import math
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from keyvet._generation.expressions import Number
from keyvet._generation.stable_random import StableRandom
from keyvet._generation.stdin import numbers
from keyvet._generation.stdin.checking import rows_of
from keyvet._generation.stdin.columns import Dictionary
from keyvet._generation.stdin.grammar import Field, Grammar, Kind
from keyvet._generation.stdin.reading import Batch, Lines, read, split_lines, text_of
from keyvet._generation.stdin.words import edited

MAX_CHANGES = 3
# One change in this many adds or removes a row.
CHANGES_PER_ROW = 4


def all_lines(text: str) -> Lines:
    """The tokens of each line, with any blank lines at the end, which are a part of some layouts."""
    return [line.split() for line in text.removesuffix("\n").split("\n")]


def tokens_of(grammar: Grammar, lines: Lines) -> list[tuple[Field, Batch, int]]:
    """Each token that can be changed by itself, as its field, its batch and its row there."""
    last = max((number for number, line in enumerate(lines, 1) if line), default=0)
    reading = read(grammar, lines[:last])
    counts = grammar.counts()
    return [
        (field, batch, row)
        for batch in (reading.batches if reading else ())
        for field, column in batch.columns.items()
        if field not in counts and len(field.choices) != 1
        for row in range(len(column))
    ]


def with_token(lines: Lines, field: Field, batch: Batch, row: int, token: str) -> str:
    line, place = batch.position(field, row)
    end = len(lines[line]) if field.kind is Kind.TEXT else place + 1
    return text_of([*lines[:line], [*lines[line][:place], token, *lines[line][end:]], *lines[line + 1 :]])


def range_at(field: Field, batch: Batch, row: int) -> tuple[Number, Number]:
    return next(field.range(values) for at, values in enumerate(rows_of(batch)) if at == row)


class Slider(NamedTuple):
    """An input with one number that can be set. Its values are counts of its last decimal place."""

    value: int
    low: int
    high: int
    text_with: Callable[[int], str]


def slider_in(grammar: Grammar, text: str, rng: StableRandom) -> Slider | None:
    """One of the numbers of an input. Each field is as likely as any other, however many tokens it has."""
    lines = all_lines(text)
    tokens = [token for token in tokens_of(grammar, lines) if not token[0].is_string]
    if not tokens:
        return None
    field, batch, row = _any_token(tokens, rng)
    old = batch.columns[field][row]
    places = len(old.partition(".")[2])
    least, most = range_at(field, batch, row)
    return Slider(
        int(old.replace(".", "")),
        math.ceil(least * 10**places),
        math.floor(most * 10**places),
        lambda value: with_token(lines, field, batch, row, numbers.as_token(value, places)),
    )


def _any_token(tokens: list[tuple[Field, Batch, int]], rng: StableRandom) -> tuple[Field, Batch, int]:
    field = rng.choice(list(dict.fromkeys(each for each, _, _ in tokens)))
    return rng.choice([token for token in tokens if token[0] is field])


def vary(grammar: Grammar, text: str, dictionary: Dictionary, rng: StableRandom) -> str:
    for _ in range(rng.between(1, MAX_CHANGES) if rng.below(2) else 1):
        if rng.below(CHANGES_PER_ROW) == 0:
            text = _with_other_rows(grammar, text, rng)
            continue
        lines = all_lines(text)
        tokens = tokens_of(grammar, lines)
        if not tokens:
            break
        field, batch, row = _any_token(tokens, rng)
        others = [each.columns[of][at] for of, each, at in tokens if of.is_string == field.is_string]
        try:
            text = with_token(lines, field, batch, row, _new_token(field, batch, row, others, dictionary, rng))
        except (ValueError, ArithmeticError):
            break
    return text


def _with_other_rows(grammar: Grammar, text: str, rng: StableRandom) -> str:
    """The input with one row of a table or a run removed, or with one added that is made of the others' tokens."""
    reading = read(grammar, split_lines(text))
    counted = [
        (each.repeat.count, each.batches[0])
        for each in (reading.occurrences if reading else ())
        if isinstance(each.repeat.count, Field) and each.batches and each.batches[0].index is each.repeat.index
    ]
    if not (reading and counted):
        return text
    count, batch = rng.choice(counted)
    rows = list(map(list, zip(*batch.columns.values(), strict=True)))
    before = len(rows)
    if not before:
        return text
    if rng.below(2):
        del rows[rng.below(before)]
    else:
        rows.insert(rng.below(before + 1), [rng.choice(column) for column in batch.columns.values()])
    lines = all_lines(text)
    if batch.is_table:
        lines[batch.line : batch.line + before] = rows
    else:
        lines[batch.line][batch.place : batch.place + before * len(batch.columns)] = chain.from_iterable(rows)
    if count.is_hidden:
        return text_of(lines)
    holder = [each for each in reading.batches if count in each.columns and each.line <= batch.line][-1]
    return with_token(lines, count, holder, 0, str(len(rows)))


def _new_token(
    field: Field, batch: Batch, row: int, others: list[str], dictionary: Dictionary, rng: StableRandom
) -> str:
    old = batch.columns[field][row]
    if field.choices:
        return rng.choice(field.choices)
    if field.patterns:
        return field.patterns.make_like(old, rng)
    if field.is_string:
        known = [word for word in dictionary.words if set(word) <= set(field.alphabet)] or [old]
        word = rng.choice((old, old, old, rng.choice(others), rng.choice(known)))
        if word == old or rng.below(2):
            word = edited(word, field.alphabet, known, rng)
        return " ".join(word.split()) or old
    places = len(old.partition(".")[2])
    unit = 10**places
    least, most = range_at(field, batch, row)
    low, high = math.ceil(least * unit), math.floor(most * unit)
    if low > high:  # an earlier change has left it no value
        return old
    value, other = (
        int(token) * unit if "." not in token else round(float(token) * unit) for token in (old, rng.choice(others))
    )
    options = (
        value + rng.choice((-1, 1)),
        value + rng.choice((-1, 1)) * unit,
        value + rng.between(-10, 10) * unit,
        other + rng.choice((0, 0, -1, 1)),
        rng.choice((value * 2, value // 2, -value, value + other, abs(value - other))),
        numbers.special(rng, low, high, [number * unit for number in dictionary.numbers]),
        numbers.any_magnitude(rng, low, high),
    )
    return numbers.as_token(min(max(rng.choice(options), low), high), places)
