"""The parts that every command's screen is made of.

A screen gives the results first. It ends the same way for every command: the cautions, each said once; the files that
were written; and one next step.
"""

import io
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from keyvet._core.rates import NOT_MEASURED, Rate, percent
from keyvet._reporting.text import count, plain_text

MAX_NAMED_TASKS = 3


class Screen(Console):
    """Standard output, as a Rich console that reads no markup in users' text."""

    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which here means a missed threshold

    def heading(self, text: str) -> None:
        self.print(text, style="bold")

    def table(self, table: Table) -> None:
        self.print(table, soft_wrap=False)

    def facts(self, facts: Mapping[str, str]) -> None:
        """Print names and their values in two columns."""
        grid = Table.grid(padding=(0, 2))
        for name, text in facts.items():
            grid.add_row(name, text)
        self.table(grid)

    def finish(self, next_step: str, cautions: Iterable[str] = (), files: Mapping[object, str] | None = None) -> None:
        """Print the closing lines. `files` says what each file holds."""
        if distinct := list(dict.fromkeys(cautions)):
            self.heading("\nTake note")
            for caution in distinct:
                self.print(f"  {plain_text(caution)}", style="yellow")
        if files:
            self.heading("\nFiles")
            paths = [plain_text(path) for path in files]
            width = max(map(len, paths))
            for path, holds in zip(paths, files.values(), strict=True):
                self.print(f"  {path:<{width}}  {plain_text(holds)}")
        self.heading(f"\nNext: {plain_text(next_step)}")


def rate_text(rate: Rate) -> str:
    """A rate with its interval, such as `92.0% (90.7-93.8)`."""
    if rate.rate is None or rate.low is None or rate.high is None:
        return NOT_MEASURED
    return f"{percent(rate.rate)} ({percent(rate.low).rstrip('%')}-{percent(rate.high).rstrip('%')})"


def counts_text(counts: Mapping[Any, int]) -> str:
    """The counts that are not zero, largest first, such as `5 vetted, 1 weak`."""
    largest_first = sorted(counts.items(), key=lambda item: -item[1])
    return ", ".join(f"{number:,} {name}" for name, number in largest_first if number) or "none"


def tasks_text(task_ids: Sequence[object]) -> str:
    """How many tasks there are, and the first few, such as `40 tasks (a, b, c, ...)`."""
    named = [plain_text(task_id) for task_id in task_ids[:MAX_NAMED_TASKS]]
    if len(task_ids) > MAX_NAMED_TASKS:
        named.append("...")
    return f"{count(len(task_ids), 'task')} ({', '.join(named)})"
