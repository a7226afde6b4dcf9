"""A pytest plugin that lets pytest configure itself and collect as usual, and then takes over the running of tests."""

from __future__ import annotations

import os
import sys
import tempfile
from contextlib import suppress
from time import monotonic, process_time
from typing import Any, Callable, Generator, NamedTuple

import pytest

from .forks import Channel, finish
from .job import Job

Hook = Generator[None, Any, None]
# Options of pytest and its common plugins that would move the tests to other processes, reorder them, or wait.
_FORCED_OPTIONS: dict[str, object] = {
    "numprocesses": None,
    "dist": "no",
    "tx": [],
    "looponfail": False,
    "forked": False,
    "usepdb": False,
    "trace": False,
    "collectonly": False,
    "setuponly": False,
    "setupplan": False,
    "maxfail": 0,
    "randomly_reorganise": False,
    "random_order_enabled": False,
    "reruns": 0,
    "timeout": 0,
    "benchmark_disable": True,
    "tbstyle": "no",
    "showlocals": False,
    "fulltrace": False,
    "log_file": os.devnull,
    **dict.fromkeys(("xmlpath", "htmlpath", "basetemp", "report_log")),
}
# What these plugins make of each test is never read, and takes a tenth of a quick one's time.
_REPORTERS = ("terminalreporter", "lfplugin", "logging-plugin")
_REPORTING = ("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish")
MAX_PRINTED = 10_000
_SEED_OPTIONS = ("hypothesis_seed", "randomly_seed")
_PYTEST_WRAPPER = pytest.hookimpl(hookwrapper=True, tryfirst=True)


class TestResult(NamedTuple):
    """How one test ended, and how long it took."""

    outcome: str
    cpu_seconds: float
    wall_seconds: float


class PytestSession:
    """One run of pytest, which calls `act` once the tests are collected and then ends the process.

    `on_error` is called with each exception that fails a test or the collection. `on_owner_change` is called with the
    id of each test, or the name of each shared fixture, as it starts to run.
    """

    def __init__(self, job: Job, channel: Channel, act: Callable[[PytestSession], object]) -> None:
        self.items: list[Any] = []
        self.is_collected = True
        self.on_error: Callable[[BaseException], object] = lambda error: None
        self.on_owner_change: Callable[[str], object] = lambda owner: None
        self.why_skipped = ""
        self._owner = ""
        self.in_shared_fixture = 0
        self.limits = job.collection_limits
        self._job = job
        # pytest would take brackets in a folder's name for parameters.
        self._file = os.path.join(os.curdir, os.path.relpath(job.tests, job.folder))
        self._channel = channel
        self._act = act
        self._reports: list[Any] = []

    def start(self) -> None:
        """Start pytest. This returns only if pytest could not be set up, and then what it printed says why."""
        self._channel.allow(*self.limits)
        sys.argv = ["pytest", self._file]
        try:
            pytest.main([self._file, "--assert=plain", "--quiet"], plugins=[self])
        except (Exception, SystemExit) as error:
            self.on_error(error)

    def warm_up(self) -> None:
        """Do once what pytest would do again in every fork."""
        for item in self.items:
            _ = item.location

    def run(self, item: Any, next_item: Any) -> TestResult:
        self._reports = []
        self._set_owner(item.nodeid)
        cpu, wall = process_time(), monotonic()
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=next_item)
        except BaseException:  # the test has ended the whole run, as `pytest.exit` does
            os._exit(1)
        outcome = "passed"
        if any(report.failed for report in self._reports):
            outcome = "failed"
        elif any(
            report.skipped or hasattr(report, "wasxfail") for report in self._reports if _is_of_whole_test(report)
        ):
            outcome = "skipped"
        return TestResult(outcome, process_time() - cpu, monotonic() - wall)

    def unexplained_failure(self) -> str:
        """pytest's words for a failure that had no exception, such as a strict `xfail` that passed."""
        return next((str(report.longrepr) for report in self._reports if report.failed), "")

    def runnable_items(self) -> list[Any]:
        """The collected tests, without those that are known not to end."""
        return [item for item in self.items if item.nodeid not in self._job.endless]

    def printed(self) -> str:
        """The end of what the test has written to standard error."""
        return "".join(report.capstderr[-MAX_PRINTED:] for report in self._reports[-1:])

    def _set_owner(self, owner: str) -> None:
        self._owner = owner
        self.on_owner_change(owner)

    @_PYTEST_WRAPPER
    def pytest_load_initial_conftests(self, early_config: Any) -> Hook:
        early_config.known_args_namespace.cov_source = []  # coverage would fight for the trace function
        # As an option, this would be an unknown key to a project that turns the cache off.
        early_config._inicache["cache_dir"] = os.path.join(tempfile.gettempdir(), "cache")
        outcome = yield
        if outcome.excinfo:
            self.on_error(outcome.excinfo[1])

    @_PYTEST_WRAPPER
    def pytest_cmdline_main(self, config: Any) -> Hook:
        config.args = [self._file]  # `addopts` may name more
        options = vars(config.option)
        options.update({name: value for name, value in _FORCED_OPTIONS.items() if name in options})
        options.update({name: self._job.seed for name in _SEED_OPTIONS if options.get(name, 0) in (None, "default")})
        if config.pluginmanager.hasplugin("rerunfailures"):  # beside xdist it opens a socket, whatever the options
            config.pluginmanager.set_blocked("xdist")
        yield

    @_PYTEST_WRAPPER
    def pytest_fixture_setup(self, fixturedef: Any) -> Hook:
        is_shared = fixturedef.scope != "function"
        self.in_shared_fixture += is_shared
        owner = self._owner
        if is_shared:
            self._set_owner(fixturedef.argname)
        yield
        if is_shared:
            self._set_owner(owner)
        self.in_shared_fixture -= is_shared

    def pytest_collectreport(self, report: Any) -> None:
        self.is_collected &= not report.failed
        if report.skipped:
            self.why_skipped = str(report.longrepr[-1])

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.on_error(excinfo.value)

    def pytest_exception_interact(self, call: Any) -> None:
        self.on_error(call.excinfo.value)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        self.items = list(session.items)
        plugins = session.config.pluginmanager
        for reporter in filter(None, map(plugins.get_plugin, _REPORTERS)):
            for name in _REPORTING:
                with suppress(ValueError, AttributeError):
                    getattr(plugins.hook, name)._remove_plugin(reporter)
        self._act(self)
        finish(self._channel)


def with_next_item(items: list[Any]) -> list[tuple[Any, Any]]:
    """Pair each test with the one after it, which tells pytest what to tear down."""
    return list(zip(items, [*items[1:], None]))


def _is_of_whole_test(report: Any) -> bool:
    return not hasattr(report, "context")  # which a subtest's has
