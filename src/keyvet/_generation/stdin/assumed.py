"""Fill in what a grammar still lacks with whatever holds in every test.

A new input that stays within what the tests show is very likely valid. So a field with no stated bound keeps to the
range that it has there, and to any earlier count that it never exceeds.

Much holds across a list by chance, such as that a short one has no repeats. Such a condition is kept if the statement
has words that hint at it, or if chance is too unlikely. With a validator all are kept, since that can then be asked.
"""

import copy
import math
import re
import string
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from keyvet._generation.expressions import Expression, Operation, evaluate, shifted, variables_in
from keyvet._generation.statement.facts import names_in
from keyvet._generation.stdin import conditions, divisibility
from keyvet._generation.stdin.brackets import are_brackets
from keyvet._generation.stdin.checking import always, has_form
from keyvet._generation.stdin.grammar import (
    Block,
    Bound,
    Condition,
    Field,
    Form,
    Grammar,
    Kind,
    Line,
    Repeat,
    Run,
    Source,
)
from keyvet._generation.stdin.patterns import Patterns, is_patterned
from keyvet._generation.stdin.reading import Occurrence, Reader
from keyvet._generation.stdin.stated import StatedRules

# A condition that would hold by chance less often than this is kept with no hint from the statement.
MAX_CHANCE = 0.02
MAX_CHOICES = 6
MAX_UNREAD_CHARACTERS = 200
# A small grid often has just one wall or one empty cell by chance.
FILLERS = ".#01_"

_DISTINCT = re.compile(
    r"\b(distinct|different|unique|no two|permutation|duplicat\w+|repeat\w*|identical|(than|most|exactly|only) once"
    r"|twice|at most one|strictly (sorted|(in|de)creasing|(a|de)scending))\b"
)
_POINTS = re.compile(r"\b(coordinates?|points?|positions?|locations?|spots?|places?|cells?|pairs?)\b")
_SORTED = re.compile(
    r"\b(sorted|(in|de)creasing|(a|de)scending|times?\b.*chronological|in (the )?order of|ordered by)\b"
)
_CONNECTED = re.compile(
    r"\b((?<!are )(?<!directly )connected(?! (by|to|with|via|component))|(a|the) tree|reachable from"
    r"|(possible to|can) (reach|get|go|travel|drive|walk)\b[^.]{0,60}\b(any|every|all|each)"
    r"|(path|route|way) (between|from) (any|every|each))\b"
)
_ACYCLIC = re.compile(r"\b(acyclic|dag|(no|not \w+( any| a)?|without) (\w+ )?(cycles?|loops?|circular))\b")
_ALLOWS_LOOPS = re.compile(r"\b(may|can|might|possibly)\b(?! ?not)[^.]{0,50}\b(loops?|itself|equal|the same)\b")
_ALLOWS_REPEATS = re.compile(
    r"\b(may|can|might|possibly)\b(?! ?not)[^.]{0,50}\b(multiple|several|parallel|more than (one|once))\b"
)
_SUM = re.compile(r"\b(sum|total|add up)\b")
_GUARANTEE = re.compile(r"\b(guarantee\w*|assume|always|at least one|exactly one)\b")
_CORNER = re.compile(r"\b(corners?|(top|upper)[ -]left|(start\w*|first|last) (cell|square|position))\b")
_BORDER = re.compile(r"\b(border|boundary|surround\w*|perimeter|outer\w*|edges? of the)\b")
_MATRIX = re.compile(r"\b(symmetric\w*|diagonal|matrix|itself)\b")
_APART = re.compile(r"\b(intersects?|overlaps?|touch(es)?|cross(es)?|col+inear|(same|straight) line)\b")
_DEMAND = re.compile(
    r"\b(guarantee\w*|assume|no two|distinct|unique|always|never|(exactly|at least) one|not (all|both)"
    r"|strictly|valid|no three|exists?|non-?empty (before|when|at))\b"
)
# These are demands even in a sentence that has given other rules.
_OF_FORM = {
    Form.BALANCED: re.compile(r"\b(well-formed|balanced|(regular|correct|valid) (bracket|parenthes)\w*)\b"),
    Form.PALINDROME: re.compile(r"\b(is a palindrome|are palindromes|palindromic)\b"),
}
_WAIVER = re.compile(r"\b(not necessarily|need not be|not have to be|not guaranteed( to be)?)( \w+)?")


class _Candidate(NamedTuple):
    """A condition that may hold. It is kept with no `hint` in the statement only if it `is_likely` anyway."""

    condition: Condition
    hint: re.Pattern[str] | None = None
    is_likely: bool = False
    # Whether a hint counts when it is in the story, and not in the part about the input.
    may_be_in_story: bool = False
    # A character that the hinting sentence must name.
    cell: str = ""


def assume_the_rest(stated: StatedRules, readings: list[Reader], has_validator: bool) -> None:
    """Complete a grammar from the tests that keep to its stated rules, and note what the statement demands besides."""
    grammar = stated.grammar
    for field in grammar.places:
        _assume_characters(field, stated)
        field.form = _form_of(field, stated)
        exact_lengths = [bound.limit for bound in field.lows if bound in field.highs]
        for length in exact_lengths if field.form is Form.BALANCED else ():
            if isinstance(length, Field):
                length.checks.append(Operation("==", (Operation("%", (length, 2)), 0)))
        is_free = field.is_string and not (field.choices or field.form or exact_lengths)
        if is_free and not has_validator and is_patterned(field.seen):
            field.patterns = Patterns(field.seen)
        _assume_bounds(field, grammar, readings)
    used = set(stated.used)
    for repeat in grammar.repeats:
        occurrences = [each for reading in readings for each in reading.occurrences if each.repeat is repeat]
        used |= _Conditions(repeat, occurrences, stated).assume(has_validator)

    def is_unread(number: int, prose: str) -> bool:
        if number in stated.failed:
            return True
        forms = {form for form, hint in _OF_FORM.items() if _demands(hint, prose)}
        if forms:
            return not forms <= {field.form for field in grammar.places}
        if _demands(divisibility.ANY_DEMAND, prose):
            return number not in stated.gave_divisibility
        return number not in used and _demands(_DEMAND, prose)

    sentences = enumerate(stated.facts.sentences)
    grammar.unread = [each.text[:MAX_UNREAD_CHARACTERS] for number, each in sentences if is_unread(number, each.prose)]


def _demands(pattern: re.Pattern[str], prose: str) -> bool:
    """Whether a sentence has these words, other than to waive them as in "not necessarily distinct"."""
    return bool(pattern.search(_WAIVER.sub("", prose)))


def without_assumed_ranges(grammar: Grammar) -> Grammar:
    """A copy in which a field with no stated bound keeps only to the sign that it has in the tests.

    It is for inputs whose author has read the statement, which may give bounds in words that keyvet cannot read.
    """
    loose = copy.deepcopy(grammar)
    for field in loose.places:
        lows = [bound for bound in field.lows if _is_assumed_constant(bound)]
        field.lows[:] = [bound for bound in field.lows if bound not in lows]
        least = [evaluate(bound.limit, {}) for bound in lows]
        field.lows += [Bound(min(math.floor(each), 1), Source.TESTS) for each in least if each >= 0]
        field.highs[:] = [bound for bound in field.highs if not _is_assumed_constant(bound)]
        if field.kind is Kind.INTEGER and not field.highs and field not in loose.counts():
            # That one number is at most the next may be chance, where neither has a range.
            field.lows[:] = [each for each in field.lows if each.source is not Source.TESTS or not each.is_relative]
    return loose


def _is_assumed_constant(bound: Bound) -> bool:
    return bound.source is Source.TESTS and not bound.is_relative


def _form_of(field: Field, stated: StatedRules) -> Form | None:
    """The form that the statement demands of some word, if this one has it in every test."""
    if field.kind is not Kind.WORD or field.choices or max(map(len, field.seen), default=0) < 2:
        return None
    for form, hint in _OF_FORM.items():
        is_hinted = any(_demands(hint, sentence.prose) for sentence in stated.facts.sentences)
        is_possible = form is not Form.BALANCED or are_brackets(field.alphabet)
        if is_hinted and is_possible and all(has_form(word, form) for word in field.seen):
            return form
    return None


def _assume_characters(field: Field, stated: StatedRules) -> None:
    if field.kind is Kind.DECIMAL:
        places = [len(token.partition(".")[2]) for token in field.seen] or [1]
        least, most = field.places or (min(places), max(places))
        # A program that expects a point in every number is fair if the tests all have one.
        field.places = (
            (max(least, min(*places, 1)), most) if field.alphabet_source is Source.STATEMENT else (least, most)
        )
    if not field.is_string or field.alphabet or field.choices:
        return
    distinct = sorted(set(field.seen))
    characters = set("".join(distinct))
    is_repetitive = 1 < len(distinct) <= min(MAX_CHOICES, len(field.seen) // 2)
    if is_repetitive and not field.highs and field.kind is Kind.WORD:
        field.choices = tuple(distinct)
        return
    for alphabet in (string.ascii_lowercase, string.ascii_uppercase, string.digits):
        is_allowed = any(set(alphabet) <= set(each) for each in stated.facts.alphabets.values())
        if is_allowed and len(characters & set(alphabet)) > 1:
            characters |= set(alphabet)
    field.alphabet = "".join(sorted(characters)) or string.ascii_lowercase


def _assume_bounds(field: Field, grammar: Grammar, readings: list[Reader]) -> None:
    numbers = list(map(field.number, field.seen or field.choices)) or [1]
    if not field.lows:
        is_any_length = field.is_string and field.highs and len(set(numbers)) > 1
        field.lows.append(Bound(1 if is_any_length else min(numbers), Source.TESTS))
    if field.highs:
        return
    field.highs.append(Bound(max(numbers), Source.TESTS))
    if field.kind is not Kind.INTEGER or field.is_hidden or not field.seen:
        return

    def is_never_above(one: Expression, other: Expression) -> bool:
        return always(field, readings, lambda values: evaluate(one, values) <= evaluate(other, values))

    line, repeats = grammar.places[field]
    earlier = [each for each in grammar.visible_from(field) if each.kind is Kind.INTEGER]
    if (
        line
        and earlier
        and earlier[-1] in line.fields
        and _is_assumed(earlier[-1])
        and is_never_above(earlier[-1], field)
    ):
        field.lows.append(Bound(earlier[-1], Source.TESTS))
    outside = [each for each in earlier if not repeats or len(grammar.places[each].repeats) < len(repeats)]
    above = [each for each in outside if is_never_above(field, each)]
    if not above or min(numbers) < 0:
        return
    count = min(above, key=lambda each: sum(map(int, each.seen)))
    starts_at_zero = min(numbers) == 0 and is_never_above(field, shifted(count, -1))
    # It is an index if it reaches the count in some test, or if the count bounds other indices.
    limit = shifted(count, -starts_at_zero)
    bounds_others = any(count in each.depends_on() and place.repeats for each, place in grammar.places.items())
    if repeats and (bounds_others or not is_never_above(field, shifted(limit, -1))):
        field.highs.clear()
        field.lows[:] = [bound for bound in field.lows if bound.source is not Source.TESTS]
        field.lows.append(Bound(min(*numbers, 1), Source.TESTS))
    field.highs.append(Bound(limit, Source.TESTS))


def _is_assumed(field: Field) -> bool:
    return all(bound.source is Source.TESTS for bound in field.highs)


def ends_of_edges(repeat: Repeat) -> tuple[Field, Field] | None:
    """The first two fields side by side that one field outside the rows bounds, as it does a graph's vertices."""
    own = repeat.own_fields
    if isinstance(repeat, Block) and not repeat.is_table:
        return None
    for first, second in pairwise(own):
        limits = [{v for bound in each.highs for v in variables_in(bound.limit)} - set(own) for each in (first, second)]
        if first.kind is second.kind is Kind.INTEGER and limits[0] and limits[0] == limits[1]:
            return first, second
    return None


def cell_field(repeat: Repeat) -> Field | None:
    """The field of a grid's cells, if a block's rows are each one word of a given length or one run."""
    if not isinstance(repeat, Block) or len(repeat.body) != 1:
        return None
    if not (isinstance(repeat.body[0], Line) and repeat.body[0].items):
        return None
    item, *others = repeat.body[0].items
    if isinstance(item, Run) and not others and len(item.fields) == 1 and not item.hidden_count:
        return item.fields[0]
    is_word = isinstance(item, Field) and item.kind is Kind.WORD and not item.choices
    if isinstance(item, Field) and is_word and not others and set(item.lows) & set(item.highs):
        return item
    return None


class _Conditions:
    """Finds the conditions of one run or block."""

    def __init__(self, repeat: Repeat, occurrences: list[Occurrence], stated: StatedRules) -> None:
        self._repeat = repeat
        self._occurrences = occurrences
        self._grammar = stated.grammar
        self._story = stated.facts.prose
        self._relations = [relation[:3] for relation in stated.facts.relations]
        self._fields = [field for field in repeat.own_fields if len(field.choices) != 1]
        inner = [field for field, place in stated.grammar.places.items() if repeat in place.repeats]
        self._inner = [field for field in inner if not field.is_hidden]
        first = min(stated.sentences[field][0] for field in inner)
        self._sentences = {at: each for at, each in enumerate(stated.facts.sentences) if at >= first}

    def assume(self, has_validator: bool) -> set[int]:
        """Give the repeat its conditions. The result is the sentences that hinted at one."""
        hinting = set()
        for condition, hint, is_likely, may_be_in_story, cell in self._candidates():
            if not self._holds(condition):
                continue
            sentences = {at for at, each in self._sentences.items() if hint and _demands(hint, each.prose)}
            if cell:
                named = re.compile(rf"(?<![^\s“(]){re.escape(cell)}(?![^\s”,)])")
                sentences = {at for at in sentences if named.search(self._sentences[at].text)}
            is_in_story = bool(may_be_in_story and hint and hint.search(self._story))
            if sentences or (is_in_story and isinstance(condition, conditions.Polygon)):
                self._repeat.conditions[condition] = Source.STATEMENT
            elif is_likely or is_in_story or (has_validator and not isinstance(condition, conditions.Polygon)):
                self._repeat.conditions[condition] = Source.TESTS
            # "No two islands overlap" makes them distinct, but demands more than that.
            hinting |= {at for at in sentences if not _APART.search(self._sentences[at].prose)}
        return hinting

    def _holds(self, condition: Condition) -> bool:
        return all(map(condition.holds, self._occurrences))

    def _says(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(sentence.prose) for sentence in self._sentences.values())

    def _candidates(self) -> Iterator[_Candidate]:
        cells = cell_field(self._repeat)
        ends = ends_of_edges(self._repeat)
        is_of_tests = isinstance(self._repeat, Block) and len(self._repeat.body) > 1
        if cells:
            yield from self._of_grid(cells)
        if ends:
            yield from self._of_graph(*ends)
        counts = self._grammar.counts()
        plain = [field for field in self._fields if field not in (ends or ()) and field is not cells]
        if is_of_tests:  # of which only a name may have to differ
            plain = [field for field in plain if field.is_string]
        yield from self._of_keys([field for field in plain if field not in counts])
        for field in plain[:2]:
            for is_descending in (False, True):
                if not self._holds(conditions.Sorted(field, not is_descending)) and field not in counts:
                    yield _Candidate(conditions.Sorted(field, is_descending), _SORTED)
            outer = [each for each in self._grammar.visible_from(field) if each not in self._fields]
            for total in outer if field.kind is Kind.INTEGER and self._says(_SUM) and field.seen else ():
                yield _Candidate(conditions.SumsTo(field, total), _SUM)
        numeric = [field for field in plain if not field.is_string]
        if len(numeric) == len(self._fields) == 2 and "polygon" in self._story:
            hint = re.compile("polygon|clockwise")
            is_convex = "convex" in self._story.replace("non-convex", "").replace("necessarily convex", "")
            for shape in ((is_convex, False), (is_convex, True)):
                yield _Candidate(conditions.Polygon(numeric[0], numeric[1], *shape), hint, may_be_in_story=True)

    def _of_keys(self, fields: list[Field]) -> Iterator[_Candidate]:
        """The ways in which rows may be distinct. A hint in the statement is taken for the likeliest one that holds."""
        nested = [each for each in self._inner if each not in self._fields and each not in self._grammar.counts()]
        keys: list[tuple[Field, ...]] = [(field,) for field in (*fields[:3], *nested[:1])]
        if len(fields) > 1:
            keys += dict.fromkeys([tuple(fields[:2]), tuple(fields[:3]), tuple(fields)])
        holding = [key for key in keys if self._holds(conditions.Distinct(key))]
        hints = [each for each in self._sentences.values() if _DISTINCT.search(each.prose)]
        named = {name for each in hints for item in each.items for name in names_in(item)}
        is_of_points = any(_POINTS.search(each.prose) for each in hints)

        def likelihood(key: tuple[Field, ...]) -> tuple[bool, bool]:
            is_point = len(key) == 2 and is_of_points and key[0].range({}) == key[1].range({})
            return {field.name for field in key} == named & {field.name for field in fields}, is_point

        likeliest = max(holding, key=likelihood, default=None)
        for key in holding:
            hint = _DISTINCT if key is likeliest else None
            # The parents of a tree's vertices are distinct only in a path, which is a usual sample.
            is_of_parents = any(self._repeat.index in field.depends_on() for field in key)
            is_likely = not is_of_parents and self._chance_of_distinct(key) < MAX_CHANCE
            yield _Candidate(conditions.Distinct(key), hint, is_likely)

    def _chance_of_distinct(self, key: tuple[Field, ...]) -> float:
        chance = 1.0
        for occurrence in self._occurrences:
            possible = 1.0
            for field in key:
                low, high = field.range(occurrence.values)
                if field.is_string:
                    possible *= len(field.choices) or len(field.alphabet) ** min(high, 20)
                else:
                    possible *= min(high - low + 1, 1e18) if field.kind is Kind.INTEGER else 1e18
            rows = len(occurrence.column(key[0]))
            chance *= math.exp(-rows * (rows - 1) / (2 * max(possible, 1)))
        return chance

    def _of_graph(self, first: Field, second: Field) -> Iterator[_Candidate]:
        is_interval = first in second.depends_on() and not second.checks
        is_graph = not is_interval or bool(_CONNECTED.search(self._story))
        allows_loops = self._says(_ALLOWS_LOOPS) or (first.name, "==", second.name) in self._relations
        yield _Candidate(conditions.NoLoops(first, second), None, is_graph and not allows_loops)
        is_simple = is_graph and not self._says(_ALLOWS_REPEATS)
        unordered = conditions.Distinct((first, second), unordered=True)
        yield _Candidate(unordered, _DISTINCT, is_simple)
        is_implied = unordered in self._repeat.conditions
        yield _Candidate(conditions.Distinct((first, second)), *(() if is_implied else (_DISTINCT, is_simple)))
        count = self._repeat.count
        is_one_fewer = isinstance(count, Operation) and count.symbol == "-" and count.operands[0] in first.depends_on()
        yield _Candidate(conditions.Connected(first, second), _CONNECTED, is_one_fewer, may_be_in_story=True)
        if not is_one_fewer:
            yield _Candidate(conditions.Acyclic(first, second), _ACYCLIC, may_be_in_story=True)
            yield _Candidate(conditions.Forest(first, second), _ACYCLIC, may_be_in_story=True)
        for end in (first, second):
            yield _Candidate(conditions.Distinct((end,)))

    def _of_grid(self, field: Field) -> Iterator[_Candidate]:
        grids = [grid for grid in (each.matrix(field) for each in self._occurrences) if grid and all(grid)]
        if not grids:
            return
        first = grids[0]
        if all(len(grid) == len(grid[0]) for grid in grids):
            yield _Candidate(conditions.Symmetric(field), _MATRIX, is_likely=True)
            yield _Candidate(conditions.Diagonal(field, first[0][0]), _MATRIX, is_likely=True)
        yield _Candidate(conditions.Border(field, first[0][0]), _BORDER, is_likely=True)
        if field.kind is not Kind.WORD:
            return
        for is_last in (False, True):
            yield _Candidate(conditions.Corner(field, first[-is_last][-is_last], is_last), _CORNER)
        frequencies = Counter(cell for row in first for cell in row)
        for cell in sorted(frequencies):
            if self._holds(conditions.Once(field, cell)):
                is_marker = len(field.alphabet) < 10 and cell not in FILLERS
                yield _Candidate(conditions.Once(field, cell), _GUARANTEE, is_marker, cell=cell)
            elif len(field.alphabet) < 10:
                yield _Candidate(conditions.Contains(field, cell), re.compile("at least one"))
