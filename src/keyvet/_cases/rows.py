"""Tables of cases: the rows that a loop or a `parametrize` runs over, and the calls to a helper that asserts.

A row can be repaired or removed alone, so one bad row does not cost its assertion.
"""

import ast
from dataclasses import dataclass, field

from keyvet._cases.binding import Binding
from keyvet._cases.frameworks import is_excused
from keyvet._cases.parametrize import Use, parametrized
from keyvet._cases.steps import Step
from keyvet._cases.syntax import called, is_literal, last_part, names_in, walk
from keyvet._cases.tables import Item, Tables, unpack
from keyvet._read.python import Function


@dataclass(eq=False)
class Row:
    number: int
    # The first loop, test or helper whose names the row gives values to.
    owner: Step
    line: int
    # Those values, for each such reader.
    values: dict[Step, dict[str, ast.expr]] = field(default_factory=dict)
    # What to delete with the row. A call to a helper is a step, and is deleted as one.
    items: list[Item] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    # A row of `parametrize` is a case in its own right. It may be marked as expected to fail, or not fit the names.
    is_case: bool = False
    is_excused: bool = False
    is_malformed: bool = False
    # A call that only hands a helper the values of a table's row. Its turns belong to that row.
    is_relay: bool = False


def find_rows(steps: list[Step], live: list[ast.AST], binding: Binding) -> dict[int, Row]:
    uses = _without_nested(parametrized(steps), steps)
    tables = Tables(live if uses else [], [use.source for use in uses])
    by_item: dict[ast.expr, Row] = {}
    for use in uses:
        entries, ids = tables.entries(use.source), tables.entries(use.ids) if use.ids else []
        for at, (value, items) in enumerate(entries):
            new = Row(len(steps) + len(by_item), use.readers[0], items[0][0].lineno, items=[*items])
            row = by_item.setdefault(items[0][0], new)
            row.items += ids[at][1] if len(ids) == len(entries) else []
            _add_use(row, use, value)
    rows = [*by_item.values()]
    return {row.number: row for row in (*rows, *_helper_calls(steps, binding, rows))}


def _without_nested(marked: list[Use], steps: list[Step]) -> list[Use]:
    """A turn has one row. In a parametrized test, a loop gets that place only if it holds the expectations."""
    loops = [Use(s.node.iter, s.node.target, [s]) for s in steps if isinstance(s.node, ast.For) and s.children]
    left_out: set[Use] = set()
    for loop in loops if marked else ():
        around = set(loop.readers[0].ancestors())
        if outer := next((use for use in marked if not around.isdisjoint(use.readers)), None):
            checks = (step.check for step in steps if step.check and loop.readers[0] in step.ancestors())
            expected = names_in(*(claim.expected for check in checks for claim in check.claims))
            is_table = not expected.isdisjoint(names_in(loop.target)) and expected.isdisjoint(names_in(outer.target))
            left_out.add(outer if is_table and names_in(loop.source).isdisjoint(names_in(outer.target)) else loop)
    return [use for use in (*marked, *loops) if use not in left_out]


def _add_use(row: Row, use: Use, value: ast.expr) -> None:
    if use.width is not None and isinstance(value, ast.Call) and last_part(called(value)) == "param":
        marks = [node for keyword in value.keywords for node in walk(keyword) if isinstance(node, ast.expr)]
        row.is_excused = is_excused(marks)
        value = value.args[0] if value.args and not use.width else ast.Tuple(value.args)
    if use.width and isinstance(value, ast.Tuple | ast.List) and is_literal(value):
        row.is_malformed = len(value.elts) != use.width
    row.values |= {reader: dict(unpack(use.target, value)) for reader in use.readers}
    row.uses.append(use)
    row.is_case = all(each.width is not None for each in row.uses)


def _helper_calls(steps: list[Step], binding: Binding, rows: list[Row]) -> list[Row]:
    helpers = {
        step.node.name: step
        for step in steps
        if isinstance(step.node, Function) and step.children and step.node not in binding.drivers
    }
    readers = {reader for row in rows for reader in row.values}
    calls = []
    for step in steps if helpers else ():
        match step.node:
            case ast.Expr(value=ast.Call() as call) if helper := helpers.get(called(call).removeprefix("self.")):
                values = {helper: _arguments(helper.node, call)}
                is_relay = not readers.isdisjoint(step.ancestors())
                calls.append(Row(step.number, helper, call.lineno, values, is_relay=is_relay))
    return calls


def _arguments(function: ast.stmt, call: ast.Call) -> dict[str, ast.expr]:
    if not isinstance(function, Function) or any(isinstance(argument, ast.Starred) for argument in call.args):
        return {}
    names = [parameter.arg for parameter in function.args.args][isinstance(call.func, ast.Attribute) :]
    return dict(zip(names, call.args, strict=False)) | {k.arg: k.value for k in call.keywords if k.arg}
