"""How a command ends: its exit status, its result on standard output, or its error on standard error."""

import json
import os
import sys
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from keyvet._reporting.text import plain_text

if TYPE_CHECKING:
    from keyvet._reporting.summary import Result


class Exit(IntEnum):
    """The exit statuses. A run that a signal stops exits with 128 and the signal's number."""

    DONE = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2
    KEYVET_FAILED = 3


def print_summary(summary: dict[str, Any], as_json: bool, show: Callable[[], None]) -> None:
    """Print a summary as JSON, or else call `show` to print the command's screen."""
    try:
        if as_json:
            json.dump(summary, sys.stdout, indent=2)
            print()
        else:
            show()
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`: the work is done, and the exit status must still say how it went
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_result(result: "Result", as_json: bool, show: Callable[["Result"], None]) -> None:
    """List any rows that were skipped, and print the result. If it missed a threshold, exit."""
    for problem in result.summary.get("skipped_rows", ()):
        print_error(f"skipped {plain_text(problem)}")
    print_summary(result.summary, as_json, partial(show, result))
    if not all(threshold["met"] for threshold in result.summary.get("thresholds", ())):
        raise typer.Exit(Exit.CHECK_FAILED)


def print_error(message: str) -> None:
    print(f"keyvet: {message}", file=sys.stderr)


def fail(status: int, message: str) -> NoReturn:
    print_error(message)
    sys.exit(status)


def error_text(error: Exception) -> str:
    """An error's message, made safe to print.

    Any lines after the first quote a program's output. They are indented, so that none can pass for a line of keyvet's.
    """
    first, *quoted = str(error).replace("\r\n", "\n").split("\n")
    lines = [plain_text(first)]
    lines += [f"  | {plain_text(line.expandtabs())}".rstrip() for line in quoted]
    return "\n".join(lines)
