"""Check a contest's tests against its validators, and against the label of every program.

This is what a jury wants to know of a problem. It runs after the repair, and has no say in it.
"""

from keyvet._core.plans import Plan, Step
from keyvet._core.tasks import Label, Program
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, ruling_on, ruling_without_running
from keyvet._reporting.rows import InvalidTest, LabelCheck, MisjudgedProgram


def check_labels(executor: Executor, plan: Plan, corrected: Plan) -> LabelCheck:
    """Check the tests as they came. A wrong program that fails only on tests which were `corrected` is not caught."""
    check = LabelCheck()
    for entry in plan.table or ():
        if executor.validator.refuses(entry.request):
            why = executor.validator.objection(entry.request) or "of the task refuses this input"
            check.invalid_tests.append(InvalidTest(_name_of(plan, plan.steps[entry.step]), f"the validator {why}"))
    task = executor.task
    for program in filter(None, (task.canonical, *task.programs)):
        if not program.label:
            continue
        verdict, found = _judge(executor, program, plan)
        if verdict is Verdict.NONE:
            check.without_verdict.append(found)
        elif program.label is Label.CORRECT:
            if verdict is Verdict.FAIL:
                check.correct_that_fail.append(found)
        elif verdict is Verdict.PASS:
            check.wrong_that_pass.append(found)
        elif corrected is not plan and _judge(executor, program, corrected)[0] is Verdict.PASS:
            check.wrong_that_pass.append(
                MisjudgedProgram(program.program_id, detail="once the faulty ones are repaired")
            )
    return check


def _judge(executor: Executor, program: Program, plan: Plan) -> tuple[Verdict, MisjudgedProgram]:
    """A program's verdict, and how to describe it if that is not what its label expects."""
    run = None
    if not ruling_without_running(plan):
        [by_plan] = executor.grade_all([program.code], [plan], may_share=False)
        run = by_plan[plan]
    verdict, reason, detail = ruling_on(plan, run)
    failed_test = _name_of(plan, plan.steps[run.steps[0].step]) if run and run.steps else None
    return verdict, MisjudgedProgram(program.program_id, reason, detail, failed_test)


def _name_of(plan: Plan, case: Step) -> str:
    return plan.name_of(case) or f"{plan.line_noun} {case.line}"
