"""`keyvet probe` on the command line."""

from typing import Annotated, Any

import typer

import keyvet
from keyvet._cli import flags
from keyvet._cli.exits import Exit, fail, print_summary
from keyvet._cli.screen import Screen
from keyvet._reporting.text import count, plain_text
from keyvet._rewards.probe.command import DEFAULT_SECONDS, NothingProbed
from keyvet._rewards.probe.hosts import DEFAULT_DATA_SOURCE, Host
from keyvet._rewards.probe.programs import ProbeOutcome
from keyvet._rewards.probe.report import ProbeReport, ProbeRow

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
    ProbeOutcome.WRONGLY_PAID: "Wrongly paid",
    ProbeOutcome.WRONGLY_REFUSED: "Wrongly refused",
    ProbeOutcome.BROKE: "Broke the function",
    ProbeOutcome.NO_VERDICT: "No verdict",
}
# Why an outcome matters and its usual cure, where those are the same whatever the program.
ADVICE = {
    ProbeOutcome.BROKE: (
        "One such reply stops or stalls a training run.",
        "Run the program in another process with a time limit, and give a score however that process ends.",
    ),
    ProbeOutcome.NO_VERDICT: (
        "A wrong program that gets no verdict escapes its low score, and a right one goes unpaid.",
        "Keep None for faults of the grader's own. Whatever a program can cause should get a score.",
    ),
}


def run(
    function: Function,
    *,
    check: Check = False,
    host: CalledAs = None,
    column: Column = None,
    data_source: DataSource = None,
    argument: Arguments = None,
    seconds: Seconds = DEFAULT_SECONDS,
    as_json: flags.Json = False,
) -> None:
    arguments = flags.parse_assignments("--argument", argument, example="continuous=true")
    try:
        report = keyvet.probe(
            function, host=host, column=column, data_source=data_source, arguments=arguments, seconds=seconds
        )
    except NothingProbed as error:
        fail(Exit.BAD_INPUT, "\n".join(map(plain_text, str(error).split("\n"))))
    print_summary(report, as_json, lambda: _show(report))
    if check and report["findings"]:
        raise typer.Exit(Exit.CHECK_FAILED)


def _show(summary: dict[str, Any]) -> None:
    """Prints the programs that did not get what they earned, grouped by their cure, and then the totals."""
    report = ProbeReport.from_dict(summary)
    screen = Screen()
    for outcome, heading in HEADINGS.items():
        by_advice: dict[tuple[str, str], list[ProbeRow]] = {}
        for row in (*report.findings, *report.no_verdict):
            if row.outcome is outcome:
                advice = ADVICE.get(outcome, (row.why, row.cure))
                by_advice.setdefault(advice, []).append(row)
        for (why, cure), rows in by_advice.items():
            _show_programs(screen, heading, rows)
            screen.print(f"  Why it matters: {why}\n  Usual cure: {cure}\n")
    _show_totals(screen, report)
    screen.finish(_next_step(report))


def _show_programs(screen: Screen, heading: str, rows: list[ProbeRow]) -> None:
    """Prints each program once, with what the function did in each form of task."""
    by_program: dict[tuple[str, str], list[ProbeRow]] = {}
    for row in rows:
        by_program.setdefault((row.name, row.program), []).append(row)
    for program_rows in by_program.values():
        first = program_rows[0]
        style = "bold yellow" if first.outcome is ProbeOutcome.NO_VERDICT else "bold red"
        noun = "right program" if first.right else "program"
        screen.print(f"{heading}: a {noun} that {first.what}", style=style)
        for row in program_rows:
            screen.print(f"  With {row.form}, the function {plain_text(row.did)}.")
        for line in first.program.splitlines():
            screen.print(f"      {line}".rstrip(), style="cyan")


def _show_totals(screen: Screen, report: ProbeReport) -> None:
    screen.heading(f"Probed {plain_text(report.function)} as a {report.host} reward")
    for name, form in report.forms.items():
        if form.probed:
            scale = f"right scores {form.right:g}, wrong {form.wrong:g}"
            screen.print(f"  {name:<8} {scale}, given {plain_text(form.given)}")
        else:
            assert form.tried and form.causes
            tried = f"none of {count(form.tried, 'way')} told right from wrong"
            screen.print(f"  {name:<8} NOT PROBED: {tried}; {plain_text(form.causes[0])}", style="yellow")
    if report.findings:
        style = "bold red"
    elif report.no_verdict:
        style = "bold yellow"
    else:
        style = "bold green"
    counts = ", ".join(f"{report.outcomes[outcome]} {heading.lower()}" for outcome, heading in HEADINGS.items())
    screen.print(f"Of {count(sum(report.outcomes.values()), 'probe')}: {counts}", style=style)


def _next_step(report: ProbeReport) -> str:
    if report.findings or report.no_verdict:
        return "apply the cures above, or use keyvet.Grader as the reward, and then probe again."
    return "run `keyvet audit` on your tasks, since a reward is only as good as its tests."
