"""Find the tests that never use the project: those of a mock, of a patched function or of a pasted copy.

That no source ran is not enough, since a test may read a constant, a file or a class that a library built. So every
name that the test reads is followed through the file, and one whose origin is not known to be harmless clears it.
"""

import ast
from collections.abc import Collection

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import (
    argument,
    bound_by,
    called_name,
    dotted_name,
    is_literal,
    last_part,
    literal,
    names_in,
    walk,
)
from keyvet._project.checks import (
    condition_of,
    fixture_mark,
    is_set_up,
    parameters_of,
    statements_in,
    value_of,
)
from keyvet._project.diagnosis.outline import TestOutline, imports_in, makes_mock
from keyvet._project.diagnosis.own_stubs import HARMLESS_BUILTINS, checks_own_stub
from keyvet._project.diagnosis.patches import Patch, full_name, is_setattr, patches_by, patches_in
from keyvet._project.discovery.layout import top_package
from keyvet._project.findings import FindingKind, ProjectFinding

_FRAMEWORKS = ("unittest.", "mock.", "pytest.mark.", "pytest_asyncio.", "asyncio.run.", "asyncio.sleep.")
_FRAMEWORK_NAMES = ("pytest.raises", "pytest.approx", "pytest.fixture", "pytest.param", "pytest.fail")
# Nothing of the project can be seen through these.
_PURE_MODULES = frozenset(
    {"collections", "copy", "dataclasses", "datetime", "decimal", "enum", "fractions", "functools", "itertools"}
    | {"json", "math", "operator", "re", "statistics", "string", "textwrap", "types", "typing"}
)
_PLAIN_BASES = ("object", "TestCase", "IsolatedAsyncioTestCase")


def never_calls(test: TestOutline, reaches_source: bool, source_names: Collection[str]) -> ProjectFinding | None:
    """What is to be said of a test that does not use the project, or checks only what it has put in its place."""
    if not test.checks:
        return None
    copy = _pasted_copy(test, source_names)
    uses = None if reaches_source else _Uses(test)
    is_apart = uses is not None and not uses.may_use_project
    if copy and (is_apart or any(copy.name in names_in(check) for check in test.checks)):
        if reaches_source and not isinstance(copy, Function):
            return None  # a fake that is handed to the project
        why = f"the tests define their own {copy.name}, and check that in place of the project's"
        return ProjectFinding(FindingKind.VACUOUS, copy.lineno, why=why, is_warning=not is_apart)
    if uses and is_apart:
        why = "it uses nothing of the project"
        if uses.patched:
            why = f"it calls {uses.patched} only after patching it, and so checks the replacement"
        elif uses.has_mock:
            why = "it checks only a mock that it made itself"
        return ProjectFinding(FindingKind.NEVER_CALLS, test.node.lineno, why=why, is_warning=uses.may_be_meant)
    own_stub = checks_own_stub(test)
    if own_stub:
        return own_stub
    stub = _only_stub_checked(test)
    if stub:
        why = f"it checks only the value that it told {stub} to return"
        return ProjectFinding(FindingKind.NEVER_CALLS, test.node.lineno, why=why, is_warning=True)
    return None


def _pasted_copy(test: TestOutline, source_names: Collection[str]) -> Definition | None:
    """A function or class that the test calls, which is named like one of the project's and does not use it."""
    for call in test.calls:
        name = getattr(call.func, "id", "")
        if name not in source_names or name in test.parameters:
            continue
        local = (each for each in test.statements if isinstance(each, Definition) and each.name == name)
        copy = next(local, test.file.definitions.get(name))
        if copy and not fixture_mark(copy) and not any(map(test.is_of_project, names_in(copy))):
            is_compared = any(isinstance(node, ast.Attribute) and node.attr == name for node in test.nodes)
            is_renamed = any(last_part(origin) == name != alias for alias, origin in test.imports.items())
            if not (is_compared or is_renamed):
                return copy
    return None


def _only_stub_checked(test: TestOutline) -> str:
    """The callable whose set return value is all that a test compares, or an empty string."""
    returns: dict[str, ast.expr] = {}
    for node in test.nodes:
        if isinstance(node, ast.Assign) and dotted_name(node.targets[0]).endswith(".return_value"):
            returns[dotted_name(node.targets[0]).removesuffix(".return_value")] = node.value
    for patch in patches_in(test.node, {}):
        value = argument(patch.call, None, "return_value")
        if value:
            returns[patch.target] = value
    if not returns or test.helper_calls:
        return ""
    stub = ""
    for check in test.checks:
        match condition_of(check):
            case ast.Compare(left, [ast.Eq() | ast.Is()], [right]):
                stub = called_name(value_of(left, test.values))
                value = returns.get(stub) or returns.get(full_name(stub, test.imports))
                holder, _, method = stub.rpartition(".")
                made_by = called_name(test.origin_of(holder))
                value = value or returns.get(f"{full_name(made_by, test.imports)}.{method}")
                if value is None or ast.dump(value) != ast.dump(right):
                    return ""
            case _:
                return ""
    return stub


class _Uses:
    """What a test reads, itself or through the fixtures, helpers and set-up of its file."""

    def __init__(self, test: TestOutline) -> None:
        self.may_use_project = False
        self.has_mock = False
        self.patched = ""
        self._has_spec = False
        self._has_other_subject = False
        self._test = test
        self._members = test.file.members_of(test.owner)
        self._seen: set[ast.AST] = set()
        # Those of fixtures, set-up and the class's decorators, which last for the whole test.
        self._lasting: set[str] = set()
        if test.owner:
            self._lasting = {patch.target for patch in patches_by(test.owner, test.imports)}
        self._visit(test.node)

    @property
    def may_be_meant(self) -> bool:
        """Whether it may be a test of a helper, of the standard library, or of what a mock takes from its spec."""
        return self._has_spec or (self._has_other_subject and not (self.has_mock or self.patched))

    def _visit(self, definition: ast.stmt) -> None:
        if definition in self._seen or self.may_use_project:
            return
        self._seen.add(definition)
        nodes = walk(definition)
        local_imports = imports_in(statements_in(definition))
        imports = self._test.file.imports | local_imports
        patches = []
        if isinstance(definition, Function):
            self._visit_fixtures(definition)
            patches = list(patches_in(definition, imports))
            if fixture_mark(definition) or is_set_up(definition):
                self._lasting.update(patch.target for patch in patches)
        if local_imports.keys() - names_in(definition):
            self.may_use_project = True  # importing is what it tests
        own = {name for node in nodes[1:] for name in bound_by(node)} - local_imports.keys()
        # `walk` gives a chain of attributes before its parts, which are then passed over.
        passed_over = self._mock_arguments(nodes)
        for node in nodes:
            if isinstance(node, ast.Global):
                self.may_use_project = True
            name = dotted_name(node)
            if not name or node in passed_over:
                continue
            passed_over.update(walk(node))
            root = top_package(name)
            if root in ("self", "cls") and definition in self._test.file.functions:
                self._read_attribute(name)
            elif root in own:
                continue
            elif root in imports:
                # A name that was imported before the patch still holds the original.
                sees_patch = name != root or root in local_imports
                self._read_import(full_name(name, imports), getattr(node, "lineno", 0), patches, sees_patch)
            else:
                self._read_global(root, definition)

    def _mock_arguments(self, nodes: list[ast.AST]) -> set[ast.AST]:
        """The nodes that only say what is to be patched or imitated."""
        found: set[ast.AST] = set()
        for node in nodes:
            if not isinstance(node, ast.Call) or not (makes_mock(node) or is_setattr(node)):
                continue
            self.has_mock = True
            specs = [keyword.value for keyword in node.keywords if keyword.arg in ("spec", "spec_set")]
            if is_setattr(node) or called_name(node).endswith(".object"):
                found.update(inner for holder in node.args[:1] for inner in walk(holder) if dotted_name(holder))
            elif not called_name(node).endswith("patch"):
                specs += node.args[:1]
            for spec in filter(dotted_name, specs):
                self._has_spec = True
                found.update(walk(spec))
            if argument(node, None, "autospec"):
                self._has_spec = True
        return found

    def _visit_fixtures(self, function: Function) -> None:
        is_test = function is self._test.node
        if not (is_test or fixture_mark(function)):
            return
        names = parameters_of(function)
        # Each `patch` decorator with no replacement of its own fills one parameter.
        for mark in (*function.decorator_list, *getattr(self._test.owner, "decorator_list", ())):
            place = 2 if called_name(mark).endswith(".object") else 1
            if is_test and makes_mock(mark) and not argument(mark, place, "new"):
                names = names[1:]
        for name in set(names) - self._test.parametrized - {"mocker", "monkeypatch"}:
            fixture = self._members.get(name) or self._test.file.definitions.get(name)
            mark = fixture and fixture_mark(fixture)
            if not fixture or not mark or argument(mark, None, "scope"):
                self.may_use_project = True
                return
            self._visit(fixture)
            self._visit_set_up()
        if any(keyword.arg == "indirect" for mark in function.decorator_list for keyword in _keywords(mark)):
            self.may_use_project = True

    def _visit_set_up(self) -> None:
        """Follow the set-up, which may have handed a shared object to the project."""
        for function in (*self._test.file.set_ups, *filter(is_set_up, self._members.values())):
            self._visit(function)

    def _read_attribute(self, name: str) -> None:
        attribute = top_package(name.partition(".")[2])
        bases = getattr(self._test.owner, "bases", ())
        if not attribute or any(last_part(dotted_name(base)) not in _PLAIN_BASES for base in bases):
            self.may_use_project = True
        elif attribute in self._members:
            self._visit(self._members[attribute])
            self._visit_set_up()
        elif not attribute.startswith(("assert", "fail", "subTest", "addCleanup")):
            self._visit_set_up()
            assigned = (node for each in self._seen for node in walk(each) if isinstance(node, ast.Attribute))
            if not any(node.attr == attribute and isinstance(node.ctx, ast.Store) for node in assigned):
                self.may_use_project = True

    def _read_import(self, name: str, line: int, patches: list[Patch], sees_patch: bool) -> None:
        targets = self._lasting | {patch.target for patch in patches if line in patch.lines}
        if sees_patch and any(f"{name}.".startswith(f"{target}.") for target in targets):
            self.patched = name
        elif top_package(name) in self._test.file.packages:
            self.may_use_project = True
        elif top_package(name) in _PURE_MODULES:
            self._has_other_subject = True
        elif not (f"{name}.".startswith(_FRAMEWORKS) or name in _FRAMEWORK_NAMES):
            self.may_use_project = True

    def _read_global(self, name: str, reader: ast.stmt) -> None:
        file = self._test.file
        if name in file.variables:
            # The project may have been given a list or a dict to fill.
            is_table = name in names_in(*getattr(reader, "decorator_list", ()))
            values = file.variables[name]
            is_fixed = isinstance(values[0], ast.Constant) or (is_table and is_literal(values[0]))
            if len(values) > 1 or not is_fixed or literal(values[0]) in (None, False):
                self.may_use_project = True
        elif name in file.definitions:
            self._has_other_subject = True
            self._visit(file.definitions[name])
        elif name not in HARMLESS_BUILTINS or name.startswith("__") or "*" in file.imports:
            self.may_use_project = True


def _keywords(mark: ast.expr) -> list[ast.keyword]:
    return getattr(mark, "keywords", [])
