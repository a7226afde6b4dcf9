"""The rows in which the cache stores observations."""

import sqlite3
from contextlib import closing

from keyvet._core.cache import Cache, Conditions, digest


def test_observations_that_were_saved_one_to_a_row_are_still_read(tmp_path):
    path, conditions = tmp_path / "cache", Conditions("program", "f", "", 0, 0, "")
    with Cache(path) as cache:
        bucket = cache.bucket(conditions)
        bucket.put(b"new", b"small")
        bucket.put(b"long", b"x" * 100_000)
    with closing(sqlite3.connect(path)) as raw, raw:
        raw.execute("INSERT INTO observations VALUES (?,?,?)", (bucket.key, digest(b"old"), b"single"))
    with Cache(path) as cache:
        assert list(map(cache.bucket(conditions).get, (b"new", b"long", b"old"))) == [
            b"small",
            b"x" * 100_000,
            b"single",
        ]
