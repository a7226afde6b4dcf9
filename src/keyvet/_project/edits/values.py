"""Rewrite a failed assertion to expect what the references give, with the smallest edit that loosens no other case."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from keyvet._core.edits import Edit, apply
from keyvet._core.plans import ClaimStyle
from keyvet._languages.python.repair.rewriting import HELPER_NAME, REASON, negation_edit, value_edits
from keyvet._languages.python.repair.tracing import trace_literal
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.syntax import NOT_LITERAL, called_name, dotted_name, last_part, literal
from keyvet._languages.python.values import as_literal
from keyvet._project.assertions import AssertionExplainer, is_object_literal, parse_value
from keyvet._project.plan import parse_module
from keyvet._project.running.reports import Failure, ShownValue, TestRun

# A float with more digits than this is compared with a tolerance.
MAX_EXACT_DIGITS = 6
# A float's digits beyond these are noise.
MAX_SURE_DIGITS = 12
_ORDER_REVEALING_CALLS = ("list", "tuple", "str", "repr", "next")


def rewrite_expectation(
    plan: PythonPlan, explainer: AssertionExplainer, test: TestRun, failure: Failure, actuals: Sequence[ShownValue]
) -> list[Edit]:
    """The edits that make an assertion expect the `actuals`, which are what each reference gave.

    There are none unless a literal that belongs to this case alone can take the value.
    """
    case, claim = explainer.claim_at(failure)
    if not case or not claim or not failure.statement:
        return []
    rows: list[PythonRow | None] = [*explainer.rows_of(case, test, failure)]
    if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
        return [] if rows else [negation_edit(plan, claim)]
    if claim.expected and is_object_literal(claim.expected):
        text = _object_literal(plan, claim.expected, actuals[0])
        return [Edit(*plan.source.span(claim.expected), text, REASON)] if text else []
    values = [parse_value(actual) for actual in actuals]
    if any(value is NOT_LITERAL for value in values) or not _is_decided_by_the_code(claim, failure, actuals[0]):
        return []
    edits = []
    for row in rows or [None]:
        target = trace_literal(plan, case, claim.expected, row) if claim.expected else claim.node
        if target:
            edits += _new_literal(plan, claim, target, values)
    return edits


def quote_of(text: str) -> str:
    """The quotation mark that a file mostly uses."""
    singles = text.count("'")
    doubles = text.replace('"""', "").count('"')
    return "'" if singles > doubles else '"'


def is_round(value: Any) -> bool:
    """Whether every float in a value is short enough to be compared exactly."""
    if isinstance(value, dict):
        return all(map(is_round, value.items()))
    if isinstance(value, list | tuple | set):
        return all(map(is_round, value))
    return not isinstance(value, float) or float(f"{value:.{MAX_EXACT_DIGITS}g}") == value


def _is_decided_by_the_code(claim: PythonClaim, failure: Failure, actual: ShownValue) -> bool:
    """Whether a value is the code's result, which may be written down as expected.

    The order of a set is not, and neither is a check of the test's own, such as `.isupper() == True`.
    """
    if failure.returned == actual:
        return True
    is_order = called_name(claim.actual) in _ORDER_REVEALING_CALLS and isinstance(parse_value(failure.returned), set)
    is_own_check = isinstance(parse_value(actual), bool) and bool(called_name(claim.actual))
    return claim.shows_result and not is_order and not is_own_check


def _new_literal(plan: PythonPlan, claim: PythonClaim, target: ast.expr, values: list[Any]) -> list[Edit]:
    is_inline = target in (claim.expected, claim.node)
    # The last digits of a float are noise. A table's row keeps them, since a tolerance would loosen the other rows.
    is_noisy = (
        isinstance(values[0], float) and not is_round(values[0]) and (is_inline or claim.style is ClaimStyle.CLOSE)
    )
    is_exact = claim.style is ClaimStyle.EQUAL and all(value == values[0] for value in values) and not is_noisy
    if is_noisy:
        values = [float(f"{values[0]:.{MAX_SURE_DIGITS}g}"), *values[1:]]
    style = ClaimStyle.CLOSE if is_exact else claim.style
    edits = value_edits(plan, replace(claim, style=style), target, values, 0.0)
    if [(edit.start, edit.end) for edit in edits] == [plan.source.span(target)] and target is not claim.node:
        return _joined(plan, [*_changed_parts(plan, target, values[0])])
    if not is_inline or any(f"{HELPER_NAME}(" in edit.new for edit in edits):
        return []
    return edits


def _changed_parts(plan: PythonPlan, node: ast.expr, value: Any) -> Iterator[Edit]:
    """Edits of only those parts of a literal that differ, so that the rest keeps its layout and its comments."""
    old: Any = literal(node)
    if type(old) is type(value) and old == value:
        return
    if isinstance(node, ast.Dict) and isinstance(value, dict) and isinstance(old, dict) and old.keys() == value.keys():
        for key, part in zip(node.keys, node.values, strict=True):
            yield from _changed_parts(plan, part, value[literal(key)])
    elif isinstance(node, ast.List | ast.Tuple) and type(old) is type(value) and len(node.elts) == len(value):
        for part, item in zip(node.elts, value, strict=True):
            yield from _changed_parts(plan, part, item)
    else:
        quote = re.search("['\"]", plan.source.of(node))
        text = as_literal(value, quote[0] if quote else quote_of(plan.source.text))
        yield Edit(*plan.source.span(node), text or "", REASON)


def _joined(plan: PythonPlan, parts: list[Edit]) -> list[Edit]:
    """The same changes as one edit, so that a line is shown once with all of them."""
    if not parts:
        return []
    start, end = parts[0].start, parts[-1].end
    return [Edit(start, end, apply(plan.source.text[:end], parts)[start:], REASON)]


def _object_literal(plan: PythonPlan, expected: ast.expr, actual: ShownValue) -> str | None:
    """The source of an object: another member of the same enum, or the same class with the literals in its `repr`."""
    if isinstance(expected, ast.Attribute):
        enum = dotted_name(expected.value)
        member = re.match(rf"<{last_part(enum)}\.(\w+):", actual.text)
        return f"{enum}.{member[1]}" if member else None
    match parse_module(actual.text).body:
        case [ast.Expr(ast.Call() as call)] if last_part(called_name(call)) == last_part(called_name(expected)):
            nodes = [(None, node) for node in call.args] + [(keyword.arg, keyword.value) for keyword in call.keywords]
            arguments = []
            for name, node in nodes:
                text = as_literal(literal(node), quote_of(plan.source.text))
                if text is None:
                    return None
                arguments.append(f"{name}={text}" if name else text)
            return f"{called_name(expected)}({', '.join(arguments)})"
    return None
