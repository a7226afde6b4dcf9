"""Audit a file of tests: run it on each reference, diagnose what fails, and settle the remedies.

Plain runs, under several hash seeds, give the verdicts. If there is anything to explain, one watched run for each
reference then records the values that the assertions saw.
"""

import ast
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

from keyvet._core.edits import Edit, apply
from keyvet._core.errors import InputError
from keyvet._languages.python.parsing import Function, defined_names
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import called_name, last_part, walk
from keyvet._project.assertions import AssertionExplainer
from keyvet._project.diagnosis.diagnoser import Diagnoser
from keyvet._project.diagnosis.proving_nothing import TestEvidence, tests_that_prove_nothing
from keyvet._project.diagnosis.vacuous import needs_watching
from keyvet._project.discovery.files import PythonFile
from keyvet._project.edits.marks import XfailMarker
from keyvet._project.edits.validation import RemedyValidator
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.job import COLLECTION, RUN_TESTS
from keyvet._project.plan import parse_module
from keyvet._project.running.pytest_runner import PytestRunner, RunRequest
from keyvet._project.running.reports import ReferenceRuns, RunReport, TestOutcome, TestRun, failed_tests
from keyvet._project.running.set_up import check_module_was_tested, check_set_up, sandbox_hindrance

HASH_SEEDS = 2
# Under this many hash seeds, the order of a set of two looks steady once in 32 times.
HASH_SEEDS_FOR_SETS = 6


class SuiteAudit:
    """The runs of one file of tests on its references, and the findings that follow from them.

    `unjudged` has the tests that get no verdict, each with the reason. `endless` has the ids of those that timed out or
    ended their process, which later runs leave out.
    """

    def __init__(self, runner: PytestRunner, plan: PythonPlan, references: Sequence[PythonFile]) -> None:
        self.plan = plan
        self.references = [ReferenceRuns(file.name, file.path, file.text, []) for file in references]
        self.findings: list[ProjectFinding] = []
        self.unjudged: list[tuple[TestRun, str]] = []
        self.endless: set[str] = set()
        self._runner = runner
        self._explainer = AssertionExplainer(plan)

    @property
    def module(self) -> ReferenceRuns:
        """The first reference, which is the module as the project has it if that was given."""
        return self.references[0]

    @property
    def baseline(self) -> RunReport:
        """The first run on the first reference."""
        return self.module.plain[0]

    def diagnose(self, trust_reference: bool) -> None:
        self._add_runs(range(HASH_SEEDS))
        self._check_set_up()
        self._add_runs(self.seeds()[HASH_SEEDS:])
        self._add_watched_runs()
        if not self.baseline.is_collected and self.module.watched and self.module.watched.is_collected:
            self._run_without_module_level_cases()

        layout = self._runner.layout
        diagnoser = Diagnoser(self.plan, self._explainer, self.references, layout.packages, trust_reference)
        for test in self.baseline.tests.values():
            why = self._why_unjudged(test.id)
            if why:
                self.unjudged.append((test, why))
            else:
                self.findings += diagnoser.diagnose(test)
        marker = XfailMarker(self.plan, self._explainer, self.module, layout.root)
        RemedyValidator(
            self.plan, self.references, self.findings, marker, self.run_on_references, self.seeds()
        ).settle()
        self.findings += self._vacuous_checks()
        self.findings.sort(key=lambda finding: finding.line)

    def _vacuous_checks(self) -> list[ProjectFinding]:
        """The checks that cannot fail. These runs do not trace lines, which the other kinds need."""
        runs = self.baseline.tests.values()
        failed = {run.line for run in runs if run.has_failed}
        passed = [run for run in reversed(runs) if run.outcome is TestOutcome.PASSED]
        tests = {run.line: TestEvidence(run.id, run.line not in failed, False, True) for run in passed}
        watched = self.module.watched.tests.values() if self.module.watched else ()
        sites = {site for run in watched for site in run.not_plain}
        names = [name for name in defined_names(parse_module(self.module.text)) if not name.startswith("_")]
        found = tests_that_prove_nothing(self.plan, tests, (), self._runner.layout.packages, sites, names)
        return [finding for finding in found if finding.kind is FindingKind.VACUOUS]

    def run_on_references(self, text: str, seeds: Sequence[int]) -> list[list[RunReport]]:
        """Run a text of the tests. The reports are by reference, and then by hash seed."""
        requests = [
            RunRequest(RUN_TESTS, text, reference.text, seed, self.endless)
            for reference, seed in product(self.references, seeds)
        ]
        reports = self._runner.run_tests(requests)
        return [reports[start : start + len(seeds)] for start in range(0, len(reports), len(seeds))]

    def seeds(self) -> range:
        """The hash seeds to run under. There are more if the tests or a reference may depend on one."""
        texts = (self.plan.source.text, *(reference.text for reference in self.references))
        return range(HASH_SEEDS_FOR_SETS if any(map(may_vary, texts)) else HASH_SEEDS)

    def has_timeout(self) -> bool:
        return any(run.outcome is TestOutcome.TIMEOUT for test_id in self.endless for run in self._runs_of(test_id))

    def _runs_of(self, test_id: str) -> list[TestRun]:
        return [run for reference in self.references for run in reference.runs_of(test_id)]

    def _why_unjudged(self, test_id: str) -> str | None:
        runs = self._runs_of(test_id)
        for run in runs:
            hindrance = sandbox_hindrance(run, self._runner.layout)
            if hindrance:
                return hindrance
        if {run.outcome for run in self.module.runs_of(test_id)} == {TestOutcome.PASSED, TestOutcome.TIMEOUT}:
            return "it passed on one run, and ran out of time on another"
        if all(run.outcome is TestOutcome.TIMEOUT for run in runs):
            return "it ran out of time, so it is slow or never ends"
        return None

    def _check_set_up(self) -> None:
        for reference in self.references:
            report = reference.plain[0]
            check_set_up(report, reference.name, self._runner.layout, self._runner.interpreter)
            if self.baseline.is_collected and not report.is_collected:
                message = f"{reference.name} cannot stand in for {self.module.name}, since the tests do not load"
                failures = report.tests[COLLECTION].failures
                if failures:
                    message += f": {failures[0].error}: {failures[0].text}"
                raise InputError(message)
        has_module_level_cases = any(not case.parent for case in self.plan.cases)
        check_module_was_tested(self.baseline, self._runner.layout, has_module_level_cases)

    def _add_watched_runs(self) -> None:
        """Watch each reference under the first hash seed on which it failed, if there is anything to explain."""
        failing_seeds = [_failing_seeds(reference) for reference in self.references]
        if not any(failing_seeds) and not needs_watching(self.plan):
            return
        sites = self._explainer.sites()
        requests = [
            RunRequest(RUN_TESTS, self.plan.source.text, reference.text, min(seeds, default=0), self.endless, sites)
            for reference, seeds in zip(self.references, failing_seeds, strict=True)
        ]
        for reference, report in zip(self.references, self._runner.run_tests(requests), strict=True):
            reference.watched = report

    def _run_without_module_level_cases(self) -> None:
        """Add the tests that an assertion hides by failing while the file is imported."""
        source = self.plan.source
        blanks = []
        for case in self.plan.cases:
            if not _is_in_a_function(case):
                start, end = source.span(case.node)
                line_ends = source.newline * (source.line_of(end - 1) - source.line_of(start))
                blanks.append(Edit(start, end, f"({line_ends})", ""))
        runs = self.run_on_references(apply(source.text, blanks), self.seeds())
        for reference, reports in zip(self.references, runs, strict=True):
            for report, further in zip(reference.plain, reports, strict=True):
                report.tests.update(further.tests | report.tests)

    def _add_runs(self, seeds: range) -> None:
        if not seeds:
            return
        runs = self.run_on_references(self.plan.source.text, seeds)
        for reference, reports in zip(self.references, runs, strict=True):
            reference.plain += reports
            self.endless.update(test.id for report in reports for test in report.tests.values() if test.was_stopped)


def _failing_seeds(reference: ReferenceRuns) -> list[int]:
    return [seed for seed, report in enumerate(reference.plain) if failed_tests([report])]


def _is_in_a_function(case: PythonStep) -> bool:
    return any(isinstance(outer.node, Function) for outer in case.ancestors())


@lru_cache(16)
def may_vary(text: str) -> bool:
    """Whether some source makes a set for more than a test of membership, or uses random numbers."""
    nodes = walk(parse_module(text))
    only_searched = {side for node in nodes if isinstance(node, ast.Compare) for side in (node.left, *node.comparators)}
    for node in (node for node in nodes if node not in only_searched):
        match node:
            case ast.Set() | ast.SetComp() | ast.Call(ast.Name("set" | "frozenset" | "hash")):
                return True
            case ast.Import(names) if any("random" in alias.name for alias in names):
                return True
            case ast.ImportFrom(str(module)) if "random" in module:
                return True
            case ast.BinOp(left) if last_part(called_name(left)) in ("keys", "items"):
                return True
    return False
