"""A small JSON file of an output folder, which carries the version of its format."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._reporting.folder import Folder

Record = TypeVar("Record", bound=Struct)


def write_record(folder: Folder, name: str, record: Struct) -> None:
    folder.replace({name: [json.dumps(msgspec.to_builtins(record), indent=2).encode(), b"\n"]})


def read_record(path: Path, kind: type[Record], newest_version: int, if_damaged: str) -> Record | None:
    """None if there is no such file. The cause of any damage takes the place of `{}` in `if_damaged`."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > newest_version:
            raise InputError(f"{path}: written by a newer keyvet; upgrade keyvet")
        return msgspec.convert(stored, kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {if_damaged.format(error)}") from None
