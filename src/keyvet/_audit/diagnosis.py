"""Diagnosis: saying what, if anything, is wrong with a case, from what the panel did on it.

A case in a loop or a table runs several times, and each *turn* is diagnosed by itself. The evidence is a grid of
results, with one list for each member of the panel and one result for each run of that member. This file runs nothing.

The aim is to lean on the panel as little as possible, since the panel may be wrong too. So there are three stages, and
the first rule that fits decides:

1. `_fault_in_text` looks for faults that the test or the task shows by itself. The test fails in its own code
   (`broken`), cannot fail (`vacuous`), is on an example that the panel gets wrong (`spec_conflict`), or has an input
   that the contract or the signature rules out (`invalid_input`). A case can have these even if it passes.
2. If any run fails the case, `_fault_in_runs` asks why. No member gives a value (`invalid_input`), a member differs
   from itself (`flaky`), or the members differ from each other (`disputed`). If they all agree, the test names another
   value (`wrong_value`) or demands something that they do not do (`invented`). These findings are marked
   `rests_on_panel`, and `safeguards` and `second_witness` may yet turn them into questions.
3. If every run passes, the case is `sound`, unless it expects an exception that the task never promises and the panel
   raises only by accident (`invented`).

Runs are compared only on what the case looks at (`look_alike`). If it sorts the result, two orders are the same, and if
it tests for truth, so are 1 and 2.

To add a diagnosis, put it in `_core.diagnoses.Diagnosis`, whose order decides between the turns of one case, and put
its rule in the stage that it belongs to. `vetting` drops any case that is not sound and cannot be rewritten.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from keyvet._core.diagnoses import Diagnosis, Finding, Instability, Views
from keyvet._core.observations import Call, CaseResult, Ending, OutcomeKind
from keyvet._core.plans import Check, ClaimStyle, Step, TableRow, claims_with_results
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.display import deciding_call
from keyvet._languages.python.runner.encoding import raised_in
from keyvet._languages.python.runner.requests import by_position
from keyvet._languages.python.values import all_agree

# The endings of a case that failed in the test's own code.
OWN_FAULTS = (Ending.ERRORED, Ending.MISSING_NAME, Ending.HUNG, Ending.DIED)
_NO_VALUE = (Ending.RAISED, Ending.STOPPED)
_OVER_A_LIMIT = (OutcomeKind.TIMEOUT, OutcomeKind.MEMORY, OutcomeKind.OVERSIZED, OutcomeKind.QUOTA)
_PROMISES_AN_ERROR = re.compile(r"\b(raise|throw)s?\b(?! NotImplemented)", re.IGNORECASE)

# A diagnosis, with the reason that is shown for it.
_Fault = tuple[Diagnosis, str]


@dataclass(frozen=True)
class TaskFacts:
    """What the task itself says, so far as a diagnosis needs it."""

    text: str
    atol: float
    # Whether the contract or the validator refuses a request.
    refuses: Callable[[bytes], bool]
    # The text of each example that the panel contradicts, by its request.
    contradicted: dict[bytes, str]
    parameters: tuple[str, ...] = ()
    # The `results_agree` of the plan that is being diagnosed, since pairs have their own idea of the same output.
    results_agree: Callable[[Step, list[bytes], float | None], bool] = lambda _, results, atol: all_agree(results, atol)
    has_model_written_rule: bool = False
    # What a validator that is a whole program has against a request, if anything.
    objection: Callable[[bytes], str | None] = lambda _: None
    # Given some calls: a parameter that gets another type than the signature names, if any does.
    mistyped_parameter: Callable[[Iterable[Call]], str | None] = lambda _: None
    # Whether a case that the panel passes is kept, even if it expects an exception that the task does not name.
    keeps_what_passes: bool = False

    def contradicted_example(self, made: list[bytes]) -> str | None:
        """The first example that the panel contradicts and that one of the requests in `made` repeats."""
        if not self.contradicted:
            return None
        for request in made:
            example = self.contradicted.get(by_position(request, self.parameters))
            if example:
                return example
        return None

    def agree(self, case: Step, values: list[bytes], exactly: bool) -> bool:
        """Whether encoded values are one answer to the case: `exactly`, or within the task's tolerance."""
        return self.results_agree(case, values, None if exactly else self.atol)


def diagnose(case: Step, results: Views, facts: TaskFacts, rows: Mapping[int, TableRow]) -> Finding:
    """Diagnose one turn of a case."""
    finding = Finding(case, Diagnosis.SOUND, "the panel passes it", results)
    seen = finding.seen
    own_rows = [rows[result.row] for result in seen if result.row is not None]
    if any(row.is_excused for row in own_rows):
        return Finding(case, Diagnosis.VACUOUS, "its row is marked as expected to fail", results)
    check = case.check
    assert check is not None
    all_pass = all(result.passed for result in seen)
    raising_calls = list(filter(_is_raising_call, _calls_of(seen)))
    if all_pass:
        wants_exception = bool(raising_calls)
    else:
        wants_exception = case.expects_exception and not (own_rows and own_rows[0].waives_exception(case))

    fault = _fault_in_text(finding, check, facts, wants_exception)
    if fault:
        finding.diagnosis, finding.why = fault
    elif not all_pass:
        finding.diagnosis, finding.why = _fault_in_runs(finding, check, facts, wants_exception)
        # `f(x) == ...` names no value, so to fill one in overrules nothing.
        is_blank = all(claim.is_blank for claim in check.claims)
        finding.rests_on_panel = not (is_blank and finding.diagnosis is Diagnosis.WRONG_VALUE)
    elif raising_calls and not facts.keeps_what_passes and not _is_intended(check, raising_calls, facts.text):
        finding.diagnosis = Diagnosis.INVENTED
        finding.why = "the task names no such exception, and the panel raises it only by accident"
    return finding


def diagnose_unreached(case: Step) -> Finding:
    """Diagnose a case that no run came to. It is sound if a wrong program could be sent to it, and fail there."""
    if case.conditional and not (case.check and case.check.why_vacuous):
        return Finding(case, Diagnosis.SOUND, "the panel passes without reaching it", [])
    return Finding(case, Diagnosis.VACUOUS, "it never runs", [])


def diagnose_again(finding: Finding, member: int, again: CaseResult, cause: Instability, facts: TaskFacts) -> None:
    """Make a sound or a wrong case flaky, if the panel's member of that index did otherwise under other conditions."""
    case = finding.case
    first = finding.views[member][0]
    if not (case.check and first):
        return
    is_same = again.passed == first.passed
    if is_same and not first.passed:
        is_same = look_alike(case.check, [first, again], partial(facts.agree, case, exactly=False))
    if is_same:
        return
    finding.views[member].append(again)
    # A test that passes today is right today.
    finding.is_question = cause is Instability.DATE and finding.diagnosis is Diagnosis.SOUND
    finding.rests_on_panel = not finding.is_question
    finding.diagnosis = Diagnosis.FLAKY
    finding.why = cause.value


# Stage 1: faults in the text.


def _fault_in_text(finding: Finding, check: Check, facts: TaskFacts, wants_exception: bool) -> _Fault | None:
    """A fault that the test or the task shows, whether or not the panel is right."""
    case = finding.case
    seen = finding.seen
    calls = _calls_of(seen)
    made = list(dict.fromkeys(call.request for call in calls))
    all_pass = all(result.passed for result in seen)
    if _fails_in_own_code(finding):
        if case.independent or _fails_any_program(seen[0], facts.text):
            return _own_fault(case, seen[0].error)
        return None
    if check.why_vacuous:
        return Diagnosis.VACUOUS, check.why_vacuous
    if case.independent and not made:
        if all_pass:
            return Diagnosis.VACUOUS, "it does not depend on the program"
        return Diagnosis.BROKEN, "it fails whatever the program does"
    if not all_pass:
        example = facts.contradicted_example(made)
        if example:
            return Diagnosis.SPEC_CONFLICT, f"the task's text gives {example}, and the panel contradicts it"
    if wants_exception:  # such a case may give an invalid input on purpose
        return None
    if any(map(facts.refuses, made)):
        objection = next(filter(None, map(facts.objection, made)), None)
        if objection:
            return Diagnosis.INVALID_INPUT, f"the validator {objection}"
        whose = "the task's model-written" if facts.has_model_written_rule else "the task's"
        return Diagnosis.INVALID_INPUT, f"{whose} contract refuses this input"
    parameter = facts.mistyped_parameter(calls)
    if parameter:
        return Diagnosis.INVALID_INPUT, f"the signature names another type for {parameter}"
    return None


def _fails_in_own_code(finding: Finding) -> bool:
    return all(runs[0] and runs[0].ending in OWN_FAULTS for runs in finding.views)


def _fails_any_program(result: CaseResult, task_text: str) -> bool:
    """Whether the case needs a name that the task never gives, or fails before it has called the program."""
    if result.ending is Ending.MISSING_NAME:
        name = re.search(r"'(\w+)'", result.error)
        return not (name and _mentions(task_text, name[1]))
    return result.ending is Ending.ERRORED and not result.calls


def _own_fault(case: Step, error: str) -> _Fault:
    """The diagnosis of a case that fails in its own code, with this error."""
    is_unbound = error.startswith(("UnboundLocalError", "NameError"))
    if is_unbound and any(repr(name) in error for name in case.caught_names):
        return Diagnosis.INVENTED, "it looks at an exception that the panel does not raise"
    return Diagnosis.BROKEN, f"it fails in its own code: {error}"


# Stage 2: faults that only the panel's runs show.


def _fault_in_runs(finding: Finding, check: Check, facts: TaskFacts, wants_exception: bool) -> _Fault:
    """What is wrong with a case that the panel fails, if the panel is right."""
    case = finding.case
    seen = finding.seen
    first_runs = [runs[0] for runs in finding.views]
    if _fails_in_own_code(finding):
        return _own_fault(case, seen[0].error)
    if not wants_exception and all(result and got_no_value(result) for result in first_runs):
        if is_over_a_limit(finding):
            return Diagnosis.INVALID_INPUT, "no panel program gives a value for this input within the limits"
        return Diagnosis.INVALID_INPUT, "no panel program gives a value for this input"
    if not all(_is_repeatable(case, check, runs, facts) for runs in finding.views):
        return Diagnosis.FLAKY, Instability.CHANCE.value
    if not look_alike(check, first_runs, partial(facts.agree, case, exactly=False)):
        return Diagnosis.DISPUTED, "the panel programs differ"
    some_pass = any(result.passed for result in seen)
    if not wants_exception and _fails_only_on_values(check, seen):
        if some_pass:
            return Diagnosis.WRONG_VALUE, "it demands one rounding of a float"
        return Diagnosis.WRONG_VALUE, "the panel agrees on another value"
    if some_pass:
        return Diagnosis.DISPUTED, "some panel programs pass it and some do not"
    if wants_exception:
        return Diagnosis.INVENTED, "it demands an exception that the panel does not raise"
    return Diagnosis.INVENTED, "it demands a property that the panel lacks"


def got_no_value(result: CaseResult) -> bool:
    """Whether the program raised or was stopped, even if the test caught the exception and then failed."""
    if result.ending in _NO_VALUE:
        return True
    call = deciding_call(result.calls)
    return result.ending is Ending.FAILED and call is not None and call.outcome.kind is OutcomeKind.RAISED


def is_over_a_limit(finding: Finding) -> bool:
    """Whether a panel program ran out of time or room. The input may be outside the task, or only large."""
    seen = finding.seen
    if any(result.ending is Ending.HUNG for result in seen):
        return True
    return any(call.outcome.kind in _OVER_A_LIMIT for call in _calls_of(seen))


def _is_repeatable(case: Step, check: Check, runs: list[CaseResult | None], facts: TaskFacts) -> bool:
    """Whether one program did exactly the same on all of its runs."""
    if not look_alike(check, runs, partial(facts.agree, case, exactly=True)):
        return False
    return len({not run or run.passed for run in runs}) == 1


def _fails_only_on_values(check: Check, results: list[CaseResult]) -> bool:
    """Whether some claims fail, and each of those names a value that could be replaced."""
    failing = []
    for result in results:
        failing += [claim for claim, reading in claims_with_results(check.claims, result) if not reading.holds]
    return bool(failing) and all(claim.style is not ClaimStyle.PROPERTY for claim in failing)


# Stage 3: exceptions that a passing case expects.


def _is_raising_call(call: Call) -> bool:
    return call.outcome.kind is OutcomeKind.RAISED and requests.is_call(call.request)


def _is_intended(check: Check, raising_calls: list[Call], task_text: str) -> bool:
    """Whether the panel raises on purpose, or the task's text promises the exception."""
    errors = [raised_in(call.outcome) for call in raising_calls]
    if all(error.on_purpose for error in errors):
        return True
    caught = check.raises or ()
    catches_anything = "Exception" in caught or "BaseException" in caught
    if catches_anything and _PROMISES_AN_ERROR.search(task_text):
        return True
    if len(caught) == 1 and _mentions(task_text, caught[0]):
        return True
    return all(_mentions(task_text, error.name) for error in errors)


def _mentions(text: str, name: str) -> bool:
    return bool(name and re.search(rf"\b{re.escape(name)}\b", text))


# Comparing runs.


def look_alike(check: Check, runs: list[CaseResult | None], agree: Callable[[list[bytes]], bool]) -> bool:
    """Whether the runs did the same, so far as this case looks. None is a run that never came to it."""
    results = [result for result in runs if result]
    if len(results) < len(runs):
        return all(result.passed for result in results)
    # Two floats may agree though only one passes, so a pass and a failure are told apart by their values alone.
    endings = {Ending.FAILED if result.passed else result.ending for result in results}
    if len(endings) > 1:
        return False
    observed = [_values_looked_at(check, result) for result in results]
    if len(set(map(len, observed))) != 1:
        return False
    return all(agree(list(values)) for values in zip(*observed, strict=True))


def _values_looked_at(check: Check, result: CaseResult) -> list[bytes]:
    """What each claim compared. From the first claim that does not show this, it is the result of every call."""
    values = []
    for claim, reading in claims_with_results(check.claims, result):
        if claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE):
            values.append(encoding.TRUE if reading.holds else encoding.FALSE)
        elif claim.style is not ClaimStyle.PROPERTY and reading.actual is not None:
            actual = encoding.in_order(reading.actual) if claim.ignores_order else reading.actual
            values += [actual, reading.expected or encoding.NONE]
        else:
            return [*values, *map(_comparable_value, result.calls)]
    return values or list(map(_comparable_value, result.calls))


def _comparable_value(call: Call) -> bytes:
    if call.outcome.kind is not OutcomeKind.RETURNED:
        return encoding.NO_VALUE
    # Objects that stay with the program show what they are through the calls made on them.
    if encoding.is_object(call.outcome.value):
        return encoding.SOME_OBJECT
    return call.outcome.value


def _calls_of(results: list[CaseResult]) -> list[Call]:
    return [call for result in results for call in result.calls]
