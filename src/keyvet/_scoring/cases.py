"""Score graded programs, with a suite's cases as the requirements. A pair is run again if its verdict is not enough."""

import ast
from collections import Counter
from typing import NamedTuple

from msgspec import Struct

from keyvet._core.cache import Cache
from keyvet._core.observations import Ending
from keyvet._core.tasks import Row
from keyvet._execution.executor import Executor
from keyvet._execution.share import cases_of, deciding_sightings
from keyvet._execution.sightings import CaseResult
from keyvet._execution.verdicts import Verdict
from keyvet._grading.command import GradeBatch
from keyvet._languages.python.runner.wording import deciding_call, shorten, show_outcome, show_question
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.steps import Step
from keyvet._sandbox.sandbox import Sandbox
from keyvet._scoring.cards import Outcome, card
from keyvet._scoring.graded import Graded


class ScoreBatch(Struct):
    """`verdicts` go by program, then suite."""

    graded: GradeBatch
    verdicts: list[Graded]


class Scored(Struct):
    """`requirements` are those of each suite in turn."""

    cards: list[Row]
    requirements: list[list[Row]]


class _Case(NamedTuple):
    unit: Step | int
    name: str
    line: int
    source: str


def score_batch(batch: ScoreBatch, sandbox: Sandbox, store: Cache) -> Scored:
    task, verdicts, cards = batch.graded.task, iter(batch.verdicts), []
    shares = batch.graded.shared_process
    with Executor(sandbox, store, task, batch.graded.reference) as executor:
        plans = [executor.plan(suite.pairs or suite.test) for suite in task.suites]
        listed = [_cases(plan) for plan in plans]
        for program in task.programs:
            for suite, plan, cases, graded in zip(task.suites, plans, listed, verdicts, strict=False):
                if graded.verdict is Verdict.NONE or not cases:
                    continue
                if graded.verdict is Verdict.FAIL:
                    requirements = _of_a_failure(executor, program.source, plan, cases, graded, shares)
                else:
                    requirements = _of_a_pass(executor, program.source, plan, cases, shares)
                about = {"attempt_id": program.program_id, "author": program.author, "date": program.date}
                about |= {"task_id": task.task_id, "suite_id": suite.suite_id}
                detail = ": ".join(filter(None, (graded.reason, graded.detail))) or None
                cards.append(card(about | {"detail": detail}, graded.verdict.value, requirements))
    return Scored(cards, [[{"name": case.name, "source": case.source} for case in cases] for cases in listed])


def _cases(plan: Plan) -> list[_Case]:
    """In source order. Only the second and later cases of one line are numbered."""
    units = [(unit.node.lineno if isinstance(unit, Step) else plan.rows[unit].line, unit) for unit in cases_of(plan)]
    seen, cases = Counter[int](), []
    for line, unit in sorted(units, key=lambda each: each[0]):
        seen[line] += 1
        name = f"{'pair' if plan.pairs else 'line'} {line}" + f" ({seen[line]})" * (seen[line] > 1)
        cases.append(_Case(unit, name, line, shorten(_source_of(plan, unit))))
    return cases


def _source_of(plan: Plan, unit: Step | int) -> str:
    if isinstance(unit, Step):
        return plan.source.of(unit.node)
    items = plan.rows[unit].items
    return plan.source.of(items[0][0] if items else plan.steps[unit].node)


def _of_a_pass(executor: Executor, source: str, plan: Plan, cases: list[_Case], shares: bool) -> list[Row]:
    """A case that never ran is not met, or only the programs that fail would lose it."""
    unseen: set[Step | int] = set()
    if _may_skip_a_case(plan) and (run := executor.grade_fully(source, plan, shares)).ending is Ending.PASSED:
        unseen = {unit for unit, sighting in deciding_sightings(plan, run).items() if sighting is None}
    return [_requirement(case, Outcome.NOT_REACHED if case.unit in unseen else Outcome.MET) for case in cases]


def _may_skip_a_case(plan: Plan) -> bool:
    blocks = {outer.node for case in plan.cases for outer in case.ancestors()}.difference(plan.binding.drivers)
    is_plain = all(isinstance(block, ast.For | ast.With) for block in blocks)
    return bool(plan.framework) or not is_plain or any(case.conditional for case in plan.cases)


def _of_a_failure(
    executor: Executor, source: str, plan: Plan, cases: list[_Case], graded: Graded, shares: bool
) -> list[Row]:
    run = executor.grade_fully(source, plan, shares)
    sightings = {} if run.ending is Ending.NOT_LOADED else deciding_sightings(plan, run)
    requirements = [_judged(case, sightings.get(case.unit)) for case in cases]
    if graded.case and all(each["outcome"] is Outcome.MET for each in requirements):  # it is flaky
        flaky = next((at for at, case in enumerate(cases) if case.line == graded.case.line), None)
        if flaky is not None:
            requirements[flaky] = _requirement(cases[flaky], Outcome.FAILED, "it failed when graded, but not again")
    return requirements


def _judged(case: _Case, sighting: CaseResult | None) -> Row:
    if sighting is None:
        return _requirement(case, Outcome.NOT_REACHED)
    if sighting.passed:
        return _requirement(case, Outcome.MET)
    call = deciding_call(sighting.calls)
    evidence = f"{show_question(call.question)} {show_outcome(call.outcome)}" if call else sighting.error
    return _requirement(case, Outcome.FAILED, evidence)


def _requirement(case: _Case, outcome: Outcome, evidence: str = "") -> Row:
    return {"name": case.name, "outcome": outcome, "evidence": evidence}
