"""Find the checks in a project's tests that cannot fail.

There are three sorts: an assertion that is always true, a statement that only looks like a check, and a check of a
pasted copy of the code. A project's own objects may compare in any way, so this reports less than a data set's audit.
"""

import ast
import re
from collections.abc import Iterator

from keyvet._languages.python.parsing import Definition, Function, defined_names
from keyvet._languages.python.suites.frameworks import is_excused
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import (
    blocks,
    bound_by,
    called_name,
    is_inert,
    is_literal,
    last_part,
    names_in,
    walk,
)
from keyvet._project.assertions import operands_of
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.guest.running.watching import site_of
from keyvet._project.plan import functions_in, parse_module
from keyvet._project.running.reports import RunReport, TestOutcome

_SELF_COMPARISON_REASONS = ("it compares a thing with itself", "its expected value is the program's own result")
# A library may be tested for just these: that a name is exported, or that a length is an integer.
_HARMLESS_REASONS = ("is never called", "is never negative", "both a thing and its opposite", "expected to fail")
_DETERMINISM_TEST_NAME = re.compile("determin|stable|consisten|same|repeat|twice|pure|cache|memo|equal", re.IGNORECASE)


def needs_watching(plan: PythonPlan) -> bool:
    """Whether a watched run is needed to tell if a comparison of a thing with itself is of plain values."""
    return any(case.check and case.check.why_vacuous in _SELF_COMPARISON_REASONS for case in plan.cases)


def vacuous_checks(plan: PythonPlan, report: RunReport, watched: RunReport | None) -> Iterator[ProjectFinding]:
    """The checks that cannot fail, in the tests that pass.

    None has a remedy. Such a test still fails if the code raises, and a mark would take even that away.
    """
    object_sites: set[str] = set()
    if watched:
        object_sites = {site for test in watched.tests.values() for site in test.not_plain}
    reasons = {case: _why_vacuous(case, object_sites) for case in plan.cases}
    passed = {test.line: test.id for test in reversed(report.tests.values()) if test.outcome is TestOutcome.PASSED}
    failed = {test.line for test in report.tests.values() if test.has_failed}
    for line, function in functions_in(plan).items():
        if line not in passed or line in failed or is_excused(getattr(function.node, "decorator_list", [])):
            continue
        for statement, why in _vacuous_in(plan, function, reasons).items():
            yield ProjectFinding(FindingKind.VACUOUS, statement.lineno, passed[line], why, function=line)


def _vacuous_in(plan: PythonPlan, function: PythonStep, reasons: dict[PythonStep, str]) -> dict[ast.stmt, str]:
    """The statements of one test that cannot fail, each with the reason."""
    cases = [case for case in plan.cases if function in case.ancestors()]
    has_real_check = not all(reasons[case] for case in cases) or _calls_a_helper(plan, function)
    may_test_determinism = has_real_check or _DETERMINISM_TEST_NAME.search(getattr(function.node, "name", ""))
    found = dict(_false_checks_in(function.node))
    for case in cases:
        # Beside real checks, a `try` that lets anything pass is only tidying up.
        is_tidying = has_real_check and isinstance(case.node, ast.Try)
        if reasons[case] and not is_tidying and not (may_test_determinism and _calls_twice(case)):
            found[case.node] = reasons[case]
    return found


def pasted_copies(plan: PythonPlan, module_text: str) -> Iterator[ProjectFinding]:
    """The functions of the module that the tests define again and check, without ever using the module's own."""
    nodes = walk(plan.tree)
    from_module = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    from_module |= {node.name for node in nodes if isinstance(node, ast.alias) and node.name not in bound_by(node)}
    checked = {called_name(node) for case in plan.cases for node in walk(case.node)}
    public = {name for name in defined_names(parse_module(module_text)) if not name.startswith("_")}
    for copy in plan.tree.body:
        if isinstance(copy, Function) and not copy.decorator_list and copy.name in (public & checked) - from_module:
            why = f"the tests define their own {copy.name}, and check that in place of the module's"
            yield ProjectFinding(FindingKind.VACUOUS, copy.lineno, None, why)


def _why_vacuous(case: PythonStep, object_sites: set[str]) -> str:
    """Why a case cannot fail, or an empty string if it can. `object_sites` held values that have no literal."""
    if not case.check:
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


def _calls_a_helper(plan: PythonPlan, test: PythonStep) -> bool:
    """Whether a test calls something, outside its assertions, that may make checks of its own."""
    own = {step.node.name for step in plan.steps if isinstance(step.node, Definition)}
    checks = {node for case in plan.cases for node in walk(case.node)}
    names = (
        last_part(called_name(node)) for node in walk(test.node) if isinstance(node, ast.Call) and node not in checks
    )
    return any(name in own or name.lstrip("_").startswith(("assert", "check", "verify", "warns")) for name in names)


_MOCK_ASSERTIONS = ("assert_called", "assert_not_", "assert_any_", "assert_has_", "assert_awaited")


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
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                pass
            case _:
                yield from _false_checks_under(statement, may_await_error or isinstance(statement, ast.With | ast.Try))
