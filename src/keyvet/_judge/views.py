"""How a task's own tests look at a result. New cases look the same way, so as to demand no more than those do."""

import ast
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Any

from keyvet._cases.claims import Claim, Style
from keyvet._cases.plan import Plan
from keyvet._cases.syntax import called, last_part
from keyvet._judge.values import agree
from keyvet._run import plain

# The share of a task's claims that must look at results in a looser way for that to be the task's way.
LOOSE_SHARE = 2 / 3


class View(StrEnum):
    EXACT = ""
    SORTED = "sorted"
    SET = "set"
    TRUTH = "bool"

    def of(self, value: Any) -> Any:
        """NOT_PLAIN for a value that cannot be looked at in this way."""
        if self is View.EXACT or value is plain.NOT_PLAIN:
            return value
        try:
            return sorted(value) if self is View.SORTED else set(value) if self is View.SET else bool(value)
        except (TypeError, ValueError):
            return plain.NOT_PLAIN

    def sees_alike(self, one: bytes, other: bytes, atol: float) -> bool:
        try:
            return agree(self.of(plain.decode(one)), self.of(plain.decode(other)), atol)
        except (ArithmeticError, ValueError, TypeError, RecursionError):
            return False


def view_in(plans: Iterable[Plan]) -> View:
    claims = (claim for plan in plans for case in plan.cases if case.check for claim in case.check.claims)
    counts = Counter(_view(claim) for claim in claims if claim.style is not Style.PROPERTY)
    return next((view for view, count in counts.items() if count >= LOOSE_SHARE * counts.total()), View.EXACT)


def _view(claim: Claim) -> View:
    if claim.style in (Style.TRUE, Style.FALSE):
        return View.TRUTH
    if last_part(called(claim.method)) == "assertCountEqual":
        return View.SORTED
    is_wrapped = isinstance(claim.actual, ast.Call) and called(claim.actual) in (View.SORTED, View.SET, View.TRUTH)
    return View(called(claim.actual)) if is_wrapped else View.EXACT
