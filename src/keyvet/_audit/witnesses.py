"""Weigh one reference's word against a test, with the help of unlabelled attempts."""

from functools import partial

from keyvet._audit.diagnosis import Spec, alike, got_no_value
from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.observations import CaseResult, Ending, OutcomeKind
from keyvet._core.tasks import Id
from keyvet._languages.python.runner.encoding import raised_in
from keyvet._languages.python.runner.wording import deciding_call

# Of the attempts on each side, this many are named in the evidence.
MAX_NAMED = 3


def can_be_confirmed(finding: Finding) -> bool:
    """Nothing that an attempt does shows that the reference is right to vary, or to run out of time."""
    return finding.diagnosis is not Diagnosis.FLAKY and not finding.is_question and bool(finding.views[0][0])


def weigh(finding: Finding, heard: dict[Id, CaseResult], credible: set[Id], spec: Spec) -> None:
    """Let the finding stand if attempts confirm it, and otherwise make it a question.

    `heard` is what each attempt did. Any of them can side with the test, but only a `credible` one can overrule it.
    """
    agreeing = [name for name, seen in heard.items() if name in credible and _agrees(finding, seen, spec)]
    siding = [name for name, seen in heard.items() if seen.passed]
    finding.attempts = {name: heard[name] for name in (*agreeing[:MAX_NAMED], *siding[:MAX_NAMED])}
    votes = f"attempts that agree with the reference: {len(agreeing)}, with the test: {len(siding)}"
    if len(agreeing) > len(siding):
        finding.why += f"; {votes}"
        return
    if finding.diagnosis is Diagnosis.FLAKY:
        finding.why = f"the only reference does not always pass it: {finding.why}"
    else:
        finding.why = f"the only reference {_did(finding)}; {votes if heard else 'no second program confirms that'}"
    finding.diagnosis = Diagnosis.DISPUTED


def _agrees(finding: Finding, attempt: CaseResult, spec: Spec) -> bool:
    check, reference = finding.case.check, finding.views[0][0]
    assert check and reference
    if attempt.passed or _raised(attempt) != _raised(reference):
        return False
    return alike(check, [reference, attempt], partial(spec.agree, finding.case, exactly=False))


def _raised(sighting: CaseResult) -> str | None:
    call = deciding_call(sighting.calls)
    return raised_in(call.outcome).name if call and call.outcome.kind is OutcomeKind.RAISED else None


def _did(finding: Finding) -> str:
    if any(seen.ending in (Ending.STOPPED, Ending.HUNG) for seen in finding.seen):
        return "does not finish it"
    return "crashes on it" if any(map(got_no_value, finding.seen)) else "fails it"
