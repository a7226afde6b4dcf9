"""Copies of a reference with one small change each, of the kinds that people make by mistake."""

import ast
from collections.abc import Iterator
from typing import TypeVar

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Definition, Function, parse
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import called, is_inert, is_main_guard, is_output, names_in, walk

_COMPARISONS: dict[type, tuple[type[ast.cmpop], ...]] = {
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
_OPERATORS: dict[type, type[ast.operator]] = {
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
_TWINS = {"min": "max", "max": "min", "any": "all", "all": "any", "sorted": "list", "abs": ""}
# Calls that tidy a text, and are easy to forget.
_TIDYING = ("lower", "upper", "strip", "lstrip", "rstrip", "casefold")
# The members of a longer collection are dropped at even steps.
MAX_MEMBERS = 10

Member = TypeVar("Member")
Change = tuple[ast.expr | ast.stmt, str, str]


def mutations(source: str, entry_point: str | None) -> list[Edit]:
    """Each edit alone makes a mutant. Its reason is the kind of change."""
    tree, text = parse(source), Source(source)
    edits = []
    for node in _live_nodes(tree, entry_point) if tree else ():
        try:
            edits += [Edit(*text.span(old), new, kind) for old, new, kind in _changes(node, text)]
        except (RecursionError, ValueError):  # too deep, or too long a number, to be written again
            continue
    return list(dict.fromkeys(edits))


def _live_nodes(tree: ast.Module, entry_point: str | None) -> list[ast.AST]:
    """What a call of the entry point can reach, without what only describes or reports."""
    roots = tree.body
    if entry_point:
        last = {statement.name: statement for statement in tree.body if isinstance(statement, Definition)}
        roots = [s for s in tree.body if isinstance(s, ast.Assign | ast.AnnAssign)]
        roots += [last.pop(name) for name in (entry_point, "Solution") if name in last]
        for root in roots:
            roots += [last.pop(name) for name in sorted(names_in(root)) if name in last]
    nodes = [node for root in roots for node in walk(root)]
    idle = {inner for node in nodes for part in _idle_parts(node, bool(entry_point)) for inner in walk(part)}
    return [node for node in nodes if node not in idle]


def _idle_parts(node: ast.AST, is_function: bool) -> list[ast.AST]:
    if isinstance(node, ast.stmt) and (is_inert(node) or (is_function and is_output(node))):
        return [node]
    if isinstance(node, ast.Raise | ast.Assert | ast.JoinedStr | ast.pattern):
        return [node]
    if isinstance(node, ast.If) and is_main_guard(node):
        return [node.test]
    note = node.returns if isinstance(node, Function) else getattr(node, "annotation", None)
    return [note] if note else []


def _changes(node: ast.AST, source: Source) -> Iterator[Change]:
    match node:
        case ast.Compare(left=left, ops=ops, comparators=rights):
            for at, op in enumerate(ops):
                for other in _COMPARISONS[type(op)]:
                    changed = ast.Compare(left, [*ops[:at], other(), *ops[at + 1 :]], rights)
                    yield node, ast.unparse(changed), "comparison"
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            yield node, f"({ast.unparse(ast.BinOp(left, _OPERATORS[type(op)](), right))})", "operator"
        case ast.AugAssign(target=target, op=op, value=value) if type(op) in _OPERATORS:
            yield node, ast.unparse(ast.AugAssign(target, _OPERATORS[type(op)](), value)), "operator"
        case ast.BoolOp(op=op, values=values):
            turned = ast.BoolOp(ast.And() if isinstance(op, ast.Or) else ast.Or(), values)
            yield node, f"({ast.unparse(turned)})", "operator"
            for rest in _all_but_one(values):
                yield node, ast.unparse(ast.BoolOp(op, rest) if len(rest) > 1 else rest[0]), "branch"
        case ast.Constant(value=value):
            yield from ((node, new, kind) for new, kind in _other_constants(value))
        case ast.List(elts=members, ctx=ast.Load()) | ast.Set(elts=members) | ast.Tuple(elts=members, ctx=ast.Load()):
            if len(members) > 1 and all(isinstance(member, ast.Constant) for member in members):
                yield from ((node, ast.unparse(type(node)(rest)), "member") for rest in _all_but_one(members))
        case ast.Dict(keys=keys, values=values) if len(keys) > 1:
            for kept in _all_but_one(list(range(len(keys)))):
                yield node, ast.unparse(ast.Dict([keys[at] for at in kept], [values[at] for at in kept])), "member"
        case ast.If(test=test) | ast.IfExp(test=test) if not (isinstance(node, ast.If) and is_main_guard(node)):
            yield test, "False", "branch"
        case ast.comprehension(ifs=tests):
            yield from ((test, "True", "branch") for test in tests)
        case ast.Break() | ast.Continue():
            yield node, "pass", "branch"
        case ast.Call():
            yield from _call_changes(node, source)


def _call_changes(node: ast.Call, source: Source) -> Iterator[Change]:
    name = called(node)
    if name in _TWINS and node.args:
        yield node.func, _TWINS[name], "operator"
    elif name == "range" and node.args and not isinstance(node.args[:2][-1], ast.Constant | ast.Starred):
        stop = node.args[:2][-1]
        yield from ((stop, f"{source.of(stop)} {sign} 1", "boundary") for sign in "+-")
        if len(node.args) == 1:
            yield stop, f"1, {source.of(stop)}", "boundary"
    elif isinstance(node.func, ast.Attribute) and node.func.attr in _TIDYING and not node.args:
        yield node, f"({source.of(node.func.value)})", "operator"


def _other_constants(value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, bool):
        yield repr(not value), "constant"
    elif isinstance(value, int | float):
        yield repr(value + 1), "constant"
        yield repr(value - 1) if value >= 1 else f"({value - 1!r})", "constant"
    elif isinstance(value, str) and len(value) > 2 and len(set(value)) == len(value):  # a set of characters
        yield from ((repr("".join(rest)), "member") for rest in _all_but_one(list(value)))
    elif isinstance(value, str):
        yield repr(value[:-1] if value else " "), "constant"


def _all_but_one(members: list[Member]) -> Iterator[list[Member]]:
    for at in range(0, len(members), -(-len(members) // MAX_MEMBERS)):
        yield [*members[:at], *members[at + 1 :]]
