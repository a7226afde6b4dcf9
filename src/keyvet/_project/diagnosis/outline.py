"""The outline of a file of tests: where its names come from, and what each test holds.

The analyses of `proving_nothing.py` share it, so that each test is walked once.
"""

import ast
import sys
from collections.abc import Collection, Iterable
from functools import cached_property

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import binds, bound_by, called_name, dotted_name, names_in, parametrization, walk
from keyvet._project.checks import (
    With,
    always_fails,
    assigned_values,
    fixture_mark,
    has_checking_name,
    is_check,
    is_set_up,
    parameters_of,
    statements_in,
    value_of,
)
from keyvet._project.discovery.layout import top_package
from keyvet._project.plan import name_or_attribute

_MOCK_MAKERS = frozenset(
    {"Mock", "MagicMock", "AsyncMock", "NonCallableMock", "NonCallableMagicMock", "PropertyMock"}
    | {"create_autospec", "mock_open", "patch"}
)
_TEST_PACKAGES = ("test", "conftest", "helper", "util", "support", "common")


class FileOutline:
    """The names that a file of tests imports and defines."""

    def __init__(self, tree: ast.Module, packages: Collection[str], source_names: Collection[str]) -> None:
        self._tree = tree
        self.packages = packages
        self.statements = list(statements_in(tree, nested=False))
        self.imports = imports_in(self.statements)
        for statement in tree.body:
            if isinstance(statement, Definition) and statement.name in self.imports:
                later = imports_in(each for each in self.statements if each.lineno > statement.lineno)
                if statement.name not in later:
                    del self.imports[statement.name]
        self.definitions = {each.name: each for each in self.statements if isinstance(each, Definition)}
        self.variables = assigned_values(self.statements)
        self.set_ups = [each for each in self.definitions.values() if isinstance(each, Function) and is_set_up(each)]
        # Each function that is not inside another, with its class if it has one.
        self.functions: dict[Function, ast.ClassDef | None] = {}
        self._add_functions(self.statements, None)
        self._members: dict[ast.ClassDef, dict[str, ast.stmt]] = {}
        if "*" in self.imports:
            self._expand_stars(source_names)

    def _expand_stars(self, source_names: Collection[str]) -> None:
        """Add the names that `import *` brings from `mock` or the project. "*" stays if it may bring others."""
        origins = [imports["*"] for imports in (imports_in([each]) for each in self.statements) if "*" in imports]
        others = [origin.removesuffix(".*") for origin in origins if origin not in ("unittest.mock.*", "mock.*")]
        brought = {}
        if others and all(top_package(module) in self.packages for module in others):
            brought = {name: f"{others[-1]}.{name}" for name in source_names}
        if len(others) < len(origins):
            brought = {name: f"unittest.mock.{name}" for name in (*_MOCK_MAKERS, "call", "ANY", "sentinel")} | brought
        taken = {*self.imports, *self.definitions, *self.variables}
        self.imports.update((name, origin) for name, origin in brought.items() if name not in taken)
        if not others:
            del self.imports["*"]

    @cached_property
    def has_mocks(self) -> bool:
        return any(makes_mock(node) or called_name(node).endswith("setattr") for node in walk(self._tree))

    @cached_property
    def replaced_names(self) -> set[str]:
        """The attributes that may be assigned anywhere in the file, or patched outside its tests."""
        tests = [each for each in self.functions if each.name.startswith("test") and not fixture_mark(each)]
        in_tests = {node for test in tests for node in walk(test) if isinstance(node, ast.Call)}
        return _replaced_by(node for node in walk(self._tree) if node not in in_tests)

    def _add_functions(self, statements: Iterable[ast.stmt], owner: ast.ClassDef | None) -> None:
        for statement in statements:
            if isinstance(statement, Function):
                self.functions[statement] = owner
            elif isinstance(statement, ast.ClassDef):
                self._add_functions(statements_in(statement, nested=False), statement)

    def members_of(self, owner: ast.ClassDef | None) -> dict[str, ast.stmt]:
        """What a class defines, or inherits from a class of this file."""
        if owner is None:
            return {}
        if owner not in self._members:
            members = self._members[owner] = {}
            for base in reversed(owner.bases):
                parent = self.definitions.get(dotted_name(base))
                if isinstance(parent, ast.ClassDef):
                    members.update(self.members_of(parent))
            members.update((name, statement) for statement in owner.body for name in binds(statement))
        return self._members[owner]

    @cached_property
    def checking_names(self) -> set[str]:
        """The file's helpers, fixtures and classes that may fail a test, themselves or through another."""
        uses: dict[str, set[str]] = {}
        found = set()
        for function, owner in self.functions.items():
            if function.name.startswith("test") and not fixture_mark(function):
                continue
            names = {function.name}
            if owner:
                names.add(owner.name)
            called = {name_or_attribute(node.func) for node in walk(function) if isinstance(node, ast.Call)}
            for name in names:
                uses.setdefault(name, set()).update(called, parameters_of(function))
            statements = statements_in(function)
            if any(map(has_checking_name, called)) or any(is_check(each) or always_fails(each) for each in statements):
                found |= names
        while more := {name for name, used in uses.items() if name not in found and used & found}:
            found |= more
        return found


class TestOutline:
    """One test function of a file."""

    def __init__(self, node: Function, file: FileOutline) -> None:
        self.node = node
        self.file = file
        self.owner = file.functions.get(node)
        self.statements = list(statements_in(node))
        self.checks = [statement for statement in self.statements if is_check(statement)]
        self.parameters = parameters_of(node)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """All the nodes of its body."""
        return walk(ast.Module(self.node.body, []))

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def straight_statements(self) -> list[ast.stmt]:
        """Its statements that are under no condition, loop or `try`."""
        found = list(self.node.body)
        for statement in found:
            found += statement.body if isinstance(statement, With) else ()
        return found

    @cached_property
    def values(self) -> dict[str, list[ast.expr]]:
        return assigned_values(self.statements)

    @cached_property
    def imports(self) -> dict[str, str]:
        return self.file.imports | imports_in(self.statements)

    @cached_property
    def parametrized(self) -> set[str]:
        """The parameters that a table gives values to."""
        marks = [*self.node.decorator_list, *getattr(self.owner, "decorator_list", ())]
        return names_in(*(found[0] for found in map(parametrization, marks) if found))

    @cached_property
    def has_failure(self) -> bool:
        """Whether it has a statement that fails it outright, as `pytest.fail()` does."""
        return any(map(always_fails, self.statements))

    @cached_property
    def helper_calls(self) -> list[ast.Call]:
        """Its calls, outside its assertions, of something that may make checks of its own."""
        calls = list(filter(self._may_check, self.calls))
        if not calls:
            return []
        asserted = {node for check in self.checks if not hasattr(check, "body") for node in walk(check)}
        return [call for call in calls if call not in asserted]

    def _may_check(self, call: ast.Call) -> bool:
        # An assertion may be given a short name, as in `eq = self.assertEqual`.
        name = name_or_attribute(value_of(call.func, self.values)) or name_or_attribute(call.func)
        if has_checking_name(name) or name in self.file.checking_names or name.startswith(("test_", "fnmatch_")):
            return True
        root, _, rest = dotted_name(call.func).partition(".")
        if root in ("self", "cls"):
            is_inherited = name not in self.file.members_of(self.owner)
            return rest == name and is_inherited and name not in ("subTest", "addCleanup", "skipTest")
        if root in self.parameters:
            return not rest and root not in self.file.definitions
        origin = self.imports.get(root)
        if origin is None or top_package(origin) in sys.stdlib_module_names:
            return False
        is_of_project = top_package(origin) in self.file.packages
        if origin.startswith(".") or ".test" in origin.rpartition(".")[0]:
            return True
        return not is_of_project and origin.startswith(_TEST_PACKAGES)

    def may_replace(self, attribute: str) -> bool:
        """Whether an attribute of some name may have been assigned or patched when it runs."""
        return attribute in self.file.replaced_names or attribute in _replaced_by(walk(self.node))

    def fixture_named(self, name: str) -> Function | None:
        """The fixture of this file that one of its parameters asks for."""
        if name not in self.parameters or name in self.parametrized:
            return None
        found = self.file.members_of(self.owner).get(name) or self.file.definitions.get(name)
        return found if isinstance(found, Function) and fixture_mark(found) else None

    def origin_of(self, name: str) -> ast.expr | None:
        """The one expression that gives a variable, a fixture or an attribute of `self` its value."""
        values: list[ast.expr] = []
        fixture = self.fixture_named(name)
        if name in self.values:
            values = _assigned_to(name, self.statements) if len(self.values[name]) == 1 else []
        elif fixture:
            statements = list(statements_in(fixture))
            given = [node.value for node in walk(fixture) if isinstance(node, ast.Return | ast.Yield) and node.value]
            for value in given:
                values += _assigned_to(value.id, statements) if isinstance(value, ast.Name) else [value]
        elif name.startswith("self.") and self.owner:
            # A subclass may give the same test another object.
            members = self.file.members_of(self.owner).values()
            heirs = [each for each in self.file.functions if self._is_heir(self.file.functions[each])]
            functions = [each for each in (*members, *heirs) if isinstance(each, Function)]
            values = _assigned_to(name, [statement for each in functions for statement in statements_in(each)])
        return values[0] if len(values) == 1 else None

    def _is_heir(self, other: ast.ClassDef | None) -> bool:
        return other is not self.owner and self.node in self.file.members_of(other).values()

    def is_of_project(self, name: str) -> bool:
        """Whether a name is imported from the project's source."""
        origin = self.imports.get(name, "")
        return origin.startswith(".") or top_package(origin) in self.file.packages

    def is_mock(self, name: str) -> bool:
        """Whether a variable holds a mock."""
        if name in self.values:
            return all(map(makes_mock, self.values[name]))
        is_patched = any(map(makes_mock, self.node.decorator_list))
        return name in self.parameters and (is_patched or name.startswith("mock"))


def _replaced_by(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.add(node.attr)
        elif isinstance(node, ast.Call) and ("patch" in called_name(node) or called_name(node).endswith("setattr")):
            texts = (each.value for each in node.args if isinstance(each, ast.Constant))
            names.update(text.rpartition(".")[2] for text in texts if isinstance(text, str))
    return names


def _assigned_to(name: str, statements: Iterable[ast.stmt]) -> list[ast.expr]:
    assignments = (each for each in statements if isinstance(each, ast.Assign))
    return [each.value for each in assignments if name in map(dotted_name, each.targets)]


def makes_mock(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    name = dotted_name(node.func).removesuffix(".object")
    holder, _, maker = name.rpartition(".")
    return maker in _MOCK_MAKERS and holder in ("", "mock", "mocker", "unittest.mock")


def imports_in(statements: Iterable[ast.stmt]) -> dict[str, str]:
    """The full dotted name of all that the statements import, by the name that it is bound to."""
    imports = {}
    for statement in statements:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                (name,) = bound_by(alias)
                imports[name] = alias.name if alias.asname else name
        elif isinstance(statement, ast.ImportFrom):
            module = "." * statement.level + (statement.module or "")
            imports.update((alias.asname or alias.name, f"{module}.{alias.name}") for alias in statement.names)
    return imports
