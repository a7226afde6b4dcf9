"""Repair a suite of pairs. An edit's span is the place of a pair, and its new text is the output to write."""

from contextlib import suppress
from functools import partial

from keyvet._audit.diagnosis import Finding
from keyvet._audit.key_style import KeyStyle, output_text
from keyvet._core.diagnoses import Diagnosis
from keyvet._core.edits import Edit
from keyvet._core.tasks import NO_JSON, Pairs
from keyvet._execution.comparator import OutputComparator
from keyvet._languages.pairs import answers


def new_outputs(pairing: OutputComparator, turns: list[Finding]) -> dict[Finding, list[Edit]]:
    """For each pair with a wrong value, an output in the form of the sound ones that the whole panel passes."""
    wrong = [turn for turn in turns if turn.diagnosis is Diagnosis.WRONG_VALUE]
    if not wrong:
        return {}
    outputs = pairing.suite.outputs or []
    sound = [outputs[turn.case.number] for turn in turns if outputs and turn.diagnosis is Diagnosis.SOUND]
    style = KeyStyle(pairing, sound or outputs, pairing.may_be_wrapped and _is_wrapped(turns))
    mended = {}
    for turn in wrong:
        at, results = turn.case.number, [sighting.readings[0].actual or b"" for sighting in turn.seen]
        if (text := style.text(results, partial(pairing.accepts, at))) is not None:
            mended[turn] = [Edit(at, at + 1, text, turn.diagnosis)]
    return mended


def _is_wrapped(turns: list[Finding]) -> bool:
    """Every output is a list of one, but the function may just return such lists. The sound pairs tell best."""
    telling = [turn for turn in turns if turn.diagnosis is Diagnosis.SOUND and turn.seen] or turns
    readings = (reading for turn in telling for sighting in turn.seen for reading in sighting.readings)
    return any(_depth(reading.expected) > _depth(reading.actual) for reading in readings)


def _depth(data: bytes | None) -> int:
    depth = 0
    with suppress(ValueError):
        value = answers.as_json(data or b"")
        while isinstance(value, list):
            depth, value = depth + 1, value[0] if value else None
    return depth


def outputs_after(pairs: Pairs, expected: list[bytes | None], edits: list[Edit]) -> list[str | None]:
    """For each pair, the output to write, or None if it is removed."""
    outputs: list[str | None] = [*pairs.outputs] if pairs.outputs else [_from_reference(pairs, e) for e in expected]
    for edit in edits:
        outputs[edit.start] = edit.new if is_new_output(edit) else None
    return outputs


def _from_reference(pairs: Pairs, expected: bytes | None) -> str | None:
    if expected is None:
        return None
    text = output_text(pairs, expected)
    return NO_JSON if text is None else text


def is_new_output(edit: Edit) -> bool:
    return edit.reason == Diagnosis.WRONG_VALUE and edit.end > edit.start


def removal_of(at: int, reason: str) -> Edit:
    """Its span is empty, since an empty output is one that a program can give."""
    return Edit(at, at, "", reason)


def pairs_with(pairs: Pairs, outputs: list[str | None]) -> Pairs:
    kept = [(given, wanted) for given, wanted in zip(pairs.inputs, outputs, strict=True) if wanted is not None]
    return Pairs([given for given, _ in kept], [wanted for _, wanted in kept] if pairs.outputs else None, pairs.fn_name)
