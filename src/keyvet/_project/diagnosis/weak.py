"""Find the tests that can fail, but would pass on almost any wrong result. These are only ever warnings."""

import ast
import re
from collections.abc import Collection

from keyvet._languages.python.syntax import called_name, dotted_name, last_part, literal, names_in, walk
from keyvet._project.checks import (
    BROAD_ERRORS,
    With,
    condition_of,
    conjuncts,
    decorator_name,
    expected_errors,
    expected_message,
    has_checking_name,
    raises_call,
    value_of,
    without_await,
)
from keyvet._project.diagnosis.outline import TestOutline
from keyvet._project.diagnosis.vacuous import DETERMINISM_TEST_NAME
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.running.watching import site_of
from keyvet._project.plan import name_or_attribute

# The name says that not raising is all that the test is for.
_SMOKE_TEST_NAME = re.compile(
    r"smoke|import|(no|not|nt|never|without)_?(an?_)?(raise|raising|error|crash|fail|exception|throw|warn|hang)",
    re.IGNORECASE,
)
# For these, anything but None is the answer "found".
_SEARCHES = ("search", "match", "fullmatch", "find", "find_spec", "first", "select_one", "fetchone", "which")


def weakness(test: TestOutline, object_sites: Collection[str]) -> ProjectFinding | None:
    for check in test.checks:
        if _accepts_any_error(check, test):
            return _warning(check, "any exception passes, even one from a mistake in the test")
    if not test.checks:
        if _may_check_otherwise(test) or _SMOKE_TEST_NAME.search(test.node.name):
            return None
        return _warning(test.node, "it has no assertion, so it fails only if the code raises")
    reasons = []
    for check in test.checks:
        condition = condition_of(check)
        if condition is None:
            return None
        for part in conjuncts(condition):
            reasons.append(_why_weak(part, test) or _why_circular(part, check, test, object_sites))
            if not reasons[-1]:
                return None
    if test.has_failure or test.helper_calls:
        return None
    return _warning(test.checks[0], reasons[-1])


def _warning(statement: ast.stmt, why: str) -> ProjectFinding:
    return ProjectFinding(FindingKind.WEAK, statement.lineno, why=why, is_warning=True)


def _accepts_any_error(check: ast.stmt, test: TestOutline) -> bool:
    raises = raises_call(check)
    if not raises or expected_message(raises) or expected_errors(raises).isdisjoint(BROAD_ERRORS):
        return False
    caught: set[str] = set()
    if isinstance(check, With):
        caught = names_in(*(item.optional_vars for item in check.items))
    elif isinstance(check, ast.Assign):
        caught = names_in(*check.targets)
    is_read = any(isinstance(n, ast.Name) and n.id in caught and isinstance(n.ctx, ast.Load) for n in test.nodes)
    # The error may only be the occasion for what is checked afterwards, such as a rollback.
    return not is_read and check is test.checks[-1]


def _may_check_otherwise(test: TestOutline) -> bool:
    """Whether a test with no assertion may be checked by a helper, a fixture, a decorator or a filter of warnings."""
    if test.has_failure or test.helper_calls:
        return True
    checking = test.file.checking_names
    if any(name in checking or has_checking_name(name) for name in test.parameters):
        return True
    members = test.file.members_of(test.owner)
    if any(name in checking and name in members for name in ("tearDown", "teardown_method")):
        return True
    for mark in test.node.decorator_list:
        if decorator_name(mark) in checking or re.search("compar|check|snapshot|benchmark", decorator_name(mark)):
            return True
    for node in walk(test.node):
        match node:
            case ast.Call(function, [ast.Constant(str(action)), *_]) if action.startswith("error"):
                if name_or_attribute(function) in ("simplefilter", "filterwarnings"):
                    return True
            case ast.keyword("check", ast.Constant(True)) | ast.Attribute(attr="raise_for_status"):
                return True
            case ast.withitem(ast.Name(name)) if name in test.parameters:
                return True
    return False


def _why_weak(condition: ast.expr, test: TestOutline) -> str:
    match condition:
        case ast.Compare(subject, [ast.IsNot() | ast.NotEq()], [ast.Constant(None)]):
            value = value_of(subject, test.values)
            is_search = isinstance(value, ast.Call) and name_or_attribute(value.func) in _SEARCHES
            # That an attribute or an item has been set may be the whole of the behaviour.
            if not is_search and not isinstance(value, ast.Attribute | ast.Subscript):
                return "it checks only that the result is not None"
        case ast.Call(ast.Name("isinstance"), [subject, classes]) | ast.Compare(
            ast.Call(ast.Name("type"), [subject]), [ast.Is() | ast.Eq()], [classes]
        ):
            # Which class an attribute holds, or which error came, may be the whole of the behaviour.
            name = last_part(dotted_name(classes))
            is_state = isinstance(value_of(subject, test.values), ast.Attribute | ast.Subscript)
            if not name.endswith(("Error", "Exception")) and not (is_state and name[:1].isupper()):
                return "it checks only the type of the result"
        case ast.Compare(ast.Call(ast.Name("len" | "abs" as name)), [ast.GtE() | ast.Gt() as operator], [bound]):
            if literal(bound) == -1 or (literal(bound) == 0 and isinstance(operator, ast.GtE)):
                return f"{name} is never negative, so any result passes"
        case ast.Compare(ast.Constant(0), [ast.LtE()], [ast.Call(ast.Name("len" | "abs" as name))]):
            return f"{name} is never negative, so any result passes"
        case ast.BoolOp(ast.Or(), [ast.Compare(left, [ast.Is()], [ast.Constant(None)]), other]):
            if _why_weak(other, test) and names_in(left) <= names_in(other):
                return "it accepts None and almost anything else"
        case ast.BoolOp(ast.Or(), [one, ast.UnaryOp(ast.Not(), other)]) if ast.dump(one) == ast.dump(other):
            return "it accepts both a thing and its opposite"
    return ""


def _why_circular(condition: ast.expr, check: ast.stmt, test: TestOutline, object_sites: Collection[str]) -> str:
    """The reason, if both sides of an equality come from the same call and nothing happens between the two."""
    if not (isinstance(condition, ast.Compare) and isinstance(condition.ops[0], ast.Eq)):
        return ""
    sides = [condition.left, condition.comparators[0]]
    sides = [side.args[0] if _is_approx(side) and isinstance(side, ast.Call) else side for side in sides]
    left, right = (value_of(side, test.values) for side in sides)
    if not (isinstance(left, ast.Call) and isinstance(right, ast.Call)) or ast.dump(left) != ast.dump(right):
        return ""
    name = name_or_attribute(left.func)
    is_of_equality = name[:1].isupper() or name == "hash" or any(site_of(side) in object_sites for side in sides)
    if is_of_equality or DETERMINISM_TEST_NAME.search(test.node.name):
        return ""
    start = min(left.lineno, right.lineno)
    for statement in test.statements:
        is_side = isinstance(statement, ast.Assign) and without_await(statement.value) in (left, right)
        if start < statement.lineno < check.lineno and not is_side:
            return ""
    return "its expected value comes from the same call as its result"


def _is_approx(node: ast.expr) -> bool:
    return last_part(called_name(node)) == "approx" and bool(getattr(node, "args", None))
