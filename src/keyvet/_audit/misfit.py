"""Tell when a key and the trusted programs are so far apart that the fault may lie in how they are run."""

import re
from collections.abc import Callable

from keyvet._audit.diagnosis import got_no_value
from keyvet._core.observations import CaseResult, Ending, OutcomeKind, Run
from keyvet._core.plans import Plan
from keyvet._execution.sightings import sightings_in
from keyvet._languages.python.runner import plain
from keyvet._languages.python.runner.wording import deciding_call, show_outcome, show_request, show_value

# A print statement, a long integer, `<>`, or the old forms of `except` and `raise`.
_PYTHON_2 = re.compile(r"""^\s*(print +(['"]|\w+ *(,|$))|except \w+, *\w+:|raise \w+, )|\b\d+L\b| <> """, re.MULTILINE)


def why_misfit(
    plan: Plan, runs: list[Run], refuses: Callable[[bytes], bool], is_own_key: bool, contradicts_example: bool
) -> str | None:
    """Why the key must be left as it came, if it must. `runs` holds one run of each trusted program.

    Half of a task's own key is not wrong by chance. Half of other pairs may be, so those are left only if the programs
    give nothing for them, or also contradict the task's examples.
    """
    for lost in plan.unparsed if is_own_key else ():
        if _PYTHON_2.search(lost.text):
            return f"some lines do not parse, so it is left as it came; line {lost.line} may be Python 2"
    failures: dict[object, CaseResult | None] = {}
    for run in runs:
        for case, turns in sightings_in(plan, run, plan.cases).items():
            for seen in turns.values():
                is_excused = (case.check and case.check.why_vacuous) or (seen.row and plan.rows[seen.row].is_excused)
                fails = not (seen.passed or is_excused or any(refuses(call.request) for call in seen.calls))
                failures[case, seen.row] = failures.get((case, seen.row)) or (seen if fails else None)
    failed = [seen for seen in failures.values() if seen]
    if not (is_own_key or contradicts_example):
        failed = list(filter(_gave_nothing, failed))
    unparsed = sum(lost.held_a_case for lost in plan.unparsed)
    count, total = len(failed) + unparsed, len(failures) + unparsed
    if not count or 2 * count < total:
        return None
    if not failed:
        return f"{count} of its {total} cases do not parse, so it is left as it came; it may be Python 2"
    return (
        f"the task's own programs fail {count} of its {total} cases, so it is left as it came; "
        f"{_likely_cause(failed[0])} ({_example(failed[0])})"
    )


def _gave_nothing(seen: CaseResult) -> bool:
    return got_no_value(seen) or _returned_blank(seen)


def _returned_blank(seen: CaseResult) -> bool:
    call = deciding_call(seen.calls)
    return call is not None and call.outcome.kind is OutcomeKind.RETURNED and is_blank(call.outcome.value)


def is_blank(data: bytes | None) -> bool:
    if data is None:
        return False
    value = plain.decode(data)
    return value is None or (isinstance(value, str) and not value.strip())


def _likely_cause(seen: CaseResult) -> str:
    if _returned_blank(seen):
        return "they may need a driver that is missing, or work in place"
    if seen.ending in (Ending.STOPPED, Ending.HUNG):
        return "they may need higher limits"
    if seen.ending is Ending.FAILED:
        return "they may be Python 2 or wrong, or the task may need a checker"
    return "they may be Python 2, or need a driver or a helper that is missing"


def _example(seen: CaseResult) -> str:
    if not (call := deciding_call(seen.calls)):
        return seen.error or "a case could not be run"
    expected = next((reading.expected for reading in seen.readings if not reading.holds), None)
    wanted = f", where the key has {show_value(expected)}" if expected else ""
    return f"on {show_request(call.request)}, one {show_outcome(call.outcome)}{wanted}"
