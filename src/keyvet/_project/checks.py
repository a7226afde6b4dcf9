"""Read the checks of a test from its text, in the same terms for pytest and for unittest.

The plan's cases are for explaining a failure, and treat a `try` or a `with` as one case. This sees every statement.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.suites.checks import is_failure
from keyvet._languages.python.suites.vacuity import is_harmless
from keyvet._languages.python.syntax import argument, blocks, called_name, dotted_name, is_literal, last_part, walk
from keyvet._project.plan import name_or_attribute

With = ast.With | ast.AsyncWith
Loop = ast.For | ast.AsyncFor | ast.While
BROAD_ERRORS = frozenset({"Exception", "BaseException"})
SKIP_CALLS = frozenset({"pytest.skip", "pytest.xfail", "pytest.importorskip", "self.skipTest", "skip", "importorskip"})
SET_UP_NAMES = frozenset(
    {"setUp", "asyncSetUp", "setUpClass", "setUpTestData", "setUpModule"}
    | {"setup", "setup_method", "setup_class", "setup_function", "setup_module"}
)

_RAISES = ("raises", "assertRaises", "assertRaisesRegex", "assertRaisesRegexp", "assertRaisesMessage")
_CHECKING_CALLS = (*_RAISES, "warns", "deprecated_call", "RaisesGroup")
_OPERATORS: dict[str, ast.cmpop] = {
    **{f"assert{kind}Equal": ast.Eq() for kind in ("", "List", "Tuple", "Dict", "Set", "Sequence", "MultiLine")},
    "assertEquals": ast.Eq(),
    "assertNotEqual": ast.NotEq(),
    "assertIs": ast.Is(),
    "assertIsNot": ast.IsNot(),
    "assertIn": ast.In(),
    "assertNotIn": ast.NotIn(),
    "assertGreater": ast.Gt(),
    "assertGreaterEqual": ast.GtE(),
    "assertLess": ast.Lt(),
    "assertLessEqual": ast.LtE(),
}
_CHECKING_NAME = re.compile(r"(^|_)(assert|(check|verify|expect|ensure|validate|compare|should|must)(s?$|s?_|[A-Z]))")


def statements_in(holder: ast.AST, nested: bool = True) -> Iterator[ast.stmt]:
    """The statements inside a node, in order. Without `nested`, not those of the functions and classes in it."""
    for block in blocks(holder):
        for statement in block:
            yield statement
            is_compound = hasattr(statement, "body") or isinstance(statement, ast.Match)
            if is_compound and (nested or not isinstance(statement, Definition)):
                yield from statements_in(statement, nested)


def calls_made_by(statement: ast.stmt) -> list[ast.Call]:
    """The call that a statement consists of or assigns, or the calls that a `with` enters."""
    values: list[ast.expr] = []
    if isinstance(statement, With):
        values = [item.context_expr for item in statement.items]
    elif isinstance(statement, ast.Expr | ast.Assign):
        values = [statement.value]
    return [value for value in map(without_await, values) if isinstance(value, ast.Call)]


def without_await(value: ast.expr) -> ast.expr:
    if isinstance(value, ast.Await):
        return value.value
    return value


def is_check(statement: ast.stmt) -> bool:
    """Whether a statement asserts something, or expects an exception or a warning."""
    if isinstance(statement, ast.Assert):
        return not is_failure(statement)
    names = (name_or_attribute(call.func) for call in calls_made_by(statement))
    is_checking = any(name.lstrip("_").startswith("assert") or name in _CHECKING_CALLS for name in names)
    return is_checking and not always_fails(statement)


def always_fails(statement: ast.stmt) -> bool:
    """Whether a statement is meant never to be reached, as `pytest.fail()` and `self.assertTrue(False)` are."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr="assertTrue"), [ast.Constant(False), *_])):
            return True
        case ast.Expr(ast.Call(ast.Attribute(attr="assertFalse"), [ast.Constant(True), *_])):
            return True
        case ast.Assert(ast.Compare(ast.Constant(left), [ast.Eq() | ast.Is()], [ast.Constant(right)])):
            return left != right
        case ast.Assert(ast.UnaryOp(ast.Not(), ast.Constant(value))):
            return bool(value)
    return is_failure(statement) or called_name(statement) == "fail"


def has_checking_name(name: str) -> bool:
    """Whether a function's name says that it checks something, as `check_total` does and `checkout` does not."""
    return bool(_CHECKING_NAME.search(name))


def condition_of(statement: ast.stmt) -> ast.expr | None:
    """What an assertion demands, as `assert` would have it. None for a statement that has no such form."""
    match statement:
        case ast.Assert(test):
            return test
        case ast.Expr(ast.Call(ast.Attribute(attr=method), [first, *others])):
            if method in _OPERATORS and others:
                return ast.Compare(first, [_OPERATORS[method]], others[:1])
            if method == "assertIsInstance" and others:
                return ast.Call(ast.Name("isinstance", ast.Load()), [first, others[0]], [])
            if method in ("assertIsNone", "assertIsNotNone"):
                return ast.Compare(first, [_OPERATORS[method.removesuffix("None")]], [ast.Constant(None)])
            if method == "assertTrue":
                return first
            if method == "assertFalse":
                return ast.UnaryOp(ast.Not(), first)
    return None


def conjuncts(condition: ast.expr) -> list[ast.expr]:
    """The parts of an `and`, or the condition itself."""
    if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
        return [part for value in condition.values for part in conjuncts(value)]
    return [condition]


def raises_call(statement: ast.stmt) -> ast.Call | None:
    """The `pytest.raises` or `assertRaises` of a statement."""
    return next((call for call in calls_made_by(statement) if name_or_attribute(call.func) in _RAISES), None)


def error_names(classes: ast.expr | None) -> set[str]:
    """The exception classes that an `except` or a `raises` names. A bare `except` has None."""
    if classes is None:
        return {"BaseException"}
    if isinstance(classes, ast.Tuple):
        return set(map(name_or_attribute, classes.elts))
    return {name_or_attribute(classes)}


def expected_errors(raises: ast.Call) -> set[str]:
    classes = argument(raises, 0, "expected_exception")
    if classes is None:
        return set()
    return error_names(classes)


def expected_message(raises: ast.Call) -> ast.expr | None:
    """The pattern that the exception's message must match."""
    if name_or_attribute(raises.func) in ("raises", "assertRaises"):
        return argument(raises, None, "match") or argument(raises, None, "check")
    return argument(raises, 1, "expected_regex") or argument(raises, None, "expected_message")


def is_skip(statement: ast.stmt) -> bool:
    """Whether a statement may skip its test."""
    if isinstance(statement, ast.Raise):
        return last_part(called_name(statement.exc) or dotted_name(statement.exc)) == "SkipTest"
    return any(called_name(call) in SKIP_CALLS for call in calls_made_by(statement))


def swallowed_checks(function: Function) -> Iterator[ast.stmt]:
    """The checks of a function whose failure is caught and forgotten."""
    for holder in statements_in(function, nested=False):
        if not isinstance(holder, ast.Try | With):
            continue
        forgotten = _errors_forgotten_by(holder)
        if not forgotten:
            continue
        tried = list(statements_in(ast.Module(holder.body, []), nested=False))
        if _notes_success(tried, function):
            continue
        for statement in tried:
            is_assertion = is_check(statement) or (always_fails(statement) and not isinstance(statement, ast.Raise))
            if is_assertion and not forgotten.isdisjoint(_classes_that_catch(statement)):
                yield statement


def _errors_forgotten_by(holder: ast.Try | With) -> set[str]:
    """The exception classes that a block catches and does nothing about."""
    if not isinstance(holder, ast.Try):
        calls = [call for call in calls_made_by(holder) if name_or_attribute(call.func) == "suppress"]
        return {name for call in calls for classes in call.args for name in error_names(classes)}
    forgotten: set[str] = set()
    if any(is_check(statement) or always_fails(statement) for statement in holder.orelse):
        return forgotten
    for handler in holder.handlers:
        names = error_names(handler.type)
        if all(is_harmless(each) or is_skip(each) or isinstance(each, ast.Return) for each in handler.body):
            forgotten |= names
        elif names & {"AssertionError", *BROAD_ERRORS}:
            break
    return forgotten


def _notes_success(tried: list[ast.stmt], function: Function) -> bool:
    """Whether passing the checks has an effect that a later check may see, as in a loop that tries again."""
    first = next((at for at, statement in enumerate(tried) if is_check(statement)), len(tried))
    has_effect = any(
        isinstance(statement, ast.Break | ast.Return | ast.AugAssign)
        or (isinstance(statement, ast.Assign) and is_literal(statement.value))
        or last_part(called_name(statement)) in ("append", "add")
        for statement in tried[first:]
    )
    later = (statement for statement in statements_in(function) if statement.lineno > tried[-1].lineno)
    return has_effect and any(is_check(statement) or always_fails(statement) for statement in later)


def _classes_that_catch(check: ast.stmt) -> set[str]:
    # What pytest itself raises to fail a test is not an `Exception`.
    if any(called_name(call).startswith("pytest.") or called_name(call) == "raises" for call in calls_made_by(check)):
        return {"BaseException"}
    return {"AssertionError", *BROAD_ERRORS}


def is_generator(function: Function) -> bool:
    nodes = walk(function)
    inner = {each for node in nodes[1:] if isinstance(node, Function | ast.Lambda) for each in walk(node)}
    return any(isinstance(node, ast.Yield | ast.YieldFrom) and node not in inner for node in nodes)


def is_deferred(function: Function) -> bool:
    """Whether calling a function only makes a coroutine or a generator, and runs none of its body."""
    return isinstance(function, ast.AsyncFunctionDef) or is_generator(function)


def decorator_name(decorator: ast.expr) -> str:
    return called_name(decorator) or dotted_name(decorator)


def fixture_mark(node: ast.AST) -> ast.expr | None:
    """The decorator that makes a function a fixture."""
    marks: list[ast.expr] = getattr(node, "decorator_list", [])
    return next((mark for mark in marks if decorator_name(mark).endswith("fixture")), None)


def is_set_up(node: ast.AST) -> bool:
    """Whether it is a function that runs before the tests beside it without being asked for."""
    if not isinstance(node, Function):
        return False
    mark = fixture_mark(node)
    if mark:
        return bool(getattr(argument(mark, None, "autouse"), "value", False))
    return node.name in SET_UP_NAMES


def parameters_of(function: Function) -> list[str]:
    parameters = (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)
    return [parameter.arg for parameter in parameters if parameter.arg not in ("self", "cls")]


def assigned_values(statements: Iterable[ast.stmt]) -> dict[str, list[ast.expr]]:
    """What the statements give each variable, or what they take its value out of."""
    values: dict[str, list[ast.expr]] = {}
    for statement in statements:
        pairs: list[tuple[ast.expr, ast.expr]] = []
        if isinstance(statement, ast.Assign):
            pairs = [(target, statement.value) for target in statement.targets]
        elif isinstance(statement, ast.AnnAssign | ast.AugAssign) and statement.value:
            pairs = [(statement.target, statement.value)]
        elif isinstance(statement, ast.For | ast.AsyncFor):
            pairs = [(statement.target, statement.iter)]
        elif isinstance(statement, With):
            pairs = [(item.optional_vars, item.context_expr) for item in statement.items if item.optional_vars]
        for target, value in pairs:
            for node in walk(target):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    values.setdefault(node.id, []).append(without_await(value))
    return values


def value_of(node: ast.expr, values: dict[str, list[ast.expr]]) -> ast.expr:
    """The value of a variable that is assigned only once. Any other expression gives itself, without `await`."""
    if isinstance(node, ast.Name) and len(values.get(node.id, ())) == 1:
        return values[node.id][0]
    return without_await(node)
