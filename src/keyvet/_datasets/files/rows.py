"""An input as rows, each with the place that an error should name, and with all that writing it back needs."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from keyvet._core.tasks import Row
from keyvet._datasets.files import bounds
from keyvet._datasets.files.stash import SpillFile

Rows = str | os.PathLike[str] | Iterable[Mapping[str, Any]] | Mapping[Any, Mapping[str, Any]]


class BadRow(Exception):
    """One row is unusable; the rest of its file may be fine."""


class Line(NamedTuple):
    """`piece` is the row's place in its document's pieces, or in a Parquet table. `key` is its name in an object."""

    place: str
    content: Row | BadRow
    piece: int
    key: object = None


class FileType(StrEnum):
    JSON = "json"
    CSV = "csv"
    PARQUET = "parquet"
    # No file: the rows were given as Python objects.
    GIVEN = "given"


@dataclass
class Document:
    """If it `is_kept`, `pieces` grows as the rows are read.

    Those of a text file, rows and what lies between, add up to its text, and those of Parquet to its bytes.
    """

    name: str
    file_type: FileType
    suffix: str
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    gzipped: bool = False
    is_kept: bool = True
    pieces: SpillFile[Any] = field(default_factory=SpillFile)
    # Of CSV.
    header: list[str] = field(default_factory=list)
    dialect: dict[str, Any] = field(default_factory=dict)

    def keep(self, piece: object) -> int:
        return self.pieces.add(piece) if self.is_kept else 0


def path_of(rows: Rows | None) -> Path | None:
    return Path(rows) if isinstance(rows, str | os.PathLike) else None


def fault_in_text(text: str) -> BadRow | None:
    """Bytes that are not UTF-8 were decoded to lone surrogates, so that only their own row is lost."""
    try:
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError as error:
        return BadRow(f"not UTF-8 text, at column {error.start + 1}; save the file as UTF-8")
    return BadRow(bounds.too_large_a_row()) if size > bounds.MAX_ROW_BYTES else None


def json_kind(value: object) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "a number", float: "a number"}
    return "null" if value is None else kinds.get(type(value), type(value).__name__)
