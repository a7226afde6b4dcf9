"""Take out of a workspace what a command that was cut short left there."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from keyvet._guest import scratch

Stock = Mapping[str, os.stat_result]


def stock_of(folder: Path) -> Stock:
    return dict(_walk(folder))


def clear_litter(folder: Path, before: Stock) -> None:
    """What is new is removed, and a file that grew is cut back. Nothing is copied, so nothing is brought back."""
    for path, now in _walk(folder):
        with suppress(OSError):
            if (old := before.get(path)) is None:
                (scratch.remove if stat.S_ISDIR(now.st_mode) else os.unlink)(path)
            elif stat.S_ISREG(now.st_mode) and now.st_ino == old.st_ino and now.st_size > old.st_size:
                os.truncate(path, old.st_size)


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """It follows no link, and does not recurse, since the folders may be very deep."""
    pending = [str(folder)]
    while pending:
        with suppress(OSError):
            for entry in list(os.scandir(pending.pop())):
                yield entry.path, entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
