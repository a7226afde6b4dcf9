"""What an MBPP+ row shows of its function: the types of the arguments, and how results are compared.

The row stores its inputs as JSON, which has no tuple, set or complex number. Its `assertion` calls the function with
the real types, so each stored input is given the types that those calls have at the same place and depth.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from keyvet._core.limits import MAX_DEPTH
from keyvet._core.pair_rules import Comparison, Order, StandsFor
from keyvet._languages.python.parsing import parse

# The nodes of the calls' arguments, by an argument's position and a depth within it.
_Nodes = dict[tuple[int, int], list[ast.expr]]


def argument_types(assertion: str, function: str, contract: str) -> tuple[tuple[StandsFor, ...], ...]:
    """What the stored JSON stands for, in each argument and at each depth. Empty if it all stands for itself."""
    if _takes_lists_for_tuples(contract):
        return ()
    nodes: _Nodes = defaultdict(list)
    for call in _calls(parse(assertion), function):
        for place, argument in enumerate(call.args):
            for depth, node in _by_depth(argument, 0):
                nodes[place, depth].append(node)
    has_complex = "complex" in contract or any(_is_complex(node) for each in nodes.values() for node in each)
    places = range(len({place for place, _ in nodes}))
    types = tuple(_types_at(nodes, place, has_complex) for place in places)
    if all(kind is StandsFor.ITSELF for kinds in types for kind in kinds):
        return ()
    return types


def _takes_lists_for_tuples(contract: str) -> bool:
    """Whether the contract names tuples, and allows a list wherever it does. The inputs then run as they are stored."""
    checks = [call.args[-1] for call in _calls(parse(contract), "isinstance") if call.args]
    allowed = [{node.id for node in ast.walk(check) if isinstance(node, ast.Name)} for check in checks]
    with_tuple = [types for types in allowed if "tuple" in types]
    return bool(with_tuple) and all("list" in types for types in with_tuple)


def _calls(tree: ast.AST | None, function: str) -> Iterator[ast.Call]:
    if tree is None:
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and _called(node) == function:
            yield node


def _called(node: ast.AST) -> str:
    """The last name of what a call calls, such as the `isclose` of `math.isclose(a, b)`."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def _by_depth(node: ast.expr, depth: int) -> Iterator[tuple[int, ast.expr]]:
    yield depth, node
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items) | ast.Dict(values=items):
            for item in items:
                yield from _by_depth(item, depth + 1)


def _is_complex(node: ast.expr) -> bool:
    return any(isinstance(each, ast.Constant) and isinstance(each.value, complex) for each in ast.walk(node))


def _types_at(nodes: _Nodes, place: int, has_complex: bool) -> tuple[StandsFor, ...]:
    levels = [each for (at, _), each in sorted(nodes.items()) if at == place]
    if has_complex and all(map(_is_number, levels[0])):
        return (StandsFor.NUMBER,)
    kinds = [_stands_for(level) for level in levels]
    if kinds[:2] == [StandsFor.TUPLE] * 2 and any(map(_is_number, levels[1])):
        # Tuples that mix numbers with tuples may nest to any depth.
        return (StandsFor.TUPLE,) * MAX_DEPTH
    return tuple(kinds)


def _is_number(node: ast.expr) -> bool:
    leaves = [each for each in ast.walk(node) if isinstance(each, ast.expr)]
    leaves = [each for each in leaves if not isinstance(each, ast.UnaryOp | ast.BinOp)]
    return all(isinstance(each, ast.Constant) and isinstance(each.value, int | float | complex) for each in leaves)


def _stands_for(level: list[ast.expr]) -> StandsFor:
    dicts = [node for node in level if isinstance(node, ast.Dict)]
    keys = [key for node in dicts for key in node.keys if key]
    if any(isinstance(node, ast.List) for node in level):
        return StandsFor.ITSELF
    if any(isinstance(node, ast.Tuple) for node in level):
        return StandsFor.TUPLE
    if any(isinstance(node, ast.Set) or _called(node) == "set" for node in level):
        return StandsFor.SET_OR_EMPTY_DICT if dicts else StandsFor.SET
    if keys and all(map(_is_number, keys)):
        return StandsFor.INTEGER_KEYS
    return StandsFor.ITSELF


def as_asserted(comparison: Comparison, assertion: str, function: str, reference: str) -> Comparison:
    """The comparison, loosened to the way in which the assertions look at a result."""
    tree = parse(assertion) or ast.Module([], [])
    tests = [node.test for node in ast.walk(tree) if isinstance(node, ast.Assert)]
    tests = [test for test in tests if any(_calls(test, function))]
    if not tests:
        return comparison
    if all(_tests_only_truth(test, function) for test in tests):
        return replace(comparison, truth=True)
    views = {_view_in(test, function) for test in tests}
    if "set" in views or _returns_order_of_set(reference, function):
        return replace(comparison, order=Order.SET)
    if views == {"sorted"}:
        return replace(comparison, order=Order.ANY)
    return comparison


def closeness(assertion: str) -> tuple[float, float]:
    """The largest absolute and relative tolerances that the assertions give to `isclose`."""
    keywords = [keyword for call in _calls(parse(assertion), "isclose") for keyword in call.keywords]
    sizes: dict[str | None, float] = defaultdict(float)
    for keyword in keywords:
        if isinstance(keyword.value, ast.Constant) and isinstance(keyword.value.value, float):
            sizes[keyword.arg] = max(sizes[keyword.arg], keyword.value.value)
    return sizes["abs_tol"], sizes["rel_tol"]


def _tests_only_truth(test: ast.expr, function: str) -> bool:
    if isinstance(test, ast.UnaryOp):
        test = test.operand
    return _called(test) == function


def _view_in(test: ast.expr, function: str) -> str:
    """The function that the result is passed to, such as `set`."""
    outer = (node for node in ast.walk(test) if isinstance(node, ast.Call))
    return next((_called(call) for call in outer if call.args and _called(call.args[0]) == function), "")


def _returns_order_of_set(reference: str, function: str) -> bool:
    """Whether the reference lists the members of a set. No other program can be held to their order."""
    definitions = [node for node in getattr(parse(reference), "body", ()) if getattr(node, "name", "") == function]
    returned = [node.value for each in definitions for node in ast.walk(each) if isinstance(node, ast.Return)]
    return bool(returned) and all(map(_lists_a_set, returned))


def _lists_a_set(node: ast.expr | None) -> bool:
    match node:
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _lists_a_set(left) and _lists_a_set(right)
        case ast.Call(func=ast.Name(id="list" | "tuple"), args=[inner]):
            while isinstance(inner, ast.BinOp):
                inner = inner.left
            return _called(inner) == "set"
    return False
