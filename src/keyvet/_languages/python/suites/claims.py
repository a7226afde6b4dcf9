"""What an assertion claims: which part is the program's result, and which part is the test's expectation."""

import ast
import re
from dataclasses import dataclass, replace

from keyvet._core.plans import Claim, ClaimStyle
from keyvet._languages.python.suites.flow import Flow, Influence
from keyvet._languages.python.syntax import called_name, is_literal, last_part, literal

_COMPARING_FUNCTION = re.compile(r"close|approx|almost|equal|^eq$|^same")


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
        return last_part(called_name(self.method)) == "assertCountEqual"

    def made_by(self, method: ast.Call) -> "PythonClaim":
        return replace(self, method=method)


def claims_of(test: ast.expr, flow: Flow) -> list[PythonClaim]:
    """The claims that asserting a test makes: one, or one for each part of an `and`."""
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return [claim for part in test.values for claim in claims_of(part, flow)]
    return [_claim_of(test, flow)]


def claim_against(test: ast.expr, flow: Flow) -> PythonClaim:
    """The claim that the test is false."""
    match test:
        case ast.Compare(left=left, ops=[ast.NotEq()], comparators=[right]):
            claim = comparison_claim(test, ClaimStyle.EQUAL, left, right, flow)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            claim = _claim_of(operand, flow)
        case _ if _is_result(test, flow):
            claim = PythonClaim(test, ClaimStyle.FALSE, test)
        case _:
            claim = PythonClaim(test)
    return replace(claim, node=test, negated=True)


def comparison_claim(node: ast.expr, style: ClaimStyle, left: ast.expr, right: ast.expr, flow: Flow) -> PythonClaim:
    """The claim that two sides agree. The side that the program influences more is the actual one."""
    for one, other in ((left, right), (right, left)):
        if last_part(called_name(other)) == "approx" and isinstance(other, ast.Call) and other.args:
            return comparison_claim(node, ClaimStyle.CLOSE, one, other.args[0], flow)
    lead_of_left = flow.influence_on(left) - flow.influence_on(right)
    if lead_of_left == 0:
        lead_of_left = flow.is_fixed(right) - flow.is_fixed(left)
    if lead_of_left > 0:
        actual, expected = left, right
    elif lead_of_left < 0:
        actual, expected = right, left
    else:
        return PythonClaim(node)
    if called_name(actual) == "type":
        return PythonClaim(node)
    return PythonClaim(node, style, actual, expected, shows_result=flow.shows_result(actual))


def _claim_of(test: ast.expr, flow: Flow) -> PythonClaim:
    match test:
        case ast.Compare(left=bound, ops=[ast.Gt() | ast.GtE()], comparators=[size]) if is_literal(bound):
            turned = _claim_of(ast.Compare(size, [ast.Lt()], [bound]), flow)
            return replace(turned, node=test)
        case ast.Compare(left=ast.Call(args=[ast.BinOp(op=ast.Sub()) as gap, *_]), ops=[_]) if _bounds_a_gap(test):
            return comparison_claim(test, ClaimStyle.CLOSE, gap.left, gap.right, flow)
        case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]):
            return comparison_claim(test, ClaimStyle.EQUAL, left, right, flow)
        case ast.Compare(left=left, ops=[ast.Is()], comparators=[right]) if _names_a_value(left, right, flow):
            return comparison_claim(test, ClaimStyle.IDENTICAL, left, right, flow)
        case ast.Call(args=[left, right, *_]) if _is_closeness_test(test, flow):
            return comparison_claim(test, ClaimStyle.CLOSE, left, right, flow)
        case ast.UnaryOp(op=ast.Not(), operand=operand) if _is_result(operand, flow):
            return PythonClaim(test, ClaimStyle.FALSE, operand)
    if _is_result(test, flow):
        return PythonClaim(test, ClaimStyle.TRUE, test)
    return PythonClaim(test)


def _bounds_a_gap(test: ast.Compare) -> bool:
    """Whether a test of a difference is like `abs(a - b) < 1e-6` or `round(a - b, 6) == 0`."""
    function = last_part(called_name(test.left))
    if function in ("abs", "fabs"):
        return isinstance(test.ops[0], ast.Lt | ast.LtE)
    return function == "round" and isinstance(test.ops[0], ast.Eq) and literal(test.comparators[0]) == 0


def _names_a_value(left: ast.expr, right: ast.expr, flow: Flow) -> bool:
    """Whether `left is right` gives an expected value. `f(xs) is xs` does not: it is about identity."""
    is_variable = isinstance(right, ast.Name) and right.id in flow.variables
    return (is_variable and flow.influence_on(right) < Influence.PASSED) or is_literal(left) or is_literal(right)


def _is_closeness_test(call: ast.Call, flow: Flow) -> bool:
    name = called_name(call)
    return name not in flow.program_names and bool(_COMPARING_FUNCTION.search(last_part(name)))


def _is_result(node: ast.expr, flow: Flow) -> bool:
    """Whether this is just what the program returned, and not some property of it."""
    if isinstance(node, ast.Call) and called_name(node) == "bool" and node.args:
        node = node.args[0]
    if isinstance(node, ast.Name):
        return node.id in flow.results
    return flow.is_program_result(node)
