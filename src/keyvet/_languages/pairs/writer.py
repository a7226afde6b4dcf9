"""The writer of new pairs."""

from functools import partial

from keyvet._core.plans import Plan
from keyvet._core.rules import Rules
from keyvet._core.tasks import Pairs
from keyvet._core.writing import Draft, NewCase
from keyvet._languages.pairs.arguments import encoded
from keyvet._languages.pairs.comparator import OutputComparator
from keyvet._languages.pairs.key_style import Accepts, KeyStyle
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.protocols import Checker


class PairsWriter:
    """New pairs are judged by the task's rules or its `checker`, and have outputs in the style of those of `model`."""

    keeps_large_inputs = True
    compares_whole_results = True

    def __init__(
        self, fn_name: str | None, rules: Rules, checker: Checker | None, model: Pairs | None, is_wrapped: bool
    ) -> None:
        self._comparator = OutputComparator(Pairs([], [], fn_name), rules, checker)
        samples = model.outputs if model and model.outputs and model.fn_name == fn_name and not checker else []
        self._style = KeyStyle(self._comparator, samples, is_wrapped)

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
