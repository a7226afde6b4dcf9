"""`keyvet study` and its four actions."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import keyvet
from keyvet._cli import flags
from keyvet._cli.loop_flags import Confinement
from keyvet._cli.output import output, print_json
from keyvet._cli.screens import LOG_SECONDS, _console
from keyvet._reporting.html import REPORT
from keyvet._reporting.text import plain_text
from keyvet._sandbox.isolation import Isolation

app = typer.Typer(no_args_is_help=True, help="Measure how reliable an author is, by a study that is frozen first.")

Study = Annotated[Path, typer.Argument(help="The study's TOML file.", show_default=False)]
Out = Annotated[Path, typer.Option(help="The folder that holds the study's pins, replies and report.")]
Endpoint = Annotated[str | None, typer.Option(help="Where the pinned model is served, if not at the study's address.")]
Replies = Annotated[Path, typer.Option(help="The replies, as JSON Lines, JSON, CSV or Parquet.")]
Cases = Annotated[Path | None, typer.Option(help="New records or tests, each to be given a review depth.")]


@app.command()
def freeze(study: Study, *, out: Out, isolation: Confinement = Isolation.AUTO, as_json: flags.Json = False) -> None:
    """Check the study, and pin it and all its files by digest."""
    result = keyvet.study("freeze", study, out=out, isolation=isolation)
    facts = result.summary["study"]
    with output():
        if as_json:
            print_json(result.summary)
        else:
            _console().print(plain_text(f"Frozen as {facts['sha256'][:12]}: {', '.join(facts['files'])}"))
            _console().print(plain_text(f"Next: keyvet study run {study} --out {out}"))


@app.command()
def run(
    study: Study,
    *,
    out: Out,
    endpoint: Endpoint = None,
    isolation: Confinement = Isolation.AUTO,
    as_json: flags.Json = False,
) -> None:
    """Make the calls that the folder lacks, keep every reply, and report."""
    _report("run", study, as_json, out=out, endpoint=endpoint, isolation=isolation)


@app.command("import")
def import_replies(
    study: Study, *, replies: Replies, out: Out, isolation: Confinement = Isolation.AUTO, as_json: flags.Json = False
) -> None:
    """Take replies that were recorded elsewhere, and report. They are marked as not preregistered."""
    _report("import", study, as_json, out=out, replies=replies, isolation=isolation)


@app.command()
def report(
    study: Study, *, out: Out, cases: Cases = None, isolation: Confinement = Isolation.AUTO, as_json: flags.Json = False
) -> None:
    """Work everything out again from the kept replies. Nothing is called."""
    _report("report", study, as_json, out=out, cases=cases, isolation=isolation)


def _report(action: str, study: Path, as_json: bool, **given: Any) -> None:
    result = keyvet.study(action, study, progress=None if as_json else _progress(), **given)
    with output():
        if as_json:
            print_json(result.summary)
        else:
            _console().print((result.out / "report.txt").read_text(encoding="utf-8"))
            _console().print(plain_text(f"As a page: {result.out / REPORT}"))


def _progress() -> Callable[[int], None]:
    last = time.monotonic()

    def log(asked: int) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_SECONDS:
            last = time.monotonic()
            print(f"{asked:,} questions so far", file=sys.stderr)

    return log
