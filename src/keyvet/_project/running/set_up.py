"""Tell a failure of the set-up, or of the sandbox, from a failure of a test."""

import os
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._project.discovery.interpreter import Interpreter
from keyvet._project.discovery.layout import ProjectLayout, top_package
from keyvet._project.guest.job import COLLECTION, is_installed
from keyvet._project.running.reports import Failure, RunReport, TestOutcome, TestRun

_NO_ASYNC_PLUGIN = "async def functions are not natively supported"
_NO_LOCALE = "unsupported locale setting"


def check_set_up(report: RunReport, program: str, layout: ProjectLayout, interpreter: Interpreter) -> None:
    """Raise an InputError if a run shows a fault of the set-up. `program` names what stood in for the module."""
    if report.unparsed and report.unparsed.path == str(layout.module):
        raise InputError(f"{program}:{report.unparsed.line}: it does not parse: {report.unparsed.text}")
    if report.imports.copy:
        raise InputError(f"set-up: the tests import {report.imports.copy} in place of {layout.module}")
    for test in report.tests.values():
        for failure in test.failures:
            _check_dependencies(failure, layout, interpreter)
    if COLLECTION in report.tests and report.tests[COLLECTION].has_failed:
        _check_failed_import(report, program, layout, interpreter)


def _check_dependencies(failure: Failure, layout: ProjectLayout, interpreter: Interpreter) -> None:
    missing = _missing_dependency(failure, layout)
    if missing is None:
        return
    advice = "install it there"
    if top_package(failure.missing_module or "") in layout.packages:
        advice = "mend the import, or install the project if a build makes it"
    raise InputError(
        f"set-up: {missing} in {interpreter.name}, for {_location(failure, layout)}; "
        f"{advice}, or name the project's interpreter with --python"
    )


def _check_failed_import(report: RunReport, program: str, layout: ProjectLayout, interpreter: Interpreter) -> None:
    """Raise an InputError unless the tests or the module are themselves why the file could not be imported."""
    collection = report.tests[COLLECTION]
    failures = collection.failures
    hindrance = sandbox_hindrance(collection, layout)
    if hindrance:
        raise InputError(f"set-up: the tests cannot be imported in the sandbox: {hindrance}")
    cause = report.printed
    if failures:
        cause = f"{_location(failures[0], layout)}: {failures[0].error}: {failures[0].text}"
    is_from_module = any(failure.through_module or failure.missing_from == str(layout.module) for failure in failures)
    if collection.outcome is TestOutcome.NOT_STARTED and not is_from_module:
        raise InputError(f"set-up: pytest cannot start in {layout.folder} with {interpreter.name}:\n{cause}")
    if not report.imports.has_module and any(failure.importing for failure in failures):
        raise InputError(f"set-up: an import fails before {program} is reached, with {interpreter.name}:\n{cause}")


def check_module_was_tested(report: RunReport, layout: ProjectLayout, has_module_level_cases: bool) -> None:
    """Raise an InputError if a run that went well had no test, or never imported the module."""
    if not report.is_collected or any(test.was_stopped for test in report.tests.values()) or report.is_all_skipped:
        return
    tests = report.own_tests
    if not has_module_level_cases and not tests:
        why = f" ({report.imports.why_skipped})" if report.imports.why_skipped else ""
        raise InputError(f"{layout.tests}: pytest finds no test to run in it{why}")
    if not report.imports.has_module and not any(test.has_failed for test in tests):
        raise InputError(
            f"set-up: the tests never import {layout.module}; name the module that they test with --reference"
        )


def sandbox_hindrance(test: TestRun, layout: ProjectLayout) -> str | None:
    """What a failed test could not get that it would have had outside the sandbox, in words."""
    for failure in test.failures:
        if failure.refused:
            return f"the sandbox refused it: {failure.refused}"
        if failure.text == _NO_LOCALE and not failure.through_module:
            return "it sets a locale that is not installed"
        file = failure.missing_file
        if file and os.path.exists(layout.folder / file) and not (layout.folder / file).is_relative_to(layout.visible):
            return f"the sandbox cannot see {file}"
    return test.denial


def _missing_dependency(failure: Failure, layout: ProjectLayout) -> str | None:
    if failure.missing_fixture is not None:
        return f"no plugin or conftest.py gives the fixture {failure.missing_fixture!r}"
    if _NO_ASYNC_PLUGIN in failure.text:
        return "no plugin runs async tests"
    if failure.missing_distribution:
        return f"there is no distribution {failure.missing_distribution!r}"
    if failure.missing_name and is_installed(failure.missing_from or ""):
        return f"there is no {failure.missing_name!r}"
    name = failure.missing_module
    if name is None:
        return None
    is_asked_by_a_test = not (failure.through_module or failure.importing)
    # A test may have made up a part of the project itself.
    if is_asked_by_a_test and top_package(name) in layout.packages:
        return None
    return f"there is no module {name!r}"


def _location(failure: Failure, layout: ProjectLayout) -> str:
    """Where to send the user for a failure: the line that raised if it is the project's, or else the file imported."""
    file, line = failure.raised_at or (str(layout.tests), failure.line)
    if failure.error == "SyntaxError" or not Path(file).is_relative_to(layout.visible) or is_installed(file):
        return os.path.relpath(failure.importing or layout.tests)
    return f"{os.path.relpath(file)}:{line}"
