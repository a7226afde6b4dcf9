"""Random changes to one number or one text. `input_mutator` applies them inside a whole input."""

import math
import re
import string
from typing import Any

from keyvet._generation.dictionary import PlaceValues, ValueDictionary
from keyvet._generation.invocations import Values, is_scenario
from keyvet._generation.stable_random import StableRandom

# Past 2**53 a float cannot hold every integer, which is where many programs go wrong. Nothing new lies much further.
MAX_BITS = 70
MAX_REPEATS = 12
MAX_NEARBY = 30
_LEAST_IMMODEST = 1 << MAX_BITS
# How often a new character comes from outside what the place has shown.
UNUSUAL_SHARE = 0.15
_PRIMES = (2, 2, 2, 3, 3, 5, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)
_PIECES = re.compile(r"\d+|[^\W\d]+|\s+|.", re.DOTALL)
_UNUSUAL_CHARACTERS = (string.punctuation, " ", "\t\n", "09", "azAZ", "éñÉЖж")


def is_modest(value: Any) -> bool:
    """Whether it is a number that any arithmetic can be done with: not NaN, infinite, or too large for a float."""
    return type(value) in (int, float) and abs(value) < _LEAST_IMMODEST


class ScalarMutator:
    """Makes a new integer, decimal or text from an old one and from what its place has held."""

    def __init__(self, dictionary: ValueDictionary, rng: StableRandom) -> None:
        # The whole input that is being changed. Its numbers, texts and lengths are raw material too.
        self.whole: Values = ()
        self._dictionary = dictionary
        self._rng = rng

    def integer(self, old: int, place: PlaceValues) -> int:
        rng = self._rng
        pick = rng.choice
        match rng.below(16):
            case 0 | 1:
                new = old + pick((-1, 1))
            case 2:
                new = old + rng.between(-10, 10)
            case 3:
                new = -old
            case 4:
                new = pick((0, 1, 2, 3, -1, -2))
            case 5 | 6:
                new = int(self._notable_number()) + pick((-1, 0, 0, 1))
            case 7:
                new = pick((old * 2, old // 2, old * 10, old // 10, old * old, old * 3))
            case 8:
                least = max(_modest_bounds(place)[0], -20)
                new = rng.between(least, least + 40)
            case 9:
                least, most = _modest_bounds(place)
                new = rng.between(least, max(least, most))
            case 10:  # of any magnitude
                _, most = _modest_bounds(place)
                new = int(2 ** rng.uniform(0, max(most, 100).bit_length() + 2))
            case 11:  # at or beside a power
                base = pick((2, 2, 3, 5, 7, 10, 10, abs(int(self._notable_number())) % 100))
                new = base ** int(2 ** rng.uniform(0, 5.9)) + pick((-1, 0, 0, 1))
            case 12:  # at or beside a square or a cube
                new = rng.between(2, 40) ** pick((2, 2, 3)) + pick((-1, 0, 0, 0, 1))
            case 13:
                new = math.prod(rng.choices(_PRIMES, k=rng.between(1, 4)))
            case 14:
                new = int(self._notable_number()) * pick((-1, 2, 3, int(self._notable_number()), rng.between(2, 12)))
            case _:
                new = self._with_other_digits(old)
        if new.bit_length() > MAX_BITS:
            return old // 2
        return new

    def decimal(self, old: float, place: PlaceValues) -> float:
        rng = self._rng
        pick = rng.choice
        if not is_modest(old):
            old = 0.0
        match rng.below(9):
            case 0:
                new = -old
            case 1:
                new = self.integer(int(old), place)
            case 2:
                new = int(old) + pick((-0.5, 0.5))
            case 3 | 4:
                new = self._notable_number() + pick((0, 0, 0, 0.01, -0.01, 0.1, -0.1))
            case 5:
                new = old * pick((2, 0.5, 10, 0.1))
            case 6:
                new = old + pick((-1, 1)) * pick((1, 0.5, 0.25, 0.1, 0.001))
            case 7:
                new = round(rng.uniform(-1, 1) * pick((1, 10, 100)), pick((1, 2, 3)))
            case _:
                new = round(rng.uniform(0, 2) * old, pick((0, 1, 2)))
        return round(float(new), 8) + 0.0  # adding zero turns -0.0 into 0.0

    def text(self, old: str, place: PlaceValues) -> str:
        rng = self._rng
        pick = rng.choice
        start = rng.between(0, len(old))
        end = rng.between(start, min(len(old), start + pick((1, 3, len(old)))))
        before, middle, after = old[:start], old[start:end], old[end:]
        match rng.below(18):
            case 0 | 1:
                return before + self._pick_character(old, place) + old[start:]
            case 2:
                return before + self._pick_character(old, place) + old[start + 1 :]
            case 3:
                return pick((self._pick_character(old, place) + old, old + self._pick_character(old, place)))
            case 4:
                return before + after
            case 5:
                return pick((middle, before, old[start:]))
            case 6:
                return before + middle * pick((2, 2, 3, rng.between(2, MAX_REPEATS))) + after
            case 7:
                return pick((before + middle.swapcase() + after, old.upper(), old.lower(), old.title()))
            case 8:
                return pick((old[::-1], old[start:] + before, before + before[::-1], old + old[-2::-1]))
            case 9:
                return pick((before + self._pick_text(place) + old[start:], before + self._pick_text(place)[start:]))
            case 10:
                return pick((self._pick_text(place), old + pick(("", " ")) + self._pick_text(place)))
            case 11:
                few = [self._pick_character(old, place) for _ in range(rng.between(1, 4))]
                return "".join(rng.choices(few, k=rng.between(1, 10)))
            case 12 | 13 | 14:
                return self._with_other_words(old.split(" "), place)
            case _:
                return self._with_other_piece(_PIECES.findall(old) or [""], place)

    def _with_other_digits(self, old: int) -> int:
        """The number with one digit put in or replaced, or made into a palindrome."""
        pick = self._rng.choice
        digits = str(abs(old) % 10**18)
        index = self._rng.between(0, len(digits))
        edited = digits[:index] + pick("0123456789009") + digits[index + pick((0, 1)) :]
        new = int(pick((edited, digits + digits[::-1])))
        return -new if old < 0 else new

    def _notable_number(self) -> Any:
        """A number from elsewhere in the input, or a constant of the programs."""
        constants = self._rng.choice((None, self._dictionary.numbers))
        found = self._rng.choice(constants or _scalars_in(self.whole)[0] or [0])
        return found if is_modest(found) else 0

    def _pick_character(self, old: str, place: PlaceValues) -> str:
        pick = self._rng.choice
        constant = pick(self._dictionary.texts or [""])
        usual = pick((old, place.characters, place.alphabet, constant)) or place.alphabet
        if usual and self._rng.random() > UNUSUAL_SHARE:
            return pick(usual)
        return pick(pick(_UNUSUAL_CHARACTERS))

    def _pick_text(self, place: PlaceValues) -> str:
        source = self._rng.choice((place.texts, None, self._dictionary.texts))
        if source is None:
            _, source = _scalars_in(self.whole)
        return self._rng.choice(source or place.texts or [""])

    def _with_other_words(self, words: list[str], place: PlaceValues) -> str:
        rng = self._rng
        index = rng.below(len(words))
        source = rng.choice((place.words, place.words, words, self._dictionary.texts))
        word = rng.choice(source or words)
        match rng.below(6):
            case 0 | 1:
                words.insert(index + rng.between(0, 1), word)
            case 2:
                words[index] = word
            case 3:
                del words[index]
            case 4:
                words = rng.shuffled(words)
            case _:
                words = rng.choices(place.words or words, k=rng.between(1, 6))
        return " ".join(words)

    def _with_other_piece(self, pieces: list[str], place: PlaceValues) -> str:
        """Replace a number, a word or a mark with another of its kind, so that the text keeps its pattern."""
        rng = self._rng
        numbers = [index for index, piece in enumerate(pieces) if piece.isdecimal() and len(piece) < 18]
        prefers_number = bool(numbers) and rng.random() < 0.7
        index = rng.choice(numbers) if prefers_number else rng.below(len(pieces))
        old = pieces[index]
        if index in numbers:
            new = str(abs(self.integer(int(old), place)))
            if old.startswith("0") or rng.random() < 0.2:
                new = new.zfill(len(old))
            pieces[index] = new
        else:
            others = _PIECES.findall(self._pick_text(place))
            pieces[index] = rng.choice([each for each in others if each.isalpha() == old.isalpha()] or [""])
        return "".join(pieces)


def _modest_bounds(place: PlaceValues) -> tuple[int, int]:
    least, most = place.bounds
    return int(least) if is_modest(least) else 0, int(most) if is_modest(most) else 0


def _scalars_in(values: Values) -> tuple[list[Any], list[str]]:
    """The numbers and lengths near the top of an input, and the texts there."""
    numbers = []
    texts = []
    pending = [value for each in values for value in each.arguments] if is_scenario(values) else list(values)
    for value in pending:
        kind = type(value)
        if kind is int or kind is float:
            numbers.append(value)
        elif kind is str:
            texts.append(value)
            numbers.append(len(value))
        elif kind is list or kind is tuple:
            numbers.append(len(value))
            if len(pending) < MAX_NEARBY:
                pending += value[:MAX_NEARBY]
    return numbers, texts
