"""Choose the source files that get mutants, and the mutants to try."""

import math
import os
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from keyvet._project.mutation.mutants import Mutant, mutants_of
from keyvet._project.mutation.planning import MutantPlanner
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.coverage import Coverage
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import TestRun

# Generated, copied from elsewhere, or no part of what the project ships.
_LEFT_OUT = ("*/migrations/*", "*/_vendor/*", "*/vendor/*", "*_pb2*.py", "*/_version.py", "/setup.py", "/manage.py")
# A mutant of what runs at import can cost a hundred times as much as another, since it meets every test. Together they
# get this many runs of a test for each mutant that is allowed, which is less than the others take.
TESTS_PER_MUTANT = 8


class SourceSelector:
    """Picks source files and mutants by what the tests ran."""

    def __init__(self, runner: PytestRunner, files: ParsedFiles, coverage: Coverage) -> None:
        self._runner = runner
        self._files = files
        self._coverage = coverage
        collected = set(map(Path, coverage.report.imports.collected))
        tests = coverage.report.files_with_tests
        self.sources = [
            path
            for path in coverage.slots.ranges
            if (path not in collected and runner.is_source(path))
            or (str(path) in coverage.report.imports.files and tests and runner.layout.is_shipped(path, tests))
        ]

    def used(self) -> list[Path]:
        """The source files that the tests import or run."""
        coverage = self._coverage
        imported = coverage.report.imports.files
        return [path for path in self.sources if str(path) in imported or coverage.reaching(coverage.slots_of(path))]

    def whole_project(self) -> list[Path]:
        """The files that the tests use, and all the others in the same packages."""
        used = self.used()
        layout = self._runner.layout
        packages = {layout.module_name(path).partition(".")[0] for path in used}
        return [path for path in self.sources if layout.module_name(path).partition(".")[0] in packages]

    def main_module(self, tests: Iterable[TestRun]) -> Path | None:
        """The file that some tests are mostly about: it has the most statements that they and few others run."""
        coverage = self._coverage
        indexes = [coverage.indexes[test.id] for test in tests if test.id in coverage.indexes]
        scores = {}
        for path in self.used():
            table = coverage.table(coverage.slots_of(path))
            ours = table[:, indexes].sum(axis=1)
            scores[path] = float(np.sum((ours / table.sum(axis=1)) ** 2)), len(self._files[path].text)
        return max(scores, key=scores.__getitem__, default=None)

    def mutants_in(self, paths: Iterable[Path]) -> list[Mutant]:
        """The mutants of some files, but not of those that are left out."""
        mutants = (
            mutant
            for path in paths
            if not self.is_left_out(path)
            for mutant in mutants_of(self._files[path], self.name_of(path))
        )
        return [mutant for mutant in mutants if not mutant.may_go_unreached or self._tests_reaching(mutant)]

    def reached_by(self, mutants: Iterable[Mutant], tests: Iterable[TestRun]) -> list[Mutant]:
        indexes = {self._coverage.indexes.get(test.id) for test in tests}
        return [mutant for mutant in mutants if not indexes.isdisjoint(self._tests_reaching(mutant))]

    def is_left_out(self, path: Path) -> bool:
        if path == self._runner.layout.module:
            return False
        name = self.name_of(path)
        patterns = [pattern.removeprefix("./").rstrip("/") for pattern in self._runner.settings.exclude]
        is_excluded = any(fnmatch(name, pattern) or fnmatch(name, f"{pattern}/*") for pattern in patterns)
        return is_excluded or any(fnmatch(f"/{name}", pattern) for pattern in _LEFT_OUT)

    def name_of(self, path: Path) -> str:
        return os.path.relpath(path, self._runner.layout.root)

    def _tests_reaching(self, mutant: Mutant) -> list[int]:
        return self._coverage.reaching(self._coverage.slots_of(mutant.file.path, mutant.lines))


def without_excess(mutants: Sequence[Mutant], limit: int, planner: MutantPlanner) -> list[Mutant]:
    """The mutants, with only as many of those that meet every test as suit a run of `limit` mutants."""
    costly = list(filter(planner.meets_every_test, mutants))
    excess = set(costly).difference(sample(costly, math.ceil(TESTS_PER_MUTANT * limit / max(1, len(planner.tests)))))
    return [mutant for mutant in mutants if mutant not in excess]


def sample(mutants: Sequence[Mutant], limit: int, first: Collection[Mutant] = ()) -> list[Mutant]:
    """Up to `limit` of the mutants, in their order, with the `first` ones before any others.

    They are drawn by their ids, so that a change to the source leaves most of the sample as it was.
    """
    preferred = set(first)
    chosen = set(sorted(mutants, key=lambda mutant: (mutant not in preferred, mutant.id))[:limit])
    return [mutant for mutant in mutants if mutant in chosen]
