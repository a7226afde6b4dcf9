"""Read how far a test lets a number be from the one that it names."""

import ast
from typing import Any, NamedTuple

from keyvet._core.plans import ClaimStyle
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import argument, called, last_part, literal, walk


class Tolerance(NamedTuple):
    absolute: float = 0.0
    relative: float = 0.0

    def around(self, value: Any) -> float:
        """One tolerance for all the numbers in a value."""
        scaled = self.relative * _magnitude(value) if self.relative else 0.0
        return max(self.absolute, float(f"{scaled:.2g}"))


def leeway_of(claim: PythonClaim, case: PythonStep) -> Tolerance | None:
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
