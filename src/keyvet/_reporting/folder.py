"""The output folder of a run.

One run at a time holds a folder. Results are first written as drafts under other names, and are moved into place only
when all are whole on disk, so a run that is killed leaves the earlier results or the new ones. The folder's manifest
(see `manifest.py`) says which files the command wrote, and no other file is ever replaced.
"""

import fcntl
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

from keyvet._core.errors import InputError, KeyvetError
from keyvet._core.folder_names import MANIFEST
from keyvet._core.tasks import Row
from keyvet._datasets.files.spill import SpillFile
from keyvet._reporting.inferred_manifest import infer_manifest
from keyvet._reporting.manifest import (
    OBSERVATIONS,
    RESULT_FOLDERS,
    SUMMARY,
    Manifest,
    check_replaceable,
    claim,
    digest_of_file,
    encode_manifest,
    read_manifest,
)

# Where a file is copied before it is replaced, if there is no digest to show that nobody has edited it.
REPLACED = "replaced"


class Spool:
    """The pieces of an output file, which arrive in any order, wait on disk, and are read back in order."""

    def __init__(self, pieces: SpillFile[bytes]) -> None:
        self._pieces = pieces

    def add(self, position: int, data: bytes) -> None:
        if data:
            self._pieces.put(position, data)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._pieces.values())


def check_folder(path: Path, command: str) -> Manifest:
    """Refuse a folder that holds anything but `command`'s own files, as it left them. It changes nothing."""
    if not path.is_dir():
        return Manifest(command=command)
    with _opening(path):
        return claim(path, read_manifest(path) or infer_manifest(path, command), command)


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    """Turn a failure to open the folder into an error that says why."""
    try:
        yield
    except OSError as error:
        why = error.strerror
        if isinstance(error, FileExistsError):
            why = "it is a file" if path.exists() else "it is a link to nothing"
        raise InputError(f"{path}: cannot be the output folder: {why}") from None


def _read_whole(path: Path) -> Iterator[bytes]:
    with path.open("rb") as lines:
        yield from lines


def _write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


class OutputFolder:
    """An output folder, locked for one run of `command`.

    It is refused if it holds anything that the command did not write, or if an output would replace an input.
    """

    def __init__(self, path: Path, command: str, outputs: Iterable[str], inputs: Iterable[Path]) -> None:
        self.path = path
        self._spill_files: list[SpillFile[Any]] = []
        self._drafts: dict[str, Path] = {}
        existing = [path / name for name in (*outputs, SUMMARY, OBSERVATIONS) if (path / name).exists()]
        for given in inputs:
            for output in existing if given.exists() else ():
                if output.samefile(given):
                    raise InputError(f"{given}: the output {output} would replace this input; choose another --out")
        with _opening(path), ExitStack() as on_failure:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY)
            on_failure.callback(os.close, self._lock)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{path}: another keyvet run is writing here") from None
            except OSError:
                pass  # some network file systems cannot lock a folder
            self._manifest = check_folder(path, command)
            self._save_manifest()
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for spill_file in self._spill_files:
            spill_file.close()
        for path in self._drafts.values():
            path.unlink(missing_ok=True)
        os.close(self._lock)

    def spill_file(self) -> SpillFile[Any]:
        """A temporary file on the folder's own disk, which lasts until the run ends."""
        self._spill_files.append(SpillFile(self.path))
        return self._spill_files[-1]

    def spool(self) -> Spool:
        return Spool(self.spill_file())

    def publish(self, files: dict[str, Iterable[bytes]], summary: Row) -> None:
        """Put the files, every earlier draft and the summary in place."""
        text = chain(json.JSONEncoder(indent=2).iterencode(summary), "\n")
        self.replace({**files, SUMMARY: map(str.encode, text)})

    def draft(self, files: Mapping[str, Iterable[bytes]]) -> dict[str, Path]:
        """Write the files under other names, where they can be read until `replace` puts them in place."""
        for name, pieces in files.items():
            self.draft_file(name, pieces)
        return dict(self._drafts)

    def draft_file(self, name: str, pieces: Iterable[bytes], is_executable: bool = False) -> None:
        with self._writing():
            draft = self._drafts.setdefault(name, self.path / f".{len(self._drafts)}.partial")
            draft.unlink(missing_ok=True)  # one that a killed run left may have another mode
            _write_whole(draft, pieces)
            if is_executable:
                draft.chmod(draft.stat().st_mode | 0o111)

    def replace(self, files: dict[str, Iterable[bytes]]) -> None:
        """Put the files and every earlier draft in place, once all are whole on disk. They may be in inner folders."""
        with self._writing():
            names = list(self.draft(files))
            unsure = filter(self._may_be_edited, names)
            copies = {f"{REPLACED}/{name}": _read_whole(self.path / name) for name in unsure}
            if copies:
                self.draft(copies)
                self._put_in_place(copies)
            self._put_in_place(names)

    def remove_stale(self, inputs: Collection[str | None]) -> None:
        """Remove the results of earlier runs that no draft will replace, since they would pass for this run's."""
        with self._writing():
            for name, digests in list(self._manifest.files.items()):
                is_result = "/" not in name or name.partition("/")[0] in RESULT_FOLDERS
                if digests and is_result and name != SUMMARY and name not in self._drafts and name not in inputs:
                    check_replaceable(self.path, name, self._manifest)
                    (self.path / name).unlink(missing_ok=True)
                    del self._manifest.files[name]
                    if "/" in name:
                        with suppress(OSError):  # it goes only if it is now empty
                            os.removedirs((self.path / name).parent)

    def _put_in_place(self, names: Collection[str]) -> None:
        for name in names:  # again, since a file may have been put here or edited while the run was under way
            check_replaceable(self.path, name, self._manifest)
        listed = self._manifest.files
        for name in names:
            listed[name] = [digest_of_file(path) for path in (self.path / name, self._drafts[name]) if path.exists()]
        self._save_manifest()  # with the old digests and the new, so that a run killed here can resume
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            self._drafts[name].replace(self.path / name)
            del self._drafts[name]
            listed[name] = listed[name][-1:]
        self._save_manifest()

    def _may_be_edited(self, name: str) -> bool:
        """Whether the file has no known digest, and differs from its draft."""
        path = self.path / name
        if self._manifest.files.get(name) != [] or not path.is_file():
            return False
        return digest_of_file(path) != digest_of_file(self._drafts[name])

    def _save_manifest(self) -> None:
        draft = self.path / f"{MANIFEST}.partial"
        _write_whole(draft, [encode_manifest(self._manifest)])
        draft.replace(self.path / MANIFEST)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise KeyvetError(f"{self.path}: cannot write the results: {error.strerror}") from None
