"""The editor of a suite of pairs, which gives a pair a new output or removes it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.edits import Edit, settled
from keyvet._core.plans import Removed, Step
from keyvet._core.tasks import NO_JSON, Pairs, Program, Row
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.pairs.writer import OutputStyle, output_text
from keyvet._languages.python.runner import encoding


class PairsEditor:
    """An edit starts at the place of a pair. A new output spans that one pair.

    A removal has an empty span, since an empty output is one that a program can give.
    """

    def __init__(self, plan: PairsPlan) -> None:
        self._pairs = plan.pairs
        self._comparator = plan.comparator

    def new_values(self, turns: Mapping[Step, list[Finding]], atol: float) -> dict[Finding, list[Edit]]:
        """Each new output is in the form of the sound ones, and is one that the whole panel passes."""
        findings = [turn for of_one_case in turns.values() for turn in of_one_case]
        wrong = [turn for turn in findings if turn.diagnosis is Diagnosis.WRONG_VALUE]
        if not wrong:
            return {}
        comparator, outputs = self._comparator, self._pairs.outputs or []
        sound = [outputs[turn.case.number] for turn in findings if outputs and turn.diagnosis is Diagnosis.SOUND]
        style = OutputStyle(comparator, sound or outputs, comparator.may_be_wrapped and _is_wrapped(findings))
        mended = {}
        for turn in wrong:
            at, results = turn.case.number, [seen.readings[0].actual or b"" for seen in turn.seen]
            text = style.text(results, partial(comparator.accepts, at))
            if text is not None:
                mended[turn] = [Edit(at, at + 1, text, turn.diagnosis)]
        return mended

    def tolerances(
        self, turns: list[Finding], rewritten: list[Edit], panel: list[Program], atol: float
    ) -> dict[Finding, list[Edit]]:
        return {}  # the task's rules give the tolerance

    def with_leftovers(self, removed: Removed) -> Removed:
        return dict(removed)  # no pair serves another

    def all_edits(self, removed: Removed, values: list[Edit]) -> list[Edit]:
        return settled([*values, *(Edit(at, at, "", why) for at, why in removed.items())])

    def edited(self, edits: list[Edit]) -> Pairs:
        pairs, after = self._pairs, self._outputs_after(edits)
        inputs = [given for given, wanted in zip(pairs.inputs, after, strict=True) if wanted is not None]
        outputs = [wanted for wanted in after if wanted is not None]
        return Pairs(inputs, outputs if pairs.outputs else None, pairs.fn_name)

    def as_row(self, edits: list[Edit], is_proven: bool) -> Row:
        before, after = self._pairs.outputs, self._outputs_after(edits)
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

    def stale_texts(self, finding: Finding, edits: list[Edit]) -> list[str]:
        return []

    def _outputs_after(self, edits: list[Edit]) -> list[str | None]:
        """For each pair, the output to write, or None if it is removed."""
        outputs: list[str | None]
        if self._pairs.outputs:
            outputs = list(self._pairs.outputs)
        else:
            outputs = [_from_reference(self._pairs, expected) for expected in self._comparator.expected]
        for edit in edits:
            outputs[edit.start] = edit.new if edit.end > edit.start else None
        return outputs


def _is_wrapped(turns: list[Finding]) -> bool:
    """Every output is a list of one, but the function may just return such lists. The sound pairs tell best."""
    telling = [turn for turn in turns if turn.diagnosis is Diagnosis.SOUND and turn.seen] or turns
    readings = (reading for turn in telling for sighting in turn.seen for reading in sighting.readings)
    return any(_depth(reading.expected) > _depth(reading.actual) for reading in readings)


def _depth(data: bytes | None) -> int:
    depth = 0
    with suppress(ValueError):
        value = encoding.as_json(data or b"")
        while isinstance(value, list):
            depth, value = depth + 1, value[0] if value else None
    return depth


def _from_reference(pairs: Pairs, expected: bytes | None) -> str | None:
    if expected is None:
        return None
    text = output_text(pairs, expected)
    return NO_JSON if text is None else text
