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
    NOT_LITERAL,
    argument,
    called,
    dotted,
    is_output,
    last_part,
    literal,
    walk,
)

_EXPECTING = ("raises", "assertRaises", "assertRaisesRegex")


@dataclass
class PythonCheck(Check):
    claims: list[PythonClaim] = field(default_factory=list)
    # The parameter that says, row by row, whether an exception is expected.
    context: str = ""
    # Names that stand for what the statement before worked out, as in `ok = f(3) == 7; assert ok`.
    folded: dict[ast.AST, ast.Assign] = field(default_factory=dict)


def check_in(statement: ast.stmt, flow: Flow, in_helper: bool) -> PythonCheck | None:
    match statement:
        case ast.Assert(test=test):
            return PythonCheck(claims_of(test, flow), why_vacuous=vacuity.why_always_true(test, flow.functions))
        case ast.If(test=test, body=body, orelse=otherwise) if _only_fails(body) != _only_fails(otherwise):
            failing, other = (body, otherwise) if _only_fails(body) else (otherwise, body)
            # In a helper, a plain `raise` may be meant for the program to see.
            is_for_program = in_helper and _raises_other(failing[-1]) and not flow.gives(test)
            if all(map(vacuity.is_harmless, other)) and not is_for_program:
                return PythonCheck([claim_against(test, flow)] if failing is body else claims_of(test, flow))
        case ast.Expr(value=ast.Call(args=[status])) if called(statement) in EXITS and flow.closeness(status):
            return PythonCheck()
        case ast.Try() if statement.handlers:
            return _try_check(statement, flow)
        case ast.With(items=[ast.withitem(context_expr=ast.Call() as context), *_]):
            kinds = argument(context, 0, "expected_exception")
            if kinds and last_part(called(context)) in _EXPECTING:
                return PythonCheck(raises=_class_names(kinds))
        case ast.With(items=[ast.withitem(context_expr=ast.Name(id=name))], body=body) if name in flow.parameters:
            # A table gives either `pytest.raises(...)` or a context that does nothing.
            tests = [inner.test for inner in body if isinstance(inner, ast.Assert)]
            return PythonCheck([claim for test in tests for claim in claims_of(test, flow)], raises=(), context=name)
        case ast.Expr(value=ast.Call(args=[kinds, _, *_])) if last_part(called(statement)) in _EXPECTING:
            return PythonCheck(raises=_class_names(kinds))
    if is_failure(statement) and not _raises_other(statement):
        return PythonCheck()
    if (
        isinstance(statement, ast.Expr)
        and isinstance(statement.value, ast.Call)
        and _is_library_assertion(statement, flow)
    ):
        return PythonCheck(
            method_claims(statement.value, flow), why_vacuous=vacuity.why_method_holds(statement.value, flow.functions)
        )
    return None


def folded_check(before: ast.stmt, statement: ast.stmt, flow: Flow) -> PythonCheck | None:
    """The claims of an assertion whose comparison, or whose gap, the statement before has put in a variable."""
    match before, statement:
        case ast.Assign(targets=[ast.Name(id=name)]) as setting, ast.Assert(test=test):
            pass
        case ast.Assign(targets=[ast.Name(id=name)]) as setting, ast.Expr(value=ast.Call(args=[test, *_])) if (
            called(statement) == "self.assertTrue"
        ):
            pass
        case _:
            return None
    use = test.left if isinstance(test, ast.Compare) else test
    if dotted(use) != name or not flow.is_only_asserted(name):
        return None
    if isinstance(test, ast.Compare):
        claims = [replace(claim, node=test) for claim in claims_of(_with_left(test, setting.value), flow)]
        is_folded = called(setting.value) == "abs" and claims[0].style is ClaimStyle.CLOSE
    else:
        claims = claims_of(setting.value, flow)
        is_folded = any(claim.expected for claim in claims)
    return PythonCheck(claims, folded={use: setting}) if is_folded else None


def _with_left(test: ast.Compare, left: ast.expr) -> ast.Compare:
    return ast.Compare(left, test.ops, test.comparators)


def _only_fails(block: list[ast.stmt]) -> bool:
    words = all(is_output(statement) or isinstance(statement, ast.Assign) for statement in block[:-1])
    return bool(block) and is_failure(block[-1]) and words


def is_failure(statement: ast.stmt) -> bool:
    """A statement whose only purpose is to fail the suite."""
    match statement:
        case ast.Assert(test=test):
            return literal(test) is not NOT_LITERAL and not literal(test)
        case ast.Raise(exc=ast.expr()):
            return True
        case ast.Expr(value=ast.Call(args=arguments)) if called(statement) in EXITS:
            return bool(arguments) and literal(arguments[0]) is not NOT_LITERAL and bool(literal(arguments[0]))
    return called(statement) in ("pytest.fail", "self.fail")


def _raises_other(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) and "AssertionError" not in (called(statement.exc), dotted(statement.exc))


def _is_library_assertion(statement: ast.stmt, flow: Flow) -> bool:
    name = called(statement)
    return (
        isinstance(statement, ast.Expr)
        and last_part(name).startswith("assert")
        and last_part(name) not in flow.functions
    )


def _try_check(statement: ast.Try, flow: Flow) -> PythonCheck | None:
    handled = [inner for handler in statement.handlers for inner in handler.body]
    quiet = [h for h in statement.handlers if not any(map(is_failure, h.body))]
    kinds = tuple(name for handler in quiet for name in _class_names(handler.type))
    if any(map(is_failure, statement.orelse)):
        return PythonCheck(raises=kinds)
    if any(map(is_failure, statement.body)):
        if vacuity.swallows_assertions(statement) and not _raises_other(statement.body[-1]):
            return PythonCheck(raises=kinds, why_vacuous="its handler also catches the assertion that should fail it")
        if _raises_other(statement.body[-1]) and _catches(statement, statement.body[-1]):
            return PythonCheck(raises=kinds, why_vacuous="its handler also catches the error that should fail it")
        return PythonCheck(raises=kinds)
    tried = (*statement.body, *statement.orelse, *statement.finalbody)
    calls_tests = any(called(inner) in flow.asserting for inner in statement.body)
    if calls_tests or any(_holds_assertion(inner, flow) for inner in tried) or not flow.gives(*statement.body):
        return None
    if all(map(vacuity.is_harmless, [*handled, *statement.orelse])):
        jumps = any(isinstance(inner, ast.Continue) for inner in handled)
        is_setup = jumps or any(not isinstance(inner, ast.Expr) for inner in statement.body)
        return None if is_setup else PythonCheck(raises=kinds, why_vacuous="nothing fails if no exception is raised")
    if any(_holds_assertion(inner, flow) or is_failure(inner) for inner in handled):
        return PythonCheck(raises=kinds or None)
    return None


def _catches(statement: ast.Try, failure: ast.stmt) -> bool:
    raised = called(failure.exc) or dotted(failure.exc) if isinstance(failure, ast.Raise) else ""
    return any(
        not {raised, "Exception", "BaseException"}.isdisjoint(_class_names(handler.type))
        and all(map(vacuity.is_harmless, handler.body))
        for handler in statement.handlers
    )


def _holds_assertion(statement: ast.stmt, flow: Flow) -> bool:
    return any(
        isinstance(node, ast.Assert) or (isinstance(node, ast.Expr) and _is_library_assertion(node, flow))
        for node in walk(statement)
    )


def _class_names(kinds: ast.expr | None) -> tuple[str, ...]:
    if kinds is None:
        return ("BaseException",)
    return tuple(last_part(dotted(kind)) for kind in (kinds.elts if isinstance(kinds, ast.Tuple) else [kinds]))
