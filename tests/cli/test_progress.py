"""The share of the work that progress shows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyvet._cli.progress import ShareDone


def test_steady_work_shows_the_plain_share():
    share = ShareDone()
    assert [share.update(done, 4) for done in range(5)] == pytest.approx([0, 0.25, 0.5, 0.75, 1])


def test_work_that_turns_up_is_spread_over_the_share_that_is_left():
    share = ShareDone()
    assert [share.update(*step) for step in [(1, 2), (2, 6), (6, 6)]] == pytest.approx([0.5, 0.6, 1])


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50))))
def test_it_never_goes_backwards_or_past_the_end(steps):
    share = ShareDone()
    shown = [0, *(share.update(done, total) for done, total in steps), 1]
    assert shown == sorted(shown)
