"""Put a trial to each mutant, in a fork that is taken as late as is sound.

That is once the tests are collected, if the change can be made to the live module. Otherwise it is just before the
module is imported, or failing that before pytest starts.
"""

from __future__ import annotations

import gc
import os
import re
import resource
import shutil
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, Protocol

from .forks import Channel, Event, Resumed, finish, forked
from .job import Job
from .standins import StandIns, compiled
from .swapping import LiveCode, modules_from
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
Act = Callable[["Session"], object]


class Mutant(NamedTuple):
    """An edit of the module, which matters only where one of its `lines` runs. With None, it may change anything.

    Where it changes a value and not a function's code, `rebinding` does so in the live module. That is unsound if
    another file has one of the `words`.
    """

    number: int
    start: int
    end: int
    new: str
    lines: list[int] | None = None
    rebinding: str = ""
    words: tuple[str, ...] = ()


class Trial(Protocol):
    # Whether the tests start processes, which must see the mutant too.
    needs_sharing: bool
    when_unchanged: Event

    def prepare(self, session: Session) -> bool:
        """Gives whether forks of this session behave as the session itself would."""

    def when_warm(self, session: Session, mutant: Mutant, become: Callable[[], None]) -> Event:
        """`become` turns the fork that calls it into the mutant."""

    def when_cold(self, mutant: Mutant, start: Callable[[Channel, Act], None]) -> Event:
        """`start` imports the mutant and the tests, in the fork that calls it, and then acts."""


class Hunt:
    def __init__(self, job: Job, standins: StandIns, host: Channel, trial: Trial) -> None:
        self._job = job
        self._standins = standins
        self._host = host
        self._trial = trial
        self._left = {each[0]: Mutant(*each) for each in job.details["mutants"]}
        self._modules: list[ModuleType] = []
        self._words_elsewhere = set(re.findall(r"\w+", job.tests_text))
        self._progress = os.open(os.path.join(job.details["work"], PROGRESS), os.O_CREAT | os.O_WRONLY | os.O_APPEND)

    def run(self) -> None:
        self._warm_up()
        if any(mutant.lines is not None for mutant in self._left.values()):
            forked(self._collect, self._hear)
        for is_late in (True, False):
            if self._left:
                forked(partial(self._import_each, is_late), self._hear)

    def _warm_up(self) -> None:
        """What every fork would otherwise import or compile for itself."""
        if not self._job.details["is_pytests_own"]:
            from _pytest.config import default_plugins

            from . import session  # noqa: F401

            for name in default_plugins:
                with suppress(ImportError):
                    __import__(f"_pytest.{name}")
        for path in set(self._job.details["files"]) - self._standins.codes.keys():
            with suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
                self._standins.codes[path] = compiled(text := file.read(), path)
                self._words_elsewhere.update(re.findall(r"\w+", text.decode(errors="replace")))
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
        live, self._modules = LiveCode(self._standins.codes[job.module]), modules_from(job.module)
        session.warm_up()
        gc.freeze()
        # A fork has no other thread.
        if (is_imported and at_import.is_blind) or threading.active_count() > 1:
            return
        with _TidyScratch():
            if not self._trial.prepare(session):
                return
        for mutant in self._left.values():
            if mutant.lines is None or not at_import.seen.isdisjoint(mutant.lines) or not (code := self._code(mutant)):
                continue
            if (swaps := live.swaps_for(code)) is None or not self._may_rebind(mutant):
                continue
            with _TidyScratch():
                result = self._trial.when_warm(session, mutant, partial(self._become, mutant, code, swaps))
            # A fork whose rebinding fails runs nothing, and so finds no difference either.
            if not mutant.rebinding or result != self._trial.when_unchanged or self._rebinds(mutant):
                channel.send({"event": "mutant", "number": mutant.number, **result})

    def _may_rebind(self, mutant: Mutant) -> bool:
        is_elsewhere = not self._words_elsewhere.isdisjoint(mutant.words)
        return not mutant.rebinding or (len(self._modules) == 1 and not is_elsewhere)

    def _rebinds(self, mutant: Mutant) -> bool:
        return not forked(lambda channel: self._rebind(mutant), lambda event: None)

    def _rebind(self, mutant: Mutant) -> None:
        """Only in a fork, which ends if it fails."""
        if mutant.rebinding:
            signal.setitimer(signal.ITIMER_PROF, self._job.details["import_seconds"])
            try:
                exec(compiled(mutant.rebinding, "<mutant>"), vars(self._modules[0]))
            except BaseException:
                os._exit(1)

    def _become(self, mutant: Mutant, code: Any, swaps: list[Any]) -> None:
        for function, new in swaps:
            function.__code__ = new
        self._rebind(mutant)
        self._standins.codes[self._job.module] = code
        if self._trial.needs_sharing:
            self._standins.share(self._job.module, self._text_of(mutant))
        limit_memory()

    def _import_each(self, is_late: bool, channel: Channel) -> None:
        """Each mutant's fork goes on from where pytest had got to, and takes over this channel."""
        acts: list[Act] = []

        def branch() -> None:
            if acts:
                return
            try:
                self._try_each(channel, acts)
            except Resumed:
                channel.allow(self._job.details["import_seconds"], self._job.limits_to_collect[1])
            else:
                finish(channel)

        def act(session: Session) -> None:
            branch()
            limit_memory()
            acts[0](session)

        self._standins.on_load = lambda path: branch() if path == self._job.module else None
        if not is_late:
            branch()
        try:
            from .session import Session

            session = Session(self._job, channel, act)
            if acts:
                session.limits = self._job.details["import_seconds"], session.limits[1]
            session.start()
        except BaseException:
            if not acts:  # else the mutant is of a module that pytest itself needs
                raise

    def _try_each(self, channel: Channel, acts: list[Act]) -> None:
        def start(mutant: Mutant, own: Channel, act: Act) -> None:
            text = self._text_of(mutant)
            self._standins.codes[self._job.module] = compiled(text, self._job.module)
            self._standins.share(self._job.module, text)
            acts.append(act)
            own.take_over(channel)
            raise Resumed

        def tried(mutant: Mutant) -> Event:
            with _TidyScratch():
                return self._trial.when_cold(mutant, partial(start, mutant))

        channel.allow(0, PATIENCE_SECONDS)
        gc.freeze()
        # Tests that fail with no change at all would seem to catch everything.
        if threading.active_count() == 1 and tried(Mutant(-1, 0, 0, "")) == self._trial.when_unchanged:
            for mutant in self._left.values():
                result = tried(mutant) if self._code(mutant) else {"fate": UNPARSED}
                channel.send({"event": "mutant", "number": mutant.number, **result})

    def _code(self, mutant: Mutant) -> CodeType | None:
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
