"""Undo what a fork did to files, so that one mutant's files neither reach the next nor add up."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress

from ..job import WRITABLE, Job


class FileCleanup:
    """Removes the temporary files that are made inside it, and puts a writable copy of the project back as it was."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __enter__(self) -> None:
        self._before = self._listing()

    def __exit__(self, *_: object) -> None:
        after = self._listing()
        for path in after.keys() - self._before.keys():
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                os.unlink(path)
        for path, stamp in self._before.items():
            if stamp and after.get(path) != stamp:
                with suppress(OSError):
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    shutil.copyfile(self._job.original + path[len(self._job.visible) :], path)

    def _listing(self) -> dict[str, int]:
        """Each path, with the time at which it last changed if it is a file of the project."""
        scratch = tempfile.gettempdir()
        found = {os.path.join(scratch, name): 0 for name in os.listdir(scratch)}
        folders = [self._job.visible] if self._job.visible.startswith(WRITABLE) else []
        for folder in folders:
            for entry in os.scandir(folder):
                found[entry.path] = entry.stat().st_ctime_ns if entry.is_file(follow_symlinks=False) else 0
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
        return found
