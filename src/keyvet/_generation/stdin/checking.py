"""Say whether an input keeps to the rules of a grammar, and put those rules into words."""

from collections.abc import Callable, Iterator
from typing import Any

from keyvet._generation.expressions import Number, Values, evaluate, show
from keyvet._generation.stdin.brackets import is_balanced
from keyvet._generation.stdin.grammar import Block, Bound, Field, Form, Grammar, Kind, Line, Part, Run, Source
from keyvet._generation.stdin.reading import DECIMAL, INTEGER, Batch, Reader, read, split_lines

# Decimals are compared as floats, in which a bound may be off by this much of itself.
ROUNDING = 1e-12


def violation(grammar: Grammar, text: str) -> str | None:
    """The first rule that an input breaks, in words, or None."""
    reading = read(grammar, split_lines(text))
    if reading is None:
        return "it is not laid out as the tests are"
    return violation_in(grammar, reading)


def violation_in(grammar: Grammar, reading: Reader) -> str | None:
    for batch in reading.batches:
        for field, tokens in batch.columns.items():
            if not is_well_formed(field, tokens):
                return f"{field.name} is not of the right form"
        for field in batch.columns:
            if not _is_within_bounds(field, batch):
                return f"{field.name} is out of bounds"
    for field in grammar.places:
        if not meets_totals(field, reading):
            return f"the sum of {field.name} is too large"
    for occurrence in reading.occurrences:
        for condition in occurrence.repeat.conditions:
            if not condition.holds(occurrence):
                return f"it is not so that {condition}"
    return None


def is_well_formed(field: Field, tokens: list[str]) -> bool:
    if field.kind is Kind.INTEGER:
        return all(map(INTEGER.fullmatch, tokens))
    if field.kind is Kind.DECIMAL:
        least, most = field.places or (0, len(max(tokens, key=len, default="")))
        return all(DECIMAL.fullmatch(token) and least <= len(token.partition(".")[2]) <= most for token in tokens)
    if field.choices:
        return set(tokens) <= set(field.choices)
    if field.patterns:
        return all(map(field.patterns.fits, tokens))
    if field.form and not all(has_form(token, field.form) for token in tokens):
        return False
    return not field.alphabet or set("".join(tokens)) <= set(field.alphabet)


def has_form(word: str, form: Form) -> bool:
    return is_balanced(word) if form is Form.BALANCED else word == word[::-1]


def rows_of(batch: Batch) -> Iterator[Values]:
    """The values of all fields at each row of a batch. One mapping is changed and given again each time."""
    values: dict[Any, Number] = dict(batch.values)
    for number, row in enumerate(zip(*batch.columns.values(), strict=True), 1):
        if batch.index:
            values[batch.index] = number
        for field, token in zip(batch.columns, row, strict=True):
            values[field] = field.number(token)
        yield values


def always(field: Field, readings: list[Reader], test: Callable[[Values], object]) -> bool:
    """Whether a test is true wherever the field occurs in some inputs."""
    batches = (batch for reading in readings for batch in reading.batches if field in batch.columns)
    try:
        return all(test(values) for batch in batches for values in rows_of(batch))
    except (ArithmeticError, ValueError):
        return False


def is_at_most(one: Number, other: Number) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return one <= other + ROUNDING * abs(other)
    return one <= other


def meets_totals(field: Field, reading: Reader) -> bool:
    for subject, limit in field.totals:
        batches = [batch for batch in reading.batches if field in batch.columns]
        if sum(evaluate(subject, values) for batch in batches for values in rows_of(batch)) > limit:
            return False
    return True


def _is_within_bounds(field: Field, batch: Batch) -> bool:
    try:
        if field.checks or not field.depends_on().isdisjoint([*batch.columns, batch.index]):
            return all(_row_is_within_bounds(field, values) for values in rows_of(batch))
        numbers = list(map(field.number, batch.columns[field]))
        low, high = field.range(batch.values)
        return not numbers or (is_at_most(low, min(numbers)) and is_at_most(max(numbers), high))
    except ArithmeticError:
        return False


def _row_is_within_bounds(field: Field, values: Values) -> bool:
    low, high = field.range(values)
    is_in_range = is_at_most(low, values[field]) and is_at_most(values[field], high)
    return is_in_range and all(evaluate(check, values) for check in field.checks)


def describe(grammar: Grammar) -> Iterator[tuple[str, Source]]:
    """Each rule in words, with the least certain of the sources that it comes from."""
    for field in grammar.places:
        if len(field.choices) == 1:  # which the layout shows
            continue
        if field.choices:
            yield f"{field.name} is one of {', '.join(field.choices)}", field.alphabet_source
            continue
        if field.patterns:
            yield f"{field.name} is like {field.patterns}", Source.TESTS
            continue
        sources = [bound.source for bound in (*field.lows, *field.highs)]
        subject = f"length of {field.name}" if field.is_string else field.name
        low, high = _show_bounds(field.lows, max), _show_bounds(field.highs, min)
        text = f"{subject} = {low}" if low == high else f"{low} <= {subject} <= {high}"
        yield text, max(sources, key=list(Source).index, default=Source.TESTS)
        if field.is_string:
            yield f"{field.name} is made of {_show_alphabet(field.alphabet)}", field.alphabet_source
        if field.form:
            yield f"{field.name} is {field.form}", Source.STATEMENT
        if field.kind is Kind.DECIMAL and field.places:
            yield f"{field.name} has {field.places[0]} to {field.places[1]} decimal places", field.alphabet_source
        yield from ((show(check), Source.STATEMENT) for check in field.checks)
        yield from (
            (f"sum of {show(total.subject)} <= {show(total.limit)}", Source.STATEMENT) for total in field.totals
        )
    for repeat in grammar.repeats:
        yield from ((str(condition), source) for condition, source in repeat.conditions.items())


def _show_bounds(bounds: list[Bound], tightest: Callable[[list[Number]], Number]) -> str:
    constants = [evaluate(bound.limit, {}) for bound in bounds if not bound.is_relative]
    shown = [show(bound.limit) for bound in bounds if bound.is_relative]
    if constants:
        shown.append(show(tightest(constants)))
    shown = list(dict.fromkeys(shown))
    return shown[0] if len(shown) == 1 else f"{tightest.__name__}({', '.join(shown)})"


def _show_alphabet(alphabet: str) -> str:
    text = "".join(sorted(alphabet, key=lambda character: (character == "-", character)))
    for first, last in ("az", "AZ", "09"):
        text = text.replace("".join(map(chr, range(ord(first), ord(last) + 1))), f"{first}-{last}")
    return f"[{text}]"


def describe_layout(parts: list[Part]) -> str:
    """The layout on one line, such as `n m / m lines of (a b)`."""
    shown = []
    for part in parts:
        if isinstance(part, Line):
            shown.append(" ".join(map(_show_item, part.items)) or "(blank)")
        elif isinstance(part, Block):
            noun = "lines of" if len(part.body) == 1 and not isinstance(part.body[0], Block) else "times"
            shown.append(f"{show(part.count)} {noun} ({describe_layout(part.body)})")
            shown += [" ".join(part.ending)] if part.ending else []
        else:
            shown.append(" or ".join(describe_layout([line]) for line in part.lines.values()))
    return " / ".join(shown)


def _show_item(item: Field | Run) -> str:
    if isinstance(item, Run):
        return f"({show(item.count)} of {' '.join(field.name for field in item.fields)})"
    return item.choices[0] if len(item.choices) == 1 else item.name
