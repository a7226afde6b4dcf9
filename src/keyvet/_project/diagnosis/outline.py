"""The outline of a file of tests: where its names come from, and what each test holds.

The analyses of `proving_nothing.py` share it, so that each test is walked once.
"""

import ast
import sys
from collections.abc import Collection, Iterable
from functools import cached_property

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import binds, bound_by, dotted_name, names_in, parametrization, walk
from keyvet._project.checks import (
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

    def __init__(self, tree: ast.Module, packages: Collection[str]) -> None:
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
