"""How one suite of pairs tells a right output from a wrong one."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import combinations, permutations
from typing import Any

from msgspec.structs import replace

from keyvet._core.rules import Comparison, Rules
from keyvet._core.tasks import Pairs
from keyvet._execution.checkers import Referee
from keyvet._languages.pairs import answers, plan
from keyvet._languages.python.runner import plain

_OBJECT = re.compile(rb'\{"(opaque|handle)"')
# Values that Python's own `==` would not compare plainly, or could be made to compare slowly.
_NOT_BUILT_IN = re.compile(rb'\{"(array|numpy|Decimal|Fraction)"')


class OutputComparator:
    """The comparison of one suite's outputs, by its task's rules or else its checker. Values are encoded."""

    def __init__(self, suite: Pairs, rules: Rules, checker: Referee | None) -> None:
        self.suite = suite
        self.comparison = rules.comparison(suite.fn_name)
        self.expected: list[bytes | None] = [plan.encoded(suite, text) for text in suite.outputs or ()]
        self._is_stdin = suite.fn_name is None
        self._keeps_types = self.comparison.keeps_types and suite.outputs is None
        self._checker = checker
        self._questions = plan.questions(suite, rules.arguments) if checker else []
        # A list of another length shows that the function really returns lists.
        lengths = set(map(_list_length, self.expected)) if self.comparison.wrapped else set()
        self.may_be_wrapped = lengths - {None} == {1}

    def take_expected(self, outputs: list[bytes | None]) -> None:
        """Expect what the reference gave. None means that it gave nothing."""
        self.expected = [output and self.as_expected(output) for output in outputs]

    def as_expected(self, output: bytes) -> bytes:
        """Where only truth counts, a result such as a match object has to be kept as true or false."""
        if self.comparison.truth and not self._is_stdin:
            return b"true" if _is_true(output) else b"false"
        return output

    def is_wrapped(self, passing: Iterable[bytes]) -> bool:
        """From results that pass: whether the suite really holds each in a list of one."""
        return self.may_be_wrapped and any(_list_length(result) != 1 for result in passing)

    def judge(self, at: int, expected: bytes) -> Callable[[bytes], bool]:
        if self.may_be_wrapped and _list_length(expected) == 1:
            forms = (expected[1:-1],) if self.comparison.truth else (expected, expected[1:-1])
            return lambda output: any(self.accepts(at, wanted, output) for wanted in forms)
        if not self._checker and not _OBJECT.search(expected):
            return lambda output: output == expected or self.accepts(at, expected, output)
        return partial(self.accepts, at, expected)

    def accepts(self, at: int, expected: bytes, output: bytes) -> bool:
        if self._checker:
            return self._checker.accepts(self._questions[at], expected, output)
        return self._is_same(output, expected, self.comparison, self.suite.inputs[at])

    def agree(self, at: int, outputs: list[bytes], exactly: bool) -> bool:
        """Whether programs gave the same answer to a pair. `exactly` allows no difference in a number."""
        distinct = list(dict.fromkeys(outputs))
        if self._checker:
            return all(self.accepts(at, one, other) for one, other in permutations(distinct, 2))
        if exactly:
            strict = replace(self.comparison, absolute=0.0, relative=0.0, rounded_from=0, whole_as_decimal=False)
            return all(self._is_same(one, other, strict) for one, other in combinations(distinct, 2))
        if (expected := self.expected[at]) and any(passes := list(map(self.judge(at, expected), distinct))):
            return all(passes)
        return all(self.are_alike(one, other, self.suite.inputs[at]) for one, other in combinations(distinct, 2))

    def are_alike(self, one: bytes, other: bytes, given: str = "") -> bool:
        """Whether either would do if the other were expected, as 0.3333333 does for 0.333333."""
        return any(self._is_same(a, b, self.comparison, given) for a, b in ((one, other), (other, one)))

    def _is_same(self, output: bytes, expected: bytes, comparison: Comparison, given: str = "") -> bool:
        if comparison.truth and not self._is_stdin:
            return _is_true(output) == _is_true(expected)
        if output == expected:
            return not _OBJECT.search(output)
        with suppress(ValueError, RecursionError):
            ours, theirs = self._values(output, expected)
            if self._is_stdin:
                return answers.same_text(str(ours or ""), str(theirs or ""), comparison, given)
            # Far quicker on a long list, but a list takes a NaN to equal itself.
            return (b"NaN" not in expected and ours == theirs) or answers.same_result(ours, theirs, comparison)
        return False

    def _values(self, *encoded: bytes) -> list[Any]:
        if self._keeps_types and not any(map(_NOT_BUILT_IN.search, encoded)):
            values = list(map(plain.decode, encoded))
            if all(value is not plain.NOT_PLAIN for value in values):
                return values
        return list(map(answers.as_json, encoded))


def _list_length(data: bytes | None) -> int | None:
    with suppress(ValueError):
        if data and data.startswith(b"["):
            return len(answers.as_json(data))
    return None


def _is_true(data: bytes) -> bool:
    """What cannot be copied counts as true, as an object does in Python unless its class says otherwise."""
    value = plain.decode(data)
    try:
        return value is plain.NOT_PLAIN or bool(value)
    except ValueError:  # an array of several items
        return True
