"""The flags and the screen of `keyvet propose`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from keyvet import Options, Result
from keyvet._cli.loop_screen import _spent
from keyvet._cli.screens import _console, _count, _counts, _next, _pairs
from keyvet._core.tasks import Row
from keyvet._models.propose.ledger import SAMPLES
from keyvet._models.propose.proposal import Ask
from keyvet._reporting.text import plain_text

Wanted = Annotated[Ask, typer.Option(metavar="WHAT", help=f"One of {', '.join(Ask)}.")]
Samples = Annotated[int, typer.Option(help="How many times to ask for each task.")]
Count = Annotated[int, typer.Option(help="How many inputs or assertions a sample should have.")]
Prompt = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Your own template, with $prompt and, if you like, $instruction.")
]
Author = Annotated[str | None, typer.Option(help="The rows' author; by default the model's name.")]
Concurrency = Annotated[int, typer.Option(help="How many requests to make at once.")]
Inputs = Annotated[
    Path | None, typer.Option(help="More inputs to try, such as propose writes. Expected values there are ignored.")
]

_NOUNS = {Ask.CONTRACT: "contract", Ask.PROGRAMS: "program"}


def show(result: Result, tasks: Path, options: Options) -> None:
    console, summary = _console(), result.summary
    ask = Ask(summary["settings"]["ask"])
    written = _count(summary["written"], _NOUNS.get(ask, "suite"))
    served = f"{summary['tasks'] - summary['tasks_with_nothing']:,} of {_count(summary['tasks'], 'task')}"
    console.print(plain_text(f"Wrote {written} by {summary['author']}, for {served}"), style="bold")
    inputs = {"written": summary["inputs"], "repeated": summary["repeated_inputs"], "unread": summary["unread_inputs"]}
    lines = {"Samples": _counts(summary["outcomes"])} | ({"Inputs": _counts(inputs)} if any(inputs.values()) else {})
    _pairs(console, **lines, Spent=_spent(summary["spent"]))
    for reason in summary["reasons"]:
        console.print(plain_text(f"  {reason['count']:,} {reason['outcome']}: {reason['why']}"), style="yellow")
    steps = [f"What came of each sample: {result.out / SAMPLES}", *_advice(summary)]
    if summary["skipped_rows"]:
        steps.append(f"{_count(len(summary['skipped_rows']), 'bad row')} skipped.")
    steps += _commands(ask, tasks, result, options) if summary["written"] else ["Nothing was written to go on with."]
    _next(console, summary | {"skipped_rows": [], "skipped_programs": {}}, steps)


def _advice(summary: Row) -> Iterator[str]:
    if count := summary["example_inputs"]:
        yield f"Of {_count(summary['inputs'], 'input')}, {count:,} came from the examples in the tasks' own text."
    if summary["outcomes"]["cut_off"]:
        yield "Some replies were cut off; raise --max-reply-tokens, or lower --count."
    if (short := summary["ran_out_of"]) in ("calls", "tokens", "seconds"):
        yield f"The budget was spent; run again with a higher --max-{short} to ask for the rest."
    if count := summary["contracts_that_refuse_own_inputs"]:
        yield f"{_count(count, 'contract')} may be too strict for the task's own suite; see `own_inputs_refused`."


def _commands(ask: Ask, tasks: Path, result: Result, options: Options) -> list[str]:
    file = result.out / ask.file

    def line(command: str, *words: object, out: str) -> str:
        carried = [word for pair in options.fields.items() for word in ("--field", _of_tasks("=".join(pair)))]
        carried += ["--skip-bad-rows"] * options.skip_bad_rows
        carried += ["--isolation", options.isolation] * (options.isolation != "auto")
        return "  " + shlex.join(map(str, ("keyvet", command, *words, *carried, "--out", result.out / out)))

    if ask is Ask.PROGRAMS:
        return ["Grade them:", line("grade", tasks, "--programs", file, out="graded")]
    if ask is Ask.CONTRACT:
        return ["Read the contracts, which nobody has yet. Then use them:", line("harden", file, out="hardened")]
    audit = line("audit", tasks, "--suites", file, out="audited")
    if ask in (Ask.PROPERTY, Ask.ASSERTIONS):
        return ["Nothing has vetted them yet. Audit them, with --programs if you have labelled ones:", audit]
    harden = line("harden", tasks, "--inputs", file, out="hardened")
    return ["To add them to a search for a strong suite:", harden, "To have the panel give expected values:", audit]


def _of_tasks(field: str) -> str:
    """The written file has keyvet's own names."""
    return field if "." in field.partition("=")[0] else f"tasks.{field}"
