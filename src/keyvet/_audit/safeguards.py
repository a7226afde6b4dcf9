"""Safeguards: reasons to leave a test alone although the whole panel fails it.

To rewrite a right test does more harm than to ask a question, and a panel can agree against a right test. The task may
allow several answers, or the programs may not be run as their authors ran them. The `why_` functions here each give
such a reason in words for a person, or None.

A reason about one case makes that case a question. A reason about a whole suite leaves the suite `unproven`.
"""

import re
from collections.abc import Callable

from keyvet._audit.diagnosis import got_no_value
from keyvet._core.diagnoses import Diagnosis, Finding, Instability
from keyvet._core.observations import CaseResult, ClaimResult, Ending, OutcomeKind, Run
from keyvet._core.pair_rules import FLOAT_NOISE, Comparison, LetterCase, Order
from keyvet._core.plans import Plan, Step
from keyvet._execution.case_results import results_by_case
from keyvet._languages.pairs import matching
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.display import deciding_call, show_outcome, show_request, show_value

_SEVERAL_ANSWERS = re.compile(
    r"(?<!not )(?<!n't )(?<!never )\b(?:print|output|return|find|construct)s? (?:any|an arbitrary)\b"
    r"|\b(?:print|output|return) either(?: one| of them)?\."
    r"|\bany(?: \w+){0,3} (?:(?:is|will be|would be) (?:accepted|acceptable|fine)|will do)\b",
    re.IGNORECASE,
)
_ANY_FORM = re.compile(r"\b(?:any|an arbitrary) (?:order|(?:letter )?case|register)\b", re.IGNORECASE)
_ANY_ORDER = re.compile(
    r"\b(?:print|output|return)\w*\b[^.]{0,120}\bin (?:any|(?:an )?arbitrary) order"
    r"|\border\b[^.]{0,60}\b(?:does ?n[o']t matter|is (?:not important|irrelevant))",
    re.IGNORECASE,
)
_MISSING_HELPER_ERRORS = ("FixtureLookupError", "AttributeError", "FileNotFoundError", "ImportError", "NameError")
_REORDERED = Comparison(order=Order.ANY)
_RESTYLED = Comparison(letter_case=LetterCase.IGNORED, relative=FLOAT_NOISE, rounded_from=2)
# A print statement, a long integer, `<>`, or the old forms of `except` and `raise`.
_PYTHON_2 = re.compile(r"""^\s*(print +(['"]|\w+ *(,|$))|except \w+, *\w+:|raise \w+, )|\b\d+L\b| <> """, re.MULTILINE)


# One case.


def allows_several_answers(task_text: str) -> bool:
    """Whether a task's text leaves the choice of an answer, or the order of its parts, to the program."""
    sentences = " ".join(task_text.split())
    return bool(_SEVERAL_ANSWERS.search(_ANY_FORM.sub("", sentences)) or _ANY_ORDER.search(sentences))


def why_task_may_allow(finding: Finding, task_text: str, is_stdin: bool) -> str | None:
    """Why the text of a task with no checker may allow the case's value as well as the panel's."""
    if finding.diagnosis is not Diagnosis.WRONG_VALUE:
        return None
    sentences = " ".join(task_text.split())
    # "Any case" and "any order" allow another form of the same answer, not a different answer.
    if _SEVERAL_ANSWERS.search(_ANY_FORM.sub("", sentences)) and not _is_yes_or_no(finding):
        return "the task allows several answers, and has no checker"
    if _ANY_ORDER.search(sentences) and _would_pass(finding, _REORDERED, is_stdin):
        return "the task allows any order, and only the order differs"
    return None


def why_own_key_may_be_right(finding: Finding, is_stdin: bool) -> str | None:
    """Why a case of a task's own key may be right. The key once passed its programs, if run in some other way."""
    if finding.diagnosis is Diagnosis.BROKEN and any(map(_lacks_a_helper, finding.seen)):
        return "it may need a helper, a plugin or a file that is missing, or Python 2"
    if not finding.rests_on_panel:
        return None
    if finding.diagnosis is Diagnosis.INVALID_INPUT:
        return "the programs may need a driver or another version of Python"
    if finding.diagnosis is Diagnosis.FLAKY and finding.why != Instability.DATE:
        return "the fault may be the program's"
    if finding.diagnosis is not Diagnosis.WRONG_VALUE:
        return None
    if any(_is_blank(reading.actual) for reading in _failed_readings(finding)):
        return "the programs give nothing, and may need a driver or work in place"
    if _would_pass(finding, _REORDERED, is_stdin) or _would_pass(finding, _RESTYLED, is_stdin):
        return "only order, letter case or rounding differs, which the key's own judge may allow"
    return None


def answered_only_with_none(findings: list[Finding]) -> list[Finding]:
    """The cases that would come to expect None, if no call of the suite returns anything else."""
    if any(_returned_a_value(result) for finding in findings for result in finding.seen):
        return []
    wrong = [finding for finding in findings if finding.diagnosis is Diagnosis.WRONG_VALUE]
    return [each for each in wrong if any(reading.actual == encoding.NONE for reading in _failed_readings(each))]


def _returned_a_value(result: CaseResult) -> bool:
    outcomes = (call.outcome for call in result.calls)
    return any(outcome.kind is OutcomeKind.RETURNED and outcome.value != encoding.NONE for outcome in outcomes)


def _lacks_a_helper(result: CaseResult) -> bool:
    return result.ending is Ending.MISSING_NAME or result.error.startswith(_MISSING_HELPER_ERRORS)


def _failed_readings(finding: Finding) -> list[ClaimResult]:
    readings = (reading for result in finding.seen for reading in result.claim_results)
    return [reading for reading in readings if not reading.holds]


def _is_yes_or_no(finding: Finding) -> bool:
    return all(reading.actual in (None, encoding.TRUE, encoding.FALSE) for reading in _failed_readings(finding))


def _would_pass(finding: Finding, comparison: Comparison, is_stdin: bool) -> bool:
    """Whether a value that the case rejects is the expected one by a looser comparison."""
    return any(_are_equal_by(comparison, reading, is_stdin) for reading in _failed_readings(finding))


def _are_equal_by(comparison: Comparison, reading: ClaimResult, is_stdin: bool) -> bool:
    actual = encoding.decode(reading.actual or encoding.NONE)
    expected = encoding.decode(reading.expected or encoding.NONE)
    if actual is encoding.NOT_PLAIN or expected is encoding.NOT_PLAIN:
        return False
    if is_stdin:
        return matching.same_text(str(actual), str(expected), comparison)
    acceptable = [expected]
    if isinstance(expected, list) and len(expected) == 1:  # some keys wrap each result in a list
        acceptable += expected
    try:
        return any(matching.same_result(actual, value, comparison) for value in acceptable)
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        return False


def _is_blank(encoded: bytes | None) -> bool:
    """Whether a value is None, or text with nothing in it but white space."""
    if encoded is None:
        return False
    value = encoding.decode(encoded)
    return value is None or (isinstance(value, str) and not value.strip())


# A whole suite.


def why_leave_suite(
    plan: Plan, runs: list[Run], refuses: Callable[[bytes], bool], is_own_key: bool, contradicts_example: bool
) -> str | None:
    """Why a suite must be left as it came, if it must. `runs` holds one run of each trusted program.

    Half of a task's own key is not wrong by chance. Half of other pairs may be, so those are left only if the programs
    give nothing for them, or also contradict the task's examples.
    """
    if is_own_key:
        for lost in plan.unparsed:
            if _PYTHON_2.search(lost.text):
                return f"some lines do not parse, so it is left as it came; line {lost.line} may be Python 2"
    first_failures = _first_failures(plan, runs, refuses)
    failed = [result for result in first_failures if result]
    if not (is_own_key or contradicts_example):
        failed = [result for result in failed if got_no_value(result) or _returned_blank(result)]
    unparsed = sum(lost.held_a_case for lost in plan.unparsed)
    count = len(failed) + unparsed
    total = len(first_failures) + unparsed
    if not count or 2 * count < total:
        return None
    if not failed:
        return f"{count} of its {total} cases do not parse, so it is left as it came; it may be Python 2"
    return (
        f"the task's own programs fail {count} of its {total} cases, so it is left as it came; "
        f"{_likely_cause(failed[0])} ({_describe_failure(failed[0])})"
    )


def _first_failures(plan: Plan, runs: list[Run], refuses: Callable[[bytes], bool]) -> list[CaseResult | None]:
    """For each case, or each row of one: the first result that fails it, or None if none does."""
    failures: dict[tuple[Step, int | None], CaseResult | None] = {}
    for run in runs:
        for case, turns in results_by_case(plan, run, plan.cases).items():
            for result in turns.values():
                key = (case, result.row)
                failures.setdefault(key, None)
                if not (result.passed or _is_excused(plan, case, result, refuses) or failures[key]):
                    failures[key] = result
    return list(failures.values())


def _is_excused(plan: Plan, case: Step, result: CaseResult, refuses: Callable[[bytes], bool]) -> bool:
    """Whether a failure has a known cause, and so says nothing of how the programs are run."""
    if case.check and case.check.why_vacuous:
        return True
    if result.row and plan.rows[result.row].is_excused:
        return True
    return any(refuses(call.request) for call in result.calls)


def _returned_blank(result: CaseResult) -> bool:
    call = deciding_call(result.calls)
    return call is not None and call.outcome.kind is OutcomeKind.RETURNED and _is_blank(call.outcome.value)


def _likely_cause(result: CaseResult) -> str:
    if _returned_blank(result):
        return "they may need a driver that is missing, or work in place"
    if result.ending in (Ending.STOPPED, Ending.HUNG):
        return "they may need higher limits"
    if result.ending is Ending.FAILED:
        return "they may be Python 2 or wrong, or the task may need a checker"
    return "they may be Python 2, or need a driver or a helper that is missing"


def _describe_failure(result: CaseResult) -> str:
    call = deciding_call(result.calls)
    if not call:
        return result.error or "a case could not be run"
    text = f"on {show_request(call.request)}, one {show_outcome(call.outcome)}"
    expected = next((reading.expected for reading in result.claim_results if not reading.holds), None)
    if expected:
        text += f", where the key has {show_value(expected)}"
    return text
