"""Tell a failure of the set-up, or of the sandbox, from a failure of a test."""

import os
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._project.guest.places import is_installed
from keyvet._project.guest.running import COLLECTION
from keyvet._project.interpreter import Interpreter
from keyvet._project.layout import Layout
from keyvet._project.reports import Ended, Failure, Report, TestRun

_NO_ASYNC_PLUGIN = "async def functions are not natively supported"
_NO_LOCALE = "unsupported locale setting"


def check_set_up(report: Report, program: str, layout: Layout, interpreter: Interpreter) -> None:
    """`program` names what stood in for the module."""
    if report.unparsed and report.unparsed.path == str(layout.module):
        raise InputError(f"{program}:{report.unparsed.line}: it does not parse: {report.unparsed.text}")
    if report.imports.copy:
        raise InputError(f"set-up: the tests import {report.imports.copy} in place of {layout.module}")
    for test in report.tests.values():
        for failure in test.failures:
            if lacking := _lacking(failure, layout):
                is_own = (failure.missing_module or "").partition(".")[0] in layout.packages
                advice = "mend the import, or install the project if a build makes it" if is_own else "install it there"
                raise InputError(
                    f"set-up: {lacking} in {interpreter.name}, for {_place(failure, layout)}; "
                    f"{advice}, or name the project's interpreter with --python"
                )
    if (start := report.tests.get(COLLECTION)) is None or not start.has_failed:
        return
    if need := need_of(start, layout):
        raise InputError(f"set-up: the tests cannot be imported in the sandbox: {need}")
    causes = [f"{_place(each, layout)}: {each.error}: {each.text}" for each in start.failures]
    is_the_modules = any(each.through_module or each.missing_from == str(layout.module) for each in start.failures)
    if start.outcome is Ended.NOT_STARTED and not is_the_modules:
        said = next(iter(causes), report.printed)
        raise InputError(f"set-up: pytest cannot start in {layout.folder} with {interpreter.name}:\n{said}")
    if not report.imports.has_module and any(each.importing for each in start.failures):
        raise InputError(f"set-up: an import fails before {program} is reached, with {interpreter.name}:\n{causes[0]}")


def check_module_was_tested(report: Report, layout: Layout, has_loose_cases: bool) -> None:
    if not report.is_collected or any(test.was_stopped for test in report.tests.values()) or is_all_skipped(report):
        return
    tests = [test for test in report.tests.values() if test.id != COLLECTION]
    if not has_loose_cases and not tests:
        why = f" ({report.imports.why_skipped})" if report.imports.why_skipped else ""
        raise InputError(f"{layout.tests}: pytest finds no test to run in it{why}")
    if not report.imports.has_module and not any(test.has_failed for test in tests):
        raise InputError(
            f"set-up: the tests never import {layout.module}; name the module that they test with --reference"
        )


def is_all_skipped(report: Report) -> bool:
    return {test.outcome for test in report.tests.values() if test.id != COLLECTION} == {Ended.SKIPPED}


def need_of(test: TestRun, layout: Layout) -> str | None:
    """What a test failed for want of, that it would have had outside the sandbox."""
    for failure in test.failures:
        if failure.refused:
            return f"the sandbox refused it: {failure.refused}"
        if failure.text == _NO_LOCALE and not failure.through_module:
            return "it sets a locale that is not installed"
        file = failure.missing_file
        if file and os.path.exists(layout.folder / file) and not (layout.folder / file).is_relative_to(layout.visible):
            return f"the sandbox cannot see {file}"
    return test.want


def _lacking(failure: Failure, layout: Layout) -> str | None:
    if failure.missing_fixture is not None:
        return f"no plugin or conftest.py gives the fixture {failure.missing_fixture!r}"
    if _NO_ASYNC_PLUGIN in failure.text:
        return "no plugin runs async tests"
    if failure.missing_distribution:
        return f"there is no distribution {failure.missing_distribution!r}"
    if failure.missing_name and is_installed(failure.missing_from or ""):
        return f"there is no {failure.missing_name!r}"
    if (name := failure.missing_module) is None:
        return None
    is_asked_by_a_test = not (failure.through_module or failure.importing)
    # A test may have made up a part of the project itself.
    return None if is_asked_by_a_test and name.partition(".")[0] in layout.packages else f"there is no module {name!r}"


def _place(failure: Failure, layout: Layout) -> str:
    file, line = failure.raised_at or (str(layout.tests), failure.line)
    if failure.error == "SyntaxError" or not Path(file).is_relative_to(layout.visible) or is_installed(file):
        return os.path.relpath(failure.importing or layout.tests)
    return f"{os.path.relpath(file)}:{line}"
