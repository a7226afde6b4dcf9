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
from keyvet._languages.python.repair.values import agree, holds_float
from keyvet._languages.python.runner import plain
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import argument, called, dotted, last_part, literal, walk

# The share of a task's claims that must look at results in a looser way for that to be the task's way.
LOOSE_SHARE = 2 / 3
# A test looks at an argument soon after the call.
MAX_STEPS_BACK = 10


class Normalizer(StrEnum):
    """From the strictest to the loosest."""

    EXACT = ""
    LIST = "list"
    TUPLE = "tuple"
    SORTED = "sorted"
    SET = "set"
    TRUTH = "bool"

    def of(self, value: Any) -> Any:
        """NOT_PLAIN for a value that cannot be looked at in this way."""
        if self is Normalizer.EXACT or value is plain.NOT_PLAIN:
            return value
        try:
            return getattr(builtins, self)(value)
        except (TypeError, ValueError):
            return plain.NOT_PLAIN


@dataclass(frozen=True)
class ResultComparison:
    view: Normalizer
    leeway: Tolerance

    def sees_alike(self, expected: bytes, result: bytes) -> bool:
        try:
            wanted = self.view.of(plain.decode(expected))
            return agree(wanted, self.view.of(plain.decode(result)), self.leeway.around(wanted))
        except (ArithmeticError, ValueError, TypeError, RecursionError):
            return False


def sight_in(plans: Sequence[Plan], function: str, atol: float) -> ResultComparison:
    """The task's `atol`, if it has one, overrules the tolerance of its tests."""
    cases = [case for plan in plans if isinstance(plan, PythonPlan) for case in plan.cases]
    claims = [(case, claim) for case in cases if case.check for claim in case.check.claims]
    counts = Counter(view for case, claim in claims if (view := normalizer_of(claim, case, function)) is not None)
    counts[Normalizer.EXACT] += sum(len(plan.cases) for plan in plans) - len(cases)  # a pair names a whole result
    view = next((view for view, count in counts.items() if count >= LOOSE_SHARE * counts.total()), Normalizer.EXACT)
    read = [(_tolerance_of(claim, case), claim) for case, claim in claims]
    lenient = [leeway for leeway, _ in read if leeway]
    strict = sum(not leeway and holds_float(literal(claim.expected)) for leeway, claim in read)
    if atol or not lenient or len(lenient) < LOOSE_SHARE * (len(lenient) + strict):
        return ResultComparison(view, Tolerance(atol))
    return ResultComparison(view, sorted(lenient, key=sum)[len(lenient) // 2])


def normalizer_of(claim: PythonClaim, case: PythonStep, function: str) -> Normalizer | None:
    """None unless it names the value of a whole result. It may be about a part, a property or an argument."""
    if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
        return Normalizer.TRUTH
    if claim.actual is None or not claim.shows_result:
        return None
    view = _view_through(claim.actual, case, function)
    return Normalizer.SORTED if view is Normalizer.EXACT and claim.ignores_order else view


def _view_through(node: ast.expr, step: PythonStep, function: str) -> Normalizer | None:
    match node:
        case ast.Name(id=name):
            if setting := step.setting_of(name):
                return _view_through(*setting, function)
            return None if _is_an_argument(name, step, function) else Normalizer.EXACT
        case ast.List(elts=[ast.Call() as first, *_]) | ast.Tuple(elts=[ast.Call() as first, *_]):
            return _view_through(first, step, function)
        case ast.Call(func=ast.Name(id=name), args=[inner, *_]) if name != function and hasattr(builtins, name):
            within = _view_through(inner, step, function)
            if within is None or name == "round":
                return within
            return max(Normalizer(name), within, key=list(Normalizer).index) if name in list(Normalizer) else None
        case ast.Call(func=ast.Attribute(attr=name)) if name != function:
            return None
    return Normalizer.EXACT if isinstance(node, ast.Call | ast.Await) else None


def _is_an_argument(name: str, step: PythonStep, function: str) -> bool:
    earlier = (each for each in islice(step.predecessors(), MAX_STEPS_BACK) if not each.children)
    nodes = (node for each in earlier for node in walk(each.node))
    calls = (n for n in nodes if isinstance(n, ast.Call) and last_part(called(n)) in (function, "candidate"))
    return any(dotted(each) == name for call in calls for each in call.args)


class Tolerance(NamedTuple):
    absolute: float = 0.0
    relative: float = 0.0

    def around(self, value: Any) -> float:
        """One tolerance for all the numbers in a value."""
        scaled = self.relative * _magnitude(value) if self.relative else 0.0
        return max(self.absolute, float(f"{scaled:.2g}"))


def _tolerance_of(claim: PythonClaim, case: PythonStep) -> Tolerance | None:
    """None if it allows none, or none that its text shows."""

    def number(node: ast.expr | None, default: float = 0.0) -> float:
        setting = case.setting_of(node.id) if isinstance(node, ast.Name) else None
        value = literal(setting[0] if setting else node)
        return float(value) if isinstance(value, int | float) and 0 <= value < 300 else default

    if claim.actual and called(claim.actual) == "round":
        return Tolerance(10 ** -number(argument(claim.actual, 1, "ndigits")))
    if claim.style is not ClaimStyle.CLOSE:
        return None
    match claim.node:
        case (
            ast.Compare(left=bound, ops=[ast.Gt() | ast.GtE()])
            | ast.Compare(ops=[ast.Lt() | ast.LtE()], comparators=[bound])
        ):
            return Tolerance(number(bound)) if number(bound) else None
    for call in walk(claim.node):
        match last_part(called(call)):
            case "round" | "assertAlmostEqual" as name:
                places = argument(call, 1, "ndigits") if name == "round" else argument(call, 2, "places")
                return Tolerance(number(argument(call, None, "delta")) or 10 ** -number(places, 7))
            case "approx":
                absolute = number(argument(call, 2, "abs"))
                return Tolerance(absolute, number(argument(call, 1, "rel"), 0 if absolute else 1e-6))
            case "isclose" if called(call) in ("isclose", "math.isclose", "cmath.isclose"):
                return Tolerance(number(argument(call, None, "abs_tol")), number(argument(call, None, "rel_tol")))
            case "isclose" | "allclose" | "assert_allclose":
                return Tolerance(number(argument(call, 3, "atol"), 1e-8), number(argument(call, 2, "rtol"), 1e-5))
    return None


def _magnitude(value: Any) -> float:
    if isinstance(value, dict | list | tuple):
        return max(map(_magnitude, value.values() if isinstance(value, dict) else value), default=0.0)
    return abs(value) if isinstance(value, int | float | complex) and abs(value) < 1e300 else 0.0
