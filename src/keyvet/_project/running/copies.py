"""Copy a project with other versions of some files, so that its tests can run on an old revision, or can write.

An import can be given another text, but a template or a module that is gone cannot, so these runs get a real folder.
"""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from keyvet._core.errors import KeyvetError
from keyvet._project.discovery.contents import MAX_HASHED_BYTES, ProjectContents

# The contents of some files by their paths in the project. None stands for a file that is not there.
Replacements = Mapping[Path, bytes | None]


def copy_project(contents: ProjectContents, replacements: Replacements, target: Path) -> None:
    """Large files, environments and the like are only linked to."""

    def place_of(path: Path) -> Path:
        place = target / path.relative_to(contents.top)
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    try:
        # These go first, since a link that stood in their way would lead the write into the project itself.
        for path, data in replacements.items():
            if data is not None:
                place_of(path).write_bytes(data)
                if path.is_file():
                    shutil.copymode(path, place_of(path))
        for path in (*contents.files, *contents.set_aside):
            if path not in replacements:
                with suppress(FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError):
                    _copy(path, place_of(path))
    except OSError as error:
        raise KeyvetError(f"the project cannot be copied to {target}: {error.strerror}") from None


def _copy(path: Path, place: Path) -> None:
    if path.is_symlink():
        place.symlink_to(path.readlink())
    elif not path.is_file() or path.stat().st_size > MAX_HASHED_BYTES:
        place.symlink_to(path)
    elif not place.exists():
        shutil.copy2(path, place)
