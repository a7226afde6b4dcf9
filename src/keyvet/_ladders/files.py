"""List and copy the files of a ladder's folders, and clean up after a command that was cut short."""

import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from keyvet._core.errors import InputError, reading
from keyvet._core.folder_names import MANIFEST
from keyvet._guest.lockdown import scratch
from keyvet._reporting.manifest import OBSERVATIONS

_SKIPPED_NAMES = frozenset({"__pycache__", ".git", ".hg", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
# A folder with one of these is a virtual environment or holds keyvet's results. An earlier loop's results include the
# evidence that a rung does not reveal.
_SKIPPED_FOLDER_MARKERS = ("pyvenv.cfg", MANIFEST, OBSERVATIONS)

# The status of everything in a folder, by path.
FolderSnapshot = Mapping[str, os.stat_result]


def list_files(folder: Path, private: Collection[Path] = ()) -> Iterator[str]:
    """Relative paths in a fixed order, without caches, virtual environments, keyvet's results and what is `private`."""

    def refuse(error: OSError) -> None:
        with reading():
            raise error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not _is_skipped(Path(parent, name), private))
        for name in sorted(files):
            path = Path(parent, name)
            if path.is_file() and not _is_skipped(path, private):
                yield path.relative_to(folder).as_posix()


def _is_skipped(path: Path, private: Collection[Path]) -> bool:
    if path.name in _SKIPPED_NAMES or any(os.path.isfile(path / name) for name in _SKIPPED_FOLDER_MARKERS):
        return True
    return path.resolve() in private


def copy_files(source: Path | None, target: Path, private: Collection[Path] = ()) -> list[str]:
    """Copy the files that `list_files` gives, and return their names.

    A link to a file becomes that file. Modes and times are kept, as `make` needs.
    """
    target.mkdir(exist_ok=True)
    if source is None:
        return []
    names = list(list_files(source, private))
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copy2(source / name, target / name)
        except OSError as error:
            raise InputError(f"{error.filename}: cannot be copied: {error.strerror}") from None
    return names


def take_snapshot(folder: Path) -> FolderSnapshot:
    return dict(_walk(folder))


def remove_additions(folder: Path, snapshot: FolderSnapshot) -> None:
    """Remove what is new since the snapshot, and cut back the files that grew.

    A snapshot holds no contents, so what was deleted or overwritten does not come back.
    """
    for path, now in _walk(folder):
        before = snapshot.get(path)
        with suppress(OSError):
            if before is None and stat.S_ISDIR(now.st_mode):
                scratch.remove(path)
            elif before is None:
                os.unlink(path)
            elif stat.S_ISREG(now.st_mode) and now.st_ino == before.st_ino and now.st_size > before.st_size:
                os.truncate(path, before.st_size)


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Everything under a folder. It follows no link, and does not recurse, since the folders may be very deep."""
    pending = [str(folder)]
    while pending:
        with suppress(OSError):
            for entry in list(os.scandir(pending.pop())):
                yield entry.path, entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
