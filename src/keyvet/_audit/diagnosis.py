"""Give one turn of a case its diagnosis, from what each panel program did on each of its runs."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from keyvet._core.diagnoses import Diagnosis, Finding, Instability, Views
from keyvet._core.observations import Call, CaseResult, Ending, OutcomeKind
from keyvet._core.plans import Check, ClaimStyle, Step, TableRow, paired
from keyvet._languages.python.repair.values import all_agree
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.encoding import raised_in
from keyvet._languages.python.runner.requests import by_position
from keyvet._languages.python.runner.wording import deciding_call

OWN_FAULTS = (Ending.ERRORED, Ending.MISSING_NAME, Ending.HUNG, Ending.DIED)
_NO_VALUE = (Ending.RAISED, Ending.STOPPED)
_OVER_A_LIMIT = (OutcomeKind.TIMEOUT, OutcomeKind.MEMORY, OutcomeKind.OVERSIZED, OutcomeKind.QUOTA)
_PROMISES_AN_ERROR = re.compile(r"\b(raise|throw)s?\b(?! NotImplemented)", re.IGNORECASE)


@dataclass(frozen=True)
class Spec:
    """What the task itself says."""

    text: str
    atol: float
    refuses: Callable[[bytes], bool]
    # The calls whose example in the text the panel contradicts, each with that example.
    contradicted: dict[bytes, str]
    parameters: tuple[str, ...] = ()
    # The `results_agree` of the plan that is being diagnosed, since pairs have their own idea of the same output.
    results_agree: Callable[[Step, list[bytes], float | None], bool] = lambda _, results, atol: all_agree(results, atol)
    has_model_written_rule: bool = False
    # Given some calls: a parameter that gets another type than the signature names, if any does.
    mistyped: Callable[[Iterable[Call]], str | None] = lambda _: None
    # Whether a case that the panel passes is kept, even if it expects an exception that the task does not name.
    keeps_what_passes: bool = False

    def example_among(self, questions: list[bytes]) -> str | None:
        keys = (by_position(question, self.parameters) for question in questions if self.contradicted)
        return next(filter(None, map(self.contradicted.get, keys)), None)

    def agree(self, case: Step, values: list[bytes], exactly: bool) -> bool:
        return self.results_agree(case, values, None if exactly else self.atol)


def diagnose_unreached(case: Step) -> Finding:
    if case.conditional and not (case.check and case.check.why_vacuous):
        return Finding(case, Diagnosis.SOUND, "the panel passes without reaching it", [])
    return Finding(case, Diagnosis.VACUOUS, "it never runs", [])


def diagnose(case: Step, views: Views, spec: Spec, rows: Mapping[int, TableRow]) -> Finding:
    if any(seen and seen.row is not None and rows[seen.row].is_excused for runs in views for seen in runs):
        return Finding(case, Diagnosis.VACUOUS, "its row is marked as expected to fail", views)
    assert case.check is not None
    row = next((rows[seen.row] for runs in views for seen in runs if seen and seen.row is not None), None)
    expects_exception = case.expects_exception and not (row and row.waives_exception(case))
    all_pass = all(seen.passed for runs in views for seen in runs if seen)
    finding = Finding(case, Diagnosis.SOUND, "the panel passes it", views)
    raised = [call for seen in finding.seen for call in seen.calls if _is_raising_call(call)]
    wants_exception = bool(raised) if all_pass else expects_exception
    if fault := _fault_in_text(finding, case.check, spec, wants_exception):
        finding.diagnosis, finding.why = fault
    elif not all_pass:
        finding.diagnosis, finding.why = _fault_in_runs(finding, case.check, spec, wants_exception)
        # `f(x) == ...` names no value, so to fill one in overrules nothing.
        is_blank = all(claim.is_blank for claim in case.check.claims)
        finding.rests_on_panel = not (is_blank and finding.diagnosis is Diagnosis.WRONG_VALUE)
    elif raised and not spec.keeps_what_passes and not _is_promised(case.check, raised, spec.text):
        finding.diagnosis = Diagnosis.INVENTED
        finding.why = "the task names no such exception, and the panel raises it only by accident"
    return finding


def diagnose_again(finding: Finding, member: int, again: CaseResult, shows: Instability, spec: Spec) -> None:
    """Make a sound or a wrong case flaky, if a panel program did otherwise under other conditions."""
    case, first = finding.case, finding.views[member][0]
    if not (case.check and first):
        return
    is_same = again.passed == first.passed
    if is_same and not first.passed:
        is_same = alike(case.check, [first, again], partial(spec.agree, case, exactly=False))
    if not is_same:
        finding.views[member].append(again)
        # A test that passes today is right today.
        finding.is_question = shows is Instability.DATE and finding.diagnosis is Diagnosis.SOUND
        finding.diagnosis, finding.why, finding.rests_on_panel = Diagnosis.FLAKY, shows.value, not finding.is_question


def is_over_a_limit(finding: Finding) -> bool:
    """Whether a panel program ran out of time or room. The input may be outside the task, or only large."""
    kinds = (call.outcome.kind for seen in finding.seen for call in seen.calls)
    return any(kind in _OVER_A_LIMIT for kind in kinds) or any(seen.ending is Ending.HUNG for seen in finding.seen)


def _is_raising_call(call: Call) -> bool:
    return call.outcome.kind is OutcomeKind.RAISED and requests.is_call(call.request)


def _fault_in_text(finding: Finding, check: Check, spec: Spec, wants_exception: bool) -> tuple[Diagnosis, str] | None:
    """A fault that the test or the task shows, whether or not the panel is right."""
    case, seen = finding.case, finding.seen
    questions = list(dict.fromkeys(call.request for sighting in seen for call in sighting.calls))
    all_pass = all(sighting.passed for sighting in seen)
    if _fails_in_own_code(finding.views):
        if case.independent or _is_past_any_program(seen[0], spec.text):
            return _own_fault(case, seen[0].error)
        return None
    if check.why_vacuous:
        return Diagnosis.VACUOUS, check.why_vacuous
    if case.independent and not questions:
        if all_pass:
            return Diagnosis.VACUOUS, "it does not depend on the program"
        return Diagnosis.BROKEN, "it fails whatever the program does"
    if not all_pass and (example := spec.example_among(questions)):
        return Diagnosis.SPEC_CONFLICT, f"the task's text gives {example}, and the panel contradicts it"
    if wants_exception:
        return None
    if any(map(spec.refuses, questions)):
        whose = "the task's model-written" if spec.has_model_written_rule else "the task's"
        return Diagnosis.INVALID_INPUT, f"{whose} contract refuses this input"
    if parameter := spec.mistyped(call for sighting in seen for call in sighting.calls):
        return Diagnosis.INVALID_INPUT, f"the signature names another type for {parameter}"
    return None


def _fails_in_own_code(views: Views) -> bool:
    return all(runs[0] and runs[0].ending in OWN_FAULTS for runs in views)


def _gives_no_value(views: Views) -> bool:
    return all(runs[0] and got_no_value(runs[0]) for runs in views)


def _is_past_any_program(sighting: CaseResult, text: str) -> bool:
    """It needs a name that the task never gives, or it fails before it has called the program."""
    if sighting.ending is Ending.MISSING_NAME:
        names = re.findall(r"'(\w+)'", sighting.error)[:1]
        return not any(re.search(rf"\b{name}\b", text) for name in names)
    return sighting.ending is Ending.ERRORED and not sighting.calls


def _own_fault(case: Step, error: str) -> tuple[Diagnosis, str]:
    if _reads_uncaught(case, error):
        return Diagnosis.INVENTED, "it looks at an exception that the panel does not raise"
    return Diagnosis.BROKEN, f"it fails in its own code: {error}"


def _fault_in_runs(finding: Finding, check: Check, spec: Spec, wants_exception: bool) -> tuple[Diagnosis, str]:
    """What is wrong with a case that the panel fails, if the panel is right."""
    case, views, seen = finding.case, finding.views, finding.seen
    if _fails_in_own_code(views):
        return _own_fault(case, seen[0].error)
    if not wants_exception and _gives_no_value(views):
        if is_over_a_limit(finding):
            return Diagnosis.INVALID_INPUT, "no panel program gives a value for this input within the limits"
        return Diagnosis.INVALID_INPUT, "no panel program gives a value for this input"
    if not all(
        alike(check, runs, partial(spec.agree, case, exactly=True))
        and len({not run or run.passed for run in runs}) == 1
        for runs in views
    ):
        return Diagnosis.FLAKY, Instability.CHANCE.value
    if not alike(check, [runs[0] for runs in views], partial(spec.agree, case, exactly=False)):
        return Diagnosis.DISPUTED, "the panel programs differ"
    failing = [claim for sighting in seen for claim, reading in paired(check.claims, sighting) if not reading.holds]
    if failing and not wants_exception and all(claim.style is not ClaimStyle.PROPERTY for claim in failing):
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


def _reads_uncaught(case: Step, error: str) -> bool:
    caught = case.caught_names
    return error.startswith(("UnboundLocalError", "NameError")) and any(repr(name) in error for name in caught)


def got_no_value(sighting: CaseResult) -> bool:
    call = deciding_call(sighting.calls)
    was_caught = sighting.ending is Ending.FAILED and call is not None and call.outcome.kind is OutcomeKind.RAISED
    return was_caught or sighting.ending in _NO_VALUE


def alike(check: Check, sightings: list[CaseResult | None], agree: Callable[[list[bytes]], bool]) -> bool:
    """Whether the runs did the same, so far as this case looks."""
    seen = [sighting for sighting in sightings if sighting]
    if len(seen) < len(sightings):
        return all(sighting.passed for sighting in seen)
    if len({Ending.FAILED if sighting.passed else sighting.ending for sighting in seen}) > 1:
        return False
    observed = [_observed(check, sighting) for sighting in seen]
    return len(set(map(len, observed))) == 1 and all(agree(list(values)) for values in zip(*observed, strict=True))


def _observed(check: Check, sighting: CaseResult) -> list[bytes]:
    values = []
    for claim, reading in paired(check.claims, sighting):
        if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
            values.append(encoding.TRUE if reading.holds else encoding.FALSE)
        elif claim.style is not ClaimStyle.PROPERTY and reading.actual is not None:
            actual = encoding.in_order(reading.actual) if claim.ignores_order else reading.actual
            values += [actual, reading.expected or encoding.NONE]
        else:
            return [*values, *map(_result, sighting.calls)]
    return values or list(map(_result, sighting.calls))


def _result(call: Call) -> bytes:
    if call.outcome.kind is not OutcomeKind.RETURNED:
        return encoding.NO_VALUE
    # Objects that stay with the program show what they are through the calls made on them.
    return encoding.SOME_OBJECT if encoding.is_object(call.outcome.value) else call.outcome.value


def _is_promised(check: Check, raised: list[Call], text: str) -> bool:
    if all(raised_in(call.outcome).on_purpose for call in raised):
        return True
    caught = check.raises or ()
    if not {"Exception", "BaseException"}.isdisjoint(caught) and _PROMISES_AN_ERROR.search(text):
        return True
    names = [{raised_in(call.outcome).name, *(caught if len(caught) == 1 else ())} for call in raised]
    return all(any(re.search(rf"\b{re.escape(name)}\b", text) for name in each if name) for each in names)
