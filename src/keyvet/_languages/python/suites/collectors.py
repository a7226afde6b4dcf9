"""Recognise a loop that only notes how each turn went, for one assertion after it to pass on:

    failures = []
    for x, want in ROWS:
        if f(x) != want:
            failures.append(x)
    assert not failures

The comparison in the loop is then the case, so that each row is judged alone, and the assertion is only its report.
A comprehension that does the same job is first unfolded into such a loop.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from keyvet._languages.python.suites.checks import PythonCheck, is_failure
from keyvet._languages.python.suites.claims import claim_against, claims_of
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.suites.tables import assignments
from keyvet._languages.python.syntax import (
    EXITS,
    blocks,
    called_name,
    dotted_name,
    is_inert,
    is_output,
    literal,
    names_in,
    walk,
)

_EQUALITY_METHODS = ("assertEqual", "assertListEqual", "assertDictEqual")
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


class _Collects(Enum):
    """What a loop keeps in the variable that is asserted after it."""

    FAILURES = auto()  # a list or a count of them
    FLAG = auto()  # true until one fails
    PASSES = auto()  # a count, which must reach the number of rows
    RESULTS = auto()  # a truth value for each


@dataclass
class Collector:
    """The loops that collect into one variable, and the assertion that reports on it."""

    report: ast.stmt
    # The statements that compare, where they are not assertions already.
    checks: dict[ast.stmt, PythonCheck]
    # Those, and the `try` statements whose handlers note a failure.
    sources: list[ast.stmt]


def collectors_in(block: list[ast.stmt], flow: Flow) -> Iterator[Collector]:
    if not any(isinstance(statement, ast.For) for statement in block):
        return
    for at, report in enumerate(block):
        name, collects = _reported_variable(report)
        if collects is None:
            continue
        users = [statement for statement in block[:at] if _uses(statement, name)]
        resets = [index for index, statement in enumerate(users) if _resets(statement, name, collects)]
        if not resets:
            continue
        loops = users[resets[-1] + 1 :]
        if loops and all(isinstance(loop, ast.For) for loop in loops):
            collector = Collector(report, {}, [])
            if _LoopReader(name, collects, flow, collector).read_block(loops) and collector.sources:
                yield collector


def _reported_variable(statement: ast.stmt) -> tuple[str, _Collects | None]:
    """The variable that a closing assertion is about, and what it must hold for the assertion to make sense."""
    match _asserted_test(statement):
        case ast.Name(id=name) | ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), ast.Name(id=name))):
            return name, _Collects.FLAG
        case ast.Call(func=ast.Name(id="all"), args=[ast.Name(id=name)]):
            return name, _Collects.RESULTS
        case ast.UnaryOp(ast.Not(), ast.Compare(left, [ast.Gt() | ast.NotEq()], [right])) if _is_empty(right):
            return _counted_name(left), _Collects.FAILURES
        case ast.UnaryOp(ast.Not(), operand):
            return _counted_name(operand), _Collects.FAILURES
        case ast.Compare(left, [ast.Eq()], [right]) if _is_empty(left) or _is_empty(right):
            return _counted_name(left) or _counted_name(right), _Collects.FAILURES
        case ast.Compare(ast.Name(id=name), [ast.Eq()], [right]) if (
            called_name(right) == "len" or dotted_name(right) == "total"
        ):
            return name, _Collects.PASSES
    return "", None


def _asserted_test(statement: ast.stmt) -> ast.expr | None:
    """The test that a statement would have, if it were written as an `assert`."""
    function = called_name(statement)
    match statement:
        case ast.Assert(test=test):
            return test
        case ast.If(test=condition, body=[*before, last], orelse=otherwise) if is_failure(last):
            if all(map(is_output, (*before, *otherwise))):
                return ast.UnaryOp(ast.Not(), condition)
        case ast.Expr(value=ast.Call(args=[first, second, *_])) if function.endswith(_EQUALITY_METHODS):
            return ast.Compare(first, [ast.Eq()], [second])
        case ast.Expr(value=ast.Call(args=[first, *_])) if function == "self.assertTrue":
            return first
        case ast.Expr(value=ast.Call(args=[first, *_])) if function == "self.assertFalse":
            return ast.UnaryOp(ast.Not(), first)
        case ast.Expr(value=ast.Call(args=[ast.IfExp(condition, if_true, if_false)])) if function in EXITS:
            statuses = (literal(if_true), literal(if_false))
            if statuses == (0, 1):
                return condition
            if statuses == (1, 0):
                return ast.UnaryOp(ast.Not(), condition)
        case ast.Expr(value=ast.Call(args=[status])) if function in EXITS:
            return ast.UnaryOp(ast.Not(), status)
    return None


def _counted_name(node: ast.expr) -> str:
    """The `xs` of `len(xs)` or of `xs`."""
    if isinstance(node, ast.Call) and called_name(node) == "len" and node.args:
        return dotted_name(node.args[0])
    return dotted_name(node)


def _is_empty(node: ast.expr) -> bool:
    return literal(node) in (0, [], {}) or ast.unparse(node) in ("set()", "list()", "dict()")


def _uses(statement: ast.stmt, name: str) -> bool:
    return name in names_in(statement) and not is_output(statement)


def _resets(statement: ast.stmt, name: str, collects: _Collects) -> bool:
    """Whether it gives the variable the value that collecting starts from."""
    if not (isinstance(statement, ast.Assign) and name in map(dotted_name, statement.targets)):
        return False
    if collects is _Collects.FLAG:
        return literal(statement.value) is True
    return _is_empty(statement.value)


class _LoopReader:
    """Goes through the loops that use a variable, and adds the comparisons that it finds to a collector."""

    def __init__(self, name: str, collects: _Collects, flow: Flow, collector: Collector) -> None:
        self._name = name
        self._collects = collects
        self._flow = flow
        self._collector = collector

    def read_block(self, block: list[ast.stmt]) -> bool:
        """Read a block, and say whether every use of the variable in it is understood."""
        return all(self._read_statement(statement) for statement in block if _uses(statement, self._name))

    def _read_statement(self, statement: ast.stmt) -> bool:
        check = self._check_in(statement)
        if check:
            self._collector.checks[statement] = check
            self._collector.sources.append(statement)
            return True
        if isinstance(statement, ast.For | ast.With):
            return all(map(self.read_block, blocks(statement)))
        if isinstance(statement, ast.Try) and not statement.finalbody:
            return self._read_try(statement)
        return False

    def _read_try(self, statement: ast.Try) -> bool:
        tried = statement.body + statement.orelse
        handlers = [handler for handler in statement.handlers if self._name in names_in(handler)]
        if self._collects in (_Collects.FAILURES, _Collects.FLAG):
            if not all(self._only_notes_outcome(handler.body) for handler in handlers):
                return False
        elif handlers:
            return False
        else:
            tried = [inner for inner in tried if not self._notes_outcome(inner)]
        if any(isinstance(node, ast.Assert) for node in walk(statement)):
            self._collector.sources.append(statement)
        return self.read_block(tried)

    def _check_in(self, statement: ast.stmt) -> PythonCheck | None:
        match statement:
            case ast.If(test=test) if self._name not in names_in(test) and self._flow.is_derived(test):
                return self._check_in_if(statement)
            case ast.Expr(value=ast.Call(args=[test])) if called_name(statement) == f"{self._name}.append":
                if self._collects is _Collects.RESULTS and isinstance(test, ast.Compare):
                    return PythonCheck(claims_of(test, self._flow))
            case ast.AugAssign(op=ast.BitAnd(), value=ast.Compare() as test) if self._collects is _Collects.FLAG:
                return PythonCheck(claims_of(test, self._flow))
            case ast.Assign(value=ast.BoolOp(ast.And(), [ast.Name(), test])) if self._collects is _Collects.FLAG:
                return PythonCheck(claims_of(test, self._flow))
        return None

    def _check_in_if(self, statement: ast.If) -> PythonCheck | None:
        """The check of an `if` that notes the outcome in one branch, and only keeps count or prints in the other."""
        for noting, other in ((statement.body, statement.orelse), (statement.orelse, statement.body)):
            other_is_idle = all(map(_is_bookkeeping, other)) and not any(map(self._notes_outcome, other))
            if other_is_idle and self._only_notes_outcome(noting):
                notes_if_true = noting is statement.body
                notes_a_pass = self._collects is _Collects.PASSES
                if notes_if_true == notes_a_pass:
                    return PythonCheck(claims_of(statement.test, self._flow))
                return PythonCheck([claim_against(statement.test, self._flow)])
        return None

    def _only_notes_outcome(self, block: list[ast.stmt]) -> bool:
        others = [statement for statement in block if not self._notes_outcome(statement)]
        return len(others) < len(block) and all(map(_is_bookkeeping, others))

    def _notes_outcome(self, statement: ast.stmt) -> bool:
        """Whether it records in the variable how a turn went."""
        collects_failures = self._collects is _Collects.FAILURES
        match statement:
            case ast.AugAssign(target=target, op=ast.Add()) | ast.Assign(targets=[ast.Subscript(value=target)]):
                return dotted_name(target) == self._name
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=value)):
                return name == self._name and value is collects_failures  # `failed = True`, or `ok = False`
        return collects_failures and called_name(statement) in (f"{self._name}.append", f"{self._name}.add")


def _is_bookkeeping(statement: ast.stmt) -> bool:
    is_count = isinstance(statement, ast.AugAssign) and literal(statement.value) == 1
    return is_count or is_output(statement) or is_inert(statement) or isinstance(statement, ast.Continue | ast.Break)


def unfold_comprehensions(tree: ast.Module) -> None:
    """Turn each comprehension that checks the rows of a table into the loop that it stands for.

    Only the tree is changed. The new statements keep the positions of the old, so edits still land in the right text.
    """
    nodes = walk(tree)
    comprehensions = [node for node in nodes if isinstance(node, _COMPREHENSIONS)]
    inside = {node for each in comprehensions for node in walk(each)}
    # A loop leaves its names behind, where a comprehension does not.
    taken = {node.id for node in nodes if isinstance(node, ast.Name) and node not in inside}
    tables = {
        dotted_name(name) for name, value in assignments(nodes).items() if isinstance(value, ast.List | ast.Tuple)
    }
    for node in nodes:
        if isinstance(node, ast.Module | ast.stmt) and type(node) is not ast.ClassDef:
            for block in blocks(node):
                pairs = zip(block, [*block[1:], None], strict=True)
                block[:] = [new for statement, after in pairs for new in _as_loop(statement, after, tables, taken)]


def _as_loop(statement: ast.stmt, after: ast.stmt | None, tables: set[str], taken: set[str]) -> list[ast.stmt]:
    """The loop that a statement stands for, or else the statement itself. `after` is the next one in its block."""
    start: list[ast.stmt] = []
    turn: ast.stmt
    match statement:
        case ast.Assert(ast.Call(args=[ast.GeneratorExp(test, [rows]) | ast.ListComp(test, [rows])])) if (
            called_name(statement.test) == "all" and not rows.ifs
        ):
            turn = ast.Assert(test)
        case ast.Assign([ast.Name(name)], ast.ListComp(note, [rows])) if after and _reports_on_list(after, name):
            start = [ast.Assign([ast.Name(name, ast.Store())], ast.List([], ast.Load()))]
            turn = ast.Expr(ast.Call(ast.Attribute(ast.Name(name, ast.Load()), "append", ast.Load()), [note], []))
            for condition in reversed(rows.ifs):
                turn = ast.If(condition, [turn], [])
        case _:
            return [statement]
    is_table = isinstance(rows.iter, ast.List | ast.Tuple) or dotted_name(rows.iter) in tables - {""}
    if not (is_table and isinstance(rows.target, ast.Tuple) and taken.isdisjoint(names_in(rows.target))):
        return [statement]
    new = [*start, ast.For(rows.target, rows.iter, [turn], [])]
    return [ast.fix_missing_locations(ast.copy_location(each, statement)) for each in new]


def _reports_on_list(statement: ast.stmt, name: str) -> bool:
    """Whether the statement asserts that a list holds no failure, or only true results."""
    return _reported_variable(statement) in ((name, _Collects.FAILURES), (name, _Collects.RESULTS))
