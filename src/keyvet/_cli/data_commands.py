"""The commands for data sets on the command line."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import typer

import keyvet
from keyvet._api import DEFAULT_BUDGET, DEFAULT_MAX_CASES
from keyvet._cli import flags, project
from keyvet._cli.audit import show as show_audit
from keyvet._cli.audit import show_demo
from keyvet._cli.doctor import show as show_doctor
from keyvet._cli.exits import Exit, error_text, print_error, print_result, print_summary
from keyvet._cli.grade import show as show_grade
from keyvet._cli.harden import show as show_harden
from keyvet._cli.progress import options_with_progress
from keyvet._cli.verify import show as show_verify
from keyvet._demo.command import DEFAULT_OUT


@flags.with_options
def demo(*, out: flags.Out = Path(DEFAULT_OUT), as_json: flags.Json = False, options: keyvet.Options) -> None:
    """Audit the small example that ships with keyvet."""
    with options_with_progress("Auditing", options, as_json) as tracked:
        result = keyvet.demo(out=out, options=tracked)
    print_result(result, as_json, show_demo)


@flags.with_options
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
    with options_with_progress("Grading", options, as_json) as tracked:
        result = keyvet.grade(tasks, suites=suites, programs=programs, out=out, options=tracked)
    print_result(result, as_json, show_grade)


@flags.with_options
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
    _vet_each(command, project.checked(tasks, out, check, as_json), "Auditing", show_audit, as_json, check, options)


@flags.with_options
@project.with_project_flags
def harden(
    tasks: project.Subjects,
    *,
    suites: flags.Suites = None,
    programs: flags.LabelledPrograms = None,
    inputs: flags.Inputs = None,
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
    _vet_each(command, project.checked(tasks, out, check, as_json), "Hardening", show_harden, as_json, check, options)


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
            with options_with_progress(verb, options, as_json) as tracked:
                result = command(subject, options=tracked)
        except keyvet.InputError as error:
            print_error(error_text(error))
            status = Exit.BAD_INPUT
            continue
        print_result(result, as_json, project.show if "findings" in result.summary else screen)
        status = max(status, Exit.CHECK_FAILED if check and result.summary["findings"] else Exit.DONE)
    raise typer.Exit(status)


@flags.with_unrecorded_options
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
    with options_with_progress("Verifying", options, as_json) as tracked:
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
            options=tracked,
        )
    print_result(result, as_json, show_verify)
    if result.summary["drift"]:
        raise typer.Exit(Exit.CHECK_FAILED)


def doctor(as_json: flags.Json = False) -> None:
    """Show which layers of isolation work on this machine."""
    report = keyvet.doctor()
    print_summary(report, as_json, lambda: show_doctor(report))
    if report["isolation"] is None:
        raise typer.Exit(Exit.KEYVET_FAILED)
