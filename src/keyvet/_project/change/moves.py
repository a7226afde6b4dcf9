"""Pair the functions, classes and constants of today's source with those of another version, wherever they were.

git pairs only whole files, and only those that it tracks and that are mostly the same.
"""

import ast
import copy
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import resolve_name
from pathlib import Path
from typing import TypeVar

from keyvet._core.errors import InputError
from keyvet._languages.python.parsing import Definition, Function, first_line
from keyvet._languages.python.syntax import blocks, is_inert, walk
from keyvet._project.change.pairing import pair
from keyvet._project.change.test_files import code_of
from keyvet._project.discovery.files import decode_file
from keyvet._project.discovery.layout import ProjectLayout, top_package
from keyvet._project.parsed import ParsedFile, ParsedFiles
from keyvet._project.plan import last_line_of
from keyvet._project.running.copies import Replacements

# A definition that was both renamed and edited is known by sharing this much of its words with the old one.
MIN_SHARED_WORDS = 0.75
# One that keeps its own name needs less in common.
SAME_NAME_FACTOR = 1.5
SymbolNode = Definition | ast.Assign | ast.AnnAssign
Statement = TypeVar("Statement", bound=ast.stmt)


@dataclass(eq=False)
class Symbol:
    """A function, a class or a constant of a module, with the `classes` that it is in."""

    file: ParsedFile
    classes: tuple[ast.ClassDef, ...]
    name: str
    node: SymbolNode

    @property
    def kind(self) -> str:
        if isinstance(self.node, Function):
            return "function"
        return "class" if isinstance(self.node, ast.ClassDef) else "constant"

    @property
    def full_name(self) -> str:
        return ".".join((*(each.name for each in self.classes), self.name))

    @property
    def lines(self) -> range:
        return range(first_line(self.node), last_line_of(self.node) + 1)

    @cached_property
    def parts(self) -> list[ast.AST]:
        """All of it but its name, its annotation and its docstring."""
        node = self.node
        if not isinstance(node, Definition):
            return [node.value] if node.value else []
        header: list[ast.AST] = [node.args] if isinstance(node, Function) else [*node.bases, *node.keywords]
        return [*node.decorator_list, *header, *(each for each in node.body if not is_inert(each))]

    @cached_property
    def code(self) -> tuple[str, ...]:
        return str(isinstance(self.node, ast.AsyncFunctionDef)), *map(code_of, self.parts)

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(re.findall(r"\w+", " ".join(map(ast.unparse, self.parts))))


class Moves:
    """What became of the symbols in the Python files that some `replacements` put back.

    `old` and `new` are the two versions of those files. `origins` has the old symbol that each new one comes from.
    """

    def __init__(self, replacements: Replacements, files: ParsedFiles, layout: ProjectLayout) -> None:
        self.layout = layout
        self.old: dict[Path, ParsedFile] = {}
        self.new = {path: files[path] for path in replacements if path.suffix == ".py" and path.is_file()}
        for path, data in replacements.items():
            with suppress(InputError):
                if path.suffix == ".py" and data is not None:
                    self.old[path] = ParsedFile(decode_file(str(path), path, data))
        old, new = (
            [symbol for file in side.values() for symbol in _symbols_in(file, file.tree.body, ())]
            for side in (self.old, self.new)
        )
        self.origins = pair(old, new, _KEYS, _likeness, MIN_SHARED_WORDS)
        self._successors = {
            (before.file.path, before.name): after
            for after, before in self.origins.items()
            if not before.classes and not after.classes
        }
        # A function may have moved, and left one in its place that only calls it.
        rewritten = [
            before for after, before in self.origins.items() if before.kind == "function" and before.code != after.code
        ]
        added = [symbol for symbol in new if symbol not in self.origins]
        self.origins |= pair(rewritten, added, [], _likeness_of_namesakes, MIN_SHARED_WORDS)

    @cached_property
    def edited(self) -> dict[Symbol, Symbol]:
        """The functions and constants that are not as they were, with their origins."""
        pairs = self.origins.items()
        return {after: before for after, before in pairs if after.kind != "class" and self._differ(before, after)}

    @cached_property
    def moved(self) -> dict[Symbol, Symbol]:
        """The functions and constants that come from another file, with their origins."""
        pairs = self.origins.items()
        return {
            after: before for after, before in pairs if after.kind != "class" and after.file.path != before.file.path
        }

    def successor_of(self, old_file: ParsedFile, name: str) -> Symbol | None:
        """What a top-level symbol of an old file became."""
        return self._successors.get((old_file.path, name))

    def old_code_of(self, old: Symbol, new: Symbol) -> SymbolNode:
        """A copy of an old symbol's statement, which names the modules that have moved as today's does."""
        node = self.with_absolute_imports(old.node, old.file)
        today = {each.value for each in walk(new.node) if isinstance(each, ast.Constant)}
        for each in walk(node):
            if isinstance(each, ast.Constant) and isinstance(each.value, str) and each.value not in today:
                renamed = (each.value.replace(*names) for names in self._renamed_in_text)
                each.value = next(filter(today.__contains__, renamed), each.value)
        return node

    def _differ(self, old: Symbol, new: Symbol) -> bool:
        if old.code == new.code:
            return False
        before = replace(old, node=self.old_code_of(old, new))
        return before.code != replace(new, node=self.with_absolute_imports(new.node, new.file)).code

    @cached_property
    def _renamed_modules(self) -> dict[str, str]:
        """The new name of each module that is gone, if all that is left of it is in one file."""
        targets: dict[Path, set[Path]] = {}
        for (path, _), successor in self._successors.items():
            if path not in self.new:
                targets.setdefault(path, set()).add(successor.file.path)
        name_of = self.layout.module_name
        return {name_of(path): name_of(min(files)) for path, files in targets.items() if len(files) == 1}

    @cached_property
    def _renamed_in_text(self) -> list[tuple[str, str]]:
        """The old and new names of those modules, of their packages and of their distributions."""
        names = [*self._renamed_modules.items()]
        names += [(top_package(old), top_package(new)) for old, new in names]
        return list(dict.fromkeys([*names, *((old.replace("_", "-"), new.replace("_", "-")) for old, new in names)]))

    def with_absolute_imports(self, statement: Statement, file: ParsedFile) -> Statement:
        """A copy of one of a file's statements, whose imports would work in any of today's."""
        package = self.layout.module_name(file.path.with_name("any.py")).rpartition(".")[0]
        statement = copy.deepcopy(statement)
        for node in walk(statement):
            if isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    module = resolve_name("." * node.level + (node.module or ""), package)
                    is_old = self.old.get(file.path) is file
                    node.module, node.level = self._renamed_modules.get(module, module) if is_old else module, 0
        return statement


_KEYS: list[Callable[[Symbol], Hashable]] = [
    lambda symbol: (symbol.kind, symbol.file.path, symbol.full_name, symbol.code),
    lambda symbol: (symbol.kind, symbol.file.path, symbol.full_name),
    lambda symbol: (symbol.kind, symbol.full_name, symbol.code),
    lambda symbol: (symbol.kind, symbol.file.path.name, symbol.full_name),
    lambda symbol: (symbol.kind, symbol.full_name),
    lambda symbol: (symbol.kind, symbol.name, symbol.code),
    lambda symbol: (symbol.kind, symbol.code),
]


def _symbols_in(file: ParsedFile, block: list[ast.stmt], classes: tuple[ast.ClassDef, ...]) -> Iterator[Symbol]:
    for statement in block:
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield Symbol(file, classes, statement.name, statement)
            case ast.ClassDef():
                yield Symbol(file, classes, statement.name, statement)
                yield from _symbols_in(file, statement.body, (*classes, statement))
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name), value=ast.expr()):
                if not name.startswith("__"):  # such as `__all__`, which describes the module or class that has it
                    yield Symbol(file, classes, name, statement)
            case _:
                for inner in blocks(statement):
                    yield from _symbols_in(file, inner, classes)


def _likeness(old: Symbol, new: Symbol) -> float:
    if old.kind != new.kind or (old.kind == "constant" and old.name != new.name):
        return 0.0
    share = 2 * (old.words & new.words).total() / (old.words.total() + new.words.total() or 1)
    return share * SAME_NAME_FACTOR if old.name == new.name else share


def _likeness_of_namesakes(old: Symbol, new: Symbol) -> float:
    """Methods of different classes often share a name and much of their code, so the full name must be the same."""
    return _likeness(old, new) if old.full_name == new.full_name else 0.0
