"""The tasks' own rows, written again with the contracts that were proposed."""

from collections.abc import Iterator, Mapping

from keyvet._core.errors import InputError
from keyvet._core.jsontext import json_line
from keyvet._core.tasks import Id, Row
from keyvet._datasets.files.documents import open_document
from keyvet._datasets.files.rows import FileType, Rows, path_of
from keyvet._datasets.layouts.layouts import recognise
from keyvet._datasets.layouts.renaming import Renaming

FIELDS = ("contract", "validator")


def rereadable(tasks: Rows, fields: Mapping[str, str]) -> Rows:
    if unread := [name for name, column in fields.items() if name.rpartition(".")[2] in FIELDS and not column]:
        raise InputError(f"--field {unread[0]}= hides what a proposed contract would replace; leave it out")
    if (path := path_of(tasks)) is None:
        return list(tasks) if isinstance(tasks, Iterator) else tasks
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: the tasks are read twice to add contracts, so they must be a file and not a pipe")
    return tasks


def with_contracts(tasks: Rows, fields: Mapping[str, str], added: Mapping[str, tuple[Id, Row]]) -> Iterator[bytes]:
    """`added` has each good row's id and new fields, by the row's place. Rows that were skipped as bad stay out."""
    renaming = Renaming(fields)
    with open_document(tasks, "tasks", renaming.is_field) as (document, lines):
        document.is_kept = False
        for line in lines:
            if line.place in added and isinstance(line.content, dict):
                view = renaming.view("tasks", line.content, document.file_type is FileType.CSV)
                recognise(view)
                task_id, new = added[line.place]
                # The id may have been the row's key, or its position.
                columns = {view.name(name): value for name, value in {"task_id": task_id, **new}.items()}
                yield json_line(line.content | columns)
