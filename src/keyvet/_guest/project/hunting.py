"""Put a trial to each mutant: in a fork of collected tests where that is sound, and else from a fresh import."""

from __future__ import annotations

import gc
import os
import resource
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, Protocol

from .forks import Channel, Event, forked
from .job import Job
from .standins import StandIns, compiled
from .swapping import LiveCode
from .tracing import Lines

if TYPE_CHECKING:
    from .session import Session

# One byte for each mutant that is done, which the host looks at.
PROGRESS = "progress"
UNPARSED = "unparsed"
# A mutant may grow without end, and would take the others with it if the whole sandbox ran out.
SPARE_BYTES = 1 << 30
# Each of a fork's own forks has a limit, so this is only a backstop.
PATIENCE_SECONDS = 3600.0


class Mutant(NamedTuple):
    """An edit of the module. `lines` are those of the statement that it changes; with none, it may change anything."""

    number: int
    start: int
    end: int
    new: str
    lines: list[int]


class Trial(Protocol):
    # Whether the tests start processes, which must see the mutant too.
    needs_sharing: bool
    when_unchanged: Event

    def prepare(self, session: Session) -> bool:
        """Gives whether forks of this session behave as the session itself would."""

    def when_warm(self, session: Session, mutant: Mutant, become: Callable[[], None]) -> Event:
        """`become` turns the fork that calls it into the mutant."""

    def when_cold(self, mutant: Mutant, start: Callable[[Channel, Callable[[Session], object]], None]) -> Event:
        """`start` imports the mutant and the tests, in the fork that calls it."""


class Hunt:
    def __init__(self, job: Job, standins: StandIns, host: Channel, trial: Trial) -> None:
        self._job = job
        self._standins = standins
        self._host = host
        self._trial = trial
        self._left = {each[0]: Mutant(*each) for each in job.details["mutants"]}
        self._progress = os.open(os.path.join(job.details["work"], PROGRESS), os.O_CREAT | os.O_WRONLY | os.O_APPEND)

    def run(self) -> None:
        if not self._job.details["is_pytests_own"]:
            self._warm_up()
        if any(mutant.lines for mutant in self._left.values()):
            forked(self._collect, self._hear)
        # Tests that fail with no change at all would seem to catch everything.
        if self._left and self._afresh(Mutant(-1, 0, 0, "", [])) == self._trial.when_unchanged:
            for mutant in list(self._left.values()):
                result = self._afresh(mutant) if self._code_of(mutant) else {"fate": UNPARSED}
                self._hear({"event": "mutant", "number": mutant.number, **result})

    def _afresh(self, mutant: Mutant) -> Event:
        with _TidyScratch():
            return self._trial.when_cold(mutant, partial(self._start_afresh, mutant))

    def _warm_up(self) -> None:
        """What every fork would otherwise import or compile for itself."""
        from _pytest.config import default_plugins

        from . import session  # noqa: F401

        for name in default_plugins:
            with suppress(ImportError):
                __import__(f"_pytest.{name}")
        for path in self._job.details["files"]:
            if path not in self._standins.codes:
                with suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
                    self._standins.codes[path] = compiled(file.read(), path)
        gc.freeze()

    def _hear(self, event: Event) -> None:
        if event["event"] == "mutant":
            del self._left[event["number"]]
            os.write(self._progress, b".")
        if event["event"] != "next":
            self._host.send(event)

    def _collect(self, channel: Channel) -> None:
        at_import = Lines(self._job.module)
        self._standins.on_load = lambda path: at_import.start() if path == self._job.module else None
        from .session import Session

        Session(self._job, channel, partial(self._while_warm, channel, at_import)).start()

    def _while_warm(self, channel: Channel, at_import: Lines, session: Session) -> None:
        job, is_imported = self._job, self._job.module in self._standins.files_read
        at_import.stop()
        self._standins.on_load = lambda path: None
        channel.allow(0, PATIENCE_SECONDS)
        live = LiveCode(self._standins.codes[job.module])
        gc.freeze()
        # A fork has no other thread.
        if (is_imported and at_import.is_blind) or threading.active_count() > 1:
            return
        with _TidyScratch():
            if not self._trial.prepare(session):
                return
        for mutant in self._left.values():
            if mutant.lines and at_import.seen.isdisjoint(mutant.lines):
                code = self._code_of(mutant)
                if code and (swaps := live.swaps_for(code)) is not None:
                    with _TidyScratch():
                        result = self._trial.when_warm(session, mutant, partial(self._become, mutant, code, swaps))
                    channel.send({"event": "mutant", "number": mutant.number, **result})

    def _become(self, mutant: Mutant, code: Any, swaps: list[Any]) -> None:
        for function, new in swaps:
            function.__code__ = new
        self._standins.codes[self._job.module] = code
        if self._trial.needs_sharing:
            self._standins.share(self._job.module, self._text_of(mutant))
        limit_memory()

    def _start_afresh(self, mutant: Mutant, channel: Channel, act: Callable[[Session], object]) -> None:
        text = self._text_of(mutant)
        self._standins.codes[self._job.module] = compiled(text, self._job.module)
        self._standins.share(self._job.module, text)
        from .session import Session

        def act_within_bounds(session: Session) -> None:
            limit_memory()
            act(session)

        # A mutant that never ends may do so as it is imported.
        Session(self._job._replace(cpu_seconds=self._job.details["import_seconds"]), channel, act_within_bounds).start()

    def _code_of(self, mutant: Mutant) -> CodeType | None:
        with suppress(SyntaxError, ValueError):
            return compiled(self._text_of(mutant), self._job.module)
        return None

    def _text_of(self, mutant: Mutant) -> str:
        text = self._job.module_text
        return text[: mutant.start] + mutant.new + text[mutant.end :]


class _TidyScratch:
    """So that one mutant's files neither reach the next nor add up."""

    def __enter__(self) -> None:
        self._before = set(os.listdir(tempfile.gettempdir()))

    def __exit__(self, *_: object) -> None:
        for name in set(os.listdir(tempfile.gettempdir())) - self._before:
            path = os.path.join(tempfile.gettempdir(), name)
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                os.unlink(path)


def limit_memory() -> None:
    if sys.platform == "linux":
        with suppress(OSError, ValueError), open("/proc/self/statm", "rb") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
