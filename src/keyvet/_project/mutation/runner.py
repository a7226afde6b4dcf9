"""Spread mutants over the sandboxes, and collect the result for each."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from keyvet._core.edits import Edit
from keyvet._core.tasks import Row
from keyvet._project.guest.job import CATCH_MUTANTS, COLLECTION, COMPARE_MUTANTS
from keyvet._project.guest.mutation.loop import MutantEdit
from keyvet._project.mutation.mutants import ModuleMutant
from keyvet._project.mutation.rebinding import Rebinding
from keyvet._project.running.pytest_runner import PytestRunner, RunRequest
from keyvet._project.running.reports import RunReport, TestOutcome, failed_tests

# Each sandbox first collects and traces the tests, which is worth it only for this many.
MIN_MUTANTS_PER_SANDBOX = 10
# A mutant's import may take this many times as long as the original's.
MAX_IMPORT_SLOWDOWN = 4
_KEEPS_STATE = re.compile(r"^\s*global \w", re.MULTILINE)


class FaultyVersion(NamedTuple):
    """A version of the module that the tests should fail: a mutant, or a wrong program.

    A wrong program is an edit of the whole text, and has no `lines`.
    """

    edit: Edit
    lines: list[int] | None = None
    rebinding: Rebinding | None = None

    @classmethod
    def of_mutant(cls, mutant: ModuleMutant) -> "FaultyVersion":
        return cls(mutant.edit, mutant.lines, mutant.rebinding)

    def for_guest(self, number: int) -> MutantEdit:
        mutant = MutantEdit(number, self.edit.start, self.edit.end, self.edit.new, self.lines)
        if self.rebinding is None:
            return mutant
        code, words, lines = self.rebinding
        return mutant._replace(lines=lines, rebinding=code, words=tuple(words))


class MutationRunner:
    """Runs tests or candidate cases on faulty versions of the text `module`. The `endless` tests are left out."""

    def __init__(self, runner: PytestRunner, module: str, endless: Collection[str]) -> None:
        self._runner = runner
        self._module = module
        self._endless = endless

    def statuses(
        self,
        tests: str,
        reports: Sequence[RunReport],
        versions: Sequence[FaultyVersion],
        progress: Callable[[int, int], object] | None = None,
    ) -> list[str | None]:
        """Whether the text `tests` catches each version, or None where that is undecided.

        `reports` are runs of that text on the module itself. Only a test that passed in all of them can catch anything.
        """
        failed = failed_tests(reports)
        steady = [test for test in reports[0].own_tests if test.outcome is TestOutcome.PASSED and test.id not in failed]
        details = {
            "passing": {test.id: [test.cpu_seconds, test.wall_seconds] for test in steady},
            "others": sorted(failed),
            "has_state": bool(_KEEPS_STATE.search(self._module)),
        }
        results = self._run(CATCH_MUTANTS, tests, reports[0], versions, details, progress)
        return [result.get("status") for result in results]

    def differences(
        self, tests: str, report: RunReport, versions: Sequence[FaultyVersion], candidates: Sequence[object]
    ) -> list[list[int]]:
        """For each version, the indexes of the first few `candidates` on which it differs from the references."""
        results = self._run(COMPARE_MUTANTS, tests, report, versions, {"candidates": candidates})
        return [result.get("differs", []) for result in results]

    def _run(
        self,
        task: str,
        tests: str,
        report: RunReport,
        versions: Sequence[FaultyVersion],
        details: Mapping[str, Any],
        progress: Callable[[int, int], object] | None = None,
    ) -> list[Row]:
        """The guest's event for each version, which is empty if it reached no result."""
        if not versions:
            return []
        mutants = [version.for_guest(number) for number, version in enumerate(versions)]
        sandboxes = max(1, min(self._runner.jobs, len(mutants) // MIN_MUTANTS_PER_SANDBOX))
        common = {
            **details,
            "files": report.imports.files,
            "is_used_by_pytest": report.imports.is_used_by_pytest,
            "import_seconds": 1 + MAX_IMPORT_SLOWDOWN * report.tests[COLLECTION].cpu_seconds,
        }
        requests = [
            RunRequest(task, tests, self._module, 0, self._endless, {**common, "mutants": mutants[index::sandboxes]})
            for index in range(sandboxes)
        ]

        def on_mutants_done(done: int) -> None:
            if progress:
                progress(min(done, len(mutants)), len(mutants))

        outputs = self._runner.run(requests, on_mutants_done)
        results = {event["number"]: event for output in outputs for event in output.events_of("mutant")}
        return [results.get(number, {}) for number in range(len(mutants))]
