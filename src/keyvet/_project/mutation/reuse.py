"""Reuse a mutant's result from an earlier run, for as long as all that it depended on is unchanged.

A result depends on three things. The *common* part is the environment, the project's other files, and the code that
runs at import or in a fixture of the whole session. The *mutant's* part is its edit and every function that its runs
entered, since a mutant can lead where no test does. A *test's* part is its own file and every function that it runs.
A catch holds while the test that made it is unchanged. A miss holds for each unchanged test, so only new and changed
tests are run again.
"""

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keyvet._core.tasks import Row
from keyvet._languages.python.parsing import Definition
from keyvet._languages.python.syntax import is_inert, is_main_guard, walk
from keyvet._project.discovery.contents import digest_of
from keyvet._project.guest.job import is_for_testing
from keyvet._project.guest.mutation.suite_check import CAUGHT, TIMED_OUT
from keyvet._project.mutation.mutants import HUNK
from keyvet._project.mutation.planning import MutantPlan, MutantPlanner
from keyvet._project.parsed import FunctionScope, ParsedFile, ParsedFiles
from keyvet._project.running.coverage import decoded_slots
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.requests import RunRequest

UNDECIDED = "undecided"
# Nearly every change touches these, and no catch depends on them unless they lie among the tests, or some code
# names such a file or lists a folder.
_PROSE = (".md", ".rst")
_MAY_READ_PROSE = re.compile(r"""\.(md|rst)["']|\b(iterdir|listdir|scandir|[ir]?glob|os\.walk)\(""")
_READS_TEXT = re.compile(r"\b(getsource\w*|getdoc)\(")
_READS_SIGNATURES = re.compile(r"\b((signature|getfullargspec|get_type_hints)\(|__((kw)?defaults|annotations)__)")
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
        in_use = (path for path in coverage.slots.ranges if coverage.reaching(coverage.slots_of(path)))
        self._paths = sorted({*map(Path, coverage.report.imports.files), *in_use})
        self._digest_of_test = cache(self._digest_of_test_uncached)
        self._entered_before: dict[str, list[int]] = {}

    def slots_to_watch(self) -> dict[str, list[int]]:
        """The slots of the files in which a mutant's run must tell which functions it enters."""
        slots = self._planner.coverage.slots.for_guest()
        return {str(path): slots[str(path)] for path in self._shared if str(path) in slots and self._runner.cache.is_on}

    def look_up(self, plan: MutantPlan) -> MutantResult | MutantPlan:
        """The stored result if it holds, or else the plan, without the tests that are known to miss the mutant."""
        stored = self._runner.cache.get(self._key(plan))
        if not stored or not self._numbers.issuperset(stored["entered"]):
            return plan
        known = set(stored["tests"])
        left = [test for test in plan.tests if self._digest_of_test(test) not in known]
        if stored["status"] in (CAUGHT, TIMED_OUT) and stored["test"]:
            return MutantResult(stored["status"], stored["test"]) if len(left) < len(plan.tests) else plan
        if not left and (stored["status"] not in (CAUGHT, TIMED_OUT) or len(known) == len(plan.tests)):
            return MutantResult(stored["status"])
        if stored["status"] in (CAUGHT, TIMED_OUT, UNDECIDED):
            return plan
        self._entered_before[self._key(plan)] = stored["entered"]
        return plan._replace(tests=left)

    def store(self, results: Iterable[tuple[MutantPlan, MutantResult, Row]]) -> None:
        """Keep each result, with its plan as it was before `look_up` and the guest's event for it."""
        if not self._runner.cache.is_on:
            return
        values: dict[str, Any] = {}
        for plan, result, event in results:
            key = self._key(plan)
            tests = [self._planner.coverage.indexes[result.test]] if result.test else plan.tests
            entered = sorted({*self._entered(plan, event), *self._entered_before.get(key, ())})
            values[key] = {**result._asdict(), "tests": list(map(self._digest_of_test, tests)), "entered": entered}
        self._runner.cache.put(values)

    def _entered(self, plan: MutantPlan, event: Row) -> list[int]:
        """The numbers of the functions that a mutant's runs may have entered. If it has no event, that is all."""
        if not event:
            return list(self._numbers)
        slots = decoded_slots([event["hits"]] if event["hits"] else [])
        if not event["was_swapped"]:  # then its own file had no probes
            slots = np.concatenate((slots, self._planner.coverage.slots_of(plan.mutant.file.path)))
        return [number for number in np.unique(self._function_numbers[slots]).tolist() if number]

    def _key(self, plan: MutantPlan) -> str:
        mutant = plan.mutant
        file, edit = mutant.file, mutant.edit
        # A hunk moves the lines after it, so that their probes tell nothing.
        function = mutant.function if edit.reason != HUNK else None
        start, end = (function.start, function.end) if function else (0, len(file.text))
        own = function.name if function else "", file.text[start:end]
        return digest_of([self._common, file.path, *own, edit.start - start, edit.end - start, edit.new])

    @cached_property
    def _shared(self) -> list[Path]:
        """The files that any test may run. A file of tests is one only if another takes something from it."""
        texts = (self._files[path].text for path in self._paths)
        imported = {word for text in texts for found in _IMPORT.findall(text) for word in re.findall(r"\w+", found)}
        collected = set(self._planner.coverage.report.imports.collected)
        return [path for path in self._paths if str(path) not in collected or path.stem in imported]

    @cached_property
    def _common(self) -> str:
        runner = self._runner
        reads_prose = self._mentions(_MAY_READ_PROSE)
        in_use = set(self._paths)

        def is_other(path: Path) -> bool:
            if path.suffix == ".py":  # which a mutant may be the first to import, or a test may read as data
                return path not in in_use and not is_for_testing(path.name)
            return (
                reads_prose or path.suffix not in _PROSE or is_for_testing(str(path.relative_to(runner.contents.top)))
            )

        others = [pair for pair in runner.contents.digests.items() if is_other(pair[0])]
        reads_signatures = self._mentions(_READS_SIGNATURES)
        early = [line for path in self._shared for line in self._run_early(self._files[path], reads_signatures)]
        if self._mentions(_READS_TEXT):
            early += (self._files[path].text for path in self._shared)
        for path in sorted(in_use.difference(self._shared)):
            early += map(self._files[path].source.of, filter(_acts_outside, self._files[path].tree.body))
        return digest_of([runner.environment_digest, runner.borrowed, self._request.folder, others, *early])

    def _mentions(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(self._files[path].text) for path in self._paths)

    def _run_early(self, file: ParsedFile, with_signatures: bool) -> list[str]:
        """The lines of a file that are outside its functions, with the functions that run before a mutant's fork."""
        coverage = self._planner.coverage
        # A blank line matters only inside a statement, where it may be part of a string.
        lines = [
            line if line.strip() or at in file.statement_lines else "" for at, line in enumerate(file.source.lines, 1)
        ]
        for function in file.functions:
            slots = coverage.slots_of(file.path, function.lines)
            if not coverage.ran_at_import(slots) and not coverage.ran_in_lasting_fixture(slots):
                keeps_signature = with_signatures or _can_act_unnamed(function)
                first = _first_line_after_signature(function) if keeps_signature else function.lines.start
                lines[first - 1 : function.lines.stop - 1] = [""] * (function.lines.stop - first)
        return [str(file.path), *filter(None, lines)]

    @cached_property
    def _function_numbers(self) -> Any:
        """For each slot, a number that stands for its function's name and text, or 0 if it is in none."""
        coverage = self._planner.coverage
        numbers = np.zeros(coverage.slots.count, np.uint64)
        for file in map(self._files.__getitem__, self._paths):
            # Of two functions with one name the later is used, so a new one must change the number of the old.
            names = Counter(function.name for function in file.functions)
            for function in file.functions:
                own = file.path, function.name, names[function.name], file.text[function.start : function.end]
                numbers[coverage.slots_of(file.path, function.lines)] = int(digest_of(own)[:15], 16)
        return numbers

    @cached_property
    def _numbers(self) -> set[int]:
        return set(np.unique(self._function_numbers).tolist())

    def _digest_of_test_uncached(self, index: int) -> str:
        coverage = self._planner.coverage
        test = self._planner.tests[index]
        path = Path(test.file)
        is_real = index < len(coverage.tests)
        ran = int(self._function_numbers[coverage.run_by(coverage.tests[index])].sum()) if is_real else 0
        text = self._request.texts.get(path) or self._runner.contents.digests.get(path)
        return digest_of([test.id, text, ran])[:12]


def _acts_outside(statement: ast.stmt) -> bool:
    """Whether a top-level statement in a file of tests does more than bind names, so that other files may see it."""
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        has_call = any(isinstance(node, ast.Call) for node in walk(statement))
        return has_call or not all(isinstance(target, ast.Name) for target in targets)
    only_binds = isinstance(statement, Definition | ast.Import | ast.ImportFrom)
    return not (only_binds or is_inert(statement) or is_main_guard(statement))


def _first_line_after_signature(function: FunctionScope) -> int:
    """The line on which its body starts, or the next if the body shares that with the `def`."""
    return max(function.node.body[0].lineno, function.node.lineno + 1)


def _can_act_unnamed(function: FunctionScope) -> bool:
    """Whether just defining a function can matter: a decorator may register it, and it may override or hide another."""
    name = function.node.name
    return bool(function.node.decorator_list or function.classes) or name.startswith("__") or name in vars(builtins)
