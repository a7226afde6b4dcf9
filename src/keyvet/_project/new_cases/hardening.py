"""Add the cases that a file of tests lacks: search for them, write them, and keep those that work under pytest."""

from collections.abc import Mapping
from typing import NamedTuple

from keyvet._core.edits import Edit, apply, without_overlaps
from keyvet._project.diagnosis.audit import SuiteAudit
from keyvet._project.findings import FindingKind, ProjectFinding, Remedy
from keyvet._project.guest.mutation.suite_check import CAUGHT
from keyvet._project.mutation.analysis import CAUGHT_BY_NEW, MutationAnalysis
from keyvet._project.mutation.runner import FaultyVersion
from keyvet._project.new_cases.search import CaseSearch, ChosenCase, SearchSettings
from keyvet._project.new_cases.writer import Additions, CaseWriter, NewCase
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import RunReport, TestOutcome

# Each round drops the cases that did not work, and runs the file again with the rest.
MAX_VALIDATION_ROUNDS = 4


class _ValidatedCases(NamedTuple):
    """New cases that work, their edits, and the status of each faulty version once they are in the file."""

    cases: list[ChosenCase]
    additions: Additions
    statuses: list[str | None]


class FileHardener:
    """Adds cases for the faulty versions that an analysis found to pass: first its mutants, then its wrong programs.

    `edits` are the analysis's and the new cases' together. What the new cases catch is recorded in the analysis.
    """

    def __init__(self, runner: PytestRunner, audit: SuiteAudit, analysis: MutationAnalysis) -> None:
        self.edits = analysis.edits
        self.findings: list[ProjectFinding] = []
        self.inputs_tried = 0
        self._runner = runner
        self._audit = audit
        self._analysis = analysis
        self._missed = analysis.results.missed()
        self._versions = [FaultyVersion.of_mutant(analysis.results.mutants[index]) for index in self._missed]
        for program in analysis.passing_programs:
            whole_text = Edit(0, len(audit.module.text), program.file.text, "")
            self._versions.append(FaultyVersion(whole_text))

    def add_cases(self, settings: SearchSettings) -> None:
        if not self._versions or not settings.budget:
            return
        search = CaseSearch(self._runner, self._audit, self._analysis, self._versions)
        cases = search.run(settings)
        self.inputs_tried = search.tried
        cases.sort(key=lambda case: min(case.exposes))
        validated = self._validate(cases, self._writer(search.spellings))
        if validated is None:
            return
        self.edits = self._edits_with(validated.additions)
        self._record_catches(validated.statuses)
        line = self._audit.plan.source.line_of(validated.additions.edits[-1].start)
        for case, name in zip(validated.cases, validated.additions.names, strict=True):
            why = self._what_it_catches(case)
            self.findings.append(
                ProjectFinding(FindingKind.MISSING_CASE, line, name, why, remedy=Remedy.ADD, is_trusted=True)
            )

    def _writer(self, spellings: Mapping[str, str]) -> CaseWriter:
        tests = self._audit.baseline.own_tests
        is_unittest = bool(tests) and all(test.is_unittest for test in tests)
        module_name = self._runner.layout.module_names[0]
        return CaseWriter(self._audit.plan, module_name, self._audit.module.text, spellings, is_unittest)

    def _validate(self, cases: list[ChosenCase], writer: CaseWriter) -> _ValidatedCases | None:
        """Keep the cases that, as part of the whole file, pass on every reference each time and catch something."""
        for _ in range(MAX_VALIDATION_ROUNDS):
            if not cases:
                break
            additions = writer.additions([NewCase(case.candidate, case.outcome) for case in cases])
            text = apply(self._audit.plan.source.text, self._edits_with(additions))
            runs = self._audit.run_on_references(text, self._audit.seeds())
            steady = set.intersection(*(_passing_names(report) for reports in runs for report in reports))
            if not steady.issuperset(additions.names):
                cases = [case for case, name in zip(cases, additions.names, strict=True) if name in steady]
                continue
            statuses = self._analysis.mutation_runner.statuses(text, runs[0], self._versions)
            cases = [_with_confirmed_catches(case, statuses) for case in cases]
            if all(case.exposes for case in cases):
                return _ValidatedCases(cases, additions, statuses)
            cases = [case for case in cases if case.exposes]
        return None

    def _edits_with(self, additions: Additions) -> list[Edit]:
        return without_overlaps(dict.fromkeys([*self._analysis.edits, *additions.edits]))

    def _record_catches(self, statuses: list[str | None]) -> None:
        of_mutants, of_programs = statuses[: len(self._missed)], statuses[len(self._missed) :]
        for index, status in zip(self._missed, of_mutants, strict=True):
            if status == CAUGHT:
                self._analysis.results.statuses[index] = CAUGHT_BY_NEW
            elif status:
                self._analysis.results.statuses[index] = status
        for program, status in zip(self._analysis.passing_programs, of_programs, strict=True):
            if status == CAUGHT:
                program.finding.why += "; a new case catches it"

    def _what_it_catches(self, case: ChosenCase) -> str:
        lines, caught = set(), []
        for index in case.exposes:
            if index < len(self._missed):
                lines.add(self._analysis.results.mutants[self._missed[index]].lines[0])
            else:
                caught.append(self._analysis.passing_programs[index - len(self._missed)].file.name)
        if lines:
            noun = "lines" if len(lines) > 1 else "line"
            caught.insert(0, f"mutants of {noun} {', '.join(map(str, sorted(lines)))}")
        return f"it catches {' and '.join(caught)}"


def _with_confirmed_catches(case: ChosenCase, statuses: list[str | None]) -> ChosenCase:
    return case._replace(exposes=[index for index in case.exposes if statuses[index] == CAUGHT])


def _passing_names(report: RunReport) -> set[str]:
    """The names of the tests that passed, without their file or class."""
    return {test.id.rpartition("::")[2] for test in report.tests.values() if test.outcome is TestOutcome.PASSED}
