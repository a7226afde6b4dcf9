"""The checked rows of a data set, filed on disk under their tasks, whatever order they came in."""

import sqlite3
import weakref
from typing import Any

from keyvet._datasets.files.stash import SpillFile, no_room

# Nothing is ever committed or undone.
_SCHEMA = """
PRAGMA journal_mode = OFF;
BEGIN;
CREATE TABLE rows (task INTEGER, kind TEXT, name BLOB, place BLOB, record INTEGER, UNIQUE (task, kind, name));
"""


class RowIndex:
    """A task is known by its position. A name, where a row has one, is unique within its task and kind."""

    def __init__(self) -> None:
        self._records: SpillFile[object] = SpillFile()
        # With no name, SQLite's file is unlinked as it is made, and is made only once the cache is full.
        self._index = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._close_index = weakref.finalize(self, self._index.close)
        self._index.executescript(_SCHEMA)

    def file(self, task: int, kind: str, name: str | None, place: str, record: object) -> str | None:
        """Gives the place of the row that has taken the name, if one has. With no record, only the name is taken."""
        key = (task, kind, None if name is None else _bytes(name))
        number = None if record is None else self._records.next_number
        if not self._ask("INSERT OR IGNORE INTO rows VALUES (?,?,?,?,?)", *key, _bytes(place), number)[0]:
            [(taken,)] = self._ask("SELECT place FROM rows WHERE task = ? AND kind = ? AND name = ?", *key)[1]
            return str(taken, errors="surrogatepass")
        if record is not None:
            self._records.add(record)
        return None

    def records(self, task: int, kind: str) -> list[Any]:
        """In the order in which they were filed."""
        _, found = self._ask("SELECT record FROM rows WHERE task = ? AND kind = ? AND record NOT NULL", task, kind)
        return [self._records[number] for (number,) in sorted(found)]

    def close(self) -> None:
        self._records.close()
        self._close_index()

    def _ask(self, statement: str, *values: object) -> tuple[int, list[Any]]:
        """How many rows changed, and those that were found."""
        try:
            cursor = self._index.execute(statement, values)
            return cursor.rowcount, cursor.fetchall()
        except sqlite3.OperationalError as error:
            raise no_room(error) from None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
