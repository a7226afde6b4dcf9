"""What `audit` and `harden` share: running on one data set, or on each of several files of tests."""

from collections.abc import Callable

import typer

import keyvet
from keyvet._cli import project_screen
from keyvet._cli.exits import Exit, error_text, print_error, print_result
from keyvet._cli.progress import options_with_progress
from keyvet._datasets.files.rows import Rows


def vet_each(
    command: Callable[..., keyvet.Result],
    subjects: list[Rows],
    verb: str,
    screen: Callable[[keyvet.Result], None],
    as_json: bool,
    check: bool,
    options: keyvet.Options,
) -> None:
    """Run the command on each subject, and exit with the worst status. One file's bad set-up does not stop the rest."""
    status = Exit.DONE
    for subject in subjects:
        try:
            with options_with_progress(verb, options, as_json) as tracked:
                result = command(subject, options=tracked)
        except keyvet.InputError as error:
            print_error(error_text(error))
            status = Exit.BAD_INPUT
            continue
        print_result(result, as_json, project_screen.show if "findings" in result.summary else screen)
        status = max(status, Exit.CHECK_FAILED if check and result.summary["findings"] else Exit.DONE)
    raise typer.Exit(status)
