"""Find the headers, such as testlib.h, that a checker or a validator includes and does not bring."""

import re
from pathlib import Path

from keyvet._core.tasks import CodeFile

MAX_HEADER_BYTES = 4 << 20
MAX_HEADERS = 64
# Only a plain name that ends as a header's does, so that a data set cannot have any other file of the user's read.
_INCLUDE = re.compile(rb"""^[ \t]*#[ \t]*include[ \t]*["<](\w[\w.-]*\.(?:h|hpp|hh))[">]""", re.MULTILINE)


class Headers:
    """The user's own headers. `given` is one header, or a folder of them."""

    def __init__(self, given: Path | None) -> None:
        self._given = given

    def with_those_included(self, files: tuple[CodeFile, ...], beside: Path | None) -> tuple[CodeFile, ...]:
        """A program's files, with each header that it lacks and that is `beside` it or among the user's."""
        found = {file.name: file for file in files}
        pending = list(files)
        while pending and len(found) < len(files) + MAX_HEADERS:
            for name in map(bytes.decode, _INCLUDE.findall(pending.pop().data)):
                path = None if name in found else self._find(name, beside)
                if path:
                    found[name] = CodeFile(name, path.read_bytes())
                    pending.append(found[name])
        return tuple(found.values())

    def _find(self, name: str, beside: Path | None) -> Path | None:
        places = []
        if beside and not (beside / name).is_symlink():
            places.append(beside / name)
        if self._given:
            places.append(self._given if self._given.name == name else self._given / name)
        return next((path for path in places if path.is_file() and path.stat().st_size <= MAX_HEADER_BYTES), None)
