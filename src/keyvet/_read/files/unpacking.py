"""A file's bytes, out of gzip if need be. What is too large, or of a type that is not read, is refused."""

import codecs
import gzip
import io
import os
import re
import zlib
from pathlib import Path

from keyvet._errors import InputError
from keyvet._read.files import bounds

GZIP_MAGIC = b"\x1f\x8b"
PARQUET_MAGIC = b"PAR1"

_CHUNK_BYTES = bounds.MIB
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


def unpack(path: Path) -> tuple[bytes, bool]:
    """The content, and whether it was gzipped."""
    if {".pkl", ".pickle"} & {suffix.lower() for suffix in path.suffixes[-1:]}:
        raise InputError(f"{path}: it is {_PICKLE}")
    try:
        with path.open("rb") as file:
            bounds.check_file_size(str(path), os.fstat(file.fileno()).st_size)
            if not file.peek(2).startswith(GZIP_MAGIC):
                return _content(str(path), file, packed=None), False
            packed = file.read()
            return _content(str(path), gzip.GzipFile(fileobj=io.BytesIO(packed)), len(packed)), True
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip data is damaged or cut off ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def as_utf8(name: str, data: bytes) -> tuple[bytes, str, bytes]:
    """The text as UTF-8, with the encoding and the byte order mark that it had."""
    encoding, mark = _encoding_of(data)
    data = data.removeprefix(mark)
    try:
        return data if encoding == "utf-8" else data.decode(encoding).encode(), encoding, mark
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise InputError(f"{name}:{line}: the {encoding.upper()} text is damaged ({error.reason})") from None


def _content(name: str, stream: io.BufferedIOBase, packed: int | None) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        if not content.tell():
            _check_type(name, chunk)
        content.write(chunk)
        bounds.check_unpacked_size(name, content.tell(), packed or content.tell())
    return content.getvalue()


def _check_type(name: str, start: bytes) -> None:
    for pattern, what in _REFUSED.items():
        if re.match(pattern, start):
            raise InputError(f"{name}: it is {what}")
    if b"\0" in start[:16] and not start.startswith(PARQUET_MAGIC) and _encoding_of(start)[0] == "utf-8":
        raise InputError(f"{name}: it is binary data, not JSON, JSON Lines, CSV or Parquet")


def _encoding_of(start: bytes) -> tuple[str, bytes]:
    marked = ((name, mark) for name, mark, _ in _ENCODINGS if start.startswith(mark))
    return next(marked, None) or next((name, b"") for name, _, unmarked in _ENCODINGS if re.match(unmarked, start))
