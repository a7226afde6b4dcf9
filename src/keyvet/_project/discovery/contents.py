"""List a project's files, with a digest of each, so that results can be stored by content."""

import csv
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._core.folder_names import MANIFEST

MAX_FILES = 200_000
# A larger file is known by its size and its time, and not by its content.
MAX_HASHED_BYTES = 1 << 22
_NOT_THE_PROJECTS = re.compile(r"\.(git|hg|svn|tox|nox|hypothesis|\w+_cache|cache|coverage)|node_modules|site-packages")
# The files that mark an environment, a cache or keyvet's results.
_FOREIGN_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", MANIFEST)


class ProjectContents:
    """The files under a folder, without the `ignored` ones. Environments, caches and the like are `set_aside`."""

    def __init__(self, top: Path, ignored: Collection[Path] = ()) -> None:
        self.top = top
        self.files: list[Path] = []
        self.set_aside: list[Path] = []
        for folder, folders, names in os.walk(top):
            here = Path(folder)
            if (
                here != top and any(marker in names or marker in folders for marker in _FOREIGN_MARKERS)
            ) or here in ignored:
                self.set_aside.append(here)
                folders.clear()
                continue
            links = [name for name in folders if (here / name).is_symlink()]
            foreign = set(filter(_NOT_THE_PROJECTS.fullmatch, (*folders, *names)))
            self.set_aside += (here / name for name in foreign)
            folders[:] = sorted(set(folders) - foreign - {"__pycache__", *links})
            paths = (here / name for name in sorted({*names, *links} - foreign))
            self.files += (path for path in paths if path not in ignored)
            if len(self.files) > MAX_FILES:
                raise InputError(f"{top}: it has over {MAX_FILES:,} files, which is too many for one project")

    def python_files(self, under: Path) -> list[Path]:
        start = os.path.join(under, "")
        return [path for path in self.files if path.suffix == ".py" and str(path).startswith(start) and path.is_file()]

    @cached_property
    def digests(self) -> dict[Path, str]:
        return {path: _digest_of_file(path) for path in self.files}

    @cached_property
    def digest(self) -> str:
        return digest_of(self.digests.items())


def digest_of(parts: Iterable[object]) -> str:
    """A digest of values whose `repr` is the same in every process."""
    digest = blake2b(digest_size=16)
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
        digest.update(b"\0")
    return digest.hexdigest()


def installed_in(folder: Path) -> Iterator[object]:
    """What tells the packages in a site-packages folder from others, even after they are installed anew."""
    with suppress(OSError):
        for entry in sorted(folder.iterdir()):
            if entry.suffix in (".pth", ".py"):
                yield _digest_of_file(entry)
            elif entry.suffix == ".dist-info":
                yield _digest_of_file(entry / "RECORD")
                yield from map(_digest_of_file, _edited_since(entry / "RECORD"))
            if entry.name != "__pycache__":
                yield entry.name


def _edited_since(record: Path) -> Iterator[Path]:
    """The files of an installed package that were changed after it was installed. There are too many to read all."""
    folder = str(record.parent.parent)
    with suppress(OSError, csv.Error), open(record, encoding="utf-8", errors="replace", newline="") as lines:
        installed = record.stat().st_mtime_ns
        for name, *_ in filter(None, csv.reader(lines)):
            with suppress(OSError, ValueError):
                if not name.endswith(".pyc") and os.stat(f"{folder}/{name}").st_mtime_ns > installed:
                    yield Path(folder, name)


def _digest_of_file(path: Path) -> str:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return str(path.resolve())
        if status.st_size > MAX_HASHED_BYTES:
            return f"{status.st_size} {status.st_mtime_ns}"
        return digest_of([path.read_bytes(), bool(status.st_mode & stat.S_IXUSR)])
    except OSError:
        return "unreadable"
