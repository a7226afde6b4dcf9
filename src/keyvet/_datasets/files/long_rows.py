"""Find a row that is far past the limit on size, without holding it.

A file that is larger than the limit is scanned a chunk at a time, for a row that lasts through too many whole chunks.
The exact size of a row that is near the limit is checked later, once it has been read.
"""

import os
import re
from collections.abc import Callable, Generator
from contextlib import closing
from typing import IO, Any

from keyvet._core.errors import InputError
from keyvet._datasets.files import bounds

CHUNK_BYTES = 2**18
# Python's JSON parser refuses a text that nests deeper.
MAX_BRACKETS = 10_000
# An object that starts like this may be keyed by id, and hold many rows.
_KEYED_START = re.compile(rb'\s*\{\s*"(?:[^"\\]|\\.)*+"\s*:\s*(?:null|\{|\[\s*[{\]])')
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))

# A scanner is given each chunk in turn, and says whether that chunk lies wholly within one row.
Scanner = Callable[[bytes], bool]


def refuse_long_row(name: str, file: IO[bytes], start: int, scanner: Scanner, line: int = 1) -> None:
    """Raise InputError if the scanner finds a row that is too long. The file is left where it was.

    The scan begins at the offset `start`, which is where `line` begins.
    """
    size = 0
    line_in_row = line
    with closing(_chunks(file, start)) as chunks:
        for chunk in chunks:
            size += len(chunk)
            line += chunk.count(b"\n")
            if not scanner(chunk):
                size = 0
                line_in_row = line
            if size > bounds.MAX_ROW_BYTES:
                raise InputError(f"{name}:{line_in_row}: {bounds.too_large_a_row()}")


def is_first_line_too_long(file: IO[bytes]) -> bool:
    size = 0
    with closing(_chunks(file, file.tell())) as chunks:
        for chunk in chunks:
            if not is_within_a_line(chunk if size else chunk.lstrip()):
                break
            size += len(chunk)
            if size > bounds.MAX_ROW_BYTES:
                return True
    return False


def _chunks(file: IO[bytes], start: int) -> Generator[bytes, None, None]:
    """The file from `start` on, in chunks. There are none if it is too small to hold a long row."""
    place = file.tell()
    try:
        if file.seek(0, os.SEEK_END) - start > bounds.MAX_ROW_BYTES:
            file.seek(start)
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    finally:
        file.seek(place)


def is_within_a_line(chunk: bytes) -> bool:
    return b"\n" not in chunk and b"\r" not in chunk


def starts_with_a_row(start: bytes) -> bool:
    """Whether a JSON text's first value is itself a row, rather than an array or an object of rows."""
    return start.lstrip().startswith(b"{") and not _KEYED_START.match(start)


class JsonScanner:
    """A scanner that follows the brackets of a JSON text that begins with `start`.

    To be quick, it works on whole chunks. It drops all but the quotes and brackets, then the strings, and then the
    brackets that pair up. What is left closes some of the brackets that were open, and opens others. Those that stayed
    open throughout show whether the chunk was inside one row.
    """

    def __init__(self, start: bytes) -> None:
        self._is_row_at_top = starts_with_a_row(start)
        self._open_brackets = b""
        # What to put before the next chunk: an open quote, or half of an escape.
        self._carried = b""

    def __call__(self, chunk: bytes) -> bool:
        was_in_string = self._carried.startswith(b'"')
        text = self._carried + chunk
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        # The parts lie outside and inside strings by turns.
        parts = text.translate(None, _NOT_STRUCTURE).split(b'"')
        self._carried = b""
        if len(parts) % 2 == 0:
            self._carried += b'"'
        if text.endswith(b"\\"):
            self._carried += b"\\"

        unpaired = _without_pairs(b"".join(parts[::2]))
        opened = unpaired.lstrip(b"]}")
        closed = len(unpaired) - len(opened)
        open_throughout = self._open_brackets[: max(0, len(self._open_brackets) - closed)]
        self._open_brackets = (open_throughout + opened)[:MAX_BRACKETS]

        if was_in_string and len(parts) == 2:  # one string, whatever holds it
            return True
        if self._is_row_at_top:
            return bool(open_throughout)
        return open_throughout not in (b"", b"[", b"{", b"{[")  # those that hold rows


def _without_pairs(brackets: bytes) -> bytes:
    for _ in range(MAX_BRACKETS):
        fewer = brackets.replace(b"[]", b"").replace(b"{}", b"")
        if fewer == brackets:
            break
        brackets = fewer
    return brackets


class CsvScanner:
    """A scanner that follows the quotes of a table. As in Python's reader, only a quote that starts a cell counts."""

    def __init__(self, dialect: dict[str, Any]) -> None:
        cell_start = rb"(?<![^%b\r\n])" % re.escape(dialect["delimiter"]).encode()
        self._spaces = b""
        if dialect["skipinitialspace"]:
            self._spaces = b" "
            cell_start += b" *+"
        # The group matches only in a cell that may go on in the next chunk.
        self._quoted_cell = re.compile(cell_start + rb'"(?:[^"]++|"")*+(?:("?)\Z|")')
        # What to put before the next chunk, for it to be read as if it followed this one.
        self._carried = b""

    def __call__(self, chunk: bytes) -> bool:
        parts = self._quoted_cell.split(self._carried + chunk)
        outside = b"_".join(parts[::2])
        if len(parts) > 1 and parts[-2] is not None:
            self._carried = b'"' + parts[-2]
        else:
            self._carried = outside.rstrip(self._spaces)[-1:].strip(b"\r\n").replace(b'"', b"_")
        return is_within_a_line(outside)
