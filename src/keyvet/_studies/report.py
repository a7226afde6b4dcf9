"""A study's summary, and its report. The report is made of tables of text, which become both the file and the page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from keyvet._core.rates import NOT_MEASURED, Rate
from keyvet._reporting.summary import Summary
from keyvet._reporting.templates import render_page
from keyvet._reporting.text import plain_text

TEXT_REPORT = "report.txt"
# In a study, "refused" is what keyvet does to a reply, not what an author does to a request.
_ENDING_WORDS = {"refused": "declined", "cut_off": "cut off"}


class KOfN(Struct, frozen=True):
    """A count that has no interval, because its trials are not independent."""

    k: int
    n: int


class StudyFacts(Struct, kw_only=True):
    """Which study a summary is of, with its digests and the time at which it was `frozen`."""

    name: str
    kind: str
    model: str
    runs: int
    sha256: str
    files: dict[str, str]
    frozen: str


class ReplyCounts(Struct, kw_only=True):
    """What came of a study's requests. `unused` counts imported replies that none of them asked for."""

    endings: dict[str, int]
    missing: int
    unused: int
    refused: Rate
    refusals: dict[str, int]


class FrozenSummary(Summary, kw_only=True):
    """The summary of `keyvet study freeze`."""

    isolation: str
    study: StudyFacts


class StudySummary(FrozenSummary, kw_only=True):
    """The summary of the actions that report. In summary.json, the figures of the study's kind follow these."""

    preregistered: bool
    complete: bool
    replies: ReplyCounts


class ReportTable(NamedTuple):
    """One table of the report. The first cell of each row names it."""

    title: str
    headings: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    note: str = ""


def format_count(figure: KOfN | Rate) -> str:
    if isinstance(figure.k, float):
        return f"{figure.k:g}/{figure.n}"
    return f"{figure.k}/{figure.n}"


def format_rate(rate: Rate) -> str:
    """A rate as its count and its interval, such as `49/49 [0.9275, 1.0000]`."""
    if not rate.n:
        return NOT_MEASURED
    return f"{format_count(rate)} {format_interval(rate)}"


def format_interval(rate: Rate) -> str:
    assert rate.low is not None and rate.high is not None
    return f"[{_format_bound(rate.low)}, {_format_bound(rate.high)}]"


def _format_bound(bound: float) -> str:
    if bound not in (0, 1):  # rounding must not turn it into none or all
        bound = min(max(bound, 0.0001), 0.9999)
    return f"{bound:.4f}"


def arm_suffix(arm: str, arms: int) -> str:
    """The end of a table's title, which names its arm if the study has several."""
    return f", arm {arm}" if arms > 1 else ""


def render_text(summary: StudySummary, tables: list[ReportTable]) -> Iterator[bytes]:
    lines = [summary.study.name, *_preamble(summary)]
    for table in tables:
        lines += ["", table.title]
        rows = [list(map(plain_text, row)) for row in (table.headings, *table.rows) if row]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)) for row in rows]
        if table.note:
            lines.append(table.note)
    return (f"{plain_text(line).rstrip()}\n".encode() for line in lines)


def render_html(summary: StudySummary, tables: list[ReportTable]) -> Iterator[bytes]:
    return render_page(__package__, "report.html", name=summary.study.name, lines=_preamble(summary), tables=tables)


def _preamble(summary: StudySummary) -> list[str]:
    """The lines before the tables. The page sets those that open in capitals in bold."""
    study, replies = summary.study, summary.replies
    lines = []
    if replies.missing:
        lines.append(f"INCOMPLETE: {replies.missing} or more questions have no reply, and are left out.")
    if not summary.preregistered:
        lines.append("NOT PREREGISTERED: the replies were recorded elsewhere, and imported.")
    lines.append(f"Author {study.model}; frozen at {study.frozen} as {study.sha256[:12]}.")
    refused = format_rate(replies.refused)
    if replies.refusals:
        reasons = ", ".join(f"{number} {why}" for why, number in replies.refusals.items())
        refused += f" ({reasons})"
    lines.append(f"Refused before reading: {refused}.")
    endings = [f"{number} {_ENDING_WORDS.get(name, name)}" for name, number in replies.endings.items() if number]
    lines.append(f"Replies read: {', '.join(endings) or 'none'}.")
    if replies.unused:
        lines.append(f"Imported replies that no question of the study asked for: {replies.unused}.")
    return lines
