"""Read a Python file from disk or from a git revision, and write one back safely."""

import io
import os
import stat
import tempfile
import tokenize
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keyvet._core.errors import InputError, reading
from keyvet._project.discovery.git import Repository

MAX_BYTES = 1 << 24


@dataclass(frozen=True)
class PythonFile:
    """A source file, with all that is needed to write it back.

    `name` is as the user gave it. `path` is the resolved path, which for a revision is where the file would be.
    """

    name: str
    path: Path
    data: bytes
    encoding: str
    text: str


def read_file(given: str | os.PathLike[str]) -> PythonFile:
    name = os.fspath(given)
    if not os.path.isfile(name) and os.path.exists(name):
        raise InputError(f"{name}: it is not a file; name one Python file")
    with reading(Path(name)), open(name, "rb") as file:
        return decode_file(name, Path(name).resolve(), file.read(MAX_BYTES + 1))


def read_program(given: str | os.PathLike[str], near: Path) -> PythonFile:
    """Read a file, or `REVISION:path` from the repository that holds the folder `near`."""
    name = os.fspath(given)
    revision, colon, path = name.rpartition(":")
    if os.path.lexists(name) or not colon or name.startswith("-"):
        return read_file(name)
    repository = Repository(near, f"{name}: it is no file")
    top = repository.top
    from_here = os.path.relpath(Path(path).resolve(), top)
    # git starts a path from the top of the repository, but people also start from where they are.
    is_from_here = path.startswith((".", "/")) or (os.path.exists(path) and not (top / path).exists())
    inside = from_here if is_from_here else path
    return decode_file(name, (top / inside).resolve(), repository.read(revision, inside))


def decode_file(name: str, path: Path, data: bytes) -> PythonFile:
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: it is over {MAX_BYTES >> 20} MB")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return PythonFile(name, path, data, encoding, data.decode(encoding))
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise InputError(f"{name}: Python cannot decode it: {error}") from None


def write_in_place(file: PythonFile, text: str) -> None:
    """Replace a user's file atomically, and only if it has not changed since it was read.

    A character that its encoding lacks is escaped. New text has those only in strings, where an escape means the same.
    """
    try:
        status = file.path.stat()
        if file.path.read_bytes() != file.data:
            raise InputError(f"{file.name}: it changed while keyvet ran, so it was not written; run again")
        if file.text.encode(file.encoding) != file.data:
            raise InputError(f"{file.name}: its bytes cannot be kept in {file.encoding}, so it was not written")
        if not status.st_mode & stat.S_IWUSR:
            raise InputError(f"{file.name}: it is read-only, so it was not written")
        descriptor, draft = tempfile.mkstemp(prefix=f".{file.path.name}.", suffix=".partial", dir=file.path.parent)
        try:
            with open(descriptor, "wb") as new:
                new.write(text.encode(file.encoding, "backslashreplace"))
                new.flush()
                with suppress(PermissionError):
                    os.fchown(descriptor, status.st_uid, status.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
                os.fsync(descriptor)
            os.replace(draft, file.path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
    except OSError as error:
        raise InputError(f"{file.name}: cannot be written: {error.strerror}") from None
