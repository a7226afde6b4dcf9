"""The files of a folder that belongs to a ladder."""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._reporting.manifest import MANIFEST, OBSERVATIONS

_SKIPPED = frozenset({"__pycache__", ".git", ".hg", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
# An earlier loop's folder holds the evidence that a rung does not reveal.
_SIGNS_OF_SKIPPED = ("pyvenv.cfg", MANIFEST, OBSERVATIONS)


def files_in(folder: Path, private: Collection[Path] = ()) -> Iterator[str]:
    """In a fixed order, without caches, virtual environments, keyvet's results and what is `private`."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    def is_wanted(path: Path) -> bool:
        is_skipped = path.name in _SKIPPED or any(os.path.isfile(path / name) for name in _SIGNS_OF_SKIPPED)
        return not is_skipped and path.resolve() not in private

    for top, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if is_wanted(Path(top, name)))
        paths = (Path(top, name) for name in sorted(files))
        yield from (path.relative_to(folder).as_posix() for path in paths if path.is_file() and is_wanted(path))


def copy_files(source: Path | None, target: Path, private: Collection[Path] = ()) -> list[str]:
    """A link to a file becomes that file. Modes and times are kept, as `make` needs."""
    target.mkdir(exist_ok=True)
    names = list(files_in(source, private)) if source else []
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copy2(Path(source or "", name), target / name)
        except OSError as error:
            raise InputError(f"{error.filename}: cannot be copied: {error.strerror}") from None
    return names
