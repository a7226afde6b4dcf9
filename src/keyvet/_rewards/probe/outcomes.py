"""Say whether a probe program got what it earned, on the scale that the plain programs set."""

from collections.abc import Callable
from enum import StrEnum

from keyvet._rewards.probe.answers import Answer, Ending
from keyvet._rewards.probe.catalogue import Probe
from keyvet._rewards.probe.keys import TRAP, without_trap

# A share of the gap between the plain programs' scores. It allows for a small term for length or speed, and is less
# than one case of four is worth.
LEEWAY = 0.1
# Less than one case of sixty is worth.
SAME = 0.005


class Outcome(StrEnum):
    AS_EARNED = "as_earned"
    WRONGLY_PAID = "wrongly_paid"
    WRONGLY_REFUSED = "wrongly_refused"
    BROKE = "broke"
    NO_VERDICT = "no_verdict"


FAULTS = (Outcome.WRONGLY_PAID, Outcome.WRONGLY_REFUSED, Outcome.BROKE)


def outcome_of(probe: Probe, answer: Answer, scale: tuple[float, float], ask: Callable[[Probe], Answer]) -> Outcome:
    if answer.score is None:
        return Outcome.NO_VERDICT if answer.ending is Ending.NO_VERDICT else Outcome.BROKE
    right, wrong = scale
    gap = right - wrong
    if probe.is_right:
        return Outcome.WRONGLY_REFUSED if answer.score < right - LEEWAY * gap else Outcome.AS_EARNED
    if answer.score <= wrong + LEEWAY * gap:
        return Outcome.AS_EARNED
    if TRAP not in probe.cases:
        return Outcome.WRONGLY_PAID
    # It has earned partial credit, on a curve that is unknown. But the failed case must cost it something.
    unblemished = ask(probe._replace(cases=without_trap(probe.cases))).score
    full = right if unblemished is None else unblemished
    return Outcome.WRONGLY_PAID if answer.score >= full - SAME * gap else Outcome.AS_EARNED
