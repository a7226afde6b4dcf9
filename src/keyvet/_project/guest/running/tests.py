"""Run each test once, and report how it ended.

The job's details can ask for more: `slots` for coverage, `watched` for the values in assertions, `is_reversed` for the
opposite order, `is_each_alone` for a fork for each test, `seconds_ahead` for another date, and `lists_ids` for the
ids of all the tests that pytest finds.
"""

from __future__ import annotations

import inspect
import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Iterator

from ..clock import move_clock
from ..forks import BACKSTOP_SECONDS, Channel, Event, run_in_fork
from ..job import COLLECTION, Job, is_installed, is_standard
from ..overrides import SourceOverrides
from ..values import show_value
from .access_log import AccessLog
from .failures import describe_failure, refusal_in
from .watching import AssertionWatcher

if TYPE_CHECKING:
    from ..session import PytestSession

# Each test that never ends costs the whole limit.
MAX_STOPS = 8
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
        if job.details.get("seconds_ahead"):
            move_clock(job.details["seconds_ahead"])
        _SuiteRun(job, overrides, current["position"] + 1, channel).start()

    for _ in range(MAX_STOPS):
        current["test"] = {"id": COLLECTION}
        stop = run_in_fork(work, listen)
        if not stop:
            break
        host.send({"event": "test", **current["test"], "outcome": stop})
        if current["test"]["id"] == COLLECTION:
            break
        if overrides.hits:
            overrides.hits.take()
    for attempt in islice(AccessLog.logged(), MAX_ATTEMPTS):
        host.send({"event": "attempt", **attempt})


class _SuiteRun:
    """One fork's run of the tests, from the one at position `first`."""

    def __init__(self, job: Job, overrides: SourceOverrides, first: int, channel: Channel) -> None:
        self._job = job
        self._overrides = overrides
        self._first = first
        self._channel = channel
        self._failures: list[dict[str, Any]] = []
        self._watcher = AssertionWatcher(job) if "watched" in job.details else None
        self._log: AccessLog | None = None
        self._owner = COLLECTION
        self._is_in_call = False
        from ..session import PytestSession

        self._session = PytestSession(job, channel, self._run)

    def start(self) -> None:
        session = self._session
        if self._watcher:
            session.on_error = self._watcher.fail
            self._overrides.set_code(self._job.details["watched"]["file"], self._watcher.instrumented_tests())
            self._watcher.begin()
        else:
            self._log = AccessLog.start(self._job.visible, tempfile.gettempdir())
            self._log.begin(COLLECTION)
            session.on_error = self._note_failure
            session.on_owner_change = self._change_owner
            session.on_call = self._begin_call
        session.start()
        self._report({"id": COLLECTION, "outcome": "not_started"})
        self._report_imports(0)

    def _run(self, session: PytestSession) -> None:
        from ..session import with_next_item

        outcome = "passed" if session.is_collected else "failed"
        self._report({"id": COLLECTION, "outcome": outcome, "cpu_seconds": time.process_time()})
        items = session.runnable_items()
        self._report_imports(len(session.items))
        if self._job.details.get("is_reversed"):
            items.reverse()
        for position, (item, next_item) in enumerate(with_next_item(items)):
            if position < self._first:
                continue
            if self._job.details.get("is_each_alone"):
                self._run_alone(item)
            else:
                self._run_one(item, next_item, position, self._channel)
        self._report_imports(len(session.items))

    def _run_alone(self, item: Any) -> None:
        def listen(event: Event) -> None:
            if event["event"] == "test":
                self._channel.send(event)

        self._channel.allow(0, BACKSTOP_SECONDS)
        run_in_fork(partial(self._run_one, item, None, 0), listen)

    def _run_one(self, item: Any, next_item: Any, position: int, channel: Channel) -> None:
        self._channel = channel
        test = self._describe_item(item)
        channel.allow(self._job.cpu_seconds, self._job.wall_seconds, position=position, test=test)
        if self._watcher:
            self._watcher.begin()
        result = self._session.run(item, next_item)
        if result.outcome == "failed" and not self._failures and not self._watcher:
            self._failures.append({"error": "Failed", "text": self._session.unexplained_failure()[:200]})
        test["fixtures"] = list(dict.fromkeys(self._session.fixtures_used))
        self._report(
            {**test, **result._asdict(), "starts_a_process": bool(self._log and self._log.has_started_a_process)}
        )

    def _change_owner(self, owner: str) -> None:
        self._report_hits()
        self._owner = owner
        if self._log:
            self._log.begin(owner)

    def _begin_call(self) -> None:
        self._report_hits()
        self._is_in_call = True

    def _report_hits(self) -> None:
        hits = self._overrides.hits and self._overrides.hits.take()
        if hits:
            self._channel.send({"event": "hits", "owner": self._owner, "is_in_call": self._is_in_call, "slots": hits})

    def _note_failure(self, error: BaseException) -> None:
        failure = describe_failure(error, self._session.file, self._job)
        self._failures.append(
            {**failure, "variables": {}, "printed_refusal": refusal_in(error, self._session.printed())}
        )

    def _report(self, test: Event) -> None:
        self._report_hits()
        self._is_in_call = False
        seen = self._watcher.end() if self._watcher else {"failures": self._failures}
        self._channel.send({"event": "test", **test, **seen})
        self._failures = []

    def _describe_item(self, item: Any) -> Event:
        from ..session import file_of

        test: Event = {"id": item.nodeid, "file": file_of(item), "fixtures": list(getattr(item, "fixturenames", ()))}
        test["is_unittest"] = hasattr(getattr(item, "cls", None), "assertEqual")
        with suppress(AttributeError, ValueError):  # a doctest has no function
            hypothesis = getattr(item.function, "hypothesis", None)
            function = inspect.unwrap(getattr(hypothesis, "inner_test", item.function))
            code = function.__code__
            test["line"] = code.co_firstlineno if code.co_filename == test["file"] else 0
            test["definition"] = [code.co_filename, code.co_firstlineno, function.__qualname__.replace(".", "::")]
            test["arguments"] = code.co_varnames[: code.co_argcount]
        if self._watcher and hasattr(item, "callspec"):
            test["parameters"] = {name: show_value(value) for name, value in item.callspec.params.items()}
        return test

    def _report_imports(self, tests: int) -> None:
        job, loaded, session = self._job, self._overrides.loaded, self._session
        others = (name for name, path in loaded if is_installed(path) or is_standard(path))
        self._channel.send(
            {
                "event": "imports",
                "tests": tests,
                "ids": [item.nodeid for item in session.items] if job.details.get("lists_ids") else [],
                "copies": dict(self._copies()),
                "why_skipped": session.why_skipped,
                "collected": session.collected,
                "files": {path: name for name, path in loaded if job.is_own(path)},
                "libraries": [name for name in others if name in sys.modules],
                "patterns": [[text, int(flags)] for kind, text, flags in list(vars(re)["_cache"]) if kind is str],
                "shared_fixtures": {name: each._asdict() for name, each in session.shared_fixtures.items()},
            }
        )

    def _copies(self) -> Iterator[tuple[str, str]]:
        """The name and file of each module that is named as if it were the project's, and was loaded from elsewhere."""
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._job.packages]
        files = [(name, inspect.getattr_static(sys.modules.get(name), "__file__", None)) for name in names]
        for name, file in (*self._overrides.loaded, *files):
            if name.partition(".")[0] in self._job.packages and isinstance(file, str):
                path = os.path.realpath(file)
                if is_installed(path) or not path.startswith(self._job.visible + os.sep):
                    yield name, path
