"""Find what the text of a task allows in an output: any letter case, or an error in a number."""

import re
from itertools import chain
from typing import NamedTuple

# A larger number is more likely a part of the problem than a tolerance.
MAX_TOLERANCE = 0.01
# In characters. No real task or statement is longer, and the bounds keep the patterns quick on any text.
MAX_TEXT = 50_000
MAX_SENTENCE = 600

# A single line break may only be wrapping, so it ends a sentence only after a full stop.
_SENTENCE_END = re.compile(r"(?<!\bi\.e)(?<!\be\.g)[.!?]\s|\n\s*\n")
# Most sentences have none of these, and need no closer look.
_MAY_ALLOW = re.compile(r"cas[ei]|register|capitali|10|\de|\.0|at least")
_TO_PLAIN_TEXT = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻\u2212\u2013\u2019\n", "0123456789---' ", "$*`")

_WRITES = r"\b(?:print|output|answer|respon[sd]|checker|judge)\w*"
_EITHER_CASE = r"(?:upper|lower)[- ]?(?:case)? or (?:in )?(?:upper|lower)[- ]?case"
_ANY_CASE = r"(?:any|either|(?:an )?arbitrary) (?:letter[- ]?)?(?:cas(?:e|ing)|register|capitali[sz]ation)\b"
_CASE = r"(?:letter )?(?:case|capitali[sz]ation)"
_NO_MATTER = r"(?:does ?n[o']t matter|is (?:ignored|irrelevant|not (?:important|checked|significant)))"
_INSENSITIVE = r"(?:case[- ]?insensitive|not case[- ]?sensitive)"
_ALLOWS_ANY_CASE = re.compile(
    "|".join((
        rf"\b(?:may|can|allowed to|free to) (?:be )?{_WRITES}.*\b(?:in|with|using) (?:{_ANY_CASE}|{_EITHER_CASE})",
        rf"{_WRITES} (?:may|can) be (?:\w+ )?in (?:{_ANY_CASE}|{_EITHER_CASE})",
        rf"{_WRITES}.*\b(?:yes|no)\b.*\bin (?:{_ANY_CASE}|{_EITHER_CASE})(?! (?:of|where|when|that))",
        rf"{_WRITES}.*\b(?:yes|no)\W*(?:without \w* ?quotes\W*)?(?:{_INSENSITIVE}|{_ANY_CASE}|{_CASE} {_NO_MATTER})",
        rf"{_WRITES} (?:is|are) (?:\w+ )?{_INSENSITIVE}",
        rf"\b{_CASE} (?:of|in) (?:\w+ ){{0,4}}{_WRITES} {_NO_MATTER}",
        rf"\b{_CASE} {_NO_MATTER} in (?:\w+ )?{_WRITES}",
        rf"{_ANY_CASE} (?:is|will be) (?:accepted|allowed|fine)",
    ))
)  # fmt: skip
# By itself this may be about the input, so it counts only in a task whose answer is yes or no.
_CASE_NO_MATTER = re.compile(rf"(?:the )?{_CASE} {_NO_MATTER}")

_ACCEPTED = r"accept\w*|correct|allowed|tolera\w+|absolute|relative"
# A sentence states a tolerance if it has a word from each half of one of these.
_TOLERANCE_WORDS = [
    [re.compile(rf"\b(?:{words})\b") for words in halves]
    for halves in (
        (r"errors?|tolerance|precision|accura\w+", rf"{_ACCEPTED}|answers?|output|results?"),
        (r"within|differ\w*", _ACCEPTED),
    )
]
# As 10^{-6}, 10^(-6), 10<sup>-6</sup>, 1e-6 or 0.000001; and as 10 - 6, where the markup was lost.
_SMALL_NUMBER = re.compile(
    r"(?<![\w.])(?:10 ?(?:\^|<sup>)? ?[{(]? ?- ?(?P<power>\d\d?)\b|(?P<plain>\d(?:\.\d+)?e-\d\d?|0?\.0\d+))"
)
_MIN_PLACES = re.compile(r"\bat least (\d\d?) (?:\w+ )?(?:decimal (?:places|digits)|digits after the decimal)")


class StatedTolerance(NamedTuple):
    """The error that a task's text allows in a number. A kind of error that it does not allow is 0."""

    absolute: float
    relative: float


class Allowances(NamedTuple):
    """The ways in which a task's text lets an output differ from the expected one."""

    any_case: bool
    tolerance: StatedTolerance | None


def allowances_in(text: str) -> Allowances:
    sentences = [
        " ".join(sentence[-MAX_SENTENCE:].translate(_TO_PLAIN_TEXT).split())
        for sentence in _SENTENCE_END.split(text[:MAX_TEXT].lower())
        if _MAY_ALLOW.search(sentence)
    ]
    any_case = any(map(_ALLOWS_ANY_CASE.search, sentences))
    if any(map(_CASE_NO_MATTER.match, sentences)) and re.search(r"\byes\b", text, re.IGNORECASE):
        any_case = True
    tolerances = chain(map(_tolerance_in, sentences), map(_places_in, sentences))
    return Allowances(any_case, next(filter(None, tolerances), None))


def _tolerance_in(sentence: str) -> StatedTolerance | None:
    if not any(first.search(sentence) and second.search(sentence) for first, second in _TOLERANCE_WORDS):
        return None
    for found in _SMALL_NUMBER.finditer(sentence):
        size = float(found["plain"] or f"1e-{found['power']}")
        if 0 < size <= MAX_TOLERANCE:
            if "relative" not in sentence:
                return StatedTolerance(size, 0.0)
            if "absolute" not in sentence:
                return StatedTolerance(0.0, size)
            return StatedTolerance(size, size)
    return None


def _places_in(sentence: str) -> StatedTolerance | None:
    """The tolerance that decimal places imply: "at least six" takes an output that is cut off after six."""
    found = _MIN_PLACES.search(sentence)
    if not found:
        return None
    size = float(f"1e-{found[1]}")
    return StatedTolerance(size, 0.0) if 0 < size <= MAX_TOLERANCE else None
