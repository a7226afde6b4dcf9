"""A candidate in its workspace, as a rung sees it."""

import os
import shlex
import stat
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._sandbox.commands import COMMAND_LIMITS, Commands, Ran

Command = str | Sequence[str | os.PathLike[str]]


def words_of(command: Command) -> tuple[str, ...]:
    """Text is split as a shell would split it, but no shell runs it."""
    try:
        words = tuple(shlex.split(command) if isinstance(command, str) else (os.fspath(word) for word in command))
    except (ValueError, TypeError) as error:
        raise InputError(f"the command {command!r:.100} must be text or a list of words: {error}") from None
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise InputError(f"the command {command!r:.100} must have one or more words of text")
    if isinstance(command, str) and (operator := next((w for w in words if w in ("&&", "||", "|", ";", "<", ">")), "")):
        raise InputError(f"the command {command!r:.100} has {operator}, but no shell runs it; write sh -c '...'")
    return words


class Attempt:
    """`changes` are the candidate's files, as it gave them. `tests` is the ladder's copy of its own tests."""

    def __init__(self, commands: Commands, changes: Mapping[str, bytes], tests: Path) -> None:
        self.changes = changes
        self.tests = tests
        self._commands = commands
        # How many of its commands went over a limit.
        self._stops = 0

    def run(
        self,
        command: Command,
        *,
        stdin: str | bytes = b"",
        environment: Mapping[str, str] | None = None,
        limits: Limits | None = None,
    ) -> Ran:
        """In the sandbox, in the workspace. The tests are at ../tests, and cannot be changed."""
        given = stdin.encode() if isinstance(stdin, str) else stdin
        above = self.tests.parent  # it holds only the two, and pytest lists it
        ran = self._commands.run(words_of(command), given, environment, limits or COMMAND_LIMITS, [above])
        self._stops += ran.stopped not in (None, "not_started")
        # The workspace has another name each time, which would make equal reports differ.
        work = os.fsencode(self._commands.work) + b"/"
        stdout, stderr = (each.replace(work, b"").replace(bytes(above), b"..") for each in (ran.stdout, ran.stderr))
        return replace(ran, stdout=stdout, stderr=stderr)

    def read(self, path: str) -> bytes | None:
        """A file of the workspace, or None if there is none. A link that leads out of the workspace is none."""
        try:
            real = Path(os.path.realpath(self._commands.work / path))
            is_own = real.is_relative_to(self._commands.work) and stat.S_ISREG(real.lstat().st_mode)
            return real.read_bytes() if is_own else None
        except (OSError, RecursionError):  # a long chain of links
            return None
