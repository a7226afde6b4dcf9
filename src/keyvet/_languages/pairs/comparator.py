"""Tell a right output from a wrong one, for a suite of pairs. Every output here is an encoded value."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations, permutations
from typing import Any

from msgspec.structs import replace

from keyvet._core.pair_rules import Comparison, Rules
from keyvet._core.tasks import Pairs
from keyvet._languages.pairs import matching
from keyvet._languages.pairs.conversion import encode_output
from keyvet._languages.protocols import Checker
from keyvet._languages.python.runner import encoding


@dataclass(frozen=True)
class RulesChecker:
    """The checker of a task that brings none: it compares an output with the expected one, by the task's rules.

    With `keeps_types`, results are compared as Python values, and otherwise as JSON would hold them.
    """

    comparison: Comparison
    is_stdin: bool
    keeps_types: bool = False

    def accepts(self, given: str, expected: bytes, output: bytes) -> bool:
        comparison = self.comparison
        if comparison.truth and not self.is_stdin:
            return _is_true(output) == _is_true(expected)
        if output == expected:
            return not encoding.holds_object(output)
        with suppress(ValueError, RecursionError):
            actual_value, expected_value = self._decoded(output, expected)
            if self.is_stdin:
                return matching.same_text(str(actual_value or ""), str(expected_value or ""), comparison, given)
            # Far quicker on a long list, but a list takes a NaN to equal itself.
            if not encoding.may_hold_nan(expected) and actual_value == expected_value:
                return True
            return matching.same_result(actual_value, expected_value, comparison)
        return False

    def exact(self) -> "RulesChecker":
        """The same rules, except that no number may differ."""
        strict = replace(self.comparison, absolute=0.0, relative=0.0, rounded_from=0, whole_as_decimal=False)
        return RulesChecker(strict, self.is_stdin, self.keeps_types)

    def _decoded(self, *outputs: bytes) -> list[Any]:
        """The outputs as Python values, if types count and all of them decode, and otherwise as JSON values."""
        if self.keeps_types and not any(map(encoding.holds_library_number, outputs)):
            values = list(map(encoding.decode, outputs))
            if all(value is not encoding.NOT_PLAIN for value in values):
                return values
        return list(map(encoding.as_json, outputs))


class OutputComparator:
    """The expected outputs of one suite, and the checker that judges by them: the task's own, or else its rules."""

    def __init__(self, suite: Pairs, rules: Rules, checker: Checker | None) -> None:
        self.suite = suite
        self.comparison = rules.comparison(suite.fn_name)
        self.expected: list[bytes | None] = [encode_output(suite, text) for text in suite.outputs or ()]
        self._is_stdin = suite.fn_name is None
        keeps_types = self.comparison.keeps_types and suite.outputs is None
        self._rules = RulesChecker(self.comparison, self._is_stdin, keeps_types)
        self.checker: Checker = checker or self._rules
        self._has_own_checker = checker is not None
        self.may_be_wrapped = False
        if self.comparison.wrapped:
            # A list of another length shows that the function really returns lists.
            lengths = set(map(encoding.list_length, self.expected)) - {None}
            self.may_be_wrapped = lengths == {1}

    def take_expected(self, outputs: list[bytes | None]) -> None:
        """Expect what the reference gave. None means that it gave nothing."""
        self.expected = [output and self.as_expected(output) for output in outputs]

    def as_expected(self, output: bytes) -> bytes:
        """A result as an expected output. Where only truth counts, one such as a match object becomes true or false."""
        if self.comparison.truth and not self._is_stdin:
            return encoding.TRUE if _is_true(output) else encoding.FALSE
        return output

    def is_wrapped(self, passing: Iterable[bytes]) -> bool:
        """Whether the suite really holds each result in a list of one, going by results that pass."""
        return self.may_be_wrapped and any(encoding.list_length(result) != 1 for result in passing)

    def judge(self, at: int, expected: bytes) -> Callable[[bytes], bool]:
        """A function that says whether an output is right for the pair at this index."""
        if self.may_be_wrapped and encoding.list_length(expected) == 1:
            bare = encoding.only_item(expected)
            forms = (bare,) if self.comparison.truth else (expected, bare)
            return lambda output: any(self.accepts(at, form, output) for form in forms)
        if not self._has_own_checker and not encoding.holds_object(expected):
            return lambda output: output == expected or self.accepts(at, expected, output)
        return partial(self.accepts, at, expected)

    def accepts(self, at: int, expected: bytes, output: bytes) -> bool:
        return self.checker.accepts(self.suite.inputs[at], expected, output)

    def agree(self, at: int, outputs: list[bytes], exactly: bool) -> bool:
        """Whether programs gave the same answer to a pair. `exactly` allows no difference in a number."""
        distinct = list(dict.fromkeys(outputs))
        if self._has_own_checker:
            return all(self.accepts(at, one, other) for one, other in permutations(distinct, 2))
        if exactly:
            strict = self._rules.exact()
            return all(strict.accepts("", other, one) for one, other in combinations(distinct, 2))
        expected = self.expected[at]
        if expected:
            passes = list(map(self.judge(at, expected), distinct))
            if any(passes):
                return all(passes)
        return all(self.are_alike(one, other, self.suite.inputs[at]) for one, other in combinations(distinct, 2))

    def are_alike(self, one: bytes, other: bytes, given: str = "") -> bool:
        """Whether, by the rules, either would do if the other were expected, as 0.3333333 does for 0.333333."""
        return self._rules.accepts(given, other, one) or self._rules.accepts(given, one, other)


def _is_true(data: bytes) -> bool:
    """The truth of a result. One that cannot be copied is true, as an object is unless its class says otherwise."""
    value = encoding.decode(data)
    try:
        return value is encoding.NOT_PLAIN or bool(value)
    except ValueError:  # an array of several items
        return True
