"""The diagnoses that a case can get, the findings that carry them, and the actions that follow."""

from dataclasses import dataclass, field
from enum import StrEnum

from keyvet._core.observations import CaseResult
from keyvet._core.plans import Step
from keyvet._core.tasks import Id


class Action(StrEnum):
    """What the audit did with a case. One that is set aside is left for a person to settle."""

    KEPT = "kept"
    REWRITTEN = "rewritten"
    DROPPED = "dropped"
    SET_ASIDE = "set_aside"


class Diagnosis(StrEnum):
    """What is wrong with a case, if anything. A case gets the first of these that fits."""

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


# What the panel did on one turn of a case: by program, then by run. None where that run never came to this turn.
Views = list[list[CaseResult | None]]


@dataclass(eq=False)
class Finding:
    """The diagnosis of one turn of a case. A case takes a turn each time that it runs, as for each row of a table."""

    case: Step
    diagnosis: Diagnosis
    why: str
    views: Views
    turn: int = 0
    # Whether the fault shows only in what the panel did, and not in the test's or the task's own text.
    rests_on_panel: bool = False
    # Whether the test may be right after all, so that a person should decide.
    is_question: bool = False
    # The id by which a person can answer for its input, whether one has, and the answers that will then all do.
    question: str = ""
    is_decided: bool = False
    any_of: tuple[str, ...] = ()
    # What the unlabelled attempts that were heard did.
    attempts: dict[Id, CaseResult] = field(default_factory=dict)

    @property
    def is_set_aside(self) -> bool:
        return self.is_question or self.diagnosis in (Diagnosis.SPEC_CONFLICT, Diagnosis.DISPUTED)

    def set_aside(self, doubt: str) -> None:
        """Make the finding a question for a person, since the test may be right."""
        self.diagnosis = Diagnosis.DISPUTED
        self.why = f"{self.why}, but {doubt}"

    @property
    def seen(self) -> list[CaseResult]:
        """The results of every run that came to this turn."""
        return [result for runs in self.views for result in runs if result]

    @property
    def row(self) -> int | None:
        """The number of the row of a table that this turn ran on, if it ran on one."""
        return next((result.row for result in self.seen), None)
