"""Reuse a mutant's result from an earlier run, for as long as all that it depended on is unchanged.

A result depends on three things. The *common* part is the environment, the project's other files, and the code that
runs at import. The *mutant's* part is its edit, its function, and the functions that this one names, since a mutant can
lead there when no test does. A *test's* part is its own file and every function that it runs. A catch holds while the
test that made it is unchanged. A miss holds for each unchanged test, so only new and changed tests are run again.
"""

import re
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keyvet._languages.python.syntax import walk
from keyvet._project.discovery.contents import digest_of
from keyvet._project.guest.mutation.suite_check import CAUGHT, TIMED_OUT
from keyvet._project.mutation.planning import MutantPlan, MutantPlanner
from keyvet._project.parsed import FunctionScope, ParsedFile, ParsedFiles
from keyvet._project.plan import name_or_attribute
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.requests import RunRequest

UNDECIDED = "undecided"
# Nearly every change touches these, and no catch depends on them unless some code names such a file.
_PROSE = (".md", ".rst")
_NAMES_PROSE = re.compile(r"""\.(md|rst)["']""")
_IMPORT = re.compile(r"^\s*(?:from|import) (?:[^(\n]*\([^)]*\)|.*)", re.MULTILINE)


class MutantResult(NamedTuple):
    """A mutant's status, and the test that caught it, if one did."""

    status: str
    test: str | None = None


class StoredResults:
    """The results of earlier runs of some tests, which the `request` runs."""

    def __init__(self, runner: PytestRunner, files: ParsedFiles, planner: MutantPlanner, request: RunRequest) -> None:
        self._runner = runner
        self._files = files
        self._planner = planner
        self._request = request
        coverage = planner.coverage
        in_use = (path for path in coverage.slots.ranges if coverage.reaching(coverage.slots.of(path)))
        self._paths = sorted({*map(Path, coverage.report.imports.files), *in_use})
        self._digest_of_test = cache(self._digest_of_test_uncached)
        self._digest_of_function = cache(self._digest_of_function_uncached)

    def look_up(self, plan: MutantPlan) -> MutantResult | MutantPlan:
        """The stored result if it holds, or else the plan, without the tests that are known to miss the mutant."""
        stored = self._runner.cache.get(self._key(plan))
        if not stored:
            return plan
        known = set(stored["tests"])
        left = [test for test in plan.tests if self._digest_of_test(test) not in known]
        if stored["status"] in (CAUGHT, TIMED_OUT) and stored["test"]:
            return MutantResult(stored["status"], stored["test"]) if len(left) < len(plan.tests) else plan
        if not left and (stored["status"] not in (CAUGHT, TIMED_OUT) or len(known) == len(plan.tests)):
            return MutantResult(stored["status"])
        return plan._replace(tests=left) if stored["status"] not in (CAUGHT, TIMED_OUT, UNDECIDED) else plan

    def store(self, results: list[tuple[MutantPlan, MutantResult]]) -> None:
        values: dict[str, Any] = {}
        for plan, result in results:
            tests = [self._planner.coverage.indexes[result.test]] if result.test else plan.tests
            values[self._key(plan)] = {**result._asdict(), "tests": list(map(self._digest_of_test, tests))}
        self._runner.cache.put(values)

    def _key(self, plan: MutantPlan) -> str:
        mutant = plan.mutant
        file, function, edit = mutant.file, mutant.function, mutant.edit
        start = function.start if function else 0
        own = self._digest_of_function(file, function) if function else file.text
        return digest_of([self._common, file.path, own, edit.start - start, edit.end - start, edit.new])

    @cached_property
    def _common(self) -> str:
        runner, coverage = self._runner, self._planner.coverage
        texts = [self._files[path].text for path in self._paths]
        reads_prose = any(map(_NAMES_PROSE.search, texts))
        left_out = (".py",) if reads_prose else (".py", *_PROSE)
        others = [pair for pair in runner.contents.digests.items() if pair[0].suffix not in left_out]
        collected = set(coverage.report.imports.collected)
        imported = {word for text in texts for found in _IMPORT.findall(text) for word in re.findall(r"\w+", found)}
        at_import = []
        for path in self._paths:
            # A file of tests is part of its own tests, unless another file takes something from it.
            if str(path) not in collected or path.stem in imported:
                at_import += self._run_at_import(self._files[path])
        return digest_of([runner.environment_digest, runner.borrowed, self._request.folder, others, *at_import])

    def _run_at_import(self, file: ParsedFile) -> list[str]:
        """The lines of a file that are outside its functions, with the functions that run as it is imported."""
        coverage = self._planner.coverage
        lines = list(file.source.lines)
        for function in file.functions:
            if not coverage.ran_at_import(coverage.slots.of(file.path, function.lines)):
                first = function.node.body[0].lineno if function.node.decorator_list else function.lines.start
                lines[first - 1 : function.lines.stop - 1] = [""] * (function.lines.stop - first)
        return [str(file.path), *filter(str.strip, lines)]

    @cached_property
    def _slot_digests(self) -> Any:
        """For each slot, a number that stands for its function's text and its own place in that."""
        slots = self._planner.coverage.slots
        digests = np.zeros(slots.count, np.uint64)
        for file in map(self._files.__getitem__, self._paths):
            for function in file.functions:
                own = slots.of(file.path, function.lines)
                number = int(digest_of([file.path, file.text[function.start : function.end]])[:16], 16)
                digests[own] = np.arange(1, 2 * len(own), 2, dtype=np.uint64) * np.uint64(number)
        return digests

    @cached_property
    def _functions_by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for file in map(self._files.__getitem__, filter(self._runner.is_source, self._paths)):
            for function in file.functions:
                by_name[function.node.name].append(file.text[function.start : function.end])
        return by_name

    def _digest_of_function_uncached(self, file: ParsedFile, function: FunctionScope) -> str:
        names = sorted(set(map(name_or_attribute, walk(function.node))))
        named = (text for name in names for text in self._functions_by_name.get(name, ()))
        return digest_of([function.name, file.text[function.start : function.end], *named])

    def _digest_of_test_uncached(self, index: int) -> str:
        coverage = self._planner.coverage
        test = self._planner.tests[index]
        path = Path(test.file)
        ran = (
            int(self._slot_digests[coverage.run_by(coverage.tests[index])].sum()) if index < len(coverage.tests) else 0
        )
        return digest_of([test.id, self._request.texts.get(path) or self._runner.contents.digests.get(path), ran])[:12]
