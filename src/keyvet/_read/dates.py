"""When an attempt was made."""

import re
from datetime import UTC, date, datetime

_MONTH_OR_YEAR = re.compile(r"\d{4}(-\d\d)?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)\b")


def as_text(value: object) -> str | None:
    """Parquet and Python give dates as objects."""
    text = value.isoformat() if isinstance(value, date) else "" if value is None else str(value).strip()
    return text or None


def moment_of(text: str) -> datetime:
    """In UTC, which is also taken where no zone is given. Day and month in either order would be a guess."""
    whole = f"{text}-01-01"[:10] if _MONTH_OR_YEAR.fullmatch(text) else text
    try:
        moment = datetime.fromisoformat(_YEAR_FIRST.sub(lambda m: f"{m[1]}-{m[2]:0>2}-{m[3]:0>2}", whole, 1))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"must start with the year, as in 2025-03-14 or 2025-03-14T09:30, not {text!r:.60}") from None


def day_of(text: str) -> str:
    """A month or a year stays one."""
    return text if _MONTH_OR_YEAR.fullmatch(text) else moment_of(text).date().isoformat()
