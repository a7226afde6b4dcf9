"""The results of earlier runs on projects, stored by the digest of all that they depend on.

It is only a cache: if it cannot be opened or written, everything is run again.
"""

import json
import sqlite3
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from keyvet._languages.toolchains.build_cache import cache_folder

FORMAT_VERSION = 1
MAX_BYTES = 1 << 28


class ResultCache:
    """Values of JSON by key. One that is not `is_on` has nothing and keeps nothing."""

    def __init__(self, is_on: bool) -> None:
        self._database: sqlite3.Connection | None = None
        self._used: list[str] = []
        if not is_on:
            return
        with suppress(OSError, sqlite3.Error):
            folder = cache_folder() / "projects"
            folder.mkdir(0o700, parents=True, exist_ok=True)
            database = sqlite3.connect(folder / f"results-{FORMAT_VERSION}.sqlite", timeout=10)
            database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, used REAL, value BLOB)")
            self._database = database

    @property
    def is_on(self) -> bool:
        return self._database is not None

    def get(self, key: str) -> Any:
        with suppress(sqlite3.Error, zlib.error, ValueError):
            row = self._database and self._database.execute("SELECT value FROM results WHERE key = ?", [key]).fetchone()
            if row:
                self._used.append(key)
                return json.loads(zlib.decompress(row[0]))
        return None

    def put(self, values: Mapping[str, object]) -> None:
        if not self._database or not values:
            return
        rows = [(key, time.time(), zlib.compress(json.dumps(value).encode(), 1)) for key, value in values.items()]
        with suppress(sqlite3.Error), self._database:
            self._database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        """Drop what has gone unused for longest, if the cache has grown too large."""
        if not self._database:
            return
        with suppress(sqlite3.Error), self._database:
            used = [(time.time(), key) for key in self._used]
            self._database.executemany("UPDATE results SET used = ? WHERE key = ?", used)
            totals = "SELECT key, SUM(LENGTH(value)) OVER (ORDER BY used DESC) AS total FROM results"
            self._database.execute(
                f"DELETE FROM results WHERE key IN (SELECT key FROM ({totals}) WHERE total > ?)", [MAX_BYTES]
            )
        self._database.close()
