"""Gather what a run showed of each passing test, and hand it to the checks for tests that prove nothing."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from keyvet._languages.python.parsing import first_line
from keyvet._project.assertions import AssertionExplainer
from keyvet._project.diagnosis.always_true import SourceOutline
from keyvet._project.diagnosis.never_checks import sole_all
from keyvet._project.diagnosis.outline import FileOutline, TestOutline
from keyvet._project.diagnosis.proving_nothing import TestEvidence, tests_that_prove_nothing
from keyvet._project.diagnosis.vacuous import needs_watching
from keyvet._project.findings import ProjectFinding
from keyvet._project.mutation.selection import SourceSelector
from keyvet._project.parsed import ParsedFile, ParsedFiles
from keyvet._project.running.coverage import Coverage
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import TestOutcome, TestRun
from keyvet._project.running.requests import RunRequest

# Nothing defines this name, so reading it raises an error that says so.
_NO_ITEMS = "_keyvet_no_items_"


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
            is_source[coverage.slots_of(file.path)] = True
        source = SourceOutline(file.tree for file in sources)
        emptied = self._with_empty_all(by_file)

        def reaches_source(test: TestRun) -> bool:
            ran = (
                coverage.run_by(test)
                if set(test.arguments) - {"self"} or test.is_unittest
                else coverage.run_in_call(test)
            )
            return test.starts_a_process or bool(is_source[ran].any())

        for path, functions in by_file.items():
            evidence = {
                line: _evidence(runs, any(map(reaches_source, runs)), _Started(coverage, sources, runs), emptied)
                for line, runs in functions.items()
            }
            runs = reports[path].tests.values() if path in reports else ()
            object_sites = {site for run in runs for site in run.not_plain}
            packages = self._runner.layout.packages
            yield (
                path,
                tests_that_prove_nothing(
                    self._files[path].plan, evidence, coverage.lines_run(path), packages, object_sites, source
                ),
            )

    def _with_empty_all(self, by_file: Mapping[Path, Mapping[int, list[TestRun]]]) -> set[str]:
        """The ids of the tests whose one check is an `all` of no items, which takes one more run of such tests."""
        texts, tests = {}, []
        for path, functions in by_file.items():
            file = self._files[path]
            if not re.search(r"\ball\(", file.text):
                continue
            outline = FileOutline(file.plan.tree, self._runner.layout.packages, ())
            iterables = []
            for function in outline.functions:
                runs = [run for run in functions.get(first_line(function), ()) if run.outcome is TestOutcome.PASSED]
                iterable = sole_all(TestOutline(function, outline)) if runs else None
                if iterable:
                    iterables.append(iterable)
            if iterables:
                texts[path] = _demanding_items(file.text, iterables)
                # The file's other tests run too, since they may be what makes the items.
                tests += [test for test in self._coverage.tests if test.definition and test.definition[0] == str(path)]
        if not texts:
            return set()
        [report] = self._runner.run_tests([self._request.only(tests).with_texts(texts)])
        return {test.id for test in report.own_tests if any(_NO_ITEMS in each.text for each in test.failures)}

    def _watch(self, path: Path) -> RunRequest:
        file = self._files[path]
        tests = [test for test in self._coverage.tests if test.definition and test.definition[0] == str(path)]
        details = {"watched": {"file": str(path), **AssertionExplainer(file.plan).sites()}}
        return self._request.only(tests).with_texts({path: file.text})._replace(details=details)


class _Started:
    """The names of the source's functions that some runs started. Few tests are asked, so it is worked out late."""

    def __init__(self, coverage: Coverage, sources: Sequence[ParsedFile], runs: Sequence[TestRun]) -> None:
        self._coverage = coverage
        self._sources = sources
        self._runs = runs

    def __contains__(self, name: object) -> bool:
        slots = [
            self._coverage.slots_of(file.path, [function.node.body[0].lineno])
            for file in self._sources
            for function in file.functions
            if function.node.name == name
        ]
        return any(np.isin(each, self._coverage.run_by(run)).any() for run in self._runs for each in slots)


def _evidence(runs: Sequence[TestRun], reaches_source: bool, started: _Started, emptied: set[str]) -> TestEvidence:
    passed = [run for run in runs if run.outcome is TestOutcome.PASSED]
    has_failed = any(run.has_failed for run in runs)
    return TestEvidence(
        (passed or runs)[0].id,
        is_passing=bool(passed) and not has_failed,
        is_partly_skipped=len(passed) < len(runs),
        reaches_source=reaches_source,
        is_skipped=not (passed or has_failed),
        starts_a_process=any(run.starts_a_process for run in runs),
        started=started,
        has_empty_all=all(run.id in emptied for run in runs),
    )


def _demanding_items(text: str, iterables: Iterable[ast.expr]) -> str:
    """A file's text, with each of some iterables made to raise an error if it has no items."""
    lines = text.encode().splitlines(keepends=True)
    for node in sorted(iterables, key=lambda node: node.lineno, reverse=True):
        for line, column, added in (
            (node.end_lineno or node.lineno, node.end_col_offset, f")] or {_NO_ITEMS})"),
            (node.lineno, node.col_offset, "([*("),
        ):
            lines[line - 1] = lines[line - 1][:column] + added.encode() + lines[line - 1][column:]
    return b"".join(lines).decode()
