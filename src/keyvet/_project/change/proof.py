"""Decide whether a change's tests prove it.

They do if one of them fails by what the old code does. The tests of a new feature cannot, since they need its names.
They prove it if they catch enough of its mutants, unless they also run old code that the change has edited, and pass
without those edits: that is just how the useless tests of a fix look when the fix brings a new name with it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from keyvet._core.edits import Edit
from keyvet._project.change.moves import Moves, Symbol
from keyvet._project.change.refactoring import is_only_rearranged
from keyvet._project.change.test_changes import NEW, UNCHANGED
from keyvet._project.change.trial import NOT_JUDGED, OtherResult
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.job import function_of
from keyvet._project.guest.mutation.suite_check import MISSED
from keyvet._project.mutation.analysis import ACCEPTED
from keyvet._project.mutation.mutants import HUNK, Mutant
from keyvet._project.mutation.reuse import UNDECIDED, MutantResult
from keyvet._project.mutation.runner import UNREACHED
from keyvet._project.mutation.selection import SourceSelector
from keyvet._project.plan import name_or_attribute
from keyvet._project.running.reports import TestOutcome, TestRun
from keyvet._reporting.text import count

# A new module of a proved change is held to its mutants only if it has this many, since a few may all be equivalent.
MIN_MUTANTS_OF_A_MODULE = 10
# Nothing but its author can say which of these a change is.
_FIX_OR_REFACTORING = "if it is a fix, add a test that fails without it; if it is a refactoring, give --refactoring"
_NO_OTHER_TEST = f"no other test proves the change\n{_FIX_OR_REFACTORING}"
Results = Mapping[Mutant, MutantResult]


class SourceChange(NamedTuple):
    """What has happened to the source `since` a revision. `paths` are the files that may now do something else."""

    since: str
    paths: Sequence[Path]
    new_files: Collection[Path]
    moves: Moves
    is_refactoring: bool


class ChangeProof:
    """The verdict on a change. `before` says how each of the `tests` ends on the old source.

    `states` has the state of each test that the change answers for, by its id.
    """

    def __init__(
        self,
        change: SourceChange,
        tests: Sequence[TestRun],
        before: Mapping[str, OtherResult],
        states: Mapping[str, str],
    ) -> None:
        self._change = change
        self._before = before
        self._states = states
        self._own = [test for test in tests if states.get(test.id, UNCHANGED) != UNCHANGED]
        self._passing = [test for test in self._own if test.outcome is TestOutcome.PASSED]
        self._has_failure = any(test.has_failed for test in tests if test.id in states)
        self._proofs = [test for test in tests if test.outcome is TestOutcome.PASSED and before[test.id].is_proof]
        self._needs_new_names = any(before[test.id].outcome in ("failed", NOT_JUDGED) for test in self._passing)
        self._new_modules = [path for path in change.paths if path in change.new_files and path.suffix == ".py"]
        self._is_rearranged = bool(change.paths) and is_only_rearranged(change.moves, change.paths)
        self._is_needed = bool(change.paths) and not change.is_refactoring and not self._is_rearranged
        # What the change's own tests run: the old symbols that it has edited, and the files of its mutants.
        self._edited: list[Symbol] = []
        self._files_run: set[Path] = set()

    @property
    def needs_mutants(self) -> bool:
        if not self._is_needed or not self._passing:
            return False
        return bool(self._new_modules) if self._proofs else self._needs_new_names

    def learn_reach(self, mutants: Sequence[Mutant], selector: SourceSelector) -> None:
        """Learn what the change's own tests run. The selector tells that only of mutants, so each symbol gets one."""
        edited = self._change.moves.edited
        symbols = {Mutant("", each.file, Edit(0, 0, "", HUNK), _lines_using(each)): each for each in edited}
        self._edited = [symbols[mutant] for mutant in selector.reached_by(symbols, self._passing)]
        in_functions = selector.reached_by((mutant for mutant in mutants if mutant.function), self._passing)
        self._files_run = {mutant.file.path for mutant in in_functions}

    def findings(self, results: Results) -> Iterator[tuple[Path, ProjectFinding]]:
        """The findings and warnings, given the results of the change's mutants."""
        unproved = self._why_unproved(results)
        found = list(self._shortcomings(unproved))
        yield from found
        if unproved and self._passing and not found:
            test = self._passing[0]
            cause = self._before[test.id].why or "it is skipped there"
            why = f"the test cannot be judged on the old source, as {cause}\n{unproved}"
            yield Path(test.file), ProjectFinding(FindingKind.UNPROVED, test.line or 1, test.id, why)
        # Mutants meet no test that fails, so they say little until that is mended.
        elif self._is_needed and not unproved and not self._has_failure:
            yield from self._idle_modules(results)

    def notes(self) -> Iterator[str]:
        if self._is_rearranged:
            yield "the change only moves or renames code, so it needs no proof"
        elif self._change.is_refactoring and self._proofs:
            yield f"the change is given as a refactoring, but {self._proofs[0].id} fails by what the old code does"
        elif self._change.is_refactoring:
            yield "the change is given as a refactoring, so its tests need not fail without it"
        elif self._is_needed and not self._proofs and not self._own:
            yield "the source has changed, and no test is new or changed"

    def _why_unproved(self, results: Results) -> str | None:
        if not self._is_needed or self._proofs:
            return None
        if not self._needs_new_names:
            return _NO_OTHER_TEST
        edited = self._edited
        all_pass = all(self._before[test.id].passes_on_old_code for test in self._passing)
        if edited and (all_pass or _miss_every_hunk(edited, results)):
            others = f" and {len(edited) - 1:,} more" if len(edited) > 1 else ""
            return f"no test shows the change to {edited[0].full_name}{others}\n{_FIX_OR_REFACTORING}"
        if not results and self._change.moves.moved:
            return _NO_OTHER_TEST
        return _too_few_caught(results.values(), "the change")

    def _shortcomings(self, unproved: str | None) -> Iterator[tuple[Path, ProjectFinding]]:
        """One for each function, for all its parameters. They are warnings unless the change is `unproved`."""
        by_function: dict[str, list[TestRun]] = {}
        for test in self._own:
            if not test.has_failed:
                by_function.setdefault(function_of(test.id), []).append(test)
        for name, runs in by_function.items():
            kind, why = self._shortcoming(runs)
            if kind:
                why += f"\n{unproved}" if unproved else ""
                line = runs[0].line
                finding = ProjectFinding(kind, line or 1, name, why, function=line, is_warning=not unproved)
                yield Path(runs[0].file), finding

    def _shortcoming(self, runs: Sequence[TestRun]) -> tuple[FindingKind | None, str]:
        """Why the runs of one new or changed function do not prove the change, if they do not."""
        results = [self._before[test.id] for test in runs if test.outcome is TestOutcome.PASSED]
        if not results and self._states[runs[0].id] == NEW:
            return FindingKind.SKIPPED, "it is new, and is skipped or expected to fail"
        if not results or not self._is_needed or any(result.is_proof for result in results):
            return None, ""
        failed = [result for result in results if result.how]
        if failed:
            return FindingKind.NEEDS_NEW_INTERFACE, f"{failed[0].why}"
        if all(result.outcome == TestOutcome.PASSED for result in results):
            return FindingKind.PASSES_BEFORE, f"it passes on the source of {self._change.since} too"
        return None, ""

    def _idle_modules(self, results: Results) -> Iterator[tuple[Path, ProjectFinding]]:
        """The new modules that the change's tests run, and hardly check. A proof may show only that one is wired in."""
        for path in filter(self._files_run.__contains__, self._new_modules):
            own = [result for mutant, result in results.items() if mutant.file.path == path]
            why = _too_few_caught(own, "this new module")
            if why and len(own) >= MIN_MUTANTS_OF_A_MODULE:
                yield path, ProjectFinding(FindingKind.UNPROVED, 1, why=why)


def _too_few_caught(results: Iterable[MutantResult], subject: str) -> str | None:
    counts = Counter(result.status for result in results)
    judged = counts.total() - counts[UNDECIDED] - counts[ACCEPTED]
    caught = judged - counts[MISSED] - counts[UNREACHED]
    if counts[UNDECIDED] and not judged:
        return f"no mutant of {subject} could be judged"
    reached = judged - counts[UNREACHED]
    # The sound tests of real features often leave whole branches unreached, so less is asked of all the mutants.
    if 3 * caught < judged:
        return f"the tests catch {caught:,} of {count(judged, 'mutant')} of {subject}, and must catch a third"
    if 2 * caught < reached:
        mutants = f"{count(reached, 'mutant')} that they reach in {subject}"
        return f"the tests catch {caught:,} of {mutants}, and must catch half"
    return None


def _miss_every_hunk(symbols: Sequence[Symbol], results: Results) -> bool:
    statuses = {
        result.status
        for mutant, result in results.items()
        if mutant.shown.reason == HUNK
        and any(mutant.file is symbol.file and mutant.line in symbol.lines for symbol in symbols)
    }
    return statuses == {MISSED}


def _lines_using(symbol: Symbol) -> list[int]:
    """The lines that a test must run to see what a function or a constant does."""
    if symbol.kind == "function":
        return list(symbol.lines)
    return symbol.file.lines_using(lambda nodes: symbol.name in map(name_or_attribute, nodes))
