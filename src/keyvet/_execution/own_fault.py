"""Find out, with no program, whether a suite is broken or can reach no case. That holds for every program alike."""

from collections.abc import Callable

from keyvet._core.observations import Ending, Run
from keyvet._core.tasks import Task
from keyvet._guest.suite.recorder import UNEXPECTED_PASS
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.without_program import plan_without_program

_BROKEN = (Ending.FAILED, Ending.ERRORED, Ending.HUNG, Ending.DIED)


def own_fault(plan: PythonPlan, task: Task, run_alone: Callable[[PythonPlan], Run]) -> Run | None:
    """The run that stands for every program's, if the suite has such a fault."""
    part = plan_without_program(plan, task)
    if part is None:
        return None
    run = run_alone(part)
    if run.reached_program or UNEXPECTED_PASS in run.error:  # then what was left out made the difference
        return None
    if run.ending in _BROKEN:
        return Run(run.ending, error=run.error)
    if run.ending in (Ending.PASSED, Ending.SKIPPED) and not run.cases_run:
        return Run(Ending.SKIPPED, error=run.error or "none of the suite's cases can run")
    return None
