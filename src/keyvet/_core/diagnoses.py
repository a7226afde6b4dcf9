"""The diagnoses that a case can get, and the actions that follow from them."""

from collections import Counter
from enum import StrEnum

from keyvet._core.tasks import Row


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


def counts_of(cases: list[Row]) -> dict[str, Counter[str]]:
    """The diagnoses and actions of some cases, where each row of a loop or a helper counts by itself."""
    counts = {"diagnoses": Counter[str](), "actions": Counter[str]()}
    for case in cases:
        own = case.get("counts") or {"diagnoses": [case["diagnosis"]], "actions": [case["action"]]}
        for name, counter in counts.items():
            counter.update(own[name])
    return counts
