"""Words and lines with punctuation in them, such as `12:30` or `red, white`, which random characters would break."""

import re
from collections.abc import Sequence

from keyvet._generation.stable_random import StableRandom

MAX_EXAMPLES = 200
MAX_SHOWN = 3
# A part is a number, or else letters with any spaces between them.
_PART = re.compile(r"(\d{1,18}|[A-Za-z]+(?: [A-Za-z]+)*)")


def _pattern_of(token: str) -> str:
    return _PART.sub(lambda part: "0" if part[0].isdigit() else "a", token)


def is_patterned(tokens: Sequence[str]) -> bool:
    """Whether most of the tokens have parts with punctuation between them, or all end in a number as `e2` does."""
    if tokens and all(re.fullmatch(r"\D{1,3}\d+", token) for token in tokens) and any(map(_has_letter, tokens)):
        return True
    return 2 * sum(bool(re.search(r"\w ?[^\w ]+ ?\w", token)) for token in tokens) > len(tokens)


def _has_letter(token: str) -> bool:
    return any(map(str.isalpha, token))


class Patterns:
    """The punctuation of some examples, and what they have in each place between it."""

    def __init__(self, examples: Sequence[str]) -> None:
        self._examples: dict[str, list[list[str]]] = {}
        for example in examples[:MAX_EXAMPLES]:
            self._examples.setdefault(_pattern_of(example), []).append(_PART.split(example))
        self._kept = set(examples)

    def choose(self, rng: StableRandom) -> str:
        return rng.choice(list(self._examples))

    def make_like(self, token: str, rng: StableRandom) -> str:
        """A token with the punctuation of this one, since rows often must have as many parts as each other."""
        pattern = _pattern_of(token)
        return self.make(pattern, rng) if pattern in self._examples else token

    def largest(self) -> str:
        """The example whose numbers are largest."""
        examples = (parts for each in self._examples.values() for parts in each)
        return "".join(max(examples, key=lambda parts: sum(int(part) for part in parts if part.isdecimal())))

    def make(self, pattern: str, rng: StableRandom) -> str:
        """A token with that punctuation. Each number is in the range of its place, and other parts were seen there."""
        pieces = []
        for seen in zip(*self._examples[pattern], strict=True):
            piece = rng.choice(seen)
            if piece.isdecimal() and rng.below(4):
                numbers = sorted(map(int, seen))
                width = min(map(len, seen)) if any(each.startswith("0") and each != "0" for each in seen) else 1
                piece = str(rng.between(numbers[0], min(numbers[-1], numbers[0] + (1 << 40)))).zfill(width)
            pieces.append(piece)
        return "".join(pieces)

    def fits(self, token: str) -> bool:
        """Whether it is an example, or is one that could be made from them."""
        examples = self._examples.get(_pattern_of(token))
        if token in self._kept or not examples:
            return token in self._kept
        return all(map(_fits_place, _PART.split(token), zip(*examples, strict=True)))

    def __str__(self) -> str:
        return " or ".join(repr("".join(each[0])[:40]) for each in list(self._examples.values())[:MAX_SHOWN])


def _fits_place(piece: str, seen: tuple[str, ...]) -> bool:
    if not piece.isdecimal():
        return piece in seen
    return min(map(int, seen)) <= int(piece) <= max(map(int, seen)) and len(piece) in set(map(len, seen))
