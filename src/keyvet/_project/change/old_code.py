"""Today's source, with the old code put back into each function and constant that was there before.

Tests that need today's modules, names and parameters can run on it, and so show whether they fail on the old code.
"""

import ast
import copy
from collections.abc import Iterator
from pathlib import Path

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import binds, blocks, bound_by, is_inert, names_in, walk
from keyvet._project.change.behaviour import Import
from keyvet._project.change.moves import Moves, Symbol
from keyvet._project.parsed import ParsedFile
from keyvet._project.running.copies import Replacements

# Code that reads these had to be edited when it moved, and its old form would fail for that alone.
_OWN_PLACE = {"__file__", "__package__"}


def with_old_code(moves: Moves) -> Replacements:
    """The replacements that put the old code back. There are none if the change edits no function or constant."""
    by_file: dict[Path, dict[Symbol, Symbol]] = {}
    for new, old in moves.edited.items():
        if new.file.path == old.file.path or _OWN_PLACE.isdisjoint(names_in(old.node)):
            by_file.setdefault(new.file.path, {})[new] = old
    if not by_file:
        return {}
    # The old code may import a module that is gone.
    gone = {path: file.file.data for path, file in moves.old.items() if path not in moves.new}
    return gone | {path: _Restorer(moves, moves.new[path], edited).text().encode() for path, edited in by_file.items()}


class _Restorer:
    """Rewrites one of today's files, in which the `edited` symbols get the code of their origins."""

    def __init__(self, moves: Moves, file: ParsedFile, edited: dict[Symbol, Symbol]) -> None:
        self._moves = moves
        self._file = file
        self._edited = {(new.node.lineno, new.node.col_offset): (old, new) for new, old in edited.items()}
        self._old_classes = {
            new.node.lineno: old for new, old in moves.origins.items() if new.file is file and new.kind == "class"
        }
        self._bound = {name for statement in file.tree.body for name in binds(statement)}
        # The statements that bind what the old code needs, and that today's file lacks.
        self._lent: list[ast.stmt] = []

    def text(self) -> str:
        body: list[ast.stmt] = []
        for statement in copy.deepcopy(self._file.tree.body):
            restored = self._restored(statement)
            body += [*self._lent, restored]
            self._lent = []
        return ast.unparse(ast.fix_missing_locations(ast.Module(body, [])))

    def _restored(self, statement: ast.stmt) -> ast.stmt:
        if (statement.lineno, statement.col_offset) in self._edited:
            old, new = self._edited[statement.lineno, statement.col_offset]
            return _in_place_of(statement, self._adopted(self._moves.old_code_of(old, new), old.file))
        if not isinstance(statement, Function):
            for block in blocks(statement):
                block[:] = map(self._restored, block)
        if isinstance(statement, ast.ClassDef) and statement.lineno in self._old_classes:
            statement.body += self._lost_members(statement, self._old_classes[statement.lineno])
        return statement

    def _lost_members(self, new: ast.ClassDef, old: Symbol) -> list[ast.stmt]:
        """The methods and attributes that a class had, and has lost or renamed."""
        kept = {name for member in new.body for name in binds(member)}
        members = (each for block in blocks(old.node) for each in block if isinstance(each, Function | ast.Assign))
        return [self._adopted(member, old.file) for member in members if kept.isdisjoint(binds(member))]

    def _adopted(self, statement: ast.stmt, old_file: ParsedFile) -> ast.stmt:
        """A copy of an old statement that can run in today's file. What it needs is lent."""
        statement = self._moves.with_absolute_imports(statement, old_file)
        nodes = walk(statement)
        own = {name for node in nodes for name in bound_by(node)}
        for node in nodes:
            if not isinstance(node, ast.Name) or node.id in own or node.id in self._bound:
                continue
            # A second copy of a class or of a table would not be the one that the rest of the code has.
            successor = self._moves.successor_of(old_file, node.id)
            if successor and successor.file is self._file:
                node.id = successor.name
                continue
            self._bound.add(node.id)
            if successor:
                module = self._moves.layout.module_name(successor.file.path)
                self._lent.append(ast.ImportFrom(module, [ast.alias(successor.name, node.id)], 0))
            else:
                definitions = [self._adopted(each, old_file) for each in _statements_binding(node.id, old_file)]
                self._lent += definitions
        return statement


def _statements_binding(name: str, file: ParsedFile) -> Iterator[ast.stmt]:
    for statement in file.tree.body:
        if name in binds(statement):
            if isinstance(statement, Import):
                statement = copy.copy(statement)
                statement.names = [alias for alias in statement.names if name in bound_by(alias)]
            yield statement


def _in_place_of(new: ast.stmt, old: ast.stmt) -> ast.stmt:
    """An old function or constant under today's name. A function accepts the parameters that it has gained."""
    if isinstance(old, Definition) and isinstance(new, Definition):
        old.name = new.name
    if isinstance(old, Function) and isinstance(new, Function):
        old.returns = new.returns
        # Its doctests are today's tests.
        old.body[:0] = filter(is_inert, new.body[:1])
        if _parameters(old) < _parameters(new):
            _keep_old_defaults(new.args, old.args)
            old.args, old.decorator_list = new.args, new.decorator_list
        return old
    if isinstance(old, ast.Assign | ast.AnnAssign) and isinstance(new, ast.Assign | ast.AnnAssign) and old.value:
        new.value = old.value
    return new


def _parameters(function: Function) -> set[str]:
    return {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}


def _keep_old_defaults(new: ast.arguments, old: ast.arguments) -> None:
    was = dict(_positional_defaults(old))
    was |= {each.arg: default for each, default in zip(old.kwonlyargs, old.kw_defaults, strict=True) if default}
    new.defaults = [was.get(name, default) for name, default in _positional_defaults(new)]
    new.kw_defaults = [
        was.get(each.arg, default) for each, default in zip(new.kwonlyargs, new.kw_defaults, strict=True)
    ]


def _positional_defaults(arguments: ast.arguments) -> list[tuple[str, ast.expr]]:
    names = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    return list(zip(names[len(names) - len(arguments.defaults) :], arguments.defaults, strict=True))
