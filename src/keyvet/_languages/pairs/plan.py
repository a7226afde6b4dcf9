"""The plan of a suite of input and output pairs: a table, with one case for each pair."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from keyvet._core.plans import Check, Claim, Plan, Step, TableEntry, TableRow
from keyvet._core.tasks import Pairs, Task
from keyvet._core.texts import MAX_INLINE_BYTES, Answer, StoredText, describe
from keyvet._languages.pairs.comparator import OutputComparator
from keyvet._languages.pairs.conversion import request_for
from keyvet._languages.protocols import Checker
from keyvet._languages.python.runner import encoding

MAX_SHOWN_CHARACTERS = 140
_EQUALS_EXPECTED = Check([Claim()])


@dataclass(slots=True)
class PairEntry(TableEntry):
    """One pair. It cannot fail unless it has an expected output."""

    step: int
    request: bytes
    encoded: bytes | None = None
    judge: Callable[[bytes], bool] | None = None

    def is_met(self, result: bytes) -> bool | None:
        if result == encoding.LARGE:
            return None
        return self.judge is None or self.judge(result)


@dataclass
class LongPair:
    """A script's pair that has a long input or output. Its texts are at hand, so that no run has to convert them."""

    stdin: str
    output: str
    encoded_output: bytes

    @cached_property
    def answer(self) -> Answer | None:
        """Its output as the store knows it. None if that is short, or if nothing that is printed could equal it."""
        with suppress(UnicodeEncodeError):
            text = describe(io.BytesIO(self.output.encode()))
            if isinstance(text, StoredText):
                return Answer(self.output, text)
        return None


class PairsPlan(Plan):
    """The plan of a suite of pairs, whose text has a line for each pair.

    With no `checker`, outputs are compared by the task's rules.
    """

    table: list[PairEntry]
    line_noun = "pair"

    def __init__(self, pairs: Pairs, task: Task, checker: Checker | None) -> None:
        self.pairs = pairs
        self.comparator = OutputComparator(pairs, task.rules, checker)
        self.entry_point = task.entry_point
        self.is_for_scripts = pairs.fn_name is None
        self.has_checker = checker is not None
        self.has_stored_outputs = bool(pairs.outputs)
        self.steps = [Step(at, line=at + 1, check=_EQUALS_EXPECTED) for at in range(len(pairs.inputs))]
        self.rows = {}
        self.table = [
            PairEntry(at, request_for(pairs.fn_name, given, task.rules.arguments))
            for at, given in enumerate(pairs.inputs)
        ]
        self._graded: list[PairEntry] = []
        if pairs.outputs is not None:
            self._set_expectations()

    def expect(self, outputs: list[bytes | None]) -> None:
        """Expect what a reference gave, in a suite that stores no outputs. None means that it gave nothing."""
        self.comparator.take_expected(outputs)
        self._set_expectations()

    @property
    def suite(self) -> Pairs:
        return self.pairs

    @cached_property
    def text(self) -> str:
        return "".join(f"{self.source_of(step)}\n" for step in self.steps)

    def source_of(self, part: Step | TableRow) -> str:
        pairs = self.pairs
        output = pairs.outputs[part.number] if pairs.outputs else "(the reference's)"
        return f"{_shown(pairs, pairs.inputs[part.number])} -> {_shown(pairs, output)}"

    def results_agree(self, case: Step, results: list[bytes], atol: float | None) -> bool:
        """Whether programs gave the same answer. The task's rules or checker give the tolerance, whatever `atol` is."""
        return len(set(results)) <= 1 or self.comparator.agree(case.number, results, exactly=atol is None)

    @property
    def graded_entries(self) -> list[PairEntry]:
        return self._graded

    def is_graded(self, case: Step) -> bool:
        """Whether a pair has an expected output. One for which the reference gave none is no test."""
        return self.table[case.number].encoded is not None

    @cached_property
    def long_pairs(self) -> dict[bytes, LongPair]:
        """The long pairs of a suite for scripts that stores its outputs, by their requests."""
        pairs = zip(self.table, self.pairs.inputs, self.pairs.outputs or (), strict=False)
        return {
            entry.request: LongPair(stdin, output, entry.encoded)
            for entry, stdin, output in pairs
            if entry.encoded and max(len(stdin), len(output)) > MAX_INLINE_BYTES
        }

    @cached_property
    def refused_outputs(self) -> set[int]:
        """The pairs whose own output the checker refuses.

        If it refuses half of them, the outputs are only hints for the checker, and none counts as refused.
        """
        if not self.has_checker:
            return set()
        refused = {entry.step for entry in self.table if entry.encoded and entry.is_met(entry.encoded) is False}
        return refused if 2 * len(refused) < len(self.table) else set()

    def _set_expectations(self) -> None:
        for entry, output in zip(self.table, self.comparator.expected, strict=True):
            if output:
                entry.encoded = output
                entry.judge = self.comparator.judge(entry.step, output)
                self._graded.append(entry)


def _shown(pairs: Pairs, text: str) -> str:
    """An input or an output on one short line. Printed text is in quotes, and JSON is not."""
    shown = ascii(text[: MAX_SHOWN_CHARACTERS + 1])
    if pairs.fn_name:
        shown = shown[1:-1]
    shown = shown[:MAX_SHOWN_CHARACTERS]
    if len(text) > MAX_SHOWN_CHARACTERS:
        shown += "..."
    return shown
