"""The baseline: a file that lists the surviving mutants which the user has accepted."""

import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from keyvet._core.errors import InputError, reading

FORMAT_VERSION = 1


class _Stored(Struct):
    format_version: int
    accepted: list[dict[str, Any]]


class Baseline:
    """The accepted mutants by their ids. Any other field of an entry, such as a user's reason, is kept as it is."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, dict[str, Any]] = {}
        name = os.path.relpath(path)
        if not path.exists():
            return
        try:
            with reading(Path(name)):
                stored = msgspec.convert(json.loads(path.read_bytes()), _Stored)
            self.entries = {str(entry["id"]): entry for entry in stored.accepted}
        except KeyError:
            raise InputError(f"{name}: an accepted mutant has no id") from None
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise InputError(f"{name}: it is not a baseline of keyvet's: {error}") from None
        if stored.format_version > FORMAT_VERSION:
            raise InputError(f"{name}: a newer keyvet wrote it, in format {stored.format_version}; upgrade keyvet")

    def update(self, survivors: Mapping[str, dict[str, Any]], gone: Collection[str]) -> None:
        """Accept the survivors, drop the mutants that are `gone` or caught, and write the file."""
        kept = {key: entry for key, entry in self.entries.items() if key not in gone}
        self.entries = {key: {"id": key, **entry} for key, entry in survivors.items()} | kept
        entries = sorted(self.entries.values(), key=lambda entry: (str(entry.get("file")), str(entry["id"])))
        text = json.dumps({"format_version": FORMAT_VERSION, "accepted": entries}, indent=2)
        draft = self.path.with_name(f".{self.path.name}.partial")
        try:
            draft.write_text(f"{text}\n", encoding="utf-8")
            draft.replace(self.path)
        except OSError as error:
            raise InputError(f"{os.path.relpath(self.path)}: cannot be written: {error.strerror}") from None
