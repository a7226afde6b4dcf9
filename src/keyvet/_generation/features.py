"""Describe a value by its features, such as "the first argument holds a negative number". A set of them is an int.

Features say whether an input stays within what the vetted ones show, which kinds of input the programs dispute,
and how varied a suite is.
"""

import re
from collections.abc import Hashable, Iterator
from itertools import combinations, pairwise
from typing import Any

from keyvet._generation.dictionary import CLASSES, Place, ValueDictionary, children, numbers_in, skeleton
from keyvet._generation.inputs import members

# A trait is one of shape unless it starts with one of these. Only a new shape takes an input outside the task.
REACH, DETAIL = "^", "~"
# With fewer distinct numbers than this, their least and greatest say nothing of the task.
TELLING_NUMBERS = 8
MAX_RELATED = 6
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
_CLASS_OF = {character: f"{each[0]} to {each[-1]}" for each in CLASSES for character in each}
_BRACKETS = (("(", ")"), ("[", "]"), ("{", "}"), ("<", ">"))
_CONTAINERS = (list, tuple, set, frozenset, dict)
_SCALARS = (int, str, float, bool, type(None), bytes, complex)
_SIZED = (*_CONTAINERS, str)


class Bits:
    """Gives each thing a bit of its own."""

    def __init__(self) -> None:
        self.things: list[Any] = []
        self._bits: dict[Hashable, int] = {}

    def __getitem__(self, thing: Hashable) -> int:
        if (bit := self._bits.get(thing)) is None:
            bit = self._bits[thing] = 1 << len(self.things)
            self.things.append(thing)
        return bit


def each_bit(mask: int) -> Iterator[int]:
    while mask:
        yield (bit := mask & -mask)
        mask ^= bit


class Features:
    def __init__(self, stock: ValueDictionary) -> None:
        self.shapes = self.reaches = self.sizes = 0
        self._stock = stock
        self._bits = Bits()
        self._traits: dict[tuple[str, str], int] = {}
        self._scalars: dict[tuple[str, type, Any], int] = {}
        self.laborious = self._new("", "^much more work")
        self.lucky = self._new("", "~agreed on by luck")

    def of(self, value: Any, path: str = "") -> int:
        kind = type(value)
        if kind in _CONTAINERS:
            mask = self._mask(path, kind, _container_traits(value, self._stock.places[path], not path))
            for inner, item in children(path, value):
                mask |= self.of(item, inner)
            return mask
        if kind not in _SCALARS:  # a result may be a Counter or an array, which cannot be hashed
            base = next((base for base in _CONTAINERS if isinstance(value, base)), None)
            return self.of(base(value), path) if base else self._mask(path, kind, iter(()))
        if (known := self._scalars.get((path, kind, value))) is None:
            describe = _number_traits if kind in (int, float) else _text_traits if kind is str else _other_traits
            known = self._scalars[path, kind, value] = self._mask(path, kind, describe(value, self._stock.places[path]))
        return known

    def _mask(self, path: str, kind: type, traits: Iterator[str]) -> int:
        mask = 0
        for trait in (kind.__name__, *traits):
            mask |= self._traits.get((path, trait)) or self._new(path, trait)
        return mask

    def _new(self, path: str, trait: str) -> int:
        bit = self._traits[path, trait] = self._bits[path, trait]
        self.sizes |= bit if _OF_SIZE.search(trait) else 0
        if trait[0] == REACH:
            self.reaches |= bit
        elif trait[0] != DETAIL:
            self.shapes |= bit
        return bit


def _other_traits(value: Any, _: Place) -> Iterator[str]:
    yield f"~{value!r:.5}"


def _number_traits(number: Any, place: Place) -> Iterator[str]:
    size, (least, most) = abs(number), place.bounds
    yield "negative" if number < 0 else "positive" if number else "zero"
    if place.only_numbers is not None and number not in place.only_numbers:
        yield "another number"
    if 0 < number < least and len(set(place.numbers)) >= TELLING_NUMBERS:
        yield "below all"
    if size > max(most, -least):
        yield "^far above all" if size > 10 * max(most, -least, 10) else "~above all"
    sign = "-" * (number < 0)
    yield f"~{sign}size {sum(size >= 10**power for power in (0, 1, 2, 3, 5, 7, 10, 16))}"
    if type(number) is int:
        yield f"~{sign}{'odd' if number % 2 else 'even'}"
        yield f"~{number}" if size <= 4 else f"~{sign}ends in 0" if number % 10 == 0 else "~plain"
    else:
        yield f"~{sign}{'whole' if number.is_integer() else 'half' if (2 * number).is_integer() else 'fraction'}"


def _text_traits(text: str, place: Place) -> Iterator[str]:
    yield from _length_traits(text, place)
    for character in sorted(set(text)):
        if character not in place.alphabet:
            yield "another character"
        yield _CLASS_OF.get(character) or (repr(character) if character.isascii() else "foreign")
    yield from (trait for trait, test in _TEXT_TESTS if test(text))
    words = text.split()
    yield f"~{min(len(words), 4)} words"
    if place.only_words is not None and not all(word in place.only_words or word.isdigit() for word in words):
        yield "another word"
    if place.only_skeletons is not None and skeleton(text) not in place.only_skeletons:
        yield "another pattern"
    for at, (number, greatest) in enumerate(zip(numbers_in(text), place.greatest_fields, strict=False)):
        if number > greatest:
            yield f"^number {at} beyond all"
    if len(text) > 1 and text == text[::-1]:
        yield "~palindrome"
    for opening, closing in _BRACKETS:
        if opening in text or closing in text:
            yield from _bracket_traits(text, opening, closing)


def _bracket_traits(text: str, opening: str, closing: str) -> Iterator[str]:
    depth = lowest = highest = 0
    for character in text:
        depth += (character == opening) - (character == closing)
        lowest, highest = min(lowest, depth), max(highest, depth)
    yield "unbalanced" if depth or lowest else "~balanced"
    yield f"~brackets {max(lowest, -2)} {min(highest, 3)} {max(min(depth, 1), -1)}"


def _length_traits(value: Any, place: Place) -> Iterator[str]:
    length = len(value)
    yield f"~length {length if length < 5 else 5 if length < 11 else 11 if length < 30 else 30}" if length else "empty"
    yield "~odd length" if length % 2 else "~even length"
    if place.only_lengths is not None and length not in place.only_lengths:
        yield "another length"


def _container_traits(value: Any, place: Place, is_arguments: bool) -> Iterator[str]:
    items = members(value)
    if type(value) is tuple and len(items) <= MAX_RELATED:
        yield from _relations(items)
    if is_arguments:
        yield f"{len(items)} arguments"
        return
    yield from _length_traits(value, place)
    kinds = set(map(type, items))
    if len(kinds) > 1:
        yield "~ints and floats" if kinds == {int, float} else "mixed"
    if len(items) > 1 and (kinds <= {int, float} or kinds == {str}):
        yield from _order_traits(items)
    elif kinds == {list}:
        lengths = set(map(len, items))
        yield "ragged" if len(lengths) > 1 else "~square" if lengths == {len(items)} else "oblong"
        cells = [cell for row in items for cell in row]
        if cells and set(map(type, cells)) == {int}:
            yield "~distinct cells" if len(set(cells)) == len(cells) else "repeated cells"
            yield "cell above the count" if max(cells) > len(cells) else "~cells within the count"


def _order_traits(items: list[Any]) -> Iterator[str]:
    distinct, ordered = len(set(items)), sorted(items)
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
        "~neighbours alike": distinct < len(items) and any(one == other for one, other in pairwise(items)),
        "~three alike": distinct < len(items) - 1 and any(a == b for a, b in zip(ordered, ordered[2:], strict=False)),
    }
    if type(least) is not str:
        details |= {
            "~all negative": most < 0,
            "~both signs": least < 0 < most,
            "~opposites": least < 0 < most and any(-item in items for item in items if item < 0),
            "item above the count": most > len(items),
        }
    yield from (trait for trait, holds in details.items() if holds)


def _relations(fields: list[Any]) -> Iterator[str]:
    """Between the fields of a record or the arguments of a call: numbers by value, and the rest by length."""
    sizes = [
        (at, len(f) if type(f) in _SIZED else f) for at, f in enumerate(fields) if type(f) in (int, float, *_SIZED)
    ]
    for (at, size), (other, other_size) in combinations(sizes, 2):
        yield f"~{at} as {other}" if size == other_size else f"{at} {'below' if size < other_size else 'above'} {other}"
        one, two = fields[at], fields[other]
        if type(one) in _SIZED and type(one) is type(two):
            yield f"~{at} {'is' if one == two else 'is not'} {other}"
            if type(one) is str and (one in two or two in one):
                yield f"~{at} {'in' if one in two else 'holds'} {other}"
        for number, items in ((one, two), (two, one)):
            if type(number) is int and type(items) is list and (numbers := _integers_in(items)):
                yield f"{at} and {other}: an item is greater" if max(numbers) > number else f"~{at} bounds {other}"
                yield f"~{at} {'among' if number in numbers else 'not among'} {other}"


def _integers_in(items: list[Any]) -> list[int]:
    flat = (inner for item in items for inner in (item if type(item) in (list, tuple) else (item,)))
    return [item for item in flat if type(item) is int]
