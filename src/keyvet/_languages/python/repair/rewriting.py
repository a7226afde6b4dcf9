"""Put the value that the panel agrees on in place of a wrong one."""

import ast
import math
from typing import Any

from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.observations import Call
from keyvet._core.plans import ClaimStyle, paired
from keyvet._languages.python.repair.targets import is_within_approx, own_literal
from keyvet._languages.python.repair.values import RELATIVE_TOLERANCE, as_literal, holds_float
from keyvet._languages.python.runner import plain
from keyvet._languages.python.runner.encoding import encode, may_hold_set
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.syntax import called, is_literal, last_part, walk

REASON = "wrong_value"
# Zero has no relative tolerance. This is above the rounding error of sums of ordinary numbers.
TOLERANCE_AT_ZERO = 1e-12

_TYPED_METHODS = {"assertListEqual": list, "assertTupleEqual": tuple, "assertDictEqual": dict, "assertSetEqual": set}
_ORDERING = ("list", "tuple", "str", "repr", "next")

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


def new_value_edits(plan: PythonPlan, turns: list[Finding], atol: float) -> dict[Finding, list[Edit]]:
    """The edits for each wrong turn of one case that can be mended without changing what another turn checks."""
    proposed = {turn: _proposal(plan, turn, atol) for turn in turns if turn.diagnosis is Diagnosis.WRONG_VALUE}
    by_row: dict[int | None, list[Finding]] = {}
    for turn in turns if proposed else ():
        by_row.setdefault(turn.row, []).append(turn)
    mended = {}
    for turn, (edits, is_rows_own) in proposed.items():
        sharers = by_row[turn.row] if is_rows_own else turns
        if edits and all(other in proposed and proposed[other][0] == edits for other in sharers):
            mended[turn] = edits
    return mended


def _proposal(plan: PythonPlan, turn: Finding, atol: float) -> tuple[list[Edit], bool]:
    """The edits, and whether every value that they change is in the turn's own row."""
    case = plan.steps[turn.case.number]
    check, firsts = case.check, [runs[0] for runs in turn.views if runs[0]]
    if check is None or any(len(sighting.readings) != len(check.claims) for sighting in firsts):
        return [], False
    if not firsts[0].calls:  # then the value is not the panel's
        return [], False
    row = plan.rows.get(turn.row) if turn.row is not None else None
    edits, is_rows_own = [], row is not None
    for pairs in zip(*(paired(check.claims, sighting) for sighting in firsts), strict=True):
        claim = pairs[0][0]
        if all(reading.holds for _, reading in pairs):
            continue
        if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
            edits.append(turned_round(plan, claim))
            is_rows_own = False
            continue
        values = [plain.decode(reading.actual or b"") for _, reading in pairs]
        if not _is_the_programs_to_say(claim, values[0], firsts[0].calls):
            return [], False
        for expected, wanted in _parts_at_fault(claim, values, plain.decode(pairs[0][1].expected or b"")):
            target = own_literal(plan, case, expected, row) if expected else claim.node
            if target is None or not (new := new_value(plan, claim, target, wanted, atol)):
                return [], False
            edits += new
            is_rows_own &= row is not None and _is_in_row(target, row)
    return edits, is_rows_own


def _parts_at_fault(claim: PythonClaim, values: list[Any], was: object) -> list[tuple[ast.expr | None, list[Any]]]:
    """The expectation, or those parts of it that must change, each with what the panel programs gave for it."""
    value, is_exact = values[0], claim.style is ClaimStyle.EQUAL and not any(map(holds_float, values))
    match claim.expected:
        case ast.Call(args=[inner], keywords=[]) if called(claim.expected) == called(claim.actual) and is_exact:
            # Such a view gives the same again when it is taken of its own result.
            is_restated = ast.dump(inner) in map(ast.dump, walk(claim.actual or inner))
            is_view = called(claim.actual) == "sorted" or (called(claim.actual) == "set" and not is_literal(inner))
            if is_view and not is_restated:
                return [(inner, values)]
        case ast.Tuple(elts=parts) | ast.List(elts=parts) if is_exact and not is_literal(claim.expected):
            if isinstance(was, list | tuple) and type(value) is type(was) and len(value) == len(was) == len(parts):
                return [(part, [new]) for part, new, old in zip(parts, value, was, strict=True) if new != old]
    return [(claim.expected, values)]


def _is_in_row(target: ast.expr, row: PythonRow) -> bool:
    return any(target in walk(value) for values in row.values.values() for value in values.values())


def _is_the_programs_to_say(claim: PythonClaim, value: object, calls: list[Call]) -> bool:
    """Not so for a check of the test's own, such as `.isupper() == True`, or for the order of a set."""
    results = [call.outcome.value for call in calls]
    is_check = isinstance(value, bool) and encode(value) not in results and isinstance(claim.actual, ast.Call)
    is_order = called(claim.actual) in _ORDERING and any(map(may_hold_set, results))
    return claim.shows_result and not is_check and not is_order


def turned_round(plan: PythonPlan, claim: PythonClaim) -> Edit:
    assert claim.actual is not None
    if claim.method and claim.method.args[0] is claim.actual:
        return _renamed(plan, claim.method, "assertFalse" if claim.style is ClaimStyle.TRUE else "assertTrue")
    says_not = (claim.style is ClaimStyle.TRUE) != claim.negated
    return Edit(*plan.source.span(claim.node), "not " * says_not + plan.source.of(claim.actual), REASON)


def _renamed(plan: PythonPlan, method: ast.Call, name: str) -> Edit:
    end = plan.source.span(method.func)[1]
    return Edit(end - len(last_part(called(method))), end, name, REASON)


def _called_anew(plan: PythonPlan, method: ast.Call, name: str, arguments: str) -> Edit:
    """Another assertion method in place of this one, with the same message."""
    used = 1 if last_part(called(method)) == "assertIsNone" else 2
    messages = [*method.args[used : used + 1], *(word.value for word in method.keywords if word.arg == "msg")]
    message = f", msg={plan.source.of(messages[0])}" if messages else ""
    return Edit(
        _renamed(plan, method, name).start, plan.source.span(method)[1], f"{name}({arguments}{message})", REASON
    )


def new_value(plan: PythonPlan, claim: PythonClaim, target: ast.expr, values: list[Any], atol: float) -> list[Edit]:
    source, value = plan.source, values[0]
    text = as_literal(value, '"' if '"' in source.of(target) else "'")
    if text is None or claim.actual is None:
        return []
    in_place = Edit(*source.span(target), text, REASON)
    method = claim.method if claim.method is claim.node else None
    is_rounded = called(claim.actual) == "round" and all(other == value for other in values)
    needs_tolerance = claim.style is not ClaimStyle.CLOSE and not is_rounded and any(map(holds_float, values))
    needs_tolerance = needs_tolerance and not is_within_approx(plan, target)
    is_singleton = (value is None or isinstance(value, bool)) and claim.expected is not None
    needs_equality = claim.style is ClaimStyle.IDENTICAL and not is_singleton
    if not (needs_tolerance or needs_equality):
        wanted_type = _TYPED_METHODS.get(last_part(called(method)), object)
        return [
            in_place,
            *([_renamed(plan, method, "assertEqual")] if method and not isinstance(value, wanted_type) else []),
        ]

    is_inline = claim.expected is None or target is claim.expected
    expected = source.of(claim.expected) if claim.expected and not is_inline else text
    if needs_tolerance:
        whole = with_tolerance(plan, claim, expected, value if is_inline else None, atol)
    else:
        actual = _operand(plan, claim.actual)
        whole = _restated(plan, claim, f"{actual} == {expected}", "assertEqual", f"{actual}, {expected}")
    return [whole, *([] if is_inline else [in_place])]


def with_tolerance(plan: PythonPlan, claim: PythonClaim, expected: str, value: object, atol: float) -> Edit:
    """Compare with the text `expected` within a tolerance. `value` is what that text spells out, if it is a literal."""
    assert claim.actual is not None
    actual = _operand(plan, claim.actual)
    if isinstance(value, int | float):
        tolerance = tolerance_for(value, atol)
        comparison = f"abs({actual} - {f'({expected})' if expected.startswith('-') else expected}) <= {tolerance}"
        return _restated(plan, claim, comparison, "assertAlmostEqual", f"{actual}, {expected}, delta={tolerance}")
    comparison = f"{HELPER_NAME}({actual}, {expected}{f', {atol}' if atol else ''})"
    return _restated(plan, claim, comparison, "assertTrue", comparison)


def _operand(plan: PythonPlan, node: ast.expr) -> str:
    is_atom = isinstance(node, ast.Call | ast.Name | ast.Subscript | ast.Attribute | ast.List | ast.Tuple)
    return plan.source.of(node) if is_atom else f"({plan.source.of(node)})"


def _restated(plan: PythonPlan, claim: PythonClaim, comparison: str, method: str, arguments: str) -> Edit:
    """The claim as another comparison or, if an assertion method makes it, as a call of another method."""
    if claim.method and claim.method is claim.node:
        return _called_anew(plan, claim.method, method, arguments)
    return Edit(*plan.source.span(claim.node), f"not ({comparison})" if claim.negated else comparison, REASON)


def tolerance_for(value: float, atol: float) -> float:
    """The panel's own tolerance, rounded up to a power of ten."""
    relative = RELATIVE_TOLERANCE * abs(value)
    if atol and atol >= relative:
        return atol
    return float(f"1e{math.ceil(math.log10(relative))}") if relative else TOLERANCE_AT_ZERO


def helper_edits(plan: PythonPlan, edits: list[Edit]) -> list[Edit]:
    """The helper's definition, if an edit uses it: placed before the first statement that can run one."""
    is_used = any(f"{HELPER_NAME}(" in edit.new for edit in edits)
    if not is_used or f"def {HELPER_NAME}(" in plan.source.text:
        return []
    first = next(step.node for step in plan.steps if not step.is_setup)
    at = plan.source.line_start(plan.source.line_of(plan.source.span(first)[0]))
    return [Edit(at, at, HELPER_SOURCE.replace("\n", plan.source.newline), "tolerance_helper")]
