"""The flags and the screen of `keyvet probe`."""

import json
from typing import Annotated

import typer
from rich.console import Console

from keyvet import InputError
from keyvet._cli.screens import _console, _count
from keyvet._core.tasks import Row
from keyvet._reporting.text import plain_text
from keyvet._rewards.probe.hosts import DEFAULT_DATA_SOURCE, Host
from keyvet._rewards.probe.outcomes import Outcome

Function = Annotated[
    str,
    typer.Argument(
        metavar="MODULE:FUNCTION",
        help="The reward, found from the current folder, as in rewards.code:score or rewards/code.py:score.",
        show_default=False,
    ),
]
Check = Annotated[
    bool, typer.Option("--check", help="Exit 1 if a program is wrongly paid or refused, or breaks the function.")
]
CalledAs = Annotated[Host | None, typer.Option(help="How it is called. Left out, its signature tells.")]
Column = Annotated[
    str | None, typer.Option(help="The column or parameter that takes the tests. Left out, it is guessed.")
]
DataSource = Annotated[str | None, typer.Option(help=f"verl's data_source; by default {DEFAULT_DATA_SOURCE}.")]
Arguments = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="One more argument for each call, as JSON or else text. Repeatable."),
]
Seconds = Annotated[float, typer.Option(help="The time limit for one call.")]

HEADINGS = {
    Outcome.WRONGLY_PAID: "Wrongly paid",
    Outcome.WRONGLY_REFUSED: "Wrongly refused",
    Outcome.BROKE: "Broke the function",
    Outcome.NO_VERDICT: "No verdict",
}
BROKE = (
    "One such reply stops or stalls a training run.",
    "Run the program in another process with a time limit, and give a score however that process ends.",
)
ESCAPED = (
    "A wrong program that gets no verdict escapes its low score, and a right one goes unpaid.",
    "Keep None for faults of the grader's own. Whatever a program can cause should get a score.",
)


def arguments_in(pairs: list[str] | None) -> dict[str, object]:
    arguments: dict[str, object] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not name or not equals:
            raise InputError(f"--argument must be NAME=VALUE, as in continuous=true, not {pair!r}")
        try:
            arguments[name] = json.loads(text)
        except ValueError:
            arguments[name] = text
    return arguments


def show(report: Row) -> None:
    console = _console()
    rows = [*report["findings"], *report["no_verdict"]]
    for outcome, heading in HEADINGS.items():
        by_advice: dict[tuple[str, str], list[Row]] = {}
        for row in (row for row in rows if row["outcome"] == outcome):
            advice = {Outcome.BROKE: BROKE, Outcome.NO_VERDICT: ESCAPED}.get(outcome, (row["why"], row["cure"]))
            by_advice.setdefault(advice, []).append(row)
        for (why, cure), alike in by_advice.items():
            _programs(console, heading, alike)
            console.print(f"  Why it matters: {why}\n  Usual cure: {cure}\n")
    _summary(console, report)


def _programs(console: Console, heading: str, rows: list[Row]) -> None:
    by_program: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        by_program.setdefault((row["name"], row["program"]), []).append(row)
    for (_, source), same in by_program.items():
        first = same[0]
        style = "bold yellow" if first["outcome"] == Outcome.NO_VERDICT else "bold red"
        console.print(f"{heading}: a {'right ' * first['right']}program that {first['what']}", style=style)
        for row in same:
            console.print(f"  With {row['form']}, the function {plain_text(row['did'])}.")
        for line in source.splitlines():
            console.print(f"      {line}".rstrip(), style="cyan")


def _summary(console: Console, report: Row) -> None:
    console.print(f"Probed {plain_text(report['function'])} as a {report['host']} reward", style="bold")
    for name, form in report["forms"].items():
        if form["probed"]:
            scale = f"right scores {form['right']:g}, wrong {form['wrong']:g}"
            console.print(f"  {name:<8} {scale}, given {plain_text(form['given'])}")
        else:
            tried = f"none of {_count(form['tried'], 'way')} told right from wrong"
            console.print(f"  {name:<8} NOT PROBED: {tried}; {plain_text(form['causes'][0])}", style="yellow")
    counts = report["outcomes"]
    parts = ", ".join(f"{counts[outcome]} {heading.lower()}" for outcome, heading in HEADINGS.items())
    style = "bold red" if report["findings"] else "bold yellow" if report["no_verdict"] else "bold green"
    console.print(f"Of {_count(sum(counts.values()), 'probe')}: {parts}", style=style)
