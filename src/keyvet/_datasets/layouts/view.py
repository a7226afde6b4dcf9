"""A row seen under keyvet's names for its fields, however its own columns are called."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from keyvet._core.tasks import Row
from keyvet._datasets.files.rows import BadRow


@lru_cache(maxsize=1024)
def folded(name: object) -> str:
    """`Task ID`, `taskId` and `task_id` are one name."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


@lru_cache(maxsize=256)
def _by_folded_name(columns: tuple[str, ...]) -> Mapping[str, list[str]]:
    found: dict[str, list[str]] = {}
    for column in columns:
        found.setdefault(folded(column), []).append(column)
    return found


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value)  # an array cannot be compared


class View:
    """A field is in the column that the user chose, else in the one of its name, else in one of its `aliases`."""

    def __init__(self, row: Row, chosen: Mapping[str, str], is_all_text: bool = False) -> None:
        self.row = row
        self.is_all_text = is_all_text
        self.aliases: Mapping[str, tuple[str, ...]] = {}
        self.wanted = chosen
        self._columns = _by_folded_name(tuple(row))
        self._unread = {ours for ours, theirs in chosen.items() if not theirs}
        self.chosen = {ours: found for ours, theirs in chosen.items() if theirs and (found := self._named(theirs))}
        self._is_plain = not chosen and len(self._columns) == len(row)

    def column(self, field: str) -> str | None:
        if field in self.chosen or field in self._unread:
            return self.chosen.get(field)
        named = (self._named(name) for name in (field, *self.aliases.get(field, ())))
        columns = [column for column in named if column and column not in self.chosen.values()]
        return next((c for c in columns if not _is_empty(self._value(c))), columns[0] if columns else None)

    def get(self, field: str) -> Any:
        if self._is_plain:  # the two usual cases, quickly
            if isinstance(value := self.row.get(field), str) and value:
                return value
            if field not in self.aliases and folded(field) not in self._columns:
                return None
        return self._value(column) if (column := self.column(field)) else None

    def name(self, field: str) -> str:
        return self.column(field) or field

    def wrong(self, field: str, problem: str) -> BadRow:
        return BadRow(f"field {self.name(field)!r} {problem}")

    def missing(self, *fields: str) -> BadRow:
        present = ", ".join(repr(name)[:40] for name, value in list(self.row.items())[:12] if value is not None)
        hint = "" if any(map(self.column, fields)) else f"; if it has another name, use --field {fields[0]}=NAME"
        return BadRow(f"field {' or '.join(map(repr, fields))} is missing (the row has {present or 'no fields'}){hint}")

    def _value(self, column: str) -> Any:
        value = self.row[column]
        return None if isinstance(value, float) and math.isnan(value) else value  # pandas has NaN for a gap

    def _named(self, name: str) -> str | None:
        if name in self.row:
            return name
        columns = self._columns.get(folded(name), [])
        if len(columns) > 1:
            raise BadRow(f"fields {columns[0]!r} and {columns[1]!r} could both be {name!r}; choose with --field")
        return columns[0] if columns else None
