"""Deal mutants out to the sandboxes, and gather what became of each."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from keyvet._core.edits import Edit
from keyvet._core.tasks import Row
from keyvet._project.guest.hunting import Mutant
from keyvet._project.guest.running import COLLECTION
from keyvet._project.pytest_runner import Ask, PytestRunner
from keyvet._project.rebinding import Rebinding
from keyvet._project.reports import Ended, Report

# Each sandbox first collects and traces the tests, which is worth it only for this many.
MIN_IN_A_SHARE = 10
# A mutant's import may take this many times as long as the original's.
SLOWER_IMPORT = 4
_KEEPS_STATE = re.compile(r"^\s*global \w", re.MULTILINE)


class Quarry(NamedTuple):
    """A mutant, or a wrong program as an edit of the whole text, which has no `lines`."""

    edit: Edit
    lines: list[int] | None = None
    rebinding: Rebinding | None = None

    def for_guest(self, number: int) -> Mutant:
        code, words, lines = self.rebinding or ("", [], self.lines)
        return Mutant(number, self.edit.start, self.edit.end, self.edit.new, lines, code, tuple(words))


class MutationRunner:
    """`module` is the text that the edits apply to."""

    def __init__(
        self, rig: PytestRunner, module: str, endless: Collection[str], progress: Callable[[int, int], object]
    ) -> None:
        self._rig = rig
        self._module = module
        self._endless = endless
        self._progress = progress

    def fates(self, tests: str, runs: Sequence[Report], quarries: Sequence[Quarry]) -> list[str | None]:
        """Only tests that passed in all the `runs`, which are of this text, can catch anything. None is undecided."""
        doubtful = {test.id for run in runs for test in run.tests.values() if test.has_failed}
        steady = [test for test in runs[0].tests.values() if test.outcome is Ended.PASSED and test.id not in doubtful]
        details = {
            "passing": {test.id: [test.cpu_seconds, test.wall_seconds] for test in steady if test.id != COLLECTION},
            "others": sorted(doubtful),
            "has_state": bool(_KEEPS_STATE.search(self._module)),
        }
        return [result.get("fate") for result in self._hunt("catch", tests, runs[0], quarries, details)]

    def differences(
        self, tests: str, run: Report, quarries: Sequence[Quarry], probes: Sequence[object]
    ) -> list[list[int]]:
        """For each, some of the first `probes` on which it does not do as the references do."""
        results = self._hunt("tell_apart", tests, run, quarries, {"probes": probes})
        return [result.get("differs", []) for result in results]

    def _hunt(
        self, task: str, tests: str, run: Report, quarries: Sequence[Quarry], details: Mapping[str, Any]
    ) -> list[Row]:
        numbered = [each.for_guest(at) for at, each in enumerate(quarries)]
        shares = max(1, min(self._rig.jobs, len(numbered) // MIN_IN_A_SHARE))
        common = {
            "files": run.imports.files,
            "is_pytests_own": run.imports.is_pytests_own,
            "import_seconds": 1 + SLOWER_IMPORT * run.tests[COLLECTION].cpu_seconds,
        }
        asks = [
            Ask(task, tests, self._module, 0, self._endless, {**details, **common, "mutants": numbered[at::shares]})
            for at in range(shares if numbered else 0)
        ]
        answers = self._rig.ask(asks, lambda done: self._progress(min(done, len(quarries)), len(quarries)))
        results = {event["number"]: event for answer in answers for event in answer.of_kind("mutant")}
        return [results.get(at, {}) for at in range(len(quarries))]
