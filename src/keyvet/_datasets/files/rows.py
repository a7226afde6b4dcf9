"""The types that the readers of files share: a document, which is one input, and its rows."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from keyvet._core.tasks import Row
from keyvet._datasets.files import bounds
from keyvet._datasets.files.spill import SpillFile

Rows = str | os.PathLike[str] | Iterable[Mapping[str, Any]] | Mapping[Any, Mapping[str, Any]]

_JSON_KINDS = {
    type(None): "null",
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
}


class BadRow(Exception):
    """One row is unusable; the rest of its file may be fine."""


class InputRow(NamedTuple):
    """One row of an input, or what is wrong with it."""

    # Where an error should say that it is, such as "tasks.jsonl:3".
    place: str
    content: Row | BadRow
    # Its number among the document's pieces, or among the rows of a Parquet table.
    piece: int
    # Its name, in an object that is keyed by id.
    key: object = None


class FileType(StrEnum):
    """The types of input that have a reader."""

    JSON = "json"
    CSV = "csv"
    PARQUET = "parquet"
    # No file: the rows were given as Python objects.
    GIVEN = "given"


@dataclass
class Document:
    """One input, with all that is needed to write it back.

    If it `is_kept`, `pieces` grows as the rows are read. The pieces of a text file are its rows and what lies between
    them, and add up to its text. Those of a Parquet file add up to its bytes.
    """

    name: str
    file_type: FileType
    suffix: str
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    gzipped: bool = False
    is_kept: bool = True
    pieces: SpillFile[Any] = field(default_factory=SpillFile)
    # Only a CSV file has these.
    header: list[str] = field(default_factory=list)
    dialect: dict[str, Any] = field(default_factory=dict)

    def keep(self, piece: object) -> int:
        """Add a piece, and give its number."""
        return self.pieces.add(piece) if self.is_kept else 0


def path_of(rows: Rows | None) -> Path | None:
    return Path(rows) if isinstance(rows, str | os.PathLike) else None


def fault_in_text(text: str) -> BadRow | None:
    """Why a row's text is unusable, if it is too long or is not UTF-8.

    Bytes that are not UTF-8 were decoded to lone surrogates, so that only their own row is lost.
    """
    try:
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError as error:
        return BadRow(f"not UTF-8 text, at column {error.start + 1}; save the file as UTF-8")
    if size > bounds.MAX_ROW_BYTES:
        return BadRow(bounds.too_large_a_row())
    return None


def json_kind(value: object) -> str:
    """What a message calls the type of a value."""
    return _JSON_KINDS.get(type(value), type(value).__name__)
