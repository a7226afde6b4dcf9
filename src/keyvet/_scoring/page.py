"""The scores as a page with a chart. It has no script."""

from collections.abc import Iterator
from heapq import nsmallest
from importlib import resources
from itertools import islice
from pathlib import Path

from keyvet._core.rates import percent
from keyvet._core.tasks import Row
from keyvet._reporting.certificate import rows_in
from keyvet._reporting.html import words
from keyvet._reporting.text import plain_text
from keyvet._scoring.cards import MARKS, REQUIREMENTS, SCORES

# The files beside the page have them all.
MAX_ROWS = 200


def groups_in(summary: Row) -> Iterator[tuple[str, list[tuple[str, Row]]]]:
    """The charts that are worth drawing: each one's title, and its labelled rows."""
    authors, dates = summary["by_author"], summary["by_date"]
    if any(row["author"] for row in authors):
        yield "By author", [(f"{_name(row)} {_span(row)}".strip(), row) for row in authors]
    else:
        yield "Overall", [("all attempts", summary["overall"])]
    if len(dates) > len({row["author"] for row in dates}):
        yield "By date", [(f"{row['date']} {_name(row) * (len(authors) > 1)}".strip(), row) for row in dates]


def render_page(summary: Row, files: dict[str, Path]) -> Iterator[bytes]:
    import jinja2

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(percent=percent, interval=words.interval, count=words.count, plain=plain_text)
    environment.filters["lines"] = lambda text: "\n".join(plain_text(line.expandtabs()) for line in text.splitlines())
    source = resources.files(__package__).joinpath("templates/page.html").read_text(encoding="utf-8")
    requirements = rows_in(files[REQUIREMENTS])
    if not (ladder := summary["ladder"]):
        requirements = (row for row in requirements if not row["tells_apart"])
        requirements = iter(nsmallest(MAX_ROWS, requirements, key=lambda row: (-row["failed"], -row["met"])))
    pieces = environment.from_string(source).generate(
        summary=summary,
        groups=list(groups_in(summary)),
        requirements=list(requirements),
        cards=list(islice(rows_in(files[SCORES]), MAX_ROWS)) if ladder else [],
        marks=MARKS,
    )
    return (piece.encode(errors="backslashreplace") for piece in pieces)


def _name(row: Row) -> str:
    return plain_text(row["author"] or "(no author)")


def _span(row: Row) -> str:
    first, last = row["first_date"], row["last_date"]
    return "" if not first else f"({first})" if first == last else f"(from {first})"
