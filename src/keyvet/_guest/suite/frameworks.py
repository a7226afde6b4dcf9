"""Run a loaded suite's tests with the real pytest or unittest, and say how they ended."""

import io
import os
import sys
from collections.abc import Container, Generator, Iterable, Iterator
from functools import cache
from importlib import import_module
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR, iscoroutinefunction, signature, unwrap
from types import FunctionType, ModuleType
from typing import Any

from keyvet._guest.suite import recorder
from keyvet._guest.suite.program_access import ProgramAccess
from keyvet._guest.suite.recorder import OpenStep, Recorder
from keyvet._guest.values import errors

TEST_FILE = "test_suite.py"
_FILE_OPTIONS = ("--noconftest", "-c", os.devnull, "--rootdir=.", "--confcutdir=.", TEST_FILE)
PYTEST_OPTIONS = (
    *("-q", "--tb=no", "--assert=plain", "--capture=sys", "--basetemp=pytest"),
    *("-p", "no:cacheprovider", "-p", "no:faulthandler", *_FILE_OPTIONS),
)
# With pytest's essential plugins, these decide how a test ends. The rest report, or give fixtures.
_DECIDING_PLUGINS = ("python", "unittest", "skipping", "warnings")
NO_TESTS_COLLECTED = 5
# How the names start, in lower case, that pytest looks for in a module besides those of tests.
_SPECIAL_NAMES = ("setup", "teardown", "pytest_", "pytestmark", "__test__")
_NOT_PLAIN = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR


def import_frameworks() -> None:
    """Load unittest and pytest in a fork server. pytest would otherwise import its own plugins in every child."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    plugins = [f"_pytest.{name}" for name in import_module("_pytest.config").default_plugins]
    for name in ("unittest", "pdb", "pytest", *plugins):
        import_module(name)


class TestTracker:
    """Follows the tests as a framework runs them, and works out how the suite ended.

    Each test is reported as the step that defines it, so that its fixtures' calls and faults are recorded.
    """

    def __init__(self, steps: Recorder, program: ProgramAccess, job: dict[str, Any]) -> None:
        self.steps = steps
        self.keep_going = job["keep_going"]
        self.may_skip_pytest = job["may_skip_pytest"]
        self.is_contained = job["is_contained"]
        # The ids of the tests that the suite has run with a runner of its own.
        self.run_by_suite: set[str] = set()
        self._program = program
        self._numbers = job["tests"]
        self._step: OpenStep | None = None
        self._calls_before = 0
        self._claims_before = 0
        self._error: BaseException | None = None
        self._first_error: BaseException | None = None
        self._has_passed = False

    def loaded(self) -> None:
        """Note that the suite's file has run. Assertions at its top level count as a test."""
        self._has_passed |= self.steps.claims_made > 0
        self._reset_counts()

    def start(self, function: Any, row: int | None = None) -> None:
        self._reset_counts()
        self._error = None
        self._step = None
        self.steps.row = row
        name = getattr(unwrap(function), "__qualname__", "").replace("<locals>.", "")
        if name in self._numbers:
            self._step = self.steps.step(self._numbers[name])
            self.steps.enter(self._step)

    def passed(self) -> None:
        self._has_passed = True

    def failed(self, error: BaseException) -> None:
        self._error = self._error or error
        if not (self.keep_going and self._step):
            self._first_error = self._first_error or error

    def skipped(self) -> None:
        """Note a skip. It fails the test if the program may have brought it about."""
        if self._program.calls > self._calls_before and not self.steps.is_own_skip:
            self.failed(AssertionError(recorder.PROGRAMS_SKIP))
        self._has_passed |= self.steps.claims_made > self._claims_before

    def failed_outside(self, function: Any, error: BaseException) -> None:
        """Report a test that could not be collected, or whose class could not be set up or torn down."""
        self.start(function)
        self.failed(error)
        self.finish()

    def finish(self) -> None:
        if self._step:
            self.steps.leave(self._step, self._error, is_test=True)
        self._step = None
        self._reset_counts()

    def _reset_counts(self) -> None:
        self._calls_before = self._program.calls
        self._claims_before = self.steps.claims_made
        self.steps.is_own_skip = False

    def ending(self) -> list[str]:
        """The suite's ending, and a summary of the error that ended it, if one did."""
        if self._first_error:
            return [recorder.ending_of(self._first_error), recorder.summary_of(self._first_error)]
        if self._has_passed or self.keep_going:
            return ["passed", ""]
        return ["skipped", "no test ran"]


def take_over_runners(tracker: TestTracker) -> None:
    """Have a suite's own `TextTestRunner` report to the tracker.

    It would otherwise only print its failures, and it may hold tests that nothing else can find.
    """
    import unittest

    def run(_runner: object, tests: Any) -> object:
        tracker.run_by_suite.update(test.id() for test in _each_test(tests))
        return _run_tests(tests, tracker)

    setattr(unittest.TextTestRunner, "run", run)  # noqa: B010


def run_unittest(module: ModuleType, tracker: TestTracker) -> None:
    """Run the module's tests that the suite has not run itself."""
    import unittest

    found = _each_test(unittest.TestLoader().loadTestsFromModule(module))
    _run_tests(unittest.TestSuite(test for test in found if test.id() not in tracker.run_by_suite), tracker)


def _each_test(tests: Any) -> Iterator[Any]:
    if isinstance(tests, Iterable):
        for inner in tests:
            yield from _each_test(inner)
    else:
        yield tests


def _method_of(test: Any) -> object:
    return getattr(test, test.id().rpartition(".")[2], None)


def _run_tests(tests: Any, tracker: TestTracker) -> object:
    import unittest

    every_test = list(_each_test(tests))

    class TrackedResult(unittest.TestResult):
        """Passes unittest's events on to the tracker."""

        def startTest(self, test: unittest.TestCase) -> None:
            self.testsRun += 1
            tracker.start(_method_of(test))

        def stopTest(self, test: unittest.TestCase) -> None:
            tracker.finish()

        def addSuccess(self, test: unittest.TestCase) -> None:
            tracker.passed()

        def addSkip(self, test: unittest.TestCase, reason: str) -> None:
            tracker.skipped()

        def addError(self, test: unittest.TestCase, err: Any) -> None:
            # unittest names the fault of a whole class as "setUpClass (module.Class)" or "tearDownClass (...)".
            of_class = [each for each in every_test if test.id().endswith(f"Class ({each.id().rpartition('.')[0]})")]
            for each in of_class:
                tracker.failed_outside(_method_of(each), err[1])
            if not of_class:
                tracker.failed(err[1])
            self.shouldStop = not tracker.keep_going

        addFailure = addError

        def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
            if err:
                self.addError(test, err)

        def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
            tracker.failed(AssertionError(recorder.UNEXPECTED_PASS))

    result = TrackedResult()
    result.failfast = not tracker.keep_going
    tests(result)
    return result


def run_pytest(module: ModuleType, tracker: TestTracker) -> None:
    """Run a module's tests as pytest would. Starting it takes longer than most suites, so plain ones go without."""
    with open(TEST_FILE, "w"):
        pass
    tests = _plain_tests(module, tracker.steps.imported) if tracker.may_skip_pytest else None
    if tests is None:
        _run_real_pytest(module, tracker)
    else:
        _run_plain_tests(tests, tracker)


def _plain_tests(module: ModuleType, imported: Container[str]) -> list[FunctionType] | None:
    """The module's tests in order, if pytest would do no more than call each with no argument. Otherwise None."""
    import unittest

    tests = []
    for name, value in vars(module).items():
        kind = type(value)  # `isinstance` would ask the program about one of its objects
        if name.lower().startswith(_SPECIAL_NAMES) or kind.__module__.startswith("_pytest"):
            return None
        if name in imported:
            continue
        if issubclass(kind, type) and (name.startswith("Test") or issubclass(value, unittest.TestCase)):
            return None
        if kind is FunctionType and vars(value):  # as marks and fixtures are
            return None
        if name.startswith("test") and callable(value):
            if kind is not FunctionType or value.__code__.co_flags & _NOT_PLAIN or signature(value).parameters:
                return None
            tests.append(value)
    return tests


def _run_plain_tests(tests: list[FunctionType], tracker: TestTracker) -> None:
    _allow_printing_any_text()
    for test in tests:
        tracker.start(test)
        try:
            test()
        except BaseException as error:
            if recorder.is_skip(error):
                tracker.skipped()
            else:
                tracker.failed(error)
                if not tracker.keep_going:
                    break
        else:
            tracker.passed()
        finally:
            tracker.finish()


def _run_real_pytest(module: ModuleType, tracker: TestTracker) -> None:
    """Run pytest on an empty file, with a plugin that gives it the loaded module in that file's place."""
    import pytest

    class LoadedModule(pytest.Module):
        """A collector for the module that is loaded already. It leaves out what the suite took from the program."""

        def _getobj(self) -> ModuleType:
            return module

        def istestfunction(self, obj: object, name: str) -> bool:
            return name not in tracker.steps.imported and super().istestfunction(obj, name)

        def istestclass(self, obj: object, name: str) -> bool:
            return name not in tracker.steps.imported and super().istestclass(obj, name)

    class TrackerPlugin:
        """Passes pytest's events on to the tracker."""

        def pytest_pycollect_makemodule(self, module_path: Any, parent: Any) -> pytest.Module:
            return LoadedModule.from_parent(parent, path=module_path)

        @pytest.hookimpl(wrapper=True)
        def pytest_pycollect_makeitem(self, obj: object) -> Generator[None, object, object]:
            try:
                return (yield)
            except (Exception, pytest.fail.Exception) as error:  # pytest itself would then run no test of the file
                tracker.failed_outside(obj, _uncollected(error))
                return []

        def pytest_exception_interact(self, node: object, call: Any) -> None:
            if isinstance(node, pytest.Collector):
                tracker.failed(_uncollected(call.excinfo.value))

        def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
            items[:] = [item for item in items if None not in _rows_of(item)]

        def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> None:
            _allow_printing_any_text()
            test = pyfuncitem.obj
            if iscoroutinefunction(test):  # what pytest-asyncio would do
                pyfuncitem.obj = lambda **given: import_module("asyncio").run(test(**given))

        pytest_pyfunc_call = pytest.hookimpl(tryfirst=True)(pytest_pyfunc_call)

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
            tracker.start(getattr(item, "function", None), next(_rows_of(item), None))
            try:
                return (yield)
            finally:
                tracker.finish()

        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Generator[None, Any, object]:
            report = yield
            if report.failed and call.excinfo:
                tracker.failed(call.excinfo.value)
            elif report.failed:
                tracker.failed(AssertionError(recorder.UNEXPECTED_PASS))
            elif report.skipped and not (hasattr(report, "wasxfail") and _expects_failure(item, call)):
                tracker.skipped()
            elif report.passed and report.when == "call" and not hasattr(report, "wasxfail"):
                tracker.passed()
            return report

    sys.dont_write_bytecode = True
    max_failures = 0 if tracker.keep_going else 1
    if tracker.is_contained:
        status = _run_session(_kept_config(), TrackerPlugin(), max_failures)
    else:
        status = pytest.main([*PYTEST_OPTIONS, f"--maxfail={max_failures}"], [TrackerPlugin()])
    if status not in (0, NO_TESTS_COLLECTED) and not (tracker.keep_going and status == pytest.ExitCode.TESTS_FAILED):
        tracker.failed(RuntimeError(f"pytest ended with status {int(status)}"))


def _allow_printing_any_text() -> None:
    """Let a test print half of a surrogate pair, as pytest's usual capture does, however the test is run here."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.closed:
            stream.reconfigure(errors="replace")


@cache
def _kept_config() -> Any:
    """A configuration of pytest for all the contained suites of this process. Making one takes longer than most suites.

    It has only the plugins that such a suite could notice, and those leave nothing behind between sessions.
    """
    import pytest

    class Keeper:
        """Takes the configuration, and ends pytest before it starts a session."""

        config: pytest.Config

        @pytest.hookimpl(tryfirst=True)
        def pytest_cmdline_main(self, config: pytest.Config) -> int:
            self.config = config
            return 0

    known = import_module("_pytest.config")
    unused = set(known.default_plugins).difference(known.essential_plugins, _DECIDING_PLUGINS)
    keeper = Keeper()
    pytest.main([*(f"-pno:{name}" for name in unused), *_FILE_OPTIONS], [keeper])
    keeper.config.pluginmanager.unregister(keeper)
    keeper.config.option.tbstyle = "no"
    return keeper.config


def _run_session(config: Any, plugin: object, max_failures: int) -> int:
    """Run a new session of pytest under a configuration that is used again, and give its exit status."""
    plugins = config.pluginmanager
    lasting = plugins.get_plugins()
    plugins.register(plugin)
    config.option.maxfail = max_failures
    # A session searches every plugin that was ever registered for fixtures, and a contained suite has only its own.
    config.hook.pytest_plugin_registered._call_history.clear()
    try:
        return int(config.hook.pytest_cmdline_main(config=config))
    finally:
        for added in plugins.get_plugins() - lasting:
            plugins.unregister(added)


def _uncollected(error: BaseException) -> RuntimeError:
    return RuntimeError(f"pytest cannot collect it: {errors.text_of(error)}")


def _rows_of(item: Any) -> Iterator[int | None]:
    """The numbers that an item's row marks carry. None marks a row that is left out."""
    return (mark.args[0] for mark in item.iter_markers(recorder.ROW_MARK))


def _expects_failure(item: Any, call: Any) -> bool:
    """Whether a mark expects the failure, and not a call to `pytest.xfail` that the program brought about."""
    return bool(item.get_closest_marker("xfail")) or call.excinfo is None or call.excinfo.typename != "XFailed"


RUNNERS = {"pytest": run_pytest, "unittest": run_unittest}
