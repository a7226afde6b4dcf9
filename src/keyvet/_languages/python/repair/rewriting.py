"""Put the value that the panel agrees on in place of a wrong expected value.

A case in a loop or a helper runs many times, with one finding for each run. An edit is made only if every run that
reads the edited text wants the same edit. The new value goes where the old one was written, if that is enough. If it
is a float, or `is` would not do for it, the comparison is written anew as well.
"""

import ast
import math
from typing import Any, NamedTuple

from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.observations import Call, CaseResult
from keyvet._core.plans import ClaimStyle, claims_with_results
from keyvet._languages.python.repair.tracing import is_within_approx, trace_literal
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.encoding import encode, may_hold_set
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.syntax import argument, called_name, is_literal, last_part, walk
from keyvet._languages.python.values import RELATIVE_TOLERANCE, as_literal, holds_float

REASON = "wrong_value"
# Zero has no relative tolerance. This is above the rounding error of sums of ordinary numbers.
TOLERANCE_AT_ZERO = 1e-12

_TYPED_METHODS = {"assertListEqual": list, "assertTupleEqual": tuple, "assertDictEqual": dict, "assertSetEqual": set}
_ORDER_DEPENDENT = ("list", "tuple", "str", "repr", "next")

HELPER_NAME = "_close"
# Written into a suite that needs it, since a written suite may import nothing new.
HELPER_SOURCE = f'''def {HELPER_NAME}(actual, expected, atol=0):
    """Equal, except that floats may differ a little."""
    if isinstance(expected, (float, complex)):
        tolerance = max(atol, {RELATIVE_TOLERANCE} * abs(expected)) or {TOLERANCE_AT_ZERO}
        return actual == expected or abs(actual - expected) < tolerance
    if isinstance(expected, dict) and isinstance(actual, dict) and actual.keys() == expected.keys():
        return all({HELPER_NAME}(actual[key], expected[key], atol) for key in expected)
    if isinstance(expected, (list, tuple)) and isinstance(actual, type(expected)) and len(actual) == len(expected):
        return all({HELPER_NAME}(a, e, atol) for a, e in zip(actual, expected))
    return actual == expected


'''


class _Rewrite(NamedTuple):
    """The edits that would put one run of a case right. There are none if it cannot be rewritten."""

    edits: list[Edit]
    # Every value that they change is in the run's own row of a table.
    is_within_row: bool = False


def new_value_edits(plan: PythonPlan, findings: list[Finding], atol: float) -> dict[Finding, list[Edit]]:
    """The edits for each wrong run of one case that can be rewritten without changing what another run checks."""
    wrong = [finding for finding in findings if finding.diagnosis is Diagnosis.WRONG_VALUE]
    if not wrong:
        return {}
    rewrites = {finding: _rewrite(plan, finding, atol) for finding in wrong}
    by_row: dict[int | None, list[Finding]] = {}
    for finding in findings:
        by_row.setdefault(finding.row, []).append(finding)
    agreed = {}
    for finding, (edits, is_within_row) in rewrites.items():
        affected = by_row[finding.row] if is_within_row else findings
        if edits and all(other in rewrites and rewrites[other].edits == edits for other in affected):
            agreed[finding] = edits
    return agreed


def row_of(plan: PythonPlan, finding: Finding) -> PythonRow | None:
    """The row of a table that this run of a case read, if there is one."""
    if finding.row is None:
        return None
    return plan.rows.get(finding.row)


def _rewrite(plan: PythonPlan, finding: Finding, atol: float) -> _Rewrite:
    case = plan.steps[finding.case.number]
    # What each program of the panel did on its first run.
    results: list[CaseResult] = [runs[0] for runs in finding.views if runs[0]]
    check = case.check
    if check is None or any(len(result.claim_results) != len(check.claims) for result in results):
        return _Rewrite([])
    if not results[0].calls:  # then the value is not the panel's
        return _Rewrite([])
    row = row_of(plan, finding)
    edits = []
    is_within_row = row is not None
    for of_one_claim in zip(*(claims_with_results(check.claims, result) for result in results), strict=True):
        claim = of_one_claim[0][0]
        readings = [reading for _, reading in of_one_claim]
        if all(reading.holds for reading in readings):
            continue
        if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
            edits.append(negation_edit(plan, claim))
            is_within_row = False
            continue
        values = [encoding.decode(reading.actual or b"") for reading in readings]
        if not _is_decided_by_program(claim, values[0], results[0].calls):
            return _Rewrite([])
        old_value = encoding.decode(readings[0].expected or b"")
        for expected, new_values in _parts_at_fault(claim, values, old_value):
            target = trace_literal(plan, case, expected, row) if expected else claim.node
            if target is None:
                return _Rewrite([])
            new_edits = value_edits(plan, claim, target, new_values, atol)
            if not new_edits:
                return _Rewrite([])
            edits += new_edits
            is_within_row &= row is not None and _is_in_row(target, row)
    return _Rewrite(edits, is_within_row)


def _parts_at_fault(claim: PythonClaim, values: list[Any], was: object) -> list[tuple[ast.expr | None, list[Any]]]:
    """The expectation, or those parts of it that must change, each with what the panel programs gave for it."""
    value = values[0]
    is_exact = claim.style is ClaimStyle.EQUAL and not any(map(holds_float, values))
    match claim.expected:
        case ast.Call(args=[inner], keywords=[]) if (
            called_name(claim.expected) == called_name(claim.actual) and is_exact
        ):
            # In `sorted(f(x)) == sorted([...])` the sorted result can go inside, as sorting it again changes nothing.
            is_restated = ast.dump(inner) in map(ast.dump, walk(claim.actual or inner))
            name = called_name(claim.actual)
            is_idempotent = name == "sorted" or (name == "set" and not is_literal(inner))
            if is_idempotent and not is_restated:
                return [(inner, values)]
        case ast.Tuple(elts=parts) | ast.List(elts=parts) if is_exact and not is_literal(claim.expected):
            if isinstance(was, list | tuple) and type(value) is type(was) and len(value) == len(was) == len(parts):
                return [(part, [new]) for part, new, old in zip(parts, value, was, strict=True) if new != old]
    return [(claim.expected, values)]


def _is_in_row(target: ast.expr, row: PythonRow) -> bool:
    return any(target in walk(value) for values in row.values.values() for value in values.values())


def _is_decided_by_program(claim: PythonClaim, value: object, calls: list[Call]) -> bool:
    """Whether the value is the program's own, and not a check such as `.isupper()` or the order of a set."""
    results = [call.outcome.value for call in calls]
    is_check = isinstance(value, bool) and encode(value) not in results and isinstance(claim.actual, ast.Call)
    is_order = called_name(claim.actual) in _ORDER_DEPENDENT and any(map(may_hold_set, results))
    return claim.shows_result and not is_check and not is_order


def negation_edit(plan: PythonPlan, claim: PythonClaim) -> Edit:
    """The edit that makes a claim of truth say the opposite."""
    assert claim.actual is not None
    claims_true = claim.style is ClaimStyle.TRUE
    if claim.method and claim.method.args[0] is claim.actual:
        return _renamed_method(plan, claim.method, "assertFalse" if claims_true else "assertTrue")
    text = plan.source.of(claim.actual)
    if claims_true != claim.negated:
        text = f"not {text}"
    return Edit(*plan.source.span(claim.node), text, REASON)


def _renamed_method(plan: PythonPlan, method: ast.Call, name: str) -> Edit:
    end = plan.source.span(method.func)[1]
    return Edit(end - len(last_part(called_name(method))), end, name, REASON)


def _replaced_method(plan: PythonPlan, method: ast.Call, name: str, arguments: str) -> Edit:
    """Another assertion method in place of this one, with the same message."""
    message_at = 1 if last_part(called_name(method)) == "assertIsNone" else 2
    message = argument(method, message_at, "msg")
    if message:
        arguments += f", msg={plan.source.of(message)}"
    start = _renamed_method(plan, method, name).start
    end = plan.source.span(method)[1]
    return Edit(start, end, f"{name}({arguments})", REASON)


def value_edits(plan: PythonPlan, claim: PythonClaim, target: ast.expr, values: list[Any], atol: float) -> list[Edit]:
    """The edits that make a claim expect what the panel's programs gave, or none if that has no literal.

    `target` is where the old value is written, which may be far from the claim.
    """
    source = plan.source
    value = values[0]
    quote = '"' if '"' in source.of(target) else "'"
    text = as_literal(value, quote)
    if text is None or claim.actual is None:
        return []
    in_place = Edit(*source.span(target), text, REASON)
    needs_tolerance = _needs_tolerance(plan, claim, target, values)
    is_singleton = (value is None or isinstance(value, bool)) and claim.expected is not None
    needs_equality = claim.style is ClaimStyle.IDENTICAL and not is_singleton
    if not (needs_tolerance or needs_equality):
        return [in_place, *_method_type_edits(plan, claim, value)]

    if claim.expected is None or target is claim.expected:
        # The value stands in the comparison, so one edit writes both.
        if needs_tolerance:
            return [with_tolerance(plan, claim, text, value, atol)]
        return [_with_equality(plan, claim, text)]
    expected = source.of(claim.expected)
    if needs_tolerance:
        return [with_tolerance(plan, claim, expected, None, atol), in_place]
    return [_with_equality(plan, claim, expected), in_place]


def _needs_tolerance(plan: PythonPlan, claim: PythonClaim, target: ast.expr, values: list[Any]) -> bool:
    """Whether the new value holds a float that the claim would compare exactly."""
    is_rounded = called_name(claim.actual) == "round" and all(other == values[0] for other in values)
    if claim.style is ClaimStyle.CLOSE or is_rounded:
        return False
    return any(map(holds_float, values)) and not is_within_approx(plan, target)


def _method_type_edits(plan: PythonPlan, claim: PythonClaim, value: object) -> list[Edit]:
    """Turn a method such as `assertListEqual` into `assertEqual`, if the new value is of another type."""
    method = claim.method
    if (
        method
        and method is claim.node
        and not isinstance(value, _TYPED_METHODS.get(last_part(called_name(method)), object))
    ):
        return [_renamed_method(plan, method, "assertEqual")]
    return []


def _with_equality(plan: PythonPlan, claim: PythonClaim, expected: str) -> Edit:
    assert claim.actual is not None
    actual = _operand(plan, claim.actual)
    return _restated(plan, claim, f"{actual} == {expected}", "assertEqual", f"{actual}, {expected}")


def with_tolerance(plan: PythonPlan, claim: PythonClaim, expected: str, value: object, atol: float) -> Edit:
    """Compare with the text `expected` within a tolerance. `value` is what that text spells out, if it is a literal."""
    assert claim.actual is not None
    actual = _operand(plan, claim.actual)
    if isinstance(value, int | float):
        tolerance = tolerance_for(value, atol)
        comparison = distance_check(actual, expected, tolerance)
        return _restated(plan, claim, comparison, "assertAlmostEqual", f"{actual}, {expected}, delta={tolerance}")
    comparison = helper_check(actual, expected, atol)
    return _restated(plan, claim, comparison, "assertTrue", comparison)


def distance_check(actual: str, expected: str, tolerance: float) -> str:
    """The text of a check that two numbers are close."""
    if expected.startswith("-"):
        expected = f"({expected})"
    return f"abs({actual} - {expected}) <= {tolerance}"


def helper_check(actual: str, expected: str, atol: float) -> str:
    """The text of a check that two values which hold floats are close. It needs `HELPER_SOURCE` in the suite."""
    if atol:
        return f"{HELPER_NAME}({actual}, {expected}, {atol})"
    return f"{HELPER_NAME}({actual}, {expected})"


def _operand(plan: PythonPlan, node: ast.expr) -> str:
    """The text of an expression, in brackets unless it plainly needs none beside an operator."""
    text = plan.source.of(node)
    if isinstance(node, ast.Call | ast.Name | ast.Subscript | ast.Attribute | ast.List | ast.Tuple):
        return text
    return f"({text})"


def _restated(plan: PythonPlan, claim: PythonClaim, comparison: str, method: str, arguments: str) -> Edit:
    """The claim as another comparison or, if an assertion method makes it, as a call of another method."""
    if claim.method and claim.method is claim.node:
        return _replaced_method(plan, claim.method, method, arguments)
    if claim.negated:
        comparison = f"not ({comparison})"
    return Edit(*plan.source.span(claim.node), comparison, REASON)


def tolerance_for(value: float, atol: float) -> float:
    """The panel's own tolerance, rounded up to a power of ten."""
    relative = RELATIVE_TOLERANCE * abs(value)
    if atol and atol >= relative:
        return atol
    if not relative:
        return TOLERANCE_AT_ZERO
    return float(f"1e{math.ceil(math.log10(relative))}")


def helper_edits(plan: PythonPlan, edits: list[Edit]) -> list[Edit]:
    """The helper's definition, if an edit uses it: placed before the first statement that can run one."""
    is_used = any(f"{HELPER_NAME}(" in edit.new for edit in edits)
    if not is_used or f"def {HELPER_NAME}(" in plan.source.text:
        return []
    first = next(step.node for step in plan.steps if not step.is_setup)
    at = plan.source.line_start(plan.source.line_of(plan.source.span(first)[0]))
    return [Edit(at, at, HELPER_SOURCE.replace("\n", plan.source.newline), "tolerance_helper")]
