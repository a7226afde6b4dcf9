"""The suites as the page stores them: JSON, deflated, in Base64, so that no text in them can end its element."""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from keyvet._datasets.files.spill import SpillFile

# Large enough to compress well, and small enough to open between a click and the next frame.
PACK_BYTES = 256_000
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Packed(NamedTuple):
    """The finished packs: one of entries, and many of details. `fingerprint` tells these suites from any others."""

    listing: str
    details: Iterable[str]
    fingerprint: str


class Packs:
    """Packs suites or questions as they come. Only the listing and the pack that is being filled are in memory."""

    def __init__(self) -> None:
        self._listing = _Pack()
        self._filling = _Pack()
        self._details: SpillFile[str] = SpillFile()
        self._digest = hashlib.sha256()

    def add(self, entry: Struct, detail: Struct) -> None:
        if self._filling.size >= PACK_BYTES:
            self._details.add(self._filling.close())
            self._filling = _Pack()
        place = {"pack": self._details.next_number, "at": self._filling.count}
        self._listing.add(_encode(asdict(entry) | place).encode())
        text = _encode(asdict(detail)).encode()
        self._filling.add(text)
        self._digest.update(text)

    def finish(self) -> Packed:
        self._details.add(self._filling.close())
        return Packed(self._listing.close(), self._details.values(), self._digest.hexdigest()[:8])


def as_pack(items: Iterable[object]) -> str:
    pack = _Pack()
    for item in items:
        pack.add(_encode(item).encode())
    return pack.close()


class _Pack:
    """A JSON array, compressed as it grows."""

    def __init__(self) -> None:
        self.count = self.size = 0
        self._compressor = zlib.compressobj()
        self._data = bytearray(self._compressor.compress(b"["))

    def add(self, item: bytes) -> None:
        separator = b"," if self.count else b""
        self._data += self._compressor.compress(separator + item)
        self.count += 1
        self.size += len(item)

    def close(self) -> str:
        return base64.b64encode(self._data + self._compressor.compress(b"]") + self._compressor.flush()).decode()
