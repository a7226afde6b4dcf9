"""How many of a suite's cases a program passes."""

from keyvet._core.observations import CaseResult, Run
from keyvet._core.plans import Plan, Step
from keyvet._execution.sightings import sightings_in


def cases_of(plan: Plan) -> list[Step | int]:
    """From the text alone, so that no program can shrink the count. Each row of a table stands for its assertions."""
    rows = [row for row in plan.rows.values() if not (row.is_relay or row.is_excused or row.is_computed)]
    readers = {reader for row in plan.rows.values() if not row.is_computed for reader in row.readers}
    cases = [case for case in plan.cases if readers.isdisjoint(case.ancestors()) and plan.is_graded(case)]
    return [*cases, *(row.number for row in rows)]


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
