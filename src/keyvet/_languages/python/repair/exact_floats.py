"""Give a tolerance to a sound case that compares an inexact float exactly, and so demands one order of arithmetic."""

import re
from collections.abc import Iterator
from fractions import Fraction
from math import isfinite

from msgspec.structs import replace

from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.observations import CaseResult
from keyvet._core.plans import ClaimStyle, paired
from keyvet._core.tasks import Program
from keyvet._languages.python.repair.rewriting import with_tolerance
from keyvet._languages.python.runner import plain, requests
from keyvet._languages.python.runner.encoding import may_hold_fraction
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import called, last_part, literal, walk

REASON = "exact_float"
# A person writes no more digits than this. More are what is left of rounding.
MAX_MEANT_DIGITS = 12
_ROUNDS = re.compile(r"\b(round|quantize)\(")


def tolerance_edits(
    plan: PythonPlan, turns: list[Finding], rewritten: list[Edit], panel: list[Program], atol: float
) -> dict[Finding, list[Edit]]:
    """The edits for each sound turn of one case that needs any. They keep clear of the edits in `rewritten`."""
    loosened: dict[Finding, list[Edit]] = {}
    for turn in turns:
        check = plan.steps[turn.case.number].check
        if turn.diagnosis is not Diagnosis.SOUND or not (check and turn.seen):
            continue
        for claim, reading in paired(check.claims, turn.seen[0]):
            if claim.style is not ClaimStyle.EQUAL or not claim.expected or not claim.shows_result:
                continue
            if not _is_inexact(reading.expected or b"", turn.seen[0], panel) or _has_leeway(claim):
                continue
            expected = plan.source.of(claim.expected)
            edit = with_tolerance(plan, claim, expected, literal(claim.expected), atol)
            if not any(other.start < edit.end and edit.start < other.end for other in rewritten):
                loosened.setdefault(turn, []).append(replace(edit, reason=REASON))
    for turn in loosened:
        turn.why = "the panel passes it, but it demands one rounding of a float"
    return loosened


def _is_inexact(expected: bytes, sighting: CaseResult, panel: list[Program]) -> bool:
    """Whether it holds a float that another order of the same arithmetic could change."""
    if not may_hold_fraction(expected):
        return False
    arguments = (plain.decode(requests.unpack(call.request).arguments) for call in sighting.calls)
    given = {size for values in arguments for size in _sizes(values)}
    computed = set(_sizes(plain.decode(expected))) - given - {0.0}
    if any(float(f"{size:.{MAX_MEANT_DIGITS}g}") != size and not size.is_integer() for size in computed):
        return True
    if any(_ROUNDS.search(member.source) for member in panel):
        return False
    return any(map(_has_no_binary_form, computed)) and any(map(_has_no_binary_form, given))


def _has_no_binary_form(size: float) -> bool:
    """So it is for 0.1, but not for 0.5."""
    return Fraction(repr(size)) != Fraction(size)


def _sizes(value: object) -> Iterator[float]:
    """The finite floats in a value, without their signs."""
    if type(value) is float and isfinite(value):
        yield abs(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sizes(item)


def _has_leeway(claim: PythonClaim) -> bool:
    return any(last_part(called(node)) in ("round", "approx") for node in walk(claim.node))
