"""Run today's tests on another version of the source, and say how each one ends there.

A failure is a *proof* only if it comes from what the other version does. One that comes from a name or a parameter
that it lacks would happen whatever the test checked. Before a failure counts, it must happen again, and must not happen
in a copy of the project that has no change in it.
"""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from keyvet._languages.python.parsing import split_lines
from keyvet._languages.python.runner.display import shorten
from keyvet._project.change.moves import Moves
from keyvet._project.change.old_code import with_old_code
from keyvet._project.change.versions import Version, with_new_names, without_new_packages
from keyvet._project.guest.job import COLLECTION
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import Failure, RunReport, TestOutcome, TestRun
from keyvet._project.running.requests import RunRequest
from keyvet._project.running.set_up import sandbox_hindrance
from keyvet._project.summary import FailureMode

NOT_JUDGED = "not_judged"
_WRONG_CALL = re.compile(
    r"unexpected keyword argument '(\w+)'|takes (no|from \d+|\d+) .*arguments?|missing \d+ required|multiple values for"
)
_MISSING_ATTRIBUTE = re.compile(r"(?:has no attribute|does not have the attribute) '(\w+)'")
# An assertion about the text of a module, and not about what it does.
_ASKS_FOR_A_NAME = re.compile(r"^assert (hasattr\(\w+, |.* in dir\(\w+\)$)|\binspect\.(getsource|signature)\(")
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError", "SyntaxError", "IndentationError")
# The last is how a doctest reports any exception.
_ERRORS_OF_MIXING = (*_IMPORT_ERRORS, "AttributeError", "NameError", "TypeError", "UnexpectedException")


class OtherResult(NamedTuple):
    """How a test ends on the other version: `passed`, `failed`, `skipped` or `not_judged`.

    One that fails for want of a name or a parameter `is_idle` if it passes on the old code under today's names.
    """

    outcome: str
    how: FailureMode | None = None
    why: str | None = None
    is_idle: bool = False

    @property
    def passes_on_old_code(self) -> bool:
        return self.is_idle or self.outcome == TestOutcome.PASSED

    @property
    def is_proof(self) -> bool:
        return self.how is not None and self.how.is_proof


_DOCTEST = OtherResult(NOT_JUDGED, why="it is a doctest, which changes with the source")


class VersionTrial:
    """The tests of a `request` on one version."""

    def __init__(self, runner: PytestRunner, files: ParsedFiles, request: RunRequest, version: Version) -> None:
        self.version = version
        self._runnable = without_new_packages(version, runner.layout, runner.contents)
        self.request = _on(request, self._runnable)
        self._runner = runner
        self._files = files
        self._today = request

    def results(self, tests: Sequence[TestRun], report: RunReport) -> dict[str, OtherResult]:
        """How each of today's `tests` ends. `report` is of the trial's `request`."""
        results = {
            test.id: _DOCTEST if self._is_replaced_doctest(test) else self._result_of(test, report) for test in tests
        }
        passing = [test for test in tests if test.outcome is TestOutcome.PASSED]
        failed = [test for test in passing if results[test.id].outcome == TestOutcome.FAILED]
        if failed:
            self._confirm(failed, results)
        if not any(results[test.id].is_proof for test in passing):
            unsettled = [test for test in passing if results[test.id].how or results[test.id] is _DOCTEST]
            results |= self._on_old_code(unsettled, results)
        return results

    def _is_replaced_doctest(self, test: TestRun) -> bool:
        return Path(test.file) in self.version.replacements

    def _confirm(self, failed: Sequence[TestRun], results: dict[str, OtherResult]) -> None:
        """Run the tests that failed again, and correct their `results`."""
        lacking = [test for test in failed if results[test.id].how is FailureMode.IMPORT]
        # Whole files are run, since a test may need those before it.
        only = self._today.only(failed)._replace(tests=None)
        no_change = Version("", {self._runner.layout.root / ".keyvet-absent": None}, True)
        requests = [_on(only, no_change)]
        if any(results[test.id].how in (FailureMode.ASSERTION, FailureMode.ERROR) for test in failed):
            requests.append(_on(only, self._runnable))
        lent = with_new_names(self.version, self._files) if lacking else self.version
        is_lent = bool(lent.replacements) and lent != self.version
        if is_lent:
            requests.append(_on(only, lent))
        control, *others = self._runner.run_tests(requests)
        for test in failed:
            result = results[test.id]
            if self._result_of(test, control).outcome == TestOutcome.FAILED:
                results[test.id] = OtherResult(NOT_JUDGED, why="it fails in any copy of the project")
            elif result.how in (FailureMode.ASSERTION, FailureMode.ERROR):
                if self._result_of(test, others[0]).outcome == TestOutcome.PASSED:
                    results[test.id] = OtherResult(NOT_JUDGED, why="it failed once, and passed when it was run again")
            elif is_lent and test in lacking:
                results[test.id] = self._once_names_are_lent(test, result, others[-1])

    @cached_property
    def moves(self) -> Moves:
        return Moves(self.version.replacements, self._files, self._runner.layout)

    def _on_old_code(self, tests: Sequence[TestRun], results: Mapping[str, OtherResult]) -> dict[str, OtherResult]:
        """The results of tests that need today's names, parameters or docstrings, once the old code has those."""
        replacements = with_old_code(self.moves) if tests else {}
        if not replacements:
            return {}
        request = _on(self._today.only(tests)._replace(tests=None), self.version._replace(replacements=replacements))
        [report] = self._runner.run_tests([request])
        found = {}
        for test in tests:
            again = self._result_of(test, report)
            if self._is_proof_though_mixed(test, report):
                found[test.id] = again._replace(why=f"on the old code under today's names: {again.why}")
            elif again.outcome == TestOutcome.PASSED:
                found[test.id] = results[test.id]._replace(is_idle=True)
        return found

    def _is_proof_though_mixed(self, test: TestRun, report: RunReport) -> bool:
        """Whether a failure on a mix of two versions is a proof. Either may need more of itself than the mix has."""
        failures = report.tests[test.id].failures if test.id in report.tests else []
        is_from_mixing = any(each.error in _ERRORS_OF_MIXING for each in failures)
        return bool(failures) and not is_from_mixing and self._result_of(test, report).is_proof

    def _once_names_are_lent(self, test: TestRun, result: OtherResult, report: RunReport) -> OtherResult:
        again = self._result_of(test, report)
        if self._is_proof_though_mixed(test, report):
            return again._replace(why=f"once it is lent the new names: {again.why}")
        if again.outcome == TestOutcome.PASSED:
            return result._replace(why=f"{result.why}; it passes once the new names are lent")
        return result

    def _result_of(self, test: TestRun, report: RunReport) -> OtherResult:
        run = report.tests.get(test.id)
        if run is None:
            return self._result_if_not_run(test, report)
        if not run.has_failed:
            return OtherResult(run.outcome.value)
        hindrance = sandbox_hindrance(run, self._runner.layout)
        # Today's source passes with the variable unset, so that is no excuse.
        if hindrance and not (run.denied_variables and test.outcome is TestOutcome.PASSED):
            return OtherResult(NOT_JUDGED, why=hindrance)
        if run.was_stopped:
            why = "it ran out of time" if run.outcome is TestOutcome.TIMEOUT else "it ended the process"
            return OtherResult(TestOutcome.FAILED.value, FailureMode.STOPPED, why)
        failure = run.failures[0] if run.failures else Failure("Failed", "")
        return OtherResult(TestOutcome.FAILED.value, self._mode_of(failure), self._describe(failure))

    def _result_if_not_run(self, test: TestRun, report: RunReport) -> OtherResult:
        collection = report.tests.get(COLLECTION)
        for failure in collection.failures if collection else ():
            if not failure.file or Path(test.file).is_relative_to(failure.file):
                # It is a proof if the bug was that the module could not be imported.
                is_own_fault = self._is_replaced(failure) and self._mode_of(failure).is_proof
                how = FailureMode.ERROR if is_own_fault else FailureMode.IMPORT
                return OtherResult(TestOutcome.FAILED.value, how, self._describe(failure))
        if collection is None or collection.outcome is TestOutcome.NOT_STARTED:
            return OtherResult(TestOutcome.FAILED.value, FailureMode.IMPORT, "pytest cannot start")
        if collection.was_stopped or len(report.own_tests) + len(self._today.endless) < report.imports.tests:
            return OtherResult(NOT_JUDGED, why="the run was stopped before it")
        return OtherResult(TestOutcome.FAILED.value, FailureMode.IMPORT, "pytest finds no such test there")

    def _mode_of(self, failure: Failure) -> FailureMode:
        # Code that belongs together would have failed the same way before the tests were changed.
        is_inside = failure.through_source if self.version.is_whole else self._is_replaced(failure)
        attribute = _MISSING_ATTRIBUTE.search(failure.text) if failure.error == "AttributeError" else None
        wrong_call = _WRONG_CALL.search(failure.text) if failure.error == "TypeError" else None
        is_new_file = failure.missing_file and self.version.replacements.get(Path(failure.missing_file), b"") is None
        if failure.error in _IMPORT_ERRORS and not (is_inside and failure.line and not failure.importing):
            return FailureMode.IMPORT
        # A module may gain a name with no new definition: a submodule, or one that it passes on.
        is_of_module = failure.text.startswith(("module ", "<module ")) or "'module' object" in failure.text
        lacks_name = attribute and "NoneType" not in failure.text and (is_of_module or self._is_new_name(attribute[1]))
        if lacks_name or is_new_file:
            return FailureMode.ERROR if is_inside else FailureMode.IMPORT
        # A wrapper may have passed the test's own keyword on.
        if wrong_call and (not is_inside or f"{wrong_call[1]}=" in self._files[Path(failure.file)].text):
            return FailureMode.SIGNATURE
        if failure.is_check and not failure.through_source and _ASKS_FOR_A_NAME.search(self._failing_line(failure)):
            return FailureMode.IMPORT
        return FailureMode.ASSERTION if failure.is_check else FailureMode.ERROR

    def _is_replaced(self, failure: Failure) -> bool:
        return failure.raised_at is not None and Path(failure.raised_at[0]) in self.version.replacements

    def _is_new_name(self, name: str) -> bool:
        """Whether today's source defines a name more often than the other version does."""
        definition = re.compile(
            rf"\b(def|class|import|as) +{name}\b|\b{name}\b *(:[^=\n]+)?=(?!=)|^ +{name}(,|: .*)$", re.M
        )
        return any(len(definition.findall(new)) > len(definition.findall(old)) for old, new in self._texts)

    @cached_property
    def _texts(self) -> list[tuple[str, str]]:
        replaced = self.version.replacements.items()
        return [
            ((old or b"").decode(errors="replace"), self._files[path].text)
            for path, old in replaced
            if path.suffix == ".py"
        ]

    def _failing_line(self, failure: Failure) -> str:
        path = Path(failure.file)
        lines = split_lines(self._today.texts.get(path) or self._files[path].text)
        return "".join(lines[failure.line - 1 : failure.line]).strip()

    def _describe(self, failure: Failure) -> str:
        text = " ".join(failure.text.replace(os.path.join(self._runner.layout.visible, ""), "").split())
        if failure.is_check and failure.line:
            return shorten(f"line {failure.line}: {self._failing_line(failure)}")
        return shorten(f"{failure.error}: {text}".removesuffix(": "))


def _on(request: RunRequest, version: Version) -> RunRequest:
    texts = {path: text for path, text in request.texts.items() if path not in version.replacements}
    return request._replace(texts=texts, replacements=version.replacements)
