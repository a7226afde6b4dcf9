"""The output folder: held by one run at a time, never over an input, and written atomically."""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Self

from keyvet._errors import InputError, KeyvetError
from keyvet._read.files import jsontext
from keyvet._read.files.stash import Stash
from keyvet._read.records import Row

SUMMARY = "summary.json"
OBSERVATIONS = "observations.sqlite"
_readable = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).encode
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def json_line(row: Row) -> bytes:
    """Readable UTF-8 where the text allows it. Unicode line breaks are escaped, for readers that split on them."""
    try:
        text = _readable(row)
        return (text if text.isascii() else text.translate(_LINE_BREAKS)).encode() + b"\n"
    except ValueError:  # a lone surrogate, or an integer too long for Python's own limit
        return jsontext.dumps(row, ensure_ascii=True, default=str).encode() + b"\n"


class Spool:
    """Takes pieces of a file in any order, on disk, and gives them back in order. It has no name to leave behind."""

    def __init__(self, pieces: Stash[bytes]) -> None:
        self._pieces = pieces

    def add(self, position: int, data: bytes) -> None:
        if data:
            self._pieces.put(position, data)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._pieces.values())


class Folder:
    def __init__(self, path: Path, outputs: Iterable[str], inputs: Iterable[Path]) -> None:
        self.path = path
        self._stashes: list[Stash[Any]] = []
        self._drafts: dict[str, Path] = {}
        for given in inputs:
            for name in (*outputs, SUMMARY, OBSERVATIONS):
                if (path / name).exists() and given.exists() and (path / name).samefile(given):
                    raise InputError(
                        f"{given}: the output {path / name} would replace this input; choose another --out"
                    )
        try:
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
            self._lock = os.open(path, os.O_RDONLY)
        except OSError as error:
            why = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"{path}: cannot be the output folder: {why}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise InputError(f"{path}: another keyvet run is writing here") from None
        except OSError:
            pass  # some network file systems cannot lock a folder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for stash in self._stashes:
            stash.close()
        for path in self._drafts.values():
            path.unlink(missing_ok=True)
        os.close(self._lock)

    def stash(self) -> Stash[Any]:
        self._stashes.append(Stash(self.path))
        return self._stashes[-1]

    def spool(self) -> Spool:
        return Spool(self.stash())

    def publish(self, files: dict[str, Iterable[bytes]], summary: Row) -> None:
        text = chain(json.JSONEncoder(indent=2).iterencode(summary), "\n")
        self.replace({**files, SUMMARY: map(str.encode, text)})

    def add(self, files: dict[str, bytes]) -> None:
        """Put files in place at once, each whole. They may be in inner folders."""
        with self._writing():
            for name, data in files.items():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (partial := self.path / ".partial").write_bytes(data)
                partial.replace(self.path / name)

    def draft(self, files: dict[str, Iterable[bytes]]) -> dict[str, Path]:
        """Write the files under other names, where they can be read until `replace` puts them in place."""
        with self._writing():
            for name, pieces in files.items():
                self._drafts[name] = self.path / f".{name}.partial"
                with self._drafts[name].open("wb") as draft:
                    draft.writelines(pieces)
                    draft.flush()
                    os.fsync(draft.fileno())
        return dict(self._drafts)

    def replace(self, files: dict[str, Iterable[bytes]]) -> None:
        """Every file, and every earlier draft, is whole on disk before any replaces an older one."""
        with self._writing():
            for name, path in self.draft(files).items():
                path.replace(self.path / name)
                del self._drafts[name]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise KeyvetError(f"{self.path}: cannot write the results: {error.strerror}") from None
