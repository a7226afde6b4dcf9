"""The rows in which the cache stores observations."""

import random
import sqlite3
from contextlib import closing

from msgspec import msgpack

from keyvet._core.cache import Cache, Conditions, digest

CONDITIONS = Conditions("program", "f", "", 0, 0, "")


def test_the_rows_of_format_1_are_read_beside_new_ones(tmp_path):
    path = tmp_path / "cache"
    with Cache(path) as cache:
        key = cache.bucket(CONDITIONS).key
    rows = [
        (key, digest(b"one"), b"single"),
        (key, b"bundle" + digest(b""), msgpack.encode({digest(b"two"): b"bundled"})),
    ]
    with closing(sqlite3.connect(path)) as raw, raw:
        raw.executemany("INSERT INTO observations VALUES (?,?,?)", rows)
        raw.execute("PRAGMA user_version = 1")
    with Cache(path) as cache:
        cache.bucket(CONDITIONS).put(b"new", b"packed")
    with Cache(path) as cache, closing(sqlite3.connect(path)) as raw:
        assert list(map(cache.bucket(CONDITIONS).get, (b"one", b"two", b"new"))) == [b"single", b"bundled", b"packed"]
        assert raw.execute("PRAGMA user_version").fetchone() == (2,)


def test_a_long_value_is_stored_once_and_every_outcome_comes_back_whole(tmp_path):
    path, value = tmp_path / "cache", random.Random(0).randbytes(300_000)
    outcomes = [msgpack.encode([number, value, value]) for number in range(10)]
    outcomes += [b"\xc6\0\1\0\0" + b"x" * size for size in (65_535, 65_536, 65_537)]
    with Cache(path) as cache:
        for number, outcome in enumerate(outcomes):
            cache.bucket(CONDITIONS).put(b"%d" % number, outcome)
    with Cache(path) as cache:
        assert [cache.bucket(CONDITIONS).get(b"%d" % number) for number in range(len(outcomes))] == outcomes
    assert path.stat().st_size < 2 * len(value)
