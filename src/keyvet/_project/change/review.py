"""Review a change: which tests it adds or alters, how they end before and after it, and whether they prove it.

A change to what the source does is *proved* if some test fails on the old source by what that does, and passes now. A
new feature cannot be proved so, since its tests need its names. It is enough then that they do, and that undoing any
one hunk of the old code makes a test fail.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._project.change.hunks import behaves_alike, on_changed_lines, undone_hunks
from keyvet._project.change.test_changes import TestChanges, compare_tests
from keyvet._project.change.trial import NOT_JUDGED, OtherResult
from keyvet._project.change.versions import Version, is_for_tests, old_version
from keyvet._project.discovery.files import decode_file
from keyvet._project.discovery.git import ChangedFile, Hunk, Repository
from keyvet._project.discovery.layout import ProjectLayout
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.job import function_of
from keyvet._project.mutation.mutants import Mutant
from keyvet._project.mutation.selection import SourceSelector
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.reports import TestOutcome, TestRun
from keyvet._project.summary import ChangedTestRow, ChangeSummary

UNCHANGED = "unchanged"
_PROSE = (".md", ".rst", ".pyi", ".typed")


class ChangeReview:
    """The commits since a revision, with the working tree.

    Before anything else, `tests` must be set to the files that pytest collects, and `before` to how each test ends on
    the `old_source`.
    """

    def __init__(self, since: str, layout: ProjectLayout, files: ParsedFiles) -> None:
        self.tests: Collection[Path] = ()
        self.before: Mapping[str, OtherResult] = {}
        self._since = since
        self._layout = layout
        self._files = files
        self._repository = Repository(layout.root, f"--since {since}")
        self._base = self._repository.merge_base(since)
        self._changed = self._repository.changed_since(self._base)

    def old_source(self) -> Version:
        return old_version(self._since, self._changed, self._layout, self.tests)

    def state_of(self, test: TestRun) -> str:
        """`new`, `changed` or `unchanged`."""
        changes = self._test_changes
        if test.definition is None:  # a doctest, or a test that is no Python
            return (
                "new"
                if any(each.path == Path(test.file) and not each.old_path for each in self._changed)
                else UNCHANGED
            )
        file, _, name = test.definition
        state = changes.states.get((self._name_of(Path(file)), name))
        if state:
            return state
        if test.line == 0 and any(each.path == Path(test.file) and not each.old_path for each in self._changed):
            return "new"
        return UNCHANGED if changes.changed_fixtures.isdisjoint(test.arguments) else "changed"

    def judged(self, tests: Sequence[TestRun]) -> list[TestRun]:
        """The new and changed tests, and those that the change has broken."""
        return [
            test
            for test in tests
            if self.state_of(test) != UNCHANGED
            or (test.has_failed and self._before(test).outcome in ("passed", "skipped"))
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
                undone += undone_hunks(file, selector.name_of(file.path), _old_text(changed), hunks)
            mutants += on_changed_lines(selector.mutants_in([file.path]), hunks)
        return undone, mutants

    def findings(self, tests: Sequence[TestRun], are_hunks_caught: bool) -> Iterator[tuple[Path, ProjectFinding]]:
        """What is wrong with the change's tests. Each function gets one finding for all its parameters."""
        for name, warning in self._test_changes.warnings:
            yield self._layout.root / name, warning
        if not self.changed_sources:
            return
        passing = [test for test in tests if test.outcome is TestOutcome.PASSED]
        by_function: dict[str, list[TestRun]] = {}
        for test in passing:
            if self.state_of(test) != UNCHANGED:
                by_function.setdefault(function_of(test.id), []).append(test)
        needs_new_names = any(self._before(test).how for runs in by_function.values() for test in runs)
        is_proved = any(self._before(test).is_proof for test in passing) or (needs_new_names and are_hunks_caught)
        for name, runs in by_function.items():
            results = [self._before(test) for test in runs]
            failed = [result for result in results if result.how]
            if any(result.is_proof for result in results):
                continue
            if failed:
                kind, why = FindingKind.NEEDS_NEW_INTERFACE, f"{failed[0].why}"
            elif all(result.outcome == TestOutcome.PASSED for result in results):
                kind, why = FindingKind.PASSES_BEFORE, f"it passes on the source of {self._since} too"
            else:
                continue
            if not is_proved:
                why += ", and no other test proves the change"
            line = runs[0].line
            yield Path(runs[0].file), ProjectFinding(kind, line or 1, name, why, function=line, is_warning=is_proved)

    def notes(self, tests: Sequence[TestRun]) -> Iterator[str]:
        if not self._changed:
            yield f"nothing has changed since {self._since}"
        elif self.changed_sources and not any(self.state_of(test) != UNCHANGED for test in tests):
            yield "the source has changed, and no test is new or changed"
        judged = {test.id for test in self.judged(tests)}
        failing = [test.id for test in tests if test.has_failed and test.id not in judged]
        if failing:
            others = f" and {len(failing) - 1:,} more" if len(failing) > 1 else ""
            yield f"{failing[0]}{others} did not pass here before the change either, so it is not held against it"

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
        return ChangeSummary(self._since, self._base, [os.path.relpath(path) for path in self.changed_sources], rows)

    @cached_property
    def changed_sources(self) -> list[Path]:
        """The files that may now make the project do something else: its Python, and other files in its packages."""
        layout = self._layout
        packages = [root / name for root in layout.import_roots for name in layout.packages]
        changed = []
        for path, old in self.old_source().replacements.items():
            is_in_package = any(
                path.is_relative_to(each) or path == each.with_name(f"{each.name}.py") for each in packages
            )
            if not is_in_package or path.suffix in _PROSE or path.name == "setup.py":
                continue
            if path.suffix != ".py" or not behaves_alike(
                _old_text(ChangedFile(path, path, old or b"")), self._files[path].text
            ):
                changed.append(path)
        return changed

    @cached_property
    def _test_changes(self) -> TestChanges:
        def holds_tests(path: Path | None) -> bool:
            is_python = path is not None and path.suffix == ".py" and path.is_relative_to(self._layout.root)
            return path is not None and is_python and is_for_tests(path, self._layout, self.tests)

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
