"""A copy of a program that goes through its sets backwards.

Two strings in a set have the same order under half of all hash seeds, so reruns alone can miss a dependence on it.
"""

import ast
from functools import lru_cache

from keyvet._languages.python.parsing import parse
from keyvet._languages.python.syntax import bound_by, called, walk, with_preamble

# A set of numbers has the same order under every seed, so it is left as it is.
_HELPER = """
def keyvet_backwards(items):
    if isinstance(items, (set, frozenset)) and [item for item in items if isinstance(item, str)]:
        return [*items][::-1]
    return items
"""
_HELPER_NEEDS = {"isinstance", "set", "frozenset", "str"}
_ITERATING = ("list", "tuple", "iter", "enumerate", "zip", "map", "filter", "sorted", "join", "extend")


@lru_cache(maxsize=64)
def with_sets_reversed(source: str) -> str | None:
    """None if the program makes no set, or has its own use for a built-in name that the copy needs."""
    tree = parse(source)
    nodes = walk(tree) if tree else []
    if not tree or not any(isinstance(n, ast.Set | ast.SetComp) or called(n) in ("set", "frozenset") for n in nodes):
        return None
    own = {name for node in nodes for name in bound_by(node)}
    if not own.isdisjoint(_HELPER_NEEDS):
        return None
    for node in nodes:
        if isinstance(node, ast.For | ast.comprehension):
            node.iter = _backwards(node.iter)
        elif isinstance(node, ast.Starred) and isinstance(node.ctx, ast.Load):
            node.value = _backwards(node.value)
        elif isinstance(node, ast.Call) and _name_of(node) not in own and _iterates(node):
            node.args = [given if isinstance(given, ast.Starred) else _backwards(given) for given in node.args]
    return with_preamble(tree, _HELPER)


def _iterates(call: ast.Call) -> bool:
    return _name_of(call) in _ITERATING or (_name_of(call) in ("min", "max") and len(call.args) == 1)


def _name_of(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else called(call)


def _backwards(items: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("keyvet_backwards", ast.Load()), [items], [])
