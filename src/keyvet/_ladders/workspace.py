"""A fresh copy of a ladder's source for each candidate, and the watch on what it may not change."""

import hashlib
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from keyvet._errors import InputError
from keyvet._guest import scratch
from keyvet._ladders.attempt import Attempt
from keyvet._ladders.candidates import Editable
from keyvet._ladders.patches import Unfit
from keyvet._ladders.trees import copy_files
from keyvet._run.commands import Commands
from keyvet._write.certificate import digest_of_file
from keyvet._write.text import plain_text, unified_diff


class Workspace:
    """The source and the tests are copied once, so that a change to the originals cannot reach a run."""

    def __init__(
        self,
        commands: Commands,
        source: Path | None,
        tests: Path | None,
        editable: Sequence[str],
        private: Collection[Path],
    ) -> None:
        self._commands = commands
        self._base, self._tests = commands.root / "base", commands.root / "tests"
        self.editable = Editable(editable, self._base)
        self.names = copy_files(source, self._base, private)
        copied = [*(self._base / name for name in self.names)]
        copied += [self._tests / name for name in copy_files(tests, self._tests, private)]
        listing = [(str(path.relative_to(commands.root)), digest_of_file(path)) for path in copied]
        self.digest = hashlib.sha256(ascii(listing).encode()).hexdigest()
        self._protected = [name for name in self.names if name not in self.editable]
        self._marks: list[object] = []

    def lay_out(self, changes: Mapping[str, bytes]) -> Attempt:
        work = self._commands.work
        scratch.empty(str(work))
        shutil.copytree(self._base, work, symlinks=True, dirs_exist_ok=True)
        for name, data in changes.items():
            path = work / name
            if Path(os.path.realpath(path)) != path:
                raise Unfit(f"{name} is a link, or is inside one")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                if path.is_file():
                    path.chmod(path.stat().st_mode | 0o200)
                path.write_bytes(data)
            except (IsADirectoryError, NotADirectoryError, FileExistsError):
                raise Unfit(f"{name} would be both a file and a folder") from None
        self._marks = [*map(self._mark, self._protected)]
        return Attempt(self._commands, dict(changes), self._tests)

    def keep_as_base(self, protected: Sequence[str]) -> None:
        """Every candidate starts from the workspace as it is now."""
        if missing := [name for name in protected if self._mark(name) is None]:
            raise InputError(f"`keep` names {missing[0]}, but the ladder's setup made no such file")
        self._protected += protected
        scratch.remove(str(self._base))
        shutil.copytree(self._commands.work, self._base, symlinks=True)

    def tampered_with(self) -> str | None:
        """A command cannot set a file's times, so they show a write even if the bytes were put back."""
        pairs = zip(self._protected, self._marks, strict=True)
        return next((name for name, mark in pairs if self._mark(name) != mark), None)

    def diff(self, changes: Mapping[str, bytes]) -> str:
        return "".join(
            _diff(name, self.editable.original(name), data, name in self.names) for name, data in changes.items()
        )

    def _mark(self, name: str) -> object:
        try:
            facts = (self._commands.work / name).lstat()
        except OSError:
            return None
        return facts.st_ino, facts.st_size, facts.st_mtime_ns


def _diff(name: str, before: bytes, after: bytes, existed: bool) -> str:
    try:
        if b"\0" not in before + after:
            diff = unified_diff(name, before.decode(), after.decode())
            return diff if existed or not diff else "--- /dev/null\n" + diff.partition("\n")[2]
    except UnicodeDecodeError:
        pass
    return f"Binary files a/{plain_text(name)} and b/{plain_text(name)} differ\n"
