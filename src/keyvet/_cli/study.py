"""`keyvet study` and its four actions on the command line."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import keyvet
from keyvet._cli import flags
from keyvet._cli.exits import print_summary
from keyvet._cli.flags import IsolationChoice
from keyvet._cli.progress import ProgressLog
from keyvet._cli.proposer_flags import Concurrency
from keyvet._cli.screen import Screen
from keyvet._reporting.templates import REPORT
from keyvet._reporting.text import plain_text
from keyvet._sandbox.isolation import Isolation
from keyvet._studies.report import TEXT_REPORT, FrozenSummary, StudySummary

app = typer.Typer(no_args_is_help=True)

Study = Annotated[Path, typer.Argument(help="The study's TOML file.", show_default=False)]
Out = Annotated[Path, typer.Option(help="The folder that holds the study's pins, replies and report.")]
Endpoint = Annotated[str | None, typer.Option(help="Where the pinned model is served, if not at the study's address.")]
Replies = Annotated[Path, typer.Option(help="The replies, as JSON Lines, JSON, CSV or Parquet.")]
Cases = Annotated[Path | None, typer.Option(help="New records or tests, each to be given a review depth.")]


@app.command()
def freeze(study: Study, *, out: Out, isolation: IsolationChoice = Isolation.AUTO, as_json: flags.Json = False) -> None:
    """Check the study, and pin it and all its files by digest."""
    result = keyvet.study("freeze", study, out=out, isolation=isolation)
    print_summary(result.summary, as_json, lambda: _show_frozen(result, study))


@app.command()
def run(
    study: Study,
    *,
    out: Out,
    endpoint: Endpoint = None,
    concurrency: Concurrency = 1,
    isolation: IsolationChoice = Isolation.AUTO,
    as_json: flags.Json = False,
) -> None:
    """Make the calls that the folder lacks, keep every reply, and report."""
    _act_and_report("run", study, as_json, out=out, endpoint=endpoint, concurrency=concurrency, isolation=isolation)


@app.command("import")
def import_replies(
    study: Study,
    *,
    replies: Replies,
    out: Out,
    isolation: IsolationChoice = Isolation.AUTO,
    as_json: flags.Json = False,
) -> None:
    """Take replies that were recorded elsewhere, and report. They are marked as not preregistered."""
    _act_and_report("import", study, as_json, out=out, replies=replies, isolation=isolation)


@app.command()
def report(
    study: Study,
    *,
    out: Out,
    cases: Cases = None,
    isolation: IsolationChoice = Isolation.AUTO,
    as_json: flags.Json = False,
) -> None:
    """Work everything out again from the kept replies. Nothing is called."""
    _act_and_report("report", study, as_json, out=out, cases=cases, isolation=isolation)


def _act_and_report(action: str, study: Path, as_json: bool, **arguments: Any) -> None:
    log = ProgressLog(quiet=as_json)
    result = keyvet.study(action, study, progress=lambda asked: log.update(f"{asked:,} questions so far"), **arguments)
    print_summary(result.summary, as_json, lambda: _show_report(result, study))


def _show_frozen(result: keyvet.Result, study: Path) -> None:
    frozen = FrozenSummary.from_dict(result.summary).study
    screen = Screen()
    screen.heading(plain_text(f"Frozen as {frozen.sha256[:12]}: {', '.join(frozen.files)}"))
    screen.finish(_run_command(study, result.out))


def _show_report(result: keyvet.Result, study: Path) -> None:
    summary = StudySummary.from_dict(result.summary)
    screen = Screen()
    screen.print((result.out / TEXT_REPORT).read_text(encoding="utf-8"), end="")
    if summary.preregistered and not summary.complete:
        next_step = _run_command(study, result.out)
    else:
        next_step = f"open {result.out / REPORT}"
    files: dict[object, str] = {result.out / REPORT: "this report, as a page", result.out / TEXT_REPORT: "as text"}
    screen.finish(next_step, files=files)


def _run_command(study: Path, out: Path) -> str:
    return shlex.join(["keyvet", "study", "run", str(study), "--out", str(out)])
