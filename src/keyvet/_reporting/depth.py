"""How closely a person should review what a key passes, from the worse ends of its intervals."""

from collections.abc import Iterable
from enum import StrEnum

from keyvet._core.rates import percent_at_least
from keyvet._core.tasks import Row

# The least lower bound that earns each depth.
LIGHT_FROM, STANDARD_FROM = 0.80, 0.40


class Depth(StrEnum):
    LIGHT = "LIGHT"
    STANDARD = "STANDARD"
    FULL = "FULL"


def review_depth(accept: float | None, catch: float | None) -> Depth:
    """From the lower 95% bounds on accepting correct programs and on catching wrong ones. None is not measured."""
    return depth_at(min(accept or 0.0, catch or 0.0))


def depth_at(bound: float, light: float = LIGHT_FROM, standard: float = STANDARD_FROM) -> Depth:
    return Depth.LIGHT if bound >= light else Depth.STANDARD if bound >= standard else Depth.FULL


def deeper(depth: Depth) -> Depth:
    return Depth.STANDARD if depth is Depth.LIGHT else Depth.FULL


def strictest(depths: Iterable[Depth]) -> Depth:
    """FULL if there is none."""
    return max(depths, key=list(Depth).index, default=Depth.FULL)


def review(rates: Row, catch_on: str = "programs") -> Row:
    """The depth that the rates `false_rejection` and `catch` earn, with its bounds and its reason."""
    rejected, catch = rates["false_rejection"]["high"], rates["catch"]["low"]
    accept = None if rejected is None else 1 - rejected
    if accept is None or catch is None:
        lacking = " or ".join(label for label, bound in (("correct", accept), ("wrong", catch)) if bound is None)
        why = f"not measured, since no held-out {lacking} program had a verdict"
    else:
        wrong = "wrong ones" if catch_on == "programs" else catch_on
        why = f"accepts at least {percent_at_least(accept)} of correct programs"
        why += f", catches at least {percent_at_least(catch)} of {wrong}"
    bounds = {"accept": accept, "catch": catch, "catch_on": catch_on}
    return {"review_depth": review_depth(accept, catch).value, "why": why, "bounds": bounds}
