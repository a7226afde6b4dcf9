"""One version of a file of tests: its tests, and the helpers, fixtures and constants of the file that each uses."""

import ast
from dataclasses import dataclass
from functools import cached_property

from keyvet._languages.python.parsing import Definition, Function, first_line, split_lines
from keyvet._languages.python.syntax import binds, called_name, dotted_name, is_inert, last_part, literal, walk
from keyvet._project.checks import (
    assigned_values,
    fixture_mark,
    is_set_up,
    is_skip,
    parameters_of,
    statements_in,
)
from keyvet._project.plan import last_line_of


class TestFile:
    """A parsed file of tests. `tests` has each function that could be a test, by a name such as "Class::test_name"."""

    def __init__(self, path: str, text: str, tree: ast.Module) -> None:
        self.path = path
        self.statements = list(statements_in(tree, nested=False))
        self.values = assigned_values(self.statements)
        self.skips = list(filter(is_skip, self.statements))
        self.tests: dict[str, TestFunction] = {}
        # The statements that define or fill each name of the module.
        self.symbols = _symbols_in(self.statements)
        self.set_ups = _set_ups_in(self.symbols)
        self._lines = split_lines(text)
        self._codes: dict[ast.stmt, str] = {}
        self._reads: dict[ast.stmt, set[str]] = {}
        self._add_tests(self.symbols, "", [])

    def _add_tests(self, symbols: dict[str, list[ast.stmt]], prefix: str, classes: list[ast.ClassDef]) -> None:
        members = symbols if classes else {}
        set_ups = [*self.set_ups, *_set_ups_in(members)]
        for name, (*_, node) in symbols.items():
            if isinstance(node, Function) and not (name.startswith("_") or fixture_mark(node) or is_set_up(node)):
                self.tests[prefix + name] = TestFunction(self, prefix + name, node, classes, members, set_ups)
            elif isinstance(node, ast.ClassDef) and node not in classes:
                lineage = self._lineage(node)
                inherited: dict[str, list[ast.stmt]] = {}
                for each in reversed(lineage):
                    for member, statements in _symbols_in(list(statements_in(each, nested=False))).items():
                        inherited.setdefault(member, []).extend(statements)
                self._add_tests(inherited, f"{prefix}{name}::", [*classes, *lineage])

    def _lineage(self, definition: ast.ClassDef) -> list[ast.ClassDef]:
        """A class, and those of this file that it inherits from."""
        found = [definition]
        for each in found:
            bases = (node for base in each.bases for node in self.symbols.get(dotted_name(base), ()))
            found += [base for base in bases if isinstance(base, ast.ClassDef) and base not in found]
        return found

    def text_of(self, statement: ast.stmt) -> list[str]:
        return self._lines[first_line(statement) - 1 : last_line_of(statement)]

    def code_of(self, statement: ast.stmt) -> str:
        if statement not in self._codes:
            self._codes[statement] = code_of(statement)
        return self._codes[statement]

    def reads_of(self, statement: ast.stmt) -> set[str]:
        """The outer names that a statement reads. An attribute of `self` or of `super()` starts with a dot."""
        if statement not in self._reads:
            self._reads[statement] = _reads_of(statement)
        return self._reads[statement]

    def used_by(self, start: list[ast.stmt], members: dict[str, list[ast.stmt]]) -> dict[str, list[ast.stmt]]:
        """The statements of the file that some statements use, directly or not, by the name that they define."""
        found: dict[str, list[ast.stmt]] = {}
        pending = list(start)
        for statement in pending:
            for name in self.reads_of(statement) - found.keys():
                # A fixture of the class, or a table in its body, is read by its bare name.
                own = members.get(name.removeprefix("."), [])
                statements = [*own, *self.symbols.get(name, ())]
                if statements:
                    found[name] = statements
                    pending += statements
        return found


@dataclass(eq=False)
class TestFunction:
    """A function of a file that could be a test. `classes` are those that it is in, and their bases in the file."""

    file: TestFile
    name: str
    node: Function
    classes: list[ast.ClassDef]
    members: dict[str, list[ast.stmt]]
    set_ups: list[ast.stmt]

    @property
    def is_named_as_test(self) -> bool:
        return self.node.name.startswith("test") and not self.file.path.endswith("conftest.py")

    @cached_property
    def shared_marks(self) -> list[ast.expr]:
        """The decorators of its classes, and the `pytestmark` of those and of its module."""
        marks = [mark for each in self.classes for mark in each.decorator_list]
        values = [*self.file.values.get("pytestmark", ())]
        values += assigned_values(self.members.get("pytestmark", ())).get("pytestmark", ())
        for value in values:
            marks += value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
        return marks

    @cached_property
    def used(self) -> dict[str, list[ast.stmt]]:
        """What it, its set-up and its shared marks use of the file."""
        marks = [ast.Expr(mark) for mark in self.shared_marks]
        return self.file.used_by([self.node, *self.set_ups, *marks], self.members)

    @cached_property
    def body(self) -> str:
        """The code of its body, which a move or a new name leaves as it is."""
        return code_of(ast.Module(self.node.body, []))


def code_of(node: ast.AST) -> str:
    """A text that two nodes share if they differ only in comments, formatting, docstrings and annotations."""
    parts = []
    pending: list[object] = [node]
    for item in pending:
        if isinstance(item, ast.Constant):
            # An integer may be too long to write in decimal.
            parts.append(hex(item.value) if type(item.value) is int else repr(item.value))
        elif isinstance(item, ast.AST):
            parts.append(type(item).__name__)
            pending += [getattr(item, name, None) for name in item._fields if name not in _IGNORED_FIELDS]
        elif isinstance(item, list):
            kept = [each for each in item if not (isinstance(each, ast.stmt) and is_inert(each))]
            parts.append(str(len(kept)))
            pending += kept
        else:
            parts.append(str(item))
    return " ".join(parts)


_IGNORED_FIELDS = frozenset({"ctx", "returns", "annotation", "type_comment", "type_ignores"})


def _symbols_in(statements: list[ast.stmt]) -> dict[str, list[ast.stmt]]:
    symbols: dict[str, list[ast.stmt]] = {}
    for statement in statements:
        names: set[str] = set()
        if isinstance(statement, Definition):
            names = {statement.name}
            if fixture_mark(statement):
                names.add(fixture_name(statement))
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.For):
            names = binds(statement)
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))) | ast.Assign([ast.Subscript(ast.Name(name))]):
                names = {name} & symbols.keys()
        for name in names:
            symbols.setdefault(name, []).append(statement)
    return symbols


def fixture_name(fixture: Definition) -> str:
    """The name by which tests ask for a fixture."""
    for keyword in getattr(fixture_mark(fixture), "keywords", ()):
        if keyword.arg == "name" and isinstance(literal(keyword.value), str):
            return str(literal(keyword.value))
    return fixture.name


def _set_ups_in(symbols: dict[str, list[ast.stmt]]) -> list[ast.stmt]:
    return [statement for statements in symbols.values() for statement in statements if is_set_up(statement)]


def _reads_of(statement: ast.stmt) -> set[str]:
    read: set[str] = set()
    own: set[str] = set()
    for node in walk(statement):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else own).add(node.id)
        elif isinstance(node, ast.Attribute):
            if dotted_name(node.value) in ("self", "cls") or called_name(node.value) == "super":
                read.add(f".{node.attr}")
        elif isinstance(node, ast.Call) and last_part(called_name(node)) in ("usefixtures", "getfixturevalue"):
            read.update(str(literal(name)) for name in node.args)
    if not isinstance(statement, Function):
        return read
    parameters = set(parameters_of(statement))
    if statement.name.startswith("test") or fixture_mark(statement):
        return (read - own) | parameters
    return read - own - parameters
