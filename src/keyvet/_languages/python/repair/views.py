"""How a task's own tests look at a result. New cases look the same way, so as to demand no more than those do."""

import ast
import builtins
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import Any

from keyvet._core.plans import ClaimStyle, Plan
from keyvet._languages.python.repair.leeway import Tolerance, leeway_of
from keyvet._languages.python.repair.values import agree, holds_float
from keyvet._languages.python.runner import plain
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import called, dotted, last_part, literal, walk

# The share of a task's claims that must look at results in a looser way for that to be the task's way.
LOOSE_SHARE = 2 / 3
# A test looks at an argument soon after the call.
MAX_STEPS_BACK = 10


class View(StrEnum):
    """From the strictest to the loosest."""

    EXACT = ""
    LIST = "list"
    TUPLE = "tuple"
    SORTED = "sorted"
    SET = "set"
    TRUTH = "bool"

    def of(self, value: Any) -> Any:
        """NOT_PLAIN for a value that cannot be looked at in this way."""
        if self is View.EXACT or value is plain.NOT_PLAIN:
            return value
        try:
            return getattr(builtins, self)(value)
        except (TypeError, ValueError):
            return plain.NOT_PLAIN


@dataclass(frozen=True)
class Sight:
    view: View
    leeway: Tolerance

    def sees_alike(self, expected: bytes, result: bytes) -> bool:
        try:
            wanted = self.view.of(plain.decode(expected))
            return agree(wanted, self.view.of(plain.decode(result)), self.leeway.around(wanted))
        except (ArithmeticError, ValueError, TypeError, RecursionError):
            return False


def sight_in(plans: Sequence[Plan], function: str, atol: float) -> Sight:
    """The task's `atol`, if it has one, overrules the tolerance of its tests."""
    cases = [case for plan in plans if isinstance(plan, PythonPlan) for case in plan.cases]
    claims = [(case, claim) for case in cases if case.check for claim in case.check.claims]
    counts = Counter(view for case, claim in claims if (view := view_of(claim, case, function)) is not None)
    counts[View.EXACT] += sum(len(plan.cases) for plan in plans) - len(cases)  # a pair names a whole result
    view = next((view for view, count in counts.items() if count >= LOOSE_SHARE * counts.total()), View.EXACT)
    read = [(leeway_of(claim, case), claim) for case, claim in claims]
    lenient = [leeway for leeway, _ in read if leeway]
    strict = sum(not leeway and holds_float(literal(claim.expected)) for leeway, claim in read)
    if atol or not lenient or len(lenient) < LOOSE_SHARE * (len(lenient) + strict):
        return Sight(view, Tolerance(atol))
    return Sight(view, sorted(lenient, key=sum)[len(lenient) // 2])


def view_of(claim: PythonClaim, case: PythonStep, function: str) -> View | None:
    """None unless it names the value of a whole result. It may be about a part, a property or an argument."""
    if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
        return View.TRUTH
    if claim.actual is None or not claim.shows_result:
        return None
    view = _view_through(claim.actual, case, function)
    return View.SORTED if view is View.EXACT and claim.ignores_order else view


def _view_through(node: ast.expr, step: PythonStep, function: str) -> View | None:
    match node:
        case ast.Name(id=name):
            if setting := step.setting_of(name):
                return _view_through(*setting, function)
            return None if _is_an_argument(name, step, function) else View.EXACT
        case ast.List(elts=[ast.Call() as first, *_]) | ast.Tuple(elts=[ast.Call() as first, *_]):
            return _view_through(first, step, function)
        case ast.Call(func=ast.Name(id=name), args=[inner, *_]) if name != function and hasattr(builtins, name):
            within = _view_through(inner, step, function)
            if within is None or name == "round":
                return within
            return max(View(name), within, key=list(View).index) if name in list(View) else None
        case ast.Call(func=ast.Attribute(attr=name)) if name != function:
            return None
    return View.EXACT if isinstance(node, ast.Call | ast.Await) else None


def _is_an_argument(name: str, step: PythonStep, function: str) -> bool:
    earlier = (each for each in islice(step.predecessors(), MAX_STEPS_BACK) if not each.children)
    nodes = (node for each in earlier for node in walk(each.node))
    calls = (n for n in nodes if isinstance(n, ast.Call) and last_part(called(n)) in (function, "candidate"))
    return any(dotted(each) == name for call in calls for each in call.args)
