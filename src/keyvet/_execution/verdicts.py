"""The verdict of a suite, as written, on a program."""

from enum import StrEnum
from typing import NamedTuple

from keyvet._core.observations import Ending, Outcome, OutcomeKind, Run
from keyvet._core.plans import Plan
from keyvet._core.tasks import Row
from keyvet._languages.python.runner.encoding import raised_in
from keyvet._languages.python.runner.wording import deciding_call, shorten, show_outcome, show_request, show_value


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NONE = "none"


class Reason(StrEnum):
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
    verdict: Verdict
    reason: Reason | None = None
    detail: str | None = None


_PASS = Ruling(Verdict.PASS)
_WRONG = Ruling(Verdict.FAIL, Reason.WRONG_ANSWER)
_BY_ENDING = {
    Ending.RAISED: Reason.EXCEPTION,
    Ending.MISSING_NAME: Reason.MISSING_NAME,
    Ending.HUNG: Reason.TIMEOUT,
    Ending.DIED: Reason.CRASHED,
}


def ruling_without_running(plan: Plan) -> Ruling | None:
    if plan.syntax_error:
        return Ruling(Verdict.NONE, Reason.BROKEN_SUITE, f"the suite does not parse: {plan.syntax_error}")
    if plan.unsupported:
        return Ruling(Verdict.NONE, Reason.UNSUPPORTED, plan.unsupported)
    return None if plan.cases else Ruling(Verdict.NONE, Reason.NO_CASE, "the suite has no case")


def ruling_on(plan: Plan, run: Run | None) -> Ruling:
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
            return _WRONG
        case Ending.UNSUPPORTED:
            return Ruling(Verdict.NONE, Reason.UNSUPPORTED, run.error)
        case Ending.NOT_LOADED | Ending.STOPPED if run.fault:
            when = (
                " while loading"
                if run.ending is Ending.NOT_LOADED and run.fault.kind is not OutcomeKind.SYNTAX_ERROR
                else ""
            )
            return Ruling(Verdict.FAIL, _reason_for(run.fault, plan), f"the program {show_outcome(run.fault)}{when}")
        case Ending.FAILED | Ending.ERRORED | Ending.HUNG | Ending.DIED if not run.reached_program:
            return Ruling(Verdict.NONE, Reason.BROKEN_SUITE, run.error)
    error = run.error or (show_outcome(run.steps[0].calls[-1].outcome).removeprefix("raised ") if run.steps else None)
    return Ruling(Verdict.FAIL, _BY_ENDING.get(run.ending, Reason.WRONG_ANSWER), error)


def failing_case(plan: Plan, run: Run) -> Row | None:
    if run.ending is Ending.PASSED or not run.steps:
        return None
    failed = run.steps[0]
    step, call = plan.steps[failed.step], deciding_call(failed.calls)
    reading = next((reading for reading in failed.readings if not reading.holds), None)
    got = reading.actual if reading else None
    return {
        "line": step.line,
        "source": shorten(plan.source_of(step)),
        "input": show_request(call.request) if call else None,
        "expected": show_value(reading.expected) if reading and reading.expected else None,
        "got": show_value(got) if got else show_outcome(call.outcome).removeprefix("returned ") if call else None,
    }


def _reason_for(fault: Outcome, plan: Plan) -> Reason:
    if fault.kind is not OutcomeKind.RAISED:
        return Reason(fault.kind.value)
    name, text, _ = raised_in(fault)
    if name in ("SyntaxError", "IndentationError", "TabError"):
        return Reason.SYNTAX_ERROR
    return Reason.MISSING_NAME if text == f"name {plan.entry_point!r} is not defined" else Reason.EXCEPTION
