"""Arguments in, exit status out."""

import dataclasses
import signal
import sys
import traceback
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import keyvet
from keyvet._api import DEFAULT_BUDGET, DEFAULT_MAX_CASES
from keyvet._cli import flags, project, screens, study
from keyvet._cli import loop as loop_flags
from keyvet._cli import loop as loop_screen
from keyvet._cli import probe as probing
from keyvet._cli import propose as proposing
from keyvet._cli import score as scoring
from keyvet._cli.flags import with_options, with_unrecorded_options
from keyvet._cli.output import output, print_json
from keyvet._cli.proposer_flags import read_prompt_file, with_proposer
from keyvet._demo.command import DEFAULT_OUT
from keyvet._models.propose.command import DEFAULT_COUNT
from keyvet._models.propose.proposal import Ask
from keyvet._reporting.text import plain_text
from keyvet._rewards.probe.command import DEFAULT_SECONDS, NothingProbed
from keyvet._sandbox.isolation import Isolation
from keyvet.ladders import load_ladder
from keyvet.proposers import Budget, Proposer, ProposerError


class Exit(IntEnum):
    DONE = 0
    THRESHOLD_MISSED = DRIFTED = 1
    BAD_INPUT = 2
    KEYVET_FAILED = 3


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

app.add_typer(study.app, name="study")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"keyvet {keyvet.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Vet model-written tests by running them. Start with `keyvet demo`."""


@app.command()
@with_options
def demo(*, out: flags.Out = Path(DEFAULT_OUT), as_json: flags.Json = False, options: keyvet.Options) -> None:
    """Audit the small example that ships with keyvet."""
    with screens.progress("Auditing", options, as_json) as watched:
        result = keyvet.demo(out=out, options=watched)
    _show(result, as_json, screens.show_demo)


@app.command()
@with_options
def grade(
    tasks: flags.Tasks,
    *,
    programs: flags.GradedPrograms = None,
    suites: flags.Suites = None,
    out: flags.Out,
    as_json: flags.Json = False,
    options: keyvet.Options,
) -> None:
    """Give the verdict of every program on every suite, as written."""
    with screens.progress("Grading", options, as_json) as watched:
        result = keyvet.grade(tasks, suites=suites, programs=programs, out=out, options=watched)
    _show(result, as_json, screens.show_grade)


@app.command()
@with_options
@project.with_project_flags
def audit(
    tasks: project.Subjects,
    *,
    suites: flags.Suites = None,
    programs: flags.LabelledPrograms = None,
    rollouts: flags.Rollouts = None,
    out: project.Out = None,
    consensus: flags.Consensus = False,
    trust_reference: flags.TrustReference = False,
    max_false_rejection: flags.MaxFalseRejection = None,
    min_catch: flags.MinCatch = None,
    as_json: flags.Json = False,
    check: project.Check = False,
    in_project: dict[str, Any],
    options: keyvet.Options,
) -> None:
    """Diagnose, repair and measure a data set's suites, or a file of tests in your project."""
    given = {"suites": suites, "programs": programs, "rollouts": rollouts, "consensus": consensus}
    thresholds = {"max_false_rejection": max_false_rejection, "min_catch": min_catch}
    command = partial(keyvet.audit, out=out, trust_reference=trust_reference, **{**given, **thresholds, **in_project})
    _vet_each(
        command, project.checked(tasks, out, check, as_json), "Auditing", screens.show_audit, as_json, check, options
    )


@app.command()
@with_options
@project.with_project_flags
def harden(
    tasks: project.Subjects,
    *,
    suites: flags.Suites = None,
    programs: flags.LabelledPrograms = None,
    inputs: proposing.Inputs = None,
    out: project.Out = None,
    consensus: flags.Consensus = False,
    trust_reference: flags.TrustReference = False,
    budget: flags.Budget = DEFAULT_BUDGET,
    max_cases: flags.MaxCases = DEFAULT_MAX_CASES,
    seed: flags.Seed = 0,
    max_false_rejection: flags.MaxFalseRejection = None,
    min_catch: flags.MinCatch = None,
    as_json: flags.Json = False,
    check: project.Check = False,
    in_project: dict[str, Any],
    options: keyvet.Options,
) -> None:
    """Write one strong suite for each task, or offer the cases that a file of tests lacks."""
    given = {"suites": suites, "programs": programs, "inputs": inputs, "consensus": consensus}
    search = {"seed": seed, "budget": budget, "max_cases": max_cases}
    thresholds = {"max_false_rejection": max_false_rejection, "min_catch": min_catch}
    command = partial(
        keyvet.harden, out=out, trust_reference=trust_reference, **{**given, **search, **thresholds, **in_project}
    )
    _vet_each(
        command, project.checked(tasks, out, check, as_json), "Hardening", screens.show_harden, as_json, check, options
    )


def _vet_each(
    command: Callable[..., keyvet.Result],
    subjects: list[Path],
    verb: str,
    screen: Callable[[keyvet.Result], None],
    as_json: bool,
    check: bool,
    options: keyvet.Options,
) -> None:
    """One file's bad set-up does not keep the others from being looked at."""
    status = Exit.DONE
    for subject in subjects:
        try:
            with screens.progress(verb, options, as_json) as watched:
                result = command(subject, options=watched)
        except keyvet.InputError as error:
            print(f"keyvet: {_inert(error)}", file=sys.stderr)
            status = Exit.BAD_INPUT
            continue
        _show(result, as_json, project.show if "findings" in result.summary else screen)
        status = max(status, Exit.THRESHOLD_MISSED if check and result.summary["findings"] else Exit.DONE)
    raise typer.Exit(status)


@app.command()
@with_unrecorded_options
def verify(
    folder: flags.Certified,
    *,
    programs: flags.NewPrograms = None,
    tasks: flags.MovedTasks = None,
    suites: flags.MovedSuites = None,
    original_programs: flags.MovedPrograms = None,
    rollouts: flags.MovedRollouts = None,
    inputs: flags.MovedInputs = None,
    max_false_rejection: flags.MaxFalseRejection = None,
    min_catch: flags.MinCatch = None,
    as_json: flags.Json = False,
    options: keyvet.Options,
) -> None:
    """Check a folder against its certificate and run it all again, or measure its suites on new programs."""
    with screens.progress("Verifying", options, as_json) as watched:
        result = keyvet.verify(
            folder,
            programs=programs,
            tasks=tasks,
            suites=suites,
            original_programs=original_programs,
            rollouts=rollouts,
            inputs=inputs,
            max_false_rejection=max_false_rejection,
            min_catch=min_catch,
            options=watched,
        )
    _show(result, as_json, screens.show_verify)
    if result.summary["drift"]:
        raise typer.Exit(Exit.DRIFTED)


@app.command()
def probe(
    function: probing.Function,
    *,
    check: probing.Check = False,
    host: probing.CalledAs = None,
    column: probing.Column = None,
    data_source: probing.DataSource = None,
    argument: probing.Arguments = None,
    seconds: probing.Seconds = DEFAULT_SECONDS,
    as_json: flags.Json = False,
) -> None:
    """Find programs that a reward function wrongly pays or refuses. The function runs outside the sandbox."""
    arguments = probing.arguments_in(argument)
    try:
        report = keyvet.probe(
            function, host=host, column=column, data_source=data_source, arguments=arguments, seconds=seconds
        )
    except NothingProbed as error:
        _fail(Exit.BAD_INPUT, "\n".join(map(plain_text, str(error).split("\n"))))
    with output():
        if as_json:
            print_json(report)
        else:
            probing.show(report)
    if check and report["findings"]:
        raise typer.Exit(Exit.THRESHOLD_MISSED)


@app.command()
@with_proposer
@partial(with_options, without={"shared_process"})
def propose(
    tasks: flags.Tasks,
    *,
    out: flags.Out,
    ask: proposing.Wanted = Ask.INPUTS,
    samples: proposing.Samples = 1,
    count: proposing.Count = DEFAULT_COUNT,
    prompt: proposing.Prompt = None,
    author: proposing.Author = None,
    concurrency: proposing.Concurrency = 1,
    as_json: flags.Json = False,
    proposer: Proposer,
    budget: Budget,
    options: keyvet.Options,
) -> None:
    """Ask a model for inputs, rules, assertions or programs, and write the rows that audit reads."""
    with screens.progress("Asking", options, as_json) as watched:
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
            options=watched,
        )
    _show(result, as_json, partial(proposing.show, tasks=tasks, options=options))


@app.command()
@with_proposer
def loop(
    ladder: loop_flags.Ladder,
    *,
    prompt: loop_flags.Prompt,
    out: flags.Out,
    accept: loop_flags.Accept = 1,
    patience: loop_flags.Patience = None,
    check: loop_flags.Check = False,
    isolation: loop_flags.Confinement = Isolation.AUTO,
    as_json: flags.Json = False,
    proposer: Proposer,
    budget: Budget,
    adviser: Proposer | None,
) -> None:
    """Run a proposer against a ladder of checks, unattended, feeding back why each candidate fell."""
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
        progress=loop_screen.progress(as_json),
    )
    _show(result, as_json, loop_screen.show)
    if check and not result.summary["accepted"]:
        raise typer.Exit(Exit.THRESHOLD_MISSED)


@app.command()
def score(
    source: scoring.Source,
    *,
    attempts: scoring.Attempts = None,
    out: flags.Out,
    tasks: flags.MovedTasks = None,
    suites: flags.MovedSuites = None,
    programs: flags.MovedPrograms = None,
    jobs: scoring.Jobs = None,
    isolation: loop_flags.Confinement = Isolation.AUTO,
    as_json: flags.Json = False,
) -> None:
    """Count the requirements that each attempt meets: a ladder's rungs, or the cases of graded suites."""
    with screens.progress("Scoring", keyvet.Options(), as_json) as watched:
        result = keyvet.score(
            source,
            attempts=attempts,
            tasks=tasks,
            suites=suites,
            programs=programs,
            out=out,
            isolation=isolation,
            jobs=jobs,
            progress=watched.progress,
        )
    _show(result, as_json, scoring.show)


@app.command()
def doctor(as_json: flags.Json = False) -> None:
    """Show which layers of isolation work on this machine."""
    report = keyvet.doctor()
    if as_json:
        print_json(report)
    else:
        screens.show_doctor(report)
    if report["isolation"] is None:
        raise typer.Exit(Exit.KEYVET_FAILED)


def _show(result: keyvet.Result, as_json: bool, screen: Callable[[keyvet.Result], None]) -> None:
    for problem in result.summary.get("skipped_rows", ()):
        print(f"keyvet: skipped {plain_text(problem)}", file=sys.stderr)
    with output():
        if as_json:
            print_json(result.summary)
        else:
            screen(result)
    if not all(threshold["met"] for threshold in result.summary.get("thresholds", ())):
        raise typer.Exit(Exit.THRESHOLD_MISSED)


def _fail(status: int, message: str) -> NoReturn:
    print(f"keyvet: {message}", file=sys.stderr)
    sys.exit(status)


def _inert(error: Exception) -> str:
    """Later lines quote a program's output. They are set in, so that none can pass for a line of keyvet's."""
    first, *quoted = str(error).replace("\r\n", "\n").split("\n")
    return "\n".join((plain_text(first), *(f"  | {plain_text(line.expandtabs())}".rstrip() for line in quoted)))


def _interrupt(number: int, _frame: object) -> NoReturn:
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)  # a second Ctrl-C must not cut the cleaning up short
    _fail(128 + number, "stopped" + "; run the same command again to resume" * ("--out" in " ".join(sys.argv)))


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup's choice stands
            signal.signal(number, _interrupt)
    try:
        app(prog_name="keyvet")
    except keyvet.InputError as error:
        _fail(Exit.BAD_INPUT, _inert(error))
    except ProposerError as error:
        _fail(Exit.KEYVET_FAILED, f"{_inert(error)}\nkeyvet: every reply is kept; run the same command again to resume")
    except (keyvet.KeyvetError, OSError) as error:
        _fail(Exit.KEYVET_FAILED, _inert(error))
    except Exception:
        _fail(Exit.KEYVET_FAILED, f"a fault in keyvet itself:\n{traceback.format_exc()}")
