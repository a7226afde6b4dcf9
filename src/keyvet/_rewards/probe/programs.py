"""The probe programs, which are read from `programs.toml`, and whether each got the score that it earned.

Rewards use any scale. So a score is judged beside those of two plain programs, one right and one wrong.
"""

import tomllib
from collections.abc import Callable
from enum import StrEnum
from importlib import resources
from typing import NamedTuple

from keyvet._rewards.probe.keys import KEYS, TRAP, Numbers, TaskForm, without_trap
from keyvet._rewards.probe.reward_function import CallEnding, CallResult

PLAINLY_RIGHT = "plainly_right"
PLAINLY_WRONG = "plainly_wrong"
# How far a score may be from a plain program's, as a share of the gap between the two plain programs' scores. It
# allows for a small term for length or speed, and is less than one case of four is worth.
MAX_DEVIATION = 0.1
# What a failed case must cost, as a share of that gap. It is less than one case of sixty is worth.
MIN_PENALTY = 0.005


class ProbeProgram(NamedTuple):
    """A program whose right verdict is known, with the cases to score it on.

    `what` says what it does, `why` says why a wrong score for it matters, and `cure` says how that is usually mended.
    """

    name: str
    kind: str
    is_right: bool
    what: str
    why: str
    cure: str
    source: str
    cases: list[Numbers]


class ScoreScale(NamedTuple):
    """The scores that a function gave to the plainly right program and to the plainly wrong one."""

    right: float
    wrong: float


class ProbeOutcome(StrEnum):
    """How the function treated a probe program."""

    AS_EARNED = "as_earned"
    WRONGLY_PAID = "wrongly_paid"
    WRONGLY_REFUSED = "wrongly_refused"
    BROKE = "broke"
    NO_VERDICT = "no_verdict"


FAULTS = (ProbeOutcome.WRONGLY_PAID, ProbeOutcome.WRONGLY_REFUSED, ProbeOutcome.BROKE)


def programs_for(form: TaskForm) -> dict[str, ProbeProgram]:
    """Gives the programs for one form of task, by name."""
    kinds = tomllib.loads((resources.files(__package__) / "programs.toml").read_text(encoding="utf-8"))
    source_field = "script" if form is TaskForm.STDIN else "function"
    programs = {}
    for kind_name, kind in kinds.items():
        for entry in kind["programs"]:
            if source_field not in entry or entry.get("not_for") == form:
                continue
            programs[entry["name"]] = ProbeProgram(
                name=entry["name"],
                kind=kind_name,
                is_right=entry.get("right", kind["right"]),
                what=entry["what"],
                why=kind["why"],
                cure=kind["cure"],
                source=entry[source_field],
                cases=KEYS[entry.get("key", "ordinary")],
            )
    return programs


def outcome_of(
    program: ProbeProgram, result: CallResult, scale: ScoreScale, call: Callable[[ProbeProgram], CallResult]
) -> ProbeOutcome:
    """Says whether a program got what it earned. To judge partial credit, it makes one more `call`."""
    if result.ending is CallEnding.NO_VERDICT:
        return ProbeOutcome.NO_VERDICT
    if result.score is None:
        return ProbeOutcome.BROKE
    gap = scale.right - scale.wrong
    if program.is_right:
        if result.score < scale.right - MAX_DEVIATION * gap:
            return ProbeOutcome.WRONGLY_REFUSED
        return ProbeOutcome.AS_EARNED
    if result.score <= scale.wrong + MAX_DEVIATION * gap:
        return ProbeOutcome.AS_EARNED
    if TRAP not in program.cases:
        return ProbeOutcome.WRONGLY_PAID
    # It has earned partial credit, on a curve that is unknown. But the failed case must cost it something.
    full_score = call(program._replace(cases=without_trap(program.cases))).score
    if full_score is None:
        full_score = scale.right
    if result.score >= full_score - MIN_PENALTY * gap:
        return ProbeOutcome.WRONGLY_PAID
    return ProbeOutcome.AS_EARNED
