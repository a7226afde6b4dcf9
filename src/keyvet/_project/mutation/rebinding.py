"""Find the mutants that can be applied by one assignment in the imported module.

Swapping the code of functions does not change a module's constant or a default argument, and importing the module
again is far slower. An assignment does as well, provided that nothing has kept a copy of the old value.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import bound_by, dotted_name, is_literal, names_in, walk
from keyvet._project.parsed import ParsedFile
from keyvet._project.plan import last_line_of

# What reads a default other than by calling its function.
READERS_OF_DEFAULTS = r"\bsignature\(|getfullargspec|__(kw)?defaults__"


class Rebinding(NamedTuple):
    """An assignment, `code`, that turns the imported module into a mutant.

    It is sound if no other file matches the `pattern`, and if none of the `lines`, which read the value, ran during
    the import.
    """

    code: str
    pattern: str
    lines: list[int]


class _Rebindable(NamedTuple):
    """The span of a value that can be rebound. `target` is the assignment, with `{}` in place of the new value."""

    start: int
    end: int
    target: str
    pattern: str
    lines: list[int]


class RebindingFinder:
    """Finds the rebinding for an edit of a module."""

    def __init__(self, file: ParsedFile) -> None:
        self._file = file
        self._tree = tree = file.tree
        self._source = file.source
        self._nodes = walk(tree)
        self._times_bound = Counter(name for node in self._nodes for name in bound_by(node))
        self._values = [*self._constants(), *self._defaults(tree.body, "")]

    def for_edit(self, edit: Edit) -> Rebinding | None:
        value = next((each for each in self._values if each.start <= edit.start and edit.end <= each.end), None)
        if value is None:
            return None
        new = self._source.text[value.start : edit.start] + edit.new + self._source.text[edit.end : value.end]
        return Rebinding(value.target.format(f"({new}\n)"), value.pattern, value.lines)

    def _constants(self) -> Iterator[_Rebindable]:
        """The constants that are built from literals and imports alone, and so come out the same later."""
        imports = (statement for statement in self._tree.body if isinstance(statement, ast.Import | ast.ImportFrom))
        imported = {name for statement in imports for alias in statement.names for name in bound_by(alias)}
        indirect = {text for node in self._nodes for text in _indirect_names(node)}
        for statement in self._tree.body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    is_steady = all(self._times_bound[read] == (read in imported) for read in names_in(value))
                    if is_steady and self._times_bound[name] == 1 and indirect.isdisjoint((name, "globals", "eval")):
                        readers = self._readers_of(name)
                        if readers:
                            yield _Rebindable(*self._source.span(value), f"{name} = {{}}", rf"\b{name}\b", readers)

    def _readers_of(self, name: str) -> list[int]:
        """The lines of the statements that read a name. There are none if one of them is outside every function."""
        lines: set[int] = set()
        for node in self._nodes:
            if isinstance(node, ast.Name) and node.id == name and type(node.ctx) is not ast.Store:
                start, end = self._source.span(node)
                function = self._file.function_round(start, end)
                if function is None or start < function.body:
                    return []
                lines.update(self._file.statement_lines[node.lineno])
        return sorted(lines)

    def _defaults(self, block: list[ast.stmt], owner: str) -> Iterator[_Rebindable]:
        """The default arguments of the undecorated functions and methods in a block that are defined only once."""
        if re.search(READERS_OF_DEFAULTS, self._source.text):
            return
        names = Counter(name for statement in block for name in _own_names(statement))
        for node in (each for each in block if isinstance(each, Definition) and not each.decorator_list):
            is_mangled = node.name.startswith("__") and not node.name.endswith("__")
            if names[node.name] > 1 or is_mangled or (not owner and self._times_bound[node.name] > 1):
                continue
            if isinstance(node, Function):
                yield from self._defaults_of(node, owner + node.name)
            elif not node.keywords:
                yield from self._defaults(node.body, f"{owner}{node.name}.")

    def _defaults_of(self, function: Function, name: str) -> Iterator[_Rebindable]:
        given = function.args
        old = f"{name}.__defaults__"
        targets: list[tuple[str, ast.expr | None]] = [
            (f"{old} = (*{old}[:{index}], {{}}, *{old}[{index + 1}:])", value)
            for index, value in enumerate(given.defaults)
        ]
        for parameter, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
            targets.append((f"{name}.__kwdefaults__[{parameter.arg!r}] = {{}}", default))
        body = list(range(function.body[0].lineno, last_line_of(function) + 1))
        for target, value in targets:
            if value and is_literal(value):
                yield _Rebindable(*self._source.span(value), target, READERS_OF_DEFAULTS, body)


def _own_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, Definition):
        return [statement.name]
    return [name for node in walk(statement) for name in bound_by(node)]


def _indirect_names(node: ast.AST) -> list[str]:
    """The names that a node could reach indirectly: as an attribute, in a string, or through a call such as `eval`."""
    match node:
        case ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return [name]
        case ast.Call(func=function):
            return [dotted_name(function)]
    return []
