"""Rows out of JSON Lines, a JSON array, or a JSON object that is keyed by id."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import IO, Any, TextIO

from keyvet._core import jsontext
from keyvet._core.errors import InputError
from keyvet._core.jsontext import Member
from keyvet._core.tasks import Row
from keyvet._datasets.files import bounds, long_rows
from keyvet._datasets.files.rows import BadRow, Document, Line, fault_in_text, json_kind
from keyvet._datasets.files.unpacking import start_of

_FIRST_LINE = re.compile(rb"\s*([^\r\n]*)\s*")
_LINE_ENDS = ("\n", "\r")
_FIRST_READ_BYTES = 2**16
_OPENING = re.compile(rb"[\[{\s]{1,8}|\[\s*\{.*,")


def _head_of(file: IO[bytes]) -> bytes:
    """The first line that is not blank, and at least the start of the next. The file is left where it was."""
    start, head = file.tell(), b""
    while (more := file.read(len(head) or _FIRST_READ_BYTES)) and _first_line(head := head + more)[1]:
        pass
    file.seek(start)
    return head


def json_lines(document: Document, file: IO[bytes], text: TextIO) -> Iterator[Line]:
    """`text` is the `file`, decoded."""
    if _has_a_row_a_line(document, file):
        return _a_row_a_line(document, text)
    long_rows.refuse_long_row(document.name, file, file.tell(), long_rows.JsonScanner(start_of(file)))
    return _in_one_text(document, text.read())


def _first_line(head: bytes) -> tuple[bytes, bool]:
    """Also says whether it is the only one."""
    found = _FIRST_LINE.match(head)
    return (found[1].strip(), found.end() == len(head)) if found else (b"", True)


def _has_a_row_a_line(document: Document, file: IO[bytes]) -> bool:
    is_named_so = document.suffix.lower().startswith((".jsonl", ".ndjson"))
    if long_rows.is_first_line_too_long(file):
        return is_named_so and long_rows.starts_with_a_row(start_of(file))
    first, is_alone = _first_line(_head_of(file))
    if is_alone:
        return False
    if is_named_so:
        # The first row may be a bad one, so only the plain start of a longer value overrules the name.
        return not _OPENING.fullmatch(first)
    return isinstance(_parsed(first.decode(errors="replace")), dict)


def _a_row_a_line(document: Document, lines: TextIO) -> Iterator[Line]:
    for number, text in enumerate(_pieces(lines), 1):
        if not text.endswith(_LINE_ENDS):
            if _is_rest_too_long(lines):
                yield Line(f"{document.name}:{number}", BadRow(bounds.too_large_a_row()), document.keep(text))
                for rest in _rest_of_line(lines):  # reached only if bad rows are skipped
                    document.keep(rest)
                continue
            text += lines.readline()
        if text.startswith("\ufeff"):  # files that were joined each bring their mark
            document.keep(text[0])
            text = text[1:]
        piece = document.keep(text)
        if text.strip():
            yield Line(f"{document.name}:{number}", fault_in_text(text) or _parsed(text), piece)


def _pieces(lines: TextIO) -> Iterator[str]:
    """Each is a line, or a part of a long one."""
    return iter(partial(lines.readline, long_rows.CHUNK_BYTES), "")


def _rest_of_line(lines: TextIO) -> Iterator[str]:
    for piece in _pieces(lines):
        yield piece
        if piece.endswith(_LINE_ENDS):
            return


def _is_rest_too_long(lines: TextIO) -> bool:
    place = lines.tell()
    sizes = accumulate(len(piece.encode(errors="surrogateescape")) for piece in _rest_of_line(lines))
    is_too_long = any(size > bounds.MAX_ROW_BYTES for size in sizes)
    lines.seek(place)
    return is_too_long


def _parsed(text: str) -> Row | BadRow:
    try:
        return _as_row(jsontext.loads(text))
    except json.JSONDecodeError as error:
        return BadRow(_complaint(error, column=error.pos + 1))
    except RecursionError:
        return BadRow(f"the JSON is {bounds.TOO_DEEP}")
    except ValueError as error:
        return BadRow(f"not valid JSON: {error}")


def _in_one_text(document: Document, text: str) -> Iterator[Line]:
    at, line = 0, 1
    try:
        for number, row in enumerate(_rows_in(text), 1):
            line += text.count("\n", at, row.start)
            document.keep(text[at : row.start])
            piece = text[row.start : row.end]
            place = f"{document.name}:{line}, row {number}"
            yield Line(place, fault_in_text(piece) or _as_row(row.value), document.keep(piece), row.key)
            at, line = row.end, line + piece.count("\n")
    except json.JSONDecodeError as error:
        raise InputError(f"{document.name}:{error.lineno}: {_complaint(error, error.colno)}") from None
    except RecursionError:
        raise InputError(f"{document.name}:{line}: the JSON is {bounds.TOO_DEEP}") from None
    except ValueError as error:
        raise InputError(f"{document.name}:{line}: not valid JSON: {error}") from None
    document.keep(text[at:])


def _rows_in(text: str) -> Iterator[Member]:
    """There may be several values, one after another, as jq prints them."""
    at = jsontext.skip_space(text, 0)
    while at < len(text):
        if text[at] not in "[{":
            raise json.JSONDecodeError("Expecting an array or an object", text, at)
        members, end = jsontext.members(text, at)
        if text[at] == "[":
            yield from members
        elif _is_keyed_by_id(members):
            for member in members:
                rows = jsontext.members(text, member.start)[0] if isinstance(member.value, list) else [member]
                yield from (row._replace(key=member.key) for row in rows)
        else:
            yield Member(None, {member.key: member.value for member in members}, at, end)
        at = jsontext.skip_space(text, end)


def _is_keyed_by_id(members: list[Member]) -> bool:
    values = [member.value for member in members if member.value is not None]
    rows = [row for value in values for row in (value if isinstance(value, list) else [value])]
    return bool(rows) and all(isinstance(row, dict) for row in rows)


def _as_row(value: Any) -> Row | BadRow:
    if not isinstance(value, dict):
        return BadRow(f"a row must be a JSON object, not {json_kind(value)}")
    if value and all(name.isdigit() for name in value):
        return BadRow("this is a column, as pandas writes one, not a row; save it with orient='records'")
    return BadRow(f"the JSON is {bounds.TOO_DEEP}") if bounds.is_too_deep(value) else value


def _complaint(error: json.JSONDecodeError, column: int) -> str:
    rest, before = error.doc[error.pos : error.pos + 3], error.doc[max(0, error.pos - 200) : error.pos].rstrip()
    causes = {
        "a comment": rest.startswith(("#", "//", "/*")),
        "a Markdown fence": rest == "```",
        "a single quote": rest.startswith("'"),
        "a trailing comma": rest.startswith(("]", "}")) and before.endswith(","),
    }
    if cause := next((cause for cause, fits in causes.items() if fits), None):
        return f"not valid JSON: {cause} at column {column}"
    return f"not valid JSON: {error.msg.removesuffix(' at')} at column {column}"
