"""The package, the bounds and the counts of each hardened task that reads standard input, in the main process."""

from collections import Counter
from collections.abc import Iterable

from msgspec import UNSET, UnsetType

from keyvet._audit.vetting import Status
from keyvet._core.folder_names import PACKAGES
from keyvet._core.rates import Share, over_tasks, within_suite
from keyvet._core.tasks import Label, Package, Task
from keyvet._datasets.packages.writing import new_test_files, package_files
from keyvet._execution.verdicts import Verdict
from keyvet._hardening.messages import HardenBatchResult
from keyvet._reporting.certified_summaries import StdinCounts
from keyvet._reporting.run_context import RunContext
from keyvet._reporting.text_files import BOUNDS, bounds_text


class StdinResults:
    """Collects those tasks' results, in whatever order they come."""

    def __init__(self, context: RunContext) -> None:
        self._folder = context.folder
        self._writes_packages = context.dataset.has_packages and context.dataset.has_own_suites
        self._bounds = context.folder.spool()
        self._counts = Counter[str]()
        # Each task's share of its held-out wrong programs that were caught, by whether they are only too slow.
        self._shares: dict[bool, Counter[Share]] = {False: Counter(), True: Counter()}

    def add(self, position: int, task: Task, result: HardenBatchResult, is_kept: bool) -> None:
        self._measure(result)
        self._bounds.add(position, bounds_text(result.suite).encode())
        search = result.suite.search
        self._counts.update(tasks=1, gained_no_case=int(not (search and search.added)))
        if search:
            self._counts.update(added=search.added, large=search.large, added_bytes=search.added_bytes)
            self._counts.update(may_need_checker=int(search.may_need_checker), ran_out=int(search.ran_out))
            self._counts.update(without_validator=int(bool(search.added) and not search.has_validator))
        if task.package and self._writes_packages and is_kept:
            self._counts.update(packages=1)
            self._write_package(str(task.task_id), task.package, result)

    def files(self) -> dict[str, Iterable[bytes]]:
        return {BOUNDS: self._bounds} if self._counts else {}

    def counts(self) -> StdinCounts | UnsetType:
        if not self._counts:
            return UNSET
        wrong, slow = (over_tasks(sorted(self._shares[is_slow].elements())) for is_slow in (False, True))
        return StdinCounts(wrong, slow, **self._counts)

    def _measure(self, result: HardenBatchResult) -> None:
        trials = list(zip(result.audit.held_out, result.hardened or (), result.is_slow, strict=False))
        rates = {}
        for slow in (False, True):
            given = Counter(
                verdict for each, verdict, is_slow in trials if each.label is Label.WRONG and is_slow == slow
            )
            caught, total = given[Verdict.FAIL], given[Verdict.FAIL] + given[Verdict.PASS]
            rates[slow] = within_suite(caught, total)
            if total:
                self._shares[slow][Share(caught, total, total)] += 1
        assert result.suite.measured
        result.suite.measured.catch_of_wrong, result.suite.measured.catch_of_slow = rates[False], rates[True]

    def _write_package(self, name: str, package: Package, result: HardenBatchResult) -> None:
        """Write the package with its hardened tests. One that could not be hardened is written as an audit would."""
        audited = result.audit.suites[0]
        row = result.suite
        edits, tests = audited.corrected.edits, audited.corrected.test_files
        if Status(row.status).is_usable:
            edits, tests = audited.row.edits, audited.row.test_files
        limit = row.time_limit or audited.row.time_limit or 0.0
        by_language = row.time_limits or audited.row.time_limits or {}
        files = list(package_files(package, edits, tests or [], limit, by_language))
        for test in result.new_tests:
            files += new_test_files(test.name, test.given, test.answer)
        for file in files:
            self._folder.draft_file(f"{PACKAGES}/{name}/{file.name}", file.pieces, file.is_executable)
