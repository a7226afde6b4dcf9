"""Rows out of a table of text, whatever its separator and whatever stands above its header."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from keyvet._core.errors import InputError
from keyvet._core.tasks import Row
from keyvet._datasets.files import bounds
from keyvet._datasets.files.long_rows import CsvScanner, is_within_a_line, refuse_long_row
from keyvet._datasets.files.rows import BadRow, Document, Line, fault_in_text

SEPARATORS = ",\t;|"
LINES_TO_FIND_A_HEADER = 20
_LONGEST_HEADER = 100_000


def csv_lines(
    document: Document, file: IO[bytes], lines: Iterator[str], is_field: Callable[[str], bool]
) -> Iterator[Line]:
    """`lines` are those of the `file`, decoded."""
    start = file.tell()
    refuse_long_row(document.name, file, start, is_within_a_line)
    top = list(islice(lines, LINES_TO_FIND_A_HEADER))
    above = _find_header(document, top, is_field)
    document.keep(titles := "".join(top[:above]))
    start += len(titles.encode(errors="surrogateescape"))
    refuse_long_row(document.name, file, start, CsvScanner(document.dialect), above + 1)
    taken: list[str] = []
    reader = csv.reader(_noting(chain(top[above:], lines), taken), strict=True, **document.dialect)
    while True:
        place = f"{document.name}:{above + reader.line_num + 1}"
        try:
            cells = next_cells(reader)
        except csv.Error as error:
            why = bounds.too_large_a_row() if "field limit" in str(error) else f"a quote is out of place ({error})"
            raise InputError(f"{place}: not valid CSV: {why}") from None
        if cells is None:
            return
        piece = document.keep(text := "".join(taken))
        taken.clear()
        if not document.header:
            document.header = _checked_header(cells, place, is_field)
        elif any(cell.strip() for cell in cells) and cells != document.header:
            yield Line(place, fault_in_text(text) or _row(document.header, cells), piece)


def next_cells(reader: Iterator[list[str]]) -> list[str] | None:
    # The limit belongs to the whole process, so it is put back.
    usual = csv.field_size_limit(bounds.MAX_ROW_BYTES)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(usual)


def _noting(lines: Iterable[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


def _find_header(document: Document, top: list[str], is_field: Callable[[str], bool]) -> int:
    """Settle the dialect on the first line that names the most fields, and give how many lines are above it."""
    most, above = 0, 0
    for number, line in enumerate(top):
        for separator in SEPARATORS:
            # Elsewhere a space after the separator is part of the cell, and may be a program's indentation.
            is_spaced = line.count(f"{separator} ") == line.count(separator)
            dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": is_spaced}
            named = sum(map(is_field, set(next(csv.reader([line[:_LONGEST_HEADER]], **dialect), []))))
            if named > most:
                most, above, document.dialect = named, number, dialect
        if most > 1:
            break
    if not most:
        raise InputError(
            f"{document.name}:1: not JSON, and no CSV header names a known field such as 'task_id' (it starts "
            f"{top[0].strip()!r:.100}); name the columns with --field"
        )
    return above


def _checked_header(cells: list[str], place: str, is_field: Callable[[str], bool]) -> list[str]:
    if repeated := next((name for name in cells if is_field(name) and cells.count(name) > 1), None):
        raise InputError(f"{place}: the header has {repeated!r} twice")
    return cells


def _row(header: list[str], cells: list[str]) -> Row | BadRow:
    if any(cell.strip() for cell in cells[len(header) :]):
        return BadRow(f"the row has {len(cells)} cells and the header {len(header)}; a cell may lack its quotes")
    if any(name.strip() for name in header[len(cells) :]):
        return BadRow(f"the row stops after {len(cells)} of the header's {len(header)} cells; it may be cut off")
    return dict(zip(header, cells, strict=False))
