"""Widen a grammar by asking a validator which of its assumptions are too narrow.

An assumption is dropped once the validator accepts an input that breaks it. A bound is then moved out for as long as
the validator accepts, first through round numbers and then by halving. What the statement states is never widened,
since a fair program may rely on it even where the validator is lax.
"""

import re
import string
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, islice

from keyvet._generation.expressions import evaluate, shifted
from keyvet._generation.stdin import conditions
from keyvet._generation.stdin.checking import violation
from keyvet._generation.stdin.generator import Generator
from keyvet._generation.stdin.grammar import Bound, Condition, Field, Kind, Repeat, Source
from keyvet._generation.stdin.patterns import is_patterned
from keyvet._generation.stdin.reading import read, split_lines
from keyvet._generation.stdin.recipes import Recipe, Size
from keyvet._generation.stdin.variation import all_lines, range_at, tokens_of, with_token

# A validator that accepts more than these does not check the field, and so says nothing of it.
MAX_COUNT = 2 * 10**6
MAX_VALUE = 2 * 10**19
MAX_HALVINGS = 12
# A refusal may have another cause than the one that is tested, so this many inputs are tried.
INPUTS_PER_TEST = 2
MAX_INPUTS_PER_CONDITION = 3
MAX_DRAFTS = 40
_ROUND_NUMBERS = sorted({0, (1 << 31) - 1, *(digit * 10**power for digit in (1, 2, 5) for power in range(20))})


class Prober:
    """`accepted` are some small inputs that the validator accepts, each with its recipe if it has one.

    `accepts` asks the validator. It may raise to end the probing, and the grammar then keeps what has been learnt.
    """

    def __init__(
        self, generator: Generator, accepted: list[tuple[str, Recipe | None]], accepts: Callable[[str], bool]
    ) -> None:
        self._generator = generator
        self._grammar = generator.grammar
        self._texts = [text for text, _ in accepted]
        self._recipes = [recipe for _, recipe in accepted if recipe]
        self._accepts = accepts
        self._seeds = count(1 << 20)

    def probe(self) -> None:
        for repeat in self._grammar.repeats:
            # No input breaks a condition while one that implies it is kept, so such a condition gets a second turn.
            untested = [each for each in _strongest_first(repeat) if not self._probe_condition(repeat, each)]
            for condition in untested:
                self._probe_condition(repeat, condition)
        # Many distinct values need a wide range, so such a range is learnt before their count.
        keys = [each for repeat in self._grammar.repeats for each in repeat.conditions]
        distinct = {field for each in keys if isinstance(each, conditions.Distinct) for field in each.fields}
        for field in sorted(self._grammar.places, key=lambda each: each not in distinct):
            if field.kind is not Kind.DECIMAL and not field.choices:
                self._probe_side(field, field.highs, 1)
                self._probe_side(field, field.lows, -1)
            if field.is_string and field.alphabet and field.alphabet_source is Source.TESTS:
                self._probe_alphabet(field)
            if field.is_string and not field.choices and is_patterned(field.seen):
                self._probe_last_number(field)

    def _probe_condition(self, repeat: Repeat, condition: Condition) -> bool:
        """Drop a condition unless the validator needs it. Gives False if no input could be made that breaks it."""
        source = repeat.conditions.get(condition)
        if source is None:  # it went with a weaker one
            return True
        # The statement's word "distinct" may have been meant for something else.
        if source is not Source.TESTS and not isinstance(condition, conditions.Distinct):
            return True
        dropped = {each: repeat.conditions.pop(each) for each in _with_stronger(condition, repeat)}
        breaking = list(islice(self._inputs_that_break(repeat, condition), MAX_INPUTS_PER_CONDITION))
        repeat.conditions |= dropped
        refusals = 0
        for text, recipe in breaking:
            if self._accepts(text):
                for each in dropped:
                    del repeat.conditions[each]
                return True
            # A refusal counts only if the same recipe is accepted when it keeps to the condition.
            control = self._generator.make(recipe)
            refusals += bool(control and self._accepts(control))
            if refusals == INPUTS_PER_TEST:
                repeat.conditions[condition] = Source.VALIDATOR
                return True
        if breaking and not refusals and source is Source.TESTS:
            del repeat.conditions[condition]  # it does not help, and the validator will still see every input
        return bool(breaking)

    def _inputs_that_break(self, repeat: Repeat, condition: Condition) -> Iterator[tuple[str, Recipe]]:
        for draft in range(MAX_DRAFTS):
            recipe = Recipe(next(self._seeds), Size.SMALL)
            if self._recipes and draft % 2 == 0:
                recipe.choices = dict(self._recipes[draft // 2 % len(self._recipes)].choices)
            text = self._generator.make(recipe)
            reading = read(self._grammar, split_lines(text)) if text and not violation(self._grammar, text) else None
            occurrences = [each for each in reading.occurrences if each.repeat is repeat] if reading else []
            if text and not all(map(condition.holds, occurrences)):
                yield text, recipe

    def _probe_side(self, field: Field, bounds: list[Bound], direction: int) -> None:
        if any(bound.source is not Source.TESTS for bound in bounds):
            return
        relative = [bound for bound in bounds if bound.is_relative]
        if relative and not self._drop_relative(field, bounds, relative[0], direction):
            return
        [*_, edge] = sorted(direction * int(evaluate(bound.limit, {})) for bound in bounds if bound not in relative)
        is_size = field.is_string or field in self._grammar.counts()
        if direction < 0 and is_size:
            farthest = -1 if field.is_string or field.is_hidden else 0
        else:
            farthest = MAX_COUNT if is_size else MAX_VALUE
        found = _last_accepted(lambda number: self._accepts_value(field, direction * number), edge, farthest)
        if found < farthest or (direction < 0 and is_size):
            bounds[:] = [Bound(direction * found, Source.VALIDATOR)]

    def _drop_relative(self, field: Field, bounds: list[Bound], relative: Bound, direction: int) -> bool:
        """Test a bound that is another field. Gives whether it is gone, which leaves a constant one to be tested."""
        is_exact = relative in field.lows and relative in field.highs
        if is_exact:
            return False
        has_constant = len(bounds) > 1
        if not self._accepts_beyond(field, relative, direction):
            bounds[:] = [Bound(relative.limit, Source.VALIDATOR)] if not has_constant else bounds
            if has_constant and self._accepts_beyond(field, relative, 0):
                return self._probe_under(field, bounds, relative, direction)
            return False
        if not self._accepts_beyond(field, relative, 3 * direction):
            bounds[:] = [Bound(shifted(relative.limit, direction), Source.VALIDATOR)]
            return False
        bounds.remove(relative)
        if not has_constant:
            bounds.append(Bound(direction * max(direction * field.number(each) for each in field.seen), Source.TESTS))
        return True

    def _probe_under(self, field: Field, bounds: list[Bound], relative: Bound, direction: int) -> bool:
        """Drop the constant bound beside a true relative one, unless the validator refuses what lies between them."""
        constants = [bound for bound in bounds if bound is not relative]
        edge = int(evaluate(constants[0].limit, {}))
        with _replaced(bounds, [relative]):
            texts = (self._generator.make(Recipe(next(self._seeds), Size.MEDIUM, {"count": "most"})) for _ in range(8))
            beyond = (text for text in texts if text and self._goes_beyond(field, text, edge, direction))
            is_needless = any(map(self._accepts, islice(beyond, INPUTS_PER_TEST)))
        if is_needless:
            bounds[:] = [Bound(relative.limit, Source.VALIDATOR)]
        return False

    def _goes_beyond(self, field: Field, text: str, edge: int, direction: int) -> bool:
        reading = read(self._grammar, split_lines(text))
        tokens = [token for batch in reading.batches for token in batch.columns.get(field, ())] if reading else []
        return any(direction * field.number(token) > direction * edge for token in tokens)

    def _accepts_beyond(self, field: Field, bound: Bound, distance: int) -> bool:
        limit = Bound(shifted(bound.limit, distance), Source.TESTS)
        with _replaced(field.lows, [limit]), _replaced(field.highs, [limit]):
            return any(map(self._accepts, islice(self._inputs_at_bound(field), INPUTS_PER_TEST)))

    def _accepts_value(self, field: Field, value: int) -> bool:
        return self._accepts_beyond(field, Bound(value, Source.TESTS), 0)

    def _inputs_at_bound(self, field: Field) -> Iterator[str]:
        """Inputs in which the field, whose bounds have been made equal, has that value at least once."""
        is_in_rows = bool(self._grammar.places[field].repeats)
        if is_in_rows and field not in self._grammar.counts():
            for text in self._texts:
                lines = all_lines(text)
                for _, batch, row in [each for each in tokens_of(self._grammar, lines) if each[0] is field][-1:]:
                    value = int(range_at(field, batch, row)[0])
                    token = _stretched(batch.columns[field][row], value) if field.is_string else str(value)
                    yield with_token(lines, field, batch, row, token)
            return
        for draft in range(INPUTS_PER_TEST * 2):
            choices = dict(self._recipes[draft % len(self._recipes)].choices) if self._recipes else {}
            made = self._generator.make(Recipe(next(self._seeds), Size.TINY, choices))
            if made:
                yield made

    def _probe_alphabet(self, field: Field) -> None:
        for alphabet in (string.ascii_lowercase, string.ascii_uppercase, string.digits):
            unseen = [letter for letter in alphabet if letter not in field.alphabet]
            if 0 < len(unseen) < len(alphabet) and all(self._accepts_letter(field, unseen[at]) for at in (0, -1)):
                field.alphabet = "".join(sorted({*field.alphabet, *alphabet}))
                field.alphabet_source = Source.VALIDATOR

    def _probe_last_number(self, field: Field) -> None:
        """Grow the number that ends a word such as `d6`. The largest that is accepted joins the seen words."""
        for text in self._texts:
            lines = all_lines(text)
            for of, batch, row in tokens_of(self._grammar, lines):
                parts = re.fullmatch(r"(.*\D)(\d{1,18})", batch.columns[of][row]) if of is field else None
                if parts:
                    return self._grow_last_number(field, parts, partial(with_token, lines, field, batch, row))
        return None

    def _grow_last_number(self, field: Field, parts: re.Match[str], text_with: Callable[[str], str]) -> None:
        most = _last_accepted(lambda number: self._accepts(text_with(f"{parts[1]}{number}")), int(parts[2]), MAX_VALUE)
        if int(parts[2]) < most < 10**18:
            field.seen = [f"{parts[1]}{most}", *field.seen]
            field.alphabet = "".join(sorted({*field.alphabet, *string.digits}))
            if all(bound.source is not Source.STATEMENT for bound in field.highs):
                field.highs[:] = [Bound(max(map(len, field.seen)), Source.VALIDATOR)]

    def _accepts_letter(self, field: Field, letter: str) -> bool:
        for text in self._texts:
            lines = all_lines(text)
            for of, batch, row in tokens_of(self._grammar, lines):
                if of is field:
                    return self._accepts(with_token(lines, field, batch, row, letter + batch.columns[field][row][1:]))
        return False


def _stretched(text: str, length: int) -> str:
    """A word or a list of words, repeated and cut to a length."""
    longer = ((f"{text} " if " " in text else text) * length)[:length]
    return longer.removesuffix(" ").ljust(length, text[:1] or "a")


def _with_stronger(condition: Condition, repeat: Repeat) -> list[Condition]:
    """A condition, and the one of the same fields in either order, which no input can keep while breaking it."""
    if isinstance(condition, conditions.Distinct) and not condition.unordered:
        stronger = conditions.Distinct(condition.fields, unordered=True)
        return [condition, stronger] if stronger in repeat.conditions else [condition]
    return [condition]


def _strongest_first(repeat: Repeat) -> list[Condition]:
    """The conditions in such an order that few follow from those after them."""

    def strength(condition: Condition) -> float:
        if isinstance(condition, conditions.Distinct):
            return 1 / len(condition.fields) + condition.unordered / 10
        if isinstance(condition, conditions.NoLoops | conditions.Contains):
            return 0
        return 3 if isinstance(condition, conditions.Forest) else 2

    return sorted(repeat.conditions, key=strength, reverse=True)


def _last_accepted(accepts: Callable[[int], bool], accepted: int, farthest: int) -> int:
    """The largest number that is accepted, from one that is and up to `farthest`."""
    if accepted >= farthest or not accepts(accepted + 1):
        return accepted
    accepted, refused = accepted + 1, farthest + 1
    rungs = [each for each in sorted({*_ROUND_NUMBERS, -1, farthest}) if accepted < each <= farthest]
    while rungs:
        middle = len(rungs) // 2
        if accepts(rungs[middle]):
            accepted, rungs = rungs[middle], rungs[middle + 1 :]
        else:
            refused, rungs = rungs[middle], rungs[:middle]
    for halving in range(MAX_HALVINGS):
        if refused - accepted <= 1:
            break
        # Most bounds are a round number, or one less.
        guess = {0: accepted + 1, 1: refused - 1}.get(halving, (accepted + refused) // 2)
        if accepts(guess):
            accepted = guess
        else:
            refused = guess
    return accepted


@contextmanager
def _replaced(bounds: list[Bound], others: list[Bound]) -> Iterator[None]:
    kept = list(bounds)
    bounds[:] = others
    try:
        yield
    finally:
        bounds[:] = kept
