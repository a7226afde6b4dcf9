"""Write the input that held the suites again, in its own file type and encoding. Only the changed cells differ."""

import csv
import io
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from keyvet._core import bigint_json
from keyvet._core.bigint_json import json_line
from keyvet._core.tasks import Row
from keyvet._datasets.files.csv_rows import next_cells
from keyvet._datasets.files.parquet_rows import batches_in
from keyvet._datasets.files.rows import Document, FileType

# The changed columns of each row, by the number of the row's piece of the document.
Changes = Mapping[int, Row]

# zlib's own gzip header has no time and no name in it, so the bytes are the same on every run.
_AS_GZIP = 16 + zlib.MAX_WBITS


def data_name(document: Document) -> str:
    return f"data{document.suffix}"


def data_file(document: Document, changes: Changes) -> Iterable[bytes]:
    """The bytes of the document with these changes, in chunks."""
    if document.file_type is FileType.GIVEN:
        chunks = _write_objects(document, changes)
    elif document.file_type is FileType.PARQUET:
        chunks = _write_parquet(document, changes)
    else:
        chunks = _write_text(document, changes)
    return _gzipped(chunks) if document.gzipped else chunks


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(wbits=_AS_GZIP)
    yield from map(packer.compress, pieces)
    yield packer.flush()


def _write_objects(document: Document, changes: Changes) -> Iterator[bytes]:
    for at, row in document.pieces.items():
        if at in changes:
            row = row | changes[at]
        yield json_line(row)


def _write_text(document: Document, changes: Changes) -> Iterator[bytes]:
    yield document.byte_order_mark
    for at, text in document.pieces.items():
        if at not in changes:
            yield text.encode(document.encoding, "surrogateescape")
            continue
        if document.file_type is FileType.CSV:
            changed = _edit_csv_row(document, text, changes[at])
        else:
            changed = _edit_json_row(text, changes[at])
        # A lone surrogate can only be in a string literal, where its escape means the same.
        yield changed.encode(document.encoding, "backslashreplace")


def _edit_json_row(text: str, changes: Row) -> str:
    members, _ = bigint_json.members(text, bigint_json.skip_space(text, 0))
    is_ascii = text.isascii()
    for member in reversed(members):
        if member.key in changes:
            text = text[: member.start] + bigint_json.dumps(changes[member.key], is_ascii) + text[member.end :]
    return text


def _edit_csv_row(document: Document, text: str, changes: Row) -> str:
    cells = next_cells(csv.reader(io.StringIO(text, newline=""), **document.dialect)) or []
    for column, value in changes.items():
        cells[document.header.index(column)] = value
    written = io.StringIO(newline="")
    # Where spaces after a separator are skipped, only quotes keep a cell's own.
    quoting: Any = csv.QUOTE_ALL if document.dialect["skipinitialspace"] else csv.QUOTE_MINIMAL
    csv.writer(written, quoting=quoting, **document.dialect).writerow(cells)
    line_ending = text[len(text.rstrip("\r\n")) :]
    return written.getvalue().removesuffix("\r\n") + line_ending


def _write_parquet(document: Document, changes: Changes) -> Iterator[bytes]:
    import pyarrow
    import pyarrow.parquet

    # The table is read whole, since a repaired value in any row can change the type of its column.
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(b"".join(document.pieces.values())))
    table = pyarrow.Table.from_batches(list(batches_in(file)))
    for name in sorted({name for row in changes.values() for name in row}):
        at = table.column_names.index(name)
        values = [changes.get(row, {}).get(name, old) for row, old in enumerate(table.column(at).to_pylist())]
        column = _arrow_column(values, table.field(at).type)
        table = table.set_column(at, table.field(at).with_type(column.type), column)
    written = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(table, written)
    yield written.getvalue().to_pybytes()


def _arrow_column(values: list[Any], original_type: Any) -> Any:
    """A column of the original type if that holds the values exactly, else of a type that does, else of JSON text."""
    import pyarrow

    expected = bigint_json.dumps(values, default=str)
    for column_type in (original_type, None):
        with suppress(pyarrow.ArrowException, OverflowError, TypeError, ValueError):
            column = pyarrow.array(values, column_type)
            if bigint_json.dumps(column.to_pylist(), default=str) == expected:
                return column
    return pyarrow.array([None if value is None else bigint_json.dumps(value, True, str) for value in values])
