"""Rows out of Python objects: a list of dicts, a Hugging Face Dataset, a dict keyed by id."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from keyvet._core.errors import InputError
from keyvet._datasets.files import bounds
from keyvet._datasets.files.rows import BadRow, Document, Line


def given_lines(document: Document, rows: object) -> Iterator[Line]:
    if not isinstance(rows, Iterable):
        raise InputError(f"{document.name} must be a path or an iterable of dicts, not {type(rows).__name__}")
    if hasattr(rows, "iterrows"):  # iterating over a pandas frame gives the names of its columns
        raise InputError(f"{document.name} is a data frame; pass its rows, as frame.to_dict('records')")
    keyed = rows.items() if isinstance(rows, Mapping) else ((None, row) for row in rows)
    for number, (key, row) in enumerate(keyed, 1):
        try:
            kept = content = _plain(row, depth=0)
        except BadRow as problem:
            kept, content = str(problem), problem
        if not isinstance(content, dict | BadRow):
            content = BadRow(f"a row must be a mapping, not {type(row).__name__}")
        yield Line(f"{document.name}, row {number}", content, document.keep(kept), key)


def _plain(value: Any, depth: int) -> Any:
    """A copy with lists for numpy's arrays, and Python's numbers for its scalars."""
    if type(value) in bounds.SCALARS:
        return value
    if depth >= bounds.MAX_DEPTH:
        raise BadRow(f"the row is {bounds.TOO_DEEP}")
    if isinstance(value, Mapping):
        return {
            key if type(key) in bounds.SCALARS else str(key): _plain(item, depth + 1) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return _plain(value.tolist(), depth + 1) if hasattr(value, "tolist") else value
