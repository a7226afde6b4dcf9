"""Read the date of an attempt, which may be a moment, a day, a month or a year.

A date in digits that starts with its year is ISO 8601, give or take its separators and leading zeros, and the standard
library reads it. dateutil reads what people type otherwise, such as "14 March 2025". Left to itself, it would guess the
order of day and month, and take what is missing from today's date. Here either is an error.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

# No date is longer, and dateutil is slow on a long text.
MAX_CHARACTERS = 100

# How much of a moment's ISO form a date gives.
_YEAR = len("2025")
_MONTH = len("2025-03")
_DAY = len("2025-03-14")

_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:[-/](\d\d?))?")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[T ]+(\d\d?)(.*?)(?: UTC)?)?")
_NUMBER = re.compile(r"[\d.]+")
# dateutil takes "GMT+1" as POSIX does, for an hour behind. JavaScript and people mean an hour ahead.
_NAME_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)", re.IGNORECASE)
_EXAMPLES = "as in 2025-03-14, 14 March 2025 or 2025-03-14T09:30"


class _Date(NamedTuple):
    """The start of a year, a month or a day, or a moment in a day. `precision` says which."""

    start: datetime
    precision: int


def as_text(value: object) -> str | None:
    """The text of a field that holds a date. Parquet and Python give dates as objects."""
    if value is None:
        return None
    if isinstance(value, date):
        return value.isoformat()
    return str(value).strip() or None


def moment_of(text: str) -> datetime:
    """The moment in UTC, which is also taken where no zone is given.

    The message of a ValueError is worded to follow the name of the field.
    """
    return _read(text).start


def day_of(text: str) -> str:
    """The day in UTC, as in 2025-03-14. A month or a year stays one."""
    start, precision = _read(text)
    return start.isoformat()[:precision]


@lru_cache(maxsize=1024)
def _read(text: str) -> _Date:
    found = _read_iso(text) or _read_typed(text)
    if found:
        with suppress(ValueError, OverflowError):
            start = found.start.replace(tzinfo=found.start.tzinfo or UTC)
            return _Date(start.astimezone(UTC), found.precision)
    raise ValueError(f"must be a real date, {_EXAMPLES}, not {text!r:.60}")


def _read_iso(text: str) -> _Date | None:
    with suppress(ValueError):
        if parts := _YEAR_OR_MONTH.fullmatch(text):
            year, month = parts.groups()
            return _Date(datetime(int(year), int(month or 1), 1), _MONTH if month else _YEAR)
        if parts := _YEAR_FIRST.fullmatch(text):
            year, month, day, packed_month, packed_day, hour, rest = parts.groups(default="")
            padded = f"{year}-{month or packed_month:0>2}-{day or packed_day:0>2}T{hour:0>2}{rest}"
            return _Date(datetime.fromisoformat(padded), _DAY)
    return None


def _read_typed(text: str) -> _Date | None:
    """The date as a person typed it, or None if it is no date. Raises ValueError if it leaves something to guess."""
    from dateutil import parser, tz

    if len(text) > MAX_CHARACTERS:
        return None
    if _NUMBER.fullmatch(text) and text.count(".") < 2:
        raise ValueError(f"is the number {text:.60}; a date in digits must start with the year, as in 2025-03-14")
    unknown_zones = []

    def zone(name: str | None, offset: int | None) -> tz.tzoffset:
        if name and offset is None:
            unknown_zones.append(name)
        return tz.tzoffset(name, offset or 0)

    # A part of the date that the text does not give comes from the default, and so differs between the two.
    cleaned = _NAME_BEFORE_OFFSET.sub("", text)
    try:
        start = parser.parse(cleaned, default=datetime(2000, 1, 1), tzinfos=zone)
        other = parser.parse(cleaned, default=datetime(2004, 3, 28), tzinfos=zone)
        day_first = parser.parse(cleaned, default=datetime(2000, 1, 1), tzinfos=zone, dayfirst=True)
    except (ValueError, ArithmeticError):
        return None

    year = f"{start.year:04}"
    numbers = re.findall(r"\d+", text)
    if start.year != other.year or year not in numbers:
        raise ValueError(f"must have a year of four digits, {_EXAMPLES}, not {text!r:.60}")
    if unknown_zones:
        raise ValueError(f"has the time zone {unknown_zones[0]}, which may mean several; give an offset such as +01:00")
    if start.date() != day_first.date() and numbers[0] != year:
        readings = f"{start.date()} or {day_first.date()}"
        raise ValueError(f"is {text!r:.60}, which could be {readings}; it must start with the year or name the month")
    if start == other:
        return _Date(start, _DAY)
    if start.month == other.month and start.day == 1 and start.time() == datetime.min.time():
        return _Date(start.replace(tzinfo=None), _MONTH)
    return None
