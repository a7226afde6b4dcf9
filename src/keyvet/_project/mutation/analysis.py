"""Measure what the tests catch, of the module's mutants and of programs that are known to be wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from keyvet._core.edits import apply
from keyvet._project.diagnosis.audit import HASH_SEEDS, SuiteAudit
from keyvet._project.discovery.files import PythonFile
from keyvet._project.findings import FindingKind, ProjectFinding, edits_of
from keyvet._project.guest.job import RUN_TESTS
from keyvet._project.guest.mutation.suite_check import MISSED, UNREACHED
from keyvet._project.mutation.mutants import ModuleMutant, mutants_of
from keyvet._project.mutation.runner import FaultyVersion, MutationRunner
from keyvet._project.running.pytest_runner import PytestRunner, RunRequest
from keyvet._project.running.reports import failed_tests
from keyvet._project.running.set_up import check_set_up

# The status of a mutant that only a new case catches.
CAUGHT_BY_NEW = "caught_by_new"


@dataclass
class MutationResults:
    """The mutants that were tried, out of the `possible` ones, and the status of each. None means undecided."""

    possible: int = 0
    mutants: list[ModuleMutant] = field(default_factory=list)
    statuses: list[str | None] = field(default_factory=list)

    def missed(self) -> list[int]:
        """The indexes of the mutants that no test catches."""
        return [index for index, status in enumerate(self.statuses) if status in (MISSED, UNREACHED)]


class PassingProgram(NamedTuple):
    """A wrong program that the tests pass, with the finding that says so."""

    file: PythonFile
    finding: ProjectFinding


class MutationAnalysis:
    """The strength of a file of tests, measured as `--write` would leave the file.

    `edits` are the audit's trusted edits, `text` is the file with them applied, and `reports` are runs of that text.
    """

    def __init__(self, runner: PytestRunner, audit: SuiteAudit) -> None:
        self._runner = runner
        self._audit = audit
        self.edits = edits_of([finding for finding in audit.findings if finding.is_trusted])
        self.text = apply(audit.plan.source.text, self.edits)
        self.reports = audit.module.plain
        if self.edits:
            self.reports = runner.run_tests([self._request(audit.module.text, seed) for seed in range(HASH_SEEDS)])
        self.mutation_runner = MutationRunner(runner, audit.module.text, audit.endless)
        self.results = MutationResults()
        self.passing_programs: list[PassingProgram] = []

    @property
    def is_measurable(self) -> bool:
        """Whether the file loads, and every test that is not known to be endless was run."""
        report = self.reports[0]
        return report.is_collected and len(report.tests) + len(self._audit.endless) > report.imports.tests

    def try_wrong_programs(self, programs: Sequence[PythonFile]) -> None:
        failing_anyway = failed_tests(self.reports)
        reports = self._runner.run_tests([self._request(program.text, 0) for program in programs])
        for program, report in zip(programs, reports, strict=True):
            check_set_up(report, program.name, self._runner.layout, self._runner.interpreter)
            if failed_tests([report]) <= failing_anyway:
                why = f"{program.name} fails no test that {self._audit.module.name} passes"
                finding = ProjectFinding(FindingKind.PASSES_WRONG, 1, why=why)
                self.passing_programs.append(PassingProgram(program, finding))

    def try_mutants(self, limit: int, progress: Callable[[int, int], object] | None) -> None:
        """Run the tests on each mutant. If there are more than `limit`, take a sample spread evenly over the module."""
        possible = mutants_of(self._audit.module.text)
        count = min(limit, len(possible))
        mutants = [possible[index * len(possible) // count] for index in range(count)]
        versions = [FaultyVersion.of_mutant(mutant) for mutant in mutants]
        statuses = self.mutation_runner.statuses(self.text, self.reports, versions, progress)
        self.results = MutationResults(len(possible), mutants, statuses)

    def _request(self, module: str, seed: int) -> RunRequest:
        return RunRequest(RUN_TESTS, self.text, module, seed, self._audit.endless)
