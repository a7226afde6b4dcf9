"""Review a change: which tests it adds or alters, how they end before and after it, and whether they prove it."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._project.change.behaviour import is_only_tidied
from keyvet._project.change.hunks import mutants_of_change
from keyvet._project.change.moves import Moves
from keyvet._project.change.proof import ChangeProof, SourceChange
from keyvet._project.change.test_changes import CHANGED, NEW, UNCHANGED, TestChanges, compare_tests
from keyvet._project.change.trial import NOT_JUDGED, OtherResult, VersionTrial
from keyvet._project.change.versions import Version, is_for_tests, old_version, undoing
from keyvet._project.discovery.files import decode_file
from keyvet._project.discovery.git import ChangedFile, Hunk, Repository
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.job import function_of
from keyvet._project.mutation.mutants import Mutant
from keyvet._project.mutation.reuse import MutantResult
from keyvet._project.mutation.selection import SourceSelector
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import RunReport, TestRun, failed_tests
from keyvet._project.running.requests import RunRequest
from keyvet._project.summary import ChangedTestRow, ChangeSummary

_EXAMPLE = re.compile(r">>> .*\n.*")
_PROSE = (".md", ".rst", ".pyi", ".typed")


class ChangeReview:
    """The commits since a revision, with the working tree.

    `run` comes first. Afterwards, `before` says how each test ends on the old source.
    """

    def __init__(self, since: str, runner: PytestRunner, files: ParsedFiles) -> None:
        self.before: Mapping[str, OtherResult] = {}
        self._runner = runner
        self._tests: Collection[Path] = ()
        self._imported: Collection[str] = ()
        # The ids of the tests that there were before the change, and of those that failed then.
        self._old_ids: set[str] | None = None
        self._failing_anyway: set[str] = set()
        # These are set by `run`.
        self._moves: Moves
        self._proof: ChangeProof
        layout = runner.layout
        self._since = since
        self._layout = layout
        self._files = files
        self._repository = Repository(layout.root, f"--since {since}")
        self._base = self._repository.merge_base(since)
        self._changed = self._repository.changed_since(self._base)

    def run(self, request: RunRequest, covered: RunRequest, check: Callable[[RunReport], object]) -> RunReport:
        """Run the tests on the old source, and as `covered` asks on today's. `check` sees that report first."""
        self._tests = [path for path in request.paths if path.is_file()]
        trial = VersionTrial(self._runner, self._files, request, self._old_source())
        report, *before = self._runner.run_tests([covered, *([trial.request] if trial.version.replacements else [])])
        check(report)
        # Only now is it known which files are tests, whatever their names.
        self._tests, self._imported = report.files_with_tests, report.imports.files
        if self._old_source() != trial.version:
            trial = VersionTrial(self._runner, self._files, request, self._old_source())
            before = self._runner.run_tests([trial.request] if trial.version.replacements else [])
        tests = report.own_tests
        if trial.version.replacements:
            self.before = trial.results(tests, before[0])
        else:
            self.before = {test.id: OtherResult("failed" if test.has_failed else test.outcome.value) for test in tests}
        self._look_at_old_tests(request, tests, trial.version, before[0] if before else report)
        self._moves = trial.moves
        is_refactoring = self._runner.settings.is_refactoring
        source = SourceChange(self._since, self.changed_sources, self._new_files, self._moves, is_refactoring)
        self._proof = ChangeProof(
            source, tests, self.before, {test.id: self.state_of(test) for test in self.judged(tests)}
        )
        return report

    def _old_source(self) -> Version:
        return old_version(self._since, self._changed, self._layout, self._tests)

    def _look_at_old_tests(
        self, request: RunRequest, tests: Sequence[TestRun], old_source: Version, before: RunReport
    ) -> None:
        """Learn which tests there were, and which of today's failures they had too, with the whole change undone.

        `before` is the run of today's tests on the `old_source`.
        """
        failing = [
            test.id for test in tests if test.has_failed and self._before(test).outcome in ("failed", NOT_JUDGED)
        ]
        undone = undoing(self._changed, self._layout)
        if undone == old_source.replacements:
            self._failing_anyway = failed_tests([before])
            return
        paths = [path for path in request.paths if undone.get(path, b"") is not None]
        if request.paths and not paths:
            return
        old = request._replace(paths=paths, tests=failing, texts={}, replacements=undone).with_details(lists_ids=True)
        [report] = self._runner.run_tests([old])
        self._failing_anyway = failed_tests([report])
        if report.is_collected:
            self._old_ids = set(report.imports.ids)

    def state_of(self, test: TestRun) -> str:
        """`new`, `changed` or `unchanged`."""
        if Path(test.file) in self._new_files and (test.definition is None or test.line == 0):
            return NEW
        if test.definition is None:  # a doctest, or a test that is no Python
            return CHANGED if self._has_other_examples(Path(test.file)) else UNCHANGED
        changes = self._test_changes
        path, name = Path(test.definition[0]), test.definition[2]
        state = changes.states.get((self._name_of(path), name))
        if state:
            return state
        if path in self._changed_files and not self._files[path].is_parsed:
            return NEW if path in self._new_files else CHANGED
        # A new row may come from a file of data.
        if self._old_ids and test.id not in self._old_ids and function_of(test.id) in self._old_functions:
            return NEW
        return UNCHANGED if changes.changed_fixtures.isdisjoint(test.arguments) else CHANGED

    def judged(self, tests: Sequence[TestRun]) -> list[TestRun]:
        """The new and changed tests, and those that the change has broken."""
        return [
            test
            for test in tests
            if self.state_of(test) != UNCHANGED or (test.has_failed and test.id not in self._failing_anyway)
        ]

    def mutants(self, selector: SourceSelector) -> tuple[list[Mutant], list[Mutant]]:
        """The undone hunks, and the mutants of the changed lines."""
        undone: list[Mutant] = []
        mutants: list[Mutant] = []
        for changed in self._changed:
            if changed.path is None or changed.path not in selector.sources or selector.is_left_out(changed.path):
                continue
            file = self._files[changed.path]
            hunks = [Hunk(range(0), range(len(file.source.lines)))]
            if changed.old_path:
                hunks = self._repository.hunks(self._base, changed)
            name, possible = selector.name_of(file.path), selector.mutants_in([file.path])
            found = mutants_of_change(file, name, _old_text(changed), hunks, self._moves.moved, possible)
            undone += found[0]
            mutants += found[1]
        self._proof.learn_reach(mutants, selector)
        return undone, mutants

    def needs_mutants(self, tests: Sequence[TestRun]) -> bool:
        """Whether only mutants can say if the change is proved."""
        return self._proof.needs_mutants

    def findings(
        self, tests: Sequence[TestRun], results: Mapping[Mutant, MutantResult]
    ) -> Iterator[tuple[Path, ProjectFinding]]:
        """What is wrong with the change's tests. Each function gets one finding for all its parameters."""
        for name, warning in self._test_changes.warnings:
            yield self._layout.root / name, warning
        yield from self._no_longer_collected(tests)
        yield from self._proof.findings(results)

    def _no_longer_collected(self, tests: Sequence[TestRun]) -> Iterator[tuple[Path, ProjectFinding]]:
        """The tests that are still written, and that pytest's settings or hooks now leave out."""
        names = {function_of(test.id).rpartition("::")[2] for test in tests}
        for test in sorted(self._old_functions):
            file, name = test.partition("::")[0], test.rpartition("::")[2]
            if name not in names:
                source = self._files[self._layout.root / file].source
                found = re.search(rf"\bdef {re.escape(name)}\(", source.text)
                if found:
                    why = "pytest no longer collects it"
                    line = source.line_of(found.start())
                    yield (
                        self._layout.root / file,
                        ProjectFinding(FindingKind.SKIPPED, line, test, why, is_warning=True),
                    )

    def _has_other_examples(self, path: Path) -> bool:
        old = (_old_text(each) for each in self._changed if each.path == path)
        return any(_EXAMPLE.findall(text) != _EXAMPLE.findall(self._files[path].text) for text in old)

    @cached_property
    def _old_functions(self) -> set[str]:
        return set(map(function_of, self._old_ids or ()))

    @cached_property
    def _changed_files(self) -> set[Path]:
        return {each.path for each in self._changed if each.path}

    @cached_property
    def _new_files(self) -> set[Path]:
        return {each.path for each in self._changed if each.path and not each.old_path}

    def notes(self, tests: Sequence[TestRun]) -> Iterator[str]:
        if not self._changed:
            yield f"nothing has changed since {self._since}"
        else:
            yield from self._proof.notes()
        for path in sorted(self._changed_files):
            if str(path) in self._imported and not self._files[path].is_parsed:
                yield f"keyvet's own Python cannot parse {self._files[path].name}; install keyvet with the project's"
        judged = {test.id for test in self.judged(tests)}
        failing = [test.id for test in tests if test.has_failed and test.id not in judged]
        if failing:
            others = f" and {len(failing) - 1:,} more" if len(failing) > 1 else ""
            yield f"{failing[0]}{others} did not pass here before the change either, so the change is not to blame"

    def summary(self, tests: Sequence[TestRun], after: Mapping[str, str]) -> ChangeSummary:
        rows = []
        for test in tests:
            state, before = self.state_of(test), self._before(test)
            if state != UNCHANGED or {before.outcome, after[test.id]} == {"passed", "failed"}:
                file = self._files[Path(test.file)].name
                rows.append(
                    ChangedTestRow(
                        file, test.line or 1, test.id, state, before.outcome, after[test.id], before.how, before.why
                    )
                )
        # One new import fails every test of its file before, and those rows would crowd out the ones that matter.
        rows.sort(key=lambda row: row.state == UNCHANGED and row.how is not None and not row.how.is_proof)
        return ChangeSummary(self._since, self._base, [os.path.relpath(path) for path in self.changed_sources], rows)

    @cached_property
    def changed_sources(self) -> list[Path]:
        """The files that may now make the project do something else: its Python, and other files in its packages."""
        layout = self._layout
        packages = [root / name for root in layout.import_roots for name in layout.packages]
        changed = []
        for path, old in self._old_source().replacements.items():
            is_in_package = any(
                path.is_relative_to(each) or path == each.with_name(f"{each.name}.py") for each in packages
            )
            if not (is_in_package or str(path) in self._imported) or path.suffix in _PROSE or path.name == "setup.py":
                continue
            if path.suffix != ".py" or not is_only_tidied(
                _old_text(ChangedFile(path, path, old or b"")), self._files[path].text
            ):
                changed.append(path)
        return changed

    @cached_property
    def _test_changes(self) -> TestChanges:
        def holds_tests(path: Path | None) -> bool:
            is_python = path is not None and path.suffix == ".py" and path.is_relative_to(self._layout.root)
            return path is not None and is_python and is_for_tests(path, self._layout, self._tests)

        old = {
            self._name_of(each.old_path): _old_text(each)
            for each in self._changed
            if each.old_path and holds_tests(each.old_path)
        }
        new = {
            self._name_of(each.path): self._files[each.path].text
            for each in self._changed
            if each.path and holds_tests(each.path)
        }
        return compare_tests(old, new)

    def _before(self, test: TestRun) -> OtherResult:
        return self.before.get(test.id, OtherResult(NOT_JUDGED))

    def _name_of(self, path: Path) -> str:
        return os.path.relpath(path, self._layout.root)


def _old_text(file: ChangedFile) -> str:
    with suppress(InputError):
        return decode_file("", Path(), file.old).text
    return ""
