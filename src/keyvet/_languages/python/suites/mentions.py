"""Which mentions of a variable bear on what a suite checks.

An expected value in a table can be rewritten only if nothing else reads it. These functions find a variable's mentions,
and those that can be overlooked: in messages, in a branch that the row does not take, and in notes of a failure.
"""

import ast
from collections.abc import Container, Iterable, Iterator

from keyvet._languages.python.suites.frameworks import messages_of
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.suites.tables import cell_name, variable_name
from keyvet._languages.python.syntax import NOT_LITERAL, called_name, is_output, last_part, literal, walk


def mentions_of(scope: ast.AST, name: str, of_classes: Container[str] = ()) -> list[ast.expr]:
    """A variable's mentions in source order, without those that only go into a message."""
    nodes = walk(scope)
    messages = [message for node in nodes for message in _messages_in(node)]
    in_messages = _nodes_of(messages)
    found = []
    for node in nodes:
        if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript) or node in in_messages:
            continue
        if (variable_name(node, of_classes) or cell_name(node)) == name:
            found.append(node)
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def is_apart(scope: ast.AST, use: ast.expr, uses: Iterable[ast.expr], path: tuple[object, ...]) -> bool:
    """Whether `use` alone reads the member of a variable that `path` starts with, and its other `uses` read others."""
    others = [other for other in uses if other is not use]
    if not others:
        return True
    if not path:
        return False
    member_read_from: dict[ast.expr, object] = {}
    for node in walk(scope):
        if isinstance(node, ast.Subscript):
            member_read_from[node.value] = literal(node.slice)
        elif isinstance(node, ast.Attribute):
            member_read_from[node.value] = node.attr
    return all(member_read_from.get(other, NOT_LITERAL) not in (NOT_LITERAL, path[0]) for other in others)


def outside_branch(case: PythonStep) -> set[ast.AST]:
    """Where a row picks its check, as by `if want is None`: the nodes of that test, and of the branch not taken."""
    parts: list[ast.AST] = []
    for inner in (case, *case.ancestors()):
        if inner.parent is None:
            break
        outer = inner.parent.node
        if isinstance(outer, ast.If) and _tests_kind_of_value(outer.test):
            other_branch = outer.orelse if inner.node in outer.body else outer.body
            parts += [outer.test, *other_branch]
    return _nodes_of(parts)


def notes_of(case: PythonStep) -> set[ast.AST]:
    """Where a loop collects its failures: the nodes that note the failure of this case."""
    if not any(step.is_report for step in case.support):
        return set()
    parts: list[ast.AST] = []
    if isinstance(case.node, ast.If):
        parts += [*case.node.body, *case.node.orelse]
    for outer in case.ancestors():
        if isinstance(outer.node, ast.Try):
            parts += outer.node.handlers
    return _nodes_of(parts)


def _nodes_of(parts: Iterable[ast.AST]) -> set[ast.AST]:
    return {node for part in parts for node in walk(part)}


def _tests_kind_of_value(test: ast.expr) -> bool:
    match test:
        case ast.BoolOp(values=parts):
            return all(map(_tests_kind_of_value, parts))
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
            return True
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Name(id=name)]):
            return name.endswith(("Error", "Exception"))
    return called_name(test) in ("isinstance", "issubclass")


def _messages_in(node: ast.AST) -> Iterator[ast.AST]:
    """The parts of a node, perhaps all of it, that are only shown to a person."""
    is_label_or_failure = isinstance(node, ast.Call) and last_part(called_name(node)) in ("subTest", "fail")
    if is_label_or_failure or isinstance(node, ast.Raise) or (isinstance(node, ast.Expr) and is_output(node)):
        yield node
    elif isinstance(node, ast.stmt):
        yield from messages_of(node)
