"""Inputs and outputs that may be too large to hold, and the store in which they are found by digest.

A short text is a plain `str`. Any other is a `StoredText`, which stands for it everywhere. Its bytes stay in the user's
own file, or else lie once in the cache's database, however many programs printed them.
"""

import hashlib
import io
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from msgspec import Struct

from keyvet._core.errors import InputError

# Most tests and outputs are shorter, and thousands of this size are still few megabytes.
MAX_INLINE_BYTES = 1 << 10
# Enough for a person to see what kind of text it is.
SHOWN_BYTES = 120
CHUNK_BYTES = 1 << 18
SCHEMA = "CREATE TABLE IF NOT EXISTS texts (digest TEXT UNIQUE, data BLOB)"


class StoredText(Struct, frozen=True, array_like=True):
    """A text that is long or is not UTF-8: its SHA-256, its size in bytes, how it starts, and any file that has it."""

    digest: str
    size: int
    start: str
    path: str = ""


Text = str | StoredText


class Answer(NamedTuple):
    """A long answer that is held in memory, and what stands for it."""

    whole: str
    stored: StoredText


def describe(file: BinaryIO, path: str = "") -> Text:
    """The text of a file that is open at its start, or a `StoredText` for it."""
    start = file.read(MAX_INLINE_BYTES + 1)
    if len(start) <= MAX_INLINE_BYTES:
        with suppress(UnicodeDecodeError):
            return start.decode()
    digest = hashlib.sha256(start)
    while chunk := file.read(CHUNK_BYTES):
        digest.update(chunk)
    return StoredText(digest.hexdigest(), file.tell(), start[:SHOWN_BYTES].decode(errors="replace"), path)


def without_path(text: Text) -> Text:
    """The same text, in a form that is equal wherever it came from."""
    if isinstance(text, str):
        return text
    return StoredText(text.digest, text.size, text.start)


def size_of(text: Text) -> int:
    return text.size if isinstance(text, StoredText) else len(text)


def digest_of(text: Text) -> str:
    if isinstance(text, StoredText):
        return text.digest
    return hashlib.sha256(_as_bytes(text)).hexdigest()


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="replace")


class TextStore:
    """Finds the bytes of a `StoredText`. `guard` turns a failure of the database into one of keyvet's errors."""

    def __init__(self, connection: sqlite3.Connection, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._connection = connection
        self._guard = guard
        self._paths: dict[str, str] = {}
        self._lent: dict[str, bytes] = {}
        self._expected: Answer | None = None
        self._stores_expected = True
        self._has_written = False

    def register(self, text: Text) -> None:
        """Note where a text's own file is, so that neither it nor an output that equals it is ever copied here."""
        if isinstance(text, StoredText) and text.path:
            self._paths[text.digest] = text.path

    def lend(self, data: bytes) -> Text:
        """Hold a text in memory until it is taken back, for an input that may never be used again."""
        text = describe(io.BytesIO(data))
        if isinstance(text, StoredText):
            self._lent[text.digest] = data
        return text

    def take_back(self, text: Text | None = None) -> None:
        """Forget a text that was lent, or all of them."""
        if text is None:
            self._lent.clear()
        elif isinstance(text, StoredText):
            self._lent.pop(text.digest, None)

    @contextmanager
    def expecting(self, answer: Answer | None, must_store: bool) -> Iterator[None]:
        """For now, know a text that equals this answer without hashing it. It is copied here only if `must_store`."""
        self._expected, self._stores_expected = answer, must_store
        try:
            yield
        finally:
            self._expected = None

    def keep(self, file: BinaryIO, is_own: bool = False) -> Text:
        """Store what a file holds, unless it is short or is known already. If it `is_own`, no user's file will do."""
        text = self._expected_in(file) or describe(file)
        if isinstance(text, StoredText) and not (self._row_of(text) if is_own else self.has(text)):
            file.seek(0)
            self._insert(text, file)
        return text

    def has(self, text: Text) -> bool:
        if self._expected and text == self._expected.stored and not self._stores_expected:
            return True
        return isinstance(text, str) or text.digest in self._paths or self._row_of(text) is not None

    @contextmanager
    def open(self, text: Text) -> Iterator[BinaryIO]:
        if isinstance(text, str):
            yield io.BytesIO(_as_bytes(text))
        elif text.digest in self._lent:
            yield io.BytesIO(self._lent[text.digest])
        elif text.digest in self._paths:
            with self._own_file(text).open("rb") as file:
                yield file
        else:
            with (
                self._guard(),
                self._connection.blobopen("texts", "data", self._row_of(text) or 0, readonly=True) as blob,
            ):
                yield cast(BinaryIO, blob)

    def read(self, text: Text) -> bytes:
        with self.open(text) as file:
            return file.read()

    def copy(self, text: Text, target: Path) -> None:
        if isinstance(text, StoredText) and text.digest in self._paths:
            shutil.copyfile(self._own_file(text), target)  # which the kernel does by itself
            return
        with self.open(text) as source, target.open("wb") as file:
            shutil.copyfileobj(source, file, CHUNK_BYTES)

    def clear(self) -> None:
        """Drop what has been stored, for a cache that keeps no observations."""
        if self._has_written:
            with self._guard(), self._connection:
                self._connection.execute("DELETE FROM texts")
            self._has_written = False

    def _expected_in(self, file: BinaryIO) -> StoredText | None:
        """What stands for the expected answer, if the file holds just that. The file is left at its start."""
        if self._expected is None:
            return None
        whole, stored = self._expected
        has_its_size = file.seek(0, io.SEEK_END) == stored.size
        file.seek(0)
        is_equal = has_its_size and file.read().decode(errors="surrogateescape") == whole
        file.seek(0)
        return stored if is_equal else None

    def _own_file(self, text: StoredText) -> Path:
        path = Path(self._paths[text.digest])
        if not path.is_file() or path.stat().st_size != text.size:
            raise InputError(f"{path}: it was changed or removed after keyvet read it; run again")
        return path

    def _row_of(self, text: StoredText) -> int | None:
        with self._guard():
            found = self._connection.execute("SELECT rowid FROM texts WHERE digest = ?", (text.digest,)).fetchone()
        return found[0] if found else None

    def _insert(self, text: StoredText, file: BinaryIO) -> None:
        self._has_written = True
        with self._guard(), self._connection as connection:
            cursor = connection.execute("INSERT OR IGNORE INTO texts VALUES (?, zeroblob(?))", (text.digest, text.size))
            if cursor.rowcount:  # or another worker has just stored it
                with connection.blobopen("texts", "data", cursor.lastrowid or 0) as blob:
                    shutil.copyfileobj(file, cast(BinaryIO, blob), CHUNK_BYTES)
