"""Compile a program so that it counts its steps and, if wanted, marks its branches. See `_guest.program.meter`."""

import ast
import marshal
from typing import Any, NamedTuple

from keyvet._guest.program import meter
from keyvet._guest.values.errors import PROGRAM_FILE
from keyvet._languages.python.parsing import compile_strictly, parse_strictly
from keyvet._languages.python.syntax import called

# In the order of `meter.COMPARISONS`.
_COMPARISONS = (ast.Lt, ast.LtE, ast.Eq, ast.NotEq, ast.GtE, ast.Gt)
# Every reply carries all the marks, so those of a very long program stop here.
MAX_MARKS = 600
_PLACE: dict[str, Any] = {"lineno": 1, "col_offset": 0}


class Metered(NamedTuple):
    code: bytes
    marks: int


def metered(source: str, with_marks: bool) -> Metered | None:
    """None if it does not compile."""
    rewriter = _Rewriter(MAX_MARKS if with_marks else 0)
    try:
        tree = rewriter.visit(parse_strictly(source.removeprefix("\ufeff")))
        return Metered(marshal.dumps(compile_strictly(tree, PROGRAM_FILE)), rewriter.marks)
    except (SyntaxError, RecursionError):
        return None


def _call(name: str, *arguments: ast.expr | int) -> ast.Call:
    nodes = [ast.Constant(each, **_PLACE) if isinstance(each, int) else each for each in arguments]
    return ast.Call(ast.Name(name, ast.Load(), **_PLACE), nodes, [], **_PLACE)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, most_marks: int) -> None:
        self.marks = 0
        self._most_marks = most_marks
        # A range that a loop goes through is paid for turn by turn, and the loop may leave early.
        self._looped: set[ast.expr] = set()

    def visit_Constant(self, node: ast.AST) -> ast.AST:
        return node

    visit_Name = visit_MatchValue = visit_Constant

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.For | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(isinstance(node, ast.FunctionDef) and bool(ast.get_docstring(node)), self._turn())
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        self._looped.add(node.iter)
        return self.visit_FunctionDef(node)

    def visit_While(self, node: ast.While) -> ast.AST:
        self.visit_FunctionDef(node)
        node.test = self._marked(node.test)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self._looped.add(node.iter)
        self.generic_visit(node)
        node.ifs = [self._turn().value, *map(self._marked, node.ifs)]
        return node

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        node.test = self._marked(node.test)
        return node

    visit_IfExp = visit_If

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        node.values = [*map(self._marked, node.values)]
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in _COMPARISONS:
            return self._marked(node)
        if (site := self._site(meter.COMPARISON_MARKS)) is None:
            return node
        return _call(meter.COMPARE, site, node.left, node.comparators[0], _COMPARISONS.index(type(node.ops[0])))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return _call(meter.WEIGH, node) if called(node) == "range" and node not in self._looped else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        sides = (node.left, node.right)
        if isinstance(node.op, ast.Pow) and not isinstance(node.right, ast.Constant):
            return _call(meter.POWER, *sides)
        if isinstance(node.op, ast.Mult) and any(map(_is_written_out, sides)):
            return _call(meter.TIMES, *sides)
        return node

    def _turn(self) -> ast.Expr:
        return ast.Expr(self._marked(_call(meter.TICK)), **_PLACE)

    def _marked(self, node: ast.expr) -> ast.expr:
        is_marked = called(node) in (meter.MARK, meter.COMPARE) or isinstance(node, ast.BoolOp)
        site = None if is_marked else self._site(meter.TRUTH_MARKS)
        return node if site is None else _call(meter.MARK, site, node)

    def _site(self, marks: int) -> int | None:
        if self.marks + marks > self._most_marks:
            return None
        self.marks += marks
        return self.marks - marks


def _is_written_out(node: ast.expr) -> bool:
    return isinstance(node, ast.List | ast.Tuple) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
