"""Repair a suite of pairs. An edit's span is the place of a pair, and its new text is the output to write."""

from contextlib import suppress

from keyvet._cases import answers
from keyvet._cases.source import Edit
from keyvet._judge.diagnosis import Diagnosis, Finding
from keyvet._read.files import jsontext
from keyvet._read.records import Pairs


def output_text(pairs: Pairs, data: bytes, is_wrapped: bool = False) -> str | None:
    """An encoded result as the suite would hold it, if it can."""
    try:
        value = answers.as_json(data)
    except ValueError:
        return None
    if pairs.fn_name is None:
        return str(value)
    return jsontext.dumps([value] if is_wrapped else value)


def new_outputs(pairs: Pairs, turns: list[Finding], may_be_wrapped: bool) -> dict[Finding, list[Edit]]:
    mended = {}
    is_wrapped = may_be_wrapped and _is_wrapped(turns)
    for turn in (turn for turn in turns if turn.diagnosis is Diagnosis.WRONG_VALUE):
        text = output_text(pairs, turn.seen[0].readings[0].actual or b"", is_wrapped)
        if text is not None:
            mended[turn] = [Edit(turn.case.number, turn.case.number + 1, text, turn.diagnosis)]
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
    outputs: list[str | None] = [*pairs.outputs] if pairs.outputs else [output_text(pairs, e or b"") for e in expected]
    for edit in edits:
        outputs[edit.start] = edit.new if is_new_output(edit) else None
    return outputs


def is_new_output(edit: Edit) -> bool:
    return edit.reason == Diagnosis.WRONG_VALUE and edit.end > edit.start


def removal_of(at: int, reason: str) -> Edit:
    """Its span is empty, since an empty output is one that a program can give."""
    return Edit(at, at, "", reason)


def pairs_with(pairs: Pairs, outputs: list[str | None]) -> Pairs:
    kept = [(given, wanted) for given, wanted in zip(pairs.inputs, outputs, strict=True) if wanted is not None]
    return Pairs([given for given, _ in kept], [wanted for _, wanted in kept] if pairs.outputs else None, pairs.fn_name)
