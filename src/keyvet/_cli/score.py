"""The flags and the screen of `keyvet score`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from keyvet import Result
from keyvet._cli.screens import _console, _count, _rate
from keyvet._core.tasks import Row
from keyvet._datasets.dates import day_of
from keyvet._reporting.certificate import rows_in
from keyvet._reporting.html import REPORT
from keyvet._reporting.text import plain_text
from keyvet._scoring.cards import MARKS, REQUIREMENTS, SCORES, Outcome
from keyvet._scoring.page import groups_in

Source = Annotated[
    Path, typer.Argument(help="A ladder's TOML file, or the --out folder of `keyvet grade`.", show_default=False)
]
Attempts = Annotated[Path | None, typer.Option(help="For a ladder: a folder of attempts, or rows that list them.")]
Jobs = Annotated[
    int | None, typer.Option(help="How many work at once; by default one on a ladder, and else one for each core.")
]

MAX_ATTEMPTS, BAR_WIDTH = 40, 12
_COLOURS = {
    Outcome.MET: "green",
    Outcome.FAILED: "bold red",
    Outcome.INCONCLUSIVE: "yellow",
    Outcome.NOT_REACHED: "dim",
}


def show(result: Result) -> None:
    console, summary = _console(), result.summary
    ladder, counts = summary["ladder"], summary["requirements"]
    of = f"the ladder {ladder['name']!r} (owner: {ladder['owner']})" if ladder else "the graded suites"
    scored = f"{_count(summary['overall']['attempts'], 'attempt')} on {_count(counts['total'], 'requirement')}"
    console.print(plain_text(f"Scored {scored} of {of}"), style="bold")
    if ladder:
        _attempts(console, result)
    for title, rows in groups_in(summary):
        console.print(f"\n{title}, with 95% intervals over {summary['unit']}", style="bold")
        table = _table("", "attempts", "all or nothing", "requirements met", "")
        for label, row in rows:
            met = row["requirements_met"]
            table.add_row(label, f"{row['attempts']:,}", _rate(row["all_or_nothing"]), _rate(met), _bar(met, console))
        console.print(table, soft_wrap=False)
    console.print(f"\n{counts['tell_apart']:,} of {counts['total']:,} requirements tell attempts apart", style="bold")
    if ladder:
        _requirements(console, result)
    console.print()
    for line in _notes(result):
        console.print(plain_text(line))


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def _attempts(console: Console, result: Result) -> None:
    first = islice(rows_in(result.out / SCORES), MAX_ATTEMPTS)
    cards: list[Row] = [card | {"date": card["date"] and day_of(card["date"])} for card in first]
    facts = [name for name in ("author", "date") if len({card[name] for card in cards}) > 1]
    table = _table("", *facts, "verdict", "met", "requirements")
    for card in cards:
        marks = Text.assemble(*((MARKS[each["outcome"]], _COLOURS[each["outcome"]]) for each in card["requirements"]))
        about = (plain_text(card[name] or "") for name in facts)
        table.add_row(plain_text(card["attempt_id"]), *about, card["verdict"], f"{card['met']} of {card['of']}", marks)
    console.print(table, soft_wrap=False)
    if more := result.summary["overall"]["attempts"] - len(cards):
        console.print(f"and {more:,} more")
    console.print(", ".join(f"{mark} {outcome.replace('_', ' ')}" for outcome, mark in MARKS.items()), style="dim")
    for card in (card for card in cards if card["detail"]):
        console.print(plain_text(f"{card['attempt_id']} could not be read: {card['detail']:.200}"))


def _requirements(console: Console, result: Result) -> None:
    table = _table("", "", *MARKS.values(), "tells them apart")
    for number, row in enumerate(rows_in(result.out / REQUIREMENTS), 1):
        counts = (f"{row[outcome]:,}" for outcome in MARKS)
        table.add_row(
            str(number), plain_text(row["name"]), *counts, f"no: {row['why_not']}" if row["why_not"] else "yes"
        )
    console.print(table, soft_wrap=False)


def _bar(rate: Row, console: Console) -> str:
    full, empty = "#-" if console.options.ascii_only else "█░"
    return (full * round((rate["rate"] or 0) * BAR_WIDTH)).ljust(BAR_WIDTH, empty)


def _notes(result: Result) -> Iterator[str]:
    summary, counts = result.summary, result.summary["requirements"]
    if not summary["ladder"] and counts["tell_apart"] < counts["total"]:
        others = f"{counts['all_meet']:,} are met by all that reach them, and {counts['none_meets']:,} by none"
        others += f"; no program reaches {counts['none_decided']:,}" * bool(counts["none_decided"])
        yield f"Of the others, {others}; see {result.out / REQUIREMENTS}."
    if count := summary["left_out"]:
        yield f"Left out: {_count(count, 'pair')} with no verdict, or with no case that can fail."
    if count := summary["overall"]["inconclusive"]:
        yield f"Inconclusive, and so in no all-or-nothing rate: {_count(count, 'attempt')}."
    yield f"Each attempt, with its evidence: {result.out / SCORES}"
    yield f"As a page, with a chart: {result.out / REPORT}"
