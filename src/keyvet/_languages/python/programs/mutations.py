"""The mutations of a Python program: small changes of the kinds that people make by mistake.

`mutations_of` goes through the code that the entry point can reach, and `_changes` lists what can be changed at each
node. To add a mutation, add a case to `_changes` or an entry to one of the tables here. The order of the mutations
decides which mutants are tried and which are held out, so a new one changes hardened suites.
"""

import ast
import math
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Definition, Function, parse
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import (
    called_name,
    is_inert,
    is_main_guard,
    is_output,
    names_in,
    nodes_within,
    walk,
)

_COMPARISON_SWAPS: dict[type, tuple[type[ast.cmpop], ...]] = {
    ast.Lt: (ast.LtE, ast.Gt),
    ast.LtE: (ast.Lt, ast.Eq),
    ast.Gt: (ast.GtE, ast.Lt),
    ast.GtE: (ast.Gt, ast.Eq),
    ast.Eq: (ast.LtE, ast.GtE),
    ast.NotEq: (ast.Lt, ast.Gt),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
}
_OPERATOR_SWAPS: dict[type, type[ast.operator]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.FloorDiv,
    ast.FloorDiv: ast.Div,
    ast.Mod: ast.FloorDiv,
    ast.Pow: ast.Mult,
    ast.LShift: ast.RShift,
    ast.RShift: ast.LShift,
    ast.BitAnd: ast.BitOr,
    ast.BitOr: ast.BitAnd,
    ast.BitXor: ast.BitOr,
}
# With no name in its place, the call becomes its argument in brackets.
_FUNCTION_SWAPS = {"min": "max", "max": "min", "any": "all", "all": "any", "sorted": "list", "abs": ""}
# Calls that tidy a text, and are easy to forget.
_TIDYING_METHODS = ("lower", "upper", "strip", "lstrip", "rstrip", "casefold")
# Each mutant of a collection drops one member. Of a longer collection, only this many are tried, evenly spaced.
MAX_DROPPED_MEMBERS = 10

Member = TypeVar("Member")


class _Change(NamedTuple):
    """One mutation: a node, the text to put in its place, and the kind of mistake that this is."""

    node: ast.expr | ast.stmt
    new: str
    kind: str


def mutations_of(source: str, entry_point: str | None) -> list[Edit]:
    """The mutations of a program. Each edit alone makes a mutant, and its reason is the kind of change."""
    tree = parse(source)
    if tree is None:
        return []
    text = Source(source)
    edits = []
    for node in _mutable_nodes(tree, entry_point):
        try:
            edits += [Edit(*text.span(change.node), change.new, change.kind) for change in _changes(node, text)]
        except (RecursionError, ValueError):  # too deep, or too long a number, to be written again
            continue
    return list(dict.fromkeys(edits))


def _mutable_nodes(tree: ast.Module, entry_point: str | None) -> list[ast.AST]:
    """The nodes that can bear on a result."""
    statements = tree.body
    if entry_point:
        statements = _reachable_statements(tree, entry_point)
    nodes = [node for statement in statements for node in walk(statement)]
    skipped = nodes_within(part for node in nodes for part in _skipped_parts(node, bool(entry_point)))
    return [node for node in nodes if node not in skipped]


def _reachable_statements(tree: ast.Module, entry_point: str) -> list[ast.stmt]:
    """The top-level assignments, the entry point, and the definitions that those use, directly or not."""
    unreached = {statement.name: statement for statement in tree.body if isinstance(statement, Definition)}
    reached: list[ast.stmt] = [each for each in tree.body if isinstance(each, ast.Assign | ast.AnnAssign)]
    reached += [unreached.pop(name) for name in (entry_point, "Solution") if name in unreached]
    for statement in reached:  # which grows as we go
        reached += [unreached.pop(name) for name in sorted(names_in(statement)) if name in unreached]
    return reached


def _skipped_parts(node: ast.AST, is_function: bool) -> list[ast.AST]:
    """The parts of a node that only describe or report. What a script prints is its result, and is not skipped."""
    if isinstance(node, ast.stmt) and (is_inert(node) or (is_function and is_output(node))):
        return [node]
    if isinstance(node, ast.Raise | ast.Assert | ast.JoinedStr | ast.pattern):
        return [node]
    if isinstance(node, ast.If) and is_main_guard(node):
        return [node.test]
    annotation = node.returns if isinstance(node, Function) else getattr(node, "annotation", None)
    if annotation:
        return [annotation]
    return []


def _changes(node: ast.AST, source: Source) -> Iterator[_Change]:
    """Every mutation of one node."""
    match node:
        case ast.Compare():
            yield from _comparison_changes(node)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATOR_SWAPS:
            swapped = _OPERATOR_SWAPS[type(op)]()
            yield _Change(node, f"({ast.unparse(ast.BinOp(left, swapped, right))})", "operator")
        case ast.AugAssign(target=target, op=op, value=value) if type(op) in _OPERATOR_SWAPS:
            swapped = _OPERATOR_SWAPS[type(op)]()
            yield _Change(node, ast.unparse(ast.AugAssign(target, swapped, value)), "operator")
        case ast.BoolOp():
            yield from _boolean_changes(node)
        case ast.Constant():
            yield from _constant_changes(node)
        case ast.List(ctx=ast.Load()) | ast.Set() | ast.Tuple(ctx=ast.Load()):
            yield from _collection_changes(node)
        case ast.Dict(keys=keys, values=values) if len(keys) > 1:
            for kept in _with_one_dropped(list(range(len(keys)))):
                smaller = ast.Dict([keys[at] for at in kept], [values[at] for at in kept])
                yield _Change(node, ast.unparse(smaller), "member")
        case ast.If(test=test) if not is_main_guard(node):
            yield _Change(test, "False", "branch")
        case ast.IfExp(test=test):
            yield _Change(test, "False", "branch")
        case ast.comprehension(ifs=tests):
            for test in tests:
                yield _Change(test, "True", "branch")
        case ast.Break() | ast.Continue():
            yield _Change(node, "pass", "branch")
        case ast.Call():
            yield from _call_changes(node, source)


def _comparison_changes(node: ast.Compare) -> Iterator[_Change]:
    for at, op in enumerate(node.ops):
        for other in _COMPARISON_SWAPS[type(op)]:
            ops = [*node.ops[:at], other(), *node.ops[at + 1 :]]
            yield _Change(node, ast.unparse(ast.Compare(node.left, ops, node.comparators)), "comparison")


def _boolean_changes(node: ast.BoolOp) -> Iterator[_Change]:
    """Swap `and` with `or`, and forget each condition in turn."""
    other = ast.And() if isinstance(node.op, ast.Or) else ast.Or()
    yield _Change(node, f"({ast.unparse(ast.BoolOp(other, node.values))})", "operator")
    for rest in _with_one_dropped(node.values):
        shorter = ast.BoolOp(node.op, rest) if len(rest) > 1 else rest[0]
        yield _Change(node, ast.unparse(shorter), "branch")


def _collection_changes(node: ast.List | ast.Set | ast.Tuple) -> Iterator[_Change]:
    """Forget each member of a collection of constants."""
    if len(node.elts) > 1 and all(isinstance(member, ast.Constant) for member in node.elts):
        for rest in _with_one_dropped(node.elts):
            yield _Change(node, ast.unparse(type(node)(rest)), "member")


def _call_changes(node: ast.Call, source: Source) -> Iterator[_Change]:
    name = called_name(node)
    if name in _FUNCTION_SWAPS and node.args:
        yield _Change(node.func, _FUNCTION_SWAPS[name], "operator")
    elif name == "range" and node.args:
        yield from _range_changes(node.args, source)
    elif isinstance(node.func, ast.Attribute) and node.func.attr in _TIDYING_METHODS and not node.args:
        yield _Change(node, f"({source.of(node.func.value)})", "operator")


def _range_changes(arguments: list[ast.expr], source: Source) -> Iterator[_Change]:
    """Be off by one at either end of a range. A constant bound has mutations of its own."""
    has_start = len(arguments) > 1
    stop = arguments[1] if has_start else arguments[0]
    if isinstance(stop, ast.Constant | ast.Starred):
        return
    yield _Change(stop, f"{source.of(stop)} + 1", "boundary")
    yield _Change(stop, f"{source.of(stop)} - 1", "boundary")
    if not has_start:
        yield _Change(stop, f"1, {source.of(stop)}", "boundary")


def _constant_changes(node: ast.Constant) -> Iterator[_Change]:
    value = node.value
    if isinstance(value, bool):
        yield _Change(node, repr(not value), "constant")
    elif isinstance(value, int | float):
        yield _Change(node, repr(value + 1), "constant")
        lower = repr(value - 1)
        if value < 1:  # a negative number needs brackets, as in `(-1) ** 2`
            lower = f"({lower})"
        yield _Change(node, lower, "constant")
    elif isinstance(value, str) and len(value) > 2 and len(set(value)) == len(value):  # a set of characters
        for rest in _with_one_dropped(list(value)):
            yield _Change(node, repr("".join(rest)), "member")
    elif value == "":
        yield _Change(node, repr(" "), "constant")
    elif isinstance(value, str):
        yield _Change(node, repr(value[:-1]), "constant")


def _with_one_dropped(members: list[Member]) -> Iterator[list[Member]]:
    stride = math.ceil(len(members) / MAX_DROPPED_MEMBERS)
    for at in range(0, len(members), stride):
        yield [*members[:at], *members[at + 1 :]]
