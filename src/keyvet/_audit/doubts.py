"""Reasons to think that a case is right, though the whole panel fails it. Such a case becomes a question."""

import re
from contextlib import suppress

from keyvet._audit.misfit import is_blank
from keyvet._core.diagnoses import Diagnosis, Finding, Instability
from keyvet._core.observations import CaseResult, Ending, OutcomeKind, Reading
from keyvet._core.rules import FLOAT_NOISE, Comparison, LetterCase, Order
from keyvet._languages.pairs import answers
from keyvet._languages.python.runner import encoding, plain

_SEVERAL_ANSWERS = re.compile(
    r"(?<!not )(?<!n't )(?<!never )\b(?:print|output|return|find|construct)s? (?:any|an arbitrary)\b"
    r"|\bany(?: \w+){0,3} (?:(?:is|will be|would be) (?:accepted|acceptable|fine)|will do)\b",
    re.IGNORECASE,
)
_ANY_FORM = re.compile(r"\b(?:any|an arbitrary) (?:order|(?:letter )?case|register)\b", re.IGNORECASE)
_ANY_ORDER = re.compile(
    r"\b(?:print|output|return)\w*\b[^.]{0,120}\bin (?:any|(?:an )?arbitrary) order"
    r"|\border\b[^.]{0,60}\b(?:does ?n[o']t matter|is (?:not important|irrelevant))",
    re.IGNORECASE,
)
_LACKING = ("FixtureLookupError", "AttributeError", "FileNotFoundError", "ImportError", "NameError")
_REORDERED = Comparison(order=Order.ANY)
_RESTYLED = Comparison(letter_case=LetterCase.IGNORED, relative=FLOAT_NOISE, rounded_from=2)


def doubt_in_task(finding: Finding, text: str, is_stdin: bool) -> str | None:
    """`text` is that of a task with no checker."""
    if finding.diagnosis is not Diagnosis.WRONG_VALUE:
        return None
    sentences = " ".join(text.split())
    # What "any case" or "any order" allows is narrower than another answer.
    if _SEVERAL_ANSWERS.search(_ANY_FORM.sub("", sentences)) and not _is_yes_or_no(finding):
        return "the task allows several answers, and has no checker"
    if _ANY_ORDER.search(sentences) and _differs_only_by(_REORDERED, finding, is_stdin):
        return "the task allows any order, and only the order differs"
    return None


def doubt_in_own_key(finding: Finding, is_stdin: bool) -> str | None:
    """A task's own key once passed its programs, so where they now fail it, the cause may be how they are run."""
    if finding.diagnosis is Diagnosis.BROKEN and any(map(_lacks_something, finding.seen)):
        return "it may need a helper, a plugin or a file that is missing, or Python 2"
    if not finding.rests_on_panel:
        return None
    if finding.diagnosis is Diagnosis.INVALID_INPUT:
        return "the programs may need a driver or another version of Python"
    if finding.diagnosis is Diagnosis.FLAKY and finding.why != Instability.DATE:
        return "the fault may be the program's"
    if finding.diagnosis is not Diagnosis.WRONG_VALUE:
        return None
    if any(is_blank(reading.actual) for reading in _failing(finding)):
        return "the programs give nothing, and may need a driver or work in place"
    if any(_differs_only_by(comparison, finding, is_stdin) for comparison in (_REORDERED, _RESTYLED)):
        return "only order, letter case or rounding differs, which the key's own judge may allow"
    return None


def unanswered(findings: list[Finding]) -> list[Finding]:
    """The cases that would come to expect None, if no call of the suite returns anything else."""
    wrong = [finding for finding in findings if finding.diagnosis is Diagnosis.WRONG_VALUE]
    wrong = [finding for finding in wrong if any(reading.actual == encoding.NONE for reading in _failing(finding))]
    outcomes = (call.outcome for finding in findings for seen in finding.seen for call in seen.calls)
    return (
        [] if not wrong or any(o.kind is OutcomeKind.RETURNED and o.value != encoding.NONE for o in outcomes) else wrong
    )


def _lacks_something(seen: CaseResult) -> bool:
    return seen.ending is Ending.MISSING_NAME or seen.error.startswith(_LACKING)


def _failing(finding: Finding) -> list[Reading]:
    return [reading for seen in finding.seen for reading in seen.readings if not reading.holds]


def _is_yes_or_no(finding: Finding) -> bool:
    return all(reading.actual in (None, encoding.TRUE, encoding.FALSE) for reading in _failing(finding))


def _differs_only_by(comparison: Comparison, finding: Finding, is_stdin: bool) -> bool:
    for reading in _failing(finding):
        actual, expected = (
            plain.decode(reading.actual or encoding.NONE),
            plain.decode(reading.expected or encoding.NONE),
        )
        if actual is plain.NOT_PLAIN or expected is plain.NOT_PLAIN:
            continue
        if is_stdin:
            if answers.same_text(str(actual), str(expected), comparison):
                return True
            continue
        forms = [expected, *expected] if isinstance(expected, list) and len(expected) == 1 else [expected]
        with suppress(ValueError, TypeError, ArithmeticError, RecursionError):
            if any(answers.same_result(actual, form, comparison) for form in forms):
                return True
    return False
