"""Small JSON files in an output folder that each hold one versioned record, such as run.json and frozen.json."""

import json
from pathlib import Path

import msgspec

from keyvet._core.versioned_records import Record, decode_record
from keyvet._reporting.folder import OutputFolder


def write_record(folder: OutputFolder, name: str, record: msgspec.Struct) -> None:
    folder.replace({name: [json.dumps(msgspec.to_builtins(record), indent=2).encode(), b"\n"]})


def read_record(path: Path, kind: type[Record], newest_version: int, remedy: str = "") -> Record | None:
    """The record in a file, or None if there is no such file. An error on damage ends with the `remedy`."""
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return decode_record(data, kind, newest_version, path, remedy)
