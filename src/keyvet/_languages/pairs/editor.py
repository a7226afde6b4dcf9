"""The editor of a suite of pairs, which gives a pair a new output or removes it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.edits import Edit, without_overlaps
from keyvet._core.plans import Removed, Step
from keyvet._core.tasks import NO_JSON, Pairs, Program, Row
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.pairs.writer import OutputStyle, output_text
from keyvet._languages.python.runner import encoding


class TableEditor:
    """What the `SuiteEditor` does for any suite that is a list of inputs with their outputs.

    An edit starts at the index of a pair, and a new output spans that one pair. A removal has an empty span, since an
    empty output is one that a program can give.
    """

    def tolerances(
        self, turns: list[Finding], rewritten: list[Edit], panel: list[Program], atol: float
    ) -> dict[Finding, list[Edit]]:
        return {}  # the task's rules give the tolerance

    def with_leftovers(self, removed: Removed) -> Removed:
        return dict(removed)  # no pair serves another

    def all_edits(self, removed: Removed, values: list[Edit]) -> list[Edit]:
        return without_overlaps([*values, *(Edit(at, at, "", why) for at, why in removed.items())])

    def stale_texts(self, finding: Finding, edits: list[Edit]) -> list[str]:
        return []


class PairsEditor(TableEditor):
    """The `SuiteEditor` for pairs."""

    def __init__(self, plan: PairsPlan) -> None:
        self._pairs = plan.pairs
        self._comparator = plan.comparator

    def new_values(self, turns: Mapping[Step, list[Finding]], atol: float) -> dict[Finding, list[Edit]]:
        """A new output for each wrong pair: one that the whole panel passes, in the style of the sound ones."""
        findings = [finding for of_one_case in turns.values() for finding in of_one_case]
        wrong = [finding for finding in findings if finding.diagnosis is Diagnosis.WRONG_VALUE]
        if not wrong:
            return {}
        style = self._output_style(findings)
        edits = {}
        for finding in wrong:
            at = finding.case.number
            results = [result.claim_results[0].actual or b"" for result in finding.seen]
            text = style.text(results, partial(self._comparator.accepts, at))
            if text is not None:
                edits[finding] = [Edit(at, at + 1, text, finding.diagnosis)]
        return edits

    def edited(self, edits: list[Edit]) -> Pairs:
        after = self._outputs_after(edits)
        inputs = [given for given, output in zip(self._pairs.inputs, after, strict=True) if output is not None]
        outputs = None
        if self._pairs.outputs:
            outputs = [output for output in after if output is not None]
        return Pairs(inputs, outputs, self._pairs.fn_name)

    def as_row(self, edits: list[Edit], is_proven: bool) -> Row:
        before = self._pairs.outputs
        after = self._outputs_after(edits)
        listed = [
            {
                "line": edit.start + 1,
                "old": before[edit.start] if before else None,
                "new": after[edit.start],
                "reason": edit.reason,
            }
            for edit in edits
        ]
        return {"outputs": after if is_proven else None, "edits": listed}

    def _output_style(self, findings: list[Finding]) -> OutputStyle:
        """The style of the sound outputs, or of all the outputs if none is sound."""
        outputs = self._pairs.outputs or []
        sound = []
        if outputs:
            sound = [outputs[finding.case.number] for finding in findings if finding.diagnosis is Diagnosis.SOUND]
        is_wrapped = self._comparator.may_be_wrapped and _is_wrapped(findings)
        return OutputStyle(self._comparator, sound or outputs, is_wrapped)

    def _outputs_after(self, edits: list[Edit]) -> list[str | None]:
        """For each pair, the output to write, or None if it is removed."""
        outputs: list[str | None]
        if self._pairs.outputs:
            outputs = list(self._pairs.outputs)
        else:
            outputs = [_from_reference(self._pairs, expected) for expected in self._comparator.expected]
        for edit in edits:
            is_removal = edit.end == edit.start
            outputs[edit.start] = None if is_removal else edit.new
        return outputs


def _is_wrapped(findings: list[Finding]) -> bool:
    """Whether outputs that are all lists of one are wrapped, and not just what the function returns.

    They are if one lies deeper in lists than the result that a program gave. The sound pairs tell best.
    """
    sound = [finding for finding in findings if finding.diagnosis is Diagnosis.SOUND and finding.seen]
    for finding in sound or findings:
        for result in finding.seen:
            if any(_list_depth(reading.expected) > _list_depth(reading.actual) for reading in result.claim_results):
                return True
    return False


def _list_depth(data: bytes | None) -> int:
    """How many lists an encoded value opens with."""
    depth = 0
    with suppress(ValueError):
        value = encoding.as_json(data or b"")
        while isinstance(value, list):
            depth += 1
            value = next(iter(value), None)
    return depth


def _from_reference(pairs: Pairs, expected: bytes | None) -> str | None:
    """The text for an output that the reference gave, in a suite that stores none."""
    if expected is None:
        return None
    text = output_text(pairs, expected)
    return NO_JSON if text is None else text
