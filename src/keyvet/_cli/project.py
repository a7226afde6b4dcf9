"""The flags of `audit` and `harden`, for a file of tests in a project."""

from pathlib import Path
from typing import Annotated, Any

import typer

from keyvet import InputError
from keyvet._cli.flags import CommandFunction, Flag, add_flags
from keyvet._datasets.files.rows import Rows
from keyvet._project.command import DEFAULT_MAX_MUTANTS

_PANEL = "For a .py file of tests"
Subjects = Annotated[
    list[Path],
    typer.Argument(
        metavar="TASKS... | TESTS.py...",
        help="Tasks, as files of JSON Lines, JSON, CSV or Parquet; a problem package; a folder of either; "
        "or files of tests in your project.",
        show_default=False,
    ),
]
Out = Annotated[
    Path | None, typer.Option(help="The folder for results. A data set needs it, and a run into the same one resumes.")
]
Check = Annotated[bool, typer.Option("--check", help="Exit 1 if there is any finding.", rich_help_panel=_PANEL)]


# By the name of the argument in Python.
_FLAGS = {
    "references": Flag(
        list[str] | None,
        "The module under test, or another that is right: a file, or REVISION:path in git. Repeatable. "
        "By default, the module that the file is named after.",
        "FILE",
        spelling="--reference",
    ),
    "wrong": Flag(list[str] | None, "A version that the tests should fail. Repeatable.", "FILE"),
    "write": Flag(bool, "Apply the diff. No test is ever deleted.", default=False),
    "max_mutants": Flag(int, "The most mutants to try; 0 for none.", default=DEFAULT_MAX_MUTANTS),
}


def with_project_flags(command: CommandFunction) -> CommandFunction:
    """Give a command the flags for a file of tests, and pass their values to it as one `in_project` argument."""

    def make_arguments(values: dict[str, Any]) -> dict[str, Any]:
        return {"in_project": {name: value for name, value in values.items() if value is not None}}

    return add_flags(command, {_PANEL: _FLAGS}, ["in_project"], make_arguments)


def checked(subjects: list[Path], out: Path | None, check: bool, as_json: bool) -> list[Rows]:
    """What to run on, if the flags suit it: one data set, which may be in several files, or each file of tests."""
    datasets = [subject for subject in subjects if subject.suffix != ".py"]
    if 0 < len(datasets) < len(subjects):
        raise InputError(f"{datasets[0]}: give either the files of a data set, or .py files of tests")
    if datasets and check:
        raise InputError("--check goes with a .py file of tests; a data set has --max-false-rejection and --min-catch")
    if len(datasets) > 1:
        return [datasets]
    if len(subjects) > 1 and (out or as_json):
        raise InputError("--out and --json take one file of tests at a time")
    return list(subjects)
