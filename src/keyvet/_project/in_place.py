"""Write a user's own file: all of it or none, and only if it is still what was read."""

import os
import stat
import tempfile
from contextlib import suppress

from keyvet._core.errors import InputError
from keyvet._project.files import PythonFile


def write_in_place(file: PythonFile, text: str) -> None:
    """New text is only ever outside ASCII within a string, where an escape means the same."""
    try:
        facts = file.path.stat()
        if file.path.read_bytes() != file.data:
            raise InputError(f"{file.name}: it changed while keyvet ran, so it was not written; run again")
        if file.text.encode(file.encoding) != file.data:
            raise InputError(f"{file.name}: its bytes cannot be kept in {file.encoding}, so it was not written")
        if not facts.st_mode & stat.S_IWUSR:
            raise InputError(f"{file.name}: it is read-only, so it was not written")
        descriptor, draft = tempfile.mkstemp(prefix=f".{file.path.name}.", suffix=".partial", dir=file.path.parent)
        try:
            with open(descriptor, "wb") as new:
                new.write(text.encode(file.encoding, "backslashreplace"))
                new.flush()
                with suppress(PermissionError):
                    os.fchown(descriptor, facts.st_uid, facts.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(facts.st_mode))
                os.fsync(descriptor)
            os.replace(draft, file.path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
    except OSError as error:
        raise InputError(f"{file.name}: cannot be written: {error.strerror}") from None
