"""Tell the folder of a project from that of a data set."""

import os
from contextlib import suppress
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._datasets.files.documents import open_input
from keyvet._datasets.files.rows import BadRow
from keyvet._datasets.files.shards import shards_of
from keyvet._datasets.keys import SUITE_FIELDS
from keyvet._datasets.layouts.public import known_columns, recognise
from keyvet._datasets.packages.folder import package_folders
from keyvet._datasets.rows.view import RowView, fold_name
from keyvet._project.discovery.contents import ProjectContents
from keyvet._project.guest.job import is_for_testing

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "manage.py", "conftest.py", "__init__.py")
_TASK_FIELDS = ("task_id", "prompt", "entry_point", "canonical_solution", "solutions", *SUITE_FIELDS)
# Any table may have one of those.
MIN_TASK_FIELDS = 2


def is_project_folder(path: Path, has_out: bool) -> bool:
    """A data set's folder may hold scripts and a pyproject.toml, and a project may hold files of data."""
    if package_folders(path):
        return False
    folder = path.resolve()
    is_marked = any((path / name).is_file() for name in _PROJECT_FILES)
    files = [os.path.relpath(file, folder) for file in ProjectContents(folder).python_files(folder)]
    if not has_out:  # which a data set needs
        return is_marked or bool(files)
    if not files:
        return False
    tests = list(filter(is_for_testing, files))
    if any(is_marked or os.sep not in file for file in tests):
        return True
    shards = shards_of(path)
    if shards and (_holds_tasks(shards.paths[0]) or (not is_marked and any("/" not in name for name in shards.names))):
        return False
    return is_marked or bool(tests) or any(file.endswith("__init__.py") for file in files)


def _holds_tasks(file: Path) -> bool:
    """Whether the first row of a file of data has the columns of a task."""
    known = set(map(fold_name, known_columns()))
    with suppress(InputError), open_input(file, "tasks", lambda name: fold_name(name) in known) as (_, rows):
        row = next(rows, None)
        if row and not isinstance(row.content, BadRow):
            view = RowView(row.content, {})
            recognise(view)
            return sum(view.column(field) is not None for field in _TASK_FIELDS) >= MIN_TASK_FIELDS
    return False
