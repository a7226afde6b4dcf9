"""Keep records on disk rather than in memory, in temporary files that have no name and so are never left behind."""

import datetime
import os
import pickle
import tempfile
import weakref
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import IO, Any, TypeVar

from keyvet._core.errors import KeyvetError

Record = TypeVar("Record")

# A small run touches no disk.
MAX_BYTES_IN_MEMORY = 2**18
# /tmp is often memory. SQLite puts its own temporary files here too.
_ON_DISK = "/var/tmp"
_ABSENT = -1
_PLAIN = frozenset(
    {str, int, float, bool, type(None), bytes, list, tuple, dict, set, Counter, Decimal}
    | {datetime.datetime, datetime.date, datetime.time, datetime.timedelta}
)


def scratch_file(folder: Path | None = None) -> IO[bytes]:
    """A temporary file that stays in memory while it is small."""
    if folder is None and not os.environ.get("TMPDIR") and os.access(_ON_DISK, os.W_OK | os.X_OK):
        folder = Path(_ON_DISK)
    return tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY, dir=str(folder) if folder else None)


def no_room_error(why: object) -> KeyvetError:
    return KeyvetError(f"cannot write a temporary file: {why}; set TMPDIR to a folder with room for the inputs")


def close_quietly(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing flushes, which a full disk refuses
        file.close()


class SpillFile(Mapping[int, Record]):
    """A mapping from numbers to records that is kept on disk.

    It takes records in any order, and gives copies back. Each costs eight bytes of memory.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._file = scratch_file(folder)
        self._offsets = array("q")
        self._end = 0
        self._is_at_end = True
        self._held: dict[int, object] = {}
        self._pickler = _Pickler(self._file, self._held)
        self.close = weakref.finalize(self, close_quietly, self._file)

    @property
    def next_number(self) -> int:
        return len(self._offsets)

    def add(self, record: Record) -> int:
        number = self.next_number
        self.put(number, record)
        return number

    def put(self, number: int, record: Record) -> None:
        self._offsets.extend([_ABSENT] * (number + 1 - len(self._offsets)))
        self._offsets[number] = self._end
        try:
            if not self._is_at_end:
                self._file.seek(self._end)
            self._pickler.dump(record)
            self._end = self._file.tell()
            self._is_at_end = True
        except OSError as error:
            raise self._write_error(error) from None
        finally:
            self._pickler.memo = {}

    def __getitem__(self, number: int) -> Record:
        if number not in self:
            raise KeyError(number)
        try:
            self._is_at_end = False
            self._file.seek(self._offsets[number])
            record: Record = _Unpickler(self._file, self._held).load()
        except OSError as error:
            raise self._write_error(error) from None
        return record

    def __contains__(self, number: object) -> bool:
        return isinstance(number, int) and 0 <= number < len(self._offsets) and self._offsets[number] != _ABSENT

    def __iter__(self) -> Iterator[int]:
        return (number for number, offset in enumerate(self._offsets) if offset != _ABSENT)

    def __len__(self) -> int:
        return len(self._offsets) - self._offsets.count(_ABSENT)

    def _write_error(self, error: OSError) -> KeyvetError:
        if self._folder:
            return KeyvetError(f"{self._folder}: cannot write the results: {error.strerror}")
        return no_room_error(error.strerror)


class _Pickler(pickle.Pickler):
    """A pickler of plain data and keyvet's own records. Any other object in a caller's row is held in memory."""

    def __init__(self, file: IO[bytes], held: dict[int, object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._held = held

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        if kind in _PLAIN or (kind.__module__.startswith("keyvet.") and not isinstance(value, Enum)):
            return None
        self._held[id(value)] = value
        return id(value)


class _Unpickler(pickle.Unpickler):
    """An unpickler that puts back the objects which `_Pickler` held."""

    def __init__(self, file: IO[bytes], held: dict[int, object]) -> None:
        super().__init__(file)
        self._held = held

    def persistent_load(self, key: int) -> object:
        return self._held[key]
