"""The value dictionary: what the vetted inputs hold at each place, and the constants of the programs.

It is the raw material of new inputs, as a fuzzer's dictionary is, and the standard that their features are measured by.

A place is named by a path. The whole input is at the empty path, `.0` is its first field, `.0[]` is any item of that
field, and `.0{}` and `.0:` are any of its keys and any of its values. In a scenario, the arguments of each kind of
invocation have a path of their own to start from.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, repeat
from typing import Any

from keyvet._generation.inputs import members
from keyvet._generation.invocations import Values, holds_arguments, is_scenario
from keyvet._generation.trees import Tree

# A place that shows this few kinds in this many samples is taken to have no others.
MAX_KINDS = 4
MIN_SAMPLES = 24
# Fewer kinds of number need fewer samples. With this many for each kind, 0 and 1 alone are no chance.
SAMPLES_PER_NUMBER = 5
# Fewer samples are enough to show that every value has one length, or one of a few patterns.
MIN_SHAPE_SAMPLES = 6
# A longer tuple is taken for a sequence.
MAX_RECORD_FIELDS = 4
# With this share of a class of characters seen, the rest of it is taken to be allowed too.
MIN_CLASS_SHARE = 0.3
MAX_CONSTANT_CHARACTERS = 40
CHARACTER_CLASSES = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
_SEQUENCES = (list, set, frozenset)
_RUNS = re.compile(r"(?P<number>\d+)|(?P<word>[^\W\d]+)")


def pattern_of(text: str) -> str:
    """The text with `9` for each number and `a` for each word, so that `10:45 pm` gives `9:9 a`."""
    return _RUNS.sub(lambda run: "9" if run["number"] else "a", text)


def numbers_in(text: str) -> list[int]:
    return [int(digits[:MAX_CONSTANT_CHARACTERS]) for digits in re.findall(r"[0-9]+", text)]


@lru_cache(maxsize=1024)
def field_paths(path: str, count: int) -> tuple[str, ...]:
    """The path of each field of a tuple. A short one is a record with a place for each, and a long one a sequence."""
    if holds_arguments(path) or count <= MAX_RECORD_FIELDS:
        return tuple(f"{path}.{index}" for index in range(count))
    return (f"{path}[]",) * count


def children(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The path and the value of each thing directly inside a value. All but a record's fields share their places."""
    if isinstance(value, tuple):
        if is_scenario(value):
            return ((each.path, each.arguments) for each in value)
        return zip(field_paths(path, len(value)), value, strict=False)
    if isinstance(value, _SEQUENCES):
        return zip(repeat(f"{path}[]"), members(value))
    if isinstance(value, Tree):
        return zip(repeat(f"{path}[]"), value.values())
    if isinstance(value, dict):
        return chain(zip(repeat(f"{path}{{}}"), value), zip(repeat(f"{path}:"), value.values()))
    return iter(())


class PlaceValues:
    """Everything that was seen at one place.

    Each `only_` property is the whole set that the place seems to allow, or None if it seems to allow others too.
    """

    def __init__(self) -> None:
        self.values: list[Any] = []
        # The characters that the task's text allows here.
        self.stated_alphabet = ""

    @cached_property
    def numbers(self) -> list[Any]:
        return [value for value in self.values if type(value) in (int, float)]

    @cached_property
    def distinct_numbers(self) -> int:
        return len(set(self.numbers))

    @cached_property
    def bounds(self) -> tuple[Any, Any]:
        return min(self.numbers, default=0), max(self.numbers, default=0)

    @cached_property
    def texts(self) -> list[str]:
        return [value for value in self.values if type(value) is str]

    @cached_property
    def characters(self) -> str:
        return "".join(self.texts)

    @cached_property
    def alphabet(self) -> str:
        """The characters that were seen, and the whole of each class that was seen enough."""
        seen = set(self.characters)
        whole = (each for each in CHARACTER_CLASSES if len(seen.intersection(each)) >= MIN_CLASS_SHARE * len(each))
        return "".join(sorted(seen.union(*whole, self.stated_alphabet)))

    @cached_property
    def words(self) -> list[str]:
        return [word for text in self.texts for word in text.split()]

    @cached_property
    def only_numbers(self) -> frozenset[Any] | None:
        return _closed_set(self.numbers, MAX_KINDS, SAMPLES_PER_NUMBER * max(self.distinct_numbers, 2))

    @cached_property
    def only_words(self) -> frozenset[str] | None:
        words = [word for word in self.words if not word.isdigit()]
        return _closed_set(words, len(self.words) // 8, MIN_SAMPLES)

    @cached_property
    def only_patterns(self) -> frozenset[str] | None:
        return _closed_set([pattern_of(text) for text in set(self.texts)], MAX_KINDS, MIN_SHAPE_SAMPLES)

    @cached_property
    def greatest_fields(self) -> list[int]:
        """If every text has one pattern, as times and dates do: the greatest of each of its numbers."""
        if len(set(map(pattern_of, self.texts))) != 1:
            return []
        return [max(field) for field in zip(*map(numbers_in, self.texts), strict=False)]

    @cached_property
    def only_lengths(self) -> frozenset[int] | None:
        lengths = [len(value) for value in self.values if isinstance(value, list | tuple | str)]
        return _closed_set(lengths, 1, MIN_SHAPE_SAMPLES)


def _closed_set(samples: list[Any], max_kinds: int, min_samples: int) -> frozenset[Any] | None:
    """The kinds among the samples, if there are so few in so many that there are probably no others."""
    kinds = frozenset(samples)
    if len(samples) >= min_samples and len(kinds) <= max_kinds:
        return kinds
    return None


def values_by_place(inputs: Iterable[Values]) -> dict[str, list[Any]]:
    """Every value in some inputs, and every value inside those, by its place."""
    found: dict[str, list[Any]] = {}
    pending: list[tuple[str, Any]] = [("", values) for values in inputs]
    for path, value in pending:
        found.setdefault(path, []).append(value)
        pending += children(path, value)
    return found


class ValueDictionary:
    """The values of the vetted inputs by their `places`, and the `numbers` and `texts` in the programs."""

    def __init__(self, vetted: Iterable[Values], *, constants: Sequence[object] = ()) -> None:
        self.places: defaultdict[str, PlaceValues] = defaultdict(PlaceValues)
        for path, values in values_by_place(vetted).items():
            self.places[path].values = values
        self.numbers: list[Any] = list(dict.fromkeys(value for value in constants if type(value) in (int, float)))
        texts = (value for value in constants if type(value) is str and 0 < len(value) <= MAX_CONSTANT_CHARACTERS)
        self.texts = list(dict.fromkeys(texts))
