"""The rows of scores.jsonl and requirements.jsonl."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType

from keyvet._core.bigint_json import json_line
from keyvet._core.tasks import Id
from keyvet._reporting.rows import rows_in

SCORES = "scores.jsonl"
REQUIREMENTS = "requirements.jsonl"


class RequirementOutcome(StrEnum):
    """How one attempt did on one requirement."""

    MET = "met"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    NOT_REACHED = "not_reached"


# The character that stands for each outcome, on the screen and on the page.
MARKS = {
    RequirementOutcome.MET: "+",
    RequirementOutcome.FAILED: "x",
    RequirementOutcome.INCONCLUSIVE: "?",
    RequirementOutcome.NOT_REACHED: ".",
}


class RequirementResult(Struct):
    """One attempt's outcome on one requirement, with the evidence. Only a rung has `seconds`."""

    name: str
    outcome: RequirementOutcome
    evidence: str = ""
    seconds: float | UnsetType = UNSET


class AttemptScore(Struct, kw_only=True):
    """A row of scores.jsonl. Only a graded program has a task and a suite.

    `detail` says why the attempt could not be read, or gives the grade's reason. `met` and `of` count `requirements`.
    """

    attempt_id: Id
    author: str | None
    date: str | None
    task_id: Id | UnsetType = UNSET
    suite_id: Id | UnsetType = UNSET
    detail: str | None
    verdict: str
    met: int = 0
    of: int = 0
    requirements: list[RequirementResult]

    def __post_init__(self) -> None:
        self.met = sum(each.outcome is RequirementOutcome.MET for each in self.requirements)
        self.of = len(self.requirements)


class Requirement(Struct, kw_only=True):
    """What an attempt is scored on. A test case has a task, a suite and a source, and a rung has `needs`."""

    task_id: Id | UnsetType = UNSET
    suite_id: Id | UnsetType = UNSET
    name: str
    source: str | UnsetType = UNSET
    needs: list[str] | UnsetType = UNSET


class RequirementRow(Requirement, kw_only=True):
    """A row of requirements.jsonl: how many attempts had each outcome, and whether the requirement tells them apart."""

    met: int
    failed: int
    inconclusive: int
    not_reached: int
    tells_apart: bool
    why_not: str | None

    def count(self, outcome: RequirementOutcome) -> int:
        number: int = getattr(self, outcome)
        return number


def encode_row(row: AttemptScore | RequirementRow) -> bytes:
    return json_line(msgspec.to_builtins(row))


def read_scores(path: Path) -> Iterator[AttemptScore]:
    return (msgspec.convert(row, AttemptScore) for row in rows_in(path))


def read_requirements(path: Path) -> Iterator[RequirementRow]:
    return (msgspec.convert(row, RequirementRow) for row in rows_in(path))
