"""Rows out of JSON Lines files, gzipped or not, each with the place that an error should name."""

import codecs
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keyvet._errors import InputError
from keyvet._read.records import Row

Rows = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

GZIP_MAGIC = b"\x1f\x8b"
MARKED_ENCODINGS = ((codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))


class BadRow(Exception):
    """One row is unusable; the rest of its file may be fine."""


class Line(NamedTuple):
    place: str
    content: Row | BadRow


def path_of(rows: Rows | None) -> Path | None:
    return Path(rows) if isinstance(rows, str | os.PathLike) else None


def name_of(rows: Rows, kind: str) -> str:
    return str(path_of(rows) or kind)


def read_lines(rows: Rows, kind: str) -> Iterator[Line]:
    if isinstance(rows, str | os.PathLike):
        yield from _file_lines(Path(rows))
        return
    for number, row in enumerate(rows, 1):
        yield Line(
            f"{kind}, row {number}", dict(row) if isinstance(row, Mapping) else BadRow("a row must be a mapping")
        )


def _file_lines(path: Path) -> Iterator[Line]:
    number = 0
    try:
        with path.open("rb") as raw:
            stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
            start = stream.peek(2)
            encoding = next((name for mark, name in MARKED_ENCODINGS if start.startswith(mark)), "utf-8-sig")
            errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
            for number, text in enumerate(io.TextIOWrapper(stream, encoding, errors), 1):
                if text.strip():
                    yield Line(f"{path}:{number}", _parsed(text))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}:{number + 1}: the gzip data is damaged or cut off ({error})") from None
    except UnicodeError as error:
        raise InputError(f"{path}:{number + 1}: the text is damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def _parsed(text: str) -> Row | BadRow:
    try:
        text.encode()
        row = json.loads(text)
    except UnicodeEncodeError as error:
        return BadRow(f"not UTF-8 text, at column {error.start + 1}")
    except json.JSONDecodeError as error:
        hint = "; JSON Lines has one whole object on each line" if text.strip() in ("[", "{") else ""
        return BadRow(f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.pos + 1}{hint}")
    except RecursionError:
        return BadRow("the JSON is nested too deeply")
    except ValueError as error:
        return BadRow(f"not valid JSON: {error}")
    return row if isinstance(row, dict) else BadRow(f"a row must be a JSON object, not {json_kind(row)}")


def json_kind(value: object) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "a number", float: "a number"}
    return "null" if value is None else kinds.get(type(value), type(value).__name__)
