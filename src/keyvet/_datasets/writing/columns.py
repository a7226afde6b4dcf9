"""Put a repaired suite back into the columns that it was read from, in the form that they had."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from keyvet._core import jsontext
from keyvet._core.tasks import NO_JSON, Pairs, Row
from keyvet._datasets.dataset import Origin
from keyvet._datasets.files import cells
from keyvet._datasets.layouts import fields
from keyvet._datasets.layouts.pairs import INPUT_OUTPUT, Shelf
from keyvet._datasets.layouts.stored import ADDED, IMPORTS, SETUP, Part
from keyvet._datasets.layouts.view import View
from keyvet._languages.python.parsing import defined_names, parse

# For each pair, the output to write, or None if the pair is removed.
Outputs = Sequence[str | None]


def with_test(origin: Origin, test: str, edits: list[Row]) -> Row:
    """The columns that change, with their new values."""
    row, parts = origin.row, origin.stored.parts
    if not edits:
        return {}
    if not parts:
        return {row.name("test"): test}
    edited, changes = _edited_parts(row, parts, edits), {}
    for field in dict.fromkeys(part.field for part in (*parts, *edited) if part.field != ADDED):
        before, after = ([part.text for part in each if part.field == field] for each in (parts, edited))
        if before != after:
            changes[row.name(field)] = "\n".join(after) if field == SETUP else cells.encoded_like(row.get(field), after)
    return changes


def with_outputs(origin: Origin, pairs: Pairs, outputs: Outputs | None) -> Row:
    """The columns that change, with their new values."""
    row, changes, start = origin.row, {}, 0
    if outputs is None:
        return {}
    for shelf in origin.stored.shelves:
        before = _shelved(row, shelf)
        end = start + len(before[shelf.inputs])
        old = pairs.outputs[start:end] if pairs.outputs else None
        after = before | _kept(before, shelf, old, outputs[start:end], pairs.fn_name)
        # Not by ==, which takes 1 for True and tells NaN from itself.
        if len(after[shelf.inputs]) < end - start or (shelf.outputs and (old or []) != list(outputs[start:end])):
            value = after if shelf.inputs else after[shelf.inputs]
            changes[row.name(shelf.field)] = cells.encoded_like(row.get(shelf.field), value)
        start = end
    return changes


def input_output(origin: Origin, pairs: Pairs, outputs: Outputs | None, changes: Row) -> Any:
    """The written suite as the field `input_output`: in the form that it came in, if it came in that field."""
    row = origin.row
    if origin.stored.shelves == INPUT_OUTPUT:
        return changes.get(row.name("input_output"), row.get("input_output"))
    decode = jsontext.loads if pairs.fn_name else str
    texts = pairs.outputs if outputs is None else outputs
    written: Row = {"inputs": [decode(x) for at, x in enumerate(pairs.inputs) if not texts or texts[at] is not None]}
    if texts is not None and not (pairs.fn_name and NO_JSON in texts):  # else the reference must give them again
        written["outputs"] = [decode(text) for text in texts if text is not None]
    return written | ({"fn_name": pairs.fn_name} if pairs.fn_name else {})


def _shelved(row: View, shelf: Shelf) -> Row:
    return fields.lists(row, *shelf) if shelf.inputs else {shelf.inputs: fields.items(row, shelf.field)}


def _kept(stored: Row, shelf: Shelf, old: list[str] | None, outputs: Outputs, fn_name: str | None) -> Row:
    def value(at: int, text: str) -> Any:
        original = stored[shelf.outputs][at] if old else None
        if old and old[at] == text:
            return original
        if fn_name:
            return jsontext.loads(text)
        return text.removesuffix("\n").split("\n") if isinstance(original, list) else text

    kept = [(at, text) for at, text in enumerate(outputs) if text is not None]
    inputs = {shelf.inputs: [stored[shelf.inputs][at] for at, _ in kept]}
    return inputs | ({shelf.outputs: [value(at, text) for at, text in kept]} if shelf.outputs else {})


def _edited_parts(row: View, parts: Sequence[Part], edits: list[Row]) -> list[Part]:
    starts = [0, *accumulate(len(part.text) + 1 for part in parts)]
    helpers = [edit for edit in edits if edit["start"] == edit["end"] and edit["start"] in starts and _defines(edit)]
    others = [edit for edit in edits if edit not in helpers]
    edited = []
    for part, start in zip(parts, starts, strict=False):
        text = _edited(f"{part.text}\n", start, others).removesuffix("\n")
        if text.strip() or text == part.text:
            edited.append(part._replace(text=text))
    for helper in helpers:
        edited = _with_helper(row, edited, helper)
    return edited


def _edited(text: str, start: int, edits: list[Row]) -> str:
    """An edit that spans several parts leaves its new text in the first."""
    pieces, at = [], 0
    for edit in edits:
        first, last = edit["start"] - start, edit["end"] - start
        if first < len(text) and (first >= 0 or last > 0):
            pieces += [text[at : max(first, 0)], edit["new"] if first >= 0 else ""]
            at = last
    return "".join([*pieces, text[at:]])


def _defines(edit: Row) -> list[str]:
    return defined_names(tree) if (tree := parse(edit["new"])) else []


def _with_helper(row: View, parts: list[Part], helper: Row) -> list[Part]:
    """A harness may run each item alone. So a helper goes with the setup or, with none, into each item that uses it."""
    source = helper["new"].strip("\r\n")
    if home := next((field for field in (SETUP, IMPORTS) if row.get(field) is not None), None):
        return [*parts, Part(home, source)]
    names = _defines(helper)
    return [p._replace(text=f"{source}\n{p.text}") if any(name in p.text for name in names) else p for p in parts]
