"""Make a copy of a program that behaves as it would in Python 2, since an old key may have been made with that.

Only what runs in both versions with different results is covered: division, rounding, and some built-in names.
"""

import ast
import re
from functools import lru_cache

from keyvet._languages.python.parsing import parse
from keyvet._languages.python.suites.preloaded import names_used_and_bound
from keyvet._languages.python.syntax import walk, with_preamble

_PREAMBLE = """
import builtins as keyvet_builtins, math as keyvet_math
from functools import reduce
xrange, raw_input, long, unicode, basestring, unichr = range, input, int, str, str, chr
def cmp(a, b): return (a > b) - (a < b)
def map(*given): return [*keyvet_builtins.map(*given)]
def filter(*given): return [*keyvet_builtins.filter(*given)]
def zip(*given): return [*keyvet_builtins.zip(*given)]
def round(number, places=0):
    return keyvet_math.copysign(keyvet_math.floor(abs(number) * 10**places + 0.5) / 10**places, number)
def keyvet_divide(a, b): return a // b if isinstance(a, int) and isinstance(b, int) else a / b
"""
_CHANGED_NAMES = {
    *("reduce", "xrange", "raw_input", "long", "unicode", "basestring", "unichr"),
    *("cmp", "map", "filter", "zip", "round"),
}


class _IntegerDivision(ast.NodeTransformer):
    """Makes `/` round down when both sides are integers."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Div):
            return node
        return _divided(node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Div):
            return node
        return ast.copy_location(ast.Assign([node.target], _divided(node.target, node.value)), node)


def _divided(left: ast.expr, right: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("keyvet_divide", ast.Load()), [left, right], [])


@lru_cache(maxsize=64)
def as_python_2(source: str) -> str | None:
    """The copy, or None if it would behave the same or if the program has syntax that Python 2 lacked."""
    tree = parse(source)
    if tree is None:
        return None
    nodes = walk(tree)
    if any(map(_needs_python_3, nodes)) or not any(map(_differs_in_python_2, nodes)):
        return None
    try:
        return with_preamble(_IntegerDivision().visit(tree), _PREAMBLE)
    except RecursionError:
        return None


def _needs_python_3(node: ast.AST) -> bool:
    is_annotated = isinstance(node, ast.arg) and node.annotation is not None
    return is_annotated or isinstance(node, ast.JoinedStr | ast.NamedExpr | ast.AnnAssign | ast.Nonlocal)


def _differs_in_python_2(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp | ast.AugAssign):
        return isinstance(node.op, ast.Div)
    return isinstance(node, ast.Name) and node.id in _CHANGED_NAMES


_PYTHON_2_SHEBANG = re.compile(r"#!.*(python|pypy)2")
_PYTHON_2_SYNTAX = re.compile(r"""(^|:)[ \t]*print +[\w'"\[+>-]|^[ \t]*except \w+, *\w+:|\b\d+L\b| <> """, re.MULTILINE)
_PYTHON_2_NAMES = frozenset({"raw_input", "xrange", "unicode", "unichr", "long", "basestring", "cmp"})


def needs_python_2(source: str) -> bool:
    """Whether a program says that it is Python 2, has its syntax, or uses one of its names without a way round."""
    if _PYTHON_2_SHEBANG.match(source):
        return True
    tree = parse(source)
    if tree is None:
        return bool(_PYTHON_2_SYNTAX.search(source))
    if "NameError" in source or "version" in source:
        return False
    used, bound = names_used_and_bound(source)
    return not _PYTHON_2_NAMES.isdisjoint(used - bound)
