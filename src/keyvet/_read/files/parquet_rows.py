"""Rows out of Parquet, by way of the optional pyarrow."""

import os
from collections.abc import Iterator
from typing import IO, Any

from keyvet._errors import InputError
from keyvet._read.files import bounds
from keyvet._read.files.rows import BadRow, Document, Line

# Earlier versions unpickle what a file's metadata tells them to.
OLDEST_PYARROW = 15
# Few, so that a file which swells as it is decoded is stopped early.
ROWS_IN_A_BATCH = 16


def batches_in(file: Any) -> Any:
    return file.iter_batches(ROWS_IN_A_BATCH, use_threads=False)


def parquet_lines(document: Document, content: IO[bytes]) -> Iterator[Line]:
    advice = f"{document.name}: Parquet needs pyarrow {OLDEST_PYARROW} or later; run: pip install pyarrow"
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(advice) from None
    if int(pyarrow.__version__.partition(".")[0]) < OLDEST_PYARROW:
        raise InputError(advice)
    try:
        while document.is_kept and (chunk := content.read(bounds.MIB)):
            document.keep(chunk)
        size = content.seek(0, os.SEEK_END)
        file = pyarrow.parquet.ParquetFile(content, buffer_size=bounds.MIB, pre_buffer=False)
        stated = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        bounds.check_unpacked_size(document.name, stated, size)
        decoded = number = 0
        for batch in batches_in(file):
            decoded += batch.nbytes
            bounds.check_file_size(document.name, decoded)
            for at, row in enumerate(batch.to_pylist()):
                if batch.nbytes > bounds.MOST_ROW_BYTES and batch.slice(at, 1).nbytes > bounds.MOST_ROW_BYTES:
                    row = BadRow(bounds.too_large_a_row())
                yield Line(f"{document.name}, row {number + 1}", row, number)
                number += 1
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{document.name}: the Parquet data is damaged or cut off ({error!s:.200})") from None
