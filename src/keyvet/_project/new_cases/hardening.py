"""Add the cases that a project's tests lack: search for them, write them, and keep those that work under pytest."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from keyvet._core.edits import Edit, apply, without_overlaps
from keyvet._project.diagnosis.variation import HASH_SEEDS
from keyvet._project.discovery.files import PythonFile
from keyvet._project.findings import FindingKind, ProjectFinding, Remedy
from keyvet._project.guest.mutation.suite_check import CAUGHT, TIMED_OUT
from keyvet._project.mutation.analysis import CAUGHT_BY_NEW, MutationResults
from keyvet._project.mutation.mutants import WHOLE_FILE, Mutant
from keyvet._project.mutation.planning import MutantPlanner
from keyvet._project.mutation.reuse import MutantResult
from keyvet._project.mutation.runner import MutationRunner
from keyvet._project.mutation.selection import SourceSelector
from keyvet._project.new_cases.search import CaseSearch, ChosenCase, SearchSettings, SearchTarget
from keyvet._project.new_cases.writer import Additions, CaseWriter, NewCase
from keyvet._project.parsed import ParsedFile, ParsedFiles
from keyvet._project.running.coverage import Coverage
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import RunReport, TestOutcome

# Each round drops the cases that did not work, and runs the file again with the rest.
MAX_VALIDATION_ROUNDS = 4


class _ValidatedCases(NamedTuple):
    """New cases that work, and their edits."""

    cases: list[ChosenCase]
    additions: Additions


class Hardener:
    """Adds cases, to some `test_files`, for the mutants and wrong programs that the tests pass.

    `edits` are those that were given and the new cases' together. They and the `findings` are by their file.
    """

    def __init__(
        self,
        runner: PytestRunner,
        files: ParsedFiles,
        mutation: MutationRunner,
        selector: SourceSelector,
        references: Sequence[PythonFile],
        test_files: Sequence[Path],
        edits: Mapping[Path, list[Edit]],
    ) -> None:
        self.edits = dict(edits)
        self.findings: defaultdict[Path, list[ProjectFinding]] = defaultdict(list)
        self.notes: list[str] = []
        self.inputs_tried = 0
        self._runner = runner
        self._files = files
        self._mutation = mutation
        self._coverage = mutation.planner.coverage
        self._selector = selector
        self._references = references
        self._test_files = test_files

    def run(
        self, results: MutationResults, programs: Mapping[Mutant, ProjectFinding], settings: SearchSettings
    ) -> None:
        """What the new cases catch is recorded in the `results`, and in the findings of the wrong `programs`."""
        by_module: defaultdict[ParsedFile, list[Mutant]] = defaultdict(list)
        for mutant in (*results.survivors(), *programs):
            by_module[mutant.file].append(mutant)
        for module, mutants in by_module.items():
            tests = self._file_for(module)
            if tests is None or not settings.adds_cases:
                continue
            for mutant in self._add_cases(module, tests, mutants, settings):
                if mutant in programs:
                    programs[mutant].why += "; a new case catches it"
                else:
                    results.results[mutant] = MutantResult(CAUGHT_BY_NEW)

    def _file_for(self, module: ParsedFile) -> ParsedFile | None:
        """The file that has the most tests which reach a module, of those that have no new cases yet."""
        coverage = self._coverage
        counts = Counter(
            Path(coverage.tests[index].file) for index in coverage.reaching(coverage.slots.of(module.path))
        )
        free = [path for path in self._test_files if path not in self.findings and self._files[path].is_parsed]
        return self._files[max(free, key=counts.__getitem__)] if free else None

    def _add_cases(
        self, module: ParsedFile, tests: ParsedFile, mutants: list[Mutant], settings: SearchSettings
    ) -> list[Mutant]:
        name = self._coverage.report.imports.files.get(str(module.path)) or self._runner.layout.module_name(module.path)
        request = self._mutation.request._replace(files=[tests.path], module=module.path)
        texts = [each.text for each in self._references] if module.path == self._runner.layout.module else [module.text]
        text = apply(tests.text, self.edits.get(tests.path, []))
        target = SearchTarget(
            request.with_details(module_name=name, file=str(tests.path)), module, texts, tests.path, text
        )
        search = CaseSearch(self._runner, self._mutation, target, mutants)
        cases = sorted(search.run(settings), key=lambda case: min(case.exposes))
        self.inputs_tried += search.tried
        own = [test for test in self._coverage.report.own_tests if test.file == str(tests.path)]
        is_unittest = bool(own) and all(test.is_unittest for test in own)
        validated = self._validate(
            target, mutants, cases, CaseWriter(tests.plan, name, module.text, search.spellings, is_unittest)
        )
        if validated is None:
            return []
        self.edits[tests.path] = self._edits_with(tests.path, validated.additions)
        line = tests.source.line_of(validated.additions.edits[-1].start)
        for case, test in zip(validated.cases, validated.additions.names, strict=True):
            why = _what_it_catches([mutants[index] for index in case.exposes])
            self.findings[tests.path].append(
                ProjectFinding(FindingKind.MISSING_CASE, line, test, why, remedy=Remedy.ADD, is_trusted=True)
            )
        return [mutants[index] for case in validated.cases for index in case.exposes]

    def _validate(
        self, target: SearchTarget, mutants: list[Mutant], cases: list[ChosenCase], writer: CaseWriter
    ) -> _ValidatedCases | None:
        """Keep the cases that, as part of the whole file, pass on every reference each time and catch something."""
        slots = self._coverage.slots
        for _ in range(MAX_VALIDATION_ROUNDS):
            if not cases:
                break
            additions = writer.additions([NewCase(case.candidate, case.outcome) for case in cases])
            text = apply(self._files[target.tests].text, self._edits_with(target.tests, additions))
            request = target.request.with_texts({target.tests: text})
            reports = self._runner.run_tests(
                [
                    request.with_texts({target.module.path: reference})
                    .with_details(slots=slots.for_guest())
                    ._replace(seed=seed)
                    for reference, seed in product(target.references, range(HASH_SEEDS))
                ]
            )
            steady = set.intersection(*map(_passing_names, reports))
            if not steady.issuperset(additions.names):
                cases = [case for case, name in zip(cases, additions.names, strict=True) if name in steady]
                continue
            old = [test.id for test in reports[0].own_tests if test.id.rpartition("::")[2] not in additions.names]
            planner = MutantPlanner(self._files, Coverage(slots, reports[0]), old)
            exposed = [mutants[index] for case in cases for index in case.exposes]
            results = MutationRunner(self._runner, self._files, planner, request).results(exposed)
            caught = {mutant for mutant, result in results.items() if result.status in (CAUGHT, TIMED_OUT)}
            cases = [
                case._replace(exposes=[index for index in case.exposes if mutants[index] in caught]) for case in cases
            ]
            if all(case.exposes for case in cases):
                return _ValidatedCases(cases, additions)
            cases = [case for case in cases if case.exposes]
        return None

    def _edits_with(self, path: Path, additions: Additions) -> list[Edit]:
        return without_overlaps(dict.fromkeys([*self.edits.get(path, ()), *additions.edits]))


def _what_it_catches(mutants: list[Mutant]) -> str:
    lines = sorted({mutant.lines[0] for mutant in mutants if mutant.shown.reason != WHOLE_FILE})
    caught = [mutant.id for mutant in mutants if mutant.shown.reason == WHOLE_FILE]
    if lines:
        noun = "lines" if len(lines) > 1 else "line"
        caught.insert(0, f"mutants of {noun} {', '.join(map(str, lines))} of {mutants[0].file.name}")
    return f"it catches {' and '.join(caught)}"


def _passing_names(report: RunReport) -> set[str]:
    """The names of the tests that passed, without their file or class."""
    return {test.id.rpartition("::")[2] for test in report.tests.values() if test.outcome is TestOutcome.PASSED}
