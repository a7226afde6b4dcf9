"""Progress on standard error: a bar on a terminal, and a line now and then anywhere else."""

import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from keyvet import Options
from keyvet._core.rates import percent

if TYPE_CHECKING:
    from rich.progress import Progress

LOG_SECONDS = 10


class ProgressLog:
    """Prints a line at most once in `LOG_SECONDS`. It suits a log file, and work whose end is not known."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._last_printed = time.monotonic()

    def update(self, line: str) -> None:
        now = time.monotonic()
        if not self._quiet and now - self._last_printed >= LOG_SECONDS:
            self._last_printed = now
            print(line, file=sys.stderr)


class ShareDone:
    """The share of the work that is done. It never falls, even if more work turns up on the way.

    When the total grows, or a new stage starts counting from zero, the work that is now left is spread over the share
    that was left.
    """

    def __init__(self) -> None:
        self.share = 0.0
        self._done = 0

    def update(self, done: int, total: int) -> float:
        before = self._done if done >= self._done else 0
        if done > before:
            self.share += (1 - self.share) * (done - before) / (max(total, done) - before)
        self._done = done
        return self.share


@contextmanager
def show_progress(verb: str, quiet: bool) -> Iterator[Callable[[int, int], None] | None]:
    """Gives a function to call with the work done and the total, or None if `quiet`."""
    if quiet:
        yield None
        return
    share = ShareDone()
    if sys.stderr.isatty():
        with _bar(verb) as bar:
            task = bar.add_task(verb, total=None)
            yield lambda done, total: bar.update(task, completed=share.update(done, total), total=1)
        return
    log = ProgressLog()

    def log_share(done: int, total: int) -> None:
        if share.update(done, total):
            log.update(f"{verb}: {percent(share.share)}")

    yield log_share


def _bar(verb: str) -> "Progress":
    from rich import console, progress  # late, since a hook or a script shows no bar

    return progress.Progress(
        progress.TextColumn(verb),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )


@contextmanager
def options_with_progress(verb: str, options: Options, quiet: bool) -> Iterator[Options]:
    """As `show_progress`, for a command that takes the function in its options."""
    with show_progress(verb, quiet) as progress:
        yield dataclasses.replace(options, progress=progress)
