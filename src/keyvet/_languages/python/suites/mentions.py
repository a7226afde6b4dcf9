"""Which mentions of a variable bear on what a suite checks."""

import ast
from collections.abc import Container, Iterable, Iterator

from keyvet._languages.python.suites.frameworks import messages_of
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.suites.tables import cell_name, variable_name
from keyvet._languages.python.syntax import NOT_LITERAL, called, is_output, last_part, literal, walk


def mentions_of(scope: ast.AST, name: str, of_classes: Container[str] = ()) -> list[ast.expr]:
    """In source order, without those that only go into a message."""
    nodes = walk(scope)
    shown = {inner for node in nodes for words in _words_in(node) for inner in walk(words)}
    found = [
        n
        for n in nodes
        if isinstance(n, ast.Name | ast.Attribute | ast.Subscript)
        and n not in shown
        and (variable_name(n, of_classes) or cell_name(n)) == name
    ]
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def is_apart(scope: ast.AST, use: ast.expr, uses: Iterable[ast.expr], path: tuple[object, ...]) -> bool:
    """Whether each other use reads only another member than the one that `path` starts with."""
    others = [other for other in uses if other is not use]
    if not (others and path):
        return not others
    keys = {n.value: literal(n.slice) for n in walk(scope) if isinstance(n, ast.Subscript)}
    keys |= {n.value: n.attr for n in walk(scope) if isinstance(n, ast.Attribute)}
    return all(keys.get(other, NOT_LITERAL) not in (NOT_LITERAL, path[0]) for other in others)


def outside_branch(case: PythonStep) -> set[ast.AST]:
    """Where a row picks its check, as by `if want is None`: that test, and the branch that the row did not take."""
    found: set[ast.AST] = set()
    for inner in (case, *case.ancestors()):
        outer = inner.parent.node if inner.parent else None
        if isinstance(outer, ast.If) and _asks_kind(outer.test):
            other = outer.orelse if inner.node in outer.body else outer.body
            found.update(node for part in (outer.test, *other) for node in walk(part))
    return found


def notes_of(case: PythonStep) -> set[ast.AST]:
    """Where a loop collects its failures: what it says of this case's."""
    if not any(step.is_report for step in case.support):
        return set()
    parts: list[ast.AST] = [*case.node.body, *case.node.orelse] if isinstance(case.node, ast.If) else []
    parts += [
        handler for outer in case.ancestors() if isinstance(outer.node, ast.Try) for handler in outer.node.handlers
    ]
    return {node for part in parts for node in walk(part)}


def _asks_kind(test: ast.expr) -> bool:
    match test:
        case ast.BoolOp(values=parts):
            return all(map(_asks_kind, parts))
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
            return True
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Name(id=name)]):
            return name.endswith(("Error", "Exception"))
    return called(test) in ("isinstance", "issubclass")


def _words_in(node: ast.AST) -> Iterator[ast.AST]:
    is_aside = isinstance(node, ast.Call) and last_part(called(node)) in ("subTest", "fail")
    if is_aside or isinstance(node, ast.Raise) or (isinstance(node, ast.Expr) and is_output(node)):
        yield node
    elif isinstance(node, ast.stmt):
        yield from messages_of(node)
