"""Tell the paths of a project from those of a data set."""

import os
from itertools import islice
from pathlib import Path

from keyvet._datasets.packages.folder import PROBLEM_YAML
from keyvet._project.guest.job import is_for_testing

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "manage.py", "conftest.py", "__init__.py")
_DATA_SUFFIXES = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".gz")
# So many Python files are looked at to see whether a folder has tests or packages.
MAX_FILES_SEEN = 2000


def is_of_a_project(path: Path, has_out: bool) -> bool:
    """Whether a path is a project's Python, or a folder of it. A data set's folder may hold scripts too."""
    if not path.is_dir():
        return path.suffix == ".py"
    if any(any(path.glob(f"{'*/' * depth}{PROBLEM_YAML}")) for depth in range(2)) or (path / "submissions").is_dir():
        return False
    if any((path / name).is_file() for name in _PROJECT_FILES):
        return True
    files = [os.path.relpath(file, path) for file in islice(path.rglob("*.py"), MAX_FILES_SEEN)]
    if not has_out:  # which a data set needs
        return bool(files)
    if any(is_for_testing(file) for file in files if os.sep not in file):
        return True
    has_data = any(entry.suffix.lower() in _DATA_SUFFIXES for entry in path.iterdir())
    return not has_data and any(is_for_testing(file) or file.endswith("__init__.py") for file in files)
