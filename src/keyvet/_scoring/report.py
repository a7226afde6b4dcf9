"""The charts of the scores, and the HTML page that shows them. The page has no script."""

from collections.abc import Iterator, Mapping
from heapq import nsmallest
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from keyvet._reporting.templates import render_page
from keyvet._reporting.text import plain_text
from keyvet._scoring.results import AuthorFigures, GroupFigures, PeriodFigures, ScoreSummary
from keyvet._scoring.rows import MARKS, REQUIREMENTS, SCORES, read_requirements, read_scores

# The most rows in one of the page's tables. The files beside the page have them all.
MAX_ROWS = 200


class Chart(NamedTuple):
    """A chart's title, and the label and figures of each of its rows."""

    title: str
    rows: list[tuple[str, GroupFigures]]


def charts_of(summary: ScoreSummary) -> list[Chart]:
    """The charts that are worth drawing, for the page and the screen alike."""
    authors = summary.by_author
    if any(row.author for row in authors):
        charts = [Chart("By author", [(_author_label(row), row) for row in authors])]
    else:
        charts = [Chart("Overall", [("all attempts", summary.overall)])]
    periods = summary.by_date
    an_author_has_several_periods = len(periods) > len({row.author for row in periods})
    if an_author_has_several_periods:
        charts.append(Chart("By date", [(_period_label(row, len(authors) > 1), row) for row in periods]))
    return charts


def render_score_report(summary: ScoreSummary, files: Mapping[str, Path]) -> Iterator[bytes]:
    """The page, in pieces. `files` says where the rows can be read.

    For a ladder it shows every rung and the first attempts. Test cases are too many for that, so it shows only those
    that tell no attempts apart, with the most failed first.
    """
    rows = read_requirements(files[REQUIREMENTS])
    if summary.ladder:
        requirements = list(rows)
        scores = list(islice(read_scores(files[SCORES]), MAX_ROWS))
    else:
        uninformative = (row for row in rows if not row.tells_apart)
        requirements = nsmallest(MAX_ROWS, uninformative, key=lambda row: (-row.failed, -row.met))
        scores = []
    return render_page(
        __package__,
        "page.html",
        summary=summary,
        charts=charts_of(summary),
        requirements=requirements,
        scores=scores,
        marks=MARKS,
    )


def _author_label(row: AuthorFigures) -> str:
    label = _author_name(row.author)
    if row.first_date and row.first_date == row.last_date:
        label += f" ({row.first_date})"
    elif row.first_date:
        label += f" (from {row.first_date})"
    return label.strip()


def _period_label(row: PeriodFigures, names_author: bool) -> str:
    if not names_author:
        return row.date
    return f"{row.date} {_author_name(row.author)}".strip()


def _author_name(author: str | None) -> str:
    return plain_text(author or "(no author)")
