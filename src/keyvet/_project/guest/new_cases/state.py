"""Read the state that no attribute shows: that of files, databases, mocks and buffers.

Each function gives pairs of an expression and its value. An expression may name one of the `LIBRARIES`.
"""

from __future__ import annotations

import io
import os
import sys
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Iterator

LIBRARIES = ("os", "pathlib", "sqlite3")
MAX_FILES = 12
MAX_ENTRIES = 60
MAX_TABLES = 8
MAX_ROWS = 30
_SQLITE_HEADER = b"SQLite format 3\0"


def state_of_path(expression: str, value: str | os.PathLike[str]) -> Iterator[tuple[str, Any]]:
    """What is in a file, or in a folder and its files."""
    path = Path(value)
    as_path = expression if isinstance(value, Path) else f"pathlib.Path({expression})"
    yield f"{as_path}.exists()", path.exists()
    if not path.is_dir():
        yield from _contents_of(as_path, expression, path)
        return
    yield f"sorted(each.name for each in {as_path}.iterdir())", sorted(os.listdir(path))
    for file in sorted(each for each in islice(path.rglob("*"), MAX_ENTRIES) if each.is_file())[:MAX_FILES]:
        inner = f"{as_path} / {str(file.relative_to(path))!r}"
        yield from _contents_of(f"({inner})", inner, file)


def state_of_tool(expression: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What the code has done to a connection, a buffer or a mock."""
    kind = type(value)
    if issubclass(kind, getattr(sys.modules.get("sqlite3"), "Connection", ())):
        yield f"{expression}.in_transaction", value.in_transaction
        yield from _tables_of(expression, value)
    elif issubclass(kind, (io.StringIO, io.BytesIO)):
        yield f"{expression}.closed", value.closed
        yield f"{expression}.getvalue()", value.getvalue()
    elif issubclass(kind, getattr(sys.modules.get("unittest.mock"), "NonCallableMock", ())):
        yield from _calls_of(expression, value)
        names = [call[0] for call in value.method_calls]
        yield f"[call[0] for call in {expression}.method_calls]", names
        for name in filter(str.isidentifier, dict.fromkeys(names)):
            yield from _calls_of(f"{expression}.{name}", getattr(value, name))


def _calls_of(expression: str, mock: Any) -> Iterator[tuple[str, Any]]:
    yield f"{expression}.call_count", mock.call_count
    if mock.call_args:
        yield f"{expression}.call_args.args", mock.call_args.args
        yield f"{expression}.call_args.kwargs", mock.call_args.kwargs


def _contents_of(as_path: str, as_argument: str, file: Path) -> Iterator[tuple[str, Any]]:
    with suppress(OSError, ValueError):
        data = file.read_bytes()
        if data.startswith(_SQLITE_HEADER) and "sqlite3" in sys.modules:
            with closing(sys.modules["sqlite3"].connect(file, timeout=0)) as connection:
                yield from _tables_of(f"sqlite3.connect({as_argument})", connection)
        elif b"\0" not in data:
            yield f"{as_path}.read_text('utf-8')", file.read_text("utf-8")


def _tables_of(expression: str, connection: Any) -> Iterator[tuple[str, Any]]:
    def rows(query: str) -> tuple[str, Any]:
        return f"{expression}.execute({query!r}).fetchall()", list(islice(connection.execute(query), MAX_ROWS + 1))

    with suppress(sys.modules["sqlite3"].Error):
        yield rows("select name from sqlite_master")
        tables = connection.execute("select name, sql from sqlite_master where type = 'table'").fetchall()
        for name, schema in tables[:MAX_TABLES]:
            if name.isidentifier():
                query = f"select sql from sqlite_master where name = '{name}'"
                yield f"{expression}.execute({query!r}).fetchone()[0]", schema
                found = rows(f"select * from {name}")
                if len(found[1]) <= MAX_ROWS:
                    yield found
