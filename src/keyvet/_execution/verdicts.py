"""Turns the run of a suite on a program into a verdict, with its reason and the case that failed."""

from enum import StrEnum
from typing import NamedTuple

from keyvet._core.observations import Ending, Outcome, OutcomeKind, Run
from keyvet._core.plans import Plan
from keyvet._core.tasks import Row
from keyvet._languages.python.runner.display import deciding_call, shorten, show_outcome, show_request, show_value
from keyvet._languages.python.runner.encoding import raised_in


class Verdict(StrEnum):
    """Whether a program passes a suite. `NONE` means that the fault is not the program's."""

    PASS = "pass"
    FAIL = "fail"
    NONE = "none"


class Reason(StrEnum):
    """Why a verdict is not a pass."""

    WRONG_ANSWER = "wrong_answer"
    EXCEPTION = "exception"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    SYNTAX_ERROR = "syntax_error"
    MISSING_NAME = "missing_name"
    CRASHED = "crashed"
    OVERSIZED = "oversized"
    QUOTA = "quota"
    # The rest go with no verdict.
    NO_CASE = "no_case"
    BROKEN_SUITE = "broken_suite"
    UNSUPPORTED = "unsupported"


class Ruling(NamedTuple):
    """A verdict, with its reason and a sentence of detail."""

    verdict: Verdict
    reason: Reason | None = None
    detail: str | None = None


_PASS = Ruling(Verdict.PASS)
_WRONG_ANSWER = Ruling(Verdict.FAIL, Reason.WRONG_ANSWER)
_REASON_BY_ENDING = {
    Ending.RAISED: Reason.EXCEPTION,
    Ending.MISSING_NAME: Reason.MISSING_NAME,
    Ending.HUNG: Reason.TIMEOUT,
    Ending.DIED: Reason.CRASHED,
}


def ruling_without_running(plan: Plan) -> Ruling | None:
    """The ruling for every program, if the plan alone shows that the suite cannot be run."""
    if plan.syntax_error:
        return Ruling(Verdict.NONE, Reason.BROKEN_SUITE, f"the suite does not parse: {plan.syntax_error}")
    if plan.unsupported:
        return Ruling(Verdict.NONE, Reason.UNSUPPORTED, plan.unsupported)
    if not plan.cases:
        return Ruling(Verdict.NONE, Reason.NO_CASE, "the suite has no case")
    return None


def ruling_on(plan: Plan, run: Run | None) -> Ruling:
    """The ruling on one run of a suite. With no run there is no verdict."""
    if run is None:
        return ruling_without_running(plan) or Ruling(Verdict.NONE)
    match run.ending:
        case Ending.PASSED:
            if run.cases_run:
                return _PASS
            if run.reached_program and plan.may_be_steered:
                return Ruling(Verdict.FAIL, Reason.WRONG_ANSWER, "what the program gave kept every case from running")
            return Ruling(Verdict.NONE, Reason.NO_CASE, "none of the suite's cases ran")
        case Ending.SKIPPED:
            return Ruling(Verdict.NONE, Reason.NO_CASE, run.error)
        case Ending.FAILED if run.reached_program:
            return _wrong_answer(plan, run)
        case Ending.UNSUPPORTED:
            return Ruling(Verdict.NONE, Reason.UNSUPPORTED, run.error)
        case Ending.NOT_LOADED | Ending.STOPPED if run.fault:
            detail = f"the program {show_outcome(run.fault)}"
            if run.ending is Ending.NOT_LOADED and run.fault.kind is not OutcomeKind.SYNTAX_ERROR:
                detail += " while loading"
            return Ruling(Verdict.FAIL, _reason_for(run.fault, plan), detail)
        case Ending.FAILED | Ending.ERRORED | Ending.HUNG | Ending.DIED if not run.reached_program:
            return Ruling(Verdict.NONE, Reason.BROKEN_SUITE, run.error)
    error = run.error or None
    if error is None and run.steps:
        error = show_outcome(run.steps[0].calls[-1].outcome).removeprefix("raised ")
    return Ruling(Verdict.FAIL, _REASON_BY_ENDING.get(run.ending, Reason.WRONG_ANSWER), error)


def _wrong_answer(plan: Plan, run: Run) -> Ruling:
    """A wrong answer, with whatever a package's checker said of it."""
    if not (plan.is_for_scripts and run.steps and run.steps[0].claim_results):
        return _WRONG_ANSWER
    failed = run.steps[0]
    message = plan.checker_message(plan.steps[failed.step], failed.claim_results[0].actual or b"")
    return Ruling(Verdict.FAIL, Reason.WRONG_ANSWER, message or None)


def failing_case(plan: Plan, run: Run) -> Row | None:
    """The first case that failed, as `verdicts.jsonl` shows it."""
    if run.ending is Ending.PASSED or not run.steps:
        return None
    failed = run.steps[0]
    step = plan.steps[failed.step]
    call = deciding_call(failed.calls)
    claim = next((claim for claim in failed.claim_results if not claim.holds), None)
    given = expected = got = None
    if call:
        given = show_request(call.request)
    if claim and claim.expected:
        expected = show_value(claim.expected)
    if claim and claim.actual:
        got = show_value(claim.actual)
    elif call:
        got = show_outcome(call.outcome).removeprefix("returned ")
    source = shorten(plan.source_of(step))
    case = {"line": step.line, "source": source, "input": given, "expected": expected, "got": got}
    if plan.name_of(step):
        case["name"] = plan.name_of(step)
    return case


def _reason_for(fault: Outcome, plan: Plan) -> Reason:
    if fault.kind is not OutcomeKind.RAISED:
        return Reason(fault.kind.value)
    name, text, _ = raised_in(fault)
    if name in ("SyntaxError", "IndentationError", "TabError"):
        return Reason.SYNTAX_ERROR
    if text == f"name {plan.entry_point!r} is not defined":
        return Reason.MISSING_NAME
    return Reason.EXCEPTION
