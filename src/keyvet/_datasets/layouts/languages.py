"""Read what a row says of languages: its programs' own, and the checker and validator that it brings in any."""

import re
from pathlib import Path
from typing import NamedTuple

from keyvet._core.limits import MAX_MB, MEGABYTE
from keyvet._core.tasks import PYTHON_NAME, Code, CodeFile, Id, Judge
from keyvet._datasets.layouts import judges
from keyvet._datasets.layouts.layout import Layout
from keyvet._datasets.reading_options import ReadOptions
from keyvet._datasets.rows import fields
from keyvet._datasets.rows.view import RowView
from keyvet._languages.python.programs.inspection import lacks_definition
from keyvet._languages.registry import Languages
from keyvet._languages.replies.choice import language_of_source
from keyvet._languages.toolchains.definitions import CHECKTESTDATA

# The language of a program of which its row says nothing. It is settled when its task is put together.
UNSTATED = ""
_MEGABYTES = re.compile(r"(\d{1,9}(?:\.\d*)?) ?(mi?b|megabytes?)?", re.IGNORECASE)


class RowJudge(NamedTuple):
    """A row's checker or validator: Python source for keyvet's own convention, or else a whole program."""

    source: str
    programs: list[Judge]


def language_of_program(row: RowView, program_id: Id | None, languages: Languages) -> str:
    """The language in a program's row, or else that of the file which its id names."""
    stated = _stated(row, "language", languages)
    if stated:
        return stated
    if isinstance(program_id, str) and "." in program_id:
        language = languages.of_file(program_id)
        # An id may end in anything, so only a language that can be run is taken from it.
        if language in languages.toolchains:
            return language
    return UNSTATED


def language_of_task(row: RowView, languages: Languages) -> str:
    """The language of a task's programs. A column of that name may as well hold the statement's, such as "en"."""
    value = row.get("language")
    return (isinstance(value, str) and languages.named(value)) or UNSTATED


def judge_in(row: RowView, layout: Layout, field: str, options: ReadOptions, beside: Path | None) -> RowJudge:
    """The row's `checker` or `validator`. Its headers may lie in the folder `beside`."""
    source = fields.text(row, field) or ""
    if not source.strip():
        return RowJudge("", [])
    if field in layout.wrappers and row.name(field) == row.column(layout.aliases[field][0]):
        return RowJudge(judges.wrapped(source, layout.wrappers[field]), [])
    languages = options.languages
    if str(row.get(f"{field}_language")).strip().lower() in (CHECKTESTDATA.name, "ctd"):
        return RowJudge("", [Judge("of the task", Code(source, CHECKTESTDATA.name), is_kattis=True)])
    language = _stated(row, f"{field}_language", languages) or language_of_source(source, languages)
    if language == PYTHON_NAME:
        source = fields.program(row, field)
        if field != "checker" or "argv" not in source or not lacks_definition(source, "check"):
            return RowJudge(source, [])
    own = CodeFile("", source.encode(errors="replace"))
    headers = options.headers.with_those_included((own,), beside)[1:]
    return RowJudge("", [Judge("of the task", Code(source, language, included=headers))])


def memory_limit_in(row: RowView, layout: Layout) -> tuple[float, bool]:
    """A task's limit in megabytes, or 0, and whether Python is held to it.

    A limit that a contest site set is for other languages alone, since the site's Python is not keyvet's.
    """
    value = row.get("memory_limit_mb")
    if value is not None and str(value).strip():
        found = _MEGABYTES.fullmatch(str(value).strip())
        if not (found and 0 < float(found[1]) <= MAX_MB):
            raise row.wrong("memory_limit_mb", "must be a number of megabytes above 0, such as 256")
        return float(found[1]), True
    if layout.reads(row, "memory_limit_bytes"):
        size = str(row.get("memory_limit_bytes")).removesuffix(".0")
        if size.isdecimal() and len(size) < 13:
            return int(size) / MEGABYTE, False
    if layout.reads(row, "memory_limit"):
        found = _MEGABYTES.fullmatch(str(row.get("memory_limit")).strip())
        if found and float(found[1]) <= MAX_MB:
            return float(found[1]), False
    return 0.0, False


def _stated(row: RowView, field: str, languages: Languages) -> str:
    spelling = (fields.text(row, field) or "").strip()
    if not spelling:
        return UNSTATED
    language = languages.named(spelling)
    if language is None:
        raise row.wrong(
            field, f"is {spelling!r:.60}, which is no language that keyvet knows; {languages.nearest(spelling)}"
        )
    return language
