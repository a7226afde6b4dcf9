"""How one suite of pairs tells a right output from a wrong one."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import permutations

from keyvet._cases import answers, pairs
from keyvet._read.records import Pairs
from keyvet._run.referee import Referee


class Pairing:
    def __init__(self, suite: Pairs, atol: float, checker: Referee | None) -> None:
        self._is_stdin = suite.fn_name is None
        self._atol = atol
        self._checker = checker
        self._questions = pairs.questions(suite) if checker else []
        self.expected: list[bytes | None] = [pairs.encoded(suite, text) for text in suite.outputs or ()]
        # APPS wraps every expected result of some tasks in a list of one.
        self.may_be_wrapped = not self._is_stdin and bool(self.expected) and all(map(_is_list_of_one, self.expected))

    def is_wrapped(self, passing: Iterable[bytes]) -> bool:
        """From results that pass: whether the suite really holds each in a list of one."""
        return self.may_be_wrapped and not all(map(_is_list_of_one, passing))

    def judge(self, at: int, expected: bytes) -> Callable[[bytes], bool]:
        if self.may_be_wrapped:
            return lambda output: any(self._accepts(at, wanted, output) for wanted in (expected, expected[1:-1]))
        if not self._checker and self._is_same(expected, expected, self._atol):
            return lambda output: output == expected or self._is_same(output, expected, self._atol)
        return partial(self._accepts, at, expected)

    def agree(self, at: int, outputs: list[bytes], exactly: bool) -> bool:
        """Whether each output would do if any other were the expected one."""
        others = permutations(dict.fromkeys(outputs), 2)
        if exactly and not self._checker:
            return all(self._is_same(one, other, None) for one, other in others)
        return all(self._accepts(at, one, other) for one, other in others)

    def _accepts(self, at: int, expected: bytes, output: bytes) -> bool:
        if self._checker:
            return self._checker.accepts(self._questions[at], expected, output)
        return self._is_same(output, expected, self._atol)

    def _is_same(self, output: bytes, expected: bytes, atol: float | None) -> bool:
        if output == expected:
            return b'{"opaque"' not in output and b'{"handle"' not in output
        with suppress(ValueError, RecursionError):
            ours, theirs = answers.as_json(output), answers.as_json(expected)
            if self._is_stdin:
                return answers.same_tokens(ours or "", theirs or "", atol)
            # Far quicker on a long list, but a list takes a NaN to equal itself.
            return (b"NaN" not in expected and ours == theirs) or answers.same_json(ours, theirs, atol)
        return False


def _is_list_of_one(data: bytes | None) -> bool:
    value = answers.as_json(data) if data and data.startswith(b"[") else None
    return isinstance(value, list) and len(value) == 1
