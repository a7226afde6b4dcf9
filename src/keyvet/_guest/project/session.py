"""Let pytest configure itself and collect as usual, and then take over the running of its tests."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from typing import Any, Callable, Generator, NamedTuple

import pytest

from .forks import Channel, finish
from .job import Job

Hook = Generator[None, Any, None]
# Options of pytest and its common plugins that would move the tests to other processes, reorder them, or wait.
_OPTIONS: dict[str, object] = {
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
_SEEDS = ("hypothesis_seed", "randomly_seed")
_PYTEST_WRAPPER = pytest.hookimpl(hookwrapper=True, tryfirst=True)


class Ran(NamedTuple):
    outcome: str
    cpu_seconds: float
    wall_seconds: float


class Session:
    """A plugin. `act` is called once the tests are collected. `on_error` hears of each exception that fails one."""

    def __init__(self, job: Job, channel: Channel, act: Callable[[Session], object]) -> None:
        self.items: list[Any] = []
        self.is_collected = True
        self.on_error: Callable[[BaseException], object] = lambda error: None
        self.in_shared_fixture = 0
        self.limits = job.limits_to_collect
        self._job = job
        self._channel = channel
        self._act = act
        self._reports: list[Any] = []

    def start(self) -> None:
        """Returns only if pytest could not be set up, when what it printed says why."""
        self._channel.allow(*self.limits)
        cache = os.path.join(tempfile.gettempdir(), "cache")
        arguments = [self._job.tests, "--assert=plain", "--quiet", f"--override-ini=cache_dir={cache}"]
        sys.argv = ["pytest", self._job.tests]
        pytest.main(arguments, plugins=[self])

    def run(self, item: Any, following: Any) -> Ran:
        self._reports = []
        cpu, wall = time.process_time(), time.monotonic()
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        except BaseException:  # the test has ended the whole run, as `pytest.exit` does
            os._exit(1)
        outcome = "passed"
        if any(report.failed for report in self._reports):
            outcome = "failed"
        elif any(report.skipped or hasattr(report, "wasxfail") for report in self._reports if _is_whole(report)):
            outcome = "skipped"
        return Ran(outcome, time.process_time() - cpu, time.monotonic() - wall)

    def unexplained_failure(self) -> str:
        """A strict `xfail` that passes has no exception."""
        return next((str(report.longrepr) for report in self._reports if report.failed), "")

    @_PYTEST_WRAPPER
    def pytest_load_initial_conftests(self, early_config: Any) -> Hook:
        early_config.known_args_namespace.cov_source = []  # coverage would fight for the trace function
        outcome = yield
        if outcome.excinfo:
            self.on_error(outcome.excinfo[1])

    @_PYTEST_WRAPPER
    def pytest_cmdline_main(self, config: Any) -> Hook:
        options = vars(config.option)
        options.update({name: value for name, value in _OPTIONS.items() if name in options})
        options.update({name: self._job.seed for name in _SEEDS if options.get(name, 0) in (None, "default")})
        if config.pluginmanager.hasplugin("rerunfailures"):  # beside xdist it opens a socket, whatever the options
            config.pluginmanager.set_blocked("xdist")
        yield

    @_PYTEST_WRAPPER
    def pytest_fixture_setup(self, fixturedef: Any) -> Hook:
        is_shared = fixturedef.scope != "function"
        self.in_shared_fixture += is_shared
        yield
        self.in_shared_fixture -= is_shared

    def pytest_collectreport(self, report: Any) -> None:
        self.is_collected &= not report.failed

    def pytest_exception_interact(self, call: Any) -> None:
        self.on_error(call.excinfo.value)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        self.items = list(session.items)
        self._act(self)
        finish(self._channel)


def in_turn(items: list[Any]) -> list[tuple[Any, Any]]:
    """Each with the next, which tells pytest what to tear down."""
    return list(zip(items, [*items[1:], None]))


def _is_whole(report: Any) -> bool:
    return not hasattr(report, "context")  # which a subtest's has
