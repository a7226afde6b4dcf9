"""Gather what a run showed of each passing test, and hand it to the checks for tests that prove nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from keyvet._languages.python.parsing import defined_names
from keyvet._project.assertions import AssertionExplainer
from keyvet._project.diagnosis.proving_nothing import TestEvidence, tests_that_prove_nothing
from keyvet._project.diagnosis.vacuous import needs_watching
from keyvet._project.findings import ProjectFinding
from keyvet._project.mutation.selection import SourceSelector
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.coverage import Coverage
from keyvet._project.running.pytest_runner import PytestRunner, RunRequest
from keyvet._project.running.reports import TestOutcome, TestRun


class EvidenceCollector:
    """Reads the `coverage` of the tests that a `request` runs."""

    def __init__(self, runner: PytestRunner, files: ParsedFiles, coverage: Coverage, request: RunRequest) -> None:
        self._runner = runner
        self._files = files
        self._coverage = coverage
        self._request = request
        self._selector = SourceSelector(runner, files, coverage)

    def findings(self, tests: Sequence[TestRun]) -> Iterator[tuple[Path, list[ProjectFinding]]]:
        """The findings about some tests, for each file that defines any of them."""
        coverage = self._coverage
        by_file: defaultdict[Path, defaultdict[int, list[TestRun]]] = defaultdict(lambda: defaultdict(list))
        judged = {test.definition for test in tests}
        for test in coverage.report.own_tests:
            if test.definition and test.definition in judged and Path(test.definition[0]) in coverage.slots.ranges:
                by_file[Path(test.definition[0])][test.definition[1]].append(test)
        watched = [path for path in by_file if needs_watching(self._files[path].plan)]
        reports = dict(zip(watched, self._runner.run_tests([self._watch(path) for path in watched]), strict=True))
        sources = [self._files[path] for path in self._selector.used()]
        is_source = np.zeros(coverage.slots.count, bool)
        for file in sources:
            is_source[coverage.slots.of(file.path)] = True
        names = {name for file in sources for name in defined_names(file.tree) if not name.startswith("_")}

        def reaches_source(test: TestRun) -> bool:
            ran = (
                coverage.run_by(test)
                if set(test.arguments) - {"self"} or test.is_unittest
                else coverage.run_in_call(test)
            )
            return test.starts_a_process or bool(is_source[ran].any())

        for path, functions in by_file.items():
            evidence = {line: _evidence(runs, any(map(reaches_source, runs))) for line, runs in functions.items()}
            runs = reports[path].tests.values() if path in reports else ()
            object_sites = {site for run in runs for site in run.not_plain}
            packages = self._runner.layout.packages
            yield (
                path,
                tests_that_prove_nothing(
                    self._files[path].plan, evidence, coverage.lines_run(path), packages, object_sites, names
                ),
            )

    def _watch(self, path: Path) -> RunRequest:
        file = self._files[path]
        tests = [test for test in self._coverage.tests if test.definition and test.definition[0] == str(path)]
        details = {"watched": {"file": str(path), **AssertionExplainer(file.plan).sites()}}
        return self._request.only(tests).with_texts({path: file.text})._replace(details=details)


def _evidence(runs: Iterable[TestRun], reaches_source: bool) -> TestEvidence:
    runs = list(runs)
    passed = [run for run in runs if run.outcome is TestOutcome.PASSED]
    is_passing = bool(passed) and not any(run.has_failed for run in runs)
    return TestEvidence((passed or runs)[0].id, is_passing, len(passed) < len(runs), reaches_source)
