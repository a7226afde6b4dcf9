"""Take a suite out of a row, and remember where in the row it was, so that a repair can be put back there.

A suite is stored as source, as a list of assertions with their setup, or as `pairs` in one field or several. The field
`test` may hold any of these, so its value says which it is.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from keyvet._core import bigint_json
from keyvet._core.tasks import FileCases, Pairs
from keyvet._datasets.files.rows import BadRow
from keyvet._datasets.layouts import shapes
from keyvet._datasets.layouts.layout import Layout
from keyvet._datasets.layouts.pairs import Arguments, Columns, Lists, PairsField, PairsForm, Records, read_pairs
from keyvet._datasets.rows import fields
from keyvet._datasets.rows.view import RowView
from keyvet._languages.python.parsing import top_level
from keyvet._languages.python.suites.preloaded import imports_for

SETUP = "test_setup_code"
IMPORTS = "test_imports"
# The field of a part that keyvet adds, and does not write back.
ADDED = ""
ARGUMENTS = ("base_input", "plus_input")
CONTEST_TESTS = ("public_tests", "private_tests", "generated_tests")
_SUITE_FIELDS = ("test", "input_output", "test_list", "test_cases", "inputs", *ARGUMENTS, *CONTEST_TESTS)
# The values of `ability` and `data_source` by which verl's data sets mark code.
_CODE_MARKS = ("code", "coding", "apps", "codecontests", "codeforces", "taco")
# The columns of a test in open-r1's folder `generated_tests`, other than its number, and the form of its problem's id.
_GENERATED_TEST = frozenset({"problem_id", "input", "output"})
_CODEFORCES_ID = re.compile(r"\d+/\w+")


class SuitePart(NamedTuple):
    """One item of a list of assertions or imports, or all of the setup. In the suite each ends in a line break."""

    field: str
    text: str


@dataclass(frozen=True)
class StoredSuite:
    """A suite, and where it came from. With no `list_field` and no `form`, it is the text of `test`."""

    test: str = ""
    pairs: Pairs | None = None
    form: PairsForm | None = None
    # The field that lists its assertions, and all the parts of its source.
    list_field: str = ""
    parts: tuple[SuitePart, ...] = ()
    # Whether its source is stored as a JSON string, quotes and all.
    is_quoted: bool = False
    # The tests of a package, which the field `test_files` lists.
    files: FileCases | None = None
    # The fields that have an item for each case, and one that refers to cases by their positions.
    beside: tuple[str, ...] = ()
    positions: str = ""


def stored_suite(row: RowView, layout: Layout) -> StoredSuite | None:
    """The row's suite, or None if it has no field for one."""
    field = _suite_field(row, layout)
    if field is None:
        return None
    stored = _from_field(row, layout, field)
    return replace(stored, beside=stored.beside or layout.beside_cases, positions=layout.case_positions)


def is_about_code(row: RowView, layout: Layout) -> bool:
    """Whether a row is a task for a program. A trainer's data may mix those with mathematics and the like."""
    if not layout.key or _is_marked_as_code(row) or any(map(row.is_unread, _SUITE_FIELDS)):
        return True
    return _suite_field(row, layout) is not None


def refuse_generated_test(row: RowView) -> None:
    """Raise `BadRow` for one of the tests that open-r1's Codeforces keeps in files of their own, one to a row."""
    columns = row.row.keys()
    has_its_columns = columns >= _GENERATED_TEST and len(columns) <= len(_GENERATED_TEST) + 1
    if has_its_columns and _CODEFORCES_ID.fullmatch(str(row.row["problem_id"])) and _suite_is_absent(row):
        raise BadRow(
            "it is a single test of open-r1's Codeforces, and files of those are not read. Give only the problems' "
            "files; to use these tests too, list each problem's as {input, output} in its column 'generated_tests'"
        )


def _suite_is_absent(row: RowView) -> bool:
    return all(row.column(field) is None for field in _SUITE_FIELDS)


def member_of_key(row: RowView, layout: Layout, name: str) -> str:
    """A text that stands beside the suite in the row's key, or nothing."""
    key = row.get(layout.key)
    if isinstance(key, str) and not (shapes.OBJECT_START.match(key) and name in key):
        return ""
    return fields.text(row, f"{layout.key}.{name}") or ""


def _from_field(row: RowView, layout: Layout, field: str) -> StoredSuite:
    if field in ("test", "test_cases"):
        return _from_any_shape(row, layout, field)
    if field == "test_list":
        return _from_assertions(row, field)
    if field == "input_output":
        return _from_pairs(row, layout, [_shape_of(row, field, Lists(field))])
    if field == "inputs":
        if any(map(_is_assertion, fields.items(row, field))) and not any(fields.items(row, "outputs")):
            return _from_assertions(row, field)
        return _from_pairs(row, layout, [Columns()])
    if field in ARGUMENTS:
        return _from_pairs(row, layout, list(map(Arguments, ARGUMENTS)))
    # A row may give only the number of its generated tests.
    names = [name for name in CONTEST_TESTS if row.get(name) is not None and not _is_count(row.get(name))]
    return _from_pairs(row, layout, [_shape_of(row, name, Lists(name, "input", "output")) for name in names])


def joined(parts: Sequence[SuitePart]) -> str:
    return "".join(f"{part.text}\n" for part in parts)


def _suite_field(row: RowView, layout: Layout) -> str | None:
    """The field to take the suite from: the one that the user chose, else the first that holds anything."""
    if layout.key and not row.is_unread("test") and row.chosen.keys().isdisjoint(_SUITE_FIELDS):
        _point_at_key(row, layout.key)
    order = ["test", "input_output", "test_list", *CONTEST_TESTS]
    order += [field for field in ("test_cases", "inputs") if layout.reads(row, field)]
    if not row.get("input_output"):
        order = [*ARGUMENTS, *order]
    present = [field for field in order if row.get(field) is not None]
    if "generated_tests" in present and _is_count(row.get("generated_tests")):
        present.remove("generated_tests")
    return min(present, key=lambda field: (field not in row.chosen, _is_blank(row.get(field))), default=None)


def _point_at_key(row: RowView, key: str) -> None:
    """Take the suite from the key that a trainer pays by, though the row may have kept older columns as well."""
    column = row.column(key)
    has_other_suite = any(row.get(field) for field in ("test", "input_output", "test_list"))
    if column and (shapes.holds_tests(row.get(key)) or (_is_marked_as_code(row) and not has_other_suite)):
        row.point("test", column)


def _is_marked_as_code(row: RowView) -> bool:
    return any(str(row.get(field)).strip().lower() in _CODE_MARKS for field in ("ability", "data_source"))


def _is_assertion(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("assert ")


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and value.strip().removesuffix(".0").isdecimal())


def _is_blank(value: object) -> bool:
    if isinstance(value, dict):  # a table may fill in an object that a row lacks, with null for each of its members
        return not any(value.values())
    return not value


def _shape_of(row: RowView, field: str, as_object: Lists) -> PairsField:
    return Records(field) if isinstance(row.structure(field), list) else as_object


def _from_any_shape(row: RowView, layout: Layout, field: str) -> StoredSuite:
    value = row.get(field)
    if isinstance(value, str):
        if field == "test" and not (shapes.is_structure(value) or shapes.is_list_of_texts(value)):
            return _from_source(value)
        try:
            value = row.structure(field)
        except BadRow:
            if field != "test" or len(top_level(value)) < 2:
                raise
            return _from_source(value)
    if isinstance(value, dict) and shapes.holds_tests(value):
        return _from_object(row, layout, field, value)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return _from_pairs(row, layout, [Records(field)])
    if isinstance(value, list) or field != "test":
        return _from_assertions(row, field)
    if isinstance(value, dict) and not _is_blank(value):
        raise row.wrong(field, f"must be text, a list, or an object with one of {', '.join(shapes.SUITE_MEMBERS)}")
    return StoredSuite("" if isinstance(value, dict) else fields.text(row, field) or "")


def _from_object(row: RowView, layout: Layout, field: str, value: dict[str, object]) -> StoredSuite:
    """The suite in an object. verl pads the lists of the kind of test that is not in use."""
    inner = [member for member in shapes.INNER_SUITES if isinstance(value.get(member), str | list | dict)]
    in_use = [member for member in inner if _holds_any(value[member])]
    if in_use and (len(in_use) > 1 or _holds_any(value.get("inputs")) or _holds_any(value.get("outputs"))):
        # A judge would hold the program to both, so one alone could pay a wrong program.
        other = repr(in_use[1]) if in_use[1:] else "'inputs' and 'outputs'"
        raise row.wrong(field, f"may hold {in_use[0]!r}, or {other}, but not both")
    if not in_use and (_holds_any(value.get("inputs")) or not (inner or "stdin" in value)):
        return _from_pairs(row, layout, [Lists(field)])
    if not inner:
        return _from_pairs(row, layout, [Lists(field, "stdin", "stdout")])
    column, member = row.name(field), (in_use or inner)[0]
    row.point(field, f"{column}.{member}")
    padding = tuple(f"{column}.{name}" for name in ("inputs", "outputs") if name in value)
    return replace(_from_any_shape(row, layout, field), beside=padding)


def _holds_any(value: object) -> bool:
    """Whether a member holds more than padding. A table has NaN for what a row lacks."""
    if isinstance(value, list):
        return any(map(_holds_any, value))
    return bool(value) and value == value


def _from_source(text: str) -> StoredSuite:
    if text.startswith('"') and text.rstrip().endswith('"'):
        with suppress(ValueError):
            return StoredSuite(bigint_json.loads(text), is_quoted=True)
    return StoredSuite(text)


def _from_assertions(row: RowView, field: str) -> StoredSuite:
    setup = fields.text(row, SETUP)
    parts = [SuitePart(IMPORTS, line) for line in fields.texts(row, IMPORTS)]
    if setup:
        parts.append(SuitePart(SETUP, setup))
    parts += [SuitePart(field, line) for line in fields.texts(row, field)]
    # These tests were run below the program's text, where its imports served them too.
    parts = [SuitePart(ADDED, line) for line in imports_for(joined(parts))] + parts
    return StoredSuite(joined(parts), list_field=field, parts=tuple(parts))


def _from_pairs(row: RowView, layout: Layout, pairs_fields: Sequence[PairsField]) -> StoredSuite:
    pairs, form = read_pairs(row, layout, pairs_fields)
    return StoredSuite(pairs=pairs, form=form)
