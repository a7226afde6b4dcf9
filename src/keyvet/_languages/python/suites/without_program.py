"""The part of a suite that runs the same for every program, as a suite of its own.

If that part fails, the suite is broken, whichever program it is run on. So the part may leave out too much, but it must
never fail where the whole suite could pass.

It is a slice, made by going through the statements in order with a `_Scope` of the names that are *known*: those whose
values are the same for every program. A statement is kept if it reads only known names. Any other is left out, and the
names that it sets, or could have changed, are lost. From then on the program may have run, and left traces in a file or
a clock, so every name that reaches outside its own variables is lost too. Of a statement that is left out, the pieces
that are known and always worked out stay, such as the `1 / 0` of `assert f(1) == 1 / 0`. Where a case is left out,
`assert True` stands in its place, so that a run still shows whether any case can be reached.

Tests, fixtures and set-up methods run after the module, in an order that the framework chooses. They are first kept in
outline, so that they are still collected, and their bodies are sliced once the whole module has been read. A body knows
only the module's constants, unless it is a set-up that runs before anything that was left out.
"""

import ast
import builtins
import copy
import re
import unittest
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from keyvet._core.tasks import Task
from keyvet._guest.program.loading import MODULE_NAME
from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.programs.static_analysis import SAFE_MEMBERS, UNSAFE_NAMES
from keyvet._languages.python.suites.frameworks import is_excused
from keyvet._languages.python.suites.plan import PythonPlan, plan_suite
from keyvet._languages.python.suites.skips import SKIP_WORDS, aliases_of
from keyvet._languages.python.syntax import (
    binds,
    blocks,
    bound_by,
    called_name,
    can_jump,
    dotted_name,
    header,
    is_literal,
    is_main_guard,
    names_in,
    parametrization,
    source_of_tree,
    walk,
)

_PURE_BUILTINS = (vars(builtins).keys() - UNSAFE_NAMES - {"__import__", "super"}) | {"__name__", "__file__"}
_PURE_MODULES = {*SAFE_MEMBERS, "dataclasses", "json", "pytest", "unittest"}
_ALWAYS_THE_SAME = ("sys.platform", "sys.version_info", "sys.maxsize", "os.name", "self.skipTest")
# These look at what is left out, change it, or run after it.
_NEVER_KEPT = {"modules", "patch", "monkeypatch", "addCleanup", "addClassCleanup", "addModuleCleanup", "addfinalizer"}
# Without a statement that uses one of these, sound tests could not be set up.
_SHAPES_TESTS = {"fixture", "pytestmark", "pytest_generate_tests", "__test__"}
_REACH_VARIABLES = {"self", "exec", "eval", "globals", "locals", "vars"}
_SET_UP = re.compile("(async)?set_?up", re.IGNORECASE)
_TEAR_DOWN = re.compile("(async)?tear_?down", re.IGNORECASE)
_PLACEHOLDER_CASE = ast.parse("assert True").body
_PLACEHOLDER_SKIP = ast.parse("raise __import__('unittest').SkipTest").body
_UNDEFINED_TABLE = "raise NameError('the table {} is not defined')"
_UNASKED_FIXTURE = "raise TypeError('the test uses the fixture {} and does not have it as a parameter')"


def plan_without_program(plan: PythonPlan, task: Task) -> PythonPlan | None:
    """The plan of the slice. None if the suite is only data, or if it cannot be loaded without the program."""
    if plan.table is not None or not plan.cases:
        return None
    try:
        text = _Slicer(plan).text()
    except _NeedsProgram:
        return None
    part = plan_suite(text, task)
    part.framework = plan.framework
    part.table = None
    part.binding.modules |= {MODULE_NAME, *plan.binding.modules}
    return part


class _NeedsProgram(Exception):
    """The suite's tests could not be collected or set up without the program."""


@dataclass
class _Scope:
    """The names whose values are the same for every program, at one point of a module or a function."""

    # Pure builtins, modules and functions.
    constants: set[str]
    # The values that are worked out from those alone.
    variables: set[str] = field(default_factory=set)
    # All others. They may rest on files or the like, and so are known only until the program runs.
    impure: set[str] = field(default_factory=set)
    # Names that may hold something else here than in a real run.
    lost: set[str] = field(default_factory=set)
    program_may_have_run: bool = False
    has_left_out: bool = False
    # Whether the program decides if anything further runs.
    has_ended: bool = False

    def knows(self, node: ast.AST) -> bool:
        """Whether a node runs the same for every program."""
        unknown = _reads(node) - self.constants - self.variables - self.impure - (_writes(node) - self.lost)
        return not unknown and _NEVER_KEPT.isdisjoint(_words(node))

    def lose(self, names: set[str]) -> None:
        self.lost |= names
        for known in (self.constants, self.variables, self.impure):
            known -= names

    def overwrite(self, names: set[str]) -> None:
        """Lose names that are set again. A function that was defined earlier may read them."""
        if not names.isdisjoint(self.variables):
            names = names | self.variables
        self.lose(names)

    def let_program_run(self) -> None:
        self.program_may_have_run = True
        self.lose(set(self.impure))

    def keep(self, statement: ast.stmt, changeable: set[str]) -> None:
        """Note the names that a kept statement sets. Those that are `changeable` cannot be constants."""
        reads = _reads(statement)
        names = binds(statement) if isinstance(statement, Definition) else _writes(statement)
        if not isinstance(statement, ast.Assign | Definition):  # it may leave a name as it was
            names -= self.lost
        self.constants -= names
        if not reads.isdisjoint(self.impure):
            self.impure |= names | (reads & self.variables)
            self.variables -= self.impure
        elif _holds_no_state(statement) and reads.isdisjoint(self.variables) and names.isdisjoint(changeable):
            self.constants |= names
        else:
            self.variables |= names


class _Slicer:
    """Writes the slice of one suite."""

    def __init__(self, plan: PythonPlan) -> None:
        nodes = walk(plan.tree)
        if aliases_of({"fixture"}, nodes):  # then the text does not show which functions are fixtures
            raise _NeedsProgram
        self._plan = plan
        self._binding = plan.binding
        self._program_names = {*plan.binding.names, *plan.program_names, *plan.prompt.callers}
        self._cases = {case.node for case in plan.cases}
        self._drivers = {function.name for function in self._binding.drivers}

        definitions = [node for node in nodes if isinstance(node, Definition) and node not in self._binding.skipped]
        self._defined = {node.name for node in definitions}
        self._methods = {member for node in definitions if isinstance(node, ast.ClassDef) for member in node.body}

        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        times_bound = Counter(name for node in nodes for name in bound_by(node))
        self._has_star_import = "*" in times_bound
        self._written_to = {dotted_name(node.value) for node in attributes if isinstance(node.ctx, ast.Store)}
        # A function is no constant if its name is bound again, or if it has attributes.
        self._changeable = {name for name, times in times_bound.items() if times > 1}
        self._changeable |= {dotted_name(node.value) for node in attributes}
        self._used_indirectly = _used_indirectly(plan.tree)

        self._exits = {*SKIP_WORDS, *aliases_of(SKIP_WORDS, nodes), "exit", "quit", "SystemExit"}
        around_cases = [outer.node for case in plan.cases for outer in case.ancestors()]
        self._has_helper_with_case = any(map(self._is_helper, around_cases))
        helpers = filter(self._is_helper, definitions)
        self._has_helper_with_skip = any(not self._exits.isdisjoint(_words(helper)) for helper in helpers)

        # Whether a fixture is given what it would be in a real run. One of a wider scope may have been changed.
        self._knows_parameters = not any(isinstance(node, ast.keyword) and node.arg == "scope" for node in nodes)
        self._test_classes: set[str] = set()
        self._fixtures: set[str] = set()
        # The tests, fixtures and set-up methods. Their bodies are filled in once the whole module has been read.
        self._outlines: list[Function] = []

    def text(self) -> str:
        module = _Scope(set(_PURE_BUILTINS), impure={"open", "getattr", *self._plan.prompt.names})
        module.constants -= module.impure | self._defined
        module.constants |= _misspelt_assertions(self._plan.tree)
        module.lose(self._program_names)
        body = self._slice_block(self._plan.tree.body, module, is_outermost=True)

        self._lose_shared(module)
        set_ups = [function for function in self._outlines if _sets_up(function)]
        incomplete = set()
        for function in set_ups:
            _, scope = self._slice_body(function, module, is_first=True)
            if scope.has_left_out:
                incomplete.add(function)
        for function in self._outlines:
            is_first = function in set_ups and incomplete <= {function}
            function.body, _ = self._slice_body(function, module, is_first)
        return source_of_tree(ast.Module(body, []))

    def _lose_shared(self, module: _Scope) -> None:
        """Lose what tests share. A set-up runs after earlier tests, which may change any file or variable in reach."""
        tests = (function for function in self._outlines if not _sets_up(function))
        module.lose(module.impure & names_in(*(statement for test in tests for statement in test.body)))
        functions = (node for node in walk(self._plan.tree) if isinstance(node, Function))
        if sum(not module.variables.isdisjoint(names_in(*function.body)) for function in functions) > 1:
            module.lose(set(module.variables))

    def _slice_body(self, function: Function, module: _Scope, is_first: bool) -> tuple[list[ast.stmt], _Scope]:
        """The slice of a function's body, and the scope at its end.

        `is_first` says that nothing which has been left out runs between the module and this function.
        """
        parameters = {node.arg for node in walk(function.args) if isinstance(node, ast.arg)}
        scope = _Scope(module.constants - _writes(function), lost=module.lost | parameters)
        if is_first and not module.program_may_have_run:
            scope.impure = module.impure | module.variables
            if self._knows_parameters:
                scope.impure |= parameters - {"self", "cls"}
        else:
            scope.lose(module.variables | module.impure)
            scope.let_program_run()
        body = self._slice_block(function.body, scope, is_outermost=False)
        if scope.has_ended and _sets_up(function) and self._may_skip(function):
            body += _PLACEHOLDER_SKIP
        return body, scope

    def _slice_block(self, block: list[ast.stmt], scope: _Scope, is_outermost: bool) -> list[ast.stmt]:
        kept: list[ast.stmt] = []
        for statement in block:
            if scope.has_ended:
                self._give_up_if_needed(statement, is_outermost)
            elif statement not in self._binding.skipped:
                kept += self._slice_statement(statement, scope, is_outermost)
        return kept or [ast.Pass()]

    def _slice_statement(self, statement: ast.stmt, scope: _Scope, is_outermost: bool) -> list[ast.stmt]:
        if statement in self._binding.imports:
            return []
        if isinstance(statement, ast.Import | ast.ImportFrom):
            self._note_import(statement, scope)
            return [statement]
        if is_outermost and isinstance(statement, Definition) and self._is_run_by_framework(statement):
            scope.lose({statement.name})
            if _is_fixture(statement) and statement not in self._methods and statement.name not in self._program_names:
                self._fixtures.add(statement.name)
                scope.constants.add(statement.name)  # calling it, or using it as a table, fails whatever its body is
            return self._outline(statement, scope)
        if scope.knows(statement) and self._can_be_kept(statement):
            scope.keep(statement, self._changeable)
            if _yields(statement):  # a fixture's test runs here
                scope.let_program_run()
                scope.lose(set(scope.variables))
            return [statement]
        if isinstance(statement, ast.If) and scope.knows(statement.test):
            body = self._slice_block(statement.body, scope, is_outermost)
            otherwise = self._slice_block(statement.orelse, scope, is_outermost)
            return [ast.If(statement.test, body, otherwise)]
        self._give_up_if_needed(statement, is_outermost)
        if isinstance(statement, Function) and not statement.decorator_list:  # defining it runs nothing
            scope.overwrite({statement.name})
            return []
        return self._leave_out(statement, scope)

    def _can_be_kept(self, statement: ast.stmt) -> bool:
        """Whether a statement that reads only known names is also free of the program in every other way."""
        if not self._program_names.isdisjoint(binds(statement)):
            return False
        for node in walk(statement):
            if node in self._binding.imports or isinstance(node, ast.Global | ast.Nonlocal):
                return False
        if isinstance(statement, Function) and statement.name.startswith(("check", "test")):  # it may be a driver
            return False
        return isinstance(statement, ast.Expr) or not _yields(statement)

    def _leave_out(self, statement: ast.stmt, scope: _Scope) -> list[ast.stmt]:
        """Leave out a statement, and give the parts of it that are worked out whatever the program does."""
        kept = list(_known_opening(statement, scope))
        scope.has_left_out = True
        scope.let_program_run()
        reads = _reads(statement)
        uses_member = any(name.startswith("self.") and not name.startswith("self.assert") for name in reads)
        may_reach_variables = (scope.lost | _REACH_VARIABLES) - self._program_names
        if uses_member or not reads.isdisjoint(scope.variables | may_reach_variables):
            scope.lose(set(scope.variables))  # any of them may share a value with one that it changes
        scope.overwrite(_writes(statement))
        if isinstance(statement, ast.Assert):
            kept += map(ast.Expr, _known_parts(statement.test, scope))
        elif isinstance(statement, ast.Expr | ast.Assign | ast.Return) and statement.value:
            kept += map(ast.Expr, _known_parts(statement.value, scope))
        if isinstance(statement, ast.Assert | ast.Assign | ast.Expr):
            for name in sorted(_operands(statement) & self._fixtures & scope.constants):
                kept += ast.parse(_UNASKED_FIXTURE.format(name)).body
        scope.has_ended = can_jump(statement) or self._may_skip(statement) or "modules" in _words(statement)
        if scope.has_ended or self._has_helper_with_case or not self._cases.isdisjoint(walk(statement)):
            kept += _PLACEHOLDER_CASE
        return kept

    def _outline(self, definition: Definition, scope: _Scope) -> list[ast.stmt]:
        """A test, a fixture or a class of them, with all that pytest needs to collect it."""
        if is_excused(definition.decorator_list):
            return []
        undefined = self._undefined_tables(definition)
        if undefined:
            return ast.parse(_UNDEFINED_TABLE.format(min(undefined))).body
        is_driver = definition not in self._methods and definition.name in self._drivers
        is_used_indirectly = is_driver and definition.name in self._used_indirectly
        calls = (node for part in header(definition) for node in walk(part) if isinstance(node, ast.Call))
        if not all(map(scope.knows, calls)):
            scope.let_program_run()
            scope.lose(set(scope.variables))
        outline = copy.copy(definition)
        if isinstance(definition, Function):
            outline.decorator_list = [_with_known_table(mark, scope) for mark in definition.decorator_list]
        self._knows_parameters &= outline.decorator_list == definition.decorator_list
        knows_header = all(scope.knows(part) or dotted_name(part) in self._test_classes for part in header(outline))
        if is_used_indirectly or not knows_header:
            self._give_up_if_needed(definition, is_outermost=True)
            return _PLACEHOLDER_CASE
        if isinstance(outline, Function):
            if outline.decorator_list != definition.decorator_list:  # its real rows may carry marks that excuse them
                outline.body = _PLACEHOLDER_CASE
            self._outlines.append(outline)
            return [outline]
        self._test_classes.add(outline.name)
        outline.body = self._slice_block(outline.body, scope, is_outermost=True)
        scope.lose({name for member in definition.body for name in binds(member)})
        return [outline]

    def _undefined_tables(self, definition: Definition) -> set[str]:
        """The tables that its marks name and that nothing defines.

        A file that imports the program's names one by one does not expect its tables from there.
        """
        if not self._binding.imports or self._has_star_import:
            return set()
        loops = filter(None, map(parametrization, definition.decorator_list))
        return {dotted_name(table) for _, table in loops}.intersection(self._plan.program_names)

    def _note_import(self, statement: ast.Import | ast.ImportFrom, scope: _Scope) -> None:
        for alias in statement.names:
            module = statement.module if isinstance(statement, ast.ImportFrom) else alias.name
            names = _writes(alias) - self._program_names
            scope.lose(names)
            if module in _PURE_MODULES and alias.name != "mock" and names.isdisjoint(self._written_to):
                scope.constants |= names
            elif not scope.program_may_have_run:
                scope.impure |= names

    def _is_test(self, function: Function) -> bool:
        if function not in self._methods and function.name in self._drivers:
            return True
        is_collected = function in self._methods or self._plan.framework == "pytest"
        return is_collected and function.name.startswith("test")

    def _is_helper(self, statement: ast.stmt) -> bool:
        return isinstance(statement, Function) and not self._is_test(statement)

    def _is_run_by_framework(self, definition: Definition) -> bool:
        if isinstance(definition, ast.ClassDef):
            members = [member for member in definition.body if isinstance(member, Function)]
            bases = {dotted_name(base) for base in definition.bases}
            inherits = not bases.isdisjoint(self._test_classes) or any(base.endswith("TestCase") for base in bases)
            is_base = bool(self._plan.framework) and any(map(_sets_up, members))
            return inherits or is_base or any(member.name.startswith("test") for member in members)
        return self._is_test(definition) or _sets_up(definition) or bool(_TEAR_DOWN.match(definition.name))

    def _may_skip(self, statement: ast.stmt) -> bool:
        words = _words(statement)
        return not self._exits.isdisjoint(words) or (self._has_helper_with_skip and not self._defined.isdisjoint(words))

    def _give_up_if_needed(self, statement: ast.stmt, is_outermost: bool) -> None:
        """Give up on the slice if the tests could not be set up without a statement that is being left out."""
        if is_outermost and not _SHAPES_TESTS.isdisjoint(_words(statement) | binds(statement)):
            raise _NeedsProgram


def _used_indirectly(tree: ast.Module) -> set[str]:
    """The names that the module uses otherwise than in a plain call, perhaps in one whose failure is caught."""
    statements = []
    for statement in tree.body:
        if is_main_guard(statement):
            statements += next(blocks(statement))
        else:
            statements.append(statement)
    return names_in(*(statement for statement in statements if not called_name(statement)))


def _yields(statement: ast.stmt) -> bool:
    return not isinstance(statement, Definition) and any(isinstance(node, ast.Yield) for node in walk(statement))


def _sets_up(function: Function) -> bool:
    return bool(_SET_UP.match(function.name)) or _is_fixture(function)


def _is_fixture(definition: Definition) -> bool:
    return any("fixture" in _words(mark) for mark in definition.decorator_list)


def _holds_no_state(statement: ast.stmt) -> bool:
    """Whether it is a function with no decorator, which could keep a cache, and no default that a call could change."""
    if not isinstance(statement, Function) or statement.decorator_list:
        return False
    defaults = (*statement.args.defaults, *filter(None, statement.args.kw_defaults))
    return all(isinstance(default, ast.Constant) for default in defaults)


def _misspelt_assertions(tree: ast.Module) -> set[str]:
    """Methods such as `self.assertItemsEqual`, which neither unittest nor the suite defines."""
    defined = _writes(tree)
    used = {name.removeprefix("self.") for name in _reads(tree) - defined if name.startswith("self.assert")}
    return {f"self.{name}" for name in used - defined if not hasattr(unittest.TestCase, name)}


def _with_known_table(mark: ast.expr, scope: _Scope) -> ast.expr:
    """A `parametrize` mark with None for each value from the program, which still shows its names and row lengths."""
    loop = parametrization(mark)
    if scope.knows(mark) or not loop or not isinstance(mark, ast.Call) or mark.keywords or len(mark.args) != 2:
        return mark
    target, table = loop
    if "mark" in _words(table):  # a row may be skipped
        return mark
    rows = table.elts if isinstance(table, ast.List | ast.Tuple) else [table]
    blanks: list[ast.expr] = []
    for row in rows:
        if isinstance(row, ast.List | ast.Tuple) and not any(isinstance(cell, ast.Starred) for cell in row.elts):
            width = len(row.elts)
        elif isinstance(target, ast.Tuple):
            width = len(target.elts)
        else:
            width = 1
        blanks.append(ast.Tuple([ast.Constant(None)] * width))
    return ast.Call(mark.func, [mark.args[0], ast.List(blanks)], [])


def _operands(statement: ast.stmt) -> set[str]:
    """The names that it hands to a call, or compares, as they are."""
    names = set[str]()
    for node in walk(statement):
        if isinstance(node, ast.Call):
            names.update(map(dotted_name, node.args))
        elif isinstance(node, ast.Compare):
            names.update(map(dotted_name, (node.left, *node.comparators)))
    return names


def _known_opening(statement: ast.stmt, scope: _Scope) -> Iterator[ast.stmt]:
    """What a compound statement does before it comes to its blocks, and a loop's unpacking of each row."""
    match statement:
        case ast.For(target=target, iter=rows) if scope.knows(rows) and not any(map(can_jump, statement.body)):
            yield ast.For(target, rows, [ast.Pass()], [])
        case ast.With(items=[ast.withitem(context_expr=context), *_]) if scope.knows(context):
            yield ast.Expr(context)


def _known_parts(node: ast.AST, scope: _Scope) -> Iterator[ast.expr]:
    """The largest parts of an expression that are known, could fail, and are always worked out."""
    match node:
        case ast.Call() | ast.BinOp() | ast.Subscript() | ast.Attribute() if scope.knows(node):
            if not is_literal(node):
                yield node
        case ast.BoolOp(values=[first, *_]) | ast.IfExp(test=first):
            yield from _known_parts(first, scope)
        case ast.Compare(left=left, comparators=[right, *_]):
            yield from _known_parts(left, scope)
            yield from _known_parts(right, scope)
        case ast.Lambda() | ast.GeneratorExp() | ast.ListComp() | ast.SetComp() | ast.DictComp():
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _known_parts(child, scope)


def _variables_in(node: ast.AST) -> Iterator[tuple[str, ast.Name | ast.Attribute]]:
    """Each mention of a variable, with its name. An attribute of `self` or `cls` counts as a variable of its own."""
    covered: set[ast.AST] = set()
    for inner in walk(node):
        if isinstance(inner, ast.Attribute) and dotted_name(inner) in _ALWAYS_THE_SAME:
            covered.add(inner.value)
        elif isinstance(inner, ast.Attribute) and dotted_name(inner.value) in ("self", "cls"):
            covered.add(inner.value)
            yield f"self.{inner.attr}", inner
        elif isinstance(inner, ast.Name) and inner not in covered:
            yield inner.id, inner


def _reads(node: ast.AST) -> set[str]:
    updated = {inner.target for inner in walk(node) if isinstance(inner, ast.AugAssign)}
    return {name for name, use in _variables_in(node) if use in updated or not isinstance(use.ctx, ast.Store)}


def _writes(node: ast.AST) -> set[str]:
    stored = {name for name, use in _variables_in(node) if not isinstance(use.ctx, ast.Load)}
    return stored | {name for inner in walk(node) for name in bound_by(inner)}


def _words(node: ast.AST) -> set[str]:
    return names_in(node) | {inner.attr for inner in walk(node) if isinstance(inner, ast.Attribute)}
