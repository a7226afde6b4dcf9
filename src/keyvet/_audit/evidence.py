"""A case's row in the output: its diagnosis, what was done about it, and who said what."""

from keyvet._audit.diagnosis import OWN_FAULTS
from keyvet._core.diagnoses import Action, Diagnosis, Finding
from keyvet._core.observations import CaseResult
from keyvet._core.plans import ClaimStyle, Plan, UnparsedLines, paired
from keyvet._core.tasks import Program, Row
from keyvet._languages.python.runner.wording import deciding_call, shorten, show_outcome, show_request, show_value


def lost_case(lost: UnparsedLines) -> Row:
    return {
        "line": lost.line,
        "source": shorten(lost.text.strip()),
        "diagnosis": Diagnosis.BROKEN,
        "action": Action.DROPPED,
        "why": f"it does not parse: {lost.why}",
        "evidence": {"input": None, "expected": None, "panel": []},
    }


def described(plan: Plan, finding: Finding, action: Action, panel: list[Program]) -> Row:
    seen = finding.seen
    telling = next((sighting for sighting in seen if not sighting.passed), seen[0] if seen else None)
    call = deciding_call(telling.calls) if telling else None
    did = [
        {"program_id": member.program_id, "did": ", and on a rerun ".join(list(dict.fromkeys(map(_did, runs)))[:2])}
        for member, runs in zip(panel, finding.views, strict=False)
    ]
    did += [{"program_id": name, "did": _did(sighting)} for name, sighting in finding.attempts.items()]
    evidence = {
        "input": show_request(call.request) if call else None,
        "expected": _expected(plan, finding),
        "panel": did,
    }
    return {"diagnosis": finding.diagnosis, "action": action, "why": finding.why, "evidence": evidence}


def _expected(plan: Plan, finding: Finding) -> str | None:
    check = finding.case.check
    if check is None or check.raises is not None:
        return f"raises {' or '.join(check.raises or ['an exception'])}" if check else None
    pairs = [pair for sighting in finding.seen for pair in paired(check.claims, sighting)]
    claim, reading = next((pair for pair in pairs if not pair[1].holds), pairs[0] if pairs else (None, None))
    claim = claim or next(iter(check.claims), None)
    if reading and reading.expected is not None:
        return show_value(reading.expected)
    if claim is None:
        return None
    if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
        return f"something {claim.style.name.lower()}"
    return shorten(plan.expectation_of(finding.case, claim))


def _did(sighting: CaseResult | None) -> str:
    if sighting is None:
        return "did not reach it"
    call = deciding_call(sighting.calls)
    did = show_outcome(call.outcome) if call else "was not called"
    if sighting.ending in OWN_FAULTS:
        return f"{did}; the test then failed with {sighting.error}"
    reading = next((reading for reading in sighting.readings if not reading.holds), None)
    if reading and reading.actual is not None and not (call and call.outcome.value == reading.actual):
        return f"{did}; the test saw {show_value(reading.actual)}"
    return did
