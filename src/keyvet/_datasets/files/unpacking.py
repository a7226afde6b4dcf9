"""Open a file as plain bytes: out of gzip, and in UTF-8 if it is text. Refuse one that is too large or of another type.

What cannot be read in place goes to a scratch file first, so damage to a whole file is found before any bad row.
"""

import codecs
import gzip
import json
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from keyvet._core.errors import InputError, reading
from keyvet._datasets.files import bounds
from keyvet._datasets.files.spill import close_quietly, no_room_error, scratch_file

GZIP_MAGIC = b"\x1f\x8b"
PARQUET_MAGIC = b"PAR1"
BINARY = (
    "binary data, not JSON, JSON Lines, CSV or Parquet; if it is UTF-16 or UTF-32 text, save it with a byte order mark"
)

_CHUNK_BYTES = 2**16
_PICKLE = "a pickle, which keyvet never loads because that can run code; save the rows as JSON Lines"
# What a file is, by a pattern for its first bytes.
_OTHER_TYPES = {
    rb"\x80[\x02-\x05]|\([ld]p\d+\n": _PICKLE,
    rb"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "packed with bzip2, xz or zstd; unpack it, or use gzip",
    rb"\x1f\x8b": "gzipped twice; unpack it once",
    rb"(?s).{257}ustar[ \0]": "a tar archive; unpack it",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file; save it as Parquet",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run `git lfs pull`",
}


@contextmanager
def as_input_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read the file into an InputError that names it."""
    with reading(path):
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path}: the gzip data is damaged or cut off ({error})") from None
        except MemoryError:
            raise InputError(
                f"{path}: cannot be read: out of memory. A row, whose limit is {bounds.MAX_ROW_BYTES // bounds.MIB} "
                "MiB, needs several times its size, as does a page of Parquet or a whole JSON array; allow more "
                "memory, or save the rows as JSON Lines"
            ) from None


def unpack(path: Path, files: ExitStack) -> tuple[IO[bytes], bool]:
    """The content as a file that can be sought in, and whether it was gzipped. `files` closes it."""
    name = str(path)
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(f"{name}: it is {_PICKLE}")
    opened = files.enter_context(path.open("rb"))
    status = os.fstat(opened.fileno())
    gzipped = opened.peek(2).startswith(GZIP_MAGIC)
    bounds.check_file_size(name, status.st_size)
    file: IO[bytes] = opened
    if not stat.S_ISREG(status.st_mode):  # a pipe can be read only once
        file = _copy_to_scratch(_checked_chunks(name, opened, None, is_content=not gzipped), files)
    if not gzipped:
        _check_type(name, peek(file))
        return file, False
    packed = file.seek(0, os.SEEK_END)
    file.seek(0)
    unpacked = gzip.GzipFile(fileobj=file, mode="rb")
    return _copy_to_scratch(_checked_chunks(name, unpacked, packed, is_content=True), files), True


def is_parquet(content: IO[bytes]) -> bool:
    return peek(content).startswith(PARQUET_MAGIC)


def as_utf8(name: str, content: IO[bytes], files: ExitStack) -> tuple[IO[bytes], str, bytes]:
    """The text as UTF-8 with no byte order mark, and the encoding and the mark that write it back as it was."""
    start = peek(content)
    encoding: str = json.detect_encoding(start)
    # The codecs that expect a mark write one of their own, in this machine's byte order, before every piece of text.
    # So the file's own mark is set aside, and the codec without a mark is used for the rest.
    mark = content.read(len("".encode(encoding)))
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if mark.startswith(codecs.BOM_LE) else "-be"
    encoding = encoding.removesuffix("-sig")
    if "\0" in start[:16].decode(encoding, "replace"):
        raise InputError(f"{name}: it is {BINARY}")
    if encoding != "utf-8":
        content = _copy_to_scratch(_recode(name, content, encoding), files)
    return content, encoding, mark


def peek(file: IO[bytes]) -> bytes:
    """The next bytes of the file, which is left where it was."""
    start = file.read(_CHUNK_BYTES)
    file.seek(-len(start), os.SEEK_CUR)
    return start


def _copy_to_scratch(chunks: Iterable[bytes], files: ExitStack) -> IO[bytes]:
    copy = scratch_file()
    files.callback(close_quietly, copy)
    for chunk in chunks:
        try:
            copy.write(chunk)
            copy.flush()
        except OSError as error:
            raise no_room_error(error.strerror) from None
    copy.seek(0)
    return copy


def _checked_chunks(
    name: str, stream: IO[bytes] | gzip.GzipFile, packed: int | None, is_content: bool
) -> Iterator[bytes]:
    """The stream in chunks, until it passes a limit on size. If it `is_content`, its type is checked too."""
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        if is_content and not size:
            _check_type(name, chunk)
        size += len(chunk)
        bounds.check_unpacked_size(name, size, packed or size)
        yield chunk


def _recode(name: str, content: IO[bytes], encoding: str) -> Iterator[bytes]:
    line = 1
    try:
        for text in codecs.iterdecode(iter(lambda: content.read(_CHUNK_BYTES), b""), encoding):
            line += text.count("\n")
            yield text.encode()
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(encoding).count("\n")
        raise InputError(f"{name}:{line}: the {encoding.upper()} text is damaged ({error.reason})") from None


def _check_type(name: str, start: bytes) -> None:
    for pattern, what in _OTHER_TYPES.items():
        if re.match(pattern, start):
            raise InputError(f"{name}: it is {what}")
