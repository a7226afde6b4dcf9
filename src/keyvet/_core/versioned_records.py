"""The reader of stored JSON records, each of which carries the version of its format."""

from typing import TypeVar

import msgspec

from keyvet._core import bigint_json
from keyvet._core.errors import InputError

Record = TypeVar("Record", bound=msgspec.Struct)


class DamagedRecord(InputError):
    """A stored record is not JSON, or lacks the fields that its format has."""


def decode_record(data: bytes, kind: type[Record], newest_version: int, where: object, remedy: str = "") -> Record:
    """Read one record from JSON text. Errors name the place `where`, and those on damage end with the `remedy`."""
    try:
        stored = bigint_json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        raise _damaged(where, error, remedy) from None
    return convert_record(stored, kind, newest_version, where, remedy)


def convert_record(stored: object, kind: type[Record], newest_version: int, where: object, remedy: str = "") -> Record:
    """As `decode_record`, for JSON that is already parsed.

    The version is checked first, because a newer format may have other fields, and that is no damage.
    """
    if isinstance(stored, dict):
        version = stored.get("format_version")
        if isinstance(version, int) and version > newest_version:
            raise InputError(f"{where}: written by a newer keyvet (its format is {version!r:.20}); upgrade keyvet")
    try:
        return msgspec.convert(stored, kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise _damaged(where, error, remedy) from None


def _damaged(where: object, cause: Exception, remedy: str) -> DamagedRecord:
    message = f"{where}: it is damaged ({cause})"
    if remedy:
        message += f"; {remedy}"
    return DamagedRecord(message)
