"""Rates as k of n, each with a 95% interval.

There is one function for each way in which trials can depend on each other: `within_suite` for independent trials,
`over_tasks` for trials that come in clusters, `mean_share` for units that count in part, and `paired_gain` for a
difference between two arms. Every random draw is seeded, so the same counts always give the same interval.
"""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import replace

TAIL = 0.025
RESAMPLES = 2000
# Enough to fix the ends of an interval for one unit to about a tenth of a point.
WEIGHT_DRAWS = 20_000
SEED = 0
NOT_MEASURED = "not measured"


class Rate(Struct, frozen=True):
    """k of n, with the ends of its interval. Where n is 0 there is no rate, and `note` says so.

    `k` is a sum of shares where a unit can count in part. `tasks` is given if the interval was resampled over tasks.
    """

    k: int | float
    n: int
    rate: float | None
    low: float | None
    high: float | None
    note: str | UnsetType = UNSET
    tasks: int | UnsetType = UNSET

    def with_interval(self) -> tuple[float, float, float]:
        """The rate and the two ends of its interval. Call this only if n is not 0."""
        assert self.rate is not None and self.low is not None and self.high is not None
        return self.rate, self.low, self.high


class SuiteRates(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How often some suites fail correct programs, and how often they fail wrong ones.

    `kept` is the share of the suites that a treatment keeps. It is given only where suites are counted.
    """

    kept: Rate | None = field(default=None, name="yield")
    false_rejection: Rate
    catch: Rate


class MutantRates(Struct, frozen=True):
    """How often some suites fail wrong mutants. No mutant is known to be correct, so there is no false rejection."""

    catch: Rate


class PairedGain(Struct, frozen=True):
    """The mean difference between two arms' rates, with its interval. It is None if they share no task."""

    gain: float | None
    low: float | None
    high: float | None
    tasks: int


class Share(NamedTuple):
    """One task's part of a rate. `units` is how many distinct things its n trials were made on."""

    k: float
    n: int
    units: int


def import_libraries() -> None:
    """Import what the intervals need, for a caller that has time to spare now."""
    import scipy.special  # noqa: F401


def unmeasured(note: str = NOT_MEASURED) -> Rate:
    return Rate(0, 0, None, None, None, note)


@lru_cache(maxsize=4096)
def clopper_pearson(k: float, n: int) -> tuple[float, float]:
    """The exact interval for k of n independent trials."""
    from scipy.special import betaincinv  # a third of a second, so not before it is needed

    low = float(betaincinv(k, n - k + 1, TAIL)) if k > 0 else 0.0
    high = float(betaincinv(k + 1, n - k, 1 - TAIL)) if k < n else 1.0
    return low, high


def within_suite(k: int, n: int) -> Rate:
    """The rate of independent trials, such as those of one suite on distinct programs."""
    if not n:
        return unmeasured()
    return _rate(k, n, *clopper_pearson(k, n))


def over_tasks(shares: Iterable[Share]) -> Rate:
    """The rate over many tasks. Its interval is a bootstrap over tasks, widened to the exact one for the units.

    Alone, a bootstrap gives no width at all to a count of zero, or to a single task.
    """
    counted = [share for share in shares if share.n]
    if not counted:
        return unmeasured()
    k = math.fsum(share.k for share in counted)
    n = sum(share.n for share in counted)
    units = sum(share.units for share in counted)
    resampled_low, resampled_high = _bootstrap(counted)
    exact_low, exact_high = clopper_pearson(k / n * units, units)
    rate = _rate(k, n, min(resampled_low, exact_low), max(resampled_high, exact_high))
    return replace(rate, tasks=len(counted))


def mean_share(shares: Iterable[float]) -> Rate:
    """The mean of one share for each unit, with Gaffke's interval (2005), which for all-or-none is Clopper-Pearson's.

    Each end is a quantile of the mean under random weights, with one more unit at that extreme. So unlike a bootstrap,
    it holds for a handful of units, and for units that all agree.
    """
    units_by_share = sorted(Counter(round(share, 9) for share in shares).items())
    k = math.fsum(share * units for share, units in units_by_share)
    n = sum(units for _, units in units_by_share)
    if all(share in (0, 1) for share, _ in units_by_share):
        return within_suite(int(k), n)
    import numpy

    draw = numpy.random.RandomState(SEED).standard_gamma
    sums = numpy.zeros(WEIGHT_DRAWS)
    weights = numpy.zeros(WEIGHT_DRAWS)
    for share, units in units_by_share:
        weight = draw(units, WEIGHT_DRAWS)
        sums += share * weight
        weights += weight
    unseen = draw(1, WEIGHT_DRAWS)
    low = numpy.quantile(sums / (weights + unseen), TAIL)
    high = numpy.quantile((sums + unseen) / (weights + unseen), 1 - TAIL)
    return _rate(k, n, float(low), float(high))


def paired_gain(differences: Sequence[float]) -> PairedGain:
    """The mean of one difference of shares for each task, with a bootstrap over tasks.

    Alone that is too narrow for a few dozen tasks, so it is widened to Student's interval. Where no task differs from
    the others, it allows for the share of tasks that could, unseen.
    """
    if not differences:
        return PairedGain(None, None, None, tasks=0)
    from scipy.special import stdtrit

    tasks = len(differences)
    mean = statistics.fmean(differences)
    if max(differences) - min(differences) < 1e-9:
        _, unseen = clopper_pearson(0, tasks)
        low = mean - unseen * (1 + mean)
        high = mean + unseen * (1 - mean)
    else:
        margin = float(stdtrit(tasks - 1, 1 - TAIL)) * statistics.stdev(differences) / math.sqrt(tasks)
        low, high = _bootstrap([Share(round(difference, 9), 1, 1) for difference in differences])
        low = max(min(low, mean - margin), -1.0)
        high = min(max(high, mean + margin), 1.0)
    return PairedGain(mean, low, high, tasks)


def pass_at(k: int, passed: int, samples: int) -> float:
    """The chance that k of the samples hold one that passes (Chen et al., 2021)."""
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)


def percent(rate: float) -> str:
    """A rate as a percentage. It is never rounded to 0% or to 100%, which are kept for none and for all."""
    if rate in (0, 1):
        return f"{rate:.0%}"
    if rate < 0.01:
        return f"{max(rate, 0.0001):.2%}"
    return f"{min(rate, 0.999):.1%}"


def percent_at_least(bound: float) -> str:
    """A lower bound as a percentage. It is rounded down, so that "at least" stays true."""
    return percent(math.floor(bound * 1000) / 1000)


def _bootstrap(shares: list[Share]) -> tuple[float, float]:
    import numpy

    # Tasks with the same counts are drawn together, so cost and result do not depend on their number or order.
    tasks_by_counts = sorted(Counter((share.k, share.n) for share in shares).items())
    counts = numpy.array([pair for pair, _ in tasks_by_counts], dtype=float)
    chances = [tasks / len(shares) for _, tasks in tasks_by_counts]
    # RandomState, because numpy promises that its stream never changes.
    draws = numpy.random.RandomState(SEED).multinomial(len(shares), chances, size=RESAMPLES)
    low, high = numpy.quantile((draws * counts[:, 0]).sum(1) / (draws * counts[:, 1]).sum(1), [TAIL, 1 - TAIL])
    return float(low), float(high)


def _rate(k: float, n: int, low: float, high: float) -> Rate:
    shown_k = int(k) if k == int(k) else round(k, 6)
    return Rate(shown_k, n, k / n, low, high)
