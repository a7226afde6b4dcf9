"""Recognise a loop that only notes how each turn went, for one assertion after it to pass on.

The comparison in the loop is then the case, so that each row is judged alone, and the assertion is only its report.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from keyvet._languages.python.suites.checks import PythonCheck, is_failure
from keyvet._languages.python.suites.claims import claim_against, claims_of
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.syntax import EXITS, blocks, called, dotted, is_inert, is_output, literal, names_in, walk


class _Holds(Enum):
    FAILURES = auto()  # a list or a count of them
    FLAG = auto()  # true until one fails
    PASSES = auto()  # a count, which must reach the number of rows
    RESULTS = auto()  # a truth value for each


@dataclass
class Collector:
    report: ast.stmt
    # The statements that compare, where they are not assertions already.
    checks: dict[ast.stmt, PythonCheck]
    # Those, and the `try` statements whose handlers note a failure.
    sources: list[ast.stmt]


def collectors_in(block: list[ast.stmt], flow: Flow) -> Iterator[Collector]:
    if not any(isinstance(statement, ast.For) for statement in block):
        return
    for at, report in enumerate(block):
        name, holds = _demand_of(report)
        if holds is None:
            continue
        users = [s for s in block[:at] if name in names_in(s) and not is_output(s)]
        start = max((i for i, s in enumerate(users) if _starts(s, name, holds)), default=None)
        loops = users[start + 1 :] if start is not None else []
        if loops and all(isinstance(loop, ast.For) for loop in loops):
            collector = Collector(report, {}, [])
            if _Reader(name, holds, flow, collector).reads(loops) and collector.sources:
                yield collector


def is_demanded_by(statement: ast.stmt, name: str) -> bool:
    """Whether the statement asserts that a list holds no failure, or only true results."""
    return _demand_of(statement) in ((name, _Holds.FAILURES), (name, _Holds.RESULTS))


def _demand_of(statement: ast.stmt) -> tuple[str, _Holds | None]:
    """The variable that a closing assertion is about, and what it must hold for the assertion to make sense."""
    test: ast.expr | None = None
    match statement:
        case ast.Assert():
            test = statement.test
        case ast.If(test=condition, body=[*words, last], orelse=otherwise) if is_failure(last):
            if all(map(is_output, (*words, *otherwise))):
                test = ast.UnaryOp(ast.Not(), condition)
        case ast.Expr(value=ast.Call(args=[first, second, *_])) if called(statement).endswith(
            ("assertEqual", "assertListEqual", "assertDictEqual")
        ):
            test = ast.Compare(first, [ast.Eq()], [second])
        case ast.Expr(value=ast.Call(args=[first, *_])) if called(statement) == "self.assertTrue":
            test = first
        case ast.Expr(value=ast.Call(args=[first, *_])) if called(statement) == "self.assertFalse":
            test = ast.UnaryOp(ast.Not(), first)
        case ast.Expr(value=ast.Call(args=[ast.IfExp(status, if_true, if_false)])) if called(statement) in EXITS:
            if (literal(if_true), literal(if_false)) in ((1, 0), (0, 1)):
                test = ast.UnaryOp(ast.Not(), status) if literal(if_true) else status
        case ast.Expr(value=ast.Call(args=[status])) if called(statement) in EXITS:
            test = ast.UnaryOp(ast.Not(), status)
    match test:
        case ast.Name(id=name) | ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), ast.Name(id=name))):
            return name, _Holds.FLAG
        case ast.Call(func=ast.Name(id="all"), args=[ast.Name(id=name)]):
            return name, _Holds.RESULTS
        case ast.UnaryOp(ast.Not(), ast.Compare(left, [ast.Gt() | ast.NotEq()], [right])) if _is_empty(right):
            return _counted(left), _Holds.FAILURES
        case ast.UnaryOp(ast.Not(), operand):
            return _counted(operand), _Holds.FAILURES
        case ast.Compare(left, [ast.Eq()], [right]) if _is_empty(left) or _is_empty(right):
            return _counted(left) or _counted(right), _Holds.FAILURES
        case ast.Compare(ast.Name(id=name), [ast.Eq()], [right]) if called(right) == "len" or dotted(right) == "total":
            return name, _Holds.PASSES
    return "", None


def _counted(node: ast.expr) -> str:
    return dotted(node.args[0] if isinstance(node, ast.Call) and called(node) == "len" and node.args else node)


def _is_empty(node: ast.expr) -> bool:
    return literal(node) in (0, [], {}) or ast.unparse(node) in ("set()", "list()", "dict()")


def _starts(statement: ast.stmt, name: str, holds: _Holds) -> bool:
    match statement:
        case ast.Assign(targets=[*targets], value=value) if name in map(dotted, targets):
            return literal(value) is True if holds is _Holds.FLAG else _is_empty(value)
    return False


class _Reader:
    def __init__(self, name: str, holds: _Holds, flow: Flow, collector: Collector) -> None:
        self._name = name
        self._holds = holds
        self._flow = flow
        self._collector = collector

    def reads(self, block: list[ast.stmt]) -> bool:
        """Whether every use of the variable in the block is understood."""
        return all(self._reads(s) for s in block if self._name in names_in(s) and not is_output(s))

    def _reads(self, statement: ast.stmt) -> bool:
        if check := self._check_in(statement):
            self._collector.checks[statement] = check
            self._collector.sources.append(statement)
            return True
        match statement:
            case ast.For() | ast.With():
                return all(map(self.reads, blocks(statement)))
            case ast.Try(handlers=handlers, finalbody=[]) if (
                self._holds is _Holds.FAILURES or self._holds is _Holds.FLAG
            ):
                noting = [handler.body for handler in handlers if self._name in names_in(handler)]
                if any(isinstance(node, ast.Assert) for node in walk(statement)):
                    self._collector.sources.append(statement)
                return all(map(self._only_notes, noting)) and self.reads(statement.body + statement.orelse)
            case ast.Try(handlers=handlers, finalbody=[]) if self._name not in names_in(*handlers):
                if any(isinstance(node, ast.Assert) for node in walk(statement)):
                    self._collector.sources.append(statement)
                return self.reads([s for s in statement.body + statement.orelse if not self._notes(s)])
        return False

    def _check_in(self, statement: ast.stmt) -> PythonCheck | None:
        flow = self._flow
        match statement:
            case ast.If(test=test, body=body, orelse=otherwise) if self._name not in names_in(test) and flow.gives(
                test
            ):
                for noting, other in ((body, otherwise), (otherwise, body)):
                    if (
                        self._only_notes(noting)
                        and all(map(_is_bookkeeping, other))
                        and not any(map(self._notes, other))
                    ):
                        must_hold = (noting is body) == (self._holds is _Holds.PASSES)
                        return PythonCheck(claims_of(test, flow) if must_hold else [claim_against(test, flow)])
            case ast.Expr(value=ast.Call(args=[test])) if called(statement) == f"{self._name}.append":
                if self._holds is _Holds.RESULTS and isinstance(test, ast.Compare):
                    return PythonCheck(claims_of(test, flow))
            case ast.AugAssign(op=ast.BitAnd(), value=ast.Compare() as test) if self._holds is _Holds.FLAG:
                return PythonCheck(claims_of(test, flow))
            case ast.Assign(value=ast.BoolOp(ast.And(), [ast.Name(), test])) if self._holds is _Holds.FLAG:
                return PythonCheck(claims_of(test, flow))
        return None

    def _only_notes(self, block: list[ast.stmt]) -> bool:
        return any(map(self._notes, block)) and all(self._notes(s) or _is_bookkeeping(s) for s in block)

    def _notes(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.AugAssign(target=target, op=ast.Add()) | ast.Assign(targets=[ast.Subscript(value=target)]):
                return dotted(target) == self._name
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=value)):
                return name == self._name and value is (self._holds is _Holds.FAILURES)
        return self._holds is _Holds.FAILURES and called(statement) in (f"{self._name}.append", f"{self._name}.add")


def _is_bookkeeping(statement: ast.stmt) -> bool:
    is_count = isinstance(statement, ast.AugAssign) and literal(statement.value) == 1
    return is_count or is_output(statement) or is_inert(statement) or isinstance(statement, ast.Continue | ast.Break)
