"""Write new outputs and new pairs, in the style of a suite's other outputs.

The style is whether an output is wrapped in a list, how many decimal places it has, and its letter case.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from keyvet._core import bigint_json
from keyvet._core.pair_rules import LetterCase, Rules
from keyvet._core.plans import Plan
from keyvet._core.suite_editing import Draft, NewCase
from keyvet._core.tasks import Pairs
from keyvet._languages.pairs import matching
from keyvet._languages.pairs.comparator import OutputComparator
from keyvet._languages.pairs.conversion import encode_output
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.protocols import Checker
from keyvet._languages.python.runner import encoding

# This much of a suite's outputs is enough to show their style.
MAX_SAMPLE_CHARACTERS = 100_000
_TOKEN = re.compile(r"\S+")

# Given an expected value and a result, both encoded: whether the result passes.
Accepts = Callable[[bytes, bytes], bool]


def output_text(pairs: Pairs, data: bytes) -> str | None:
    """An encoded result as the suite would hold it, if it can."""
    if pairs.fn_name and encoding.holds_huge_integer(data):
        return None
    try:
        value = encoding.as_json(data)
    except ValueError:
        return None
    if pairs.fn_name is None:
        return str(value)
    return bigint_json.dumps(value)


class OutputStyle:
    """Writes outputs in the style of `samples`, which are expected outputs as `Pairs` holds them."""

    def __init__(self, comparator: OutputComparator, samples: list[str], is_wrapped: bool) -> None:
        self._comparator = comparator
        self._is_wrapped = is_wrapped
        self._is_stdin = comparator.suite.fn_name is None
        tokens = [token for sample in _within_size_limit(samples) for token in self._tokens(sample)]
        numbers = [token for token in tokens if matching.NUMBER.fullmatch(token)]
        places = {matching.places_of(number) for number in numbers if matching.is_decimal(number)}
        self._places = max(places, default=0) if numbers else None
        # Places that vary show that zeros at the end are dropped.
        self._pads_with_zeros = len(places) == 1
        words = [token for token in tokens if token.lower() != token.upper() and not matching.NUMBER.fullmatch(token)]
        self._spellings = {word.lower(): word for word in words}
        self._letter_case = _common_letter_case(words)

    def text(self, results: list[bytes], accepts: Accepts) -> str | None:
        """An expected output that all these encoded results pass, if there is one. It is in this style if it can be."""
        text = self.bare_text(results, accepts)
        if self._is_wrapped and text is not None:
            return f"[{text}]"
        return text

    def bare_text(self, results: list[bytes], accepts: Accepts) -> str | None:
        """As `text`, but never wrapped in a list."""
        suite = self._comparator.suite
        distinct = list(dict.fromkeys(results))
        texts = [output_text(suite, self._comparator.as_expected(result)) for result in distinct]
        as_given = [text for text in texts if text is not None]
        for text in dict.fromkeys([*map(self._restyled, as_given), *as_given]):
            if as_given == [text] and len(distinct) == 1:
                return text
            if all(accepts(encode_output(suite, text), result) for result in distinct):
                return text
        return None

    def _tokens(self, sample: str) -> list[str]:
        if self._is_stdin:
            return sample.split()
        tokens: list[str] = []
        _map_leaves(bigint_json.loads(sample), lambda leaf: tokens.append(str(leaf)))
        return tokens

    def _restyled(self, text: str) -> str:
        if self._is_stdin:
            return _TOKEN.sub(lambda found: self._restyled_token(found[0]), text)
        return bigint_json.dumps(_map_leaves(bigint_json.loads(text), self._restyled_leaf))

    def _restyled_token(self, token: str) -> str:
        if not matching.NUMBER.fullmatch(token):
            return self._restyled_word(token)
        if self._places is None or not matching.is_decimal(token):
            return token
        if self._pads_with_zeros or matching.places_of(token) > self._places:
            return f"{Decimal(token):z.{self._places}f}"
        return token

    def _restyled_leaf(self, leaf: str | float) -> str | float:
        if isinstance(leaf, str):
            return self._restyled_word(leaf)
        if self._places:
            return round(leaf, self._places)
        return leaf

    def _restyled_word(self, word: str) -> str:
        if self._comparator.comparison.letter_case is LetterCase.EXACT:
            return word
        return self._spellings.get(word.lower()) or self._letter_case(word)


def _common_letter_case(words: list[str]) -> Callable[[str], str]:
    """The method that gives the letter case which all the words have. If they share none, it changes nothing."""
    for convert in (str.upper, str.lower, str.capitalize):
        if words and all(convert(word) == word for word in words):
            return convert
    return str


def _within_size_limit(samples: list[str]) -> Iterator[str]:
    room = MAX_SAMPLE_CHARACTERS
    for sample in samples:
        if len(sample) <= room:
            room -= len(sample)
            yield sample


def _map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A JSON value, with each string and float in it changed."""
    if isinstance(value, list):
        return [_map_leaves(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, str | float):
        return change(value)
    return value


class PairsWriter:
    """Writes new pairs, with outputs in the style of those of `model`. The task's rules or `checker` judge them."""

    keeps_large_inputs = True
    compares_whole_results = True

    def __init__(
        self, fn_name: str | None, rules: Rules, checker: Checker | None, model: Pairs | None, is_wrapped: bool
    ) -> None:
        self._comparator = OutputComparator(Pairs([], [], fn_name), rules, checker)
        samples = []
        if model and model.outputs and model.fn_name == fn_name and not checker:
            samples = model.outputs
        self._style = OutputStyle(self._comparator, samples, is_wrapped)

    def can_write(self, case: NewCase) -> bool:
        return not case.raises and self._output(case) is not None

    def passes(self, case: NewCase, result: bytes) -> bool:
        accepts = self._accepts(case)
        text = self._style.bare_text([case.expected], accepts)
        if text is None:
            return accepts(case.expected, result)
        return accepts(encode_output(self._comparator.suite, text), result)

    def write(self, cases: list[NewCase], carried: Plan | None = None) -> Draft:
        old = Pairs([], [])
        if isinstance(carried, PairsPlan) and carried.has_stored_outputs:
            old = carried.pairs
        inputs = [*old.inputs, *(case.input for case in cases)]
        outputs = [*(old.outputs or ()), *(self._output(case) or "" for case in cases)]
        lines = [(line, line) for line in range(len(old.inputs) + 1, len(inputs) + 1)]
        return Draft(Pairs(inputs, outputs, self._comparator.suite.fn_name), lines)

    def _output(self, case: NewCase) -> str | None:
        return self._style.text([case.expected], self._accepts(case))

    def _accepts(self, case: NewCase) -> Accepts:
        return partial(self._comparator.checker.accepts, case.input)
