"""Try programs on the examples in their task's text."""

from collections.abc import Callable

from keyvet._core.observations import CaseResult, Ending, Run
from keyvet._core.plans import Plan
from keyvet._execution.executor import Executor
from keyvet._execution.sightings import sightings_in
from keyvet._languages.pairs.samples import examples_in
from keyvet._languages.python.examples import example_suite
from keyvet._languages.python.repair.values import all_agree
from keyvet._languages.python.runner.wording import shorten


def examples_of(executor: Executor) -> Plan:
    return executor.plan(
        example_suite(executor.task) if executor.task.entry_point else examples_in(executor.task.prompt)
    )


def failed_examples(executor: Executor, run_on: Callable[[Plan], list[Run]]) -> dict[bytes, str]:
    """The examples that every run fails, each by its call. One that fails in its own code counts for nothing."""
    plan = examples_of(executor)
    seen = [sightings_in(plan, run, plan.cases) for run in (run_on(plan) if plan.cases else ())]
    failed = {}
    for case in plan.cases:
        sightings = [sighting for each in seen for sighting in each[case].values()]
        is_tried = all(s.calls and s.ending not in (Ending.ERRORED, Ending.MISSING_NAME) for s in sightings)
        if sightings and is_tried and not any(_is_met(sighting, executor.task.atol) for sighting in sightings):
            example = " ".join(plan.source_of(case).removeprefix("assert ").split("\n"))
            failed[sightings[0].calls[0].request] = shorten(example)
    return failed


def _is_met(sighting: CaseResult, atol: float) -> bool:
    sides = [(reading.actual or b"", reading.expected or b"") for reading in sighting.readings]
    return sighting.passed or any(all_agree(pair, atol) for pair in sides)
