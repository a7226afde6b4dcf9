"""Turn a comprehension that checks the rows of a table into the loop that it stands for, so that each row is seen.

Only the tree is changed. The new statements keep the positions of the old, so edits still land in the right text.
"""

import ast

from keyvet._languages.python.suites.collectors import is_demanded_by
from keyvet._languages.python.suites.tables import assignments
from keyvet._languages.python.syntax import blocks, called, dotted, names_in, walk

_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


def spell_out_loops(tree: ast.Module) -> None:
    nodes = walk(tree)
    # A loop leaves its names behind, where a comprehension does not.
    inner = {node for each in nodes if isinstance(each, _COMPREHENSIONS) for node in walk(each)}
    taken = {node.id for node in nodes if isinstance(node, ast.Name) and node not in inner}
    tables = {dotted(name) for name, value in assignments(nodes).items() if isinstance(value, ast.List | ast.Tuple)}
    for holder in (
        node for node in nodes if isinstance(node, ast.Module | ast.stmt) and type(node) is not ast.ClassDef
    ):
        for block in blocks(holder):
            pairs = zip(block, [*block[1:], None], strict=True)
            block[:] = [new for statement, after in pairs for new in _as_loop(statement, after, tables, taken)]


def _as_loop(statement: ast.stmt, after: ast.stmt | None, tables: set[str], taken: set[str]) -> list[ast.stmt]:
    start: list[ast.stmt] = []
    turn: ast.stmt
    match statement:
        case ast.Assert(ast.Call(args=[ast.GeneratorExp(test, [rows]) | ast.ListComp(test, [rows])])) if (
            called(statement.test) == "all" and not rows.ifs
        ):
            turn = ast.Assert(test)
        case ast.Assign([ast.Name(name)], ast.ListComp(note, [rows])) if after and is_demanded_by(after, name):
            start = [ast.Assign([ast.Name(name, ast.Store())], ast.List([], ast.Load()))]
            turn = ast.Expr(ast.Call(ast.Attribute(ast.Name(name, ast.Load()), "append", ast.Load()), [note], []))
            for condition in reversed(rows.ifs):
                turn = ast.If(condition, [turn], [])
        case _:
            return [statement]
    is_table = isinstance(rows.iter, ast.List | ast.Tuple) or dotted(rows.iter) in tables - {""}
    if not (is_table and isinstance(rows.target, ast.Tuple) and taken.isdisjoint(names_in(rows.target))):
        return [statement]
    new = [*start, ast.For(rows.target, rows.iter, [turn], [])]
    return [ast.fix_missing_locations(ast.copy_location(each, statement)) for each in new]
