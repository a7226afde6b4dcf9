"""Run every test once, in order, and say how each ended."""

from __future__ import annotations

import inspect
import os
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Iterator

from .attempts import Attempts
from .failures import described, refusal_in
from .forks import Channel, Event, forked
from .job import Job
from .places import is_installed, is_standard
from .standins import IMPORTED, StandIns
from .values import shown
from .watching import Watch

if TYPE_CHECKING:
    from .session import Session

# The id of what a file does as it is imported.
COLLECTION = "<import>"
# Each test that never ends costs the whole limit.
MAX_STOPS = 3
MAX_ATTEMPTS = 100_000


def run_all(job: Job, standins: StandIns, host: Channel) -> None:
    """After a test that stops its process, the rest run in a new one."""
    under_way: Event = {"position": -1}

    def listen(event: Event) -> None:
        if event["event"] == "next":
            under_way.update(event)
            host.send({"event": "started", "id": under_way["test"]["id"]})
        else:
            host.send(event)

    for _ in range(MAX_STOPS):
        first, under_way["test"] = under_way["position"] + 1, {"id": COLLECTION}
        if not (stop := forked(partial(_Run, job, standins, first), listen)):
            break
        host.send({"event": "test", **under_way["test"], "outcome": stop})
        if under_way["test"]["id"] == COLLECTION:
            break
    for attempt in islice(Attempts.logged(), MAX_ATTEMPTS):
        host.send({"event": "attempt", **attempt})


class _Run:
    def __init__(self, job: Job, standins: StandIns, first: int, channel: Channel) -> None:
        self._job = job
        self._standins = standins
        self._first = first
        self._channel = channel
        self._failures: list[dict[str, Any]] = []
        self._watch = Watch(job) if job.details else None
        from .session import Session

        self._is_pytests_own = job.module in standins.files_read
        self._session = session = Session(job, channel, self._run)
        if not self._watch:
            session.on_owner = Attempts.start(job.root, tempfile.gettempdir()).begin
            session.on_owner(COLLECTION)
        session.on_error = self._watch.fail if self._watch else self._note
        if self._watch:
            standins.codes[job.tests] = self._watch.tests()
            self._watch.begin()
        session.start()
        self._report({"id": COLLECTION, "outcome": "not_started"})
        self._say_what_was_imported(0)

    def _run(self, session: Session) -> None:
        from .session import in_turn

        job = self._job
        outcome = "passed" if session.is_collected else "failed"
        self._report({"id": COLLECTION, "outcome": outcome, "cpu_seconds": time.process_time()})
        self._say_what_was_imported(len(session.items))
        for position, (item, following) in enumerate(
            in_turn([i for i in session.items if i.nodeid not in job.endless])
        ):
            if position >= self._first:
                test = self._about(item)
                self._channel.allow(job.cpu_seconds, job.wall_seconds, position=position, test=test)
                if self._watch:
                    self._watch.begin()
                ran = session.run(item, following)
                if ran.outcome == "failed" and not self._failures and not self._watch:
                    self._failures.append({"error": "Failed", "text": session.unexplained_failure()[:200]})
                self._report({**test, **ran._asdict()})
        self._say_what_was_imported(len(session.items))

    def _note(self, error: BaseException) -> None:
        failure = described(error, self._job.tests, self._job.module)
        self._failures.append({**failure, "variables": {}, "told_of": refusal_in(error, self._session.printed())})

    def _report(self, test: Event) -> None:
        seen = self._watch.end() if self._watch else {"failures": self._failures}
        self._channel.send({"event": "test", **test, **seen})
        self._failures = []

    def _about(self, item: Any) -> Event:
        test: Event = {"id": item.nodeid, "is_unittest": hasattr(getattr(item, "cls", None), "assertEqual")}
        test["fixtures"] = list(getattr(item, "fixturenames", ()))
        with suppress(AttributeError, ValueError):  # a doctest has no function
            code = inspect.unwrap(item.function).__code__
            test["line"] = code.co_firstlineno if code.co_filename == self._job.tests else 0
        if self._watch and hasattr(item, "callspec"):
            test["parameters"] = {name: shown(value) for name, value in item.callspec.params.items()}
        return test

    def _say_what_was_imported(self, tests: int) -> None:
        job, read = self._job, self._standins.files_read
        has_module = job.module in read or os.path.exists(IMPORTED)
        self._channel.send(
            {
                "event": "imports",
                "tests": tests,
                "has_module": has_module,
                "copy": next((file for file in self._copies() if not (has_module and is_standard(file))), None),
                "why_skipped": self._session.why_skipped,
                "is_pytests_own": self._is_pytests_own,
                "files": [path for path in read if path.startswith(job.root) and not is_installed(path)],
            }
        )

    def _copies(self) -> Iterator[str]:
        """Other files that have had the module's name, and packages that stand where its own should."""
        job = self._job
        yield from (path for name, path in self._standins.loaded if name in job.module_names and path != job.module)
        for name in job.module_names:
            if (file := _attribute(name, "__file__")) and os.path.realpath(file) != job.module:
                yield file
            while name := name.rpartition(".")[0]:
                folders = [os.path.realpath(folder) for folder in _attribute(name, "__path__") or ()]
                if folders and not any(job.module.startswith(folder + os.sep) for folder in folders):
                    yield folders[0]


def _attribute(module: str, name: str) -> Any:
    """A module may put any object in its own place, and a lazy one must not be woken."""
    return inspect.getattr_static(sys.modules.get(module), name, None)
