"""The flags of `audit` and `harden` for a project's tests."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from keyvet import InputError
from keyvet._cli.flags import CommandFunction, Flag, add_flags
from keyvet._project.discovery.settings import DEFAULT_BASELINE, DEFAULT_MAX_MUTANTS

_PANEL = "For a project's tests"
Subjects = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[TASKS... | PATH...]",
        help="Tasks, as files of JSON Lines, JSON, CSV or Parquet; a problem package; or a folder of either. "
        "Or else .py files and folders of your project, where none means all of it.",
        show_default=False,
    ),
]
Out = Annotated[
    Path | None, typer.Option(help="The folder for results. A data set needs it, and a run into the same one resumes.")
]
GitHub = Annotated[
    bool, typer.Option("--github", help="Also give GitHub Actions annotations and a summary.", rich_help_panel=_PANEL)
]
Budget = Annotated[
    int | None,
    typer.Option(
        help="How many calls to try, to tell surviving mutants from the code. By default, some only with --since.",
        rich_help_panel=_PANEL,
    ),
]

# By the name of the argument in Python.
_FLAGS = {
    "since": Flag(str | None, "Judge only what has changed since this revision, with the working tree.", "REVISION"),
    "refactoring": Flag(
        bool, "With --since: the change is not meant to alter what the code does, so it needs no proof.", default=False
    ),
    "wrong": Flag(
        list[str] | None, "What the tests should fail: a REVISION, a REVISION:path or a file. Repeatable.", "VERSION"
    ),
    "references": Flag(
        list[str] | None,
        "The only module to mutate, or another version of it that is right: a file, or REVISION:path. Repeatable.",
        "VERSION",
        spelling="--reference",
    ),
    "check": Flag(bool, "Exit 1 if there is a finding, or a failing test that was not judged.", default=False),
    "strict": Flag(bool, "As --check, and a warning fails too.", default=False),
    "fail_under": Flag(float | None, "Exit 1 if the tests catch less than this percentage of the mutants.", "PERCENT"),
    "write": Flag(bool, "Apply the diff. No test is ever deleted.", default=False),
    "max_mutants": Flag(int | None, f"The most mutants to try; by default {DEFAULT_MAX_MUTANTS:,}, and 0 for none."),
    "env": Flag(
        list[str] | None, "A variable for the tests: NAME=VALUE, or NAME for yours. Repeatable.", "NAME[=VALUE]"
    ),
    "pytest_args": Flag(
        list[str] | None,
        "Arguments for pytest, as in --pytest-arg='-m fast'. Repeatable.",
        "TEXT",
        spelling="--pytest-arg",
    ),
    "baseline": Flag(Path | None, f"The file of accepted survivors; by default {DEFAULT_BASELINE}.", "FILE"),
    "update_baseline": Flag(bool, "Accept the mutants that survive this run.", default=False),
    "no_cache": Flag(bool, "Neither use nor keep the results of other runs.", default=False),
}


def with_project_flags(command: CommandFunction) -> CommandFunction:
    """Give a command the flags for a project, and pass their values to it as one `in_project` argument."""

    def make_arguments(values: dict[str, Any]) -> dict[str, Any]:
        values["cache"] = not values.pop("no_cache")
        try:
            values["pytest_args"] = [word for text in values["pytest_args"] or () for word in _words_of(text)] or None
        except ValueError as error:
            raise InputError(f"--pytest-arg cannot be split into words: {error}") from None
        return {"in_project": {name: value for name, value in values.items() if value is not None}}

    return add_flags(command, {_PANEL: _FLAGS}, ["in_project"], make_arguments)


def _words_of(text: str) -> list[str]:
    """An option with its value after a space is split as a shell would. Any other text is one argument."""
    return shlex.split(text) if re.match(r"-[\w-]+\s", text) else [text]
