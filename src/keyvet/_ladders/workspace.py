"""A fresh copy of a ladder's source for each candidate, and the watch on what it may not change."""

import difflib
import hashlib
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._guest import scratch
from keyvet._ladders.attempt import Attempt
from keyvet._ladders.candidates import Editable
from keyvet._ladders.patches import NO_FILE, Unfit, lines_of
from keyvet._ladders.trees import copy_files
from keyvet._reporting.manifest import digest_of_file
from keyvet._sandbox.commands import Commands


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
        self._base, self._tests = commands.root / "base", commands.work.with_name("tests")
        self.editable = Editable(editable, self._base)
        self.names = copy_files(source, self._base, private)
        copied = [*(self._base / name for name in self.names)]
        self._spare_tests = commands.root / "tests"
        copied += [self._spare_tests / name for name in copy_files(tests, self._spare_tests, private)]
        inside = (path.relative_to(self._spare_tests) for path in self._spare_tests.rglob("*"))
        self._test_paths = [self._tests, *(self._tests / path for path in inside)]
        self._test_marks: list[object] | None = None
        listing = [(str(path.relative_to(commands.root)), digest_of_file(path)) for path in copied]
        self.digest = hashlib.sha256(ascii(listing).encode()).hexdigest()
        self._protected = [name for name in self.names if name not in self.editable]
        self._marks: list[object] = []
        # An accepted diff is for the user's own files, whatever the setup makes of them.
        self._given = {name: self.editable.original(name) for name in self.names if name in self.editable}

    def lay_out(self, changes: Mapping[str, bytes]) -> Attempt:
        work = self._commands.work
        if self._test_marks != self._marks_of_tests():
            self._commands.clear(self._tests)
            copy_files(self._spare_tests, self._tests)
            self._test_marks = self._marks_of_tests()
        self._commands.clear(work)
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
        if self._test_marks != self._marks_of_tests():  # only with no isolation
            return "../tests"
        pairs = zip(self._protected, self._marks, strict=True)
        return next((name for name, mark in pairs if self._mark(name) != mark), None)

    def diff(self, changes: Mapping[str, bytes]) -> str:
        """A new empty file goes last, or git would take the next file's header for its own."""
        names = sorted(changes, key=lambda name: not changes[name] and name not in self._given)
        return "".join(_diff(name, self._given.get(name), changes[name]) for name in names)

    def _marks_of_tests(self) -> list[object]:
        try:
            return [
                {*os.listdir(path)} - {"__pycache__"} if path.is_dir() else self._mark(str(path))
                for path in self._test_paths
            ]
        except OSError:
            return []

    def _mark(self, name: str) -> object:
        try:
            facts = (self._commands.work / name).lstat()
        except OSError:
            return None
        return facts.st_ino, facts.st_size, facts.st_mtime_ns


def _diff(name: str, before: bytes | None, after: bytes) -> str:
    """Only a line feed ends a line for `patch`. Bytes that are not UTF-8 are kept, as surrogates."""
    if before is None and not after:
        return f"diff --git a/{name} b/{name}\nnew file mode 100644\n"
    old, new = (data.decode(errors="surrogateescape") for data in (before or b"", after))
    if "\0" in old + new or (before is None and new != after.decode(errors="replace")):
        return f"Binary files a/{name} and b/{name} differ\n"
    label = name + "\t" * (" " in name)
    lines = difflib.unified_diff(
        lines_of(old), lines_of(new), NO_FILE if before is None else f"a/{label}", f"b/{label}"
    )
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
