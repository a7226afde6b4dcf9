"""Recognise the statements that are cases: assertions, guards that raise, and expected exceptions."""

import ast
from dataclasses import dataclass, field

from keyvet._cases import vacuity
from keyvet._cases.claims import Claim, claim_against, claims_of
from keyvet._cases.flow import Flow
from keyvet._cases.syntax import NOT_LITERAL, called, dotted, is_output, last_part, literal, walk

_EXPECTING = ("raises", "assertRaises", "assertRaisesRegex")


@dataclass
class Check:
    claims: list[Claim] = field(default_factory=list)
    # For an expected exception: the classes that it names.
    raises: tuple[str, ...] | None = None
    why_vacuous: str = ""


def check_in(statement: ast.stmt, flow: Flow, in_helper: bool) -> Check | None:
    match statement:
        case ast.Assert(test=test):
            return Check(claims_of(test, flow), why_vacuous=vacuity.why_always_true(test, flow.functions))
        case ast.If(test=test, body=[*before, last], orelse=otherwise) if all(map(is_output, before + otherwise)):
            # In a helper, a plain `raise` may be meant for the program to see.
            if is_failure(last) and not (in_helper and _raises_other(last) and not flow.gives(test)):
                return Check([claim_against(test, flow)])
        case ast.Try() if statement.handlers:
            return _try_check(statement, flow)
        case ast.With(items=[ast.withitem(context_expr=ast.Call(args=[kinds, *_]) as context), *_]):
            if last_part(called(context)) in _EXPECTING:
                return Check(raises=_class_names(kinds))
        case ast.Expr(value=ast.Call(args=[kinds, _, *_])) if last_part(called(statement)) in _EXPECTING:
            return Check(raises=_class_names(kinds))
    if is_failure(statement) and not _raises_other(statement):
        return Check()
    return Check() if _is_library_assertion(statement, flow) else None


def is_failure(statement: ast.stmt) -> bool:
    """A statement whose only purpose is to fail the suite."""
    match statement:
        case ast.Assert(test=test):
            return literal(test) is not NOT_LITERAL and not literal(test)
        case ast.Raise(exc=ast.expr()):
            return True
        case ast.Expr(value=ast.Call(args=arguments)) if called(statement) in ("exit", "quit", "sys.exit"):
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


def _try_check(statement: ast.Try, flow: Flow) -> Check | None:
    handled = [inner for handler in statement.handlers for inner in handler.body]
    quiet = [h for h in statement.handlers if not any(map(is_failure, h.body))]
    kinds = tuple(name for handler in quiet for name in _class_names(handler.type))
    if any(map(is_failure, statement.orelse)):
        return Check(raises=kinds)
    if any(map(is_failure, statement.body)):
        if vacuity.swallows_assertions(statement) and not _raises_other(statement.body[-1]):
            return Check(raises=kinds, why_vacuous="its handler also catches the assertion that should fail it")
        if _raises_other(statement.body[-1]) and _catches(statement, statement.body[-1]):
            return Check(raises=kinds, why_vacuous="its handler also catches the error that should fail it")
        return Check(raises=kinds)
    tried = (*statement.body, *statement.orelse, *statement.finalbody)
    if any(_holds_assertion(inner, flow) for inner in tried) or not flow.gives(*statement.body):
        return None
    if all(map(vacuity.is_harmless, [*handled, *statement.orelse])):
        is_setup = any(not isinstance(inner, ast.Expr) for inner in statement.body)
        return None if is_setup else Check(raises=kinds, why_vacuous="nothing fails if no exception is raised")
    if any(_holds_assertion(inner, flow) or is_failure(inner) for inner in handled):
        return Check(raises=kinds or None)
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
