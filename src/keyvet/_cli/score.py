"""`keyvet score` on the command line."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table
from rich.text import Text

import keyvet
from keyvet._cli import flags
from keyvet._cli.exits import print_result
from keyvet._cli.progress import show_progress
from keyvet._cli.screen import Screen, rate_text
from keyvet._core.rates import Rate
from keyvet._datasets.rows.dates import day_of
from keyvet._reporting.summary import Result
from keyvet._reporting.templates import REPORT
from keyvet._reporting.text import count, plain_text, spaced
from keyvet._sandbox.isolation import Isolation
from keyvet._scoring.report import Chart, charts_of
from keyvet._scoring.results import RequirementCounts, ScoreSummary
from keyvet._scoring.rows import MARKS, REQUIREMENTS, SCORES, RequirementOutcome, read_requirements, read_scores

Source = Annotated[
    Path, typer.Argument(help="A ladder's TOML file, or the --out folder of `keyvet grade`.", show_default=False)
]
Attempts = Annotated[Path | None, typer.Option(help="For a ladder: a folder of attempts, or rows that list them.")]
Jobs = Annotated[
    int | None, typer.Option(help="How many work at once; by default one on a ladder, and else one for each core.")
]

MAX_ATTEMPTS_SHOWN = 40
BAR_WIDTH = 12
_COLOURS = {
    RequirementOutcome.MET: "green",
    RequirementOutcome.FAILED: "bold red",
    RequirementOutcome.INCONCLUSIVE: "yellow",
    RequirementOutcome.NOT_REACHED: "dim",
}


def run(
    source: Source,
    *,
    attempts: Attempts = None,
    out: flags.Out,
    tasks: flags.MovedTasks = None,
    suites: flags.MovedSuites = None,
    toolchains: flags.Toolchains = None,
    headers: flags.Headers = None,
    python: flags.Python = None,
    programs: flags.MovedPrograms = None,
    jobs: Jobs = None,
    isolation: flags.IsolationChoice = Isolation.AUTO,
    as_json: flags.Json = False,
) -> None:
    with show_progress("Scoring", quiet=as_json) as progress:
        result = keyvet.score(
            source,
            attempts=attempts,
            tasks=tasks,
            suites=suites,
            toolchains=toolchains,
            headers=headers,
            python=python,
            programs=programs,
            out=out,
            isolation=isolation,
            jobs=jobs,
            progress=progress,
        )
    print_result(result, as_json, _show)


def _show(result: Result) -> None:
    screen = Screen()
    summary = ScoreSummary.from_dict(result.summary)
    counts = summary.requirements
    scored = f"{count(summary.overall.attempts, 'attempt')} on {count(counts.total, 'requirement')}"
    screen.heading(plain_text(f"Scored {scored} of {summary.ladder or 'the graded suites'}"))
    if summary.ladder:
        _show_attempts(screen, result.out / SCORES, summary.overall.attempts)
    for chart in charts_of(summary):
        screen.heading(f"\n{chart.title}, with 95% intervals over {summary.unit}")
        screen.table(_chart_table(chart, screen.options.ascii_only))
    screen.heading(f"\n{counts.tell_apart:,} of {counts.total:,} requirements tell attempts apart")
    if summary.ladder:
        screen.table(_requirements_table(result.out / REQUIREMENTS))
    elif counts.tell_apart < counts.total:
        screen.print(_other_requirements_text(counts))

    cautions = []
    if summary.left_out:
        cautions.append(f"Left out: {count(summary.left_out, 'pair')} with no verdict, or with no case that can fail.")
    if summary.overall.inconclusive:
        inconclusive = count(summary.overall.inconclusive, "attempt")
        cautions.append(f"Inconclusive, and so in no all-or-nothing rate: {inconclusive}.")
    files: dict[object, str] = {
        result.out / SCORES: "each attempt, with its evidence",
        result.out / REQUIREMENTS: "each requirement, and whether it tells attempts apart",
    }
    screen.finish(f"open {result.out / REPORT} to see the scores as a chart.", cautions, files)


def _show_attempts(screen: Screen, path: Path, total: int) -> None:
    """Print a table of the first attempts. It has columns for the author and the date only if those differ."""
    scores = list(islice(read_scores(path), MAX_ATTEMPTS_SHOWN))
    columns = {
        "author": [score.author or "" for score in scores],
        "date": [day_of(score.date) if score.date else "" for score in scores],
    }
    columns = {heading: cells for heading, cells in columns.items() if len(set(cells)) > 1}
    table = _plain_table("", *columns, "verdict", "met", "requirements")
    for index, score in enumerate(scores):
        about = [plain_text(cells[index]) for cells in columns.values()]
        marks = Text.assemble(*((MARKS[each.outcome], _COLOURS[each.outcome]) for each in score.requirements))
        table.add_row(plain_text(score.attempt_id), *about, score.verdict, f"{score.met} of {score.of}", marks)
    screen.table(table)
    if total > len(scores):
        screen.print(f"and {total - len(scores):,} more")
    screen.print(", ".join(f"{mark} {spaced(outcome)}" for outcome, mark in MARKS.items()), style="dim")
    for score in scores:
        if score.detail:
            screen.print(plain_text(f"{score.attempt_id} could not be read: {score.detail:.200}"))


def _chart_table(chart: Chart, ascii_only: bool) -> Table:
    table = _plain_table("", "attempts", "all or nothing", "requirements met", "")
    for label, row in chart.rows:
        met = row.requirements_met
        table.add_row(label, f"{row.attempts:,}", rate_text(row.all_or_nothing), rate_text(met), _bar(met, ascii_only))
    return table


def _bar(rate: Rate, ascii_only: bool) -> str:
    full, empty = "#-" if ascii_only else "█░"
    length = round((rate.rate or 0) * BAR_WIDTH)
    return (full * length).ljust(BAR_WIDTH, empty)


def _requirements_table(path: Path) -> Table:
    table = _plain_table("", "", *MARKS.values(), "tells them apart")
    for number, row in enumerate(read_requirements(path), 1):
        counts = [f"{row.count(outcome):,}" for outcome in MARKS]
        tells_apart = "yes" if row.tells_apart else f"no: {row.why_not}"
        table.add_row(str(number), plain_text(row.name), *counts, tells_apart)
    return table


def _other_requirements_text(counts: RequirementCounts) -> str:
    text = f"Of the others, {counts.all_meet:,} are met by all that reach them, and {counts.none_meets:,} by none"
    if counts.none_decided:
        text += f"; no program reaches {counts.none_decided:,}"
    return f"{text}."


def _plain_table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table
