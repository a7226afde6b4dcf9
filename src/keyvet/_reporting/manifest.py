"""The manifest of an output folder: which command the folder belongs to, and a digest of each file that it wrote.

A command may use a folder only if everything in it is accounted for, so it never replaces what it did not write.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._core.folder_names import DATA, MANIFEST, PACKAGES
from keyvet._core.versioned_records import decode_record

FORMAT_VERSION = 1
SUMMARY = "summary.json"
OBSERVATIONS = "observations.sqlite"
# The results that are folders of files.
RESULT_FOLDERS = (PACKAGES, DATA)
MAX_NAMES_SHOWN = 3

# These are only ever added to, so they need no digest.
_CACHE_FILES = tuple(OBSERVATIONS + suffix for suffix in ("", "-wal", "-shm", "-journal"))
_APPENDED = {
    "propose": ("exchanges.jsonl",),
    "study": ("exchanges.jsonl",),
    "loop": ("exchanges.jsonl", "advice.jsonl", "earlier"),
}
# What file managers, editors, Git and file systems leave in a folder, and the drafts of a run that was killed.
_IGNORED = re.compile(
    r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.directory|\.(git)?keep|\.git(ignore|attributes)|\..*\.sw[op]"
    r"|__pycache__|\.ipynb_checkpoints|lost\+found|\.nfs[0-9a-f]+|(\..*)?\.partial"
)


class Manifest(Struct, kw_only=True):
    """The record of what a command has written in a folder.

    `files` gives the digests that each file may have. There are two while it is being replaced, and none if its digest
    is not known.
    """

    format_version: int = FORMAT_VERSION
    command: str
    files: dict[str, list[str]] = {}


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not path.is_file():
        return None
    return decode_record(path.read_bytes(), Manifest, FORMAT_VERSION, path, "delete it, or choose another --out")


def encode_manifest(manifest: Manifest) -> bytes:
    return json.dumps(msgspec.structs.asdict(manifest), indent=2, sort_keys=True).encode() + b"\n"


def claim(folder: Path, found: Manifest | None, command: str) -> Manifest:
    """The manifest with which `command` may go on in the folder, given the one `found` there. It changes nothing."""
    names = sorted(_names_in(folder, "", found))
    if found is None:
        _refuse_unknown(folder, names, command)
        return Manifest(command=command)
    files = {name: found.files[name] for name in names if name in found.files}
    appended = {*_CACHE_FILES, *_APPENDED.get(found.command, ())}
    if found.command != command and (files or appended.intersection(names)):
        what = "the results" if SUMMARY in files else "an unfinished run"
        raise InputError(
            f"{folder}: it holds {what} of {found.command!r:.40}, not of {command!r}; choose another --out"
        )
    unknown = [name for name in names if name not in files and (name not in appended or (folder / name).is_symlink())]
    _refuse_unknown(folder, unknown, command)
    manifest = Manifest(command=command, files=files)
    for name in files:
        check_replaceable(folder, name, manifest)
    return manifest


def check_replaceable(folder: Path, name: str, manifest: Manifest) -> None:
    """Refuse a file that is not as the folder's command left it."""
    path = folder / name
    if not os.path.lexists(path):
        return
    if name not in manifest.files or path.is_symlink() or not path.is_file():
        _refuse_unknown(folder, [name], manifest.command)
    if manifest.files[name] and digest_of_file(path) not in manifest.files[name]:
        raise InputError(
            f"{path}: it was changed after keyvet wrote it; move it out of this folder, or choose another --out"
        )


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _names_in(folder: Path, inner: str, manifest: Manifest | None) -> Iterator[str]:
    """The names of all that the manifest must account for.

    An inner folder is opened only if the manifest lists files in it. One that is the output folder of another run is
    left out.
    """
    for path in (folder / inner).iterdir():
        name = inner + path.name
        if path.is_symlink() or (manifest and name in manifest.files):
            yield name
        elif name == MANIFEST or _IGNORED.fullmatch(path.name):
            continue
        elif manifest is None or not path.is_dir():
            yield name
        elif any(listed.startswith(f"{name}/") for listed in manifest.files):
            yield from _names_in(folder, f"{name}/", manifest)
        elif any(path.iterdir()) and not any((path / sign).is_file() for sign in (MANIFEST, OBSERVATIONS)):
            yield name


def _refuse_unknown(folder: Path, names: list[str], command: str) -> None:
    if not names:
        return
    shown = ", ".join(names[:MAX_NAMES_SHOWN])
    them = "it" if len(names) == 1 else "them"
    if len(names) > MAX_NAMES_SHOWN:
        shown += f" and {len(names) - MAX_NAMES_SHOWN:,} more"
    raise InputError(
        f"{folder}: it holds {shown}, which {command!r} did not write; "
        f"choose another --out, which may be a new or empty folder, or move {them} out of this one"
    )
