"""The cache of observations, which lets a killed run resume and a second run repeat nothing.

It is a SQLite file, and everything in it is found by content. The `Conditions` of a run select a `CacheBucket`, which
maps the digest of each input to its outcome. A bucket is read whole when it is opened. New outcomes are held in memory,
and are saved together about twice a second. A long output or value is kept once, in `texts`, and outcomes refer to it.
"""

import hashlib
import io
import re
import sqlite3
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from msgspec import DecodeError, msgpack

from keyvet._core import texts
from keyvet._core.errors import InputError, KeyvetError
from keyvet._version import __version__

FORMAT_VERSION = 2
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
# A row takes far longer to insert than an observation to make, so what a bucket has gained is saved as one row. Its
# input is this mark and a digest, and its outcome is a compressed map of inputs to outcomes, each perhaps in pieces.
PACKED = b"packed"
# Format 1 has rows with this mark, whose maps are plain, and rows that hold one observation.
BUNDLE = b"bundle"
DIGEST_BYTES = 16
MIN_SHARED_BYTES = 1 << 16
_MAX_SHORT_INPUT_BYTES = 1 << 10
# Rows land all over the file, so a short log would be copied back, and wait for the disk, after almost every save.
_LOG_PAGES = 8000
_SELECT_BUCKET = "SELECT input, outcome FROM observations WHERE conditions = ?"
_decode_bundle = msgpack.Decoder(dict[bytes, bytes | list[bytes | texts.StoredText]]).decode
# How MessagePack starts a run of bytes that is at least MIN_SHARED_BYTES long, and under 16 MB.
_LONG_VALUE = re.compile(rb"\xc6(\0[^\0]..)", re.DOTALL)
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
    return hashlib.blake2b(data, digest_size=DIGEST_BYTES).digest()


# Every program of a task is given the same inputs.
_digest_of_short_input = lru_cache(maxsize=4096)(digest)


def _digest_of_input(given: bytes) -> bytes:
    return _digest_of_short_input(given) if len(given) <= _MAX_SHORT_INPUT_BYTES else digest(given)


def source_digest(source: str) -> str:
    return digest(source.encode("utf-8", "surrogatepass")).hex()


def _compressed(bundle: bytes) -> bytes:
    if len(bundle) >= MIN_SHARED_BYTES:
        return zlib.compress(bundle, 1)
    # Setting up zlib's full tables takes longer than packing a small bundle.
    packer = zlib.compressobj(1, wbits=12, memLevel=4)
    return packer.compress(bundle) + packer.flush()


class Cache:
    """One process's connection to the cache. With no path, an observation lasts only as long as its bucket.

    With `keeps_all`, a cache that has no path keeps every observation and text until it is closed.
    """

    def __init__(self, path: Path | None, *, keeps_all: bool = False) -> None:
        self._path = path
        self.keeps_all = keeps_all or path is not None
        self._unsaved: dict[bytes, tuple[Conditions, dict[bytes, bytes]]] = {}
        self._saved_at = time.monotonic()
        self._version = FORMAT_VERSION
        with self._translating_errors():
            # With no name, SQLite makes a nameless file, and only once its own memory is full.
            self._connection = sqlite3.connect(path or "", timeout=BUSY_SECONDS)
            self.texts = texts.TextStore(self._connection, self._translating_errors)
            try:
                self._set_up_database()
            except BaseException:
                self._connection.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            self.save()
        finally:
            self._connection.close()

    def bucket(self, conditions: Conditions) -> "CacheBucket":
        """Read everything that has been observed under these conditions."""
        key = digest(ascii(tuple(conditions)).encode())
        if key in self._unsaved:
            self.save()
        outcomes: dict[bytes, bytes] = {}
        with self._translating_errors():
            for given, outcome in self._connection.execute(_SELECT_BUCKET, (key,)):
                if len(given) == DIGEST_BYTES:
                    outcomes[given] = outcome
                    continue
                bundle = _decode_bundle(outcome if given.startswith(BUNDLE) else zlib.decompress(outcome))
                outcomes |= {name: self._joined(each) for name, each in bundle.items()}
        return CacheBucket(self, key, conditions, outcomes)

    def add(self, bucket: "CacheBucket", given: bytes, outcome: bytes) -> None:
        """Queue an outcome to be saved under the digest of its input. Unlike `CacheBucket.put`, this keeps no copy."""
        if not self.keeps_all:
            return
        if bucket.key not in self._unsaved:
            self._unsaved[bucket.key] = bucket.conditions, {}
        self._unsaved[bucket.key][1][given] = outcome
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.save()

    def forget_texts(self) -> None:
        """Drop the stored texts if no observation is kept, since nothing can refer to them once its bucket is gone."""
        if not self.keeps_all:
            self.texts.clear()

    def save(self) -> None:
        if self._unsaved:
            conditions = [(key, *fields) for key, (fields, _) in self._unsaved.items()]
            rows = [self._row_for(key, outcomes) for key, (_, outcomes) in self._unsaved.items()]
            with self._translating_errors(), self._connection:
                self._connection.executemany("INSERT OR IGNORE INTO conditions VALUES (?,?,?,?,?,?,?,?,?)", conditions)
                self._connection.executemany("INSERT OR IGNORE INTO observations VALUES (?,?,?)", rows)
                if self._version < FORMAT_VERSION:
                    self._connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._version = FORMAT_VERSION
            self._unsaved.clear()
        self._saved_at = time.monotonic()

    def _row_for(self, key: bytes, outcomes: dict[bytes, bytes]) -> tuple[bytes, bytes, bytes]:
        bundle = msgpack.encode({given: self._in_pieces(outcome) for given, outcome in outcomes.items()})
        return key, PACKED + digest(bundle), _compressed(bundle)

    def _in_pieces(self, outcome: bytes) -> bytes | list[bytes | texts.Text]:
        """An outcome with each long value in it moved to `texts`, since many programs and runs give the same one.

        The pieces join up to the outcome wherever it is cut, so it does not matter if a cut is not at a real value.
        """
        if len(outcome) < MIN_SHARED_BYTES:
            return outcome
        pieces: list[bytes | texts.Text] = []
        done = 0
        while found := _LONG_VALUE.search(outcome, done):
            end = found.end() + int.from_bytes(found[1])
            if end > len(outcome):
                break
            pieces += outcome[done : found.end()], self.texts.keep(io.BytesIO(outcome[found.end() : end]), is_own=True)
            done = end
        return [*pieces, outcome[done:]]

    def _joined(self, outcome: bytes | list[bytes | texts.StoredText]) -> bytes:
        if isinstance(outcome, bytes):
            return outcome
        return b"".join(piece if isinstance(piece, bytes) else self.texts.read(piece) for piece in outcome)

    def _set_up_database(self) -> None:
        [version] = self._connection.execute("PRAGMA user_version").fetchone()
        self._version = version or FORMAT_VERSION
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self._path}: written by a newer keyvet (format {version}); upgrade, or use another --out"
            )
        if version == 0:
            self._connection.executescript(SCHEMA)
        self._connection.execute(texts.SCHEMA)  # a file that lacks it is whole, and needs nothing else
        self._connection.execute("PRAGMA synchronous = NORMAL")
        self._connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turn a failure of the database into one of keyvet's errors, with a remedy if the file is damaged."""
        try:
            yield
        except (sqlite3.Error, DecodeError, zlib.error) as error:
            if not isinstance(error, sqlite3.Error) or getattr(error, "sqlite_errorcode", None) in _DAMAGED:
                raise InputError(f"{self._path}: {error}; delete it, and the work will be done again") from None
            raise KeyvetError(f"{self._path or 'a temporary file'}: {error}") from None


class CacheBucket:
    """The observations of one program under one set of conditions."""

    def __init__(self, cache: Cache, key: bytes, conditions: Conditions, outcomes: dict[Any, bytes]) -> None:
        self.key = key
        self.conditions = conditions
        self.is_new = not outcomes
        self._cache = cache
        self._outcomes = outcomes

    def get(self, given: bytes, prefix: bytes = b"") -> bytes | None:
        """The outcome for an input. With a `prefix`, the input is the two together."""
        if not self._outcomes:  # as in a first run, which is then spared the digest
            return None
        return self._outcomes.get(_digest_of_input(prefix + given) if self._cache.keeps_all else (prefix, given))

    def put(self, given: bytes, outcome: bytes, prefix: bytes = b"") -> None:
        if not self._cache.keeps_all:  # then no digest is needed, and that of a large input takes longer than its run
            self._outcomes[prefix, given] = outcome
            return
        key = _digest_of_input(prefix + given)
        self._outcomes[key] = outcome
        self._cache.add(self, key, outcome)
