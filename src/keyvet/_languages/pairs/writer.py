"""Write new outputs and new pairs, in the style of a suite's other outputs.

The style is whether an output is wrapped in a list, how many decimal places it has, and its letter case.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from keyvet._core import jsontext
from keyvet._core.plans import Plan
from keyvet._core.rules import LetterCase, Rules
from keyvet._core.tasks import Pairs
from keyvet._core.writing import Draft, NewCase
from keyvet._languages.pairs import answers
from keyvet._languages.pairs.arguments import encoded
from keyvet._languages.pairs.comparator import OutputComparator
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.protocols import Checker
from keyvet._languages.python.runner import encoding

# So much of a suite's outputs is enough to show their style.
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
    return str(value) if pairs.fn_name is None else jsontext.dumps(value)


class OutputStyle:
    """The style of the expected outputs `samples`, which are text, as `Pairs` holds them."""

    def __init__(self, pairing: OutputComparator, samples: list[str], is_wrapped: bool) -> None:
        self._pairing = pairing
        self._is_wrapped = is_wrapped
        self._is_stdin = pairing.suite.fn_name is None
        tokens = [token for sample in _first_of(samples) for token in self._tokens(sample)]
        numbers = [token for token in tokens if answers.NUMBER.fullmatch(token)]
        places = {answers.places_of(number) for number in numbers if answers.is_decimal(number)}
        self._places = max(places, default=0) if numbers else None
        # Places that vary show that zeros at the end are dropped.
        self._pads_with_zeros = len(places) == 1
        words = [token for token in tokens if token.lower() != token.upper() and not answers.NUMBER.fullmatch(token)]
        self._spellings = {word.lower(): word for word in words}
        cases = (str.upper, str.lower, str.capitalize)
        self._case = next((case for case in cases if words and all(case(word) == word for word in words)), str)

    def text(self, results: list[bytes], accepts: Accepts) -> str | None:
        """An expected output that all these encoded results meet, if there is one; in this style, if that will do."""
        text = self.bare_text(results, accepts)
        return f"[{text}]" if self._is_wrapped and text is not None else text

    def bare_text(self, results: list[bytes], accepts: Accepts) -> str | None:
        """As `text`, but never wrapped in a list."""
        suite, results = self._pairing.suite, list(dict.fromkeys(results))
        plain = [text for each in results if (text := output_text(suite, self._pairing.as_expected(each))) is not None]
        for text in dict.fromkeys([*map(self._restyled, plain), *plain]):
            if plain == [text] and len(results) == 1:
                return text
            if all(accepts(encoded(suite, text), result) for result in results):
                return text
        return None

    def _tokens(self, sample: str) -> list[str]:
        if self._is_stdin:
            return sample.split()
        tokens: list[str] = []
        _mapped(jsontext.loads(sample), lambda leaf: tokens.append(str(leaf)))
        return tokens

    def _restyled(self, text: str) -> str:
        if self._is_stdin:
            return _TOKEN.sub(lambda found: self._token(found[0]), text)
        return jsontext.dumps(_mapped(jsontext.loads(text), self._leaf))

    def _token(self, token: str) -> str:
        if not answers.NUMBER.fullmatch(token):
            return self._word(token)
        if self._places is None or not answers.is_decimal(token):
            return token
        if self._pads_with_zeros or answers.places_of(token) > self._places:
            return f"{Decimal(token):z.{self._places}f}"
        return token

    def _leaf(self, leaf: str | float) -> str | float:
        if isinstance(leaf, str):
            return self._word(leaf)
        return round(leaf, self._places) if self._places else leaf

    def _word(self, word: str) -> str:
        if self._pairing.comparison.letter_case is LetterCase.EXACT:
            return word
        return self._spellings.get(word.lower()) or self._case(word)


def _first_of(samples: list[str]) -> Iterator[str]:
    room = MAX_SAMPLE_CHARACTERS
    for sample in samples:
        if len(sample) <= room:
            room -= len(sample)
            yield sample


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A JSON value, with each string and float in it changed."""
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, str | float) else value


class PairsWriter:
    """New pairs are judged by the task's rules or its `checker`, and have outputs in the style of those of `model`."""

    keeps_large_inputs = True
    compares_whole_results = True

    def __init__(
        self, fn_name: str | None, rules: Rules, checker: Checker | None, model: Pairs | None, is_wrapped: bool
    ) -> None:
        self._comparator = OutputComparator(Pairs([], [], fn_name), rules, checker)
        samples = model.outputs if model and model.outputs and model.fn_name == fn_name and not checker else []
        self._style = OutputStyle(self._comparator, samples, is_wrapped)

    def can_write(self, case: NewCase) -> bool:
        return not case.raises and self._output(case) is not None

    def passes(self, case: NewCase, result: bytes) -> bool:
        accepts = self._accepts(case)
        text = self._style.bare_text([case.expected], accepts)
        return accepts(case.expected if text is None else encoded(self._comparator.suite, text), result)

    def write(self, cases: list[NewCase], carried: Plan | None = None) -> Draft:
        old = carried.pairs if isinstance(carried, PairsPlan) and carried.has_stored_outputs else Pairs([], [])
        inputs = [*old.inputs, *(case.input for case in cases)]
        outputs = [*(old.outputs or ()), *(self._output(case) or "" for case in cases)]
        lines = [(line, line) for line in range(len(old.inputs) + 1, len(inputs) + 1)]
        return Draft(Pairs(inputs, outputs, self._comparator.suite.fn_name), lines)

    def _output(self, case: NewCase) -> str | None:
        return self._style.text([case.expected], self._accepts(case))

    def _accepts(self, case: NewCase) -> Accepts:
        return partial(self._comparator.checker.accepts, case.input)
