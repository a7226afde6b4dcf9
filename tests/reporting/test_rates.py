"""Rates, their intervals, and how they are printed."""

import pytest

from keyvet._core.rates import Share, clopper_pearson, over_tasks, percent


def test_clopper_pearson():
    assert clopper_pearson(0, 10) == (0, pytest.approx(1 - 0.025 ** (1 / 10)))
    assert clopper_pearson(10, 10) == (pytest.approx(0.025 ** (1 / 10)), 1)
    assert clopper_pearson(5, 10) == pytest.approx((0.187086, 0.812914), abs=1e-6)


def test_a_count_of_zero_and_a_single_task_still_have_width():
    assert over_tasks([Share(0, 50, 5)] * 20).high == pytest.approx(clopper_pearson(0, 100)[1])
    alone = over_tasks([Share(5, 10, 10)])
    assert (alone.low, alone.high) == pytest.approx(clopper_pearson(5, 10))


def test_the_interval_is_wider_when_tasks_differ_and_ignores_their_order():
    uneven = [Share(100, 100, 100)] * 5 + [Share(0, 100, 100)] * 5
    assert over_tasks(uneven).low < 0.3 < 0.45 < over_tasks([Share(50, 100, 100)] * 10).low
    assert over_tasks(uneven) == over_tasks(uneven[::-1])


def test_nearly_is_never_printed_as_exactly():
    assert list(map(percent, (0, 1e-6, 0.5, 0.9996, 1))) == ["0%", "0.01%", "50.0%", "99.9%", "100%"]
