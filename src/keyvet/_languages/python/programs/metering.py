"""Compile a program so that it counts its steps and, if asked, marks the branches that it takes.

The program's tree is rewritten to call the hooks of `_guest.program.meter`. Each call of a function and each turn of a
loop takes a step. Built-in work that can be huge (a range, a power, a repeated list) takes steps by its size. Each
condition gets a run of marks, one for each way that it can turn out, numbered in the order that the tree is visited.

The compiled code decides cached results, so any change to it changes what a search finds.
"""

import ast
import marshal
from typing import Any, NamedTuple

from keyvet._guest import PROGRAM_FILE
from keyvet._guest.program import meter
from keyvet._languages.python.parsing import compile_strictly, parse_strictly
from keyvet._languages.python.syntax import called_name
from keyvet._sandbox.interpreter import python_in_use

# In the order of `meter.COMPARISONS`.
_COMPARISONS = (ast.Lt, ast.LtE, ast.Eq, ast.NotEq, ast.GtE, ast.Gt)
# Every result carries all the marks, so those of a very long program stop here.
MAX_MARKS = 600
_POSITION: dict[str, Any] = {"lineno": 1, "col_offset": 0}


class MeteredCode(NamedTuple):
    """A program's metered code, as `for_sending` gives it, and how many marks it has."""

    code: bytes | str
    marks: int


def compile_metered(source: str, with_marks: bool) -> MeteredCode | None:
    """The program with metering, or None if it does not compile."""
    rewriter = _MeterInserter(MAX_MARKS if with_marks else 0)
    try:
        tree = rewriter.visit(parse_strictly(source.removeprefix("\ufeff")))
        return MeteredCode(for_sending(tree), rewriter.marks)
    except (SyntaxError, RecursionError):
        return None


def for_sending(tree: ast.Module) -> bytes | str:
    """A tree as a program's process takes it: compiled, or as source if the Python in use has other bytecode."""
    code = compile_strictly(tree, PROGRAM_FILE)
    return marshal.dumps(code) if python_in_use().takes_compiled_code else ast.unparse(tree)


def _call(name: str, *arguments: ast.expr | int) -> ast.Call:
    """A call of one of the meter's hooks."""
    nodes = [ast.Constant(each, **_POSITION) if isinstance(each, int) else each for each in arguments]
    return ast.Call(ast.Name(name, ast.Load(), **_POSITION), nodes, [], **_POSITION)


class _MeterInserter(ast.NodeTransformer):
    """Puts the calls of the meter's hooks into a tree, and counts the marks that they use."""

    def __init__(self, max_marks: int) -> None:
        self.marks = 0
        self._max_marks = max_marks
        # A range that a loop goes through is paid for turn by turn, and the loop may leave early.
        self._looped: set[ast.expr] = set()

    def visit_Constant(self, node: ast.AST) -> ast.AST:
        return node

    visit_Name = visit_MatchValue = visit_Constant

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.For | ast.While) -> ast.AST:
        """Take a step at the start of the body, which for a function is after its docstring."""
        self.generic_visit(node)
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
            node.body.insert(1, self._step())
        else:
            node.body.insert(0, self._step())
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
        node.ifs = [self._marked(_call(meter.TICK)), *map(self._marked, node.ifs)]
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
        first_mark = self._reserve_marks(meter.COMPARISON_MARKS)
        if first_mark is None:
            return node
        return _call(meter.COMPARE, first_mark, node.left, node.comparators[0], _COMPARISONS.index(type(node.ops[0])))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if called_name(node) == "range" and node not in self._looped:
            return _call(meter.WEIGH, node)
        match node:
            case ast.Call(func=ast.Name(id="pow"), args=[_, _, _], keywords=[]) if not _has_starred(node):
                return _call(meter.MODULAR_POWER, node.func, *node.args)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        sides = (node.left, node.right)
        if isinstance(node.op, ast.Pow) and not isinstance(node.right, ast.Constant):
            return _call(meter.POWER, *sides)
        if isinstance(node.op, ast.Mult) and any(map(_is_sequence_literal, sides)):
            return _call(meter.TIMES, *sides)
        return node

    def _step(self) -> ast.stmt:
        """A statement that takes a step. A step gives True, so adding it to its mark spares the call of a hook."""
        first_mark = self._reserve_marks(meter.TRUTH_MARKS)
        if first_mark is None:
            return ast.Expr(_call(meter.TICK), **_POSITION)
        hits = ast.Name(meter.HITS, ast.Load(), **_POSITION)
        mark = ast.Subscript(hits, ast.Constant(first_mark + 1, **_POSITION), ast.Store(), **_POSITION)
        return ast.AugAssign(mark, ast.Add(), _call(meter.TICK), **_POSITION)

    def _marked(self, node: ast.expr) -> ast.expr:
        """The condition with its truth recorded, unless it or its parts are recorded already."""
        if called_name(node) in (meter.MARK, meter.COMPARE) or isinstance(node, ast.BoolOp):
            return node
        first_mark = self._reserve_marks(meter.TRUTH_MARKS)
        if first_mark is None:
            return node
        return _call(meter.MARK, first_mark, node)

    def _reserve_marks(self, count: int) -> int | None:
        """The number of the first of `count` new marks, or None if there is no room for them."""
        first = self.marks
        if first + count > self._max_marks:
            return None
        self.marks += count
        return first


def _has_starred(call: ast.Call) -> bool:
    return any(isinstance(each, ast.Starred) for each in call.args)


def _is_sequence_literal(node: ast.expr) -> bool:
    return isinstance(node, ast.List | ast.Tuple) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
