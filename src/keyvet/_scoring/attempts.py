"""The attempts at a ladder, out of rows or a folder, in order of date."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from keyvet._core.errors import InputError
from keyvet._core.tasks import Id
from keyvet._datasets import dates
from keyvet._datasets.files.documents import open_document
from keyvet._datasets.files.rows import BadRow, FileType, Rows, path_of
from keyvet._datasets.layouts import fields
from keyvet._datasets.layouts.view import View, folded
from keyvet._ladders.candidates import Candidate
from keyvet._scoring.cards import in_time

# `solution` is a whole file, and `completion` a reply, as in rows of programs.
CONTENTS = ("path", "files", "solution", "reply", "completion")
_COLUMNS = frozenset(map(folded, (*CONTENTS, "attempt_id", "author", "date")))


class Entrant(NamedTuple):
    attempt_id: Id
    candidate: Candidate
    author: str | None = None
    date: str | None = None


def read_attempts(attempts: Rows, out: Path) -> list[Entrant]:
    path = path_of(attempts)
    entrants = list(_in_folder(path, out) if path and path.is_dir() else _in_rows(attempts, path))
    if not entrants:
        raise InputError(f"{path or 'attempts'}: there is no attempt to score")
    return sorted(entrants, key=lambda entrant: in_time(entrant.date))


def _in_folder(folder: Path, out: Path) -> Iterator[Entrant]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from None
    for path in paths:
        if not path.name.startswith((".", "__pycache__")) and not out.resolve().is_relative_to(path.resolve()):
            yield Entrant(path.name, path)


def _in_rows(rows: Rows, file: Path | None) -> Iterator[Entrant]:
    places: dict[str, str] = {}
    with open_document(rows, "attempts", lambda column: folded(column) in _COLUMNS) as (document, lines):
        document.is_kept = False
        for number, line in enumerate(lines, 1):
            try:
                if isinstance(line.content, BadRow):
                    raise line.content
                row = View(line.content, {}, document.file_type is FileType.CSV)
                entrant = _entrant(row, file.parent if file else Path(), str(line.key or f"attempt {number}"))
                if (first := places.setdefault(str(entrant.attempt_id), line.place)) is not line.place:
                    raise BadRow(f"the attempt {entrant.attempt_id!r:.100} is also at {first}; give each an attempt_id")
            except BadRow as problem:
                raise InputError(f"{line.place}: {problem}") from None
            yield entrant


def _entrant(row: View, folder: Path, unnamed: str) -> Entrant:
    # A model's reply may be empty, but so are the cells of a table that a row does not use.
    present = [field for field in CONTENTS if row.get(field) is not None]
    given = [field for field in present if row.get(field) != ""] or [f for f in present if f in CONTENTS[2:]][:1]
    if len(given) != 1:
        raise BadRow(f"an attempt needs just one of the fields {', '.join(CONTENTS)}; it has {len(given) or 'none'}")
    if date := dates.as_text(row.get("date")):
        try:
            dates.moment_of(date)
        except ValueError as error:
            raise row.wrong("date", str(error)) from None
    name = fields.identifier(row, "attempt_id")
    unnamed = str(row.get("path")) if given == ["path"] else unnamed
    return Entrant(unnamed if name is None else name, _candidate(row, given[0], folder), fields.author(row), date)


def _candidate(row: View, field: str, folder: Path) -> Candidate:
    if field == "files":
        files = fields.structure(row, field)
        # A table fills in null for the files that only other rows have.
        if not isinstance(files, Mapping) or not all(isinstance(data, str | bytes | None) for data in files.values()):
            raise row.wrong(field, "must map each file's path to its text")
        return {name: data for name, data in files.items() if data is not None}
    if field == "path":
        given = row.get(field)
        path = folder / (given if isinstance(given, os.PathLike) else (fields.text(row, field) or "").strip())
        if not os.path.exists(path):
            raise row.wrong(field, f"names {path}, which does not exist")
        return path
    text = fields.text(row, field) or ""
    return text.encode(errors="backslashreplace") if field == "solution" else text
