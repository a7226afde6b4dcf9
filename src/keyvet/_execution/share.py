"""How many of a suite's cases a program passes."""

from keyvet._core.observations import CaseResult, Run
from keyvet._core.plans import Plan, Step
from keyvet._execution.sightings import sightings_in


def cases_of(plan: Plan) -> list[Step | int]:
    """The cases that count towards a program's share of passes. A row of a table, by number, stands for its assertions.

    They come from the text alone, so that no program can shrink the count.
    """
    rows = [row for row in plan.rows.values() if not (row.is_relay or row.is_excused or row.is_computed)]
    readers: set[Step] = set()
    for row in plan.rows.values():
        if not row.is_computed:
            readers.update(row.readers)
    cases = [case for case in plan.cases if readers.isdisjoint(case.ancestors()) and plan.is_graded(case)]
    return [*cases, *(row.number for row in rows)]


def cases_passed(plan: Plan, run: Run) -> int:
    return sum(result is not None and result.passed for result in deciding_sightings(plan, run).values())


def deciding_sightings(plan: Plan, run: Run) -> dict[Step | int, CaseResult | None]:
    """For each of `cases_of`, its first failure or else a pass. A case that was not reached has None."""
    deciding: dict[Step | int, CaseResult | None] = dict.fromkeys(cases_of(plan))
    for case, turns in sightings_in(plan, run, plan.cases).items():
        for result in turns.values():
            unit = case if case in deciding else result.row
            if unit is None or unit not in deciding:
                continue
            earlier = deciding[unit]
            if earlier is None or earlier.passed:
                deciding[unit] = result
    return deciding
