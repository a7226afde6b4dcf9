"""Which of the examples in a task's text some programs fail."""

from collections.abc import Callable

from keyvet._core.observations import CaseResult, Ending, Run
from keyvet._core.plans import Plan
from keyvet._execution.case_results import results_by_case
from keyvet._execution.executor import Executor
from keyvet._languages.python.runner.display import shorten
from keyvet._languages.python.values import all_agree


def failed_examples(executor: Executor, run_programs: Callable[[Plan], list[Run]]) -> dict[bytes, str]:
    """The text of each example that every run fails, by its request. One that fails in its own code is not counted."""
    plan = executor.examples
    if not plan.cases:
        return {}
    by_run = [results_by_case(plan, run, plan.cases) for run in run_programs(plan)]
    failed = {}
    for case in plan.cases:
        results = [result for run in by_run for result in run[case].values()]
        if not (results and all(map(_reached_the_program, results))):
            continue
        if not any(_meets_example(result, executor.task.atol) for result in results):
            text = plan.source_of(case).removeprefix("assert ").replace("\n", " ")
            failed[results[0].calls[0].request] = shorten(text)
    return failed


def _reached_the_program(result: CaseResult) -> bool:
    return bool(result.calls) and result.ending not in (Ending.ERRORED, Ending.MISSING_NAME)


def _meets_example(result: CaseResult, atol: float) -> bool:
    """Whether it passes, or is within the task's tolerance."""
    if result.passed:
        return True
    return any(all_agree((reading.actual or b"", reading.expected or b""), atol) for reading in result.claim_results)
