"""The dates and intervals that the figures of `keyvet score` rest on."""

import random

import pytest

from keyvet._core.rates import mean_share, within_suite
from keyvet._datasets.rows.dates import day_of


def test_dates_are_read_as_people_and_databases_write_them():
    days = {"2025": "2025", "2025/3": "2025-03", "20250314": "2025-03-14", "2025-03-14 9:30": "2025-03-14"}
    days |= {"2025-03-14 09:30:00 UTC": "2025-03-14", "2025.3.14T23:30:00.5-01:00": "2025-03-15"}
    assert {text: day_of(text) for text in days} == days


def test_the_interval_for_a_mean_share_holds_for_a_few_skewed_units():
    draw = random.Random(0)
    samples = [tuple(sorted(draw.choices([0.0, 0.9, 1.0], [1, 4, 5], k=5))) for _ in range(1000)]
    rates = {sample: mean_share(sample) for sample in set(samples)}
    assert sum(rates[sample].low <= 0.86 <= rates[sample].high for sample in samples) >= 950
    nearly, exact = mean_share([1e-6, 1e-6, 1, 1, 1]), within_suite(3, 5)
    assert (nearly.low, nearly.high) == pytest.approx((exact.low, exact.high), abs=0.01)
    assert mean_share([0.5] * 20).low > within_suite(10, 20).low + 0.1
