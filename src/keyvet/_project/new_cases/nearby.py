"""Choose the values to try in place of one literal of a test. They have its type, or are None."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from keyvet._project.new_cases.clues import WORD, Clues

# How odd a variation looks to a reader: as a person would write it, at a boundary, or with a made-up text.
NATURAL, UNUSUAL, ODD = 0, 1, 2
MAX_WORDS = 4
MAX_REPLACED = 3
UNKNOWN = "missing"


class NearbyValue(NamedTuple):
    """A value, with a few words for it. Its `rank` and `oddness` are those of its variation."""

    rank: float
    value: object
    words: str
    oddness: int = NATURAL


class NearbyValues:
    """The values for one scenario. `seen` are those that were at the mutant's statement when it ran, as texts."""

    def __init__(self, clues: Clues, seen: Collection[str]) -> None:
        self._clues = clues
        self._seen = {each.lower() for each in seen if each}
        self._words = list(dict.fromkeys([*filter(WORD.fullmatch, clues.lost), *clues.words]))[:MAX_WORDS]

    def rank_of(self, old: object) -> float:
        """The rank of an ordinary change to a value."""
        return 1.0 if str(old).lower() in self._seen else 3.0

    def of(self, old: object, is_optional: bool) -> Iterator[NearbyValue]:
        """The values for a literal. None is one only if it `is_optional`, as a keyword argument or a field is."""
        rank = self.rank_of(old)
        if isinstance(old, bool):
            yield NearbyValue(2.0, not old, str(not old))
        elif isinstance(old, int | float):
            named = (each + step for each in self._clues.numbers for step in (0, 1, -1) if each + step >= min(old, 0))
            yield from (NearbyValue(rank, each, str(each)) for each in named if isinstance(each, int | type(old)))
            yield from (NearbyValue(rank + 1, type(old)(each), str(each), UNUSUAL) for each in (0, 1, old + 1))
        elif isinstance(old, str) and not old.startswith("-"):
            yield from self._of_text(old, rank)
        if is_optional and self._clues.names_none:
            yield NearbyValue(rank + 1, None, "None", UNUSUAL)

    def _of_text(self, old: str, rank: float) -> Iterator[NearbyValue]:
        clues = self._clues
        yield from self._with_other_words(old)
        if old.startswith(("/", ".")) and " " not in old:  # a path would only name nothing
            return
        if any(word.lower() in self._seen for word in re.findall(r"\w+", old)):
            rank = min(rank, 2.0)
        for change in clues.cases:
            yield from (NearbyValue(rank - 2, text, f"in {change.__name__} case") for text in _in_case(old, change))
        if clues.strips:
            yield NearbyValue(rank - 2, f" {old} ", "between spaces")
        for sign in dict.fromkeys(clues.signs):
            for text in (old + sign, sign + old):
                yield NearbyValue(rank - 2 * (sign in clues.lost), text, f"with {sign}", ODD)
        if WORD.fullmatch(old):
            yield NearbyValue(rank + 1.5 - 2 * clues.is_a_guard, UNKNOWN, UNKNOWN)
            yield from (NearbyValue(rank + 0.5 - (word in clues.lost), word, word, UNUSUAL) for word in self._words)
        yield NearbyValue(rank + 2, "", "empty", ODD)

    def _with_other_words(self, old: str) -> Iterator[NearbyValue]:
        """A text with one of the words that the statement looks for in place of another."""
        sought = {word.lower() for word in self._clues.words}
        places = [found for found in re.finditer(r"\w+", old) if found[0].lower() in sought][:MAX_REPLACED]
        for found in places:
            for word in self._words:
                rank = 0.5 - (word in self._clues.lost)
                yield NearbyValue(rank, old[: found.start()] + word + old[found.end() :], word)


def _in_case(text: str, change: Callable[[str], str]) -> list[str]:
    """A text in another case. Of JSON only one value changes at a time, since it would lose its keys."""
    values = list(re.finditer(r'(?<=":)\s*"[^"\\]*"', text))[-MAX_REPLACED:]
    return [text[: each.start()] + change(each[0]) + text[each.end() :] for each in values] or [change(text)]
