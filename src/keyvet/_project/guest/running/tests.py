"""Run every test once, in order, and report how each ended."""

from __future__ import annotations

import inspect
import os
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, Iterator

from ..forks import Channel, Event, run_in_fork
from ..job import COLLECTION, Job, is_installed, is_standard
from ..overrides import IMPORTED, SourceOverrides
from ..values import show_value
from .access_log import AccessLog
from .failures import describe_failure, refusal_in
from .watching import AssertionWatcher

if TYPE_CHECKING:
    from ..session import PytestSession

# Each test that never ends costs the whole limit.
MAX_STOPS = 3
MAX_ATTEMPTS = 100_000


def run_tests(job: Job, overrides: SourceOverrides, host: Channel) -> None:
    """Run the tests in a fork. If one crashes it or runs out of time, the rest run in a new fork."""
    current: Event = {"position": -1}

    def listen(event: Event) -> None:
        if event["event"] == "next":
            current.update(event)
            host.send({"event": "started", "id": current["test"]["id"]})
        else:
            host.send(event)

    def work(channel: Channel) -> None:
        _SuiteRun(job, overrides, current["position"] + 1, channel).start()

    for _ in range(MAX_STOPS):
        current["test"] = {"id": COLLECTION}
        stop = run_in_fork(work, listen)
        if not stop:
            break
        host.send({"event": "test", **current["test"], "outcome": stop})
        if current["test"]["id"] == COLLECTION:
            break
    for attempt in islice(AccessLog.logged(), MAX_ATTEMPTS):
        host.send({"event": "attempt", **attempt})


class _SuiteRun:
    """One fork's run of the tests, from the one at position `first`. It is a watched run if the job has details."""

    def __init__(self, job: Job, overrides: SourceOverrides, first: int, channel: Channel) -> None:
        self._job = job
        self._overrides = overrides
        self._first = first
        self._channel = channel
        self._failures: list[dict[str, Any]] = []
        self._watcher = AssertionWatcher(job) if job.details else None
        from ..session import PytestSession

        # That import was of pytest, so if the module has been read by now, pytest needs it.
        self._is_used_by_pytest = job.module in overrides.files_read
        self._session = PytestSession(job, channel, self._run)

    def start(self) -> None:
        session = self._session
        if self._watcher:
            session.on_error = self._watcher.fail
            self._overrides.codes[self._job.tests] = self._watcher.instrumented_tests()
            self._watcher.begin()
        else:
            session.on_error = self._note_failure
            session.on_owner_change = AccessLog.start(self._job.root, tempfile.gettempdir()).begin
            session.on_owner_change(COLLECTION)
        session.start()
        self._report({"id": COLLECTION, "outcome": "not_started"})
        self._report_imports(0)

    def _run(self, session: PytestSession) -> None:
        from ..session import with_next_item

        outcome = "passed" if session.is_collected else "failed"
        self._report({"id": COLLECTION, "outcome": outcome, "cpu_seconds": time.process_time()})
        self._report_imports(len(session.items))
        for position, (item, next_item) in enumerate(with_next_item(session.runnable_items())):
            if position < self._first:
                continue
            test = self._describe_item(item)
            self._channel.allow(self._job.cpu_seconds, self._job.wall_seconds, position=position, test=test)
            if self._watcher:
                self._watcher.begin()
            result = session.run(item, next_item)
            if result.outcome == "failed" and not self._failures and not self._watcher:
                self._failures.append({"error": "Failed", "text": session.unexplained_failure()[:200]})
            self._report({**test, **result._asdict()})
        self._report_imports(len(session.items))

    def _note_failure(self, error: BaseException) -> None:
        failure = describe_failure(error, self._job.tests, self._job.module)
        self._failures.append(
            {**failure, "variables": {}, "printed_refusal": refusal_in(error, self._session.printed())}
        )

    def _report(self, test: Event) -> None:
        seen = self._watcher.end() if self._watcher else {"failures": self._failures}
        self._channel.send({"event": "test", **test, **seen})
        self._failures = []

    def _describe_item(self, item: Any) -> Event:
        test: Event = {"id": item.nodeid, "is_unittest": hasattr(getattr(item, "cls", None), "assertEqual")}
        test["fixtures"] = list(getattr(item, "fixturenames", ()))
        with suppress(AttributeError, ValueError):  # a doctest has no function
            code = inspect.unwrap(item.function).__code__
            test["line"] = code.co_firstlineno if code.co_filename == self._job.tests else 0
        if self._watcher and hasattr(item, "callspec"):
            test["parameters"] = {name: show_value(value) for name, value in item.callspec.params.items()}
        return test

    def _report_imports(self, tests: int) -> None:
        job, read = self._job, self._overrides.files_read
        has_module = job.module in read or os.path.exists(IMPORTED)
        self._channel.send(
            {
                "event": "imports",
                "tests": tests,
                "has_module": has_module,
                "copy": next((file for file in self._copies() if not (has_module and is_standard(file))), None),
                "why_skipped": self._session.why_skipped,
                "is_used_by_pytest": self._is_used_by_pytest,
                "files": [path for path in read if path.startswith(job.root) and not is_installed(path)],
            }
        )

    def _copies(self) -> Iterator[str]:
        """Other files that have had the module's name, and packages that stand where its own should."""
        job = self._job
        yield from (path for name, path in self._overrides.loaded if name in job.module_names and path != job.module)
        for name in job.module_names:
            file = _module_attribute(name, "__file__")
            if file and os.path.realpath(file) != job.module:
                yield file
            package = name
            while "." in package:
                package = package.rpartition(".")[0]
                folders = [os.path.realpath(folder) for folder in _module_attribute(package, "__path__") or ()]
                if folders and not any(job.module.startswith(folder + os.sep) for folder in folders):
                    yield folders[0]


def _module_attribute(module: str, name: str) -> Any:
    """Read an imported module's attribute without running code, since it may be lazy, or not a module at all."""
    return inspect.getattr_static(sys.modules.get(module), name, None)
