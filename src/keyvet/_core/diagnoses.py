"""The diagnoses that a case can get, the findings that carry them, and the actions that follow."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from keyvet._core.observations import CaseResult
from keyvet._core.plans import Step
from keyvet._core.tasks import Id, Row


class Action(StrEnum):
    KEPT = "kept"
    REWRITTEN = "rewritten"
    DROPPED = "dropped"
    SET_ASIDE = "set_aside"


class Diagnosis(StrEnum):
    """In order: a case gets the first that fits."""

    BROKEN = "broken"
    VACUOUS = "vacuous"
    SPEC_CONFLICT = "spec_conflict"
    INVALID_INPUT = "invalid_input"
    FLAKY = "flaky"
    DISPUTED = "disputed"
    WRONG_VALUE = "wrong_value"
    INVENTED = "invented"
    SOUND = "sound"


class Instability(StrEnum):
    """Why a result is not the same on every run."""

    CHANCE = "a panel program differs from itself on a rerun or under another hash seed"
    SET_ORDER = "the result depends on the order of a set, which changes with the hash seed"
    DATE = "the result depends on the date or the time of day"
    ZONE = "the result depends on the time zone"


# By panel program, then by run of it. None where that run never came to this turn.
Views = list[list[CaseResult | None]]


@dataclass(eq=False)
class Finding:
    """The diagnosis of one turn of a case."""

    case: Step
    diagnosis: Diagnosis
    why: str
    views: Views
    turn: int = 0
    # Whether the fault shows only in what the panel did, and not in the test's or the task's own text.
    rests_on_panel: bool = False
    # Whether the test may be right after all, so that a person should decide.
    is_question: bool = False
    # What the unlabelled attempts that were heard did.
    attempts: dict[Id, CaseResult] = field(default_factory=dict)

    @property
    def is_set_aside(self) -> bool:
        return self.is_question or self.diagnosis in (Diagnosis.SPEC_CONFLICT, Diagnosis.DISPUTED)

    def set_aside(self, doubt: str) -> None:
        """Make it a question, since the test may be right."""
        self.diagnosis, self.why = Diagnosis.DISPUTED, f"{self.why}, but {doubt}"

    @property
    def seen(self) -> list[CaseResult]:
        return [sighting for runs in self.views for sighting in runs if sighting]

    @property
    def row(self) -> int | None:
        return next((sighting.row for sighting in self.seen), None)


def counts_of(cases: list[Row]) -> dict[str, Counter[str]]:
    """The diagnoses and actions of some cases, where each row of a loop or a helper counts by itself."""
    counts = {"diagnoses": Counter[str](), "actions": Counter[str]()}
    for case in cases:
        own = case.get("counts") or {"diagnoses": [case["diagnosis"]], "actions": [case["action"]]}
        for name, counter in counts.items():
            counter.update(own[name])
    return counts
