"""Audit one file of tests: run it on each reference, diagnose what fails, and settle the remedies.

Plain runs, under several hash seeds, give the verdicts. If there is anything to explain, one watched run for each
reference then records the values that the assertions saw.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import product

from keyvet._core.edits import Edit, apply
from keyvet._core.errors import InputError
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._project.assertions import AssertionExplainer
from keyvet._project.diagnosis.diagnoser import Diagnoser
from keyvet._project.diagnosis.variation import HASH_SEEDS
from keyvet._project.edits.marks import XfailMarker
from keyvet._project.edits.validation import RemedyValidator
from keyvet._project.findings import ProjectFinding
from keyvet._project.guest.job import COLLECTION
from keyvet._project.parsed import ParsedFile
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import ReferenceRuns, RunReport, TestOutcome, TestRun, failed_tests
from keyvet._project.running.requests import RunRequest
from keyvet._project.running.set_up import check_set_up, sandbox_hindrance


class FileAudit:
    """The runs of one file of tests on its references, under some hash seeds, and the findings that follow from them.

    The tests that are `left_out` get no finding, and `plain` has how some ended when pytest ran them in its own way.
    `unjudged` has the tests that get no verdict, each with the reason. `endless` has the ids of those that timed out or
    ended their process, which later runs leave out. `passing_plainly` has those that fail only in keyvet's way.
    """

    def __init__(
        self,
        runner: PytestRunner,
        request: RunRequest,
        file: ParsedFile,
        references: list[ReferenceRuns],
        seeds: int,
        left_out: Collection[str],
        plain: Mapping[str, TestRun],
    ) -> None:
        self.findings: list[ProjectFinding] = []
        self.unjudged: list[tuple[TestRun, str]] = []
        self.endless: set[str] = set()
        self.passing_plainly: set[str] = set()
        self._runner = runner
        self._request = request._replace(files=[file.path])
        self._path = file.path
        self._plan = file.plan
        self._references = references
        self._module = references[0]
        self._seeds = range(seeds)
        self._left_out = left_out
        self._plain = plain
        self._explainer = AssertionExplainer(file.plan)

    def diagnose(self, trust_reference: bool) -> None:
        self._add_runs(self._seeds[:HASH_SEEDS])
        self._check_set_up()
        self._add_runs(self._seeds[HASH_SEEDS:])
        self._add_watched_runs()
        baseline = self._module.plain[0]
        if not baseline.is_collected and self._module.watched and self._module.watched.is_collected:
            self._run_without_module_level_cases()

        layout = self._runner.layout
        diagnoser = Diagnoser(self._plan, self._explainer, self._references, layout.packages, trust_reference)
        for test in baseline.tests.values():
            if test.id in self._left_out:
                continue
            why = self._why_unjudged(test.id)
            if why:
                self.unjudged.append((test, why))
            elif self._passes_only_plainly(test.id):
                self.passing_plainly.add(test.id)
            else:
                self.findings += diagnoser.diagnose(test)
        marker = XfailMarker(self._plan, self._explainer, self._module, layout.root)
        RemedyValidator(self._plan, self._references, self.findings, marker, self._run, self._seeds).settle()

    def _request_for(self, text: str, reference: ReferenceRuns, seed: int) -> RunRequest:
        texts = {self._path: text}
        if self._runner.layout.module:
            texts[self._runner.layout.module] = reference.text
        return self._request.with_texts(texts)._replace(seed=seed, endless=set(self.endless))

    def _run(self, text: str, seeds: Sequence[int]) -> list[list[RunReport]]:
        """Run a text of the tests. The reports are by reference, and then by hash seed."""
        requests = [self._request_for(text, reference, seed) for reference, seed in product(self._references, seeds)]
        reports = self._runner.run_tests(requests)
        return [reports[start : start + len(seeds)] for start in range(0, len(reports), len(seeds))]

    def _passes_only_plainly(self, test_id: str) -> bool:
        is_failing = all(run.has_failed for run in self._module.runs_of(test_id))
        return is_failing and test_id in self._plain and not self._plain[test_id].has_failed

    def _why_unjudged(self, test_id: str) -> str | None:
        runs = [run for reference in self._references for run in reference.runs_of(test_id)]
        # Its plain run had the variables that it reads.
        plain = self._plain.get(test_id)
        for run in [plain] if plain and plain.has_failed else runs:
            hindrance = sandbox_hindrance(run, self._runner.layout)
            if hindrance:
                return hindrance
        if {run.outcome for run in self._module.runs_of(test_id)} == {TestOutcome.PASSED, TestOutcome.TIMEOUT}:
            return "it passed on one run, and ran out of time on another"
        if all(run.outcome is TestOutcome.TIMEOUT for run in runs):
            return "it ran out of time, so it is slow or never ends; --cpu-seconds raises its limit"
        return None

    def _check_set_up(self) -> None:
        for reference in self._references:
            report = reference.plain[0]
            check_set_up(report, self._runner, reference.name, self._left_out)
            if self._module.plain[0].is_collected and not report.is_collected:
                message = f"{reference.name} cannot stand in for {self._module.name}, since the tests do not load"
                failures = report.tests[COLLECTION].failures
                if failures:
                    message += f": {failures[0].error}: {failures[0].text}"
                raise InputError(message)

    def _add_watched_runs(self) -> None:
        """Watch each reference under the first hash seed on which it failed, if there is anything to explain."""
        failing_seeds = [_failing_seeds(reference) for reference in self._references]
        if not any(failing_seeds):
            return
        details = {"watched": {"file": str(self._path), **self._explainer.sites()}}
        requests = [
            self._request_for(self._plan.source.text, reference, min(seeds, default=0))._replace(details=details)
            for reference, seeds in zip(self._references, failing_seeds, strict=True)
        ]
        for reference, report in zip(self._references, self._runner.run_tests(requests), strict=True):
            reference.watched = report

    def _run_without_module_level_cases(self) -> None:
        """Add the tests that an assertion hides by failing while the file is imported."""
        source = self._plan.source
        blanks = []
        for case in self._plan.cases:
            if not _is_in_a_function(case):
                start, end = source.span(case.node)
                line_ends = source.newline * (source.line_of(end - 1) - source.line_of(start))
                blanks.append(Edit(start, end, f"({line_ends})", ""))
        for reference, reports in zip(
            self._references, self._run(apply(source.text, blanks), self._seeds), strict=True
        ):
            for report, further in zip(reference.plain, reports, strict=True):
                report.tests.update(further.tests | report.tests)

    def _add_runs(self, seeds: range) -> None:
        if not seeds:
            return
        for reference, reports in zip(self._references, self._run(self._plan.source.text, seeds), strict=True):
            reference.plain += reports
            self.endless.update(test.id for report in reports for test in report.tests.values() if test.was_stopped)


def _failing_seeds(reference: ReferenceRuns) -> list[int]:
    return [seed for seed, report in enumerate(reference.plain) if failed_tests([report])]


def _is_in_a_function(case: PythonStep) -> bool:
    return any(isinstance(outer.node, Function) for outer in case.ancestors())
