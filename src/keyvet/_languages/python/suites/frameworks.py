"""What the assertion methods and marks of pytest, unittest and numpy mean."""

import ast
import re

from keyvet._core.plans import ClaimStyle
from keyvet._languages.python.suites.claims import PythonClaim, claim_against, claims_of, comparison_claim
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.syntax import argument, bound_by, called_name, dotted_name, last_part, literal

# Methods that compare their first two arguments. CLOSE stands for any leniency of the method's own.
_COMPARING = {
    "assertEqual": ClaimStyle.EQUAL,
    "assertEquals": ClaimStyle.EQUAL,
    "assertListEqual": ClaimStyle.EQUAL,
    "assertTupleEqual": ClaimStyle.EQUAL,
    "assertDictEqual": ClaimStyle.EQUAL,
    "assertSetEqual": ClaimStyle.EQUAL,
    "assertSequenceEqual": ClaimStyle.EQUAL,
    "assertMultiLineEqual": ClaimStyle.EQUAL,
    "assertIs": ClaimStyle.IDENTICAL,
    "assertAlmostEqual": ClaimStyle.CLOSE,
    "assertCountEqual": ClaimStyle.CLOSE,
    "assert_allclose": ClaimStyle.CLOSE,
    "assert_almost_equal": ClaimStyle.CLOSE,
    "assert_equal": ClaimStyle.CLOSE,
    "assert_array_equal": ClaimStyle.CLOSE,
    "assert_array_almost_equal": ClaimStyle.CLOSE,
}
_TAKING_ONE = ("assertTrue", "assertFalse", "assertIsNone", "assertIsNotNone")
_EXPECTED_FAILURE_MARKS = ("xfail", "expectedFailure")
PYTEST_FIXTURES = re.compile(
    r"request|pytestconfig|cap(tee)?(sys|fd)(binary)?|caplog|monkeypatch|(tmp_path|tmpdir)(_factory)?|recwarn"
    r"|record_(property|testsuite_property|xml_attribute)|doctest_namespace|subtests"
)
# The names under which pytest finds hooks and plugins, and functions to which it hands the whole module.
_PYTEST_HOOKS = re.compile(r"pytest_\w*|(setup|teardown)_?module", re.IGNORECASE)


def method_claims(call: ast.Call, flow: Flow) -> list[PythonClaim]:
    """What an assertion method, such as `self.assertEqual`, claims."""
    name = last_part(called_name(call))
    given = call.args
    if name in _COMPARING:
        given = [side for side in (argument(call, 0, "first"), argument(call, 1, "second")) if side]
    if not given or any(isinstance(each, ast.Starred) for each in given) or not isinstance(call.func, ast.Attribute):
        return []
    if name == "assertTrue":
        return [claim.made_by(call) for claim in claims_of(given[0], flow)]
    if name == "assertFalse":
        return [claim_against(given[0], flow).made_by(call)]
    if name == "assertIsNone":
        claim = PythonClaim(call, ClaimStyle.IDENTICAL, given[0], shows_result=flow.shows_result(given[0]))
        return [claim.made_by(call)]
    if name in _COMPARING and len(given) >= 2:
        claim = comparison_claim(call, _COMPARING[name], given[0], given[1], flow)
        if claim.actual:
            return [claim.made_by(call)]
    return []


def is_excused(marks: list[ast.expr]) -> bool:
    """Whether one of the decorators or marks lets a test fail. One with a condition may turn out not to."""
    conditional: set[ast.expr] = set()
    for mark in marks:
        if isinstance(mark, ast.Call):
            condition = argument(mark, 0, "condition")
            if condition and literal(condition) is not True:
                conditional |= {mark, mark.func}
    return any(
        last_part(called_name(mark) or dotted_name(mark)) in _EXPECTED_FAILURE_MARKS
        for mark in marks
        if mark not in conditional
    )


def reaches_into_pytest(nodes: list[ast.AST]) -> bool:
    """Whether a suite may be handed one of pytest's own objects, or have pytest evaluate a text, as some marks do."""
    parametrizing = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr == "parametrize"}
    for node in nodes:
        match node:
            case ast.arg(arg=name) if PYTEST_FIXTURES.fullmatch(name):
                return True
            case ast.Attribute(attr="mark" | "traceback") if node not in parametrizing:
                return True
            case ast.ImportFrom(names=aliases) if any(alias.name == "mark" for alias in aliases):
                return True
            case ast.keyword(arg="scope" | None, value=value) if not isinstance(value, ast.Constant):
                return True  # a function that chooses a fixture's scope is given the configuration
        if any(map(_PYTEST_HOOKS.fullmatch, bound_by(node))):
            return True
    return False


def messages_of(statement: ast.stmt) -> list[ast.expr]:
    """What an assertion says when it fails."""
    message = None
    name = last_part(called_name(statement))
    if isinstance(statement, ast.Assert):
        message = statement.msg
    elif isinstance(statement, ast.Expr) and name.startswith("assert"):
        message = argument(statement.value, _position_of_message(name), "msg")
    return [message] if message else []


def _position_of_message(method: str) -> int | None:
    """Which argument of an assertion method is its message. None if only a keyword is recognised."""
    if method in _TAKING_ONE:
        return 1
    if method in _COMPARING and "Almost" not in method and "_" not in method:
        return 2
    return None
