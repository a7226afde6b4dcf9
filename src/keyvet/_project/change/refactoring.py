"""Recognise the refactorings that can be seen to change nothing: code that is only moved, or whose names are changed.

No run of the tests can show that of other changes, since a fix of a rare case passes the same tests as the old code.

Each top-level statement of the changed files becomes a text, in which a name is replaced by the thing that it stands
for, and a function's variables are numbered. The two versions must have the same texts.
"""

import ast
import builtins
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import binds, blocks, bound_by, names_in, walk
from keyvet._project.change.behaviour import Import, behaviour, work_of
from keyvet._project.change.moves import Moves, Symbol
from keyvet._project.parsed import ParsedFile

# These see a function's variables by their names.
_READERS_OF_NAMES = {"locals", "vars", "dir", "eval", "exec"}
# Enough for any chain of modules that pass a name on, and an end to a cycle.
MAX_IMPORT_DEPTH = 10


def is_only_rearranged(moves: Moves, paths: Collection[Path]) -> bool:
    """Whether the change to some files only moves definitions, and renames them and the variables of functions."""
    if not all(path in moves.old or path in moves.new for path in paths):
        return False
    # This is only to be quick, since it rules out nearly every change.
    if any(_shape(new) != _shape(old) for new, old in moves.edited.items() if new.file.path in paths):
        return False
    old, new = _Side(moves, paths, is_old=True), _Side(moves, paths, is_old=False)
    if not all(file.is_parsed for side in (old, new) for file in side.files):
        return False
    before, after = ([side.texts_of(file) for file in side.files] for side in (old, new))
    if Counter(text for texts in before for text in texts) != Counter(text for texts in after for text in texts):
        return False
    is_in_order = all(_shared_order(one, other) == _shared_order(other, one) for one in before for other in after)
    return is_in_order and all(_keeps_its_imports(file, old, new, moves) for file in new.files)


class _Side:
    """The old or the new version of the changed files."""

    def __init__(self, moves: Moves, paths: Collection[Path], is_old: bool) -> None:
        self._moves = moves
        self._is_old = is_old
        files = moves.old if is_old else moves.new
        self.files = [files[path] for path in paths if path in files]
        self._by_module = {moves.layout.module_name(file.path): file for file in files.values()}
        self._bindings = {file: self._bindings_of(file) for file in files.values()}
        self._read = names_in(*(file.tree for file in self.files))

    def imported_by(self, file: ParsedFile) -> list[str]:
        return [name for name, found in self._bindings[file].items() if any(found)]

    def names_of(self, file: ParsedFile) -> list[str]:
        return list(self._bindings[file])

    def has(self, file: ParsedFile, name: str) -> bool:
        return name in self._bindings[file]

    def meaning(self, file: ParsedFile, name: str, depth: int = 0) -> str:
        """What a top-level name of a file stands for, in words that are the same on both sides."""
        if name == "__file__":
            return str(file.path)
        found = self._bindings[file].get(name, [])
        return " ".join(self._meaning_of(file, name, each, depth) for each in found) or name

    def texts_of(self, file: ParsedFile) -> list[tuple[str, bool]]:
        """A text for each top-level statement, and whether its place among the others can matter."""
        texts = []
        for original in work_of(file.tree):
            statement = self._moves.with_absolute_imports(original, file)
            self._number_variables(statement, file)
            nodes = walk(statement)
            # A parameter, or an attribute of a class, is not the top-level name that is spelt as it is.
            inner = {name for node in nodes[1:] for name in bound_by(node) if isinstance(statement, Definition)}
            for node in nodes:
                if isinstance(node, ast.Name):
                    node.id = self.meaning(file, node.id) + (f" or {node.id}" if node.id in inner else "")
            # A decorator may register a function under its name.
            is_decorated = bool(getattr(statement, "decorator_list", None))
            if isinstance(statement, Definition) and not is_decorated:
                statement.name = self.meaning(file, statement.name)
            texts.append((behaviour([statement])[0], is_decorated or not isinstance(statement, Function)))
        return texts

    def _meaning_of(self, file: ParsedFile, name: str, source: tuple[str, str] | None, depth: int) -> str:
        if source is None:
            return self._definition(file, name)
        module, member = source
        other = self._by_module.get(module)
        if other and self.has(other, member) and depth < MAX_IMPORT_DEPTH:
            return self.meaning(other, member, depth + 1)
        return f"{module}:{member}"

    def _definition(self, file: ParsedFile, name: str) -> str:
        successor = self._moves.successor_of(file, name) if self._is_old else None
        # A name that no code here reads may be looked up by its spelling, so that to change it is a fix.
        if successor and (successor.name == name or name.startswith("_") or name in self._read):
            file, name = successor.file, successor.name
        return f"{self._moves.layout.module_name(file.path)}:{name}"

    def _bindings_of(self, file: ParsedFile) -> dict[str, list[tuple[str, str] | None]]:
        """For each top-level name, the module and the member that each import gives it, and None for a definition."""
        bindings: dict[str, list[tuple[str, str] | None]] = {}
        for statement in file.tree.body:
            if isinstance(statement, Import):
                module = getattr(self._moves.with_absolute_imports(statement, file), "module", None) or ""
                for alias in statement.names:
                    bindings.setdefault(bound_by(alias)[0], []).append((module, alias.name))
            else:
                for name in binds(statement):
                    bindings.setdefault(name, []).append(None)
        return bindings

    def _number_variables(self, statement: ast.stmt, file: ParsedFile) -> None:
        for function in _outermost_functions(statement):
            nodes = walk(function)
            if names_in(function) & _READERS_OF_NAMES or any(isinstance(node, ast.ClassDef) for node in nodes):
                continue
            kept = {name for node in nodes if not isinstance(node, ast.Name) for name in bound_by(node)}
            kept.update(name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names)
            kept.update(self._bindings[file], vars(builtins))
            names = [node for node in nodes if isinstance(node, ast.Name)]
            stored = dict.fromkeys(node.id for node in names if bound_by(node) and node.id not in kept)
            numbers = {name: str(index) for index, name in enumerate(stored)}
            for node in names:
                node.id = numbers.get(node.id, node.id)


def _shape(symbol: Symbol) -> list[type[ast.AST]]:
    return [type(node) for part in symbol.parts for node in walk(part)]


def _outermost_functions(statement: ast.stmt) -> Iterator[Function]:
    if isinstance(statement, Function):
        yield statement
        return
    for block in blocks(statement):
        for inner in block:
            yield from _outermost_functions(inner)


def _shared_order(texts: list[tuple[str, bool]], others: list[tuple[str, bool]]) -> list[str]:
    known = set(others)
    return [text for text, is_placed in texts if is_placed and (text, is_placed) in known]


def _keeps_its_imports(file: ParsedFile, old: _Side, new: _Side, moves: Moves) -> bool:
    """Whether a file's imports give what they gave. One that is new and unused may be there for its side effect."""
    old_file = moves.old.get(file.path)
    known = {old.meaning(each, name) for each in old.files for name in old.names_of(each)}
    for name in new.imported_by(file):
        meaning = new.meaning(file, name)
        if old_file and old.has(old_file, name):
            if old.meaning(old_file, name) != meaning:
                return False
        elif meaning not in known or (old_file and name == "*"):
            return False
    return True
