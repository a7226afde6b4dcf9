"""A date is read however it is typed, and nothing about it is guessed."""

from datetime import UTC, datetime

import pytest

from keyvet._datasets.rows.dates import day_of, moment_of


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("2025-03-14", ["14 March 2025", "Mar 14, 2025", "14/03/2025", "3/14/2025", "14.03.2025", "14-Mar-2025"]),
        ("2025-03-14", ["Friday, March 14th, 2025", "2025/3/14", "20250314", "2025 Mar 14"]),
        ("2025-03-04", ["4 March 2025", "March 4, 2025", "2025.3.4", "2025 03 04"]),
        ("2025-03-03", ["03/03/2025"]),
        ("2025-03", ["March 2025", "Mar-2025", "03/2025", "2025/3"]),
        ("2025-03-14T21:30", ["3/14/2025 9:30 PM", "2025-03-14 9:30pm", "Fri, 14 Mar 2025 21:30:00 GMT"]),
        ("2025-03-13T23:30", ["Fri Mar 14 2025 00:30:00 GMT+0100", "14 March 2025 00:30 +01:00"]),
    ],
)
def test_a_typed_date_is_the_same_as_a_clean_one(clean, typed):
    for text in typed:
        assert (day_of(text), moment_of(text)) == (clean[:10], moment_of(clean)), text


def test_a_month_or_a_year_starts_on_its_first_day():
    assert moment_of("March 2025") == datetime(2025, 3, 1, tzinfo=UTC)
    assert (moment_of("2025"), day_of("2025")) == (datetime(2025, 1, 1, tzinfo=UTC), "2025")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2025", "could be 2025-03-04 or 2025-04-03"),
        ("14 March", "a year of four digits"),
        ("14/03/25", "a year of four digits"),
        ("Friday", "a year of four digits"),
        ("09:30", "a year of four digits"),
        ("14 March 2025 09:30 CST", "the time zone CST"),
        ("1741944600", "is the number"),
        ("2025.03", "is the number"),
        ("Friday, March 2025", "a real date"),
        ("30 February 2025", "a real date"),
        ("2025-13-01", "a real date"),
        ("2025-03-14T09:30+99:00", "a real date"),
        ("0001-01-01T00:00+01:00", "a real date"),
        ("last week", "a real date"),
        ("14 March 2025 " * 100, "a real date"),
    ],
    ids=lambda text: text[:30],
)
def test_a_refusal_names_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        moment_of(text)
