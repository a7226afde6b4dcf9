"""Tables of cases: the rows that a loop runs over, and the calls to a helper that asserts.

A row can be repaired or removed alone, so one bad row does not cost its assertion.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from keyvet._cases.binding import Binding
from keyvet._cases.frameworks import is_excused, parametrization
from keyvet._cases.steps import Step
from keyvet._cases.syntax import called, is_output, last_part, literal, walk
from keyvet._read.python import Function

# The first and last node of what stands between two commas.
Item = tuple[ast.expr, ast.expr]


@dataclass(eq=False)
class Row:
    number: int
    # The loop, or the helper, whose names the row gives values to.
    owner: Step
    line: int
    values: dict[str, ast.expr] = field(default_factory=dict)
    # What to delete with the row. A call to a helper is a step, and is deleted as one.
    items: list[Item] = field(default_factory=list)
    # A row of `parametrize` is a case in its own right. It may be marked as expected to fail.
    is_case: bool = False
    is_excused: bool = False


def find_rows(steps: list[Step], live: list[ast.AST], binding: Binding) -> dict[int, Row]:
    rows: list[Row] = []
    numbers, tables = count(len(steps)), Tables(live)
    helpers = {
        step.node.name: step
        for step in steps
        if isinstance(step.node, Function) and step.children and step.node not in binding.drivers
    }
    for step in steps:
        match step.node:
            case ast.For(target=target, iter=source) if step.children:
                for value, items in tables.entries(source):
                    rows.append(Row(next(numbers), step, items[0][0].lineno, dict(unpack(target, value)), items))
            case ast.FunctionDef() | ast.AsyncFunctionDef() if step.children and (mark := parametrization(step.node)):
                rows += _parametrized(step, mark, tables, numbers)
            case ast.Expr(value=ast.Call() as call) if helper := helpers.get(called(call).removeprefix("self.")):
                rows.append(Row(step.number, helper, call.lineno, _arguments(helper.node, call)))
    return {row.number: row for row in rows}


def parameter_names(mark: ast.Call) -> tuple[list[str], bool]:
    """The names that a `parametrize` sets, and whether each row is one bare value."""
    given = literal(mark.args[0])
    if isinstance(given, str):
        names = [name.strip() for name in given.split(",") if name.strip()]
        return names, len(names) == 1
    return [str(name) for name in given] if isinstance(given, list | tuple) else [], False


def _parametrized(test: Step, mark: ast.Call, tables: "Tables", numbers: Iterator[int]) -> Iterator[Row]:
    (names, is_bare), entries = parameter_names(mark), tables.entries(mark.args[1])
    ids = next((tables.entries(keyword.value) for keyword in mark.keywords if keyword.arg == "ids"), [])
    target = ast.Tuple([ast.Name(name) for name in names])
    for at, (value, items) in enumerate(entries if names else ()):
        marks: list[ast.expr] = []
        if isinstance(value, ast.Call) and last_part(called(value)) == "param":
            marks = [node for keyword in value.keywords for node in walk(keyword) if isinstance(node, ast.expr)]
            value = ast.Tuple(value.args)
        elif is_bare:
            value = ast.Tuple([value])
        labels = ids[at][1] if len(ids) == len(entries) else []
        values = dict(unpack(target, value))
        yield Row(next(numbers), test, items[0][0].lineno, values, items + labels, True, is_excused(marks))


class Tables:
    """Reads literal tables, in place or through a name that nothing else uses until it is assigned again."""

    def __init__(self, live: list[ast.AST]) -> None:
        asides = (n for n in live if (isinstance(n, ast.Expr) and is_output(n)) or called(n) == "len")
        shown = {node for aside in asides for node in walk(aside)}
        self._mentions: dict[str, list[ast.Name]] = {}
        for name in sorted((n for n in live if isinstance(n, ast.Name) and n not in shown), key=_place):
            self._mentions.setdefault(name.id, []).append(name)
        self._assigned = {n.targets[0]: n.value for n in live if isinstance(n, ast.Assign) and len(n.targets) == 1}
        self._assigned |= {n.target: n.value for n in live if isinstance(n, ast.AnnAssign) and n.value}

    def entries(self, source: ast.expr) -> list[tuple[ast.expr, list[Item]]]:
        match self._followed(source):
            case ast.List(elts=items) | ast.Tuple(elts=items) if not any(isinstance(i, ast.Starred) for i in items):
                return [(item, [(item, item)]) for item in items]
            case ast.Call(func=ast.Name(id="enumerate"), args=[inner, *_]):
                return [(ast.Tuple([ast.Name(""), value]), items) for value, items in self.entries(inner)]
            case ast.Call(func=ast.Name(id="zip"), args=columns):
                tables = [self.entries(column) for column in columns]
                lines = zip(*tables, strict=True) if len({len(table) for table in tables}) == 1 else ()
                return [(ast.Tuple([v for v, _ in line]), [i for _, items in line for i in items]) for line in lines]
            case ast.Call(func=ast.Attribute(value=mapping, attr="items"), args=[]):
                return self._pairs(self._followed(mapping))
        return []

    def _pairs(self, mapping: ast.expr) -> list[tuple[ast.expr, list[Item]]]:
        value = literal(mapping)
        if not (isinstance(mapping, ast.Dict) and isinstance(value, dict) and len(value) == len(mapping.keys)):
            return []
        return [(ast.Tuple([k, v]), [(k, v)]) for k, v in zip(mapping.keys, mapping.values, strict=True) if k]

    def _followed(self, node: ast.expr) -> ast.expr:
        mentions = self._mentions.get(node.id, []) if isinstance(node, ast.Name) else []
        if node not in mentions[1:]:
            return node
        at = next(at for at, mention in enumerate(mentions) if mention is node)
        is_private = all(mention in self._assigned for mention in mentions[at + 1 : at + 2])
        return self._assigned.get(mentions[at - 1], node) if is_private else node


def _place(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def unpack(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    match target, value:
        case ast.Name(id=name), _:
            yield name, value
        case (ast.Tuple(elts=names) | ast.List(elts=names), ast.Tuple(elts=parts) | ast.List(elts=parts)):
            if len(names) == len(parts) and not any(isinstance(node, ast.Starred) for node in names + parts):
                for name_node, part in zip(names, parts, strict=True):
                    yield from unpack(name_node, part)


def _arguments(function: ast.stmt, call: ast.Call) -> dict[str, ast.expr]:
    if not isinstance(function, Function) or any(isinstance(argument, ast.Starred) for argument in call.args):
        return {}
    names = [parameter.arg for parameter in function.args.args][isinstance(call.func, ast.Attribute) :]
    return dict(zip(names, call.args, strict=False)) | {k.arg: k.value for k in call.keywords if k.arg}
