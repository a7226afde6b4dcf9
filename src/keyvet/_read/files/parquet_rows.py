"""Rows out of Parquet, by way of the optional pyarrow."""

from collections.abc import Iterator

from keyvet._errors import InputError
from keyvet._read.files import bounds
from keyvet._read.files.rows import BadRow, Document, Line

# Earlier versions unpickle what a file's metadata tells them to.
OLDEST_PYARROW = 15
# Few, so that a file which swells as it is decoded is stopped early.
ROWS_IN_A_BATCH = 16


def parquet_lines(document: Document, data: bytes) -> Iterator[Line]:
    advice = f"{document.name}: Parquet needs pyarrow {OLDEST_PYARROW} or later; run: pip install pyarrow"
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(advice) from None
    if int(pyarrow.__version__.partition(".")[0]) < OLDEST_PYARROW:
        raise InputError(advice)
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        stated = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        bounds.check_unpacked_size(document.name, stated, len(data))
        decoded = 0
        for batch in file.iter_batches(ROWS_IN_A_BATCH, use_threads=False):
            decoded += batch.nbytes
            bounds.check_file_size(document.name, decoded)
            document.batches.append(batch)
            for at, row in enumerate(batch.to_pylist()):
                piece = document.keep(None)
                if batch.nbytes > bounds.MOST_ROW_BYTES and batch.slice(at, 1).nbytes > bounds.MOST_ROW_BYTES:
                    row = BadRow(bounds.too_large_a_row())
                yield Line(f"{document.name}, row {piece + 1}", row, piece)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{document.name}: the Parquet data is damaged or cut off ({error!s:.200})") from None
