"""Assertions of a project's tests that cannot fail. Its own objects may compare in any way, so this is cautious."""

import ast
import re
from collections.abc import Iterator

from keyvet._languages.python.parsing import Definition, Function, defined_names, parse
from keyvet._languages.python.suites.frameworks import is_excused
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.steps import Step
from keyvet._languages.python.syntax import bound_by, called, is_literal, last_part, names_in, walk
from keyvet._project.explaining import operands_of
from keyvet._project.findings import Finding, Kind
from keyvet._project.guest.watching import site_of
from keyvet._project.in_project import functions_in
from keyvet._project.reports import Ended, Report
from keyvet._project.slips import slips_in

_OF_EQUALS = ("it compares a thing with itself", "its expected value is the program's own result")
# A library may be tested for just these: that a name is exported, or that a length is an integer.
_OF_NO_FAULT = ("is never called", "is never negative", "both a thing and its opposite", "expected to fail")
_OF_SAMENESS = re.compile("determin|stable|consisten|same|repeat|twice|pure|cache|memo|equal", re.IGNORECASE)


def needs_watching(plan: Plan) -> bool:
    return any(case.check and case.check.why_vacuous in _OF_EQUALS for case in plan.cases)


def idle_cases(plan: Plan, report: Report, watched: Report | None) -> Iterator[Finding]:
    """None has a remedy. Such a test still fails if the code raises, and a mark would take even that away."""
    objects = {site for test in (watched.tests.values() if watched else ()) for site in test.not_plain}
    why = {case: _why_idle(case, objects) for case in plan.cases}
    ran = {test.line: test.id for test in reversed(report.tests.values()) if test.outcome is Ended.PASSED}
    failed = {test.line for test in report.tests.values() if test.has_failed}
    for line, test in functions_in(plan).items():
        if line in ran and line not in failed and not is_excused(getattr(test.node, "decorator_list", [])):
            own = [case for case in plan.cases if test in case.ancestors()]
            is_alone = all(why[case] for case in own) and not _calls_a_helper(plan, test)
            is_of_sameness = not is_alone or _OF_SAMENESS.search(getattr(test.node, "name", ""))
            found = dict(slips_in(test.node))
            for case in (case for case in own if why[case]):
                # Beside real checks, a `try` that lets anything pass is only tidying up.
                if not ((isinstance(case.node, ast.Try) and not is_alone) or (is_of_sameness and _calls_twice(case))):
                    found[case.node] = why[case]
            yield from (Finding(Kind.VACUOUS, node.lineno, ran[line], found[node], function=line) for node in found)


def pasted_copies(plan: Plan, module_text: str) -> Iterator[Finding]:
    """A function of the module that the tests define again for themselves, and never take from it."""
    nodes, module = walk(plan.tree), parse(module_text)
    borrowed = {n.attr for n in nodes if isinstance(n, ast.Attribute)}
    borrowed |= {n.name for n in nodes if isinstance(n, ast.alias) and n.name not in bound_by(n)}
    checked = {called(node) for case in plan.cases for node in walk(case.node)}
    theirs = {name for name in (defined_names(module) if module else ()) if not name.startswith("_")}
    for copy in plan.tree.body:
        if isinstance(copy, Function) and not copy.decorator_list and copy.name in (theirs & checked) - borrowed:
            why = f"the tests define their own {copy.name}, and check that in place of the module's"
            yield Finding(Kind.VACUOUS, copy.lineno, None, why)


def _why_idle(case: Step, objects: set[str]) -> str:
    why = case.check.why_vacuous if case.check else ""
    if why in _OF_EQUALS:
        sides = list(operands_of(case))
        is_simple = all(_is_simple(side) and site_of(side) not in objects for side in sides)
        return why if sides and is_simple else ""
    if (
        not why
        and isinstance(case.node, ast.Assert)
        and not names_in(case.node.test)
        and case.check
        and case.check.claims
    ):
        return "it does not depend on the code"
    return "" if why.endswith(_OF_NO_FAULT) else why


def _calls_twice(case: Step) -> bool:
    """`f(1) == f(1)` does fail if the code is not deterministic, which may be what it is there for."""
    return case.check is not None and case.check.why_vacuous in _OF_EQUALS and any(map(called, operands_of(case)))


def _is_simple(side: ast.expr) -> bool:
    if isinstance(side, ast.Call):
        return bool(side.args) and all(map(is_literal, side.args)) and called(side) not in ("hash", "id")
    return isinstance(side, ast.Name) or is_literal(side)


def _calls_a_helper(plan: Plan, test: Step) -> bool:
    own = {step.node.name for step in plan.steps if isinstance(step.node, Definition)}
    checks = {node for case in plan.cases for node in walk(case.node)}
    names = (last_part(called(node)) for node in walk(test.node) if isinstance(node, ast.Call) and node not in checks)
    return any(name in own or name.lstrip("_").startswith(("assert", "check", "verify", "warns")) for name in names)
