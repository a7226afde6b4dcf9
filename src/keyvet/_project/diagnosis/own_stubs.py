"""Find the tests whose body only calls a mock or a patch of its own, whatever their set-up does with the project.

A run cannot tell the body's share of the source from that of a `setUp` or a teardown. So this goes by the text, and
any name that is not known to be the test's own clears the test.
"""

import ast
import builtins
import unittest
from collections.abc import Iterator

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.syntax import (
    argument,
    bound_by,
    called_name,
    dotted_name,
    is_literal,
    last_part,
    names_in,
    parametrization,
    walk,
)
from keyvet._project.checks import With, fixture_mark, parameters_of, statements_in
from keyvet._project.diagnosis.outline import TestOutline, imports_in, makes_mock
from keyvet._project.diagnosis.patches import Patch, full_name, is_setattr, patches_by, patches_in
from keyvet._project.discovery.layout import top_package
from keyvet._project.findings import FindingKind, ProjectFinding

HARMLESS_BUILTINS = frozenset(vars(builtins)) - {"open", "eval", "exec", "compile", "globals", "vars", "input"}
_TOOLS = ("unittest.mock.", "mock.", "pytest.raises.", "pytest.approx.", "pytest.param.", "asyncio.run.")
# With the package that provides each, for a project that is that package.
_PATCHING_FIXTURES = {"mocker": "pytest_mock", "monkeypatch": "_pytest"}
_MOCK_CONTROLS = ("assert", "reset_mock", "configure_mock", "attach_mock", "start", "stop")


def checks_own_stub(test: TestOutline) -> ProjectFinding | None:
    """The finding about a test that calls a stub, and reads nothing that the project could have had a hand in."""
    if not test.file.has_mocks:
        return None
    body = _Body(test)
    if not (body.reads_only_its_own() and body.why):
        return None
    return ProjectFinding(FindingKind.NEVER_CALLS, test.node.lineno, why=body.why, is_warning=body.may_be_meant)


class _Body:
    """The names that a test reads. `why` is set once it is seen to call a stub."""

    def __init__(self, test: TestOutline) -> None:
        self.why = ""
        self.may_be_meant = False
        self._test = test
        self._marks = [*test.node.decorator_list, *getattr(test.owner, "decorator_list", ())]
        self._callees = {call.func for call in test.calls}
        self._imported_at = {name: each.lineno for each in test.statements for name in imports_in([each])}
        self._locals = {name for node in test.nodes for name in bound_by(node)} - {*test.parameters, *self._imported_at}
        self._inner_parameters = {node.arg for node in test.nodes if isinstance(node, ast.arg)}
        filled = [mark for mark in self._marks if makes_mock(mark) and not _replacement(mark)]
        self._patch_parameters = test.parameters[: len(filled)]
        self._patches = [patch for patch in patches_in(test.node, test.imports) if self._is_in_force(patch)]
        self._patches += patches_by(test.owner, test.imports) if test.owner else ()

    def reads_only_its_own(self) -> bool:
        nodes = list(self._test.nodes)
        for mark in self._marks:
            table = parametrization(mark)
            if makes_mock(mark) or (table and not argument(mark, 2, "indirect")):
                nodes += walk(table[1] if table else mark)
            elif table or not (called_name(mark) or dotted_name(mark)).startswith(("pytest.mark.", "unittest.skip")):
                return False
        passed_over: set[ast.AST] = set()
        for node in nodes:
            if isinstance(node, ast.Global):
                return False
            if isinstance(node, ast.Call) and (makes_mock(node) or is_setattr(node)):
                passed_over.update(inner for model in self._models(node) for inner in walk(model))
            if isinstance(node, ast.Name | ast.Attribute) and node not in passed_over and dotted_name(node):
                passed_over.update(walk(node))
                if not self._is_own(node):
                    return False
        return True

    def _models(self, call: ast.Call) -> Iterator[ast.expr]:
        """The arguments that only name what is to be patched or imitated."""
        specs = [each.value for each in call.keywords if each.arg in ("spec", "spec_set", "autospec")]
        if is_setattr(call) or called_name(call).endswith(".object"):
            yield from filter(dotted_name, call.args[:1])
        elif not called_name(call).endswith("patch"):
            specs += call.args[:1]
        self.may_be_meant |= bool(specs)
        yield from filter(dotted_name, specs)

    def _is_own(self, node: ast.Name | ast.Attribute) -> bool:
        test, name = self._test, dotted_name(node)
        root = top_package(name)
        if self._is_patched(node):
            return True
        holder = ".".join(name.split(".")[:2]) if root == "self" else root
        is_made_here = root in test.values and root in self._locals and test.is_mock(root)
        if is_made_here or root in self._patch_parameters or self._is_idle_mock(holder):
            if node in self._callees and not last_part(name).startswith(_MOCK_CONTROLS):
                self.why = self.why or "it checks only a mock that the project never sees"
            return True
        if root == "self":
            method = name.removeprefix("self.")
            is_overridden = method in test.file.members_of(test.owner)
            return method.startswith("assert") and hasattr(unittest.TestCase, method) and not is_overridden
        if root in self._locals:
            # A function that stands in for a method is given the project's object.
            return name == root or root not in self._inner_parameters
        if root in test.parameters:
            is_tool = root in _PATCHING_FIXTURES and _PATCHING_FIXTURES[root] not in test.file.packages
            return root in test.parametrized or (is_tool and root not in test.file.definitions)
        if root in test.imports:
            return not test.is_of_project(root) and f"{full_name(name, test.imports)}.".startswith(_TOOLS)
        is_rebound = root in test.file.definitions or root in test.file.variables or "*" in test.imports
        return root in HARMLESS_BUILTINS and not (is_rebound or root.startswith("__"))

    def _is_in_force(self, patch: Patch) -> bool:
        """Whether a patch is certain to be applied, as one under an `if`, or one that is never started, is not."""
        if patch.call in self._marks:
            return True
        for statement in self._test.straight_statements:
            if isinstance(statement, With) and any(item.context_expr is patch.call for item in statement.items):
                return True
            if getattr(statement, "value", None) is patch.call:
                name = called_name(patch.call)
                return "patch" not in name or top_package(name) in _PATCHING_FIXTURES
        return False

    def _is_patched(self, node: ast.Name | ast.Attribute) -> bool:
        """Whether a name gives a replacement where it stands."""
        test, name = self._test, dotted_name(node)
        root = top_package(name)
        owner, _, method = name.rpartition(".")
        made_by = called_name(test.origin_of(owner))
        for patch in self._patches:
            if node.lineno not in patch.lines:
                continue
            if isinstance(node.ctx, ast.Store) and patch.target == full_name(name, test.imports):
                # Whether an object takes a new attribute may be what is tested.
                self.may_be_meant |= root not in test.imports
                return True
            if (node.lineno, node.col_offset) < (patch.call.end_lineno or 0, patch.call.end_col_offset or 0):
                continue
            is_named = f"{full_name(name, test.imports)}.".startswith(f"{patch.target}.")
            # A name that was imported before the patch still holds the original.
            if len(full_name(root, test.imports)) >= len(patch.target):
                is_named &= self._imported_at.get(root, 0) > patch.call.lineno
            if is_named or (made_by and patch.target == f"{full_name(made_by, test.imports)}.{method}"):
                if node in self._callees and not method.startswith(_MOCK_CONTROLS):
                    self.why = f"it calls {name} only after patching it, and so checks the replacement"
                return True
        return False

    def _is_idle_mock(self, holder: str) -> bool:
        """Whether a fixture, or an attribute of `self`, is a mock that the set-up only makes and configures."""
        test = self._test
        if holder in self._locals:
            return False
        made = test.origin_of(holder)
        if not (isinstance(made, ast.Call) and makes_mock(made)) or "patch" in called_name(made):
            return False
        if not all(map(is_literal, (*made.args, *(each.value for each in made.keywords)))):
            return False
        fixture = test.fixture_named(holder)
        if fixture:
            others = (each for each in test.file.functions if fixture_mark(each))
            is_passed_on = any(holder in parameters_of(each) for each in others)
            known = all(test.fixture_named(name) or name in _PATCHING_FIXTURES for name in test.parameters)
            is_shared = argument(fixture_mark(fixture) or fixture, None, "scope")
            return known and not (is_passed_on or is_shared) and all(_only_makes(each, made) for each in fixture.body)
        members = test.file.members_of(test.owner).values()
        helpers = [each for each in members if isinstance(each, Function) and not each.name.startswith("test")]
        statements = [statement for helper in helpers for statement in statements_in(helper)]
        return all(_only_makes(each, made) or not _may_read(each, holder) for each in statements)


def _replacement(patch: ast.expr) -> ast.expr | None:
    return argument(patch, 2 if called_name(patch).endswith(".object") else 1, "new")


def _only_makes(statement: ast.stmt, mock: ast.Call) -> bool:
    """Whether a statement does no more than make a mock, give it a fixed answer or hand it to the test."""
    match statement:
        case ast.Assign([target], value):
            return value is mock or (is_literal(value) and bool(dotted_name(target)))
        case ast.Return(value) | ast.Expr(ast.Yield(value)):
            return value is mock or isinstance(value, ast.Name)
    return isinstance(statement, ast.Expr) and not names_in(statement)


def _may_read(statement: ast.stmt, attribute: str) -> bool:
    """Whether a statement names an attribute of `self`, or hands on `self` as a whole."""
    nodes = walk(statement)
    holders = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    return any(
        dotted_name(node) == attribute or (dotted_name(node) == "self" and node not in holders) for node in nodes
    )
