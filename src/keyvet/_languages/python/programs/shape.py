"""A digest that is the same for programs which differ only in names, comments, annotations or layout."""

import ast
import builtins
import hashlib

from keyvet._languages.python.parsing import Definition, parse
from keyvet._languages.python.syntax import bound_by, is_inert, is_main_guard, is_output, names_in, walk

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# `type_params` is new in Python 3.12, and would give every program another shape there, and so another split.
_IGNORED_FIELDS = frozenset(
    {"annotation", "returns", "type_comment", "ctx", "kind", "simple", "type_ignores", "type_params"}
)
_NAME_FIELDS = frozenset({"id", "arg", "name"})

Scope = dict[str, int | None]


def shape_of(source: str, entry_point: str | None) -> str:
    marks: list[object] = []
    if tree := parse(source):
        try:
            _Marker(marks, entry_point).module(tree)
        except RecursionError:
            marks = []
    return hashlib.sha256(ascii(marks or source.split()).encode()).hexdigest()


class _Marker:
    """Numbers each name that the program binds, in order of first use."""

    def __init__(self, marks: list[object], entry_point: str | None) -> None:
        self._marks = marks
        self._entry_point = entry_point
        self._scopes: list[Scope] = []
        self._imports: dict[str, str] = {}
        self._count = 0

    def module(self, tree: ast.Module) -> None:
        for node in walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._imports |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
        bound = {name for node in walk(tree) for name in bound_by(node)}
        if "*" not in bound:  # a missing import is more than layout, even if only an annotation needs it
            self._marks += sorted(names_in(tree) - bound - vars(builtins).keys())
        self._scopes.append(_bound_in(tree))
        self._scopes[0].pop(self._entry_point or "", None)
        self._visit(self._in_use(tree))

    def _in_use(self, tree: ast.Module) -> list[ast.stmt]:
        """Without dead definitions, such as a prompt's empty copy of the function, and in an order of their own."""
        last = {statement.name: statement for statement in tree.body if isinstance(statement, Definition)}
        if self._entry_point not in last:
            return tree.body
        loose = [s for s in tree.body if not isinstance(s, Definition) and not _is_aside(s)]
        used = [last.pop(self._entry_point), *loose]
        for statement in used:
            used += [last.pop(n.id) for n in walk(statement) if isinstance(n, ast.Name) and n.id in last]
        read = names_in(*(s.value if isinstance(s, ast.Assign) else s for s in used))
        return [s for s in used if not (isinstance(s, ast.Assign) and names_in(*s.targets).isdisjoint(read))]

    def _visit(self, node: object) -> None:
        if isinstance(node, list):
            for item in node:
                if not (isinstance(item, ast.stmt) and _is_note(item)):
                    self._visit(item)
            self._marks.append("]")
        elif isinstance(node, ast.AnnAssign) and node.value:
            self._visit(ast.Assign([node.target], node.value))
        elif isinstance(node, ast.AST):
            self._node(node)
        else:
            self._marks.append(hex(node) if type(node) is int else node)

    def _node(self, node: ast.AST) -> None:
        self._marks.append(type(node).__name__)
        if isinstance(node, Definition):
            self._marks.append(self._name(node.name))
        if isinstance(node, _SCOPES):
            self._scopes.append(_bound_in(node))
        for field in node._fields:
            value = getattr(node, field, None)
            if field in _NAME_FIELDS and isinstance(value, str) and not isinstance(node, ast.keyword):
                self._marks.append(None if isinstance(node, Definition) else self._name(value))
            elif isinstance(node, ast.Global | ast.Nonlocal):
                self._marks += map(self._name, node.names)
            elif field not in _IGNORED_FIELDS:
                self._visit(value)
        if isinstance(node, _SCOPES):
            self._scopes.pop()

    def _name(self, name: str) -> object:
        for scope in reversed(self._scopes):
            if name in scope:
                if scope[name] is None:
                    scope[name] = self._count = self._count + 1
                return scope[name]
        return self._imports.get(name, name)


def _is_aside(statement: ast.stmt) -> bool:
    """A note, or a try-out of the function at the top of its module."""
    return _is_note(statement) or is_main_guard(statement) or is_output(statement) or isinstance(statement, ast.Assert)


def _is_note(statement: ast.stmt) -> bool:
    return is_inert(statement) or isinstance(statement, ast.Import | ast.ImportFrom)


def _bound_in(scope: ast.AST) -> Scope:
    found: Scope = {}
    outer: list[str] = []
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Global | ast.Nonlocal):
            outer += node.names
        elif not isinstance(node, ast.alias):
            found |= dict.fromkeys(bound_by(node))
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)
    return {name: None for name in found if name not in outer}
