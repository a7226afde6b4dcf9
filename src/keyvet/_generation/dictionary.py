"""What the vetted inputs hold at each place, and the constants of the programs: the raw material of new inputs."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from keyvet._generation.inputs import Values, members

# A choice that shows this few kinds in this many sightings is taken to have no others.
FEW_KINDS, MANY_SIGHTINGS = 4, 24
# With this share of a class of characters seen, the rest of it is taken to be allowed too.
CLASS_SHARE = 0.3
MAX_CONSTANT_CHARACTERS = 40
CLASSES = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
_RUNS = re.compile(r"(?P<number>\d+)|(?P<word>[^\W\d]+)")


def skeleton(text: str) -> str:
    return _RUNS.sub(lambda run: "9" if run["number"] else "a", text)


def numbers_in(text: str) -> list[int]:
    return [int(digits[:MAX_CONSTANT_CHARACTERS]) for digits in re.findall(r"[0-9]+", text)]


def children(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A short tuple is a record with a place for each field. The items of anything else share one place."""
    if isinstance(value, tuple) and (not path or len(value) <= FEW_KINDS):
        yield from ((f"{path}.{at}", item) for at, item in enumerate(value))
    elif isinstance(value, dict):
        yield from ((f"{path}{{}}", key) for key in value)
        yield from ((f"{path}:", item) for item in value.values())
    elif isinstance(value, list | tuple | set | frozenset):
        yield from ((f"{path}[]", item) for item in members(value))


class Place:
    """Everything that was seen at one place."""

    def __init__(self) -> None:
        self.values: list[Any] = []

    @cached_property
    def numbers(self) -> list[Any]:
        return [value for value in self.values if type(value) in (int, float)]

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
        seen = set(self.characters)
        whole = (each for each in CLASSES if len(seen.intersection(each)) >= CLASS_SHARE * len(each))
        return "".join(sorted(seen.union(*whole)))

    @cached_property
    def words(self) -> list[str]:
        return [word for text in self.texts for word in text.split()]

    @cached_property
    def only_numbers(self) -> frozenset[Any] | None:
        return _closed(self.numbers, FEW_KINDS)

    @cached_property
    def only_words(self) -> frozenset[str] | None:
        return _closed([word for word in self.words if not word.isdigit()], len(self.words) // 8)

    @cached_property
    def only_skeletons(self) -> frozenset[str] | None:
        return _closed([skeleton(text) for text in set(self.texts)] * 4, FEW_KINDS)

    @cached_property
    def greatest_fields(self) -> list[int]:
        """If every text has one pattern, as times and dates do: the greatest of each of its numbers."""
        is_patterned = len(set(map(skeleton, self.texts))) == 1
        return [max(field) for field in zip(*map(numbers_in, self.texts), strict=False)] if is_patterned else []

    @cached_property
    def only_lengths(self) -> frozenset[int] | None:
        return _closed([len(value) for value in self.values if isinstance(value, list | tuple | str)] * 4, 1)


def _closed(sightings: list[Any], most_kinds: int) -> frozenset[Any] | None:
    kinds = frozenset(sightings)
    return kinds if len(sightings) >= MANY_SIGHTINGS and len(kinds) <= most_kinds else None


class ValueDictionary:
    def __init__(self, vetted: Iterable[Values], *, constants: Sequence[object] = ()) -> None:
        self.places: defaultdict[str, Place] = defaultdict(Place)
        pending: list[tuple[str, Any]] = [("", values) for values in vetted]
        for path, value in pending:
            self.places[path].values.append(value)
            pending += children(path, value)
        self.numbers: list[Any] = list(dict.fromkeys(value for value in constants if type(value) in (int, float)))
        texts = (value for value in constants if type(value) is str and 0 < len(value) <= MAX_CONSTANT_CHARACTERS)
        self.texts = list(dict.fromkeys(texts))
