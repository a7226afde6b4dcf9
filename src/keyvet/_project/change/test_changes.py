"""Say what a change did to a project's tests: which are new or changed, and which it deleted, skipped or loosened.

Each old test is first paired with the new test that it became, so that a move or a new name is not a deletion.
"""

import ast
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from keyvet._languages.python.parsing import Function, first_line, parse
from keyvet._project.change.loosening import Loosening, checks_of, loosenings
from keyvet._project.change.pairing import pair
from keyvet._project.change.skips import new_skip
from keyvet._project.change.test_files import TestFile, TestFunction, code_of, fixture_name
from keyvet._project.checks import fixture_mark, parameters_of
from keyvet._project.findings import FindingKind, ProjectFinding

NEW = "new"
CHANGED = "changed"
UNCHANGED = "unchanged"
# A test that was both renamed and edited is known by sharing this much of its words with the old one.
_MIN_SHARED_WORDS = 0.7


@dataclass
class TestChanges:
    """What a change did to the tests.

    `states` says "new" or "changed" of a function, by its path and a name such as "Class::test_name". Each of the
    `warnings` comes with the path of its file.
    """

    states: dict[tuple[str, str], str] = field(default_factory=dict)
    changed_fixtures: set[str] = field(default_factory=set)
    warnings: list[tuple[str, ProjectFinding]] = field(default_factory=list)


def compare_tests(old: Mapping[str, str], new: Mapping[str, str]) -> TestChanges:
    """Compare two versions of the changed files of tests, each given as its text by its path.

    Nothing is said of a file whose new text does not parse. If only its old text does not, all its tests are changed.
    """
    old_files, new_files = _read(old), _read(new)
    for path in new.keys() - new_files.keys():
        old_files.pop(path, None)
    old_tests = [test for file in old_files.values() for test in file.tests.values()]
    new_tests = [test for file in new_files.values() for test in file.tests.values()]
    origins = _pair(old_tests, new_tests)

    changes = TestChanges(changed_fixtures=set(_changed_fixtures(old_files, new_files)))
    edited = []
    for test in new_tests:
        path = test.file.path
        if test not in origins:
            changes.states[path, test.name] = CHANGED if path in old and path not in old_files else NEW
        elif _has_changed(origins[test], test):
            changes.states[path, test.name] = CHANGED
            edited.append(test)
    added = [test for test in new_tests if test not in origins]
    changes.warnings += _deletions(old_tests, new_tests, origins, new_files)
    changes.warnings += _weakenings(origins, edited, added)
    changes.warnings.sort(key=lambda warning: (warning[0], warning[1].line))
    return changes


def _read(texts: Mapping[str, str]) -> dict[str, TestFile]:
    trees = {path: parse(text.removeprefix("\ufeff")) for path, text in sorted(texts.items())}
    return {path: TestFile(path, texts[path], tree) for path, tree in trees.items() if tree}


def _pair(old_tests: list[TestFunction], new_tests: list[TestFunction]) -> dict[TestFunction, TestFunction]:
    """The old test that each new one comes from, if there is one."""
    keys: list[Callable[[TestFunction], Hashable]] = [
        lambda test: (test.file.path, test.name),
        lambda test: (test.name, test.body),
        lambda test: (test.node.name, test.body),
        lambda test: (test.is_named_as_test, test.body),
        lambda test: test.name,
    ]
    words_of = cache(_words_of)

    def likeness(old: TestFunction, new: TestFunction) -> float:
        if not (old.is_named_as_test and new.is_named_as_test):
            return 0.0
        share = len(words_of(old) & words_of(new)) / (len(words_of(old) | words_of(new)) or 1)
        # One that keeps its own name in another class needs less in common.
        return 2 * share if old.node.name == new.node.name else share

    return pair(old_tests, new_tests, keys, likeness, _MIN_SHARED_WORDS)


def _words_of(test: TestFunction) -> set[str]:
    """The names and values in a test's body. The names of nodes, which all tests share, start with a capital."""
    return set(re.findall(r"\b[a-z_]\w*|0x\w+", test.body)) - {"self"}


def _has_changed(old: TestFunction, new: TestFunction) -> bool:
    if old.file.text_of(old.node) != new.file.text_of(new.node) and _own_code(old) != _own_code(new):
        return True
    if list(map(code_of, old.shared_marks)) != list(map(code_of, new.shared_marks)):
        return True
    is_moved = (old.file.path, old.name.rpartition("::")[0]) != (new.file.path, new.name.rpartition("::")[0])
    # The set-up of a test that has moved may have gone to another file.
    if (new.set_ups or not is_moved) and _differ(old.file, old.set_ups, new.file, new.set_ups):
        return True
    return _uses_differ(old.file, old.used, new.file, new.used)


def _own_code(test: TestFunction) -> tuple[object, ...]:
    node = test.node
    defaults = list(map(code_of, node.args.defaults))
    return type(node), test.body, parameters_of(node), defaults, list(map(code_of, node.decorator_list))


def _differ(old_file: TestFile, old: list[ast.stmt], new_file: TestFile, new: list[ast.stmt]) -> bool:
    if len(old) != len(new):
        return True
    return any(old_file.code_of(before) != new_file.code_of(after) for before, after in zip(old, new, strict=True))


def _uses_differ(
    old_file: TestFile, old: dict[str, list[ast.stmt]], new_file: TestFile, new: dict[str, list[ast.stmt]]
) -> bool:
    """Whether something that is used has changed. What only one version defines has moved from or to another file."""
    return any(_differ(old_file, old[name], new_file, new[name]) for name in old.keys() & new.keys())


def _changed_fixtures(old_files: dict[str, TestFile], new_files: dict[str, TestFile]) -> Iterator[str]:
    """The fixtures that existed, and are not the same as before. One that has only moved is the same."""
    before: dict[str, list[tuple[TestFile, Function]]] = {}
    for file in old_files.values():
        for fixture in _fixtures_in(file.statements):
            before.setdefault(fixture_name(fixture), []).append((file, fixture))
    for file in new_files.values():
        for fixture in _fixtures_in(file.statements):
            versions = before.get(fixture_name(fixture), [])
            versions = [each for each in versions if each[0].path == file.path] or versions
            if versions and all(_fixture_differs(*version, file, fixture) for version in versions):
                yield fixture_name(fixture)


def _fixtures_in(statements: Iterable[ast.stmt]) -> Iterator[Function]:
    for statement in statements:
        if isinstance(statement, ast.ClassDef):
            yield from _fixtures_in(statement.body)
        elif isinstance(statement, Function) and fixture_mark(statement):
            yield statement


def _fixture_differs(old_file: TestFile, old: Function, new_file: TestFile, new: Function) -> bool:
    if _differ(old_file, [old], new_file, [new]):
        return True
    return _uses_differ(old_file, old_file.used_by([old], {}), new_file, new_file.used_by([new], {}))


def _deletions(
    old_tests: list[TestFunction],
    new_tests: list[TestFunction],
    origins: dict[TestFunction, TestFunction],
    new_files: dict[str, TestFile],
) -> Iterator[tuple[str, ProjectFinding]]:
    # A method that several classes inherit is one test.
    kept = {old.node for old in origins.values()}
    gone = {test.node: test for test in reversed(old_tests) if test.is_named_as_test and test.node not in kept}
    if not gone:
        return
    remaining = {(test.body, *map(code_of, test.node.decorator_list)) for test in new_tests if test.is_named_as_test}
    for test in gone.values():
        if (test.body, *map(code_of, test.node.decorator_list)) in remaining:
            continue  # it was a duplicate
        file = new_files.get(test.file.path)
        if file is None:
            yield _warning(FindingKind.DELETED, test, test.node.lineno, "its whole file is gone")
        else:
            line = _line_in_new_file(test, file)
            yield _warning(FindingKind.DELETED, test, line, f"it was on line {test.node.lineno}, and is gone")


def _line_in_new_file(gone: TestFunction, file: TestFile) -> int:
    """Where a deleted test would be: at the next test that is still there, or else at the last one before it."""
    kept = [test for name, test in gone.file.tests.items() if name in file.tests]
    following = (test for test in kept if test.node.lineno > gone.node.lineno)
    neighbour = next(following, kept[-1] if kept else None)
    return file.tests[neighbour.name].node.lineno if neighbour else 1


def _weakenings(
    origins: dict[TestFunction, TestFunction], edited: list[TestFunction], added: list[TestFunction]
) -> Iterator[tuple[str, ProjectFinding]]:
    """The warnings about the tests that are skipped or loosened."""
    is_edited = set(edited)
    for new, old in origins.items():
        may_be_skipped = (
            new in is_edited or new.file.skips or "__test__" in new.members or "__test__" in new.file.symbols
        )
        skip = new_skip(old, new) if may_be_skipped and new.is_named_as_test else None
        if skip:
            yield _warning(FindingKind.SKIPPED, new, skip.line, skip.what)
    if not edited:
        return
    # A test may have been split in two.
    moved = {check.code for test in added if test.is_named_as_test for check in checks_of(test)}
    seen: set[tuple[str, Loosening]] = set()
    for new in (test for test in edited if test.is_named_as_test):
        # A helper that many tests call is reported once.
        fresh = [each for each in loosenings(origins[new], new, moved) if (new.file.path, each) not in seen]
        seen.update((new.file.path, each) for each in fresh)
        if fresh:
            why = fresh[0].why
            if len(fresh) > 1:
                why += f" (and {len(fresh) - 1} more)"
            yield _warning(FindingKind.LOOSENED, new, fresh[0].line, why)


def _warning(kind: FindingKind, test: TestFunction, line: int, why: str) -> tuple[str, ProjectFinding]:
    path = test.file.path
    function = 0 if kind is FindingKind.DELETED else first_line(test.node)
    return path, ProjectFinding(kind, line, f"{path}::{test.name}", why, function=function, is_warning=True)
