"""Read the attempts at a ladder, from a folder or from rows that list them."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from keyvet._core.errors import InputError, reading
from keyvet._core.tasks import Id
from keyvet._datasets.files.documents import open_input
from keyvet._datasets.files.rows import BadRow, Rows, path_of
from keyvet._datasets.rows import dates, fields
from keyvet._datasets.rows.view import RowView, fold_name
from keyvet._ladders.candidates import Candidate
from keyvet._scoring.results import date_order

# As in rows of programs, `solution` is a whole file, and `completion` is a reply.
_TEXT_FIELDS = ("solution", "reply", "completion")
# A row gives its candidate in exactly one of these.
_CANDIDATE_FIELDS = ("path", "files", *_TEXT_FIELDS)
_COLUMNS = frozenset(map(fold_name, (*_CANDIDATE_FIELDS, "attempt_id", "author", "date")))


class GivenAttempt(NamedTuple):
    """A candidate that the user has given to be scored, with who made it and when."""

    attempt_id: Id
    candidate: Candidate
    author: str | None = None
    date: str | None = None


def read_attempts(source: Rows, out: Path) -> list[GivenAttempt]:
    """The attempts in order of date. The output folder `out` is no attempt, even if it lies among them."""
    path = path_of(source)
    attempts = list(_read_folder(path, out) if path and path.is_dir() else _read_rows(source, path))
    if not attempts:
        raise InputError(f"{path or 'attempts'}: there is no attempt to score")
    return sorted(attempts, key=lambda attempt: date_order(attempt.date))


def _read_folder(folder: Path, out: Path) -> Iterator[GivenAttempt]:
    with reading(folder):
        paths = sorted(folder.iterdir())
    for path in paths:
        if not path.name.startswith((".", "__pycache__")) and not out.resolve().is_relative_to(path.resolve()):
            yield GivenAttempt(path.name, path)


def _read_rows(rows: Rows, file: Path | None) -> Iterator[GivenAttempt]:
    folder = file.parent if file else Path()
    place_by_id: dict[str, str] = {}
    with open_input(rows, "attempts", lambda column: fold_name(column) in _COLUMNS) as (_, lines):
        for number, line in enumerate(lines, 1):
            try:
                if isinstance(line.content, BadRow):
                    raise line.content
                row = RowView(line.content, {}, line.is_all_text)
                attempt = _read_row(row, folder, default_id=str(line.key or f"attempt {number}"))
                first = place_by_id.get(str(attempt.attempt_id))
                if first is not None:
                    raise BadRow(f"the attempt {attempt.attempt_id!r:.100} is also at {first}; give each an attempt_id")
            except BadRow as problem:
                raise InputError(f"{line.place}: {problem}") from None
            place_by_id[str(attempt.attempt_id)] = line.place
            yield attempt


def _read_row(row: RowView, folder: Path, default_id: str) -> GivenAttempt:
    field = _candidate_field(row)
    date = dates.as_text(row.get("date"))
    if date:
        try:
            dates.moment_of(date)
        except ValueError as error:
            raise row.wrong("date", str(error)) from None
    attempt_id = fields.identifier(row, "attempt_id")
    if attempt_id is None:
        attempt_id = str(row.get("path")) if field == "path" else default_id
    return GivenAttempt(attempt_id, _read_candidate(row, field, folder), fields.author(row), date)


def _candidate_field(row: RowView) -> str:
    """The one field that holds the row's candidate."""
    present = [field for field in _CANDIDATE_FIELDS if row.get(field) is not None]
    filled = [field for field in present if row.get(field) != ""]
    if len(filled) == 1:
        return filled[0]
    if not filled:
        # The cells of a table that a row does not use are empty, but a model's reply may be empty too.
        for field in present:
            if field in _TEXT_FIELDS:
                return field
    choices = ", ".join(_CANDIDATE_FIELDS)
    raise BadRow(f"an attempt needs just one of the fields {choices}; it has {len(filled) or 'none'}")


def _read_candidate(row: RowView, field: str, folder: Path) -> Candidate:
    if field == "files":
        files = row.structure(field)
        # A table fills in null for the files that only other rows have.
        if not isinstance(files, Mapping) or not all(isinstance(data, str | bytes | None) for data in files.values()):
            raise row.wrong(field, "must map each file's path to its text")
        return {name: data for name, data in files.items() if data is not None}
    if field == "path":
        name = row.get(field)
        if not isinstance(name, os.PathLike):
            name = (fields.text(row, field) or "").strip()
        path = Path(folder, name)
        if not os.path.exists(path):
            raise row.wrong(field, f"names {path}, which does not exist")
        return path
    text = fields.text(row, field) or ""
    if field == "solution":  # as bytes it is the file itself, where text would be read as a reply
        return text.encode(errors="backslashreplace")
    return text
