"""Run new cases before they are offered, and keep those that pass steadily on the code and fail on a mutant."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from keyvet._core.edits import Edit, apply, without_overlaps
from keyvet._project.guest.job import function_of
from keyvet._project.guest.mutation.suite_check import CAUGHT
from keyvet._project.mutation.mutants import Mutant
from keyvet._project.mutation.planning import MutantPlanner
from keyvet._project.mutation.runner import MutationRunner
from keyvet._project.new_cases.replay import SECONDS_AHEAD
from keyvet._project.new_cases.writer import CaseWriter, NewCase
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.coverage import Coverage
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import TestOutcome, TestRun
from keyvet._project.running.requests import RunRequest

# The hash seeds that the search has not used.
FURTHER_SEEDS = (2, 3)
# Cases by the writer of their file, and then by the names of their functions.
Cases = dict[CaseWriter, dict[str, NewCase]]


class CaseValidator:
    """Validates cases in files that also get some other `edits`. `references` are as for `CaseSearch`."""

    def __init__(
        self,
        runner: PytestRunner,
        files: ParsedFiles,
        mutation: MutationRunner,
        references: Mapping[Path, list[str]],
        edits: Mapping[Path, list[Edit]],
    ) -> None:
        self._runner = runner
        self._files = files
        self._request = mutation.request
        self._coverage = mutation.planner.coverage
        self._references = references
        self._edits = edits

    def catches(self, cases: Cases, mutants: Sequence[Mutant]) -> dict[tuple[CaseWriter, str], list[Mutant]]:
        """The mutants that each steady case catches. Each goes to one case, so a case that adds nothing has none."""
        request = self._request_for(cases)
        slots = self._coverage.slots
        [report] = self._runner.run_tests([request.with_details(slots=slots.for_guest())])
        owners = {test.id: owner for test in report.own_tests if (owner := _owner_of(test, cases))}
        new = [report.tests[test] for test in owners]
        if not new:
            return {}

        alone = request.only(new)
        others = [alone.with_details(is_reversed=True, seconds_ahead=SECONDS_AHEAD)._replace(seed=FURTHER_SEEDS[0])]
        others.append(alone._replace(seed=FURTHER_SEEDS[1]))
        others += (alone.with_texts({path: text}) for path, each in self._references.items() for text in each[1:])
        unsteady = set()
        for each in (report, *self._runner.run_tests(others)):
            passed = {test.id for test in each.own_tests if test.outcome is TestOutcome.PASSED}
            unsteady |= {owner for test, owner in owners.items() if test not in passed}
        # A case may leave something behind that an old test trips over.
        upset = {test.file for test in report.own_tests if test.has_failed and test.id in self._coverage.indexes}

        left_out = [
            test.id
            for test in report.own_tests
            if test.id not in owners or owners[test.id] in unsteady or test.file in upset
        ]
        planner = MutantPlanner(self._files, Coverage(slots, report), left_out)
        caught = defaultdict(list)
        for mutant, result in MutationRunner(self._runner, self._files, planner, request).results(mutants).items():
            if result.status == CAUGHT and result.test in owners:
                caught[owners[result.test]].append(mutant)
        return caught

    def edits_with(self, writer: CaseWriter, cases: Mapping[str, NewCase]) -> list[Edit]:
        """All the edits of a file, if it gets some cases."""
        return without_overlaps(dict.fromkeys([*self._edits.get(writer.file.path, ()), *writer.edits(cases)]))

    def _request_for(self, cases: Cases) -> RunRequest:
        texts = {each.file.path: apply(each.file.text, self.edits_with(each, cases[each])) for each in cases}
        return self._request.with_texts(texts)._replace(files=set(texts))


def _owner_of(test: TestRun, cases: Cases) -> tuple[CaseWriter, str] | None:
    """The case that a test runs. A method runs once for each class that inherits it."""
    name = function_of(test.id).rpartition("::")[2]
    return next(((each, name) for each in cases if str(each.file.path) == test.file and name in cases[each]), None)
