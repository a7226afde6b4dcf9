"""Put a repaired suite back into the columns that it was read from, in the form that they had."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from keyvet._core import bigint_json
from keyvet._core.tasks import NO_JSON, Pairs, Row
from keyvet._datasets.dataset import SuiteOrigin
from keyvet._datasets.layouts.suites import ADDED, IMPORTS, INPUT_OUTPUT, SETUP, PairsField, SuitePart
from keyvet._datasets.rows import cells, fields
from keyvet._datasets.rows.view import RowView
from keyvet._languages.python.parsing import defined_names, parse

# For each pair, the output to write, or None if the pair is removed.
Outputs = Sequence[str | None]


def with_test(origin: SuiteOrigin, test: str, edits: list[Row]) -> Row:
    """The columns that change, with their new values, when `edits` turn a suite's source into `test`."""
    row = origin.row
    parts = origin.stored.parts
    if not edits:
        return {}
    if not parts:
        return {row.name("test"): test}
    edited = _edit_parts(row, parts, edits)
    changes = {}
    for field in dict.fromkeys(part.field for part in (*parts, *edited)):
        before = [part.text for part in parts if part.field == field]
        after = [part.text for part in edited if part.field == field]
        if field == ADDED or before == after:
            continue
        if field == SETUP:
            changes[row.name(field)] = "\n".join(after)
        else:
            changes[row.name(field)] = cells.encode_like(row.get(field), after)
    return changes


def with_outputs(origin: SuiteOrigin, pairs: Pairs, outputs: Outputs | None) -> Row:
    """The columns that change, with their new values, when a suite's pairs get these outputs."""
    if outputs is None:
        return {}
    row = origin.row
    changes = {}
    start = 0
    for field in origin.stored.pairs_fields:
        before = _stored_lists(row, field)
        end = start + len(before[field.inputs])
        old = (pairs.outputs or [])[start:end]
        new = list(outputs[start:end])
        start = end
        # The texts are compared, since == on values takes 1 for True and tells NaN from itself.
        if None in new or (field.outputs and old != new):
            after = before | _new_lists(before, field, old, new, pairs.fn_name)
            value = after if field.inputs else after[field.inputs]
            changes[row.name(field.name)] = cells.encode_like(row.get(field.name), value)
    return changes


def input_output(origin: SuiteOrigin, pairs: Pairs, outputs: Outputs | None, changes: Row) -> Any:
    """The written suite as the field `input_output`: in the form that it came in, if it came in that field."""
    row = origin.row
    if origin.stored.pairs_fields == INPUT_OUTPUT:
        return changes.get(row.name("input_output"), row.get("input_output"))
    decode = bigint_json.loads if pairs.fn_name else str
    texts = pairs.outputs if outputs is None else outputs
    inputs = [text for at, text in enumerate(pairs.inputs) if not texts or texts[at] is not None]
    written: Row = {"inputs": [decode(text) for text in inputs]}
    if texts is not None and not (pairs.fn_name and NO_JSON in texts):  # else the reference must give them again
        written["outputs"] = [decode(text) for text in texts if text is not None]
    if pairs.fn_name:
        written["fn_name"] = pairs.fn_name
    return written


def _stored_lists(row: RowView, field: PairsField) -> Row:
    """The field's lists by their keys. A field that is itself a list of inputs has it under the empty key."""
    if field.inputs:
        return fields.lists(row, field.name, field.inputs, field.outputs)
    return {field.inputs: fields.items(row, field.name)}


def _new_lists(stored: Row, field: PairsField, old: list[str], new: Outputs, fn_name: str | None) -> Row:
    """The field's lists without the removed pairs, and with each new output in the form of the old one."""

    def output_at(at: int, text: str) -> Any:
        original = stored[field.outputs][at] if old else None
        if old and old[at] == text:
            return original
        if fn_name:
            return bigint_json.loads(text)
        if isinstance(original, list):
            return text.removesuffix("\n").split("\n")
        return text

    kept = {at: text for at, text in enumerate(new) if text is not None}
    lists = {field.inputs: [stored[field.inputs][at] for at in kept]}
    if field.outputs:
        lists[field.outputs] = [output_at(at, text) for at, text in kept.items()]
    return lists


def _edit_parts(row: RowView, parts: Sequence[SuitePart], edits: list[Row]) -> list[SuitePart]:
    """Apply edits, whose offsets are in the joined source, to the parts. A part that is left blank is dropped."""
    starts = [0, *accumulate(len(part.text) + 1 for part in parts)]
    insertions = [edit for edit in edits if edit["start"] == edit["end"] and edit["start"] in starts]
    helpers = [edit for edit in insertions if _names_defined_by(edit)]
    others = [edit for edit in edits if edit not in helpers]
    edited = []
    for part, start in zip(parts, starts, strict=False):
        text = _edit_part(f"{part.text}\n", start, others).removesuffix("\n")
        if text.strip() or text == part.text:
            edited.append(part._replace(text=text))
    for helper in helpers:
        edited = _with_helper(row, edited, helper)
    return edited


def _edit_part(text: str, start: int, edits: list[Row]) -> str:
    """Edit the part that begins at `start`. An edit that spans several parts leaves its new text in the first."""
    pieces = []
    at = 0
    for edit in edits:
        first = edit["start"] - start
        last = edit["end"] - start
        if 0 <= first < len(text):
            pieces += [text[at:first], edit["new"]]
            at = last
        elif first < 0 < last:
            at = last
    return "".join([*pieces, text[at:]])


def _names_defined_by(edit: Row) -> list[str]:
    tree = parse(edit["new"])
    return defined_names(tree) if tree else []


def _with_helper(row: RowView, parts: list[SuitePart], helper: Row) -> list[SuitePart]:
    """Add a helper to the setup or, if the row has none, to each item that uses it. A harness may run each alone."""
    source = helper["new"].strip("\r\n")
    for field in (SETUP, IMPORTS):
        if row.get(field) is not None:
            return [*parts, SuitePart(field, source)]
    names = _names_defined_by(helper)
    edited = []
    for part in parts:
        if any(name in part.text for name in names):
            part = part._replace(text=f"{source}\n{part.text}")
        edited.append(part)
    return edited
