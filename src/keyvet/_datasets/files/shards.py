"""An input that is several files: those that the user lists, or the data files in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from keyvet._core.errors import InputError, reading
from keyvet._core.folder_names import MANIFEST
from keyvet._datasets.files.rows import Rows, path_of

_DATA_FILE = re.compile(r".*\.(parquet|jsonl?|ndjson|csv|tsv)(\.gz)?", re.IGNORECASE)
# Hugging Face's libraries describe a data set in these.
_DESCRIPTIONS = frozenset({"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"})


class Shards(NamedTuple):
    """Files in the order in which they are read, by their paths from a folder that holds them all."""

    folder: Path
    names: list[str]

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.names]


def shards_of(rows: Rows | None) -> Shards | None:
    """The files of an input that is a folder of data files or a list of paths, and None for any other input."""
    path = path_of(rows)
    if path:
        files = list(_data_files_in(path)) if path.is_dir() else []
        return Shards(path, [file.relative_to(path).as_posix() for file in files]) if files else None
    if not (isinstance(rows, list | tuple) and rows and all(isinstance(each, str | os.PathLike) for each in rows)):
        return None
    files = []
    for given in map(Path, rows):
        inside = list(_data_files_in(given)) if given.is_dir() else [given]
        if not inside:
            raise InputError(f"{given}: it holds no data file; give problem packages as one folder that holds them")
        files += inside
    return _from_common_folder(files)


def files_of(rows: Rows | None) -> list[Path]:
    """Every path that an input is read from."""
    shards = shards_of(rows)
    return shards.paths if shards else list(filter(None, [path_of(rows)]))


def _from_common_folder(files: list[Path]) -> Shards:
    absolute = list(map(os.path.abspath, files))
    seen = set()
    for file, path in zip(files, absolute, strict=True):
        if path in seen:
            raise InputError(f"{file}: it is given twice")
        seen.add(path)
    folder = os.path.commonpath(list(map(os.path.dirname, absolute)))
    names = [os.path.relpath(path, folder) for path in absolute]
    return Shards(Path(folder if files[0].is_absolute() else os.path.relpath(folder)), names)


def _data_files_in(folder: Path) -> Iterator[Path]:
    """The data files at any depth, with `part2` before `part10`. What keyvet wrote is no input."""
    if (folder / MANIFEST).is_file():
        return
    with reading(folder):
        entries = sorted(folder.iterdir(), key=lambda path: re.sub(r"\d+", lambda found: found[0].zfill(20), path.name))
    for path in entries:
        if path.name.startswith(".") or path.name in _DESCRIPTIONS:
            continue
        if path.is_dir():
            if not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
                yield from _data_files_in(path)
        elif _DATA_FILE.fullmatch(path.name):
            yield path
