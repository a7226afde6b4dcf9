"""What `audit` and `harden` share: running on one data set, or on each project that some paths are in."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import typer

import keyvet
from keyvet._cli.exits import Exit, error_text, print_error, print_result
from keyvet._cli.progress import options_with_progress
from keyvet._datasets.files.rows import Rows
from keyvet._project.discovery.layout import by_project
from keyvet._reporting.text import without_commands


class Reporting(NamedTuple):
    """How to tell a run: the `verb` beside its progress, the module of a data set's `screen`, and the flags."""

    verb: str
    screen: str
    out: Path | None
    as_json: bool
    for_github: bool


def vet_each(
    command: Callable[..., keyvet.Result], paths: list[Path], reporting: Reporting, options: keyvet.Options
) -> None:
    """Run the command on each subject, and exit with the worst status. One bad set-up does not stop the rest."""
    if reporting.as_json and reporting.for_github:
        raise keyvet.InputError("--github does not go with --json, since both print; --out stores the summary")
    status = Exit.DONE
    for subject in _subjects(paths, reporting):
        try:
            with options_with_progress(reporting.verb, options, reporting.as_json) as tracked:
                result = command(subject, options=tracked)
        except keyvet.InputError as error:
            print_error(without_commands(error_text(error)))
            status = Exit.BAD_INPUT
            continue
        print_result(result, reporting.as_json, partial(_show, reporting))
        status = max(status, Exit.CHECK_FAILED if result.summary.get("failed_checks") else Exit.DONE)
    raise typer.Exit(status)


def _subjects(paths: list[Path], reporting: Reporting) -> list[Rows | None]:
    """A hook in a repository of several projects names files of all of them at once."""
    if len(paths) < 2:
        return [paths[0] if paths else None]
    if reporting.out or reporting.as_json or any(path.suffix != ".py" for path in paths):
        return [paths]
    return list(by_project(paths))


def _show(reporting: Reporting, result: keyvet.Result) -> None:
    """Print a result. A data set and a project each need much that the other does not, so each is imported here."""
    if "findings" not in result.summary:
        import_module(f"keyvet._cli.{reporting.screen}").show(result)
        return
    from keyvet._cli import project_screen

    project_screen.show(result)
    if reporting.for_github:
        project_screen.show_for_github(result)
