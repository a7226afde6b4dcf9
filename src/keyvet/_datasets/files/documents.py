"""Tell an input's type, by its content before its name, and hand it to the reader of that type."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from keyvet._datasets.files.csv_rows import csv_lines
from keyvet._datasets.files.given_rows import given_lines
from keyvet._datasets.files.json_rows import json_lines
from keyvet._datasets.files.parquet_rows import parquet_lines
from keyvet._datasets.files.rows import Document, FileType, Line, Rows, path_of
from keyvet._datasets.files.unpacking import as_utf8, is_parquet, reading, start_of, unpack

_JSON_START = re.compile(rb"""\s*(\{\s*["'}]|\[\s*[{\]]|\Z)""")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


@contextmanager
def open_document(rows: Rows, kind: str, is_field: Callable[[str], bool]) -> Iterator[tuple[Document, Iterator[Line]]]:
    """`is_field` knows the names by which a table's header is told from a title."""
    if (path := path_of(rows)) is None:
        document = Document(kind, FileType.GIVEN, ".jsonl")
        yield document, given_lines(document, rows)
        return
    with ExitStack() as files, reading(path):
        content, gzipped = unpack(path, files)
        if is_parquet(content):
            document = Document(str(path), FileType.PARQUET, _suffix(path, ".parquet", gzipped), gzipped=gzipped)
            yield document, parquet_lines(document, content)
            return
        content, encoding, mark = as_utf8(str(path), content, files)
        head = start_of(content)
        text = files.enter_context(io.TextIOWrapper(content, "utf-8", "surrogateescape", newline=""))
        if _JSON_START.match(head) or _suffix(path, "", gzipped).lower().startswith(_JSON_SUFFIXES):
            document = Document(str(path), FileType.JSON, _suffix(path, ".json", gzipped), encoding, mark, gzipped)
            yield document, json_lines(document, content, text)
        else:
            document = Document(str(path), FileType.CSV, _suffix(path, ".csv", gzipped), encoding, mark, gzipped)
            yield document, csv_lines(document, content, text, is_field)


def _suffix(path: Path, usual: str, gzipped: bool) -> str:
    inner = Path(path.stem) if path.suffix.lower() == ".gz" else path
    return (inner.suffix or usual) + ".gz" * gzipped
