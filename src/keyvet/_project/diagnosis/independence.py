"""Decide whether two references are independent for one test, so that their agreement is evidence.

Only the code that the test ran is compared: the functions that it entered, and the constants and tables that they read.
Two references are not independent if that code has the same shape, if one has copied at least half of a function or a
table from the other, or if both use the same helper of the project. In each case they could share a bug.
"""

import ast
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from keyvet._languages.python.parsing import Definition, Function, first_line, parse
from keyvet._languages.python.programs.fingerprint import fingerprint_of
from keyvet._languages.python.syntax import binds, bound_by, dotted_name, header, is_inert, names_in, walk
from keyvet._project.discovery.layout import top_package

# In nodes. Two authors may well write the same thing, if it is smaller than this.
MIN_COPIED_NODES = 8


class ExecutedCode(NamedTuple):
    """The part of a reference that one test ran.

    Each of the `units` is a function or a table, as the size of each of its statements. `project_imports` are the names
    that they take from the project's other modules.
    """

    shape: str
    units: list[Counter[str]]
    project_imports: set[str]


def executed_code(text: str, entered: Collection[int], packages: Collection[str]) -> ExecutedCode:
    """The code of the functions whose first lines are `entered`. With no such lines, it is the whole module."""
    tree = parse(text)
    if tree is None:
        return ExecutedCode(fingerprint_of(text, None), [], set())
    nodes = walk(tree)
    used = _statements_used(tree, entered)
    own_names = {name for node in nodes if not isinstance(node, ast.alias) for name in bound_by(node)}
    units = [Counter(dict(_statements_in(statement, own_names))) for statement in used]
    shape = fingerprint_of(ast.unparse(ast.Module(used, [])), None)
    return ExecutedCode(shape, units, _project_imports(nodes, used, packages))


def are_independent(one: ExecutedCode, other: ExecutedCode) -> bool:
    """Whether two pieces of code could not have a bug from the same source."""
    is_copied = _has_copied(one, other) or _has_copied(other, one)
    return one.shape != other.shape and not is_copied and one.project_imports.isdisjoint(other.project_imports)


def _statements_used(tree: ast.Module, entered: Collection[int]) -> list[ast.stmt]:
    """The functions that ran, and then the constants and tables that they read, directly or through one another."""
    functions = sorted((node for node in walk(tree) if isinstance(node, Function)), key=lambda function: function.name)
    unread = [
        each
        for each in _outside_functions(tree.body)
        if not is_inert(each) and not isinstance(each, ast.Import | ast.ImportFrom)
    ]
    if not entered:
        return [*functions, *unread]
    used: list[ast.stmt] = [function for function in functions if first_line(function) in entered]
    for statement in used:  # which grows as it goes
        names = names_in(statement) | {node.attr for node in walk(statement) if isinstance(node, ast.Attribute)}
        read = [each for each in unread if not names.isdisjoint(binds(each))]
        used += read
        unread = [each for each in unread if each not in read]
    return used


def _has_copied(copier: ExecutedCode, original: ExecutedCode) -> bool:
    theirs = {statement for unit in original.units for statement in unit}
    for unit in copier.units:
        shared = sum(unit[statement] for statement in theirs & unit.keys())
        if shared >= max(MIN_COPIED_NODES, unit.total() / 2):
            return True
    return False


def _statements_in(unit: ast.stmt, own_names: set[str]) -> Iterator[tuple[str, int]]:
    """Each statement as a text in which the module's own names are blanked, with its size in nodes."""
    for statement in walk(unit):
        if not isinstance(statement, ast.stmt) or _is_commonplace(statement):
            continue
        parts = [statement.value] if isinstance(statement, ast.AnnAssign | ast.Assign) else header(statement)
        nodes = (node for part in filter(None, parts) for node in ast.walk(part))
        tokens = [_token_of(node, own_names) for node in nodes if not isinstance(node, ast.expr_context)]
        yield " ".join(tokens), len(tokens)


def _is_commonplace(statement: ast.stmt) -> bool:
    """Whether anyone would write it so, as when it only stores a value or raises."""
    if isinstance(statement, ast.Assign | ast.AnnAssign) and dotted_name(statement.value):
        return True
    return is_inert(statement) or isinstance(statement, Definition | ast.Raise)


def _token_of(node: ast.AST, own: set[str]) -> str:
    match node:
        case ast.Name(id=name):
            return "_" if name in own else name
        case ast.Attribute(attr=name):
            return f".{name}"
        case ast.Constant(value=value):
            return hex(value) if type(value) is int else ascii(value)
    return type(node).__name__


def _project_imports(nodes: list[ast.AST], used: list[ast.stmt], packages: Collection[str]) -> set[str]:
    """The names that the `used` statements take from the project's other modules, but for exceptions and types."""
    origins: dict[str, str] = {}
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        for alias in node.names:
            source = alias.name if isinstance(node, ast.Import) else node.module or ""
            if getattr(node, "level", 0) or top_package(source) in packages:
                origins |= dict.fromkeys(bound_by(alias), alias.name)
    inner = [node for statement in used for node in walk(statement)]
    errors_and_types = [getattr(node, field, None) for node in inner for field in ("exc", "annotation", "returns")]
    ignored = {node for part in filter(None, errors_and_types) for node in walk(part)}
    return {origins[n.id] for n in inner if isinstance(n, ast.Name) and n.id in origins and n not in ignored}


def _outside_functions(block: list[ast.stmt]) -> list[ast.stmt]:
    inner = (each for s in block if isinstance(s, ast.ClassDef) for each in _outside_functions(s.body))
    return [*(statement for statement in block if not isinstance(statement, Definition)), *inner]
