"""Two references are two opinions on a test only if neither has taken from the other the code that the test runs."""

import ast
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from keyvet._languages.python.parsing import Definition, Function, parse
from keyvet._languages.python.programs.shape import shape_of
from keyvet._languages.python.syntax import binds, bound_by, dotted, header, is_inert, names_in, walk
from keyvet._project.in_project import first_line_of

# In nodes. Two authors may well write the same thing, if it is smaller than this.
MIN_TO_COPY = 8


class WhatRan(NamedTuple):
    """`units` are functions and tables, each as the sizes of its statements. `borrowed` is from the project."""

    shape: str
    units: list[Counter[str]]
    borrowed: set[str]


def what_ran(text: str, entered: Collection[int], packages: Collection[str]) -> WhatRan:
    """`entered` are the first lines of the functions that ran. With none, it is the whole module."""
    if (tree := parse(text)) is None:
        return WhatRan(shape_of(text, None), [], set())
    nodes = walk(tree)
    ran = [node for node in nodes if isinstance(node, Function) and (not entered or first_line_of(node) in entered)]
    used: list[ast.stmt] = [*sorted(ran, key=lambda function: function.name)]
    # The tables and constants that they read, but not the ones that only other functions do.
    loose = [
        s for s in _outside_functions(tree.body) if not is_inert(s) and not isinstance(s, ast.Import | ast.ImportFrom)
    ]
    used, loose = (used, loose) if entered else ([*used, *loose], [])
    for statement in used:
        read = names_in(statement) | {node.attr for node in walk(statement) if isinstance(node, ast.Attribute)}
        used += (found := [each for each in loose if not read.isdisjoint(binds(each))])
        loose = [each for each in loose if each not in found]
    own = {name for node in nodes if not isinstance(node, ast.alias) for name in bound_by(node)}
    units = [Counter(dict(_statements_in(statement, own))) for statement in used]
    return WhatRan(shape_of(ast.unparse(ast.Module(used, [])), None), units, _borrowed(nodes, used, packages))


def are_independent(one: WhatRan, other: WhatRan) -> bool:
    """A bug is shared by a copy that has been edited elsewhere, and by all who call the helper that has it."""
    is_copied = _has_taken(one, other) or _has_taken(other, one)
    return one.shape != other.shape and not is_copied and one.borrowed.isdisjoint(other.borrowed)


def _has_taken(taker: WhatRan, giver: WhatRan) -> bool:
    theirs = {statement for unit in giver.units for statement in unit}
    shares = ((sum(unit[each] for each in theirs & unit.keys()), unit.total()) for unit in taker.units)
    return any(shared >= max(MIN_TO_COPY, total / 2) for shared, total in shares)


def _statements_in(unit: ast.stmt, own: set[str]) -> Iterator[tuple[str, int]]:
    """Each without the module's `own` names. Those that only store a thing or raise are what anyone would write."""
    for statement in (node for node in walk(unit) if isinstance(node, ast.stmt)):
        is_store = isinstance(statement, ast.Assign | ast.AnnAssign) and dotted(statement.value)
        if not (is_store or is_inert(statement) or isinstance(statement, Definition | ast.Raise)):
            parts = [statement.value] if isinstance(statement, ast.AnnAssign | ast.Assign) else header(statement)
            marks = [_mark(node, own) for part in parts if part for node in ast.walk(part)]
            yield " ".join(filter(None, marks)), sum(map(bool, marks))


def _mark(node: ast.AST, own: set[str]) -> str:
    match node:
        case ast.Name(id=name):
            return "_" if name in own else name
        case ast.Attribute(attr=name):
            return f".{name}"
        case ast.Constant(value=value):
            return hex(value) if type(value) is int else ascii(value)
    return "" if isinstance(node, ast.expr_context) else type(node).__name__


def _borrowed(nodes: list[ast.AST], used: list[ast.stmt], packages: Collection[str]) -> set[str]:
    """The names that they take from the project's other modules, but for exceptions and types."""
    origins: dict[str, str] = {}
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        for alias in node.names:
            source = alias.name if isinstance(node, ast.Import) else node.module or ""
            if getattr(node, "level", 0) or source.partition(".")[0] in packages:
                origins |= dict.fromkeys(bound_by(alias), alias.name)
    inner = [node for statement in used for node in walk(statement)]
    asides = [getattr(node, field, None) for node in inner for field in ("exc", "annotation", "returns")]
    idle = {node for aside in asides if aside for node in walk(aside)}
    return {origins[n.id] for n in inner if isinstance(n, ast.Name) and n.id in origins and n not in idle}


def _outside_functions(block: list[ast.stmt]) -> list[ast.stmt]:
    inner = (each for s in block if isinstance(s, ast.ClassDef) for each in _outside_functions(s.body))
    return [*(statement for statement in block if not isinstance(statement, Definition)), *inner]
