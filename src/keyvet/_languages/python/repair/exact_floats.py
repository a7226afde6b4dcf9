"""Give a tolerance to a sound case that compares an inexact float exactly.

Such a case passes the panel, but would fail a correct program that does the same arithmetic in another order.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from math import isfinite

from msgspec.structs import replace

from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.observations import CaseResult
from keyvet._core.plans import ClaimStyle, claims_with_results
from keyvet._core.tasks import Program
from keyvet._languages.python.repair.rewriting import with_tolerance
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.encoding import may_hold_fraction
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import called_name, last_part, literal, walk
from keyvet._languages.python.values import members_of

REASON = "exact_float"
# A person writes no more digits than this. More are what is left of rounding.
MAX_MEANT_DIGITS = 12
_ROUNDS = re.compile(r"\b(round|quantize)\(")


def tolerance_edits(
    plan: PythonPlan, findings: list[Finding], rewritten: list[Edit], panel: list[Program], atol: float
) -> dict[Finding, list[Edit]]:
    """The edits for each sound run of one case that needs any. They keep clear of the edits in `rewritten`."""
    edits: dict[Finding, list[Edit]] = {}
    for finding in findings:
        check = plan.steps[finding.case.number].check
        if finding.diagnosis is not Diagnosis.SOUND or not (check and finding.seen):
            continue
        result = finding.seen[0]
        for claim, reading in claims_with_results(check.claims, result):
            if claim.style is not ClaimStyle.EQUAL or not claim.expected or not claim.shows_result:
                continue
            if not _is_inexact(reading.expected or b"", result, panel) or _has_tolerance(claim):
                continue
            expected = plan.source.of(claim.expected)
            edit = with_tolerance(plan, claim, expected, literal(claim.expected), atol)
            if not any(other.start < edit.end and edit.start < other.end for other in rewritten):
                edits.setdefault(finding, []).append(replace(edit, reason=REASON))
    for finding in edits:
        finding.why = "the panel passes it, but it demands one rounding of a float"
    return edits


def _is_inexact(expected: bytes, result: CaseResult, panel: list[Program]) -> bool:
    """Whether an expected value holds a float that another order of the same arithmetic could change."""
    if not may_hold_fraction(expected):
        return False
    arguments = (encoding.decode(requests.unpack(call.request).arguments) for call in result.calls)
    given = {number for values in arguments for number in _floats_in(values)}
    computed = set(_floats_in(encoding.decode(expected))) - given - {0.0}
    if any(float(f"{number:.{MAX_MEANT_DIGITS}g}") != number and not number.is_integer() for number in computed):
        return True
    if any(_ROUNDS.search(member.source) for member in panel):
        return False
    return any(map(_has_no_binary_form, computed)) and any(map(_has_no_binary_form, given))


def _has_no_binary_form(number: float) -> bool:
    """Whether a float is only near to the decimal that it is written as, which is so for 0.1 but not for 0.5."""
    return Fraction(repr(number)) != Fraction(number)


def _floats_in(value: object) -> Iterator[float]:
    """The finite floats in a value, without their signs."""
    if type(value) is float and isfinite(value):
        yield abs(value)
    elif isinstance(value, dict | list | tuple):
        for item in members_of(value):
            yield from _floats_in(item)


def _has_tolerance(claim: PythonClaim) -> bool:
    return any(last_part(called_name(node)) in ("round", "approx") for node in walk(claim.node))
