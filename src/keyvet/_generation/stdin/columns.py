"""Draw the values of one field for all the rows of a run or a block, within its bounds and by a recipe's choices."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from keyvet._generation.expressions import Number, Values, evaluate
from keyvet._generation.stable_random import StableRandom
from keyvet._generation.stdin import divisibility, numbers, words
from keyvet._generation.stdin.assumed import ends_of_edges
from keyvet._generation.stdin.grammar import Field, Grammar, Kind
from keyvet._generation.stdin.recipes import Chooser, Options, Recipe, Size
from keyvet._generation.stdin.words import MAX_SEEN

COUNTS = {"most": 5, "any": 4, "nearly most": 1, "root": 0.7, "least": 0.7}
PLACES = {"few": 2, "most": 2, "least": 1}
# How a value follows from an earlier one, which often is the case that a program must treat apart.
KINSHIPS = {"none": 6, "near": 1, "multiple": 0.5}
# For a value that fails a check: how often it is drawn again, before it is moved towards its least.
MAX_REDRAWS = 6

# A number, as a whole count of the field's smallest steps; or a word.
Value = Any


class Unsatisfiable(Exception):
    """The choices that were made so far leave no valid input."""


class TooLarge(Unsatisfiable):
    """The input would be longer than is allowed."""


@dataclass
class Dictionary:
    """The numbers and texts in a task's statement and programs, which are likely to be special."""

    numbers: list[int] = field(default_factory=list)
    words: list[str] = field(default_factory=list)


@dataclass
class Context:
    """What all the columns of one input share. `room` is about the most tokens that it may have."""

    grammar: Grammar
    recipe: Recipe
    chooser: Chooser
    dictionary: Dictionary
    rng: StableRandom
    room: int
    # If not 0, every value is among this many of its least, and every draw is an even one.
    width: int = 0

    def __post_init__(self) -> None:
        self.field_numbers = {each: number for number, each in enumerate(self.grammar.places, 1)}
        # Fields side by side that have the same bounds, as coordinates do, share their choices.
        for one, other in pairwise(self.grammar.places):
            is_beside = self.grammar.places[one].line is self.grammar.places[other].line
            if is_beside and self.grammar.places[one].repeats and (one.lows, one.highs) == (other.lows, other.highs):
                self.field_numbers[other] = self.field_numbers[one]
        self.counts = self.grammar.counts()
        in_rows = [each for each, place in self.grammar.places.items() if place.repeats]
        # These are like counts, as the number of a graph's vertices is where only its edges are listed.
        self.sizes = {other for each in in_rows for other in each.depends_on() if other not in in_rows}
        self.is_only_numbers = not in_rows and not any(each.is_string for each in self.grammar.places)
        self.words: dict[Field, words.Words] = {}

    def choose(self, name: str, options: Options, of: Field | None = None) -> str:
        if self.width:
            return next(iter(options))
        return self.chooser.choose(self.recipe, name, options, self.field_numbers[of] if of else None)


class Column:
    """Draws the values of a field. It has `rows` of them here, and about `repeats` in the whole input."""

    def __init__(self, of: Field, rows: int, repeats: int, context: Context, outer: Values) -> None:
        self.field = of
        self._context = context
        self._repeats = max(repeats, 1)
        self._rng = context.rng
        self._places = self._choose_places()
        self._unit: int = 10**self._places
        self._draw = self._drawer(rows, outer)

    def range(self, values: Values) -> tuple[int, int]:
        """The least and the most that the field may be, in its steps, or its length may be."""
        of = self.field
        low, high = of.range(values)
        for subject, limit in of.totals:
            if subject is of:
                high = min(high, limit / self._repeats)
        if self._context.is_only_numbers and self._context.recipe.scale < 1:
            high = max(low, min(high, int(abs(high)) * round(self._context.recipe.scale**4 * 10**9) // 10**9))
        low, high = self._in_steps(low, math.ceil), self._in_steps(high, math.floor)
        if low > high:
            raise Unsatisfiable
        return low, high

    def draw_all(self, rows: int, values: Values) -> list[Value]:
        """The values of a field that no other in its row restricts."""
        if not rows:
            return []
        low, high = self.range(values)
        draw = self._draw
        return [draw(low, high) for _ in range(rows)]

    def draw(self, values: dict[Any, Number], is_anywhere: bool = False) -> Value:
        """One value that meets the field's checks. It is put in `values`. The style is ignored if it `is_anywhere`."""
        low, high = self.range(values)
        for attempt in range(MAX_REDRAWS):
            value = self._anywhere(low, high) if is_anywhere or attempt > 2 else self._draw(low, high)
            if self.field.kind is Kind.INTEGER and self.field.checks:
                value = max(divisibility.moved_down(value, self.field, values), low)
            if self.meets_checks(value, values):
                return value
            if not self.field.is_string and value > low and self.meets_checks(value - 1, values):
                return value - 1
            if attempt == 0 and not self.field.is_string and self.meets_checks(low, values):
                high = self._largest_that_passes(low, value, values)
        raise Unsatisfiable

    def meets_checks(self, value: Value, values: dict[Any, Number]) -> bool:
        of = self.field
        values[of] = self.number(value)
        if not all(evaluate(check, values) for check in of.checks):
            return False
        return all(evaluate(subject, values) * self._repeats <= limit for subject, limit in of.totals)

    def number(self, value: Value) -> Number:
        """What a value stands for in an expression."""
        if self.field.is_string:
            return len(value)
        number: Number = value / self._unit if self._places else value
        return number

    def value_of(self, number: Number) -> int:
        return self._in_steps(number, round)

    def tokens(self, values: list[Value]) -> list[str]:
        if not self._places:
            return list(map(str, values))
        return [numbers.as_token(value, self._places) for value in values]

    def _in_steps(self, number: Number, rounding: Callable[[Number], int]) -> int:
        if isinstance(number, int):
            return number * self._unit
        return rounding(round(number * self._unit, 6))

    def _largest_that_passes(self, low: int, failing: int, values: dict[Any, Number]) -> int:
        """For a check such as `n * m <= 10^6`, which passes up to some value."""
        while failing - low > 1:
            middle = (low + failing) // 2
            if self.meets_checks(middle, values):
                low = middle
            else:
                failing = middle
        return low

    def _choose_places(self) -> int:
        if self.field.kind is not Kind.DECIMAL or not self.field.places:
            return 0
        least, most = self.field.places
        style = self._context.choose("places", PLACES, self.field)
        return {"least": least, "few": min(max(least, 2), most)}.get(style, most)

    def _anywhere(self, low: int, high: int) -> Value:
        of = self.field
        if of.choices:
            return self._rng.choice(of.choices)
        if of.patterns or of.form:
            return self._draw(low, high)
        if of.is_string:
            length = self._rng.between(low, min(high, low + Size.SMALL))
            return "".join(self._rng.choices(of.alphabet.replace(" ", "") or "a", length))
        if of in self._context.counts:
            high = self._largest_count(low, high)
        return numbers.uniform(self._rng, low, high)

    def _drawer(self, rows: int, outer: Values) -> Callable[[int, int], Value]:
        of, context, rng = self.field, self._context, self._rng
        if context.width:
            return self._one_of_the_least
        if of.choices:
            favoured = list(of.choices) + [rng.choice(of.choices)] * rng.choice((0, 0, 3, 30))
            return lambda low, high: rng.choice(favoured)
        if of.is_string:
            return self._word_drawer()
        if of in context.counts or (
            of in context.sizes and context.choose("size", {"small": 3, "free": 1}, of) == "small"
        ):
            return self._count_drawer("count")
        known = [self.value_of(each) for each in context.dictionary.numbers]
        seen = [self.value_of(of.number(token)) for token in of.seen[:MAX_SEEN]]
        draw = numbers.drawer(context.choose("values", numbers.STYLES, of), rng, rows, seen, known, self._unit)
        earlier = [outer[each] for each in context.grammar.visible_from(of) if each in outer]
        kinship = context.choose("kinship", KINSHIPS, of) if earlier and rows == 1 else "none"
        if kinship == "none":
            return draw

        def akin(low: int, high: int) -> int:
            other = self.value_of(rng.choice(earlier))
            if kinship == "multiple":
                factor = rng.choice((2, 2, 3, numbers.any_magnitude(rng, 2, max(math.isqrt(abs(other)), 2))))
                other = rng.choice((other * factor, other // factor, other // factor))
            return min(max(other + rng.choice((0, 0, 0, -1, 1, -2, 2)), low), high)

        return akin

    def _one_of_the_least(self, low: int, high: int) -> Value:
        of, width = self.field, self._context.width
        if of.choices:
            return of.choices[self._rng.below(min(len(of.choices), width + 1))]
        first = max(low, min(-(width // 2) * self._unit, high))
        value = first + self._unit * self._rng.below(min((high - first) // self._unit + 1, width))
        if not of.is_string:
            return value
        letters = of.alphabet.replace(" ", "")[: max(width, 2)]
        return "".join(letters[self._rng.below(len(letters))] for _ in range(value))

    def _largest_count(self, low: int, high: int) -> int:
        recipe = self._context.recipe
        most = min(high, low + recipe.size - min(low, 1), self._context.room // self._repeats)
        return max(low, int(most * recipe.scale))

    def _count_drawer(self, name: str) -> Callable[[int, int], int]:
        style = self._context.choose(name, COUNTS, self.field)
        rng = self._rng

        def draw(low: int, high: int) -> int:
            most = self._largest_count(low, high)
            if style == "any":
                return numbers.uniform(rng, low, most)
            if style == "complete":  # as many vertices as the most edges can all join
                return max(low, min(most, (1 + math.isqrt(1 + 8 * self._most_edges())) // 2))
            if style == "nearly most":
                return max(low, most - rng.between(1, 2))
            return max(low, {"least": low, "root": math.isqrt(max(most, 0))}.get(style, most))

        return draw

    def _most_edges(self) -> int:
        context = self._context
        counts = [each.count for each in context.grammar.repeats if ends_of_edges(each)]
        limits = [bound.limit for each in counts if isinstance(each, Field) for bound in each.highs]
        return int(min([context.recipe.size, *(each for each in limits if isinstance(each, int))]))

    def _word_style(self) -> str:
        of, context = self.field, self._context
        if of.patterns:
            return "patterned"
        fitting = words.fitting_styles(of)
        # A large input is too costly to be tried in a style that is probably invalid.
        if of.form or (fitting and context.recipe.size >= Size.TRIAL):
            if context.recipe.choices.get("letters") == "one letter" and "largest pattern" in fitting:
                return "largest pattern"
            return context.choose(f"form {context.field_numbers[of]}", fitting)
        style = context.choose("letters", words.STYLES | fitting, of)
        # The choice may have been made for another field.
        return style if style in words.STYLES or style in fitting else "random"

    def _word_drawer(self) -> Callable[[int, int], str]:
        of, context = self.field, self._context
        draw_length = self._count_drawer("length")
        if of not in context.words:
            seen = of.seen[:MAX_SEEN]
            context.words[of] = words.Words(self._word_style(), of.alphabet, context.dictionary.words, seen, self._rng)
        maker = context.words[of]
        is_whole_length = context.recipe.size >= Size.TRIAL and self._repeats == 1 and not maker.has_pattern

        def draw(low: int, high: int) -> str:
            length = draw_length(low, high)
            if length * self._repeats > 4 * context.room:
                raise TooLarge
            return maker.make(length, length if is_whole_length else low, high)

        return draw
