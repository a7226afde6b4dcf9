"""Make words and lines of text of a given length, in the styles that tend to show up mistakes."""

import re
from collections.abc import Sequence

from keyvet._generation.stable_random import StableRandom
from keyvet._generation.stdin import brackets
from keyvet._generation.stdin.grammar import Field, Form
from keyvet._generation.stdin.patterns import Patterns, is_patterned

STYLES = {
    "random": 4,
    "two letters": 2.5,
    "few letters": 2.5,
    "one letter": 0.7,
    "mostly one letter": 2,
    "nearly one letter": 1,
    "periodic": 1,
    "palindrome": 0.7,
    "long runs": 1,
    "repeats": 1.2,
    "known words": 3,
    "nearly known words": 3,
    "letters of known words": 1.5,
    "within filler": 2,
    "as in tests": 1.5,
}
PATTERNED_STYLES = {"patterned": sum(STYLES.values()), "largest pattern": 3}
MAX_REMEMBERED = 50
MAX_SEEN = 200


def fitting_styles(field: Field) -> dict[str, float]:
    """The styles that give a word the form that it has in the tests, or that its alphabet suggests. Most have none."""
    if field.form is Form.PALINDROME:
        return {"palindrome": 4, "one letter": 1}
    if brackets.are_brackets(field.alphabet):
        return dict.fromkeys(brackets.STYLES, sum(STYLES.values()) / len(brackets.STYLES))
    return PATTERNED_STYLES if is_patterned(field.seen[:MAX_SEEN]) else {}


class Words:
    """Makes the words of one column. `known` come from the statement and the programs, and `seen` from the tests."""

    def __init__(self, style: str, alphabet: str, known: Sequence[str], seen: Sequence[str], rng: StableRandom) -> None:
        self._style = style
        self._rng = rng
        self._alphabet = alphabet
        self._seen = seen
        self._letters = alphabet.replace(" ", "") or "a"
        self._known = [word for word in known if len(word) > 1 and set(word) <= set(alphabet)] or list(seen) or ["a"]
        self._order = rng.shuffled(self._letters)
        self._template = rng.choice(seen) if seen else ""
        self._vocabulary = rng.choices([word for text in seen for word in re.findall(r"\w+", text)] or ["a"], 3)
        self._made: list[str] = []
        # A text that has spaces in the tests is a list of words, and a much longer word than those is often invalid.
        is_sentence = any(" " in text for text in seen)
        self._longest_word = max(len(word) for text in seen for word in text.split()) if is_sentence else 0
        # All the words of a column have one pattern, since rows often must have as many parts as each other.
        self._patterns = Patterns(seen) if style in ("patterned", "largest pattern") and seen else None
        self._pattern = self._patterns.choose(rng) if self._patterns else ""

    @property
    def has_pattern(self) -> bool:
        return self._patterns is not None

    def make(self, length: int, low: int, high: int) -> str:
        """A word of about this length. One that is built of known words may have any from `low` to `high`."""
        if self._style in brackets.STYLES:
            pairs = max(length // 2, (low + 1) // 2)
            return brackets.balanced_word(pairs, self._alphabet, self._style, self._rng)
        word = self._free_form(length)
        if word is None or not low <= len(word) <= high:
            word = self._exact(length)
        if self._longest_word:
            word = re.sub(rf"(\S{{{self._longest_word}}})\S(?=\S)", r"\1 ", word)
        if " " in word:  # spaces never start or end a line, or stand side by side
            word = re.sub(r"^ | $|(?<= ) ", lambda _: self._order[0], word)
        if len(self._made) < MAX_REMEMBERED:
            self._made.append(word)
        return word

    def _free_form(self, length: int) -> str | None:
        rng = self._rng
        if self._patterns and self._style == "largest pattern":
            return self._patterns.largest()
        if self._patterns:
            return self._patterns.make(self._pattern, rng)
        if self._longest_word and self._style in ("repeats", "nearly known words") and length > self._longest_word:
            return self._sentence(length)
        if self._style == "known words":
            return rng.choice(self._known if rng.below(4) or not self._seen else self._seen)
        if self._style == "nearly known words":
            word = rng.choice(self._known)
            return word if rng.below(3) == 0 else edited(word, self._alphabet, self._known, rng)
        if self._style == "as in tests" and " " in self._template:
            return re.sub(r"\w+", lambda _: rng.choice(self._vocabulary), self._template)
        if self._style == "repeats" and self._made and rng.below(3):
            word = rng.choice(self._made)
            return word if rng.below(2) else edited(word, self._alphabet, self._known, rng)
        return None

    def _sentence(self, length: int) -> str:
        """A few words that come again and again. Some are known, and others are such words joined or changed."""
        rng = self._rng
        pieces = [*self._vocabulary, *rng.choices([word for text in self._known for word in text.split()], 2)]
        changed = (edited(rng.choice(pieces), self._letters, pieces, rng) for _ in range(2))
        words = [*pieces[rng.below(4) :], *changed, "".join(rng.choices(pieces, 2))]
        return " ".join(rng.choices(words, length // 2 + 1))[:length].strip()

    def _exact(self, length: int) -> str:
        rng, order = self._rng, self._order
        letters: Sequence[str] = self._alphabet
        match self._style:
            case "two letters" | "few letters" | "one letter":
                letters = order[: {"one letter": 1, "two letters": 2}.get(self._style, 4)]
            case "mostly one letter" | "nearly one letter":
                odds = 4 if self._style == "mostly one letter" else 30
                letters = order[:1] * odds * max(len(order) - 1, 1) + order[1:]
            case "letters of known words":
                letters = rng.choice(self._known).replace(" ", "") + order[0] * rng.below(3) or order
            case "as in tests":
                letters = "".join(self._seen[:MAX_REMEMBERED]) or order
            case "periodic":
                period = "".join(rng.choices(order[:3], rng.between(2, 4)))
                return (period * length)[:length]
            case "palindrome":
                half = "".join(rng.choices(order[:4], (length + 1) // 2))
                return half + half[: length // 2][::-1]
            case "long runs":
                return "".join(sorted(rng.choices(order[:4], length), key=order.index))
            case "within filler" | "known words" | "nearly known words":
                return self._within_filler(length)
        return "".join(rng.choices(letters, length))

    def _within_filler(self, length: int) -> str:
        """A few known words, perhaps changed, with one or two other letters round them."""
        rng = self._rng
        word = "".join(rng.choices(self._order[: rng.between(1, 2)], length))
        for _ in range(rng.between(1, 2)):
            piece = rng.choice(self._known)
            for _ in range(rng.below(3)):
                piece = edited(piece, self._alphabet, self._known, rng)
            room = max(length - len(piece), 0)
            start = rng.choice((0, room, rng.between(0, room)))
            word = (word[:start] + piece + word[start + len(piece) :])[:length]
        return word


def edited(word: str, alphabet: str, known: Sequence[str], rng: StableRandom) -> str:
    """A word with one small change, such as a letter that is added, dropped, replaced or swapped with the next."""
    at = rng.below(len(word) + 1)
    letter = rng.choice(alphabet if rng.below(2) or not word else word)
    other = rng.choice(known) if known else word
    space = " " if " " in alphabet else ""
    changes = (
        word[:at] + letter + word[at:],
        word[:at] + word[at + 1 :],
        word[:at] + letter + word[at + 1 :],
        word[:at] + word[at + 1 : at + 2] + word[at : at + 1] + word[at + 2 :],
        word[:at] + word[at + 2 : at + 3] + word[at + 1 : at + 2] + word[at : at + 1] + word[at + 3 :],
        rng.choice((word + letter, letter + word, word + space + other, other + space + word)),
        rng.choice((word[:at], word[at:], word[::-1], word.replace(" ", ""), space.join(word.split()[::-1]))),
    )
    return rng.choice(changes) or word
