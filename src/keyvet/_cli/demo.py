"""`keyvet demo` on the command line."""

from pathlib import Path

import keyvet
from keyvet._cli import flags
from keyvet._cli.audit_screen import show_figures
from keyvet._cli.exits import print_result
from keyvet._cli.progress import options_with_progress
from keyvet._cli.screen import Screen
from keyvet._demo.command import DEFAULT_OUT, INPUTS, PACKAGE
from keyvet._reporting.certified_summaries import AuditSummary
from keyvet._reporting.diffs import CHANGES
from keyvet._reporting.questions import QUESTIONS
from keyvet._reporting.rows import SUITES, AuditedSuite, read_rows
from keyvet._reporting.summary import Result
from keyvet._reporting.templates import REPORT

# The two names of the files, and the place of the first hunk.
_DIFF_HEADER_LINES = 3
_DIFF_COLOURS = {"-": "red", "+": "green"}


@flags.with_options
def run(*, out: flags.Out = Path(DEFAULT_OUT), as_json: flags.Json = False, options: keyvet.Options) -> None:
    with options_with_progress("Auditing", options, as_json) as tracked:
        result = keyvet.demo(out=out, options=tracked)
    print_result(result, as_json, show)


def show(result: Result) -> None:
    """Print one repair and the audit's figures. The ending is short, so that it all fits on one screen."""
    screen = Screen()
    out = result.out
    first_suite = next(read_rows(out / SUITES, AuditedSuite))
    screen.heading("One of the example's suites, repaired")
    for line in first_suite.diff.splitlines()[_DIFF_HEADER_LINES:]:
        screen.print(f"  {line}", style=_DIFF_COLOURS.get(line[:1]))
    screen.print()
    show_figures(screen, AuditSummary.from_dict(result.summary), result.processes)
    files: dict[object, str] = {
        out / SUITES: "each suite, repaired",
        out / CHANGES: "the repairs",
        out / QUESTIONS: "what the panel left for a person to settle",
        out / INPUTS: "the example, in a layout that your own data can copy",
        out / PACKAGE: "a contest problem in C++ and Python, to audit next",
    }
    screen.finish(f"open {out / REPORT} to see the evidence.", files=files)
