"""The intervals that studies report."""

import random

import pytest

from keyvet._core.rates import clopper_pearson, paired_gain


@pytest.mark.parametrize(
    ("k", "n", "bounds"),
    [(49, 49, (0.9275, 1)), (1, 50, (0.0005, 0.1065)), (0, 10, (0, 0.3085)), (5, 10, (0.1871, 0.8129))],
)
def test_exact_intervals_match_known_values(k, n, bounds):
    assert clopper_pearson(k, n) == pytest.approx(bounds, abs=5e-5)


def test_the_intervals_cover_the_truth_in_a_simulation():
    rng = random.Random(0)
    for truth in (0.02, 0.5, 0.9):
        intervals = [clopper_pearson(sum(rng.random() < truth for _ in range(49)), 49) for _ in range(2000)]
        assert sum(low <= truth <= high for low, high in intervals) >= 0.945 * len(intervals)
    # Three tasks in ten gain or lose, by a mean of 0.03 over all.
    steps, weights = (0, 0.25, 0.5, -0.25), (0.7, 0.14, 0.0467, 0.1133)
    gains = [paired_gain(rng.choices(steps, weights, k=40)) for _ in range(300)]
    assert sum(gain.low <= 0.03 <= gain.high for gain in gains) >= 0.92 * len(gains)
    assert paired_gain([0.0] * 30).high > 0.1
