"""Check a contest's tests, as they came, against its validators and against the label of every program.

This is what a jury wants to know of a problem. It runs after the repair, and has no say in it.
"""

from keyvet._core.observations import Run
from keyvet._core.plans import Plan, Step
from keyvet._core.tasks import Label
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, ruling_on, ruling_without_running
from keyvet._reporting.rows import InvalidTest, LabelCheck, MisjudgedProgram


def check_labels(executor: Executor, plan: Plan) -> LabelCheck:
    check = LabelCheck()
    for entry in plan.table or ():
        if executor.validator.refuses(entry.request):
            why = "the validator " + (executor.validator.objection(entry.request) or "of the task refuses this input")
            check.invalid_tests.append(InvalidTest(_name_of(plan, plan.steps[entry.step]), why))
    task = executor.task
    for program in filter(None, (task.canonical, *task.programs)):
        if not program.label:
            continue
        run = None
        if not ruling_without_running(plan):
            [by_plan] = executor.grade_all([program.code], [plan], may_share=False)
            run = by_plan[plan]
        verdict, reason, detail = ruling_on(plan, run)
        found = MisjudgedProgram(program.program_id, reason, detail, _failed_test(plan, run))
        if verdict is Verdict.NONE:
            check.without_verdict.append(found)
        elif verdict is Verdict.FAIL and program.label is Label.CORRECT:
            check.correct_that_fail.append(found)
        elif verdict is Verdict.PASS and program.label is Label.WRONG:
            check.wrong_that_pass.append(found)
    return check


def _failed_test(plan: Plan, run: Run | None) -> str | None:
    if run is None or not run.steps:
        return None
    return _name_of(plan, plan.steps[run.steps[0].step])


def _name_of(plan: Plan, case: Step) -> str:
    return plan.name_of(case) or f"{plan.line_noun} {case.line}"
