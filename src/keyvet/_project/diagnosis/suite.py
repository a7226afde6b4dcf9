"""Audit the tests of a whole run: settle which failures are real, explain them, and find the tests that prove nothing.

The first run has keyvet's probes in it, so a test that fails there is first run as pytest itself would run it. Only
the files that still have a failure get the many runs of `audit.py`.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from keyvet._core.errors import InputError
from keyvet._project.diagnosis.audit import FileAudit
from keyvet._project.diagnosis.evidence import EvidenceCollector
from keyvet._project.diagnosis.variation import HASH_SEEDS, HASH_SEEDS_FOR_SETS, VariationCheck
from keyvet._project.discovery.files import PythonFile
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.job import COLLECTION
from keyvet._project.mutation.selection import SourceSelector
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.coverage import Coverage
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import Failure, ReferenceRuns, RunReport, TestOutcome, TestRun
from keyvet._project.running.requests import RunRequest
from keyvet._project.running.set_up import sandbox_hindrance, set_up_fault

THE_CODE = "the code"
# A variable with one of these values is a switch, and no secret.
_SWITCH_VALUES = ("", "0", "1", "true", "false", "yes", "no", "on", "off")
_AS_PYTEST_WOULD = {"rewrites_assertions": True}


class UnjudgedTest(NamedTuple):
    """A test that failed, or did not end, for a reason that says nothing about it or the code."""

    path: Path
    line: int
    test: str
    why: str


class SuiteAudit:
    """The findings about the tests that a `request` runs, by the path of their file.

    `endless` has the ids of the tests that timed out or ended their process, `unsteady` of those that only sometimes
    pass, and `passing_plainly` of those that fail only as keyvet runs them.
    """

    def __init__(
        self,
        runner: PytestRunner,
        files: ParsedFiles,
        coverage: Coverage,
        request: RunRequest,
        references: Sequence[PythonFile],
        trust_reference: bool,
    ) -> None:
        self.findings: defaultdict[Path, list[ProjectFinding]] = defaultdict(list)
        self.unjudged: list[UnjudgedTest] = []
        self.endless = {test.id for test in coverage.report.own_tests if test.was_stopped}
        self.unsteady: set[str] = set()
        self.passing_plainly: set[str] = set()
        self._runner = runner
        self._files = files
        self._coverage = coverage
        self._request = request
        self._references = references
        self._trust_reference = trust_reference
        self._selector = SourceSelector(runner, files, coverage)
        self._plain: dict[str, TestRun] = {}
        self._set_up_faults: list[str] = []

    def run(self, tests: Sequence[TestRun], reverse: RunRequest, reversed_report: RunReport, is_strict: bool) -> None:
        """Judge some of the tests. If it `is_strict`, a fault of the set-up is an error even if other tests pass."""
        passing = [test for test in tests if test.outcome is TestOutcome.PASSED]
        variation = VariationCheck(
            self._runner, self._files, self._coverage, self._request._replace(endless=self.endless)
        )
        variation.run(passing, reverse, reversed_report)
        failing = self._real_failures([test for test in tests if test.has_failed])
        broken = self._broken_files()
        self._raise_set_up_fault(is_strict)

        suspects = [*failing, *variation.unsteady, *(tests if len(self._references) > 1 else ())]
        ids, unsteady = {test.id for test in tests}, {Path(test.file) for test in variation.unsteady}
        for path in sorted({*(Path(test.file) for test in suspects), *broken}):
            own = [test for test in failing if test.file == str(path)]
            may_vary = path in unsteady or variation.may_vary(own)
            self._audit_file(path, ids, own, HASH_SEEDS_FOR_SETS if may_vary else HASH_SEEDS)
        self._raise_set_up_fault(is_strict)
        for test, warning in variation.warnings:
            if test.id not in self.unsteady:
                self.findings[Path(test.file)].append(warning)
        for path, findings in EvidenceCollector(self._runner, self._files, self._coverage, self._request).findings(
            tests
        ):
            self.findings[path] += findings

    def _raise_set_up_fault(self, is_strict: bool) -> None:
        if self._set_up_faults and (is_strict or not self._coverage.tests):
            raise InputError(self._set_up_faults[0])

    def _real_failures(self, failing: list[TestRun]) -> list[TestRun]:
        """The tests that neither the set-up nor the sandbox can be blamed for. The others are not judged."""
        layout = self._runner.layout
        real, by_switches = [], defaultdict(list)
        for test in failing:
            fault = set_up_fault(test, self._runner)
            hindrance = sandbox_hindrance(test, layout)
            switches = tuple(sorted(test.denied_variables))
            if fault:
                self._set_up_faults.append(fault)
                self._leave_unjudged(test, fault)
            elif hindrance and not (switches and all(os.environ[name].lower() in _SWITCH_VALUES for name in switches)):
                self._leave_unjudged(test, hindrance)
            elif test.was_stopped:
                real.append(test)
            else:
                by_switches[switches].append(test)
        requests = [
            self._plain_request(tests)._replace(variables={name: os.environ[name] for name in switches})
            for switches, tests in by_switches.items()
        ]
        for (switches, tests), report in zip(by_switches.items(), self._runner.run_tests(requests), strict=True):
            for test in tests:
                self._plain[test.id] = again = report.tests.get(test.id, test)
                hindrance = sandbox_hindrance(again if again.has_failed else test, layout)
                if switches and hindrance:
                    self._leave_unjudged(test, hindrance)
                else:
                    real.append(test)
        return real

    def _plain_request(self, tests: Collection[TestRun]) -> RunRequest:
        return self._request.only(tests)._replace(tests=None, endless=self.endless, details=_AS_PYTEST_WOULD)

    def _broken_files(self) -> list[Path]:
        """The files of tests that do not load. What else keeps tests from being collected is reported here."""
        collection = self._coverage.report.tests[COLLECTION]
        if collection.was_stopped:
            where = self._request.paths[0] if self._request.paths else self._runner.layout.root
            self.unjudged.append(UnjudgedTest(where, 1, COLLECTION, "pytest did not finish collecting the tests"))
        broken = []
        for failure in collection.failures:
            path, line = self._place_of(failure)
            alone = TestRun(COLLECTION, TestOutcome.FAILED, failures=[failure])
            fault = set_up_fault(alone, self._runner)
            if fault:
                self._set_up_faults.append(fault)
                self.unjudged.append(UnjudgedTest(path, line, COLLECTION, fault))
            elif failure.error == "SyntaxError" and failure.raised_at and failure.raised_at[0] == failure.file:
                why = f"it does not parse: {failure.text}"
                self.findings[path].append(ProjectFinding(FindingKind.BROKEN, failure.raised_at[1], why=why))
            elif failure.file in self._coverage.report.imports.collected and self._files[path].is_parsed:
                broken.append(path)
            else:
                why = f"the tests cannot be collected: {failure.error}: {failure.text}"
                self.findings[path].append(ProjectFinding(FindingKind.BROKEN, line, why=why))
        return broken

    def _place_of(self, failure: Failure) -> tuple[Path, int]:
        if os.path.isfile(failure.file):
            return Path(failure.file), failure.line or 1
        if failure.raised_at and Path(failure.raised_at[0]).is_relative_to(self._runner.layout.visible):
            return Path(failure.raised_at[0]), failure.raised_at[1]
        return Path(failure.importing or failure.file or self._runner.layout.root), 1

    def _audit_file(self, path: Path, judged: set[str], failing: list[TestRun], seeds: int) -> None:
        """Explain the failures of one file. `failing` are those of its tests that failed in the first run."""
        file = self._files[path]
        if not file.is_parsed or str(path) not in self._coverage.report.imports.collected:
            self._report_unexplained(failing)
            return
        settled = {each.test for each in self.unjudged}
        others = {test.id for test in self._coverage.report.own_tests} - judged
        audit = FileAudit(
            self._runner, self._request, file, self._references_for(path), seeds, settled | others, self._plain
        )
        try:
            audit.diagnose(self._trust_reference)
        except InputError as error:
            self._set_up_faults.append(str(error))
            self.unjudged.append(UnjudgedTest(path, 1, COLLECTION, str(error)))
            return
        self.findings[path] += audit.findings
        self.endless |= audit.endless
        self.passing_plainly |= audit.passing_plainly
        for test, why in audit.unjudged:
            self._leave_unjudged(test, why, path)
        reported = {finding.test for finding in audit.findings} | {test.id for test, _ in audit.unjudged}
        self.unsteady |= {
            finding.test for finding in audit.findings if finding.kind is FindingKind.FLAKY and finding.test
        }
        self.unsteady |= audit.endless
        self._check_among_all([test for test in failing if test.id not in reported | self.passing_plainly])

    def _check_among_all(self, tests: list[TestRun]) -> None:
        """Judge the tests that failed in the first run, and pass when their file runs by itself."""
        if not tests:
            return
        [report] = self._runner.run_tests([self._plain_request(tests)._replace(files=self._request.files)])
        for test in tests:
            if _passes_in(report, test):
                self.passing_plainly.add(test.id)
                continue
            why = "it fails in the whole run, and passes when its file runs alone"
            line = test.failing_line or test.line or 1
            self.findings[Path(test.file)].append(ProjectFinding(FindingKind.ORDER_DEPENDENT, line, test.id, why))

    def _report_unexplained(self, tests: list[TestRun]) -> None:
        """Report the failures of a doctest, or of a file that keyvet's own Python cannot parse."""
        for test in tests:
            if test.id in self._plain and not self._plain[test.id].has_failed:
                self.passing_plainly.add(test.id)
                continue
            did = "; ".join(f"{each.error}: {' '.join(each.text.split())}" for each in test.failures) or test.outcome
            finding = ProjectFinding(FindingKind.DISAGREEMENT, test.failing_line or test.line or 1, test.id)
            finding.got = {THE_CODE: f"fails it: {did}"}
            self.findings[Path(test.file)].append(finding)

    def _references_for(self, path: Path) -> list[ReferenceRuns]:
        if self._references:
            return [ReferenceRuns(each.name, each.path, each.text, []) for each in self._references]
        module = self._selector.main_module(test for test in self._coverage.tests if test.file == str(path))
        return [ReferenceRuns(self._files[module].name if module else THE_CODE, module, "", [])]

    def _leave_unjudged(self, test: TestRun, why: str, path: Path | None = None) -> None:
        self.unjudged.append(UnjudgedTest(path or Path(test.file), test.failing_line or test.line or 1, test.id, why))


def _passes_in(report: RunReport, test: TestRun) -> bool:
    return test.id in report.tests and not report.tests[test.id].has_failed
