"""How a task's own tests compare a result. New cases compare in the same way, so that they demand no more.

Two things are read from the tests: the built-in function that they pass a result through, such as `sorted`, and the
tolerance that they allow a number. Either one counts only if two thirds of the tests that could use it do.
"""

import ast
import builtins
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import Any, NamedTuple

from keyvet._core.plans import ClaimStyle, Plan
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import argument, called_name, dotted_name, last_part, literal, nodes_within, walk
from keyvet._languages.python.values import agree, holds_float, members_of

# The share of a task's claims that must look at results in a looser way for that to be the task's way.
MIN_LOOSE_SHARE = 2 / 3
# A test looks at an argument soon after the call.
MAX_STEPS_BACK = 10


class Normalizer(StrEnum):
    """The built-in function that a test passes a result through before comparing it, from strictest to loosest."""

    EXACT = ""
    LIST = "list"
    TUPLE = "tuple"
    SORTED = "sorted"
    SET = "set"
    TRUTH = "bool"

    def apply(self, value: Any) -> Any:
        """The normalized value, or `NOT_PLAIN` if the function does not take it."""
        if self is Normalizer.EXACT or value is encoding.NOT_PLAIN:
            return value
        try:
            return getattr(builtins, self)(value)
        except (TypeError, ValueError):
            return encoding.NOT_PLAIN


class Tolerance(NamedTuple):
    """How far a test lets a number be from the one that it names."""

    absolute: float = 0.0
    relative: float = 0.0

    def around(self, value: Any) -> float:
        """One absolute tolerance for all the numbers in a value."""
        scaled = 0.0
        if self.relative:
            scaled = self.relative * _largest_magnitude(value)
        return max(self.absolute, float(f"{scaled:.2g}"))


@dataclass(frozen=True)
class ResultComparison:
    """How new cases compare a result with the expected one."""

    normalizer: Normalizer
    tolerance: Tolerance

    def matches(self, expected: bytes, result: bytes) -> bool:
        try:
            expected_value = self.normalizer.apply(encoding.decode(expected))
            value = self.normalizer.apply(encoding.decode(result))
            return agree(expected_value, value, self.tolerance.around(expected_value))
        except (ArithmeticError, ValueError, TypeError, RecursionError):
            return False


def comparison_in(plans: Sequence[Plan], function: str, atol: float) -> ResultComparison:
    """How these suites compare the results of `function`. The task's `atol`, if it has one, overrules their own."""
    claims: list[tuple[PythonClaim, PythonStep]] = []
    pair_count = 0
    for plan in plans:
        if not isinstance(plan, PythonPlan):
            pair_count += len(plan.cases)
            continue
        for case in plan.cases:
            if case.check:
                claims += [(claim, case) for claim in case.check.claims]
    normalizer = _usual_normalizer(claims, pair_count, function)
    if atol:
        return ResultComparison(normalizer, Tolerance(atol))
    return ResultComparison(normalizer, _usual_tolerance(claims) or Tolerance(atol))


def _usual_normalizer(claims: list[tuple[PythonClaim, PythonStep]], pair_count: int, function: str) -> Normalizer:
    normalizers = (normalizer_of(claim, case, function) for claim, case in claims)
    counts = Counter(normalizer for normalizer in normalizers if normalizer is not None)
    counts[Normalizer.EXACT] += pair_count  # a pair names a whole result
    for normalizer, count in counts.items():
        if count >= MIN_LOOSE_SHARE * counts.total():
            return normalizer
    return Normalizer.EXACT


def _usual_tolerance(claims: list[tuple[PythonClaim, PythonStep]]) -> Tolerance | None:
    """The median tolerance, or None if too many claims compare floats exactly."""
    tolerances = []
    exact_count = 0
    for claim, case in claims:
        tolerance = _tolerance_of(claim, case)
        if tolerance is not None:
            tolerances.append(tolerance)
        elif holds_float(literal(claim.expected)):
            exact_count += 1
    if not tolerances or len(tolerances) < MIN_LOOSE_SHARE * (len(tolerances) + exact_count):
        return None
    return sorted(tolerances, key=sum)[len(tolerances) // 2]


def resolved(node: ast.expr | None, case: PythonStep) -> ast.expr | None:
    """For a variable, what the nearest earlier assignment gives it. Any other node is returned as it is."""
    if isinstance(node, ast.Name):
        setting = case.setting_of(node.id)
        if setting:
            return setting[0]
    return node


def normalizer_of(claim: PythonClaim, case: PythonStep, function: str) -> Normalizer | None:
    """How a claim normalizes a whole result. None if it is about something else: a part, a property or an argument."""
    if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
        return Normalizer.TRUTH
    if claim.actual is None or not claim.shows_result:
        return None
    normalizer = _normalizer_around(claim.actual, case, function)
    if normalizer is Normalizer.EXACT and claim.ignores_order:
        return Normalizer.SORTED
    return normalizer


def _normalizer_around(node: ast.expr, step: PythonStep, function: str) -> Normalizer | None:
    """The loosest normalizer between an expression and the call that it rests on."""
    match node:
        case ast.Name(id=name):
            setting = step.setting_of(name)
            if setting:
                return _normalizer_around(*setting, function)
            if _is_an_argument(name, step, function):
                return None
            return Normalizer.EXACT
        case ast.List(elts=[ast.Call() as first, *_]) | ast.Tuple(elts=[ast.Call() as first, *_]):
            return _normalizer_around(first, step, function)
        case ast.Call(func=ast.Name(id=name), args=[inner, *_]) if name != function and hasattr(builtins, name):
            within = _normalizer_around(inner, step, function)
            if within is None or name == "round":
                return within
            if name not in list(Normalizer):
                return None
            return max(Normalizer(name), within, key=list(Normalizer).index)
        case ast.Call(func=ast.Attribute(attr=name)) if name != function:
            return None
        case ast.Call(func=ast.Name(id=name), args=[ast.Call(func=ast.Name(id=inner_name)), *_]) if (
            inner_name == function != name
        ):
            return None  # another function stands between, as a decoder does
        case ast.Call() | ast.Await():
            return Normalizer.EXACT
    return None


def _is_an_argument(name: str, step: PythonStep, function: str) -> bool:
    """Whether a variable was passed to the function a little before this step."""
    earlier = (each.node for each in islice(step.predecessors(), MAX_STEPS_BACK) if not each.children)
    for node in nodes_within(earlier):
        is_call = last_part(called_name(node)) in (function, "candidate")
        if isinstance(node, ast.Call) and is_call and name in map(dotted_name, node.args):
            return True
    return False


def _tolerance_of(claim: PythonClaim, case: PythonStep) -> Tolerance | None:
    """The tolerance that a claim allows. None if it allows none, or none that its text shows."""

    def number(node: ast.expr | None, default: float = 0.0) -> float:
        value = literal(resolved(node, case))
        if isinstance(value, int | float) and 0 <= value < 300:  # it may be a count of places, used as a power of ten
            return float(value)
        return default

    if claim.actual and called_name(claim.actual) == "round":
        return Tolerance(10 ** -number(argument(claim.actual, 1, "ndigits")))
    if claim.style is not ClaimStyle.CLOSE:
        return None
    match claim.node:
        case (
            ast.Compare(left=bound, ops=[ast.Gt() | ast.GtE()])
            | ast.Compare(ops=[ast.Lt() | ast.LtE()], comparators=[bound])
        ):
            if not number(bound):
                return None
            return Tolerance(number(bound))
    for call in walk(claim.node):
        # The defaults are those of unittest, pytest and numpy.
        match last_part(called_name(call)):
            case "round" | "assertAlmostEqual" as name:
                places = argument(call, 1, "ndigits") if name == "round" else argument(call, 2, "places")
                return Tolerance(number(argument(call, None, "delta")) or 10 ** -number(places, 7))
            case "approx":
                absolute = number(argument(call, 2, "abs"))
                return Tolerance(absolute, number(argument(call, 1, "rel"), 0 if absolute else 1e-6))
            case "isclose" if called_name(call) in ("isclose", "math.isclose", "cmath.isclose"):
                return Tolerance(number(argument(call, None, "abs_tol")), number(argument(call, None, "rel_tol")))
            case "isclose" | "allclose" | "assert_allclose":
                return Tolerance(number(argument(call, 3, "atol"), 1e-8), number(argument(call, 2, "rtol"), 1e-5))
    return None


def _largest_magnitude(value: Any) -> float:
    if isinstance(value, dict | list | tuple):
        return max(map(_largest_magnitude, members_of(value)), default=0.0)
    if isinstance(value, int | float | complex) and abs(value) < 1e300:
        return abs(value)
    return 0.0
