"""The folder in which a candidate is judged, and the `Attempt` through which a rung uses it.

A ladder's source and tests are copied once, so that a change to the originals cannot reach a run. Commands never see
those master copies. They run in `work`, which is filled afresh for each candidate, beside a read-only `tests`.

A command can write anywhere in `work`. So the workspace notes the status of every file that the candidate may not
change, and the runner asks after each rung whether one has changed.
"""

import hashlib
import os
import shlex
import shutil
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._guest.lockdown import scratch
from keyvet._ladders.candidates import Changes, EditableFiles
from keyvet._ladders.diffs import UnusableCandidate, make_diff
from keyvet._ladders.files import copy_files
from keyvet._reporting.manifest import digest_of_file
from keyvet._sandbox.commands import COMMAND_LIMITS, CommandSandbox, Ran

Command = str | Sequence[str | os.PathLike[str]]
# A file's inode, size and time of change, or None if there is no such file.
_FileStatus = tuple[int, int, int] | None

_SHELL_OPERATORS = ("&&", "||", "|", ";", "<", ">")


def split_command(command: Command) -> tuple[str, ...]:
    """A command's words. Text is split as a shell would split it, but no shell runs it."""
    try:
        parts = shlex.split(command) if isinstance(command, str) else command
        words = tuple(os.fspath(part) for part in parts)
    except (ValueError, TypeError) as error:
        raise InputError(f"the command {command!r:.100} must be text or a list of words: {error}") from None
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise InputError(f"the command {command!r:.100} must have one or more words of text")
    if isinstance(command, str):
        for word in words:
            if word in _SHELL_OPERATORS:
                raise InputError(f"the command {command!r:.100} has {word}, but no shell runs it; write sh -c '...'")
    return words


class Workspace:
    """The copies of a ladder's source and tests, in which one candidate at a time is laid out and run."""

    def __init__(
        self,
        commands: CommandSandbox,
        source: Path | None,
        tests: Path | None,
        editable: Sequence[str],
        private: Collection[Path],
    ) -> None:
        self.path = commands.work
        self.tests = commands.work.with_name("tests")
        # How many commands have been stopped for going over a limit.
        self.limit_stops = 0
        self._commands = commands

        # The names of these two folders are part of the digest.
        self._master_source = commands.root / "base"
        self._master_tests = commands.root / "tests"
        self.source_files = copy_files(source, self._master_source, private)
        test_files = copy_files(tests, self._master_tests, private)
        copies = [self._master_source / name for name in self.source_files]
        copies += [self._master_tests / name for name in test_files]
        listing = [(str(path.relative_to(commands.root)), digest_of_file(path)) for path in copies]
        self.digest = hashlib.sha256(ascii(listing).encode()).hexdigest()

        self.editable = EditableFiles(editable, self._master_source)
        # An accepted diff is for the user's own files, whatever the setup makes of them.
        self._before_setup = self.editable_files()
        self._protected = [name for name in self.source_files if name not in self.editable]
        self._protected_status: dict[str, _FileStatus] = {}
        self._test_paths = [self.tests]
        self._test_paths += [
            self.tests / path.relative_to(self._master_tests) for path in self._master_tests.rglob("*")
        ]
        self._tests_status: list[set[str] | _FileStatus] | None = None

    def editable_files(self) -> dict[str, bytes]:
        """The editable files of the source, as each candidate finds them."""
        return {name: self.editable.original(name) for name in self.source_files if name in self.editable}

    def lay_out(self, changes: Changes) -> "Attempt":
        """Replace the last candidate's files with a fresh copy of the source that has these changes."""
        if self._tests_status != self._status_of_tests():
            self._commands.clear(self.tests)
            copy_files(self._master_tests, self.tests)
            self._tests_status = self._status_of_tests()
        self._commands.clear(self.path)
        shutil.copytree(self._master_source, self.path, symlinks=True, dirs_exist_ok=True)
        for name, data in changes.items():
            self._write(name, data)
        self._protected_status = {name: _status_of(self.path / name) for name in self._protected}
        return Attempt(self, dict(changes))

    def run(self, words: Sequence[str], stdin: bytes, environment: Mapping[str, str] | None, limits: Limits) -> Ran:
        """Run a command in the sandbox. Paths in its output are made relative to the workspace."""
        parent = self.tests.parent  # it holds only the workspace and the tests, and pytest lists it
        ran = self._commands.run(words, stdin, environment, limits, [parent])
        if ran.stopped not in (None, "not_started"):
            self.limit_stops += 1

        # The workspace has another name each time, which would make equal reports differ.
        def with_relative_paths(output: bytes) -> bytes:
            return output.replace(bytes(self.path) + b"/", b"").replace(bytes(parent), b"..")

        return replace(ran, stdout=with_relative_paths(ran.stdout), stderr=with_relative_paths(ran.stderr))

    def keep_setup(self, protected: Sequence[str]) -> None:
        """Make every candidate start from the workspace as it is now, and forbid changes to the `protected` files."""
        for name in protected:
            if _status_of(self.path / name) is None:
                raise InputError(f"`keep` names {name}, but the ladder's setup made no such file")
        self._protected += protected
        scratch.remove(str(self._master_source))
        shutil.copytree(self.path, self._master_source, symlinks=True)

    def find_tampered_file(self) -> str | None:
        """The name of a protected file that has changed since `lay_out`, if any has.

        A command cannot set a file's times, so they show a write even if the bytes were put back.
        """
        if self._tests_status != self._status_of_tests():  # possible only with no isolation
            return "../tests"
        for name, status in self._protected_status.items():
            if _status_of(self.path / name) != status:
                return name
        return None

    def diff(self, changes: Changes) -> str:
        """The changes as a diff against the user's own files."""

        def is_new_and_empty(name: str) -> bool:
            return not changes[name] and name not in self._before_setup

        # A new empty file goes last, or git would take the next file's header for its own.
        names = sorted(changes, key=is_new_and_empty)
        return "".join(make_diff(name, self._before_setup.get(name), changes[name]) for name in names)

    def _write(self, name: str, data: bytes) -> None:
        path = self.path / name
        if Path(os.path.realpath(path)) != path:
            raise UnusableCandidate(f"{name} is a link, or is inside one")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_file():
                path.chmod(path.stat().st_mode | stat.S_IWUSR)
            path.write_bytes(data)
        except (IsADirectoryError, NotADirectoryError, FileExistsError):
            raise UnusableCandidate(f"{name} would be both a file and a folder") from None

    def _status_of_tests(self) -> list[set[str] | _FileStatus]:
        """The names in each folder of the tests, and the status of each file."""
        status: list[set[str] | _FileStatus] = []
        try:
            for path in self._test_paths:
                if path.is_dir():
                    status.append(set(os.listdir(path)) - {"__pycache__"})
                else:
                    status.append(_status_of(path))
        except OSError:
            return []
        return status


def _status_of(path: Path) -> _FileStatus:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Attempt:
    """A candidate in its workspace, as a rung sees it.

    `changes` are the candidate's files, as it gave them. `tests` is the path of the ladder's copy of its own tests.
    """

    def __init__(self, workspace: Workspace, changes: Changes) -> None:
        self.changes = changes
        self.tests = workspace.tests
        self._workspace = workspace

    def run(
        self,
        command: Command,
        *,
        stdin: str | bytes = b"",
        environment: Mapping[str, str] | None = None,
        limits: Limits | None = None,
    ) -> Ran:
        """Run a command in the sandbox, in the workspace. The tests are at ../tests, and cannot be changed."""
        if isinstance(stdin, str):
            stdin = stdin.encode()
        return self._workspace.run(split_command(command), stdin, environment, limits or COMMAND_LIMITS)

    def read(self, path: str) -> bytes | None:
        """The contents of a file in the workspace. None if there is no such file, or if a link leads outside."""
        try:
            real = Path(os.path.realpath(self._workspace.path / path))
            if real.is_relative_to(self._workspace.path) and stat.S_ISREG(real.lstat().st_mode):
                return real.read_bytes()
        except (OSError, RecursionError):  # a long chain of links overflows the stack
            pass
        return None
