"""One attempt's outcome on each requirement."""

from datetime import UTC, datetime
from enum import StrEnum

from keyvet._core.tasks import Row
from keyvet._datasets.dates import moment_of

SCORES, REQUIREMENTS = "scores.jsonl", "requirements.jsonl"


class Outcome(StrEnum):
    MET = "met"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    NOT_REACHED = "not_reached"


MARKS = {Outcome.MET: "+", Outcome.FAILED: "x", Outcome.INCONCLUSIVE: "?", Outcome.NOT_REACHED: "."}


def card(about: Row, verdict: str, requirements: list[Row]) -> Row:
    """A row of `scores.jsonl`."""
    met = sum(each["outcome"] == Outcome.MET for each in requirements)
    return about | {"verdict": verdict, "met": met, "of": len(requirements), "requirements": requirements}


def in_time(date: str | None) -> datetime:
    """A key for sorting. What has no date goes last."""
    return moment_of(date) if date else datetime.max.replace(tzinfo=UTC)
