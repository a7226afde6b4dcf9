"""New numbers and texts from old ones."""

import math
import re
import string
from typing import Any

from keyvet._generation.dictionary import Place, ValueDictionary
from keyvet._generation.stable_random import StableRandom

# Past 2**53 a float cannot hold every integer, which is where many programs go wrong. Nothing new lies much further.
MAX_BITS = 70
MAX_REPEATS = 12
UNUSUAL_SHARE = 0.15
_PRIMES = (2, 2, 2, 3, 3, 5, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)
_PIECES = re.compile(r"\d+|[^\W\d]+|\s+|.", re.DOTALL)
_UNUSUAL = (string.punctuation, " ", "\t\n", "09", "azAZ", "éñÉЖж")


def is_modest(value: Any) -> bool:
    """A number that any arithmetic can be done with: not NaN, infinite, or too large for a float."""
    return type(value) in (int, float) and abs(value) < 2**MAX_BITS


class Scalars:
    """`nearby` has the other numbers and texts of the input that is being changed, and its lengths."""

    def __init__(self, stock: ValueDictionary, dice: StableRandom) -> None:
        self.nearby: list[Any] = []
        self._stock = stock
        self._dice = dice

    def integer(self, old: int, place: Place) -> int:
        dice, pick = self._dice, self._dice.choice
        least, most = (int(bound) if is_modest(bound) else 0 for bound in place.bounds)
        match dice.below(16):
            case 0 | 1:
                new = old + pick((-1, 1))
            case 2:
                new = old + dice.between(-10, 10)
            case 3:
                new = -old
            case 4:
                new = pick((0, 1, 2, 3, -1, -2))
            case 5 | 6:
                new = int(self._landmark()) + pick((-1, 0, 0, 1))
            case 7:
                new = pick((old * 2, old // 2, old * 10, old // 10, old * old, old * 3))
            case 8:
                new = dice.between(max(least, -20), max(least, -20) + 40)
            case 9:
                new = dice.between(least, max(least, most))
            case 10:
                new = int(2 ** dice.uniform(0, max(most, 100).bit_length() + 2))
            case 11:
                power = pick((2, 2, 3, 5, 7, 10, 10, abs(int(self._landmark())) % 100))
                new = power ** int(2 ** dice.uniform(0, 5.9)) + pick((-1, 0, 0, 1))
            case 12:
                new = dice.between(2, 40) ** pick((2, 2, 3)) + pick((-1, 0, 0, 0, 1))
            case 13:
                new = math.prod(dice.choices(_PRIMES, k=dice.between(1, 4)))
            case 14:
                new = int(self._landmark()) * pick((-1, 2, 3, int(self._landmark()), dice.between(2, 12)))
            case _:
                digits = str(abs(old) % 10**18)
                at = dice.between(0, len(digits))
                changed = pick(
                    (digits[:at] + pick("0123456789009") + digits[at + pick((0, 1)) :], digits + digits[::-1])
                )
                new = int(changed) * (-1 if old < 0 else 1)
        return new if new.bit_length() <= MAX_BITS else old // 2

    def decimal(self, old: float, place: Place) -> float:
        dice, pick = self._dice, self._dice.choice
        old = old if is_modest(old) else 0.0
        match dice.below(9):
            case 0:
                new = -old
            case 1:
                new = self.integer(int(old), place)
            case 2:
                new = int(old) + pick((-0.5, 0.5))
            case 3 | 4:
                new = self._landmark() + pick((0, 0, 0, 0.01, -0.01, 0.1, -0.1))
            case 5:
                new = old * pick((2, 0.5, 10, 0.1))
            case 6:
                new = old + pick((-1, 1)) * pick((1, 0.5, 0.25, 0.1, 0.001))
            case 7:
                new = round(dice.uniform(-1, 1) * pick((1, 10, 100)), pick((1, 2, 3)))
            case _:
                new = round(dice.uniform(0, 2) * old, pick((0, 1, 2)))
        return round(float(new), 8) + 0.0  # adding zero turns -0.0 into 0.0

    def text(self, old: str, place: Place) -> str:
        dice, pick = self._dice, self._dice.choice
        start = dice.between(0, len(old))
        end = dice.between(start, min(len(old), start + pick((1, 3, len(old)))))
        before, middle, after = old[:start], old[start:end], old[end:]
        match dice.below(18):
            case 0 | 1:
                return before + self._character(old, place) + old[start:]
            case 2:
                return before + self._character(old, place) + old[start + 1 :]
            case 3:
                return pick((self._character(old, place) + old, old + self._character(old, place)))
            case 4:
                return before + after
            case 5:
                return pick((middle, before, old[start:]))
            case 6:
                return before + middle * pick((2, 2, 3, dice.between(2, MAX_REPEATS))) + after
            case 7:
                return pick((before + middle.swapcase() + after, old.upper(), old.lower(), old.title()))
            case 8:
                return pick((old[::-1], old[start:] + before, before + before[::-1], old + old[-2::-1]))
            case 9:
                return pick((before + self._phrase(place) + old[start:], before + self._phrase(place)[start:]))
            case 10:
                return pick((self._phrase(place), old + pick(("", " ")) + self._phrase(place)))
            case 11:
                few = [self._character(old, place) for _ in range(dice.between(1, 4))]
                return "".join(dice.choices(few, k=dice.between(1, 10)))
            case 12 | 13 | 14:
                return self._with_other_words(old.split(" "), place)
            case _:
                return self._with_other_piece(_PIECES.findall(old) or [""], place)

    def _landmark(self) -> Any:
        near = [each for each in self.nearby if type(each) is not str]
        found = self._dice.choice(self._dice.choice((near, self._stock.numbers)) or near or [0])
        return found if is_modest(found) else 0

    def _character(self, old: str, place: Place) -> str:
        pick = self._dice.choice
        constant = pick(self._stock.texts or [""])
        usual = pick((old, place.characters, place.alphabet, constant)) or place.alphabet
        return pick(usual if usual and self._dice.random() > UNUSUAL_SHARE else pick(_UNUSUAL))

    def _phrase(self, place: Place) -> str:
        near = [each for each in self.nearby if type(each) is str]
        return self._dice.choice(self._dice.choice((place.texts, near, self._stock.texts)) or place.texts or [""])

    def _with_other_words(self, words: list[str], place: Place) -> str:
        dice = self._dice
        at = dice.below(len(words))
        word = dice.choice(dice.choice((place.words, place.words, words, self._stock.texts)) or words)
        match dice.below(6):
            case 0 | 1:
                words.insert(at + dice.between(0, 1), word)
            case 2:
                words[at] = word
            case 3:
                del words[at]
            case 4:
                words = dice.shuffled(words)
            case _:
                words = dice.choices(place.words or words, k=dice.between(1, 6))
        return " ".join(words)

    def _with_other_piece(self, pieces: list[str], place: Place) -> str:
        """A number, a word or a mark gives way to another of its kind, so that the text keeps its pattern."""
        dice = self._dice
        numbers = [at for at, piece in enumerate(pieces) if piece.isdecimal() and len(piece) < 18]
        at = dice.choice(numbers) if numbers and dice.random() < 0.7 else dice.below(len(pieces))
        old = pieces[at]
        if at in numbers:
            new = str(abs(self.integer(int(old), place)))
            pieces[at] = new.zfill(len(old)) if old.startswith("0") or dice.random() < 0.2 else new
        else:
            others = _PIECES.findall(self._phrase(place))
            pieces[at] = dice.choice([each for each in others if each.isalpha() == old.isalpha()] or [""])
        return "".join(pieces)
