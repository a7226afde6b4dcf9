"""Pin a study and its files by digest before any run, and refuse it if it is edited afterwards."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from keyvet._core.errors import InputError, reading
from keyvet._reporting.folder import OutputFolder
from keyvet._reporting.manifest import digest_of_file
from keyvet._reporting.records import read_record, write_record

FORMAT_VERSION = 1
FROZEN = "frozen.json"


@dataclass
class PinnedFiles:
    """The files of a study. Each one that is reached through this object is pinned by its digest.

    The study's digest depends on the order in which they are first reached, and the study's own file comes first.
    """

    folder: Path
    digests: dict[str, str] = field(default_factory=dict)

    def path(self, name: str) -> Path:
        with reading(self.folder / name):
            self.digests[name] = digest_of_file(self.folder / name)
        return self.folder / name

    def text(self, name: str) -> str:
        try:
            return self.path(name).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{self.folder / name}: it is not UTF-8 text") from None

    @property
    def digest(self) -> str:
        return hashlib.sha256(" ".join(self.digests.values()).encode()).hexdigest()


class FrozenStudy(Struct, frozen=True, kw_only=True):
    """What frozen.json holds: the digest of the study, that of each file, and when they were taken."""

    format_version: int = FORMAT_VERSION
    sha256: str
    files: dict[str, str]
    time: str


def freeze(folder: OutputFolder, files: PinnedFiles, has_replies: bool) -> FrozenStudy:
    """Record the digests in a folder. A changed study may replace an earlier one only until there are replies."""
    earlier = _read_frozen(folder.path)
    if earlier and earlier.sha256 == files.digest:
        return earlier
    if has_replies:
        why = _describe_edit(earlier, files) if earlier else f"it has no {FROZEN}"
        raise InputError(f"{folder.path} already holds replies, and {why}; a changed study needs another --out")
    now = datetime.now(UTC).isoformat(timespec="seconds")
    frozen = FrozenStudy(sha256=files.digest, files=files.digests, time=now)
    write_record(folder, FROZEN, frozen)
    return frozen


def check_frozen(folder: Path, files: PinnedFiles) -> FrozenStudy:
    """Read a folder's frozen study, and check that the files are still as they were then."""
    frozen = _read_frozen(folder)
    if frozen is None:
        raise InputError(f"{folder}: no study is frozen here; run `keyvet study freeze` first")
    if frozen.sha256 != files.digest:
        edit = _describe_edit(frozen, files)
        raise InputError(f"the study is refused: {edit}. Undo that, or freeze it in another --out")
    return frozen


def _describe_edit(frozen: FrozenStudy, files: PinnedFiles) -> str:
    changed = (name for name, digest in files.digests.items() if frozen.files.get(name) != digest)
    return f"{next(changed, 'the study')} has changed since it was frozen at {frozen.time}"


def _read_frozen(folder: Path) -> FrozenStudy | None:
    return read_record(folder / FROZEN, FrozenStudy, FORMAT_VERSION)
