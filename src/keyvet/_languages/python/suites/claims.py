"""What an assertion claims: which part is the program's result, and which part is the test's expectation."""

import ast
import re
from dataclasses import dataclass, replace

from keyvet._core.plans import Claim, ClaimStyle
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.syntax import called, is_literal, last_part, literal

_SAMENESS = re.compile(r"close|approx|almost|equal|^eq$|^same")


@dataclass(frozen=True)
class PythonClaim(Claim):
    """A claim with the nodes that make it, and those of its two sides."""

    node: ast.expr
    style: ClaimStyle = ClaimStyle.PROPERTY
    actual: ast.expr | None = None
    expected: ast.expr | None = None
    # The node says the opposite of the claim, as in `if f(1) != 2: raise`.
    negated: bool = False
    # The call of the assertion method that makes it. If that is also the node, the method does the comparing.
    method: ast.Call | None = None

    # The actual side is the program's result or a plain view of it, so its value can stand as an expectation.
    shows_result: bool = True

    @property
    def is_blank(self) -> bool:
        return literal(self.expected) is Ellipsis

    @property
    def ignores_order(self) -> bool:
        return last_part(called(self.method)) == "assertCountEqual"

    def within(self, method: ast.Call) -> "PythonClaim":
        return replace(self, method=method)


def claims_of(test: ast.expr, flow: Flow) -> list[PythonClaim]:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return [claim for part in test.values for claim in claims_of(part, flow)]
    return [_claim(test, flow)]


def claim_against(test: ast.expr, flow: Flow) -> PythonClaim:
    """The claim that the test is false."""
    match test:
        case ast.Compare(left=left, ops=[ast.NotEq()], comparators=[right]):
            found = compared(test, ClaimStyle.EQUAL, left, right, flow)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            found = _claim(operand, flow)
        case _:
            found = PythonClaim(test, ClaimStyle.FALSE, test) if _is_result(test, flow) else PythonClaim(test)
    return replace(found, node=test, negated=True)


def compared(node: ast.expr, style: ClaimStyle, left: ast.expr, right: ast.expr, flow: Flow) -> PythonClaim:
    for one, other in ((left, right), (right, left)):
        if last_part(called(other)) == "approx" and isinstance(other, ast.Call) and other.args:
            return compared(node, ClaimStyle.CLOSE, one, other.args[0], flow)
    nearer = flow.closeness(left) - flow.closeness(right) or flow.is_fixed(right) - flow.is_fixed(left)
    if nearer == 0:
        return PythonClaim(node)
    actual, expected = (left, right) if nearer > 0 else (right, left)
    if called(actual) == "type":
        return PythonClaim(node)
    return PythonClaim(node, style, actual, expected, shows_result=flow.shows_result(actual))


def _claim(test: ast.expr, flow: Flow) -> PythonClaim:
    match test:
        case ast.Compare(left=bound, ops=[ast.Gt() | ast.GtE()], comparators=[size]) if is_literal(bound):
            turned = _claim(ast.Compare(size, [ast.Lt()], [bound]), flow)
            return replace(turned, node=test)
        case ast.Compare(
            left=ast.Call(args=[ast.BinOp(op=ast.Sub()) as gap, *_]) as size, ops=[op], comparators=[bound]
        ):
            name = last_part(called(size))
            is_small = name in ("abs", "fabs") and isinstance(op, ast.Lt | ast.LtE)
            if is_small or (name == "round" and isinstance(op, ast.Eq) and literal(bound) == 0):
                return compared(test, ClaimStyle.CLOSE, gap.left, gap.right, flow)
    match test:
        case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]):
            return compared(test, ClaimStyle.EQUAL, left, right, flow)
        case ast.Compare(left=left, ops=[ast.Is()], comparators=[right]) if _names_a_value(left, right, flow):
            return compared(test, ClaimStyle.IDENTICAL, left, right, flow)
        case ast.Call(args=[left, right, *_]) if _is_closeness_test(test, flow):
            return compared(test, ClaimStyle.CLOSE, left, right, flow)
        case ast.UnaryOp(op=ast.Not(), operand=operand) if _is_result(operand, flow):
            return PythonClaim(test, ClaimStyle.FALSE, operand)
    return PythonClaim(test, ClaimStyle.TRUE, test) if _is_result(test, flow) else PythonClaim(test)


def _names_a_value(left: ast.expr, right: ast.expr, flow: Flow) -> bool:
    """Not so for `f(xs) is xs`, which is about identity."""
    is_expectation = isinstance(right, ast.Name) and right.id in flow.variables and flow.closeness(right) < 2
    return is_expectation or is_literal(left) or is_literal(right)


def _is_closeness_test(call: ast.Call, flow: Flow) -> bool:
    name = called(call)
    return name not in flow.program_names and bool(_SAMENESS.search(last_part(name)))


def _is_result(node: ast.expr, flow: Flow) -> bool:
    """Just what the program returned, and not some property of it."""
    if isinstance(node, ast.Call) and called(node) == "bool" and node.args:
        node = node.args[0]
    if isinstance(node, ast.Name):
        return node.id in flow.results
    return flow.is_answer(node)
