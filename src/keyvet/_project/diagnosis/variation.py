"""Run passing tests again under other conditions: another order, other hash seeds and another date.

Only the tests that could feel a seed or the date are run under those, which coverage shows. A failure then counts only
if a control run, which differs in that one condition, passes.
"""

import ast
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keyvet._languages.python.syntax import called_name, last_part
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.job import function_of
from keyvet._project.parsed import ParsedFiles
from keyvet._project.plan import name_or_attribute
from keyvet._project.running.coverage import Coverage
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import RunReport, TestOutcome, TestRun
from keyvet._project.running.requests import RunRequest

HASH_SEEDS = 2
# Under this many hash seeds, the order of a set of two looks steady once in 32 times.
HASH_SEEDS_FOR_SETS = 6
# The further runs take this many parameters of a function, and the quickest tests that fit in a share of the suite.
MAX_PARAMETERS = 3
MIN_SECONDS, SHARE_OF_SUITE = 0.3, 0.05
# This changes the year, the month, the day and the weekday.
DAYS_AHEAD = 400
CONTROL_HOURS = 3
_CLOCK_CALLS = {"now", "utcnow", "today", "time", "time_ns", "localtime", "gmtime", "ctime", "localdate"}
_RANDOM_WORDS = {"random", "randint", "randrange", "shuffle", "choice", "choices", "sample", "uniform"}


class VariationCheck:
    """Finds which of some tests, that passed when the `request` ran, pass only as it ran them.

    Afterwards, `unsteady` has those that failed under another seed, and `warnings` the others.
    """

    def __init__(self, runner: PytestRunner, files: ParsedFiles, coverage: Coverage, request: RunRequest) -> None:
        self.unsteady: list[TestRun] = []
        self.warnings: list[tuple[TestRun, ProjectFinding]] = []
        self._runner = runner
        self._files = files
        self._coverage = coverage
        self._request = request
        self._slots: dict[object, NDArray[np.bool_]] = {}

    def run(self, tests: Sequence[TestRun], reverse: RunRequest, reversed_report: RunReport) -> None:
        """`reverse` is the request for the tests in the opposite order and under seed 1, and has been run."""
        varying = self._sample(self._reaching(tests, _may_vary))
        dated = self._sample(self._reaching(tests, _reads_the_clock))
        seeds = range(HASH_SEEDS, HASH_SEEDS_FOR_SETS) if varying else ()
        requests = [self._request.only(varying)._replace(seed=seed) for seed in seeds]
        if dated:
            requests.append(self._ahead(dated, DAYS_AHEAD * 24))
        reports = self._runner.run_tests(requests)
        self.unsteady = [test for report in reports[: len(seeds)] for test in _failed(varying, report)]
        if dated:
            self._check_date(_failed(dated, reports[-1]))
        self._check_order(_failed(tests, reversed_report), reverse)

    def may_vary(self, tests: Sequence[TestRun]) -> bool:
        """Whether any of some tests runs a statement that may depend on the hash seed."""
        return any(self._reaching(tests, _may_vary))

    def _check_date(self, suspects: list[TestRun]) -> None:
        """A test that also fails at another hour of today only compares Python's clock with some other."""
        if not suspects:
            return
        hours = CONTROL_HOURS if datetime.now().hour < 12 else -CONTROL_HOURS
        control, again = self._runner.run_tests([self._ahead(suspects, each) for each in (hours, DAYS_AHEAD * 24)])
        for test in _failed(_passed(suspects, control), again):
            why = f"it passes today, and fails {DAYS_AHEAD} days from now"
            self._warn(FindingKind.DATE_DEPENDENT, test, again.tests[test.id], why)

    def _check_order(self, suspects: list[TestRun], reverse: RunRequest) -> None:
        if not suspects:
            return
        only = self._request.only(suspects)
        in_order, alone, again = self._runner.run_tests(
            [
                only._replace(tests=None, seed=1),
                only._replace(details={"is_each_alone": True}),
                reverse._replace(seed=0),
            ]
        )
        failing_alone = _failed(suspects, alone)
        self.unsteady += [test for test in _passed(suspects, again) if test not in failing_alone]
        self.unsteady += _failed(_passed(suspects, alone), in_order)
        for test in failing_alone:
            why = "it fails when it runs alone, so it needs a test before it"
            self._warn(FindingKind.ORDER_DEPENDENT, test, alone.tests[test.id], why)
        # Two tests that share state usually both fail in reverse, and one warning is enough.
        explained = {test.file for test in failing_alone}
        for test in _failed(_passed(suspects, alone), again):
            if test.file not in explained and test not in self.unsteady:
                why = "it passes alone, and fails after the tests that usually follow it"
                self._warn(FindingKind.ORDER_DEPENDENT, test, again.tests[test.id], why)

    def _warn(self, kind: FindingKind, test: TestRun, failed: TestRun, why: str) -> None:
        if all(function_of(other.id) != function_of(test.id) for other, _ in self.warnings):
            line = failed.failing_line or test.line or 1
            self.warnings.append((test, ProjectFinding(kind, line, test.id, why, function=test.line, is_warning=True)))

    def _ahead(self, tests: Collection[TestRun], hours: int) -> RunRequest:
        return self._request.only(tests)._replace(details={"seconds_ahead": hours * 3600})

    def _reaching(self, tests: Sequence[TestRun], is_wanted: Callable[[list[ast.AST]], bool]) -> Iterator[TestRun]:
        """The tests that run a wanted statement."""
        coverage = self._coverage
        if tests and is_wanted not in self._slots:
            self._slots[is_wanted] = np.zeros(coverage.slots.count, bool)
            for path in map(Path, coverage.report.imports.files):
                self._slots[is_wanted][coverage.slots_of(path, self._files[path].lines_using(is_wanted))] = True
        return (test for test in tests if self._slots[is_wanted][coverage.run_by(test)].any())

    def _sample(self, tests: Iterator[TestRun]) -> list[TestRun]:
        seconds = max(MIN_SECONDS, SHARE_OF_SUITE * sum(test.wall_seconds for test in self._coverage.tests))
        taken: Counter[str] = Counter()
        ranked = []
        for test in tests:
            taken[function_of(test.id)] += 1
            ranked.append((taken[function_of(test.id)] > MAX_PARAMETERS, test.wall_seconds, test))
        chosen = []
        for _, wall_seconds, test in sorted(ranked, key=lambda each: each[:2]):
            if seconds > 0:
                chosen.append(test)
            seconds -= wall_seconds
        return chosen


def _failed(tests: Sequence[TestRun], report: RunReport) -> list[TestRun]:
    return [test for test in tests if test.id in report.tests and report.tests[test.id].has_failed]


def _passed(tests: Sequence[TestRun], report: RunReport) -> list[TestRun]:
    return [test for test in tests if test.id in report.tests and report.tests[test.id].outcome is TestOutcome.PASSED]


def _may_vary(nodes: list[ast.AST]) -> bool:
    """Whether a statement makes a set for more than a test of membership, or uses random numbers."""
    only_searched = {side for node in nodes if isinstance(node, ast.Compare) for side in (node.left, *node.comparators)}
    for node in nodes:
        match node:
            case ast.Set() | ast.SetComp() | ast.Call(ast.Name("set" | "frozenset" | "hash")):
                if node not in only_searched:
                    return True
            case ast.Name(name) | ast.Attribute(attr=name) if name in _RANDOM_WORDS:
                return True
            case ast.BinOp(left) if last_part(called_name(left)) in ("keys", "items"):
                return True
    return False


def _reads_the_clock(nodes: list[ast.AST]) -> bool:
    names = {name_or_attribute(node) for node in nodes}
    return not _CLOCK_CALLS.isdisjoint(names)
