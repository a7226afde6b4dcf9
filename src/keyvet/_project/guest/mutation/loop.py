"""Check each mutant in forks of its own, taken as late as is sound, since most of a test run is start-up.

There are three passes, and each takes the mutants that the one before could not decide:

1. Fork once the tests are collected, and swap the mutant into the live module. This is sound only if the changed
   lines did not run while the project was imported.
2. Fork just before the mutant's module is imported, and let that fork go on with the mutant.
3. Fork before pytest starts. This is for when pass 2 cannot work, as when another thread is running by then.

In passes 2 and 3 the fork is made deep inside pytest or the import system. It raises `Resumed` to get out of the loop
over mutants, and then carries on from the point at which its parent stopped.
"""

from __future__ import annotations

import gc
import os
import signal
import threading
from functools import partial
from typing import TYPE_CHECKING, Callable, Collection, Protocol

from ..forks import BACKSTOP_SECONDS, Channel, Event, Resumed, collect_events, finish, limit_memory, run_in_fork
from ..job import Job
from ..overrides import SourceOverrides, compile_quietly
from .cleanup import FileCleanup
from .edits import Claims, MutantEdit
from .swapping import LiveCode, Swaps, modules_from
from .warming import compile_project, import_libraries, set_up_fixtures

if TYPE_CHECKING:
    from ..session import PytestSession

# The status of a mutant that does not compile.
UNPARSED = "unparsed"
# What to do in a fork once the tests are collected.
Action = Callable[["PytestSession", Channel], object]


class Launcher(Protocol):
    """Makes forks from one point. It `is_live` if the tests are collected by then, so that a fork costs little."""

    is_live: bool

    def run(self, mutant: MutantEdit | None, files: Collection[str] | None, act: Action) -> list[Event]:
        """Run an action in a fork that has the mutant, if any, and has collected the `files`. Gives its events."""


class MutantCheck(Protocol):
    """What is done to each mutant: run the tests on it, or run candidate cases."""

    def check(self, mutant: MutantEdit, launcher: Launcher) -> Event | None:
        """The fields of the mutant's event, or None if the launcher's forks cannot decide it."""


class MutantLoop:
    """Runs a check on the mutants of a job, and sends the host a `mutant` event for each that it decides."""

    def __init__(self, job: Job, overrides: SourceOverrides, host: Channel, check: MutantCheck) -> None:
        self._job = job
        self._overrides = overrides
        self._host = host
        self._check = check
        self._left = {mutant.number: mutant for mutant in map(MutantEdit._make, job.details["mutants"])}
        self._claims = Claims(job.details["turn"])

    def run(self) -> None:
        compile_project(self._job, self._overrides)
        if any(mutant.is_live for mutant in self._left.values()):
            run_in_fork(self._collect_and_swap, self._on_event)
        for waits_for_import in (True, False):
            if any(self._claims.unclaimed(self._left.values())):
                run_in_fork(partial(self._import_each, waits_for_import), self._on_event)

    def _on_event(self, event: Event) -> None:
        if event["event"] == "mutant":
            del self._left[event["number"]]
            self._host.send(event)

    def _try_each(self, mutants: list[MutantEdit], launcher: _LiveLauncher | _ImportLauncher, channel: Channel) -> None:
        for mutant in self._claims.unclaimed(mutants):
            channel.allow(0, BACKSTOP_SECONDS)
            self._claims.claim(mutant)
            try:
                is_ready = launcher.prepare(mutant)
            except (SyntaxError, ValueError):
                result: Event | None = {"status": UNPARSED}
            else:
                result = self._check.check(mutant, launcher) if is_ready else None
            hits = self._overrides.hits and self._overrides.hits.take()
            if result is not None:
                del self._left[mutant.number]
                how = {"hits": hits, "was_swapped": launcher.is_live}
                channel.send({"event": "mutant", "number": mutant.number, **how, **result})

    def _collect_and_swap(self, channel: Channel) -> None:
        """Pass 1."""
        from ..session import PytestSession

        errors: list[BaseException] = []
        session = PytestSession(self._job, channel, partial(self._swap_each, channel))
        session.on_error = errors.append
        session.start()
        # With the tests collected, this is reached only by a fault of keyvet's own, which pytest has caught.
        if session.items and errors:
            raise errors[-1]

    def _swap_each(self, channel: Channel, session: PytestSession) -> None:
        def relay(event: Event) -> None:
            if event["event"] == "mutant":
                del self._left[event["number"]]
            channel.send(event)

        def with_fixtures_ready(own: Channel) -> None:
            own.allow(*self._job.collection_limits)
            if set_up_fixtures(self._job, session):
                mutants = [each for each in self._left.values() if each.is_live and not each.needs_fixtures]
                self._try_each(mutants, _LiveLauncher(self._job, self._overrides, session), own)

        channel.allow(0, BACKSTOP_SECONDS)
        import_libraries(self._job, self._overrides)
        session.warm_up()
        if threading.active_count() > 1:  # a fork would lack the others
            return
        if self._job.details["slow_fixtures"]:
            with FileCleanup(self._job):
                run_in_fork(with_fixtures_ready, relay)
        mutants = [mutant for mutant in self._left.values() if mutant.is_live]
        self._try_each(mutants, _LiveLauncher(self._job, self._overrides, session), channel)

    def _import_each(self, waits_for_import: bool, channel: Channel) -> None:
        """Pass 2 or 3. Each mutant's fork goes on from where pytest had got to, and takes over this channel."""
        launcher = _ImportLauncher(self._job, self._overrides, channel)
        waiting = {mutant.path for mutant in self._left.values()}

        def fork_for_mutants_of(paths: Collection[str]) -> None:
            if launcher.act or waiting.isdisjoint(paths):
                return
            mutants = [mutant for mutant in self._left.values() if mutant.path in waiting and mutant.path in paths]
            waiting.difference_update(paths)
            if threading.active_count() == 1:
                gc.freeze()
                try:
                    self._try_each(mutants, launcher, channel)
                except Resumed:
                    return
            if not waiting:
                finish(channel)

        def act(session: PytestSession) -> None:
            fork_for_mutants_of(list(waiting))  # which only a test imports
            if launcher.act:
                limit_memory()
                launcher.act(session, channel)

        if waits_for_import:
            channel.allow(*self._job.collection_limits)
            import_libraries(self._job, self._overrides)
            self._overrides.on_load = lambda path: fork_for_mutants_of([path])
        else:
            fork_for_mutants_of(list(waiting))
        try:
            from ..session import PytestSession

            launcher.start(PytestSession(self._job, channel, act))
        except BaseException:
            if not launcher.act:  # else the mutant is of a module that pytest itself needs
                raise


class _LiveLauncher:
    """Forks a session that has collected the tests, and swaps the mutant into the fork."""

    is_live = True

    def __init__(self, job: Job, overrides: SourceOverrides, session: PytestSession) -> None:
        self._job = job
        self._overrides = overrides
        self._session = session
        self._live = LiveCode({path: overrides.compiled(path) for path in job.details["mutated"]})
        self._swaps: Swaps = []

    def prepare(self, mutant: MutantEdit) -> bool:
        """Get ready to run a mutant, and say whether it can be run."""
        swaps = self._live.swaps_for(mutant, self._job.texts[mutant.path])
        if swaps is None:
            return False
        self._swaps = swaps
        return not mutant.rebinding or not run_in_fork(lambda channel: self._rebind(mutant), lambda event: None)

    def run(self, mutant: MutantEdit | None, files: Collection[str] | None, act: Action) -> list[Event]:
        def work(channel: Channel) -> None:
            if mutant:
                for function, code in self._swaps:
                    function.__code__ = code
                self._rebind(mutant)
                self._overrides.set_text(mutant.path, mutant.applied_to(self._job.texts[mutant.path]))
            self._overrides.share()
            limit_memory()
            act(self._session, channel)

        with FileCleanup(self._job):
            return collect_events(work)

    def _rebind(self, mutant: MutantEdit) -> None:
        """Run a mutant's rebinding. Call this only in a fork, since it ends the process if the rebinding fails."""
        if not mutant.rebinding:
            return
        signal.setitimer(signal.ITIMER_PROF, self._job.details["import_seconds"])
        try:
            [module] = modules_from(mutant.path)
            exec(compile_quietly(mutant.rebinding, "<mutant>"), vars(module))
        except BaseException:
            os._exit(1)


class _ImportLauncher:
    """Forks a process that has yet to import the mutant's module. In a fork, `act` is what it is to do."""

    is_live = False

    def __init__(self, job: Job, overrides: SourceOverrides, channel: Channel) -> None:
        self.act: Action | None = None
        self._job = job
        self._overrides = overrides
        self._channel = channel
        self._session: PytestSession | None = None
        self._files: Collection[str] | None = None

    def start(self, session: PytestSession) -> None:
        self._session = session
        if self.act:
            self._narrow(session)
        session.start()

    def prepare(self, mutant: MutantEdit) -> bool:
        self._text = mutant.applied_to(self._job.texts[mutant.path])
        self._code = compile_quietly(self._text, mutant.path)
        return True

    def run(self, mutant: MutantEdit | None, files: Collection[str] | None, act: Action) -> list[Event]:
        def work(own: Channel) -> None:
            if mutant:
                self._overrides.set_text(mutant.path, self._text)
                self._overrides.set_code(mutant.path, self._code)
            self._overrides.share()
            self.act, self._files = act, files
            own.take_over(self._channel)
            self._channel.allow(self._job.details["import_seconds"], self._job.collection_limits[1])
            if self._session:
                self._narrow(self._session)
            raise Resumed

        with FileCleanup(self._job):
            return collect_events(work)

    def _narrow(self, session: PytestSession) -> None:
        session.files = None if self._files is None else set(self._files)
        session.limits = self._job.details["import_seconds"], session.limits[1]
