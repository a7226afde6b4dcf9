"""Tell a failure of the set-up, or of the sandbox, from a failure of a test."""

import os
import shutil
from pathlib import Path

from keyvet._errors import InputError
from keyvet._guest.project.running import COLLECTION
from keyvet._read.project.interpreter import Interpreter
from keyvet._read.project.layout import Layout
from keyvet._run.project.reports import Ended, Failure, Report, TestRun

_NO_ASYNC_PLUGIN = "async def functions are not natively supported"


def check_set_up(report: Report, program: str, layout: Layout, interpreter: Interpreter) -> None:
    """`program` names what stood in for the module."""
    if report.unparsed and report.unparsed.path == str(layout.module):
        raise InputError(f"{program}:{report.unparsed.line}: it does not parse: {report.unparsed.text}")
    for test in report.tests.values():
        for failure in test.failures:
            if lacking := _lacking(failure, layout):
                raise InputError(
                    f"set-up: {lacking} in {interpreter.name}, for {_place(failure, layout)}; "
                    "install it there, or name the project's interpreter with --python"
                )
    start = report.tests.get(COLLECTION)
    if start and start.outcome is Ended.NOT_STARTED and not any(each.through_module for each in start.failures):
        raise InputError(f"set-up: pytest cannot start in {layout.root} with {interpreter.name}:\n{report.printed}")
    if start and start.has_failed and (need := need_of(start, layout)):
        raise InputError(f"set-up: the tests cannot be imported in the sandbox: {need}")
    if report.imports.copy:
        raise InputError(f"set-up: the tests import {report.imports.copy} in place of {layout.module}")


def check_module_was_tested(report: Report, layout: Layout, has_loose_cases: bool) -> None:
    if not report.is_collected or any(test.was_stopped for test in report.tests.values()):
        return
    tests = [test for test in report.tests.values() if test.id != COLLECTION]
    if not has_loose_cases and all(test.outcome is Ended.SKIPPED for test in tests):
        raise InputError(f"{layout.tests}: {'every test is skipped' if tests else 'pytest finds no test to run in it'}")
    if not report.imports.has_module and not any(test.has_failed for test in tests):
        raise InputError(
            f"set-up: the tests never import {layout.module}; name the module that they test with --reference"
        )


def need_of(test: TestRun, layout: Layout) -> str | None:
    """What a test failed for want of, that it would have had outside the sandbox."""
    for failure in test.failures:
        if failure.refused:
            return f"the sandbox refused it: {failure.refused}"
        if failure.missing_variable and failure.missing_variable in os.environ:
            return f"the sandbox has no variable {failure.missing_variable}"
        if (file := failure.missing_file) and not (layout.root / file).is_relative_to(layout.visible):
            if os.path.exists(file):
                return f"the sandbox cannot see {file}"
        elif file and not (layout.root / file).exists() and shutil.which(file):
            return f"the sandbox cannot run {file}"
    return None


def _lacking(failure: Failure, layout: Layout) -> str | None:
    if failure.missing_fixture is not None:
        return f"no plugin or conftest.py gives the fixture {failure.missing_fixture!r}"
    if _NO_ASYNC_PLUGIN in failure.text:
        return "no plugin runs async tests"
    if (name := failure.missing_module) is None:
        return None
    is_asked_by_a_test = failure.raised_at is not None and failure.raised_at[0] == str(layout.tests)
    # A test may have made up a part of the project itself.
    return None if is_asked_by_a_test and name.partition(".")[0] in layout.packages else f"there is no module {name!r}"


def _place(failure: Failure, layout: Layout) -> str:
    file, line = failure.raised_at or (str(layout.tests), failure.line)
    return (
        f"{os.path.relpath(file)}:{line}"
        if Path(file).is_relative_to(layout.visible)
        else os.path.relpath(layout.tests)
    )
