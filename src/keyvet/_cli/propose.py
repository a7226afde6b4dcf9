"""`keyvet propose` on the command line."""

import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

import keyvet
from keyvet import Options, Result
from keyvet._cli import flags
from keyvet._cli.exits import print_result
from keyvet._cli.progress import options_with_progress
from keyvet._cli.proposer_flags import Concurrency, read_prompt_file, spending_text, with_proposer
from keyvet._cli.screen import Screen, counts_text
from keyvet._models.propose.command import DEFAULT_COUNT
from keyvet._models.propose.proposal import Ask, SampleOutcome
from keyvet._models.propose.results import SAMPLES, ProposeSummary
from keyvet._models.proposers.session import Shortage
from keyvet._reporting.manifest import SUMMARY
from keyvet._reporting.options import OWN_FILE_OPTIONS
from keyvet._reporting.text import count, plain_text
from keyvet.proposers import Budget, Proposer

Wanted = Annotated[Ask, typer.Option(metavar="WHAT", help=f"One of {', '.join(Ask)}.")]
Samples = Annotated[int, typer.Option(help="How many times to ask for each task.")]
Count = Annotated[int, typer.Option(help="How many inputs or assertions a sample should have.")]
Prompt = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Your own template, with $prompt and, if you like, $instruction.")
]
Author = Annotated[str | None, typer.Option(help="The rows' author; by default the model's name.")]

_NOUNS = {Ask.CONTRACT: "contract", Ask.PROGRAMS: "program", Ask.VALIDATORS: "validator", Ask.GENERATORS: "generator"}
_INPUTS_FILE = "the inputs, with no expected values; keyvet harden also takes them, as --inputs"
_FILE_CONTENTS = {
    Ask.INPUTS: _INPUTS_FILE,
    Ask.GENERATOR: _INPUTS_FILE,
    Ask.PROPERTY: "the properties, as suites",
    Ask.CONTRACT: "your tasks, with the contracts added",
    Ask.ASSERTIONS: "the assertions, as suites",
    Ask.PROGRAMS: "the programs",
    Ask.VALIDATORS: "the validators, for keyvet harden --inputs; you can join it to a file of generators with cat",
    Ask.GENERATORS: "the generators, for keyvet harden --inputs; you can join it to a file of validators with cat",
}


@with_proposer
@partial(flags.with_options, without={"shared_process"})
def run(
    tasks: flags.Tasks,
    *,
    out: flags.Out,
    ask: Wanted = Ask.INPUTS,
    samples: Samples = 1,
    count: Count = DEFAULT_COUNT,
    prompt: Prompt = None,
    author: Author = None,
    concurrency: Concurrency = 1,
    as_json: flags.Json = False,
    proposer: Proposer,
    budget: Budget,
    options: keyvet.Options,
) -> None:
    with options_with_progress("Asking", options, as_json) as tracked:
        result = keyvet.propose(
            tasks,
            proposer=proposer,
            out=out,
            ask=ask,
            samples=samples,
            count=count,
            prompt=read_prompt_file(prompt) if prompt else None,
            author=author,
            budget=budget,
            concurrency=concurrency,
            options=tracked,
        )
    print_result(result, as_json, partial(_show, tasks=tasks, options=options))


def _show(result: Result, tasks: list[Path], options: Options) -> None:
    summary = msgspec.convert(result.summary, ProposeSummary)
    ask = summary.settings.ask
    screen = Screen()
    written = count(summary.written, _NOUNS.get(ask, "suite"))
    served = f"{summary.tasks - summary.tasks_with_nothing:,} of {count(summary.tasks, 'task')}"
    screen.heading(plain_text(f"Wrote {written} by {summary.author}, for {served}"))

    facts = {"Samples": counts_text(summary.outcomes)}
    inputs = {"written": summary.inputs, "repeated": summary.repeated_inputs, "unread": summary.unread_inputs}
    if any(inputs.values()):
        facts["Inputs"] = counts_text(inputs)
    facts["Spent"] = spending_text(summary.spent)
    screen.facts(facts)
    for reason in summary.reasons:
        screen.print(plain_text(f"  {reason.count:,} {reason.outcome}: {reason.why}"), style="yellow")

    files: dict[object, str] = {result.out / SAMPLES: "what came of each sample"}
    if summary.written:
        files[result.out / ask.file] = _FILE_CONTENTS[ask]
        next_step = _next_command(ask, tasks, result.out, options)
    else:
        next_step = f"read {result.out / SAMPLES}, which says why nothing was written"
    screen.finish(next_step, _cautions(summary), files)


def _cautions(summary: ProposeSummary) -> Iterator[str]:
    if summary.example_inputs:
        inputs = count(summary.inputs, "input")
        yield f"Of {inputs}, {summary.example_inputs:,} came from the examples in the tasks' own text."
    if summary.outcomes[SampleOutcome.CUT_OFF]:
        yield "Some replies were cut off; raise --max-reply-tokens, or lower --count."
    if summary.ran_out_of not in (None, Shortage.PROPOSALS):
        yield f"The budget was spent; run again with a higher --max-{summary.ran_out_of} to ask for the rest."
    if summary.contracts_that_refuse_own_inputs:
        contracts = count(summary.contracts_that_refuse_own_inputs, "contract")
        yield f"{contracts} may be too strict for the task's own suite; see `own_inputs_refused`."
    if summary.skipped_rows:
        yield f"{count(len(summary.skipped_rows), 'bad row')} skipped, and listed in {SUMMARY}."
    if summary.written and summary.settings.ask is Ask.CONTRACT:
        yield "Nobody has read the contracts yet. Read them before you use them."
    if summary.written and summary.settings.ask in (Ask.PROPERTY, Ask.ASSERTIONS):
        yield "Nothing has vetted these suites yet. Audit them, with --programs if you have labelled ones."


def _next_command(ask: Ask, tasks: list[Path], out: Path, options: Options) -> str:
    """The command line that uses what was written, with the options of this run that it needs too."""
    file = out / ask.file
    words: list[object]
    if ask is Ask.PROGRAMS:
        words = ["grade", *tasks, "--programs", file]
        folder = "graded"
    elif ask is Ask.CONTRACT:
        words = ["harden", file]
        folder = "hardened"
    elif ask.is_script:
        words = ["harden", *tasks, "--inputs", file]
        folder = "hardened"
    else:
        words = ["audit", *tasks, "--suites", file]
        folder = "audited"
    for name, column in options.fields.items():
        # A field is renamed in the tasks only, since the written file has keyvet's own names.
        qualified = name if "." in name else f"tasks.{name}"
        words += ["--field", f"{qualified}={column}"]
    for name in OWN_FILE_OPTIONS:
        if getattr(options, name):
            words += [f"--{name}", getattr(options, name)]
    if options.skip_bad_rows:
        words.append("--skip-bad-rows")
    if options.isolation != "auto":
        words += ["--isolation", options.isolation]
    return shlex.join(map(str, ["keyvet", *words, "--out", out / folder]))
