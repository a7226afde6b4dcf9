"""Measure and empty a folder that untrusted code has written to."""

import os
import stat
from contextlib import suppress

# Far more than a solution needs, and few enough to count twenty times a second.
MAX_ENTRIES = 2000


def is_overfull(folder: str, pid: int, most_bytes: int) -> bool:
    return not fits([folder], most_bytes - unlinked_bytes(pid), MAX_ENTRIES)


def fits(folders: list[str], most_bytes: int, most_entries: int) -> bool:
    total, entries, pending = 0, 0, [*folders]
    while pending:
        try:
            with os.scandir(pending.pop()) as listing:
                for entry in listing:
                    facts = entry.stat(follow_symlinks=False)
                    entries += 1
                    if stat.S_ISDIR(facts.st_mode):
                        pending.append(entry.path)
                    else:
                        total += facts.st_size
                    if entries > most_entries:
                        return False
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return False  # made unreadable or too deep to name, so it could hide anything
    return total <= most_bytes


def unlinked_bytes(pid: int) -> int:
    sizes = {}
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                facts = os.stat(f"/proc/{pid}/fd/{name}")
                if stat.S_ISREG(facts.st_mode) and facts.st_nlink == 0:
                    sizes[facts.st_ino] = facts.st_size
    return sum(sizes.values())


def empty(folder: str) -> None:
    """Remove everything inside. Inner folders are moved to the top, since rmtree fails on very deep ones."""
    while os.listdir(folder):
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
                continue
            os.chmod(entry.path, stat.S_IRWXU)
            for inner in list(os.scandir(entry.path)):
                if inner.is_dir(follow_symlinks=False):
                    os.chmod(inner.path, stat.S_IRWXU)
                    os.rename(inner.path, os.path.join(folder, os.urandom(8).hex()))
                else:
                    os.unlink(inner.path)
            os.rmdir(entry.path)


def remove(folder: str) -> None:
    with suppress(FileNotFoundError):
        empty(folder)
        os.rmdir(folder)
