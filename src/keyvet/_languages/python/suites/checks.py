"""Recognise the statements that are cases: assertions, guards that raise, and expected exceptions."""

import ast
from dataclasses import dataclass, field, replace

from keyvet._core.plans import Check, ClaimStyle
from keyvet._languages.python.suites import vacuity
from keyvet._languages.python.suites.claims import PythonClaim, claim_against, claims_of
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.suites.frameworks import method_claims
from keyvet._languages.python.syntax import (
    EXITS,
    argument,
    called_name,
    dotted_name,
    is_literal,
    is_output,
    last_part,
    literal,
    walk,
)

_EXPECTS_EXCEPTION = ("raises", "assertRaises", "assertRaisesRegex")


@dataclass
class PythonCheck(Check):
    """What one statement of a Python suite demands."""

    claims: list[PythonClaim] = field(default_factory=list)
    # The parameter that says, row by row, whether an exception is expected.
    context: str = ""
    # Names that stand for what the statement before worked out, as in `ok = f(3) == 7; assert ok`.
    folded: dict[ast.AST, ast.Assign] = field(default_factory=dict)


def check_in(statement: ast.stmt, flow: Flow, in_helper: bool) -> PythonCheck | None:
    """What a statement demands, or None if it is not a case."""
    match statement:
        case ast.Assert(test=test):
            return PythonCheck(claims_of(test, flow), why_vacuous=vacuity.why_always_true(test, flow.functions))
        case ast.If():
            return _check_in_if(statement, flow, in_helper)
        case ast.Expr(value=ast.Call(args=[status])) if called_name(statement) in EXITS and flow.influence_on(status):
            return PythonCheck()
        case ast.Try() if statement.handlers:
            return _check_in_try(statement, flow)
        case ast.With(items=[ast.withitem(context_expr=ast.Call() as context), *_]):
            classes = argument(context, 0, "expected_exception")
            if classes and last_part(called_name(context)) in _EXPECTS_EXCEPTION:
                return PythonCheck(raises=_class_names(classes))
        case ast.With(items=[ast.withitem(context_expr=ast.Name(id=name))], body=body) if name in flow.parameters:
            # A table gives either `pytest.raises(...)` or a context that does nothing.
            tests = [inner.test for inner in body if isinstance(inner, ast.Assert)]
            return PythonCheck([claim for test in tests for claim in claims_of(test, flow)], raises=(), context=name)
        case ast.Expr(value=ast.Call(args=[classes, _, *_])) if last_part(called_name(statement)) in _EXPECTS_EXCEPTION:
            return PythonCheck(raises=_class_names(classes))
        case _ if is_failure(statement) and not _raises_other_error(statement):
            return PythonCheck()
        case ast.Expr(value=ast.Call() as call) if _is_library_assertion(statement, flow):
            return PythonCheck(method_claims(call, flow), why_vacuous=vacuity.why_method_holds(call, flow.functions))
    return None


def _check_in_if(statement: ast.If, flow: Flow, in_helper: bool) -> PythonCheck | None:
    """The check of an `if` that fails the suite in one branch, and does no harm in the other."""
    fails_if_true = _only_fails(statement.body)
    if fails_if_true == _only_fails(statement.orelse):
        return None
    failing, passing = statement.body, statement.orelse
    if not fails_if_true:
        failing, passing = passing, failing
    # In a helper, a plain `raise` may be meant for the program to see.
    is_for_program = in_helper and _raises_other_error(failing[-1]) and not flow.is_derived(statement.test)
    if is_for_program or not all(map(vacuity.is_harmless, passing)):
        return None
    if fails_if_true:
        return PythonCheck([claim_against(statement.test, flow)])
    return PythonCheck(claims_of(statement.test, flow))


def folded_check(before: ast.stmt, statement: ast.stmt, flow: Flow) -> PythonCheck | None:
    """The check of an assertion whose comparison, or whose gap, the statement before has put in a variable."""
    if not (isinstance(before, ast.Assign) and len(before.targets) == 1 and isinstance(before.targets[0], ast.Name)):
        return None
    match statement:
        case ast.Assert():
            test = statement.test
        case ast.Expr(value=ast.Call(args=[first, *_])) if called_name(statement) == "self.assertTrue":
            test = first
        case _:
            return None
    name = before.targets[0].id
    use = test.left if isinstance(test, ast.Compare) else test
    if dotted_name(use) != name or not flow.is_only_asserted(name):
        return None
    if isinstance(test, ast.Compare):
        whole_test = ast.Compare(before.value, test.ops, test.comparators)
        claims = [replace(claim, node=test) for claim in claims_of(whole_test, flow)]
        is_folded = called_name(before.value) == "abs" and claims[0].style is ClaimStyle.CLOSE
    else:
        claims = claims_of(before.value, flow)
        is_folded = any(claim.expected for claim in claims)
    if not is_folded:
        return None
    return PythonCheck(claims, folded={use: before})


def _only_fails(block: list[ast.stmt]) -> bool:
    """Whether a block fails the suite, and does no more before that than make and print a message."""
    if not block or not is_failure(block[-1]):
        return False
    return all(is_output(statement) or isinstance(statement, ast.Assign) for statement in block[:-1])


def is_failure(statement: ast.stmt) -> bool:
    """Whether a statement's only purpose is to fail the suite."""
    match statement:
        case ast.Assert(test=test):
            return is_literal(test) and not literal(test)
        case ast.Raise(exc=ast.expr()):
            return True
        case ast.Expr(value=ast.Call(args=[status, *_])) if called_name(statement) in EXITS:
            return is_literal(status) and bool(literal(status))
    return called_name(statement) in ("pytest.fail", "self.fail")


def _raises_other_error(statement: ast.stmt) -> bool:
    """Whether it raises something other than an `AssertionError`."""
    return isinstance(statement, ast.Raise) and "AssertionError" not in (
        called_name(statement.exc),
        dotted_name(statement.exc),
    )


def _is_library_assertion(statement: ast.stmt, flow: Flow) -> bool:
    name = last_part(called_name(statement))
    return name.startswith("assert") and name not in flow.functions


def _check_in_try(statement: ast.Try, flow: Flow) -> PythonCheck | None:
    """The check of a `try` that expects an exception, or that only fails the suite if there is one."""
    accepting = [handler for handler in statement.handlers if not any(map(is_failure, handler.body))]
    accepted = tuple(name for handler in accepting for name in _class_names(handler.type))
    if any(map(is_failure, statement.orelse)):
        return PythonCheck(raises=accepted)
    if any(map(is_failure, statement.body)):
        return PythonCheck(raises=accepted, why_vacuous=_why_failure_is_caught(statement))

    outside_handlers = (*statement.body, *statement.orelse, *statement.finalbody)
    calls_tests = any(called_name(inner) in flow.asserting for inner in statement.body)
    holds_cases = calls_tests or any(_holds_assertion(inner, flow) for inner in outside_handlers)
    if holds_cases or not flow.is_derived(*statement.body):
        return None
    in_handlers = [inner for handler in statement.handlers for inner in handler.body]
    if all(map(vacuity.is_harmless, [*in_handlers, *statement.orelse])):
        jumps = any(isinstance(inner, ast.Continue) for inner in in_handlers)
        is_setup = jumps or any(not isinstance(inner, ast.Expr) for inner in statement.body)
        if is_setup:
            return None
        return PythonCheck(raises=accepted, why_vacuous="nothing fails if no exception is raised")
    if any(_holds_assertion(inner, flow) or is_failure(inner) for inner in in_handlers):
        return PythonCheck(raises=accepted or None)
    return None


def _why_failure_is_caught(statement: ast.Try) -> str:
    """Why the failure that ends a `try` block cannot fail the suite, or nothing if it can."""
    last = statement.body[-1]
    if isinstance(last, ast.Raise) and _raises_other_error(last):
        catching = {called_name(last.exc) or dotted_name(last.exc), "Exception", "BaseException"}
        for handler in statement.handlers:
            if not catching.isdisjoint(_class_names(handler.type)) and all(map(vacuity.is_harmless, handler.body)):
                return "its handler also catches the error that should fail it"
    elif vacuity.swallows_assertions(statement):
        return "its handler also catches the assertion that should fail it"
    return ""


def _holds_assertion(statement: ast.stmt, flow: Flow) -> bool:
    return any(
        isinstance(node, ast.Assert) or (isinstance(node, ast.Expr) and _is_library_assertion(node, flow))
        for node in walk(statement)
    )


def _class_names(classes: ast.expr | None) -> tuple[str, ...]:
    """The names of the exception classes that an `except` or a `raises` gives."""
    if classes is None:
        return ("BaseException",)
    if isinstance(classes, ast.Tuple):
        return tuple(last_part(dotted_name(each)) for each in classes.elts)
    return (last_part(dotted_name(classes)),)
