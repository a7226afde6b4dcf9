"""A study's report as tables of text, from which the screen, the text file and the page are all made."""

from collections.abc import Iterator, Sequence
from importlib import resources
from typing import NamedTuple

from keyvet._core.rates import NOT_MEASURED
from keyvet._core.tasks import Row
from keyvet._reporting.text import plain_text

# In a study, "refused" is what keyvet does to a reply, not what an author does to a question.
_ENDINGS = {"refused": "declined", "cut_off": "cut off"}


class Table(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    note: str = ""


def rate(figure: Row) -> str:
    return f"{count(figure)} [{_bound(figure['low'])}, {_bound(figure['high'])}]" if figure["n"] else NOT_MEASURED


def count(figure: Row) -> str:
    return f"{figure['k']:g}/{figure['n']}" if isinstance(figure["k"], float) else f"{figure['k']}/{figure['n']}"


def _bound(share: float) -> str:
    """Only none is 0, and only all is 1."""
    return f"{share if share in (0, 1) else min(max(share, 0.0001), 0.9999):.4f}"


def preamble(summary: Row) -> list[str]:
    study, replies = summary["study"], summary["replies"]
    reasons = ", ".join(f"{number} {why}" for why, number in replies["refusals"].items())
    endings = ", ".join(f"{number} {_ENDINGS.get(name, name)}" for name, number in replies["endings"].items() if number)
    lines = [
        f"Author {study['model']}; frozen at {study['frozen']} as {study['sha256'][:12]}.",
        f"Refused before reading: {rate(replies['refused'])}{f' ({reasons})' * bool(reasons)}.",
        f"Replies read: {endings or 'none'}.",
    ]
    if not summary["preregistered"]:
        lines.insert(0, "NOT PREREGISTERED: the replies were recorded elsewhere, and imported.")
    if replies["missing"]:
        lines.insert(0, f"INCOMPLETE: {replies['missing']} or more questions have no reply, and are left out.")
    if replies["unused"]:
        lines.append(f"Imported replies that no question of the study asked for: {replies['unused']}.")
    return lines


def as_text(summary: Row, tables: list[Table]) -> str:
    return "".join(f"{plain_text(line).rstrip()}\n" for line in _lines(summary, tables))


def _lines(summary: Row, tables: list[Table]) -> Iterator[str]:
    yield from (summary["study"]["name"], *preamble(summary))
    for table in tables:
        yield from ("", table.title)
        rows = [[*map(plain_text, row)] for row in (table.headings, *table.rows) if row]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from ("  " + "  ".join(map(str.ljust, row, widths)) for row in rows)
        yield from [table.note] if table.note else ()


def as_page(summary: Row, tables: list[Table]) -> str:
    import jinja2

    source = resources.files(__package__).joinpath("templates/report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.finalize = plain_text
    return environment.from_string(source).render(name=summary["study"]["name"], lines=preamble(summary), tables=tables)
