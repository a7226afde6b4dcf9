"""The inputs on which a task's correct programs differed, and what those say about the task and about other inputs."""

import math
from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from keyvet._core.observations import RETURNED, Outcome
from keyvet._core.tasks import Program
from keyvet._generation.stdin.reading import DECIMAL
from keyvet._generation.stdin.recipes import Size
from keyvet._hardening.stdin.cases import Case, start_of
from keyvet._hardening.stdin.suites import OwnSuite
from keyvet._languages.python.runner import encoding

# The programs are taken to differ often if they do on this share of the small inputs, and on at least this many.
OFTEN_SHARE = 0.25
OFTEN_COUNT = 5
# A choice of a recipe is avoided once it has led to this many disputes, and to more of those than of agreements.
RISKY_COUNT = 3
# Two numbers this close are the same answer, worked out with too little precision.
NEAR = 0.01


class Cause(Enum):
    """What a dispute most likely shows."""

    # The task allows for rounding, but this input is too ill-conditioned even for that.
    PRECISION = auto()
    # Both answers are of one kind, so both may be right.
    ANOTHER_ANSWER = auto()
    # A program crashed, or gave a word where the other gave a number. The input is invalid, or the program is wrong.
    FAILURE = auto()


class Dispute(NamedTuple):
    """A valid input on which a correct program did not give the lead's answer."""

    case: Case
    program: Program
    outcome: Outcome
    cause: Cause


class Disputes:
    """The disputes over the small inputs of one task, beside the count of those that were agreed."""

    def __init__(self, suite: OwnSuite) -> None:
        self.found: list[Dispute] = []
        self._suite = suite
        self._agreed = 0
        self._disputed_choices = Counter[tuple[str, str]]()
        self._agreed_choices = Counter[tuple[str, str]]()

    def note_agreement(self, case: Case) -> None:
        self._agreed += not _is_meant_to_be_hard(case)
        self._agreed_choices.update(_choices_of(case))

    def add(self, case: Case, program: Program, outcome: Outcome) -> None:
        self.found.append(Dispute(case, program, outcome, self._cause_of(case, outcome)))
        self._disputed_choices.update(_choices_of(case))

    def are_often(self, *causes: Cause) -> bool:
        disputed = sum(each.cause in causes and not _is_meant_to_be_hard(each.case) for each in self.found)
        return disputed >= max(OFTEN_COUNT, OFTEN_SHARE * (disputed + self._agreed))

    def is_risky(self, case: Case) -> bool:
        """Whether inputs like this one are mostly disputed. If the programs agreed on it, that might be by chance."""
        disputed, agreed = self._disputed_choices, self._agreed_choices
        return any(disputed[choice] >= max(RISKY_COUNT, agreed[choice] + 1) for choice in _choices_of(case))

    def _cause_of(self, case: Case, outcome: Outcome) -> Cause:
        if outcome.kind is not RETURNED:
            return Cause.FAILURE
        ours, theirs = start_of(case.output).split(), start_of(outcome.value).split()
        if not (ours and theirs) or ours[0].isalpha() != theirs[0].isalpha():
            return Cause.FAILURE
        is_near = len(ours) == len(theirs) and all(map(_is_near, ours, theirs))
        return Cause.PRECISION if is_near and self._allows_rounding(case, ours) else Cause.ANOTHER_ANSWER

    def _allows_rounding(self, case: Case, tokens: list[str]) -> bool:
        """Whether the task would accept the lead's output with more digits, which holds for a checker too."""
        longer = [f"{token}0000001" if "." in token and DECIMAL.fullmatch(token) else token for token in tokens]
        return longer != tokens and self._suite.passes(case, encoding.encode(" ".join(longer) + "\n"), case.output)


def _is_meant_to_be_hard(case: Case) -> bool:
    return bool(case.recipe and case.recipe.size >= Size.TRIAL)


def _choices_of(case: Case) -> list[tuple[str, str]]:
    return list(case.recipe.choices.items()) if case.recipe else []


def _is_near(one: str, other: str) -> bool:
    try:
        return one == other or math.isclose(float(one), float(other), rel_tol=NEAR, abs_tol=NEAR)
    except ValueError:
        return False
