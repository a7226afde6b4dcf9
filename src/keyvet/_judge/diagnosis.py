"""Give one turn of a case its diagnosis, from what each panel program did on each of its runs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from keyvet._cases.checks import Check
from keyvet._cases.claims import Claim, Style
from keyvet._cases.steps import Step
from keyvet._judge.sightings import Sighting
from keyvet._judge.values import all_agree
from keyvet._run.observations import Call, Ending, Kind, Reading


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


SET_ASIDE = (Diagnosis.SPEC_CONFLICT, Diagnosis.DISPUTED)
_OWN_FAULTS = (Ending.ERRORED, Ending.MISSING_NAME, Ending.HUNG, Ending.DIED)
_NO_VALUE = (Ending.RAISED, Ending.STOPPED)
_PROMISES_AN_ERROR = re.compile(r"\b(raise|throw)s?\b(?! NotImplemented)", re.IGNORECASE)

# By panel program, then by run of it. None where that run never came to this turn.
Views = list[list[Sighting | None]]


@dataclass(frozen=True)
class Spec:
    """What the task itself says."""

    text: str
    atol: float
    refuses: Callable[[bytes], bool]
    # The calls whose example in the text the panel contradicts, each with that example.
    contradicted: dict[bytes, str]


@dataclass(eq=False)
class Finding:
    case: Step
    diagnosis: Diagnosis
    why: str
    views: Views

    @property
    def seen(self) -> list[Sighting]:
        return [sighting for runs in self.views for sighting in runs if sighting]

    @property
    def row(self) -> int | None:
        return next((sighting.row for sighting in self.seen), None)


def diagnose_unreached(case: Step) -> Finding:
    if case.conditional and not (case.check and case.check.why_vacuous):
        return Finding(case, Diagnosis.SOUND, "the panel passes without reaching it", [])
    return Finding(case, Diagnosis.VACUOUS, "it never runs", [])


def diagnose(case: Step, views: Views, spec: Spec) -> Finding:
    assert case.check is not None
    return Finding(case, *_first_that_fits(case, case.check, views, spec), views)


def _first_that_fits(case: Step, check: Check, views: Views, spec: Spec) -> tuple[Diagnosis, str]:
    firsts = [runs[0] for runs in views]
    seen = [sighting for runs in views for sighting in runs if sighting]
    calls = [call for sighting in seen for call in sighting.calls]
    all_pass = all(sighting.passed for sighting in seen)

    if all(first and first.ending in _OWN_FAULTS for first in firsts):
        return Diagnosis.BROKEN, f"it fails in its own code: {seen[0].error}"
    if check.why_vacuous:
        return Diagnosis.VACUOUS, check.why_vacuous
    if case.independent and not calls:
        if all_pass:
            return Diagnosis.VACUOUS, "it does not depend on the program"
        return Diagnosis.BROKEN, "it fails whatever the program does"

    questions = list(dict.fromkeys(call.question for call in calls))
    if not all_pass and (example := next(filter(None, map(spec.contradicted.get, questions)), None)):
        return Diagnosis.SPEC_CONFLICT, f"the task's text gives {example}, and the panel contradicts it"

    raised = [call for call in calls if call.outcome.kind is Kind.RAISED and call.question.startswith(b"ask\ncall\n")]
    wants_exception = bool(raised) if all_pass else case.expects_exception
    if not wants_exception:
        if any(map(spec.refuses, questions)):
            return Diagnosis.INVALID_INPUT, "the task's contract refuses this input"
        if all(first and first.ending in _NO_VALUE for first in firsts):
            return Diagnosis.INVALID_INPUT, "no panel program gives a value for this input"
    if all_pass:
        if raised and not _is_promised(check, raised, spec.text):
            return Diagnosis.INVENTED, "the task names no such exception, and the panel raises it only by accident"
        return Diagnosis.SOUND, "the panel passes it"

    if not all(_alike(check, runs, None) and len({not run or run.passed for run in runs}) == 1 for runs in views):
        return Diagnosis.FLAKY, "a panel program differs from itself on a rerun or under another hash seed"
    if not _alike(check, firsts, spec.atol):
        return Diagnosis.DISPUTED, "the panel programs differ"
    failing = [claim for sighting in seen for claim, reading in paired(check, sighting) if not reading.holds]
    if failing and not wants_exception and all(claim.style is not Style.PROPERTY for claim in failing):
        is_near = any(sighting.passed for sighting in seen)
        return (
            Diagnosis.WRONG_VALUE,
            "it demands one rounding of a float" if is_near else "the panel agrees on another value",
        )
    if any(sighting.passed for sighting in seen):
        return Diagnosis.DISPUTED, "some panel programs pass it and some do not"
    if wants_exception:
        return Diagnosis.INVENTED, "it demands an exception that the panel does not raise"
    return Diagnosis.INVENTED, "it demands a property that the panel lacks"


def paired(check: Check, sighting: Sighting) -> list[tuple[Claim, Reading]]:
    return list(zip(check.claims, sighting.readings, strict=False))


def _alike(check: Check, sightings: list[Sighting | None], atol: float | None) -> bool:
    """Whether the runs did the same, so far as this case looks."""
    seen = [sighting for sighting in sightings if sighting]
    if len(seen) < len(sightings):
        return all(sighting.passed for sighting in seen)
    if len({Ending.FAILED if sighting.passed else sighting.ending for sighting in seen}) > 1:
        return False
    observed = [_observed(check, sighting) for sighting in seen]
    return len(set(map(len, observed))) == 1 and all(all_agree(values, atol) for values in zip(*observed, strict=True))


def _observed(check: Check, sighting: Sighting) -> list[bytes]:
    values = []
    for claim, reading in paired(check, sighting):
        if claim.style in (Style.TRUE, Style.FALSE):
            values.append(b"true" if reading.holds else b"false")
        elif claim.style is not Style.PROPERTY and reading.actual is not None:
            values += [reading.actual, reading.expected or b"null"]
        else:
            return [*values, *map(_result, sighting.calls)]
    return values or list(map(_result, sighting.calls))


def _result(call: Call) -> bytes:
    if call.outcome.kind is not Kind.RETURNED:
        return b'{"opaque":"no value"}'
    # Objects that stay with the program show what they are through the calls made on them.
    return b'{"opaque":"object"}' if call.outcome.value.startswith(b'{"handle"') else call.outcome.value


def _is_promised(check: Check, raised: list[Call], text: str) -> bool:
    if all(call.outcome.raised.on_purpose for call in raised):
        return True
    names = set(check.raises or ()) or {call.outcome.raised.name for call in raised}
    if not names.isdisjoint({"Exception", "BaseException"}):
        return bool(_PROMISES_AN_ERROR.search(text))
    return any(re.search(rf"\b{re.escape(name)}\b", text) for name in names if name)
