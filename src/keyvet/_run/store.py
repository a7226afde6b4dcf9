"""Observations by content, in SQLite, so that a killed run resumes and a second run repeats nothing."""

import hashlib
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from keyvet._errors import InputError, KeyvetError
from keyvet._version import __version__

FORMAT_VERSION = 1
SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE IF NOT EXISTS conditions (
    id BLOB PRIMARY KEY, program TEXT, entry_point TEXT, limits TEXT, hash_seed INTEGER, rerun INTEGER,
    setting TEXT, python TEXT, keyvet TEXT
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS observations (
    conditions BLOB, input BLOB, outcome BLOB, PRIMARY KEY (conditions, input)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# The most work that a killed run loses.
SAVE_SECONDS = 0.5
BUSY_SECONDS = 300
_DAMAGED = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


class Conditions(NamedTuple):
    """Everything but the input that an observation depends on."""

    program: str  # a digest of its source
    entry_point: str
    limits: str
    hash_seed: int
    rerun: int
    setting: str
    python: str = sys.version
    keyvet: str = __version__


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


class Store:
    """With no path, an observation lasts only as long as its shelf."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._conditions: dict[bytes, Conditions] = {}
        self._unsaved: list[tuple[bytes, bytes, bytes]] = []
        self._saved_at = time.monotonic()
        with self._explained():
            self._connection = sqlite3.connect(path or ":memory:", timeout=BUSY_SECONDS)
            try:
                self._prepare()
            except BaseException:
                self._connection.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.save()
        finally:
            self._connection.close()

    def shelf(self, conditions: Conditions) -> "Shelf":
        key = digest(ascii(tuple(conditions)).encode())
        if key in self._conditions:
            self.save()
        with self._explained():
            rows = self._connection.execute("SELECT input, outcome FROM observations WHERE conditions = ?", (key,))
            return Shelf(self, key, conditions, dict(rows))

    def add(self, shelf: "Shelf", given: bytes, outcome: bytes) -> None:
        if self._path is None:
            return
        self._conditions[shelf.key] = shelf.conditions
        self._unsaved.append((shelf.key, given, outcome))
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        if self._unsaved:
            with self._explained(), self._connection:
                conditions = [(key, *fields) for key, fields in self._conditions.items()]
                self._connection.executemany("INSERT OR IGNORE INTO conditions VALUES (?,?,?,?,?,?,?,?,?)", conditions)
                self._connection.executemany("INSERT OR IGNORE INTO observations VALUES (?,?,?)", self._unsaved)
            self._conditions.clear()
            self._unsaved.clear()
        self._saved_at = time.monotonic()

    def _prepare(self) -> None:
        [version] = self._connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self._path}: written by a newer keyvet (format {version}); upgrade, or use another --out"
            )
        if version == 0:
            self._connection.executescript(SCHEMA)
        self._connection.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) in _DAMAGED:
                raise InputError(f"{self._path}: {error}; delete it, and the work will be done again") from None
            raise KeyvetError(f"{self._path}: {error}") from None


class Shelf:
    """The observations of one program under one set of conditions."""

    def __init__(self, store: Store, key: bytes, conditions: Conditions, outcomes: dict[bytes, bytes]) -> None:
        self.key = key
        self.conditions = conditions
        self._store = store
        self._outcomes = outcomes

    def get(self, given: bytes) -> bytes | None:
        return self._outcomes.get(digest(given)) if self._outcomes else None

    def put(self, given: bytes, outcome: bytes) -> None:
        key = digest(given)
        self._outcomes[key] = outcome
        self._store.add(self, key, outcome)
