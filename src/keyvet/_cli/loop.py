"""`keyvet loop` on the command line. Its proposer's flags are in `proposer_flags.py`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

import keyvet
from keyvet._cli import flags
from keyvet._cli.exits import Exit, print_result
from keyvet._cli.progress import ProgressLog
from keyvet._cli.proposer_flags import read_prompt_file, spending_text, with_proposer
from keyvet._cli.screen import Screen, counts_text, rate_text
from keyvet._ladders.judgement import FAIL, PASS, AdviceCounts
from keyvet._ladders.loop.history import ACCEPTED_FOLDER, ATTEMPTS, EARLIER_FOLDER
from keyvet._ladders.loop.results import AcceptedAttempt, FunnelRow, LoopSummary
from keyvet._reporting.summary import Result
from keyvet._reporting.text import count, plain_text
from keyvet._sandbox.isolation import Isolation
from keyvet.ladders import load_ladder
from keyvet.proposers import Budget, Proposer

Ladder = Annotated[Path, typer.Argument(help="The ladder's TOML file.", show_default=False)]
Prompt = Annotated[Path, typer.Option(metavar="FILE", help="Text that says what is wanted.")]
Accept = Annotated[int, typer.Option(help="End when this many distinct candidates have passed.")]
Patience = Annotated[int | None, typer.Option(help="End after this many attempts in a row with nothing new.")]
Check = Annotated[bool, typer.Option("--check", help="Exit 1 if nothing is accepted.")]


MAX_DIFFS = 5
MAX_DIFF_LINES = 40
MAX_LINE_LENGTH = 200
_DIFF_COLOURS = {"+": "green", "-": "red"}
_WHY_IT_ENDED = {
    "accepted": "it has as many as were asked for",
    "stalled": "nothing new came within --patience",
    "proposals": "the proposer had no more",
    "calls": "the budget of calls was spent",
    "tokens": "the budget of tokens was spent",
    "seconds": "the budget of seconds was spent",
}


@with_proposer
def run(
    ladder: Ladder,
    *,
    prompt: Prompt,
    out: flags.Out,
    accept: Accept = 1,
    patience: Patience = None,
    check: Check = False,
    isolation: flags.IsolationChoice = Isolation.AUTO,
    as_json: flags.Json = False,
    proposer: Proposer,
    budget: Budget,
    adviser: Proposer | None,
) -> None:
    log = ProgressLog(quiet=as_json)
    loaded = load_ladder(ladder)
    result = keyvet.loop(
        dataclasses.replace(loaded, private=[*loaded.private, prompt]),  # or it might count as a part of the source
        proposer=proposer,
        prompt=read_prompt_file(prompt),
        out=out,
        budget=budget,
        accept=accept,
        patience=patience,
        adviser=adviser,
        isolation=isolation,
        progress=lambda attempts, accepted: log.update(f"{count(attempts, 'attempt')}, {accepted:,} accepted"),
    )
    print_result(result, as_json, _show)
    if check and not result.summary["accepted"]:
        raise typer.Exit(Exit.CHECK_FAILED)


def _show(result: Result) -> None:
    screen = Screen()
    summary = LoopSummary.from_dict(result.summary)
    accepted = summary.accepted
    title = f"{len(accepted):,} accepted" if accepted else "Unproven: nothing accepted"
    screen.heading(plain_text(f"{title} in {count(summary.attempts, 'attempt')} at {summary.ladder}"))
    facts = {
        "Ended": _WHY_IT_ENDED[summary.exit],
        "Attempts": counts_text(summary.outcomes),
        "Spent": spending_text(summary.spent),
    }
    if summary.advice:
        facts["Advice"] = _advice_text(summary.advice)
    facts["Changed"] = _changed_text(summary, result.out)
    facts["Run"] = f"isolation {summary.isolation}"
    screen.facts(facts)
    screen.print()
    screen.table(_funnel_table(summary.funnel))
    for attempt in accepted[:MAX_DIFFS]:
        _show_diff(screen, result.out, attempt)
    if len(accepted) > MAX_DIFFS:
        screen.print(f"\nAnd {len(accepted) - MAX_DIFFS:,} more beside those.")

    files: dict[object, str] = {result.out / ATTEMPTS: "every attempt, with its evidence"}
    if accepted:
        files[result.out / ACCEPTED_FOLDER] = "each accepted change, as a diff and as whole files"
        caution = "Nobody has read these changes yet. They passed the ladder, which shows only what its rungs check."
        next_step = f"read {result.out / accepted[0].diff} before you apply it."
    else:
        caution = "Accepting nothing does not show that there is nothing to find."
        next_step = f"read why each attempt failed in {result.out / ATTEMPTS}."
    screen.finish(next_step, [caution], files)


def _funnel_table(funnel: list[FunnelRow]) -> Table:
    table = Table("Rung", box=None, pad_edge=False)
    for heading in ("Reached", "Failed", "Inconclusive", "Tokens lost", "Seconds"):
        table.add_column(heading, justify="right")
    for row in funnel:
        counts = [f"{number:,}" for number in (row.reached, row.failed, row.inconclusive, row.tokens_lost)]
        table.add_row(plain_text(row.rung), *counts, f"{row.seconds:.1f}")
    return table


def _show_diff(screen: Screen, out: Path, attempt: AcceptedAttempt) -> None:
    path = out / attempt.diff
    heading = f"\n{path}"
    if attempt.merged:
        heading += f" (and {attempt.merged:,} more with its signature)"
    screen.heading(heading)
    text = path.read_bytes().decode(errors="backslashreplace").replace("\r\n", "\n")
    lines = text.split("\n")[1:-1]  # its first line says that nobody has read it, as the closing lines will
    for line in lines[:MAX_DIFF_LINES]:
        screen.print(plain_text(line[:MAX_LINE_LENGTH].expandtabs()), style=_DIFF_COLOURS.get(line[:1]))
    if len(lines) > MAX_DIFF_LINES:
        screen.print("...")


def _advice_text(advice: AdviceCounts) -> str:
    rate = advice.agreement
    agreement = "gave no opinion"
    if rate.n:
        agreement = f"agreed with the ladder on {rate.k} of {rate.n}, {rate_text(rate)}"
    opinions = advice.by_verdict
    unclear = sum(counts.unclear for counts in opinions.values())
    mistakes = f"against {opinions[PASS].reject} that passed, for {opinions[FAIL].accept} that failed"
    return f"{agreement}; {mistakes}, {unclear} unclear"


def _changed_text(summary: LoopSummary, out: Path) -> str:
    if summary.changed is None:
        return "this is the folder's first run"
    names = [name for name, differs in summary.changed.items() if differs]
    if not names:
        return "nothing since the last run"
    text = f"the {' and the '.join(names)}, since the last run"
    if summary.run > 1:
        text += f"; earlier runs are in {out / EARLIER_FOLDER}"
    return text
