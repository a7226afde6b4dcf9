"""Rates as k of n with a 95% interval."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType

from keyvet._core.tasks import Row

TAIL = 0.025
RESAMPLES = 2000
# Enough to fix the ends of an interval for one unit to about a tenth of a point.
WEIGHINGS = 20_000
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


def as_rate(row: Row) -> Rate:
    return msgspec.convert(row, Rate)


class Share(NamedTuple):
    """One task's part of a rate. `units` is how many distinct things its n trials were made on."""

    k: float
    n: int
    units: int


@lru_cache(maxsize=4096)
def clopper_pearson(k: float, n: int) -> tuple[float, float]:
    from scipy.special import betaincinv  # a third of a second, so not before it is needed

    low = float(betaincinv(k, n - k + 1, TAIL)) if k > 0 else 0.0
    high = float(betaincinv(k + 1, n - k, 1 - TAIL)) if k < n else 1.0
    return low, high


def within_suite(k: int, n: int) -> Row:
    return _rate(k, n, clopper_pearson(k, n) if n else None)


def over_tasks(shares: Iterable[Share]) -> Row:
    """A bootstrap over tasks, widened to the exact interval for the distinct units.

    Alone, a bootstrap gives no width at all to a count of zero, or to a single task.
    """
    counted = [share for share in shares if share.n]
    k, n, units = math.fsum(s.k for s in counted), sum(s.n for s in counted), sum(s.units for s in counted)
    if not n:
        return _rate(0, 0, None)
    resampled, exact = _bootstrap(counted), clopper_pearson(k / n * units, units)
    return _rate(k, n, (min(resampled[0], exact[0]), max(resampled[1], exact[1]))) | {"tasks": len(counted)}


def mean_share(shares: Iterable[float]) -> Row:
    """The mean of one share for each unit, with Gaffke's interval (2005), which for all-or-none is Clopper-Pearson's.

    Each end is a quantile of the mean under random weights, with one more unit at that extreme. So unlike a bootstrap,
    it holds for a handful of units, and for units that all agree.
    """
    kinds = sorted(Counter(round(share, 9) for share in shares).items())
    k, n = math.fsum(share * units for share, units in kinds), sum(units for _, units in kinds)
    if all(share in (0, 1) for share, _ in kinds):
        return within_suite(int(k), n)
    import numpy

    draw, sums, weights = numpy.random.RandomState(SEED).standard_gamma, 0.0, 0.0
    for share, units in kinds:
        weight = draw(units, WEIGHINGS)
        sums, weights = sums + share * weight, weights + weight  # type: ignore[assignment]
    unseen = draw(1, WEIGHINGS)
    low, high = (
        numpy.quantile(sums / (weights + unseen), TAIL),
        numpy.quantile((sums + unseen) / (weights + unseen), 1 - TAIL),
    )
    return _rate(k, n, (float(low), float(high)))


def paired_gain(differences: Sequence[float]) -> Row:
    """The mean of one difference of shares for each task, with a bootstrap over tasks.

    Alone that is too narrow for a few dozen tasks, so it is widened to Student's interval. Where no task differs from
    the others, it allows for the share of tasks that could, unseen.
    """
    if not differences:
        return {"gain": None, "low": None, "high": None, "tasks": 0}
    from scipy.special import stdtrit

    tasks, mean = len(differences), statistics.fmean(differences)
    if max(differences) - min(differences) < 1e-9:
        unseen = clopper_pearson(0, tasks)[1]
        low, high = mean - unseen * (1 + mean), mean + unseen * (1 - mean)
    else:
        margin = float(stdtrit(tasks - 1, 1 - TAIL)) * statistics.stdev(differences) / math.sqrt(tasks)
        low, high = _bootstrap([Share(round(difference, 9), 1, 1) for difference in differences])
        low, high = max(min(low, mean - margin), -1.0), min(max(high, mean + margin), 1.0)
    return {"gain": mean, "low": low, "high": high, "tasks": len(differences)}


def pass_at(k: int, passed: int, samples: int) -> float:
    """The chance that k of the samples hold one that passes (Chen et al., 2021)."""
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)


def percent(rate: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if rate in (0, 1):
        return f"{rate:.0%}"
    return f"{max(rate, 0.0001):.2%}" if rate < 0.01 else f"{min(rate, 0.999):.1%}"


def percent_at_least(bound: float) -> str:
    """Rounded up, "at least" would be false."""
    return percent(math.floor(bound * 1000) / 1000)


def _bootstrap(shares: list[Share]) -> tuple[float, float]:
    import numpy

    # Tasks with the same counts are drawn together, so cost and result do not depend on their number or order.
    kinds = sorted(Counter((share.k, share.n) for share in shares).items())
    counts = numpy.array([pair for pair, _ in kinds], dtype=float)
    chances = [tasks / len(shares) for _, tasks in kinds]
    # RandomState, because numpy promises that its stream never changes.
    draws = numpy.random.RandomState(SEED).multinomial(len(shares), chances, size=RESAMPLES)
    low, high = numpy.quantile((draws * counts[:, 0]).sum(1) / (draws * counts[:, 1]).sum(1), [TAIL, 1 - TAIL])
    return float(low), float(high)


def _rate(k: float, n: int, interval: tuple[float, float] | None) -> Row:
    if interval is None:
        return {"k": 0, "n": 0, "rate": None, "low": None, "high": None, "note": NOT_MEASURED}
    return {"k": int(k) if k == int(k) else round(k, 6), "n": n, "rate": k / n, "low": interval[0], "high": interval[1]}
