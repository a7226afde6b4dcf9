"""What a key's rates amount to: how closely to review what it passes, and whether it meets the user's thresholds.

Both are judged on the worse end of each interval, so a small sample earns little.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._core.rates import SuiteRates, percent_at_least

# The least lower bound that earns each depth.
LIGHT_FROM = 0.80
STANDARD_FROM = 0.40

CatchOn = Literal["programs", "mutants"]


class Depth(StrEnum):
    """How closely a person should review the programs that a key passes, from least to most."""

    LIGHT = "LIGHT"
    STANDARD = "STANDARD"
    FULL = "FULL"


class ReviewBounds(Struct, frozen=True):
    """The lower 95% bounds on accepting correct programs and on catching wrong ones. None means not measured."""

    accept: float | None
    catch: float | None
    catch_on: CatchOn


class Assessment(Struct, frozen=True):
    """A review depth, with the reason for it and the rates that earned it."""

    review_depth: str
    why: str
    bounds: ReviewBounds
    figures: SuiteRates


class ThresholdResult(Struct, frozen=True):
    """Whether a rate met one of the user's thresholds. A rate that was not measured meets none."""

    name: str
    limit: float
    worse_end: float | None
    met: bool


@dataclass(frozen=True)
class Thresholds:
    """The limits that a user sets on false rejection and on catch."""

    max_false_rejection: float | None = None
    min_catch: float | None = None

    def __post_init__(self) -> None:
        for name, share in asdict(self).items():
            if share is not None and not 0 <= share <= 1:
                raise InputError(f"{name} must be a share from 0 to 1, such as 0.05 for 5%, not {share}")

    def check(self, rates: SuiteRates) -> list[ThresholdResult]:
        """One result for each threshold that is set."""
        results = []
        if self.max_false_rejection is not None:
            high = rates.false_rejection.high
            is_met = high is not None and high <= self.max_false_rejection
            results.append(ThresholdResult("max_false_rejection", self.max_false_rejection, high, is_met))
        if self.min_catch is not None:
            low = rates.catch.low
            is_met = low is not None and low >= self.min_catch
            results.append(ThresholdResult("min_catch", self.min_catch, low, is_met))
        return results


def assess(rates: SuiteRates, catch_on: CatchOn = "programs") -> Assessment:
    """Find the review depth that these rates earn. `catch_on` says what the catch was measured on."""
    most_rejected = rates.false_rejection.high
    accept = None if most_rejected is None else 1 - most_rejected
    bounds = ReviewBounds(accept, rates.catch.low, catch_on)
    return Assessment(review_depth(accept, bounds.catch).value, _reason(bounds), bounds, rates)


def review_depth(accept: float | None, catch: float | None) -> Depth:
    """The depth that the worse of two lower bounds earns. One that was not measured counts as 0."""
    return depth_at(min(accept or 0.0, catch or 0.0))


def depth_at(bound: float, light: float = LIGHT_FROM, standard: float = STANDARD_FROM) -> Depth:
    if bound >= light:
        return Depth.LIGHT
    if bound >= standard:
        return Depth.STANDARD
    return Depth.FULL


def deeper(depth: Depth) -> Depth:
    return Depth.STANDARD if depth is Depth.LIGHT else Depth.FULL


def strictest(depths: Iterable[Depth]) -> Depth:
    """The deepest of the depths, or FULL if there is none."""
    return max(depths, key=list(Depth).index, default=Depth.FULL)


def _reason(bounds: ReviewBounds) -> str:
    if bounds.accept is None or bounds.catch is None:
        by_label = {"correct": bounds.accept, "wrong": bounds.catch}
        lacking = " or ".join(label for label, bound in by_label.items() if bound is None)
        return f"not measured, since no held-out {lacking} program had a verdict"
    wrong = "wrong ones" if bounds.catch_on == "programs" else bounds.catch_on
    return (
        f"accepts at least {percent_at_least(bounds.accept)} of correct programs, "
        f"catches at least {percent_at_least(bounds.catch)} of {wrong}"
    )
