"""What a suite's text shows of pytest and unittest: which runs it, and what their assertions and marks mean."""

import ast

from keyvet._core.plans import ClaimStyle
from keyvet._languages.python.suites.claims import PythonClaim, claim_against, claims_of, compared
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.syntax import argument, called, dotted, last_part, literal

# Methods that compare their first two arguments. CLOSE stands for any leniency of the method's own.
_COMPARING = {
    **{
        f"assert{kind}Equal": ClaimStyle.EQUAL for kind in ("", "List", "Tuple", "Dict", "Set", "Sequence", "MultiLine")
    },
    "assertEquals": ClaimStyle.EQUAL,
    "assertIs": ClaimStyle.IDENTICAL,
    **dict.fromkeys(
        ("assertAlmostEqual", "assertCountEqual", "assert_allclose", "assert_almost_equal"), ClaimStyle.CLOSE
    ),
    **dict.fromkeys(("assert_equal", "assert_array_equal", "assert_array_almost_equal"), ClaimStyle.CLOSE),
}
_TAKING_ONE = ("assertTrue", "assertFalse", "assertIsNone", "assertIsNotNone")
_EXCUSES = ("xfail", "expectedFailure")


def method_claims(call: ast.Call, flow: Flow) -> list[PythonClaim]:
    """What an assertion method, such as `self.assertEqual`, claims."""
    name, given = last_part(called(call)), call.args
    if name in _COMPARING:
        given = [side for side in (argument(call, 0, "first"), argument(call, 1, "second")) if side]
    if any(isinstance(argument, ast.Starred) for argument in given) or not isinstance(call.func, ast.Attribute):
        return []
    if name == "assertTrue" and given:
        return [claim.within(call) for claim in claims_of(given[0], flow)]
    if name == "assertFalse" and given:
        return [claim_against(given[0], flow).within(call)]
    if name == "assertIsNone" and given:
        return [
            PythonClaim(call, ClaimStyle.IDENTICAL, given[0], shows_result=flow.shows_result(given[0])).within(call)
        ]
    if name in _COMPARING and len(given) >= 2:
        claim = compared(call, _COMPARING[name], given[0], given[1], flow)
        return [claim.within(call)] if claim.actual else []
    return []


def is_excused(marks: list[ast.expr]) -> bool:
    """Whether one of the decorators or marks lets a test fail. One with a condition may turn out not to."""
    conditional = {
        node
        for mark in marks
        if isinstance(mark, ast.Call)
        and (condition := argument(mark, 0, "condition"))
        and literal(condition) is not True
        for node in (mark, mark.func)
    }
    return any(last_part(called(mark) or dotted(mark)) in _EXCUSES for mark in marks if mark not in conditional)


def messages_of(statement: ast.stmt) -> list[ast.expr]:
    """What an assertion says when it fails."""
    if isinstance(statement, ast.Assert):
        return [statement.msg] if statement.msg else []
    name = last_part(called(statement))
    if not (isinstance(statement, ast.Expr) and name.startswith("assert")):
        return []
    is_pair = name in _COMPARING and "Almost" not in name and "_" not in name
    message = argument(statement.value, 1 if name in _TAKING_ONE else 2 if is_pair else None, "msg")
    return [message] if message else []
