"""Read other revisions of a project from git. Nothing here changes the repository."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from keyvet._core.errors import InputError

GIT_SECONDS = 120
_NO_FILE = "000000"
_PLAIN_FILES = ("100644", "100755")
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# A user's configuration must neither run a program nor change the form of the output.
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--find-renames")


class ChangedFile(NamedTuple):
    """A file that differs from a revision. `old_path` is None if it is new, and `path` is None if it is gone."""

    path: Path | None
    old_path: Path | None
    old: bytes


class Hunk(NamedTuple):
    """Some lines that were replaced by others, counted from 0. Either range may be empty."""

    old: range
    new: range


class Repository:
    """The repository that holds a folder. Errors start with `asked`, which is what the user typed."""

    def __init__(self, folder: Path, asked: str) -> None:
        self._asked = asked
        self.top = folder
        self.top = Path(os.fsdecode(self._git("rev-parse", "--show-toplevel").removesuffix(b"\n"))).resolve()

    def read(self, revision: str, path: str) -> bytes:
        return self._git("cat-file", "blob", f"{revision}:{path}")

    def commit_of(self, revision: str) -> str:
        remedy = "there is no such revision here; a shallow clone must fetch it first"
        arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return self._git(*arguments, remedy=remedy).decode().strip()

    def merge_base(self, revision: str) -> str:
        """The last commit that the working tree has in common with a revision."""
        remedy = "it shares no commit with HEAD; a shallow clone must fetch more history first"
        return self._git("merge-base", self.commit_of(revision), "HEAD", remedy=remedy).decode().strip()

    def changed_since(self, commit: str) -> list[ChangedFile]:
        """The plain files of the working tree that differ from a commit, with those that git does not track yet."""
        entries = list(self._differences(commit))
        old = iter(self._blobs([blob for _, old_path, blob in entries if old_path]))
        changed = [ChangedFile(path, old_path, next(old) if old_path else b"") for path, old_path, _ in entries]
        untracked = self._git("ls-files", "-z", "--others", "--exclude-standard").split(b"\0")[:-1]
        paths = {self.top / os.fsdecode(name) for name in untracked}
        # A file that was only taken out of the index is still there.
        changed = [
            each._replace(path=each.old_path) if not each.path and each.old_path in paths else each for each in changed
        ]
        paths -= {each.path for each in changed}
        return changed + [ChangedFile(path, None, b"") for path in sorted(paths) if path.is_file()]

    def hunks(self, commit: str, file: ChangedFile) -> list[Hunk]:
        paths = [f":(literal){path.relative_to(self.top)}" for path in (file.old_path, file.path) if path]
        diff = self._git(*_DIFF, "--unified=0", "--inter-hunk-context=0", "--histogram", "--text", commit, "--", *paths)
        return [Hunk(_lines(*found[:2]), _lines(*found[2:])) for found in _HUNK.findall(diff)]

    def _differences(self, commit: str) -> Iterator[tuple[Path | None, Path | None, str]]:
        fields = iter(self._git(*_DIFF, "--raw", "-z", "--no-abbrev", commit, "--").split(b"\0")[:-1])
        for head in fields:
            old_mode, mode, blob, _, status = head.decode().removeprefix(":").split()
            old_path = path = self.top / os.fsdecode(next(fields))
            if status[0] in "RC":
                path = self.top / os.fsdecode(next(fields))
            if {old_mode, mode} <= {*_PLAIN_FILES, _NO_FILE}:
                yield (None if mode == _NO_FILE else path), (None if old_mode == _NO_FILE else old_path), blob

    def _blobs(self, names: list[str]) -> Iterator[bytes]:
        output = self._git("cat-file", "--batch", stdin="".join(f"{name}\n" for name in names).encode())
        end = -1
        for name in names:
            start = output.index(b"\n", end + 1) + 1
            size = output[end + 1 : start].split()[-1]
            if not size.isdigit():
                raise InputError(f"{self._asked}: the repository lacks the object {name}")
            end = start + int(size)
            yield output[start:end]

    def _git(self, *arguments: str, stdin: bytes = b"", remedy: str = "") -> bytes:
        # Inside a git hook these are set, and are relative to another folder.
        relative = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        environment = {key: value for key, value in os.environ.items() if key not in relative}
        command = ["git", "--no-optional-locks", "-c", "diff.autoRefreshIndex=false", *arguments]
        try:
            done = subprocess.run(
                command,
                cwd=self.top,
                env=environment,
                input=stdin,
                capture_output=True,
                timeout=GIT_SECONDS,
                check=False,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise InputError(f"{self._asked}: git cannot be run: {error}") from None
        if done.returncode:
            message = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
            raise InputError(f"{self._asked}: {f'git says: {message}' if message else remedy}")
        return done.stdout


def _lines(first: bytes, count: bytes) -> range:
    """One side of a hunk's header. For an empty side, git gives the line before it."""
    length = int(count or 1)
    start = int(first) - 1 if length else int(first)
    return range(start, start + length)
