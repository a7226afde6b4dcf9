"""The files of a problem package: finding packages, listing what they hold, and reading it within bounds."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from keyvet._core.errors import InputError
from keyvet._core.folder_names import MANIFEST
from keyvet._core.texts import Text, describe, digest_of
from keyvet._datasets.files.rows import BadRow, Rows, path_of
from keyvet._datasets.files.shards import shards_of

PROBLEM_YAML = "problem.yaml"
MAX_FILES = 200_000
MAX_DEPTH = 20
# For settings and source, which are read whole. The format's usual limit on a submission is 128 KB.
MAX_SMALL_FILE_BYTES = 8 << 20
# The format has judges ignore any other name, such as that of a hidden file.
_NAME = re.compile(r"[a-zA-Z0-9_][^/]*(?<!~)")
_ARCHIVES = (".kpp", ".zip")
# The first of these marks a folder that keyvet wrote, which may lie inside the package that it was run on.
_OUTPUT_MARK = ".keyvet.json"
_NEVER_COPIED = (".git", "__pycache__")


def packages_in(rows: Rows) -> list[Path] | None:
    """The packages that an input names: one, or a folder of them. None if it is rows."""
    path = path_of(rows)
    if path is None:
        return None
    if path.suffix.lower() in _ARCHIVES and path.is_file():
        raise InputError(f"{path}: if this is a problem package, unzip it and give its folder")
    if path.name == PROBLEM_YAML and path.is_file():
        raise InputError(f"{path}: give the package's folder, {path.parent}")
    if not path.is_dir():
        return None
    found = package_folders(path)
    if found:
        return found
    deeper = next(path.glob(f"*/*/{PROBLEM_YAML}"), None)
    if not deeper and shards_of(path):
        return None
    if (path / MANIFEST).is_file():
        raise InputError(f"{path}: it holds the results of a run; give the copy of the data that is in it")
    advice = (
        f"did you mean {deeper.parent.parent}?"
        if deeper
        else "give a file of tasks, a problem package, or a project's tests"
    )
    raise InputError(f"{path}: it holds no data file, and neither it nor a folder in it has a {PROBLEM_YAML}; {advice}")


def package_folders(folder: Path) -> list[Path]:
    """The folder itself if it is a package, and otherwise the packages that are directly in it."""
    if (folder / PROBLEM_YAML).is_file():
        return [folder]
    return sorted(each.parent for each in folder.glob(f"*/{PROBLEM_YAML}") if _NAME.fullmatch(each.parent.name))


def digest_of_listing(digests: Iterable[tuple[str, str]]) -> str:
    """One digest for a folder, from the name and the digest of each file in it."""
    lines = sorted(f"{digest} {name}\n" for name, digest in digests)
    return hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()


class PackageFolder:
    """One package. Its files are named by their paths within it. A fault in it raises `BadRow`."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.name = Path(os.path.abspath(path)).name
        self._digests: dict[str, str] = {}

    @cached_property
    def all_files(self) -> list[str]:
        """Every file, hidden ones too, in order."""
        return sorted(self._walk(self.path, "", count(1)), key=lambda name: name.split("/"))

    @cached_property
    def _files(self) -> dict[str, None]:
        return dict.fromkeys(name for name in self.all_files if all(map(_NAME.fullmatch, name.split("/"))))

    def has(self, name: str) -> bool:
        return name in self._files

    def files_in(self, folder: str) -> list[str]:
        """The files at any depth under a folder, named from there."""
        start = f"{folder}/"
        return [name.removeprefix(start) for name in self._files if name.startswith(start)]

    def entries_in(self, folder: str) -> list[str]:
        """The files, and the folders that hold any, that lie directly in a folder."""
        return list(dict.fromkeys(name.partition("/")[0] for name in self.files_in(folder)))

    def text(self, name: str) -> Text:
        """A file of any size."""
        path = self.path / name
        with path.open("rb") as file:
            text = describe(file, str(path))
        self._digests[name] = digest_of(text)
        return text

    def data(self, name: str) -> bytes:
        with (self.path / name).open("rb") as file:
            data = file.read(MAX_SMALL_FILE_BYTES + 1)
        if len(data) > MAX_SMALL_FILE_BYTES:
            raise BadRow(f"{name} is larger than {MAX_SMALL_FILE_BYTES >> 20} MB, the limit for all but test data")
        self._digests[name] = hashlib.sha256(data).hexdigest()
        return data

    def yaml(self, name: str, constants: "Constants | None" = None) -> dict[str, Any]:
        """The settings in a YAML file, with every value as text. There are none if it is absent."""
        import yaml  # late, since only packages need it

        if not self.has(name):
            return {}
        data = constants.fill(self.data(name)) if constants else self.data(name)
        try:
            # This loader builds only text, lists and mappings, and leaves `1e-6` and `010` as they were typed.
            settings = yaml.load(data, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise BadRow(f"{name} is not YAML: {' '.join(str(error).split())[:200]}") from None
        if settings and not isinstance(settings, dict):
            raise BadRow(f"{name} must hold keys with their values")
        return {key: value for key, value in (settings or {}).items() if value not in ("", "null", "~")}

    def is_executable(self, name: str) -> bool:
        return bool((self.path / name).stat().st_mode & 0o100)

    @property
    def digest(self) -> str:
        """A digest of every file that has been read, which is all that can bear on a result."""
        return digest_of_listing(self._digests.items())

    def _walk(self, folder: Path, prefix: str, seen: Iterator[int]) -> Iterator[str]:
        if prefix.count("/") > MAX_DEPTH:
            raise BadRow(
                f"its folders are nested more than {MAX_DEPTH} deep, or a link leads in a circle: {prefix:.100}"
            )
        with os.scandir(folder) as entries:
            for entry in entries:
                name = prefix + entry.name
                if next(seen) > MAX_FILES:
                    raise BadRow(f"it has more than {MAX_FILES:,} files and folders")
                if entry.name in _NEVER_COPIED:
                    continue
                real = Path(os.path.realpath(entry) if entry.is_symlink() else entry.path)
                if not real.is_relative_to(self.path):
                    raise BadRow(f"{name} is a link that leads out of the package; put a copy there, as `cp -rL` does")
                if entry.is_file():
                    yield name
                elif entry.is_dir() and not (real / _OUTPUT_MARK).exists():
                    yield from self._walk(real, f"{name}/", seen)
                elif entry.is_symlink() and PurePosixPath(name).parts[0] in ("data", "submissions"):
                    raise BadRow(f"{name} is a link to nothing")


class Constants:
    """The constants of problem.yaml, which stand for `{{name}}` in a package's programs and settings."""

    _USE = re.compile(rb"\{\{([a-zA-Z_]\w*(?:\.\w+)?)\}\}")

    def __init__(self, given: object) -> None:
        self._values: dict[bytes, bytes] = {}
        for name, value in given.items() if isinstance(given, dict) else ():
            variants = value if isinstance(value, dict) else {"value": value}
            for variant, text in variants.items():
                if isinstance(text, str):
                    self._values[f"{name}.{variant}".encode()] = text[:1000].encode(errors="replace")
            if f"{name}.value".encode() in self._values:
                self._values[name.encode()] = self._values[f"{name}.value".encode()]

    def fill(self, data: bytes) -> bytes:
        if not self._values:
            return data
        added = sum(len(self._values.get(use[1], b"")) for use in self._USE.finditer(data))
        if len(data) + added > MAX_SMALL_FILE_BYTES:
            raise BadRow(f"a file is larger than {MAX_SMALL_FILE_BYTES >> 20} MB once its constants are filled in")
        return self._USE.sub(lambda use: self._values.get(use[1], use[0]), data)
