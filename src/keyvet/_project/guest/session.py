"""A pytest plugin that lets pytest configure itself and collect as usual, and then takes over the running of tests."""

from __future__ import annotations

import gc
import os
import sys
import tempfile
from contextlib import suppress
from functools import lru_cache
from time import monotonic, process_time
from typing import Any, Callable, Generator, Iterable, NamedTuple

import pytest

from .forks import Channel, finish
from .job import COLLECTION, Job, function_of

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
_PYTEST_WRAPPER = pytest.hookimpl(hookwrapper=True, tryfirst=True)
_real_path = lru_cache(None)(os.path.realpath)


class TestResult(NamedTuple):
    """How one test ended, and how long it took."""

    outcome: str
    cpu_seconds: float
    wall_seconds: float


class SharedFixture(NamedTuple):
    """A fixture that several tests use. It `lasts` if it is set up once for the whole session."""

    cpu_seconds: float
    lasts: bool
    first_test: str


class PytestSession:
    """One run of pytest, which calls `act` once the tests are collected and then ends the process.

    `on_error` is called with each exception that fails a test or the collection, and `file` is then the file of tests
    at fault. `on_owner_change` is called with the id of each test, or the name of each shared fixture, as it starts to
    run, `on_call` once a test's fixtures are set up, and `on_call_end` before they are torn down. Only the `files` are
    collected, unless that is None.
    """

    def __init__(self, job: Job, channel: Channel, act: Callable[[PytestSession], object]) -> None:
        self.items: list[Any] = []
        self.files = None if job.files is None else set(job.files)
        self.file = ""
        self.is_collected = True
        self.on_error: Callable[[BaseException], object] = lambda error: None
        self.on_owner_change: Callable[[str], object] = lambda owner: None
        self.on_call: Callable[[], object] = lambda: None
        self.on_call_end: Callable[[], object] = lambda: None
        self.why_skipped = ""
        # The files that were collected, or that failed to be.
        self.collected: list[str] = []
        self.shared_fixtures: dict[str, SharedFixture] = {}
        self.fixtures_used: list[str] = []
        self.limits = job.collection_limits
        self._owner = self._test = COLLECTION
        self._job = job
        # pytest would take brackets in a folder's name for parameters.
        self._paths = [os.path.join(os.curdir, os.path.relpath(path, job.folder)) for path in job.paths]
        self._channel = channel
        self._act = act
        self._reports: list[Any] = []
        self._broken: list[str] = []
        self._by_id: dict[str, list[Any]] = {}
        self._by_function: dict[str, list[Any]] = {}

    def start(self) -> None:
        """Start pytest. This returns only if pytest could not be set up, and then what it printed says why."""
        self._channel.allow(*self.limits)
        arguments = [*self._job.arguments, *self._paths]
        sys.argv = ["pytest", *arguments]
        if not self._job.details.get("rewrites_assertions"):
            arguments.append("--assert=plain")
            gc.disable()  # starting makes many objects and little garbage, so the collector would only cost time
        try:
            pytest.main([*arguments, "--quiet"], plugins=[self])
        except (Exception, SystemExit) as error:
            self.on_error(error)

    def items_for(self, tests: Iterable[str]) -> list[tuple[str, Any]]:
        """Each id with its item. An id can change between runs, so an unknown one stands for all of its function."""
        found: dict[Any, str] = {}
        for test in tests:
            for item in self._by_id.get(test) or self._by_function.get(function_of(test), []):
                found.setdefault(item, test)
        return [(test, item) for item, test in found.items()]

    def has_errors_in(self, files: Iterable[str]) -> bool:
        """Whether one of the files, or a folder that holds one, could not be collected."""
        return any(f"{file}/".startswith(f"{broken}/") for broken in self._broken for file in files)

    def set_up_early(self, fixture: str, test: str) -> None:
        """Set up a fixture of the whole session, as the test would, so that forks find it ready."""
        for _, item in self.items_for([test])[:1]:
            item.session._setupstate.setup(item.session)
            item._request.getfixturevalue(fixture)

    def warm_up(self) -> None:
        """Do once what pytest would do again in every fork."""
        for item in self.items:
            _ = item.location

    def run(self, item: Any, next_item: Any) -> TestResult:
        self._reports = []
        self._test = item.nodeid
        self.file = file_of(item)
        self.fixtures_used = list(getattr(item, "fixturenames", ()))
        self._set_owner(item.nodeid)
        _skip_tracebacks(item)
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
        """The collected tests that the job asks for, in order, without those that are known not to end."""
        items = self.items
        if self._job.tests is not None:
            wanted = {item for _, item in self.items_for(self._job.tests)}
            items = [item for item in items if item in wanted]
        endless = set(self._job.endless)
        return [item for item in items if item.nodeid not in endless]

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
        if self._paths:
            config.args = self._paths  # `addopts` may name more
        options = vars(config.option)
        options.update({name: value for name, value in _FORCED_OPTIONS.items() if name in options})
        if options.get("randomly_seed", 0) in (None, "default"):
            options["randomly_seed"] = self._job.seed
        if config.pluginmanager.hasplugin("rerunfailures"):  # beside xdist it opens a socket, whatever the options
            config.pluginmanager.set_blocked("xdist")
        yield

    @_PYTEST_WRAPPER
    def pytest_fixture_setup(self, fixturedef: Any) -> Hook:
        if fixturedef.scope == "function":
            yield
            return
        name, owner, start = fixturedef.argname, self._owner, process_time()
        self._set_owner(name)
        yield
        self._set_owner(owner)
        lasts = fixturedef.scope == "session" and not fixturedef.params
        earlier = self.shared_fixtures.get(name, SharedFixture(0.0, lasts, self._test))
        seconds = max(earlier.cpu_seconds, process_time() - start)
        self.shared_fixtures[name] = SharedFixture(seconds, lasts and earlier.lasts, earlier.first_test)

    @_PYTEST_WRAPPER
    def pytest_runtest_call(self, item: Any) -> Hook:
        _seed_hypothesis(self._job.seed)
        self.on_call()
        yield
        self.on_call_end()
        # A fixture can also be asked for as the test runs.
        self.fixtures_used += getattr(getattr(item, "_request", None), "_fixture_defs", ())

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        if not isinstance(collector, pytest.File) or isinstance(collector, pytest.Package):
            return None
        file = file_of(collector)
        if self.files is not None and file not in self.files:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        self.file = file
        _skip_tracebacks(collector)
        if type(collector).__name__ != "DoctestModule":  # which is source
            self.collected.append(file)
        return None

    def pytest_collectreport(self, report: Any) -> None:
        self.is_collected &= not report.failed
        if report.skipped:
            self.why_skipped = str(report.longrepr[-1])

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.on_error(excinfo.value)

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        self.file = file_of(node)
        if self._test == COLLECTION:
            self._broken.append(self.file)
        self.on_error(call.excinfo.value)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        self.items = list(session.items)
        for item in self.items:
            self._by_id.setdefault(item.nodeid, []).append(item)
            self._by_function.setdefault(function_of(item.nodeid), []).append(item)
        plugins = session.config.pluginmanager
        for reporter in filter(None, map(plugins.get_plugin, _REPORTERS)):
            for name in _REPORTING:
                with suppress(ValueError, AttributeError):
                    getattr(plugins.hook, name)._remove_plugin(reporter)
        if not self._job.details.get("rewrites_assertions"):
            gc.freeze()
            gc.enable()
        self._act(self)
        finish(self._channel)


def with_next_item(items: list[Any], last: Any = None) -> list[tuple[Any, Any]]:
    """Pair each test with the one after it, which tells pytest what to tear down."""
    return list(zip(items, [*items[1:], last]))


def file_of(node: Any) -> str:
    return str(_real_path(str(node.path)))


def _seed_hypothesis(seed: int) -> None:
    """Do as `--hypothesis-seed` does. That option ignores 0, and imports Hypothesis even if no test uses it."""
    core: Any = sys.modules.get("hypothesis.core")
    if getattr(core, "global_force_seed", 0) is None:
        core.global_force_seed = seed


def _skip_tracebacks(node: Any) -> None:
    """pytest parses the source of every frame to describe a failure, which takes many times as long as most tests."""
    node.repr_failure = node._repr_failure_py = lambda excinfo, style=None: excinfo.typename


def _is_of_whole_test(report: Any) -> bool:
    return not hasattr(report, "context")  # which a subtest's has
