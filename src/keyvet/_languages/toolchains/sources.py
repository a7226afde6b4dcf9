"""Lay a program out as the files that its toolchain builds, and find its main file and class."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from keyvet._core.cache import digest
from keyvet._core.tasks import Code, CodeFile
from keyvet._core.toolchains import Toolchain
from keyvet._languages.toolchains.tokens import classes_in

_MAIN_STEMS = ("__main__", "main", "Main")
_DEFAULT_CLASS = "Main"
MAX_NAME_BYTES = 200
# A class gives its name to a file and to a command's argument.
_CLASS_NAME = re.compile(r"[\w$][\w.$]{0,199}")


class Sources(NamedTuple):
    """A program's files. `compiled` are the names of those in its language, and `main` is the one to start."""

    files: tuple[CodeFile, ...]
    compiled: tuple[str, ...]
    main: str
    main_class: str
    # These are added to the end of each command that builds it.
    extra_flags: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        return digest(msgspec.msgpack.encode(self)).hex()

    def matches(self, pattern: str) -> bool:
        """Whether each of the files that are compiled has the pattern."""
        return all(re.search(pattern.encode(), file.data) for file in self.files if file.name in self.compiled)


def sources_of(code: Code, toolchain: Toolchain) -> Sources:
    needs_class = any("{class}" in word for word in toolchain.run)
    own = code.files or (_only_file(code.source, toolchain, needs_class, code.included),)
    files = {file.name: file for file in (*own, *code.included)}
    compiled = sorted(name for name in files if PurePosixPath(name).suffix in toolchain.suffixes)
    main = _main_file(compiled, own[0].name, code.entry)
    main_class = ""
    if needs_class:
        found = [
            classes_in(files[name].data.decode(errors="replace")).main for name in (main, *compiled) if name in files
        ]
        main_class = next(filter(_CLASS_NAME.fullmatch, (code.entry, *found)), _DEFAULT_CLASS)
    return Sources(tuple(files.values()), tuple(compiled), main, main_class)


def write_files(files: tuple[CodeFile, ...], folder: Path) -> None:
    for file in files:
        path = folder / file.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)
        if file.is_executable:
            path.chmod(0o755)


def _only_file(source: str, toolchain: Toolchain, needs_class: bool, included: tuple[CodeFile, ...]) -> CodeFile:
    """A file for a program that came as text. Beside a driver that the task includes, it must not be the main file."""
    stem = "solution" if included else "main"
    if needs_class:
        public = classes_in(source).public
        if _CLASS_NAME.fullmatch(public) and len(public.encode()) <= MAX_NAME_BYTES:
            stem = public
    return CodeFile(stem + toolchain.suffixes[0], source.encode(errors="replace"))


def _main_file(compiled: list[str], first_own: str, entry: str) -> str:
    if entry in compiled:
        return entry
    for stem in _MAIN_STEMS:
        for name in compiled:
            if name.rpartition(".")[0] == stem:
                return name
    if first_own in compiled or not compiled:
        return first_own
    return compiled[0]
