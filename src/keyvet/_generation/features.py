"""The features of a value, such as "the first argument holds a negative number".

A feature is a trait at a place. Each gets a bit, so a set of features is an int. They say whether an input stays within
what the vetted ones show, which kinds of input the programs dispute, and how varied a suite is.

The first character of a trait's name gives its kind:

- A trait with no sign is one of shape, such as "negative" or "unsorted". A shape that no vetted input has takes an
  input outside the task, unless the task has a contract or a validator. Some shapes are *edges*, such as "empty",
  which a task may well allow though no test shows them.
- `^` marks a remote trait, such as "^far above all". Such an input is valid, but risky.
- `~` marks a detail, such as "~odd length", which rules nothing out.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Hashable, Iterator
from functools import cache, lru_cache, reduce
from itertools import accumulate, combinations, compress, pairwise, repeat
from operator import eq, or_
from typing import Any

from keyvet._generation.dictionary import (
    CHARACTER_CLASSES,
    PlaceValues,
    ValueDictionary,
    children,
    numbers_in,
    pattern_of,
)
from keyvet._generation.inputs import members
from keyvet._generation.invocations import Values, holds_arguments, is_scenario
from keyvet._generation.trees import Tree, tree_traits

REMOTE = "^"
DETAIL = "~"
# With fewer distinct numbers than this, their least and greatest say nothing of the task.
MIN_DISTINCT_NUMBERS = 8
MAX_RELATED_FIELDS = 6
SAMPLE_LENGTH = 100
_TEXT_TRAITS = {
    "leading space": r"^\s",
    "trailing space": r"\s$",
    "double space": r"\s\s",
    "leading zero": r"(?<![\d.])0\d",
    "no letter or digit": r"^[\W_]+$",
    "~capital first": r"^[A-Z]",
    "~capital last": r"[A-Z]$",
    "~capital inside": r"\w[A-Z]",
    "~digit first": r"^\d",
    "~digit last": r"\d$",
    "~mark first": r"^[^\w\s]",
    "~mark last": r"[^\w\s]$",
    "~marks together": r"[^\w\s]{2}",
    "~mark inside a word": r"\w[^\w\s]\w",
    "~lone character": r"(?:^|\s)\S(?:\s|$)",
    "~double": r"(.)\1",
    "~triple": r"(.)\1\1",
    "~long number": r"\d\d",
    "~same word twice": r"(?:^|\s)(\S+)\s(?:.*\s)?\1(?:\s|$)",
    "~both cases of a letter": r"(?i:([a-z]).*(?=\1))(?!\1)",
    "~no small letter": r"^[^a-z]*$",
}
_TEXT_TESTS = [(trait, re.compile(pattern).search) for trait, pattern in _TEXT_TRAITS.items()]
_OF_SIZE = re.compile(r"size|above all|~length")
_EDGES = re.compile(r"empty|zero|negative|below all|another length|(leading|trailing|double) space|repeats|unsorted")
_CLASS_OF = {character: f"{each[0]} to {each[-1]}" for each in CHARACTER_CLASSES for character in each}
# The shortest length of each band. The lengths in a band count as one.
_LENGTH_BANDS = (1, 2, 3, 4, 5, 11, 30)
_BRACKETS = (("(", ")"), ("[", "]"), ("{", "}"), ("<", ">"))
# The least size of each band of numbers.
_SIZE_BANDS = tuple(10**power for power in (0, 1, 2, 3, 5, 7, 10, 16))
_CONTAINERS = (list, tuple, set, frozenset, dict)
_SCALARS = frozenset({int, str, float, bool, type(None), bytes, complex})
_NUMBERS = frozenset({int, float})
_SIZED = frozenset({*_CONTAINERS, str, Tree})


class BitIndex:
    """Gives each thing a bit of its own, in the order that they are first looked up."""

    def __init__(self) -> None:
        self._bits: dict[Hashable, int] = {}

    def __getitem__(self, thing: Hashable) -> int:
        if thing not in self._bits:
            self._bits[thing] = 1 << len(self._bits)
        return self._bits[thing]


def each_bit(mask: int) -> Iterator[int]:
    while mask:
        bit = mask & -mask
        yield bit
        mask ^= bit


class FeatureIndex:
    """Finds the features of values, and gives each feature a bit when it is first met.

    `is_stated` says of a path and a trait whether the task's text allows that.
    """

    def __init__(self, dictionary: ValueDictionary, is_stated: Callable[[str, str], bool] = lambda *_: False) -> None:
        # The features met so far that are shapes, edges or remote, that the text allows, and that tell of size.
        self.shapes = 0
        self.edges = 0
        self.stated = 0
        self._is_stated = is_stated
        self.remote = 0
        self.sizes = 0
        self._dictionary = dictionary
        self._bits: dict[tuple[str, str], int] = {}
        # New inputs are mostly made of old parts, and have the traits that earlier ones had.
        self._of_scalar = lru_cache(maxsize=None, typed=True)(self._scalar_features)
        self._of_character = cache(self._character_features)
        self._mask: Callable[..., int] = cache(self._features_named)
        # Only running an input can show these, so the caller adds them.
        self.laborious = self._add_feature("", "^much more work")
        self.lucky = self._add_feature("", "~agreed on by luck")
        self.new_result = self._add_feature("", "~a new type of result")
        self.only_agreed = self._add_feature("", "~only agreement vouches for it")
        self.unvouched = self._add_feature("", "~nothing vouches for it")
        self.rounded = self._add_feature("", "~perhaps rounded")

    def named(self, traits: Collection[str]) -> int:
        """The features met so far that are one of these traits, at any place."""
        return sum(bit for (_, trait), bit in self._bits.items() if trait in traits)

    def at_the_place_of(self, feature: int) -> int:
        """All the features met so far that are at the same place as this one."""
        place = next(path for (path, _), bit in self._bits.items() if bit == feature)
        return sum(bit for (path, _), bit in self._bits.items() if path == place)

    def of(self, value: Any, path: str = "") -> int:
        """The features of a value at a place, with those of everything inside it."""
        kind = type(value)
        if kind in _SCALARS:
            return self._of_scalar(path, value)
        if kind in _SIZED:
            mask = self._mask(path, kind, *_container_traits(value, self._dictionary.places[path], path))
            if kind is list and _SCALARS.issuperset(map(type, value)):
                return reduce(or_, map(self._of_scalar, repeat(f"{path}[]"), value), mask)
            for inner, item in children(path, value):
                mask |= self.of(item, inner)
            return mask
        # A result may be a Counter or an array, which cannot be hashed.
        for base in _CONTAINERS:
            if isinstance(value, base):
                return self.of(base(value), path)
        return self._mask(path, kind)

    def of_large(self, arguments: Values) -> int:
        """The features of a call with long lists or texts. Of those, only a sample is looked at closely."""
        mask = self._mask("", tuple, *_container_traits(arguments, self._dictionary.places[""], ""))
        for path, value in children("", arguments):
            if type(value) in (list, str) and len(value) > SAMPLE_LENGTH:
                if len(set(map(repr, value))) < len(value) and type(value) is list:
                    mask |= self._mask(path, list, "repeats")
                value = value[:: len(value) // SAMPLE_LENGTH]
            mask |= self.of(value, path)
        return mask

    def _scalar_features(self, path: str, value: Any) -> int:
        kind = type(value)
        place = self._dictionary.places[path]
        if kind in _NUMBERS:
            return self._mask(path, kind, *_number_traits(value, place))
        if kind is not str:
            return self._mask(path, kind, f"~{value!r:.5}")
        mask = self._mask(path, str, *_length_traits(value, place))
        mask = reduce(or_, map(self._of_character, repeat(path), sorted(set(value))), mask)
        return mask | self._mask(path, str, *_text_traits(value, place))

    def _character_features(self, path: str, character: str) -> int:
        return self._mask(path, str, *_character_traits(character, self._dictionary.places[path]))

    def _features_named(self, path: str, kind: type, *traits: str) -> int:
        mask = 0
        for trait in (kind.__name__, *traits):
            mask |= self._bits.get((path, trait)) or self._add_feature(path, trait)
        return mask

    def _add_feature(self, path: str, trait: str) -> int:
        bit = 1 << len(self._bits)
        self._bits[path, trait] = bit
        if _OF_SIZE.search(trait):
            self.sizes |= bit
        if _EDGES.fullmatch(trait):
            self.edges |= bit
        if self._is_stated(path, trait):
            self.stated |= bit
        if trait[0] == REMOTE:
            self.remote |= bit
        elif trait[0] != DETAIL:
            self.shapes |= bit
        return bit


def _number_traits(number: Any, place: PlaceValues) -> Iterator[str]:
    size = abs(number)
    least, most = place.bounds
    if number < 0:
        yield "negative"
    elif number:
        yield "positive"
    else:
        yield "zero"
    if place.only_numbers is not None and number not in place.only_numbers:
        yield "another number"
    if 0 < number < least and place.distinct_numbers >= MIN_DISTINCT_NUMBERS:
        yield "below all"
    if size > 10 * max(most, -least, 10):
        yield "^far above all"
    elif size > max(most, -least):
        yield "~above all"
    sign = "-" if number < 0 else ""
    magnitude = bisect_right(_SIZE_BANDS, size) if size >= 1 else 0  # NaN is in no band
    yield f"~{sign}size {magnitude}"
    if type(number) is int:
        yield f"~{sign}odd" if number % 2 else f"~{sign}even"
        if size <= 4:
            yield f"~{number}"
        elif number % 10 == 0:
            yield f"~{sign}ends in 0"
        else:
            yield "~plain"
    elif number.is_integer():
        yield f"~{sign}whole"
    elif (2 * number).is_integer():
        yield f"~{sign}half"
    else:
        yield f"~{sign}fraction"


def _character_traits(character: str, place: PlaceValues) -> Iterator[str]:
    if character not in place.alphabet:
        yield "another character"
    if character.isascii():
        yield _CLASS_OF.get(character) or repr(character)
    else:
        yield "foreign"


def _text_traits(text: str, place: PlaceValues) -> Iterator[str]:
    """The traits of a text other than its length and its characters."""
    yield from [trait for trait, test in _TEXT_TESTS if test(text)]
    words = text.split()
    yield f"~{min(len(words), 4)} words"
    if place.only_words is not None and not all(word in place.only_words or word.isdigit() for word in words):
        yield "another word"
    if place.only_patterns is not None and pattern_of(text) not in place.only_patterns:
        yield "another pattern"
    numbers = numbers_in(text) if place.greatest_fields else ()
    for index, (number, greatest) in enumerate(zip(numbers, place.greatest_fields, strict=False)):
        if number > greatest:
            yield f"^number {index} beyond all"
    if len(text) > 1 and text == text[::-1]:
        yield "~palindrome"
    for opening, closing in _BRACKETS:
        if opening in text or closing in text:
            yield from _bracket_traits(text, opening, closing)


def _bracket_traits(text: str, opening: str, closing: str) -> Iterator[str]:
    depths = list(accumulate(map({opening: 1, closing: -1}.get, text, repeat(0)), initial=0))
    depth, lowest, highest = depths[-1], min(depths), max(depths)
    yield "unbalanced" if depth or lowest else "~balanced"
    yield f"~brackets {max(lowest, -2)} {min(highest, 3)} {max(min(depth, 1), -1)}"


def _length_traits(value: Any, place: PlaceValues) -> Iterator[str]:
    length = len(value)
    if length:
        yield f"~length {_LENGTH_BANDS[bisect_right(_LENGTH_BANDS, length) - 1]}"
    else:
        yield "empty"
    yield "~odd length" if length % 2 else "~even length"
    if place.only_lengths is not None and length not in place.only_lengths:
        yield "another length"


def _container_traits(value: Any, place: PlaceValues, path: str) -> Iterator[str]:
    kind = type(value)
    if kind is Tree:
        yield from _length_traits(value, place)
        yield from tree_traits(value)
        return
    if kind is tuple and is_scenario(value):
        yield from _scenario_traits(value)
        return
    if kind is tuple and 1 < len(value) <= MAX_RELATED_FIELDS:
        yield from _relations(value)
    if holds_arguments(path):
        yield f"{len(value)} arguments"
        return
    yield from _length_traits(value, place)
    items = value if kind is list else members(value)
    kinds = set(map(type, items))
    if len(kinds) > 1:
        yield "~ints and floats" if kinds == _NUMBERS else "mixed"
    if len(items) > 1 and (kinds <= _NUMBERS or kinds == {str}):
        yield from _order_traits(items)
    elif kinds == {list}:
        yield from _grid_traits(items)


def _scenario_traits(scenario: Values) -> Iterator[str]:
    """Which kinds of invocation follow which, and which come back to an argument of an earlier one."""
    yield f"~{min(len(scenario) // 3, 5)} threes of steps"
    for one, other in pairwise(scenario):
        yield f"~{one.path} then {other.path}"
    for one, other in combinations(scenario, 2):
        if one.arguments and one.arguments[:1] == other.arguments[:1]:
            yield f"~{one.path} and later {other.path} on the same"


def _grid_traits(rows: list[list[Any]]) -> Iterator[str]:
    widths = set(map(len, rows))
    if len(widths) > 1:
        yield "ragged"
    elif widths == {len(rows)}:
        yield "~square"
    else:
        yield "oblong"
    cells = [cell for row in rows for cell in row]
    if set(map(type, cells)) == {int}:
        yield "~distinct cells" if len(set(cells)) == len(cells) else "repeated cells"
        yield "cell above the count" if max(cells) > len(cells) else "~cells within the count"


def _order_traits(items: list[Any]) -> Iterator[str]:
    distinct = len(set(items))
    ordered = sorted(items)
    yield "~distinct" if distinct == len(items) else "repeats"
    yield "~sorted" if items == ordered else "unsorted"
    least, most = ordered[0], ordered[-1]
    details = {
        "~all the same": distinct == 1,
        "~falling": items == ordered[::-1],
        "~mirrored": items == items[::-1],
        "~least twice": ordered[1] == least,
        "~greatest twice": ordered[-2] == most,
        "~greatest first": items[0] == most,
        "~greatest last": items[-1] == most,
        "~least first": items[0] == least,
        "~least last": items[-1] == least,
        "~neighbours alike": distinct < len(items) and any(map(eq, items, items[1:])),
        "~three alike": distinct < len(items) - 1 and any(map(eq, ordered, ordered[2:])),
    }
    if type(least) is not str:
        details["~all negative"] = most < 0
        details["~both signs"] = least < 0 < most
        details["~opposites"] = least < 0 < most and any(-item in items for item in items if item < 0)
        details["item above the count"] = most > len(items)
    yield from compress(details, details.values())


def _relations(fields: Values) -> Iterator[str]:
    """How the fields of a record or the arguments of a call compare: numbers by value, and the rest by length."""
    sizes = {}
    for index, field in enumerate(fields):
        if type(field) in _SIZED:
            sizes[index] = len(field)
        elif type(field) in _NUMBERS:
            sizes[index] = field
    for first, second in combinations(sizes, 2):
        if sizes[first] == sizes[second]:
            yield f"~{first} as {second}"
        elif sizes[first] < sizes[second]:
            yield f"{first} below {second}"
        else:
            yield f"{first} above {second}"
        one, other = fields[first], fields[second]
        if type(one) in _SIZED and type(one) is type(other):
            yield f"~{first} is {second}" if one == other else f"~{first} is not {second}"
            if type(one) is str and one in other:
                yield f"~{first} in {second}"
            elif type(one) is str and other in one:
                yield f"~{first} holds {second}"
        elif type(one) is int and type(other) is list:
            yield from _number_and_list_traits(one, other, f"{first} and {second}")
        elif type(one) is list and type(other) is int:
            yield from _number_and_list_traits(other, one, f"{first} and {second}")


def _number_and_list_traits(number: int, items: list[Any], pair: str) -> Iterator[str]:
    """How a number compares with the integers in a list, or in its rows. `pair` names the two fields."""
    flat: list[Any] = []
    for item in items:
        if type(item) in (list, tuple):
            flat += item
        else:
            flat.append(item)
    integers = [item for item in flat if type(item) is int]
    if integers:
        yield f"{pair}: an item is greater" if max(integers) > number else f"~{pair}: no item is greater"
        yield f"~{pair}: an item is equal" if number in integers else f"~{pair}: no item is equal"
