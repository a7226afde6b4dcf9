"""When an attempt was made."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime

_MONTH_OR_YEAR = re.compile(r"(\d{4})(?:[-/](\d\d?))?")
# A longer run of digits is a Unix time, which `fromisoformat` could take for a day in the 1700s.
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[T ]+(\d\d?)(.*?)(?: UTC)?)?")


def as_text(value: object) -> str | None:
    """Parquet and Python give dates as objects."""
    text = value.isoformat() if isinstance(value, date) else "" if value is None else str(value).strip()
    return text or None


def moment_of(text: str) -> datetime:
    """In UTC, which is also taken where no zone is given. Day and month in either order would be a guess."""
    with suppress(ValueError, OverflowError):
        if period := _MONTH_OR_YEAR.fullmatch(text):
            return datetime(int(period[1]), int(period[2] or 1), 1, tzinfo=UTC)
        if m := _YEAR_FIRST.fullmatch(text):
            moment = datetime.fromisoformat(f"{m[1]}-{m[2] or m[4]:0>2}-{m[3] or m[5]:0>2}T{m[6] or 0:0>2}{m[7] or ''}")
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    wanted = "must start with the year and be a real date, as in 2025-03-14 or 2025-03-14T09:30"
    raise ValueError(f"{wanted}, not {text!r:.60}")


def day_of(text: str) -> str:
    """A month or a year stays one."""
    day, period = moment_of(text).date().isoformat(), _MONTH_OR_YEAR.fullmatch(text)
    return day.rsplit("-", 1 if period[2] else 2)[0] if period else day
