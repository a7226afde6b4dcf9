"""Tell a failure of the set-up, or of the sandbox, from a failure of a test."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._project.discovery.layout import ProjectLayout, top_package
from keyvet._project.guest.job import COLLECTION, is_installed, is_standard
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import Failure, RunReport, TestOutcome, TestRun

_NO_ASYNC_PLUGIN = "async def functions are not natively supported"
_MAKER_OF_LOCKS = "in multiprocessing.synchronize"
_NO_LOCALE = "unsupported locale setting"
_DJANGO_IS_NOT_SET_UP = ("settings are not configured", "Apps aren't loaded yet")


def check_start(report: RunReport, runner: PytestRunner, program: str = "") -> None:
    """Raise an InputError if a run says nothing about the project. `program` names what stood in for the module."""
    layout = runner.layout
    if report.unparsed and not layout.is_for_testing(Path(report.unparsed.path)):
        name = program or os.path.relpath(report.unparsed.path)
        raise InputError(f"{name}:{report.unparsed.line}: it does not parse: {report.unparsed.text}")
    for name, copy in reversed(report.imports.copies.items()):
        own = _own_file(name, layout)
        if own and name not in runner.borrowed and not is_standard(copy):
            raise InputError(f"set-up: the tests import {copy} in place of {own}")
    collection = report.tests.get(COLLECTION)
    if collection and collection.outcome is TestOutcome.NOT_STARTED:
        _check_failures(collection, runner)
        if not any(map(_is_from_source, collection.failures)):
            cause = _cause_of(collection.failures[0], layout) if collection.failures else report.printed
            raise InputError(f"set-up: pytest cannot start with {runner.interpreter.name}:\n{cause}")


def check_set_up(report: RunReport, runner: PytestRunner, program: str, left_out: Collection[str]) -> None:
    """Raise an InputError if a run of one file shows any fault of the set-up, but for in the tests `left_out`."""
    check_start(report, runner, program)
    for test in report.tests.values():
        if test.id == COLLECTION or test.id not in left_out:
            _check_failures(test, runner)
    for failure in report.tests[COLLECTION].failures if COLLECTION in report.tests else ():
        if failure.importing and not _is_from_source(failure) and is_installed(failure.importing):
            cause = _cause_of(failure, runner.layout)
            raise InputError(
                f"set-up: an import fails before {program} is reached, with {runner.interpreter.name}:\n{cause}"
            )


def check_tests_were_found(report: RunReport, layout: ProjectLayout, paths: Sequence[Path], files: ParsedFiles) -> None:
    """Raise an InputError if a run that went well had no test, or never imported the module that the user named."""
    if not report.is_collected or any(test.was_stopped for test in report.tests.values()) or report.is_all_skipped:
        return
    tests = report.own_tests
    cases = (case for path in report.imports.collected for case in files[Path(path)].plan.cases)
    if not tests and all(case.parent for case in cases):
        why = f" ({report.imports.why_skipped})" if report.imports.why_skipped else ""
        raise InputError(
            f"{os.path.relpath(paths[0] if paths else layout.root)}: pytest finds no test to run in it{why}"
        )
    is_used = str(layout.module) in report.imports.files or any(test.starts_a_process for test in tests)
    if layout.module and not is_used and not any(test.has_failed for test in tests):
        raise InputError(f"set-up: the tests never import {layout.module}, which --reference names")


def set_up_fault(test: TestRun, runner: PytestRunner) -> str | None:
    """What is missing from the set-up for a failed test, in words that give the remedy."""
    layout = runner.layout
    for failure in test.failures:
        if failure.error == "SyntaxError" and failure.importing and runner.is_source(Path(failure.importing)):
            line = failure.raised_at[1] if failure.raised_at else 1
            return f"{os.path.relpath(failure.importing)}:{line}: it does not parse: {failure.text}"
        if any(words in failure.text for words in _DJANGO_IS_NOT_SET_UP):
            return (
                f"set-up: Django is not set up, for {_location(failure, layout)}; install pytest-django in "
                f"{runner.interpreter.name}, and give --env DJANGO_SETTINGS_MODULE=YOUR.SETTINGS"
            )
        missing = _missing_dependency(failure, layout)
        if missing is None:
            continue
        advice = "install it there"
        if top_package(failure.missing_module or "") in layout.packages:
            advice = "mend the import, or install the project if a build makes it"
        return (
            f"set-up: {missing} in {runner.interpreter.name}, for {_location(failure, layout)}; "
            f"{advice}, or name the project's interpreter with --python"
        )
    return None


def sandbox_hindrance(test: TestRun, layout: ProjectLayout) -> str | None:
    """What a failed test could not get that it would have had outside the sandbox, in words."""
    for failure in test.failures:
        if failure.refused and failure.refused.endswith(_MAKER_OF_LOCKS):
            return "the sandbox can give multiprocessing its locks only if bubblewrap is installed and works"
        if failure.refused:
            return f"the sandbox refused it: {failure.refused}"
        if failure.text == _NO_LOCALE and not failure.through_source:
            return "it sets a locale that is not installed"
        file = failure.missing_file
        if file and os.path.exists(layout.root / file) and not (layout.root / file).is_relative_to(layout.visible):
            return f"the sandbox cannot see {file}"
    return test.denial


def _check_failures(test: TestRun, runner: PytestRunner) -> None:
    fault = set_up_fault(test, runner)
    if fault:
        raise InputError(fault)
    hindrance = test.id == COLLECTION and sandbox_hindrance(test, runner.layout)
    if hindrance:
        raise InputError(f"set-up: the tests cannot be imported in the sandbox: {hindrance}")


def _own_file(name: str, layout: ProjectLayout) -> Path | None:
    places = (root.joinpath(*name.split(".")) for root in layout.import_roots)
    files = (file for place in places for file in (place.with_name(f"{place.name}.py"), place / "__init__.py"))
    return next(filter(Path.is_file, files), None)


def _is_from_source(failure: Failure) -> bool:
    return failure.through_source or bool(failure.missing_from and not is_installed(failure.missing_from))


def _cause_of(failure: Failure, layout: ProjectLayout) -> str:
    return f"{_location(failure, layout)}: {failure.error}: {failure.text}"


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
    is_asked_by_a_test = not (failure.through_source or failure.importing)
    # A test may have made up a part of the project itself.
    if is_asked_by_a_test and top_package(name) in layout.packages:
        return None
    return f"there is no module {name!r}"


def _location(failure: Failure, layout: ProjectLayout) -> str:
    """Where to send the user for a failure: the line that raised if it is the project's, or else the file imported."""
    file, line = failure.raised_at or (failure.file, failure.line)
    if Path(file).is_relative_to(layout.visible) and not is_installed(file):
        return f"{os.path.relpath(file)}:{line}"
    is_own_import = failure.importing and not is_installed(failure.importing)
    return os.path.relpath((failure.importing if is_own_import else failure.file) or layout.root)
