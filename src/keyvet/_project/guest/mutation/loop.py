"""Check each mutant in a fork of its own, taken as late as is sound, since most of a test run is start-up.

There are three passes, and each takes the mutants that the one before could not decide:

1. Fork once the tests are collected, and swap the mutant into the live module. This is sound only if the changed
   lines did not run while the module was imported.
2. Fork just before the module is imported, and let that fork go on with the mutant.
3. Fork before pytest starts. This is for when pass 2 cannot work, as when another thread is running by then.

In passes 2 and 3 the fork is made deep inside pytest or the import system. It raises `Resumed` to get out of the loop
over mutants, and then carries on from the point at which its parent stopped.
"""

from __future__ import annotations

import gc
import os
import re
import shutil
import signal
import tempfile
import threading
from contextlib import suppress
from functools import partial
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, Protocol

from ..forks import BACKSTOP_SECONDS, Channel, Event, Resumed, finish, limit_memory, run_in_fork
from ..job import Job
from ..overrides import SourceOverrides, compile_quietly
from ..tracing import LineTracer
from .swapping import LiveCode, modules_from

if TYPE_CHECKING:
    from ..session import PytestSession

# One byte for each mutant that is done, which the host looks at.
PROGRESS = "progress"
# The status of a mutant that does not compile.
UNPARSED = "unparsed"
# What to do once the tests are collected.
SessionAction = Callable[["PytestSession"], object]


class MutantEdit(NamedTuple):
    """An edit of the module, which matters only where one of its `lines` runs. With None, it may change anything.

    If it changes a value and not a function's code, `rebinding` is an assignment that does so in the live module. That
    is unsound if another file has one of the `words`.
    """

    number: int
    start: int
    end: int
    new: str
    lines: list[int] | None = None
    rebinding: str = ""
    words: tuple[str, ...] = ()


class MutantCheck(Protocol):
    """What is done to each mutant: run the tests on it, or run candidate cases."""

    # Whether the tests start processes, which must see the mutant too.
    needs_sharing: bool
    # What the check gives for the module itself.
    unchanged_result: Event

    def prepare(self, session: PytestSession) -> bool:
        """Get ready for pass 1, and say whether forks of this session behave as the session itself would."""

    def check_in_live_session(
        self, session: PytestSession, mutant: MutantEdit, apply_mutant: Callable[[], None]
    ) -> Event:
        """Check a mutant in pass 1. `apply_mutant` swaps it into the fork that calls it."""

    def check_after_import(self, mutant: MutantEdit, start: Callable[[Channel, SessionAction], None]) -> Event:
        """Check a mutant in a later pass. In the fork that calls it, `start` collects the tests and runs an action."""


class MutantLoop:
    """Runs a check on each mutant of a job, and sends the host a `mutant` event for each that it decides."""

    def __init__(self, job: Job, overrides: SourceOverrides, host: Channel, check: MutantCheck) -> None:
        self._job = job
        self._overrides = overrides
        self._host = host
        self._check = check
        self._left = {mutant.number: mutant for mutant in map(MutantEdit._make, job.details["mutants"])}
        self._modules: list[ModuleType] = []
        self._words_in_other_files = set(re.findall(r"\w+", job.tests_text))
        self._progress = os.open(os.path.join(job.details["work"], PROGRESS), os.O_CREAT | os.O_WRONLY | os.O_APPEND)

    def run(self) -> None:
        self._warm_up()
        if any(mutant.lines is not None for mutant in self._left.values()):
            run_in_fork(self._swap_each, self._on_event)
        for waits_for_import in (True, False):
            if self._left:
                run_in_fork(partial(self._import_each, waits_for_import), self._on_event)

    def _warm_up(self) -> None:
        """Import and compile now what every fork would otherwise do for itself."""
        if not self._job.details["is_used_by_pytest"]:
            from _pytest.config import default_plugins

            from .. import session  # noqa: F401

            for name in default_plugins:
                with suppress(ImportError):
                    __import__(f"_pytest.{name}")
        for path in set(self._job.details["files"]) - self._overrides.codes.keys():
            with suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
                text = file.read()
                self._overrides.codes[path] = compile_quietly(text, path)
                self._words_in_other_files.update(re.findall(r"\w+", text.decode(errors="replace")))
        gc.freeze()

    def _on_module_load(self, callback: Callable[[], None]) -> None:
        def on_load(path: str) -> None:
            if path == self._job.module:
                callback()

        self._overrides.on_load = on_load

    def _on_event(self, event: Event) -> None:
        if event["event"] == "mutant":
            del self._left[event["number"]]
            os.write(self._progress, b".")
        if event["event"] != "next":
            self._host.send(event)

    def _swap_each(self, channel: Channel) -> None:
        """Pass 1. It collects the tests, and traces which of the module's lines run as it does so."""
        at_import = LineTracer(self._job.module)
        self._on_module_load(at_import.start)
        from ..session import PytestSession

        PytestSession(self._job, channel, partial(self._try_in_live_session, channel, at_import)).start()

    def _try_in_live_session(self, channel: Channel, at_import: LineTracer, session: PytestSession) -> None:
        is_imported = self._job.module in self._overrides.files_read
        at_import.stop()
        self._overrides.on_load = lambda path: None
        channel.allow(0, BACKSTOP_SECONDS)
        live = LiveCode(self._overrides.codes[self._job.module])
        self._modules = modules_from(self._job.module)
        session.warm_up()
        gc.freeze()
        # A fork would lack any other thread.
        if (is_imported and at_import.is_incomplete) or threading.active_count() > 1:
            return
        with _ScratchCleanup():
            if not self._check.prepare(session):
                return
        for mutant in self._left.values():
            if mutant.lines is None or not at_import.seen.isdisjoint(mutant.lines):
                continue
            code = self._compiled(mutant)
            swaps = live.swaps_for(code) if code else None
            if swaps is None or not self._may_rebind(mutant):
                continue
            with _ScratchCleanup():
                result = self._check.check_in_live_session(
                    session, mutant, partial(self._apply_mutant, mutant, code, swaps)
                )
            # A fork whose rebinding fails runs nothing, and so finds no difference either.
            if not mutant.rebinding or result != self._check.unchanged_result or self._rebinds(mutant):
                channel.send({"event": "mutant", "number": mutant.number, **result})

    def _may_rebind(self, mutant: MutantEdit) -> bool:
        is_elsewhere = not self._words_in_other_files.isdisjoint(mutant.words)
        return not mutant.rebinding or (len(self._modules) == 1 and not is_elsewhere)

    def _rebinds(self, mutant: MutantEdit) -> bool:
        """Whether a mutant's rebinding runs without an error."""
        return not run_in_fork(lambda channel: self._rebind(mutant), lambda event: None)

    def _rebind(self, mutant: MutantEdit) -> None:
        """Run a mutant's rebinding. Call this only in a fork, since it ends the process if the rebinding fails."""
        if mutant.rebinding:
            signal.setitimer(signal.ITIMER_PROF, self._job.details["import_seconds"])
            try:
                exec(compile_quietly(mutant.rebinding, "<mutant>"), vars(self._modules[0]))
            except BaseException:
                os._exit(1)

    def _apply_mutant(self, mutant: MutantEdit, code: Any, swaps: list[Any]) -> None:
        for function, new in swaps:
            function.__code__ = new
        self._rebind(mutant)
        self._overrides.codes[self._job.module] = code
        if self._check.needs_sharing:
            self._overrides.share(self._job.module, self._text_of(mutant))
        limit_memory()

    def _import_each(self, waits_for_import: bool, channel: Channel) -> None:
        """Pass 2 or 3. Each mutant's fork goes on from where pytest had got to, and takes over this channel."""
        # This stays empty in the parent. In a mutant's fork, it has what to do once the tests are collected.
        actions: list[SessionAction] = []

        def fork_for_each_mutant() -> None:
            if actions:
                return
            try:
                self._try_each(channel, actions)
            except Resumed:
                channel.allow(self._job.details["import_seconds"], self._job.collection_limits[1])
            else:
                finish(channel)

        def act(session: PytestSession) -> None:
            fork_for_each_mutant()
            limit_memory()
            actions[0](session)

        self._on_module_load(fork_for_each_mutant)
        if not waits_for_import:
            fork_for_each_mutant()
        try:
            from ..session import PytestSession

            session = PytestSession(self._job, channel, act)
            if actions:
                session.limits = self._job.details["import_seconds"], session.limits[1]
            session.start()
        except BaseException:
            if not actions:  # else the mutant is of a module that pytest itself needs
                raise

    def _try_each(self, channel: Channel, actions: list[SessionAction]) -> None:
        def start(mutant: MutantEdit, own: Channel, act: SessionAction) -> None:
            text = self._text_of(mutant)
            self._overrides.codes[self._job.module] = compile_quietly(text, self._job.module)
            self._overrides.share(self._job.module, text)
            actions.append(act)
            own.take_over(channel)
            raise Resumed

        def check(mutant: MutantEdit) -> Event:
            with _ScratchCleanup():
                return self._check.check_after_import(mutant, partial(start, mutant))

        channel.allow(0, BACKSTOP_SECONDS)
        gc.freeze()
        # Tests that fail with no change at all would seem to catch everything.
        if threading.active_count() == 1 and check(MutantEdit(-1, 0, 0, "")) == self._check.unchanged_result:
            for mutant in self._left.values():
                result = check(mutant) if self._compiled(mutant) else {"status": UNPARSED}
                channel.send({"event": "mutant", "number": mutant.number, **result})

    def _compiled(self, mutant: MutantEdit) -> CodeType | None:
        with suppress(SyntaxError, ValueError):
            return compile_quietly(self._text_of(mutant), self._job.module)
        return None

    def _text_of(self, mutant: MutantEdit) -> str:
        text = self._job.module_text
        return text[: mutant.start] + mutant.new + text[mutant.end :]


class _ScratchCleanup:
    """Removes the temporary files made inside it, so that one mutant's files neither reach the next nor add up."""

    def __enter__(self) -> None:
        self._before = set(os.listdir(tempfile.gettempdir()))

    def __exit__(self, *_: object) -> None:
        for name in set(os.listdir(tempfile.gettempdir())) - self._before:
            path = os.path.join(tempfile.gettempdir(), name)
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                os.unlink(path)
