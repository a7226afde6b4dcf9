"""A Python file, from disk or from a git revision, with all that writing it back needs."""

import io
import os
import subprocess
import tokenize
from dataclasses import dataclass
from pathlib import Path

from keyvet._core.errors import InputError

GIT_SECONDS = 60
MAX_BYTES = 1 << 24


@dataclass(frozen=True)
class PythonFile:
    """`name` is as it was given. `path` is real: where it is, or for a revision where it would be."""

    name: str
    path: Path
    data: bytes
    encoding: str
    text: str


def read_file(given: str | os.PathLike[str]) -> PythonFile:
    name = os.fspath(given)
    try:
        if not os.path.isfile(name) and os.path.exists(name):
            raise InputError(f"{name}: it is not a file; name one Python file")
        with open(name, "rb") as file:
            return _decoded(name, Path(name).resolve(), file.read(MAX_BYTES + 1))
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: cannot be read: {getattr(error, 'strerror', error)}") from None


def read_program(given: str | os.PathLike[str], near: Path) -> PythonFile:
    """A file, or `REVISION:path` in the repository of the folder `near`."""
    name = os.fspath(given)
    revision, colon, path = name.rpartition(":")
    if os.path.lexists(name) or not colon or name.startswith("-"):
        return read_file(name)
    top = Path(os.fsdecode(_git(name, near, "rev-parse", "--show-toplevel").removesuffix(b"\n"))).resolve()
    from_here = os.path.relpath(Path(path).resolve(), top)
    # git starts a path from the top of the repository, but people also start from where they are.
    is_from_here = path.startswith((".", "/")) or (os.path.exists(path) and not (top / path).exists())
    inside = from_here if is_from_here else path
    return _decoded(name, (top / inside).resolve(), _git(name, top, "cat-file", "blob", f"{revision}:{inside}"))


def _git(name: str, folder: Path, *arguments: str) -> bytes:
    # Inside a hook these are set, and start from another folder.
    environment = {key: value for key, value in os.environ.items() if key not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, capture_output=True, timeout=GIT_SECONDS, check=False
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{name}: it is no file, and git cannot be run to read it as a revision: {error}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        raise InputError(f"{name}: it is no file, and git says: {said}")
    return done.stdout


def _decoded(name: str, path: Path, data: bytes) -> PythonFile:
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: it is over {MAX_BYTES >> 20} MB")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return PythonFile(name, path, data, encoding, data.decode(encoding))
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise InputError(f"{name}: Python cannot decode it: {error}") from None
