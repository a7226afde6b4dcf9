"""Input and output pairs, out of the fields in which the layouts keep them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from keyvet._core import jsontext
from keyvet._core.tasks import Pairs
from keyvet._datasets.files.rows import json_kind
from keyvet._datasets.layouts import fields
from keyvet._datasets.layouts.view import View


class Shelf(NamedTuple):
    """A field that holds pairs: an object with a list under each key or, with no keys, a list of calls' arguments."""

    field: str
    inputs: str = ""
    outputs: str = ""


INPUT_OUTPUT = (Shelf("input_output", "inputs", "outputs"),)
ARGUMENTS = (Shelf("base_input"), Shelf("plus_input"))
CONTEST_TESTS = tuple(Shelf(f"{group}_tests", "input", "output") for group in ("public", "private", "generated"))
STREAMS = (Shelf("test", "stdin", "stdout"),)


def read_arguments(row: View) -> Pairs:
    """The function's name is left empty, for the task's entry point to fill."""
    inputs = [text for shelf in ARGUMENTS for text in _calls(row, shelf.field, fields.items(row, shelf.field))]
    return Pairs(inputs, None, fn_name="")


def read_pairs(row: View, shelves: Sequence[Shelf]) -> Pairs:
    inputs: list[str] = []
    outputs: list[str] = []
    fn_name = None
    for field, input_key, output_key in shelves:
        stored = fields.lists(row, field, input_key, output_key)
        given, wanted = stored[input_key], stored.get(output_key)
        if (fn_name := stored.get("fn_name") or None) and not fields.is_name(fn_name):
            raise row.wrong(field, f"must have a Python name in 'fn_name', not {_json(row, field, fn_name):.60}")
        inputs += _calls(row, field, given) if fn_name else [_stream(row, field, value) for value in given]
        if wanted is None and given:
            if len(shelves) > 1:
                raise row.wrong(field, f"must have a list in {output_key!r}, not null")
            return Pairs(inputs, None, fn_name)
        outputs += [(_json if fn_name else _stream)(row, field, value) for value in wanted or ()]
    return Pairs(inputs, outputs, fn_name)


def _calls(row: View, field: str, inputs: list[Any]) -> list[str]:
    for number, arguments in enumerate(inputs, 1):
        if not isinstance(arguments, list | tuple):
            raise row.wrong(field, f"must give each call a list of arguments; input {number} is {json_kind(arguments)}")
    return [_json(row, field, arguments) for arguments in inputs]


def _json(row: View, field: str, value: object) -> str:
    try:
        text = jsontext.dumps(value)
    except TypeError as error:
        raise row.wrong(field, f"holds a value that JSON has no form for ({error})") from None
    # A lone surrogate can only travel escaped.
    return text if text.isascii() or text.isprintable() else jsontext.dumps(value, ensure_ascii=True)


def _stream(row: View, field: str, value: object) -> str:
    """A list is a list of lines."""
    if isinstance(value, list):
        return "".join(_line(row, field, line).removesuffix("\n") + "\n" for line in value)
    return _line(row, field, value)


def _line(row: View, field: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise row.wrong(field, f"has no 'fn_name', so it must hold text or lists of lines, not {json_kind(value)}")
    return jsontext.dumps(value)
