"""Decide, for each mutant, which tests can see it, in what order to run them, and whether it needs a fresh import.

A test can see a mutant if it runs the changed statement. Where that statement's work can outlive one test, more can:
every test if it runs at import, every test that reaches the same file if it fills a cache, and every test that reads
a global which it changes. A cache is known by its decorator, or by statements that move from one test to another when
the order is reversed. A test that fails in reverse relies on others, so it can see what those of its file run.

A default argument and a module's constant are set at import too, but are seen only by the statements that read them.
"""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from keyvet._languages.python.syntax import (
    binds,
    bound_by,
    called_name,
    dotted_name,
    is_inert,
    last_part,
    names_in,
    walk,
)
from keyvet._project.guest.job import function_of
from keyvet._project.guest.mutation.suite_check import PassingTest
from keyvet._project.mutation.mutants import HUNK, WHOLE_FILE, Mutant
from keyvet._project.mutation.rebinding import READERS_OF_DEFAULTS, Rebinding, RebindingFinder
from keyvet._project.parsed import FunctionScope, ParsedFile, ParsedFiles
from keyvet._project.plan import last_line_of
from keyvet._project.running.coverage import Coverage, Numbers
from keyvet._project.running.reports import TestRun

# So many tests are taken out of the suite's own order, in which shared fixtures are set up least often.
MAX_LIKELIEST = 12
# A test that takes this many times as long as most goes after the others.
SLOW_FACTOR = 8
# These only make a value. Any other call may register it somewhere.
_PLAIN_CALLS = frozenset({"re.compile", "dict", "list", "set", "frozenset", "tuple", "sorted", "range", "len", "type"})
_CHANGING_METHODS = frozenset(
    {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "setdefault", "update"}
)
_CACHING = re.compile(r"cache|memo|once|lazy|singleton", re.IGNORECASE)


class MutantPlan(NamedTuple):
    """How to try a mutant. `tests` are indexes into the planner's, and there are none if no test can see it.

    It `is_live` if it can be swapped into the imported module, and `needs_fixtures` if that must come before the
    fixtures of the whole session are set up. If only some of the tests are `likely` to catch it, that is their number.
    """

    mutant: Mutant
    tests: Sequence[int]
    is_live: bool = False
    needs_fixtures: bool = False
    rebinding: Rebinding | None = None
    likely: int | None = None


class MutantPlanner:
    """Plans mutants from the coverage of the tests, of which the `unsteady` ones catch nothing.

    `tests` has the coverage's, and then a stand-in for each file whose checks all run as it is imported.
    """

    def __init__(self, files: ParsedFiles, coverage: Coverage, unsteady: Iterable[str]) -> None:
        self.coverage = coverage
        self._imported = [files[Path(path)] for path in coverage.report.imports.files]
        self.tests = [self._passing(test) for test in coverage.tests]
        with_tests = {test.file for test in coverage.report.own_tests}
        broken = {failure.file for test in coverage.report.tests.values() for failure in test.failures}
        for file in sorted(set(coverage.report.imports.collected) - with_tests - broken):
            self.tests.append(PassingTest(file, file, 0.0, 0.0, False))
        self._unsteady = {coverage.indexes.get(test) for test in unsteady}
        self._ranks = self._rank_all()
        self._rebindings = cache(RebindingFinder)
        self._ordered = cache(self._order)
        self._naming = cache(self._naming_uncached)
        self._globals_changed_by = cache(_globals_changed_by)
        self._paths_through = cache(self._paths_through_uncached)
        self._files_matching = cache(self._files_matching_uncached)

    def plan(self, mutant: Mutant) -> MutantPlan:
        file, function = mutant.file, mutant.function
        if function:
            whole = mutant.shown.reason == HUNK  # whose old lines may have run where the new ones do not
            return self._plan_lines(mutant, function.lines if whole else mutant.lines, function)
        coverage = self.coverage
        branch = file.branch_at(mutant.line)
        if branch and mutant.shown.reason not in (HUNK, WHOLE_FILE):
            slots = coverage.slots_of(file.path, [branch.lineno])
            if not coverage.ran_at_import(slots) and not coverage.reaching(slots):
                return MutantPlan(mutant, [])
        in_file = coverage.reaching(coverage.slots_of(file.path))
        if str(file.path) not in coverage.report.imports.files:
            # Only another process can have imported it.
            starters = [index for index, test in enumerate(coverage.tests) if test.starts_a_process]
            return MutantPlan(mutant, self._in_order(in_file or starters))
        rebinding = self._rebindings(file).for_edit(mutant.edit)
        if rebinding and not self._is_elsewhere(rebinding.pattern, file):
            plan = self._plan_lines(mutant, rebinding.lines, None)
            if plan.is_live and plan.tests:
                return plan._replace(rebinding=rebinding)
        readers = self._only_readers_of(mutant)
        if readers:
            return MutantPlan(mutant, self._in_order(readers))
        return self._with_every_test(mutant, self._in_order(self._likely_readers_of(mutant) or in_file))

    def meets_every_test(self, mutant: Mutant) -> bool:
        """Whether a mutant needs a fresh import, and then the whole suite if it survives."""
        if mutant.function:
            return self.coverage.ran_at_import(self.coverage.slots_of(mutant.file.path, mutant.lines))
        return self.plan(mutant).likely is not None

    def _with_every_test(self, mutant: Mutant, likely: Sequence[int]) -> MutantPlan:
        return MutantPlan(mutant, self._with_others(likely, range(len(self.tests))), likely=len(likely))

    def _only_readers_of(self, mutant: Mutant) -> list[int]:
        """The tests that can see a mutant of a default or a constant. There are none if that cannot be told."""
        file, edit = mutant.file, mutant.shown
        function = file.function_round(edit.start, edit.end)
        if edit.reason in (HUNK, WHOLE_FILE):
            return []
        if function:
            # A framework's decorator may read the signature.
            is_plain = all(isinstance(each, ast.Name) for each in function.node.decorator_list)
            is_read = self._files_matching(READERS_OF_DEFAULTS)
            readers = self._running(file, function.lines, function) if is_plain and not is_read else None
            return sorted(readers or ())
        names = _constants_set_by(file.statement_at(mutant.line), file)
        tests: set[int] = set()
        for name in names:  # which grows by the constants that are made from these
            for other, line in self._mentions({name}):
                statement = other.statement_at(line)
                if statement is None or is_inert(statement) or _only_imports(statement):
                    continue
                start = other.source.span(statement)[0]
                function = other.function_round(start, start)
                if function and start >= function.body:
                    running = self._running(other, other.statement_lines[line], function)
                    made = []
                else:
                    made = _constants_set_by(statement, other)
                    running = set() if made else None
                if running is None:
                    return []
                tests |= running
                names += (each for each in made if each not in names)
        return sorted(tests)

    def _running(self, file: ParsedFile, lines: Sequence[int], function: FunctionScope) -> set[int] | None:
        """The tests that can see what some lines of a function do, or None if they run at import."""
        slots = self.coverage.slots_of(file.path, lines)
        if self.coverage.ran_at_import(slots):
            return None
        tests = set(self.coverage.reaching(slots))
        return tests.union(self._sharing_state(file, function, slots, tests))

    def _plan_lines(self, mutant: Mutant, lines: Sequence[int], function: FunctionScope | None) -> MutantPlan:
        coverage = self.coverage
        slots = coverage.slots_of(mutant.file.path, lines)
        tests = self._ordered(mutant.file, function, tuple(lines), tuple(mutant.lines))
        if coverage.ran_at_import(slots):
            return self._with_every_test(mutant, tests)
        tests = self._with_others(tests, self._sharing_state(mutant.file, function, slots, tests))
        return MutantPlan(mutant, tests, True, coverage.ran_in_lasting_fixture(slots))

    def _sharing_state(
        self, file: ParsedFile, function: FunctionScope | None, slots: Numbers, reaching: Collection[int]
    ) -> set[int]:
        """The tests that may get what some statements left behind when the tests that are `reaching` them ran."""
        if not reaching:
            return set()
        coverage = self.coverage
        files = {self.tests[test].file for test in reaching} if coverage.needing_order else ()
        tests = {test for test in coverage.needing_order if self.tests[test].file in files}
        if coverage.has_moved(slots) or (function and _is_cached(function)):
            tests.update(coverage.reaching(coverage.slots_of(file.path)))
            tests.update(self._naming(frozenset([function.node.name] if function else [])))
        return tests.union(self._naming(self._globals_changed_by(function, file)) if function else ())

    def _likely_readers_of(self, mutant: Mutant) -> list[int]:
        """For a mutant of what runs at import, the tests that most likely see it."""
        file, coverage = mutant.file, self.coverage
        function = file.function_round(mutant.shown.start, mutant.shown.end)
        direct = coverage.reaching(coverage.slots_of(file.path, function.lines if function else mutant.lines))
        if direct:
            return direct
        statements = (each for each in file.statements if each.lineno in mutant.lines)
        return self._naming(frozenset(name for each in statements for name in names_in(*getattr(each, "targets", ()))))

    def _naming_uncached(self, names: frozenset[str]) -> list[int]:
        """The tests that run a statement, of the source or of their own, that has one of some names."""
        slots = (
            self.coverage.slots_of(file.path, file.statement_lines.get(line, ()))
            for file, line in self._mentions(names)
        )
        return sorted({test for each in slots for test in self.coverage.reaching(each)})

    def _mentions(self, names: Collection[str]) -> Iterator[tuple[ParsedFile, int]]:
        """Each line of the imported files that has one of some names."""
        pattern = rf"\b({'|'.join(map(re.escape, sorted(names)))})\b"
        for file in self._imported:
            if not file.words.isdisjoint(names):
                yield from ((file, file.source.line_of(found.start())) for found in re.finditer(pattern, file.text))

    def _is_elsewhere(self, pattern: str, file: ParsedFile) -> bool:
        return any(path != str(file.path) for path in self._files_matching(pattern))

    def _files_matching_uncached(self, pattern: str) -> list[str]:
        return [str(file.path) for file in self._imported if re.search(pattern, file.text)]

    def _order(
        self, file: ParsedFile, function: FunctionScope | None, lines: Sequence[int], changed: Sequence[int]
    ) -> list[int]:
        """The tests that reach some lines. First come a few that each take another path through the function."""
        slots = self.coverage.slots_of
        reaching = self.coverage.reaching(slots(file.path, lines))
        if function is None or len(reaching) < 2:
            return self._in_order(reaching)
        paths = self._paths_through(file, function)
        near = set(self.coverage.reaching(slots(file.path, changed))) if lines != changed else set()
        name = function.node.name.strip("_")

        def likelihood(index: int) -> tuple[object, ...]:
            return index not in near, name not in self.tests[index].id, self.tests[index].own_seconds

        likeliest: dict[object, int] = {}
        for index in sorted(reaching, key=likelihood):
            likeliest.setdefault((paths[index], self.tests[index].file), index)
        return self._with_others(
            [index for index in likeliest.values() if index not in self._unsteady][:MAX_LIKELIEST], reaching
        )

    def _paths_through_uncached(self, file: ParsedFile, function: FunctionScope) -> list[bytes]:
        """For each test, which of a function's statements it runs."""
        slots: Numbers = self.coverage.slots_of(file.path, function.lines)
        return [column.tobytes() for column in self.coverage.table(slots).T]

    def _in_order(self, tests: Iterable[int]) -> list[int]:
        return self._with_others([], tests)

    def _with_others(self, tests: Sequence[int], others: Iterable[int]) -> list[int]:
        return [*tests, *sorted(set(others).difference(tests, self._unsteady), key=self._ranks.__getitem__)]

    def _rank_all(self) -> list[tuple[bool, bool, int]]:
        """The usual order: slow tests last, and before them the further parameters of a function that has had one."""
        slow = SLOW_FACTOR * median([test.own_seconds for test in self.tests] or [0.0])
        seen: set[str] = set()
        ranks = []
        for index, test in enumerate(self.tests):
            ranks.append((test.own_seconds > slow, function_of(test.id) in seen, index))
            seen.add(function_of(test.id))
        return ranks

    def _passing(self, test: TestRun) -> PassingTest:
        shared = self.coverage.report.imports.shared_fixtures
        fixtures = [shared[name] for name in test.fixtures if name in shared]
        set_up = sum(fixture.cpu_seconds for fixture in fixtures if fixture.first_test != test.id)
        own = test.cpu_seconds - sum(fixture.cpu_seconds for fixture in fixtures if fixture.first_test == test.id)
        is_robust = test.id in self.coverage.in_either_order
        times = test.cpu_seconds + set_up, test.wall_seconds + set_up
        return PassingTest(test.id, test.file, *times, is_robust, max(own, 0.0))


def _constants_set_by(statement: ast.stmt | None, file: ParsedFile) -> list[str]:
    """The module's names that a statement assigns or adds to, if it does no more than that."""
    classes = (each for each in file.statements if isinstance(each, ast.ClassDef))
    if statement is None or any(each.lineno <= statement.lineno <= last_line_of(each) for each in classes):
        return []
    calls = (called_name(node) for node in walk(statement) if isinstance(node, ast.Call))
    match statement:
        case ast.Assign([ast.Name(name) | ast.Subscript(ast.Name(name))]) | ast.AnnAssign(ast.Name(name)):
            return [name] if _PLAIN_CALLS.issuperset(calls) else []
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "update" | "append" | "extend" | "add" as method))):
            is_own = any(
                isinstance(each, ast.Assign | ast.AnnAssign) and name in binds(each) for each in file.tree.body
            )
            return [name] if is_own and (_PLAIN_CALLS | {f"{name}.{method}"}).issuperset(calls) else []
    return []


def _only_imports(statement: ast.stmt) -> bool:
    """Whether a statement imports names as they are."""
    return isinstance(statement, ast.ImportFrom) and all(each.asname in (None, each.name) for each in statement.names)


def _is_cached(function: FunctionScope) -> bool:
    decorators = (called_name(each) or dotted_name(each) for each in function.node.decorator_list)
    # A property's cache lasts only as long as its object.
    return any(_CACHING.search(name) and "property" not in name for name in decorators)


def _globals_changed_by(function: FunctionScope, file: ParsedFile) -> frozenset[str]:
    """The module's own names that a function binds, or whose objects it changes, as by `SEEN.append(name)`."""
    nodes = walk(function.node)
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    local = {name for node in nodes for name in bound_by(node)} - declared
    made = (each for each in file.tree.body if isinstance(each, ast.Assign | ast.AnnAssign | ast.ClassDef))
    shared = {"cls", *({name for each in made for name in binds(each)} - local)}
    changed = set()
    for node in nodes:
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                changed.add(dotted_name(node))
            case ast.Subscript(value, ctx=ast.Store() | ast.Del()):
                changed.add(dotted_name(value))
            case ast.Expr(ast.Call(ast.Attribute(value, method))) if method in _CHANGING_METHODS:
                changed.add(dotted_name(value))
    return frozenset({*declared, *(last_part(name) for name in changed if name.partition(".")[0] in shared)})
