"""A file's bytes, out of gzip if need be. What is too large, or of a type that is not read, is refused.

What cannot be read in place goes to a scratch file first, so damage to a whole file is found before any bad row.
"""

import codecs
import gzip
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from keyvet._core.errors import InputError
from keyvet._datasets.files import bounds
from keyvet._datasets.files.stash import discard, no_room, scratch_file

GZIP_MAGIC = b"\x1f\x8b"
PARQUET_MAGIC = b"PAR1"

_CHUNK_BYTES = 2**16
_PICKLE = "a pickle, which keyvet never loads because that can run code; save the rows as JSON Lines"
_REFUSED = {
    rb"\x80[\x02-\x05]|\([ld]p\d+\n": _PICKLE,
    rb"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "packed with bzip2, xz or zstd; unpack it, or use gzip",
    rb"\x1f\x8b": "gzipped twice; unpack it once",
    rb"(?s).{257}ustar[ \0]": "a tar archive; unpack it",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file; save it as Parquet",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run `git lfs pull`",
}
# UTF-32 is first, because its little-endian mark starts with that of UTF-16.
_ENCODINGS = (
    ("utf-32-le", codecs.BOM_UTF32_LE, rb"[^\0]\0\0\0"),
    ("utf-32-be", codecs.BOM_UTF32_BE, rb"\0\0\0[^\0]"),
    ("utf-16-le", codecs.BOM_UTF16_LE, rb"[^\0]\0[^\0]\0"),
    ("utf-16-be", codecs.BOM_UTF16_BE, rb"\0[^\0]\0[^\0]"),
    ("utf-8", codecs.BOM_UTF8, rb""),
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip data is damaged or cut off ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except MemoryError:
        raise InputError(
            f"{path}: cannot be read: out of memory. A row, whose limit is {bounds.MAX_ROW_BYTES // bounds.MIB} MiB, "
            "needs several times its size, as does a page of Parquet or a whole JSON array; allow more memory, or "
            "save the rows as JSON Lines"
        ) from None


def unpack(path: Path, files: ExitStack) -> tuple[IO[bytes], bool]:
    """The content as a file that can be sought in, and whether it was gzipped. `files` closes it."""
    if {".pkl", ".pickle"} & {suffix.lower() for suffix in path.suffixes[-1:]}:
        raise InputError(f"{path}: it is {_PICKLE}")
    name, given = str(path), files.enter_context(path.open("rb"))
    status, gzipped = os.fstat(given.fileno()), given.peek(2).startswith(GZIP_MAGIC)
    bounds.check_file_size(name, status.st_size)
    file = given if stat.S_ISREG(status.st_mode) else _copy(_chunks(name, given, None, is_content=not gzipped), files)
    if not gzipped:
        _check_type(name, start_of(file))
        return file, False
    packed = file.seek(0, os.SEEK_END)
    file.seek(0)
    return _copy(_chunks(name, gzip.GzipFile(fileobj=file, mode="rb"), packed, is_content=True), files), True


def is_parquet(content: IO[bytes]) -> bool:
    return start_of(content).startswith(PARQUET_MAGIC)


def as_utf8(name: str, content: IO[bytes], files: ExitStack) -> tuple[IO[bytes], str, bytes]:
    """The text as UTF-8, with the encoding and the byte order mark that it had."""
    encoding, mark = _encoding_of(start_of(content))
    content.seek(len(mark))
    return content if encoding == "utf-8" else _copy(_recoded(name, content, encoding), files), encoding, mark


def start_of(file: IO[bytes]) -> bytes:
    """The next bytes of the file, which is left where it was."""
    start = file.read(_CHUNK_BYTES)
    file.seek(-len(start), os.SEEK_CUR)
    return start


def _copy(chunks: Iterable[bytes], files: ExitStack) -> IO[bytes]:
    files.callback(discard, copy := scratch_file())
    for chunk in chunks:
        try:
            copy.write(chunk)
            copy.flush()
        except OSError as error:
            raise no_room(error.strerror) from None
    copy.seek(0)
    return copy


def _chunks(name: str, stream: IO[bytes] | gzip.GzipFile, packed: int | None, is_content: bool) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        if is_content and not size:
            _check_type(name, chunk)
        size += len(chunk)
        bounds.check_unpacked_size(name, size, packed or size)
        yield chunk


def _recoded(name: str, content: IO[bytes], encoding: str) -> Iterator[bytes]:
    line = 1
    try:
        for text in codecs.iterdecode(iter(lambda: content.read(_CHUNK_BYTES), b""), encoding):
            line += text.count("\n")
            yield text.encode()
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(encoding).count("\n")
        raise InputError(f"{name}:{line}: the {encoding.upper()} text is damaged ({error.reason})") from None


def _check_type(name: str, start: bytes) -> None:
    for pattern, what in _REFUSED.items():
        if re.match(pattern, start):
            raise InputError(f"{name}: it is {what}")
    if b"\0" in start[:16] and not start.startswith(PARQUET_MAGIC) and _encoding_of(start)[0] == "utf-8":
        raise InputError(f"{name}: it is binary data, not JSON, JSON Lines, CSV or Parquet")


def _encoding_of(start: bytes) -> tuple[str, bytes]:
    marked = ((name, mark) for name, mark, _ in _ENCODINGS if start.startswith(mark))
    return next(marked, None) or next((name, b"") for name, _, unmarked in _ENCODINGS if re.match(unmarked, start))
