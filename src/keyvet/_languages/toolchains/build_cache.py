"""The build cache: the folders that compilers made, kept for every worker and every later run of this user.

An entry is a folder, named by a digest of the sources and the toolchain. It is made under another name and then moved,
so it is whole or absent. The entries that have gone unused for longest are removed when the cache grows too large.
Anything here can be made again, so the whole cache may be deleted between runs.
"""

import atexit
import fcntl
import os
import random
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from keyvet._core.limits import MEGABYTE

FORMAT_VERSION = 1
MAX_BYTES = 2048 * MEGABYTE
# Measuring the cache reads all its folders, so that is done after only one build in this many.
BUILDS_FOR_EACH_PRUNING = 100
# An entry that was used this lately may be in use now.
MIN_IDLE_SECONDS = 60


class BuildCache:
    """The cache in one folder. `programs` holds builds, and `precompiled` holds what compilers may read."""

    def __init__(self, root: Path) -> None:
        self.programs = root / "programs"
        self.precompiled = root / "precompiled"
        self._locks = root / "locks"
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.programs, self.precompiled, self._locks):
            folder.mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=self.programs).close()  # which fails now if the folder cannot be written

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Keep other workers from making the same entry. Gives False if one is doing so and `wait` is false."""
        with (self._locks / name).open("wb") as file:
            is_ours = True
            try:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                is_ours = False
            except OSError:
                pass  # some network file systems cannot lock, and then the work may be done twice
            yield is_ours

    def has(self, entry: Path) -> bool:
        """Whether the entry is there. It then counts as just used."""
        try:
            os.utime(entry)
        except FileNotFoundError:
            return False
        return True

    def store(self, made: Path, entry: Path) -> None:
        """Copy a folder that untrusted code has written."""
        draft = Path(tempfile.mkdtemp(dir=entry.parent, prefix=".draft-"))
        try:
            _copy_plain_files(made, draft)
            with suppress(OSError):  # another worker was first
                draft.rename(entry)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        if random.SystemRandom().randrange(BUILDS_FOR_EACH_PRUNING) == 0:
            self.prune(MAX_BYTES)

    def prune(self, max_bytes: int) -> None:
        entries = []
        for entry in (*self.programs.iterdir(), *self.precompiled.iterdir()):
            with suppress(OSError):  # another worker is pruning too
                size = sum(path.lstat().st_blocks * 512 for path in (entry, *entry.rglob("*")))
                entries.append((entry.stat().st_mtime, size, entry))
        total = sum(size for _, size, _ in entries)
        for used_at, size, entry in sorted(entries):
            if total <= max_bytes or time.time() - used_at < MIN_IDLE_SECONDS:
                break
            with suppress(OSError):  # moved first, so that nobody finds half of it
                shutil.rmtree(entry.rename(entry.with_name(f".removed-{os.getpid()}-{entry.name[-32:]}")))
            total -= size


def build_cache() -> BuildCache:
    """The user's cache, or one that lasts as long as this process if that cannot be written."""
    return _open(cache_folder())


def cache_folder() -> Path:
    """The folder that holds all of keyvet's caches for this user."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).resolve() / "keyvet"


@lru_cache(maxsize=1)
def _open(folder: Path) -> BuildCache:
    try:
        return BuildCache(folder / f"builds-{FORMAT_VERSION}")
    except OSError:
        temporary = tempfile.mkdtemp(prefix="keyvet-builds-")
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)
        return BuildCache(Path(temporary).resolve())


def _copy_plain_files(source: Path, target: Path) -> None:
    """Copy files and folders. A link is followed only to a file in the same folder, or it could lead to an answer."""
    for folder, _, names in os.walk(source):
        copy = target / Path(folder).relative_to(source)
        copy.mkdir(exist_ok=True)
        for name in names:
            real = Path(os.path.realpath(Path(folder, name)))
            if real.is_relative_to(source) and real.is_file():
                shutil.copyfile(real, copy / name)
                (copy / name).chmod(0o755 if real.stat().st_mode & stat.S_IXUSR else 0o644)
