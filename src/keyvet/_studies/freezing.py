"""Pin a study by digest before any run, and refuse it if it is edited afterwards."""

from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._reporting.folder import Folder
from keyvet._reporting.records import read_record, write_record
from keyvet._studies.design import Files

FORMAT_VERSION = 1
FROZEN = "frozen.json"


class Frozen(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    sha256: str
    files: dict[str, str]
    time: str


def freeze(folder: Folder, files: Files, has_replies: bool) -> Frozen:
    if (earlier := _read(folder.path)) and earlier.sha256 == files.digest:
        return earlier
    if has_replies:
        why = _edited(earlier, files) if earlier else f"it has no {FROZEN}"
        raise InputError(f"{folder.path} already holds replies, and {why}; a changed study needs another --out")
    frozen = Frozen(sha256=files.digest, files=files.digests, time=datetime.now(UTC).isoformat(timespec="seconds"))
    write_record(folder, FROZEN, frozen)
    return frozen


def check_frozen(folder: Path, files: Files) -> Frozen:
    if (frozen := _read(folder)) is None:
        raise InputError(f"{folder}: no study is frozen here; run `keyvet study freeze` first")
    if frozen.sha256 != files.digest:
        raise InputError(f"the study is refused: {_edited(frozen, files)}. Undo that, or freeze it in another --out")
    return frozen


def _edited(frozen: Frozen, files: Files) -> str:
    name = next((name for name, digest in files.digests.items() if frozen.files.get(name) != digest), "the study")
    return f"{name} has changed since it was frozen at {frozen.time}"


def _read(folder: Path) -> Frozen | None:
    return read_record(folder / FROZEN, Frozen, FORMAT_VERSION, "it is damaged: {}")
