"""Apply a person's decisions to the findings on a suite.

The trusted programs have already been made to give each decided value, so a test that names it has passed and one that
names another has a wrong value. What is left to do here is to put such findings beyond doubt.
"""

from keyvet._core.decisions import DecisionKind, PersonsDecision
from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.edits import Edit
from keyvet._core.observations import CaseResult
from keyvet._core.plans import ClaimStyle, Plan
from keyvet._execution.decisions import Decisions, encoded_result
from keyvet._languages.python.new_cases.comparison import Normalizer, normalizer_of
from keyvet._languages.python.runner.display import deciding_call
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.values import all_agree

_NOT_ABOUT_THE_INPUT = (Diagnosis.BROKEN, Diagnosis.VACUOUS)


def apply_decisions(findings: list[Finding], decisions: Decisions, has_checker: bool) -> None:
    """Give each faulty finding the id of its question, and settle those that a person has answered."""
    for finding in findings:
        result = _telling_result(finding)
        if result is None or (finding.diagnosis is Diagnosis.SOUND and not decisions):
            continue
        finding.question = decisions.question_about(result.calls)
        decision = decisions.on(finding.question)
        for call in result.calls:
            if decisions.is_outside(call.request):
                decision = decisions.about(call.request)
        if decision and finding.diagnosis not in _NOT_ABOUT_THE_INPUT:
            _settle(finding, result, decision, has_checker)


def _telling_result(finding: Finding) -> CaseResult | None:
    results = [result for result in finding.seen if result.calls]
    return min(results, key=lambda result: result.passed, default=None)


def _settle(finding: Finding, result: CaseResult, decision: PersonsDecision, has_checker: bool) -> None:
    is_sound = finding.diagnosis is Diagnosis.SOUND
    if decision.decision is DecisionKind.OUTSIDE:
        if is_sound and finding.case.expects_exception:  # it gives such an input on purpose
            return
        diagnosis, why = Diagnosis.INVALID_INPUT, "a person decided that its input is outside the task"
    elif decision.decision is DecisionKind.ANY_OF and not has_checker:
        claims = finding.case.check.claims if finding.case.check else []
        if is_sound and all(claim.style is ClaimStyle.PROPERTY for claim in claims):
            return
        diagnosis, why = Diagnosis.INVENTED, "it demands one answer, and a person decided that several will do"
        finding.any_of = decision.values
    elif is_sound:
        finding.why = "a person decided on its value"
        return
    elif finding.diagnosis in (Diagnosis.WRONG_VALUE, Diagnosis.INVENTED) and _was_given(result, decision):
        diagnosis, why = finding.diagnosis, "a person decided on another value"
    else:
        finding.why += "; a person's decision on it could not be applied"
        return
    finding.diagnosis, finding.why = diagnosis, why
    finding.rests_on_panel = finding.is_question = False
    finding.is_decided = True


def _was_given(result: CaseResult, decision: PersonsDecision) -> bool:
    """Whether the program gave a decided value. It cannot be made to where objects are involved."""
    call = deciding_call(result.calls)
    assert call
    given = [call.outcome.value, *(reading.actual for reading in result.claim_results if reading.actual)]
    decided = [encoded_result(value, is_stdin) for value in decision.values for is_stdin in (False, True)]
    return any(all_agree((one, other), 0.0) for one in given for other in decided)


def any_of_edits(plan: Plan, turns: list[Finding]) -> list[Edit]:
    """The edit that lets a case accept all the decided answers, if it is one plain check of a whole result."""
    if not isinstance(plan, PythonPlan) or len(turns) != 1 or not turns[0].any_of or turns[0].row is not None:
        return []
    case = plan.steps[turns[0].case.number]
    if not case.check or len(case.check.claims) != 1 or case.children:
        return []
    [claim] = case.check.claims
    if claim.actual is None or normalizer_of(claim, case, plan.entry_point or "") is not Normalizer.EXACT:
        return []
    choices = ", ".join(value.strip() for value in turns[0].any_of)
    new = f"assert {plan.source.of(claim.actual)} in [{choices}]"
    return [Edit(*plan.source.span(case.node), new, Diagnosis.INVENTED)]
