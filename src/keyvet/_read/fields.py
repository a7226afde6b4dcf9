"""Take one checked field from a row. A field that is null counts as absent."""

import keyword
import math
import textwrap

from keyvet._read.python import parse_strictly
from keyvet._read.records import Id, Label, Row
from keyvet._read.rows import BadRow, json_kind


def wrong(field: str, problem: str) -> BadRow:
    return BadRow(f"field {field!r} {problem}")


def missing(row: Row, *fields: str) -> BadRow:
    present = ", ".join(repr(name)[:40] for name, value in list(row.items())[:12] if value is not None)
    return BadRow(f"field {' or '.join(map(repr, fields))} is missing (the row has {present or 'no fields'})")


def text(row: Row, field: str) -> str | None:
    value = row.get(field)
    if value is not None and not isinstance(value, str):
        raise wrong(field, f"must be text, not {json_kind(value)}")
    return value


def identifier(row: Row, field: str) -> Id | None:
    value = row.get(field)
    if value is not None and (isinstance(value, bool) or not isinstance(value, str | int)):
        raise wrong(field, f"must be text or a whole number, not {json_kind(value)}")
    if value == "":
        raise wrong(field, "is empty")
    return value


def task_id(row: Row) -> Id:
    value = identifier(row, "task_id")
    if value is None:
        raise missing(row, "task_id")
    return value


def label(row: Row) -> Label | None:
    value = text(row, "label")
    try:
        return Label(value.strip().lower()) if value else None
    except ValueError:
        raise wrong("label", f"must be 'correct' or 'wrong', not {value!r:.60}") from None


def entry_point(row: Row) -> str | None:
    name = (text(row, "entry_point") or "").strip()
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise wrong("entry_point", f"must be a Python name, not {name!r:.60}")
    return name or None


def atol(row: Row) -> float:
    value = row.get("atol")
    if value is None:
        return 0.0
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e308 or math.isnan(value):
        raise wrong("atol", f"must be a number that is not negative, not {value!r:.60}")
    return float(value)


def contract(row: Row) -> str:
    lines = textwrap.dedent(text(row, "contract") or "").strip("\n")
    try:
        parse_strictly(lines)
    except SyntaxError as error:
        raise wrong("contract", f"does not parse: {error.msg} in its line {error.lineno or 1}") from None
    return lines
