"""How many of a suite's cases a program passes."""

from keyvet._core.observations import Run
from keyvet._execution.sightings import CaseResult, sightings_in
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.steps import Step


def cases_of(plan: Plan) -> list[Step | int]:
    """From the text alone, so that no program can shrink the count. Each row of a table stands for its assertions."""
    rows = [row for row in plan.rows.values() if not (row.is_relay or row.is_excused or row.is_computed)]
    readers = {reader for row in plan.rows.values() if not row.is_computed for reader in row.values}
    cases = [case for case in plan.cases if readers.isdisjoint(case.ancestors()) and not _is_free(case)]
    if plan.pairs and plan.table:  # a pair for which the reference has no output is no test
        cases = [case for case in cases if plan.table[case.number].encoded]
    return [*cases, *(row.number for row in rows)]


def _is_free(case: Step) -> bool:
    """Any program that loads would be paid for it, as for the `assert True` lines of HumanEval."""
    return case.independent or bool(case.check and case.check.why_vacuous)


def cases_passed(plan: Plan, run: Run) -> int:
    return sum(each is not None and each.passed for each in deciding_sightings(plan, run).values())


def deciding_sightings(plan: Plan, run: Run) -> dict[Step | int, CaseResult | None]:
    """For each case its first failure, or else a pass; None if it was not reached. `run` carried on after failures."""
    deciding: dict[Step | int, CaseResult | None] = dict.fromkeys(cases_of(plan))
    for case, turns in sightings_in(plan, run, plan.cases).items():
        for sighting in turns.values():
            unit = case if case in deciding else sighting.row
            if unit is not None and unit in deciding and ((earlier := deciding[unit]) is None or earlier.passed):
                deciding[unit] = sighting
    return deciding
