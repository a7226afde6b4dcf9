"""The fingerprint of a Python program, which is the same for copies that differ only in names, comments or layout.

The program's tree is flattened into a list of tokens, and the list is hashed. Docstrings, annotations and imports are
left out. Each name that the program binds becomes a number, in order of first use, and an imported name becomes its
full path. If there is an entry point, only the code that it uses counts, in the order in which it is reached. Source
that does not parse is hashed by its words.

Fingerprints decide which programs are held out, so the tokens of a program must never change.
"""

import ast
import builtins
import hashlib
from contextlib import suppress

from keyvet._languages.python.parsing import Definition, parse
from keyvet._languages.python.syntax import bound_by, is_inert, is_main_guard, is_output, names_in, walk

_SCOPES = frozenset(
    {ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp}
)
_DEFINITIONS = frozenset({ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef})
_DECLARATIONS = frozenset({ast.Global, ast.Nonlocal})
# `type_params` is new in Python 3.12, and would give every program another fingerprint there, and so another split.
_IGNORED_FIELDS = frozenset(
    {"annotation", "returns", "type_comment", "ctx", "kind", "simple", "type_ignores", "type_params"}
)
_NAME_FIELDS = frozenset({"id", "arg", "name"})

# The names that one scope binds. Each gets its number when it is first used.
Scope = dict[str, int | None]


def fingerprint_of(source: str, entry_point: str | None) -> str:
    """The fingerprint of a program, in hexadecimal."""
    tokens: list[object] = []
    tree = parse(source)
    if tree:
        with suppress(RecursionError):
            tokens = _Flattener(entry_point).flatten(tree)
    return hashlib.sha256(ascii(tokens or source.split()).encode()).hexdigest()


class _Flattener:
    """Flattens the tree of one program into tokens."""

    def __init__(self, entry_point: str | None) -> None:
        self._tokens: list[object] = []
        self._entry_point = entry_point
        self._scopes: list[Scope] = []
        self._imports: dict[str, str] = {}
        self._count = 0

    def flatten(self, tree: ast.Module) -> list[object]:
        nodes = walk(tree)
        bound: set[str] = set()
        names: set[str] = set()
        for node in nodes:
            bound.update(bound_by(node))
            if type(node) is ast.Name:
                names.add(node.id)
            elif type(node) is ast.Import or type(node) is ast.ImportFrom:
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._imports |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
        if "*" not in bound:  # a missing import is more than layout, even if only an annotation needs it
            self._tokens += sorted(name for name in names - bound if name not in vars(builtins))
        module_scope = _new_scope(tree)
        module_scope.pop(self._entry_point or "", None)  # the entry point keeps its name
        self._scopes.append(module_scope)
        self._visit(self._statements_in_use(tree))
        return self._tokens

    def _statements_in_use(self, tree: ast.Module) -> list[ast.stmt]:
        """The entry point and what it needs, without dead code such as a prompt's empty copy of the function."""
        unreached = {statement.name: statement for statement in tree.body if isinstance(statement, Definition)}
        if self._entry_point not in unreached:
            return tree.body
        used: list[ast.stmt] = [unreached.pop(self._entry_point)]
        used += [s for s in tree.body if not isinstance(s, Definition) and not _is_ignored_at_top_level(s)]
        for statement in used:  # which grows as we go
            for node in walk(statement) if unreached else ():
                if isinstance(node, ast.Name) and node.id in unreached:
                    used.append(unreached.pop(node.id))
        return _without_unread_assignments(used)

    def _visit(self, node: object) -> None:
        if isinstance(node, ast.AST):
            self._visit_node(node)
        elif type(node) is list:
            for item in node:
                if not (isinstance(item, ast.stmt) and _is_ignored(item)):
                    self._visit(item)
            self._tokens.append("]")
        elif type(node) is int:
            self._tokens.append(hex(node))  # Python refuses to write a very long integer in decimal
        else:
            self._tokens.append(node)

    def _visit_node(self, node: ast.AST) -> None:
        if type(node) is ast.Name:  # a third of all nodes
            self._tokens += "Name", self._token_for(node.id)
            return
        if type(node) is ast.AnnAssign and node.value:
            node = ast.Assign([node.target], node.value)
        kind = type(node)
        self._tokens.append(kind.__name__)
        if kind in _DEFINITIONS:
            self._tokens.append(self._token_for(node.name))  # type: ignore[attr-defined]
        if kind in _SCOPES:
            self._scopes.append(_new_scope(node))
        for field in node._fields:
            if field in _IGNORED_FIELDS:
                continue
            value = getattr(node, field, None)
            if field in _NAME_FIELDS and type(value) is str and kind is not ast.keyword:
                # A definition's name belongs to the outer scope, and was given above.
                self._tokens.append(None if kind in _DEFINITIONS else self._token_for(value))
            elif kind in _DECLARATIONS:
                self._tokens += map(self._token_for, value or ())
            else:
                self._visit(value)
        if kind in _SCOPES:
            self._scopes.pop()

    def _token_for(self, name: str) -> object:
        """The number of a name that the program binds, the full path of one that it imports, or else the name."""
        for scope in reversed(self._scopes):
            if name in scope:
                if scope[name] is None:
                    self._count += 1
                    scope[name] = self._count
                return scope[name]
        return self._imports.get(name, name)


def _without_unread_assignments(statements: list[ast.stmt]) -> list[ast.stmt]:
    if not any(isinstance(statement, ast.Assign) for statement in statements):
        return statements
    read: set[str] = set()
    for statement in statements:
        read |= names_in(statement.value if isinstance(statement, ast.Assign) else statement)
    return [s for s in statements if not (isinstance(s, ast.Assign) and names_in(*s.targets).isdisjoint(read))]


def _is_ignored_at_top_level(statement: ast.stmt) -> bool:
    """Whether a statement is ignored anywhere, or only tries the function out."""
    is_trial = is_main_guard(statement) or is_output(statement) or isinstance(statement, ast.Assert)
    return is_trial or _is_ignored(statement)


def _is_ignored(statement: ast.stmt) -> bool:
    return is_inert(statement) or isinstance(statement, ast.Import | ast.ImportFrom)


def _new_scope(scope: ast.AST) -> Scope:
    """The names that a module, function or comprehension binds for itself, other than by imports."""
    found: list[str] = []
    outer: list[str] = []
    for node in walk(scope, _SCOPES)[1:]:
        if type(node) is ast.Global or type(node) is ast.Nonlocal:
            outer += node.names
        elif type(node) is not ast.alias:
            found += bound_by(node)
    return {name: None for name in found if name not in outer}
