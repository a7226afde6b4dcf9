"""Take a suite out of a row, and remember where in the row it was, so that a repair can be put back there.

A suite is stored in one of three shapes: as source in `test`, as a list of assertions with their setup, or as pairs of
inputs and outputs in one field or several.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from keyvet._core import bigint_json
from keyvet._core.tasks import FileCases, Pairs
from keyvet._datasets.files.rows import json_kind
from keyvet._datasets.layouts.public import Layout
from keyvet._datasets.rows import cells, fields
from keyvet._datasets.rows.view import RowView
from keyvet._languages.python.suites.preloaded import imports_for

SETUP = "test_setup_code"
IMPORTS = "test_imports"
# The field of a part that keyvet adds, and does not write back.
ADDED = ""

_STREAMS_START = re.compile(r"""\s*\{\s*['"]std(in|out)['"]\s*:""")
_LIST_START = re.compile(r"""\s*\[\s*['"]""")


class SuitePart(NamedTuple):
    """One item of a list of assertions or imports, or all of the setup. In the suite each ends in a line break."""

    field: str
    text: str


class PairsField(NamedTuple):
    """A field that holds pairs: an object with a list under each key or, with no keys, a list of calls' arguments."""

    name: str
    inputs: str = ""
    outputs: str = ""


INPUT_OUTPUT = (PairsField("input_output", "inputs", "outputs"),)
ARGUMENTS = (PairsField("base_input"), PairsField("plus_input"))
CONTEST_TESTS = (
    PairsField("public_tests", "input", "output"),
    PairsField("private_tests", "input", "output"),
    PairsField("generated_tests", "input", "output"),
)
STREAMS = (PairsField("test", "stdin", "stdout"),)


@dataclass(frozen=True)
class StoredSuite:
    """A suite, and the fields that it came from. With neither `parts` nor `pairs_fields`, it is the text of `test`."""

    test: str = ""
    pairs: Pairs | None = None
    parts: tuple[SuitePart, ...] = ()
    pairs_fields: tuple[PairsField, ...] = ()
    # The tests of a package, which the field `test_files` lists.
    files: FileCases | None = None


def stored_suite(row: RowView, layout: Layout) -> StoredSuite | None:
    """The row's suite, or None if it has no field for one."""
    field = _suite_field(row, layout)
    if field is None:
        return None
    if field == "test":
        return _from_test(row)
    if field in ("test_list", "test_cases"):
        return _from_assertions(row, field)
    if field == "input_output":
        return _from_pairs(row, INPUT_OUTPUT)
    if field in _names(CONTEST_TESTS):
        return _from_pairs(row, CONTEST_TESTS)
    return _from_arguments(row)


def _suite_field(row: RowView, layout: Layout) -> str | None:
    """The field to take the suite from: the one that the user chose, else the first that holds anything."""
    order = ["test", "input_output", "test_list", *_names(CONTEST_TESTS)]
    if layout.reads(row, "test_cases"):
        order.append("test_cases")
    if not row.get("input_output"):
        order = [*_names(ARGUMENTS), *order]
    present = [field for field in order if row.get(field) is not None]
    return min(present, key=lambda field: (field not in row.chosen, _is_blank(row.get(field))), default=None)


def _names(pairs_fields: Sequence[PairsField]) -> list[str]:
    return [field.name for field in pairs_fields]


def _is_blank(value: object) -> bool:
    if isinstance(value, dict):  # a table may fill in an object that a row lacks, with null for each of its members
        return not any(value.values())
    return not value


def _from_test(row: RowView) -> StoredSuite:
    """The suite in the field `test`, which may have any of the three shapes."""
    value = row.get("test")
    if isinstance(value, list) or (isinstance(value, str) and _is_list_of_assertions(value)):
        return _from_assertions(row, "test")
    if (isinstance(value, dict) and "stdin" in value) or (isinstance(value, str) and _STREAMS_START.match(value)):
        return _from_pairs(row, STREAMS)
    return StoredSuite(fields.text(row, "test") or "")


def _is_list_of_assertions(text: str) -> bool:
    if not _LIST_START.match(text):
        return False
    try:
        return all(isinstance(item, str) for item in cells.decode(text))
    except ValueError:  # a model's suite may look like a list and be none, which is a finding and no error
        return False


def _from_assertions(row: RowView, field: str) -> StoredSuite:
    setup = fields.text(row, SETUP)
    parts = [SuitePart(IMPORTS, line) for line in fields.texts(row, IMPORTS)]
    if setup:
        parts.append(SuitePart(SETUP, setup))
    parts += [SuitePart(field, line) for line in fields.texts(row, field)]
    # These tests were run below the program's text, where its imports served them too.
    parts = [SuitePart(ADDED, line) for line in imports_for(_join(parts))] + parts
    return StoredSuite(_join(parts), parts=tuple(parts))


def _join(parts: Sequence[SuitePart]) -> str:
    return "".join(f"{part.text}\n" for part in parts)


def _from_arguments(row: RowView) -> StoredSuite:
    """Calls with no expected results. The function's name is left empty, for the task's entry point to fill."""
    inputs = []
    for field in _names(ARGUMENTS):
        inputs += _calls_as_json(row, field, fields.items(row, field))
    return StoredSuite(pairs=Pairs(inputs, None, fn_name=""), pairs_fields=ARGUMENTS)


def _from_pairs(row: RowView, pairs_fields: tuple[PairsField, ...]) -> StoredSuite:
    inputs: list[str] = []
    outputs: list[str] = []
    fn_name = None
    for field, input_key, output_key in pairs_fields:
        stored = fields.lists(row, field, input_key, output_key)
        given = stored[input_key]
        expected = stored.get(output_key)
        fn_name = stored.get("fn_name") or None
        if not fn_name:
            inputs += [_as_stream(row, field, value) for value in given]
        elif fields.is_name(fn_name):
            inputs += _calls_as_json(row, field, given)
        else:
            raise row.wrong(field, f"must have a Python name in 'fn_name', not {_as_json(row, field, fn_name):.60}")
        if expected is None and given:
            if len(pairs_fields) > 1:
                raise row.wrong(field, f"must have a list in {output_key!r}, not null")
            return StoredSuite(pairs=Pairs(inputs, None, fn_name), pairs_fields=pairs_fields)
        as_text = _as_json if fn_name else _as_stream
        outputs += [as_text(row, field, value) for value in expected or ()]
    return StoredSuite(pairs=Pairs(inputs, outputs, fn_name), pairs_fields=pairs_fields)


def _calls_as_json(row: RowView, field: str, inputs: list[Any]) -> list[str]:
    for number, arguments in enumerate(inputs, 1):
        if not isinstance(arguments, list | tuple):
            raise row.wrong(field, f"must give each call a list of arguments; input {number} is {json_kind(arguments)}")
    return [_as_json(row, field, arguments) for arguments in inputs]


def _as_json(row: RowView, field: str, value: object) -> str:
    try:
        text = bigint_json.dumps(value)
    except TypeError as error:
        raise row.wrong(field, f"holds a value that JSON has no form for ({error})") from None
    if text.isascii() or text.isprintable():
        return text
    return bigint_json.dumps(value, ensure_ascii=True)  # a lone surrogate can only travel escaped


def _as_stream(row: RowView, field: str, value: object) -> str:
    """The text of a standard input or output, which may be stored as a list of lines."""
    if isinstance(value, list):
        return "".join(_as_line(row, field, line).removesuffix("\n") + "\n" for line in value)
    return _as_line(row, field, value)


def _as_line(row: RowView, field: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise row.wrong(field, f"has no 'fn_name', so it must hold text or lists of lines, not {json_kind(value)}")
    return bigint_json.dumps(value)
