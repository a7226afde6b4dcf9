"""Find the literal that an expectation comes from, if no other part of the suite uses it."""

import ast

from keyvet._cases.plan import Plan
from keyvet._cases.rows import Row
from keyvet._cases.steps import Step
from keyvet._cases.syntax import NOT_LITERAL, called, is_literal, is_output, last_part, literal, walk
from keyvet._read.python import Function


def own_literal(plan: Plan, case: Step, expected: ast.expr, row: Row | None) -> ast.expr | None:
    if is_literal(expected):
        return expected
    found = _in_row(expected, row) if row else None
    if found is None and isinstance(expected, ast.Name):
        found = _in_variable(plan, case, expected)
    return found if found is not None and is_literal(found) else None


def _in_row(expected: ast.expr, row: Row) -> ast.expr | None:
    name = expected.value if isinstance(expected, ast.Subscript) else expected
    if not isinstance(name, ast.Name) or name.id not in row.values:
        return None
    body: list[ast.stmt] = getattr(row.owner.node, "body", [])
    nodes = [node for statement in body for node in _that_count(statement)]
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name.id]
    if not isinstance(expected, ast.Subscript):
        return row.values[name.id] if uses == [expected] else None
    keys = [literal(node.slice) for node in nodes if isinstance(node, ast.Subscript) and node.value in uses]
    key = literal(expected.slice)
    is_alone = len(keys) == len(uses) and NOT_LITERAL not in keys and keys.count(key) == 1
    return _member(row.values[name.id], key) if is_alone else None


def _member(container: ast.expr, key: object) -> ast.expr | None:
    match container:
        case ast.Dict(keys=keys, values=values):
            return next((value for name, value in zip(keys, values, strict=True) if literal(name) == key), None)
        case ast.Tuple(elts=items) | ast.List(elts=items) if isinstance(key, int) and 0 <= key < len(items):
            return items[key]
    return None


def _in_variable(plan: Plan, case: Step, name: ast.Name) -> ast.expr | None:
    """The variable must be set just before this use, and not be used again until it is next set."""
    assignments = {
        step.node.targets[0]: step
        for step in plan.steps
        if isinstance(step.node, ast.Assign) and len(step.node.targets) == 1
    }
    function = next((outer.node for outer in case.ancestors() if isinstance(outer.node, Function)), None)
    mentions = _mentions(function, name.id) if function else []
    if not any(mention in assignments for mention in mentions):
        mentions = _mentions(plan.tree, name.id)
    at = mentions.index(name)
    before = assignments.get(mentions[at - 1]) if at else None
    if before is None or not isinstance(before.node, ast.Assign):
        return None
    if len(mentions) == 2:
        return before.node.value
    after = assignments.get(mentions[at + 1]) if at + 1 < len(mentions) else case
    in_one_block = after is not None and before.siblings is case.siblings is after.siblings
    is_reset = after is case or (after is not None and len(_mentions(after.node, name.id)) == 1)
    return before.node.value if in_one_block and is_reset else None


def _mentions(scope: ast.AST, name: str) -> list[ast.Name]:
    found = [node for node in _that_count(scope) if isinstance(node, ast.Name) and node.id == name]
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def _that_count(scope: ast.AST) -> list[ast.AST]:
    """Its nodes, without those that only go into a message."""
    nodes, shown = walk(scope), set()
    for node in nodes:
        if isinstance(node, ast.Assert) and node.msg:
            shown.update(walk(node.msg))
        elif isinstance(node, ast.Call) and last_part(called(node)).startswith(("assert", "subTest")):
            first = 2 if last_part(called(node)).startswith("assert") else 0
            shown.update(inner for part in (*node.args[first:], *node.keywords) for inner in walk(part))
        elif isinstance(node, ast.Expr) and is_output(node):
            shown.update(walk(node))
    return [node for node in nodes if node not in shown]
