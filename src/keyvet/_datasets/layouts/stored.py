"""A row's suite, and where in the row it is stored, so that a repair can be put back there."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from keyvet._core.tasks import Pairs
from keyvet._datasets.files import cells
from keyvet._datasets.layouts import fields
from keyvet._datasets.layouts.layouts import ACECODE, Layout
from keyvet._datasets.layouts.pairs import (
    ARGUMENTS,
    CONTEST_TESTS,
    INPUT_OUTPUT,
    STREAMS,
    Shelf,
    read_arguments,
    read_pairs,
)
from keyvet._datasets.layouts.view import View
from keyvet._languages.python.suites.preloaded import imports_for

SETUP, IMPORTS = "test_setup_code", "test_imports"
# The field of a part that keyvet adds, and does not write back.
ADDED = ""

_STREAMS_START = re.compile(r"""\s*\{\s*['"]std(in|out)['"]\s*:""")
_LIST_START = re.compile(r"""\s*\[\s*['"]""")


class Part(NamedTuple):
    """One item of a field, or all of `SETUP`. In the joined test each is followed by a line break."""

    field: str
    text: str


@dataclass(frozen=True)
class Stored:
    """With neither `parts` nor `shelves`, the suite is the text of the field `test`."""

    test: str = ""
    pairs: Pairs | None = None
    parts: tuple[Part, ...] = ()
    shelves: tuple[Shelf, ...] = ()


def stored_suite(row: View, layout: Layout) -> Stored | None:
    """Of several, the one that the user chose with --field; else the first that holds anything."""
    order = ["test", "input_output", "test_list", *(shelf.field for shelf in CONTEST_TESTS)]
    if layout is ACECODE or "test_cases" in row.chosen:
        order.append("test_cases")
    if not row.get("input_output"):
        order[:0] = [shelf.field for shelf in ARGUMENTS]
    present = [field for field in order if row.get(field) is not None]
    field = min(present, key=lambda field: (field not in row.chosen, _is_blank(row.get(field))), default=None)
    if field is None:
        return None
    if field == "test":
        return _from_test(row)
    if field in ("test_list", "test_cases"):
        return _from_asserts(row, field)
    shelves = next(each for each in (INPUT_OUTPUT, ARGUMENTS, CONTEST_TESTS) if field in (s.field for s in each))
    return Stored(pairs=read_arguments(row) if shelves is ARGUMENTS else read_pairs(row, shelves), shelves=shelves)


def _is_blank(value: object) -> bool:
    """A table may fill in an object that a row lacks, with null for each of its members."""
    return not (any(value.values()) if isinstance(value, dict) else value)


def _from_test(row: View) -> Stored:
    value = row.get("test")
    if isinstance(value, list) or (isinstance(value, str) and _is_list_of_asserts(value)):
        return _from_asserts(row, "test")
    if (isinstance(value, dict) and "stdin" in value) or (isinstance(value, str) and _STREAMS_START.match(value)):
        return Stored(pairs=read_pairs(row, STREAMS), shelves=STREAMS)
    return Stored(fields.text(row, "test") or "")


def _is_list_of_asserts(text: str) -> bool:
    """A model's suite may look like a list and be none, which is a finding and no error."""
    try:
        return bool(_LIST_START.match(text)) and all(isinstance(item, str) for item in cells.decoded(text))
    except ValueError:
        return False


def _from_asserts(row: View, field: str) -> Stored:
    setup = fields.text(row, SETUP)
    parts = (
        *(Part(IMPORTS, line) for line in fields.texts(row, IMPORTS)),
        *([Part(SETUP, setup)] if setup else []),
        *(Part(field, line) for line in fields.texts(row, field)),
    )
    # These tests were run below the program's text, where its imports served them too.
    parts = (*(Part(ADDED, line) for line in imports_for(_joined(parts))), *parts)
    return Stored(_joined(parts), parts=parts)


def _joined(parts: tuple[Part, ...]) -> str:
    return "".join(f"{part.text}\n" for part in parts)
