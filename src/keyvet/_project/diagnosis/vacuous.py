"""Find the checks in a project's test that cannot fail.

There are three sorts: an assertion that is always true, a statement that only looks like a check, and an assertion
whose failure is caught. A project's own objects may compare in any way, so this reports less than other audits.
"""

import ast
import re
from collections.abc import Collection, Iterator

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import blocks, called_name, dotted_name, is_inert, is_literal, names_in
from keyvet._project.assertions import operands_of
from keyvet._project.checks import always_fails, condition_of, swallowed_checks
from keyvet._project.diagnosis.outline import TestOutline
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.running.watching import site_of

DETERMINISM_TEST_NAME = re.compile(
    "determin|stable|consisten|same|repeat|twice|pure|cache|memo|equal|idempot|reproduc|seed", re.IGNORECASE
)
_OWN_RESULT = "its expected value is the program's own result"
_SELF_COMPARISON_REASONS = ("it compares a thing with itself", _OWN_RESULT)
# A library may be tested for just these: that a name is exported, or that a length is an integer.
_HARMLESS_REASONS = ("is never called", "is never negative", "both a thing and its opposite", "expected to fail")
# `swallowed_checks` decides these, since it knows of retries and of what `pytest.fail` raises.
_SWALLOWING_REASONS = ("the block round it catches", "its handler also catches the assertion")
_MOCK_ASSERTIONS = ("assert_called", "assert_not_", "assert_any_", "assert_has_", "assert_awaited")
# A mock makes up any attribute, so each of these is true and checks nothing.
_MISSPELT_MOCK_ASSERTIONS = re.compile(r"(called|awaited)_(once|with|once_with)|not_called|any_call|has_calls")


def needs_watching(plan: PythonPlan) -> bool:
    """Whether a watched run is needed to tell if a comparison of a thing with itself is of plain values."""
    return any(case.check and case.check.why_vacuous in _SELF_COMPARISON_REASONS for case in plan.cases)


def vacuous_checks(test: TestOutline, cases: list[PythonStep], object_sites: Collection[str]) -> list[ProjectFinding]:
    """The statements of one test that cannot fail. `cases` are those of the plan that are in it."""
    reasons = {case: _why_vacuous(case, object_sites) for case in cases}
    found = dict(_false_checks_in(test.node))
    found.update(_misspelt_mock_checks(test))
    found.update(dict.fromkeys(swallowed_checks(test.node), "the block round it catches its failure and carries on"))
    if not found and not any(reasons.values()):
        return []

    has_real_check = bool(test.helper_calls) or any(not reasons[case] and case.node not in found for case in cases)
    may_test_determinism = has_real_check or DETERMINISM_TEST_NAME.search(test.node.name)
    warnings = set()
    for case, why in reasons.items():
        # Beside real checks, a `try` that lets anything pass is only tidying up.
        is_tidying = has_real_check and isinstance(case.node, ast.Try)
        if not why or why == _OWN_RESULT or is_tidying or (may_test_determinism and _calls_twice(case)):
            continue
        found.setdefault(case.node, why)
        # Beside real checks, `assert True` is only clutter, and `x == x` may be a test of equality.
        if has_real_check and (why in _SELF_COMPARISON_REASONS or isinstance(condition_of(case.node), ast.Constant)):
            warnings.add(case.node)
    return [
        ProjectFinding(FindingKind.VACUOUS, statement.lineno, why=why, is_warning=statement in warnings)
        for statement, why in found.items()
    ]


def _why_vacuous(case: PythonStep, object_sites: Collection[str]) -> str:
    """Why a case cannot fail, or an empty string if it can. `object_sites` held values that have no literal."""
    if not case.check or always_fails(case.node) or case.check.why_vacuous.startswith(_SWALLOWING_REASONS):
        return ""
    why = case.check.why_vacuous
    if why in _SELF_COMPARISON_REASONS:
        sides = list(operands_of(case))
        is_simple = all(_is_simple(side) and site_of(side) not in object_sites for side in sides)
        return why if sides and is_simple else ""
    if not why and isinstance(case.node, ast.Assert) and not names_in(case.node.test) and case.check.claims:
        return "it does not depend on the code"
    return "" if why.endswith(_HARMLESS_REASONS) else why


def _calls_twice(case: PythonStep) -> bool:
    """Whether it is like `f(1) == f(1)`, which does fail if the code is not deterministic."""
    return (
        case.check is not None
        and case.check.why_vacuous in _SELF_COMPARISON_REASONS
        and any(map(called_name, operands_of(case)))
    )


def _is_simple(side: ast.expr) -> bool:
    if isinstance(side, ast.Call):
        return bool(side.args) and all(map(is_literal, side.args)) and called_name(side) not in ("hash", "id")
    return isinstance(side, ast.Name) or is_literal(side)


def _misspelt_mock_checks(test: TestOutline) -> Iterator[tuple[ast.stmt, str]]:
    """The statements like `assert mock.called_once_with(1)`."""
    for statement in test.statements:
        value = statement.value if isinstance(statement, ast.Expr) else condition_of(statement)
        root, *attributes = (called_name(value) or dotted_name(value)).split(".")
        if not (attributes and _MISSPELT_MOCK_ASSERTIONS.fullmatch(attributes[-1]) and test.is_mock(root)):
            continue
        # A parameter that is named like a mock may be a fake, with a real attribute of this name.
        if root in test.values or isinstance(value, ast.Call):
            yield statement, f"a mock makes up {attributes[-1]}; the check is assert_{attributes[-1]}"


def _false_checks_in(test: ast.stmt) -> Iterator[tuple[ast.stmt, str]]:
    """The statements of a test that look like checks and are none, each with the reason."""
    if isinstance(test, Function) and all(map(is_inert, test.body)):
        yield test, "the test is empty"
    yield from _false_checks_under(test, may_await_error=False)


def _false_checks_under(holder: ast.stmt, may_await_error: bool) -> Iterator[tuple[ast.stmt, str]]:
    for statement in (statement for block in blocks(holder) for statement in block):
        match statement:
            case ast.Expr(ast.Compare()) if not may_await_error:
                yield statement, "it compares, but has no `assert`"
            case ast.Return(ast.Compare()):
                yield statement, "it returns its comparison, and nothing looks at what a test returns"
            case ast.Expr(ast.Attribute(attr=name)) | ast.Assert(ast.Attribute(attr=name)) if name.startswith(
                _MOCK_ASSERTIONS
            ):
                yield statement, f"{name} is never called"
            case ast.Expr(ast.Call(ast.Attribute(attr="assertTrue"), [first, ast.Constant(int() | float())])) if (
                not isinstance(first, ast.Compare)
            ):
                yield statement, "assertTrue takes its second argument for a message, and compares nothing with it"
            case ast.Expr(ast.Call(args=[_])) if called_name(statement) in ("pytest.raises", "self.assertRaises"):
                if not may_await_error:
                    yield statement, "it expects an exception of nothing, since it is not in a `with`"
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                pass
            case _:
                yield from _false_checks_under(
                    statement, may_await_error or isinstance(statement, ast.With | ast.AsyncWith | ast.Try)
                )
