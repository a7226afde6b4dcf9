"""Score graded programs, with each test case of a suite as a requirement.

`keyvet grade` stops at a program's first failure, so its verdict does not say how many cases were met. A program that
failed is therefore run again, carrying on past its failures. One that passed has met every case and is not run, unless
the suite could have skipped some. Either way the verdict stays the one that `grade` gave.
"""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct

from keyvet._core.cache import Cache
from keyvet._core.observations import CaseResult, Ending
from keyvet._core.plans import Plan, Step
from keyvet._core.tasks import Code
from keyvet._execution.case_results import counted_cases, deciding_results
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict
from keyvet._grading.batch import GradeBatch
from keyvet._languages.python.runner.display import deciding_call, shorten, show_outcome, show_request
from keyvet._sandbox.sandbox import Sandbox
from keyvet._scoring.grade_folder import StoredVerdict
from keyvet._scoring.rows import AttemptScore, Requirement, RequirementOutcome, RequirementResult


class ScoreBatch(Struct):
    """A batch as it was graded, with its verdicts in order of program and then of suite."""

    graded: GradeBatch
    verdicts: list[StoredVerdict]


class ScoredBatch(Struct):
    """A batch's scores, and the requirements of each of its suites."""

    scores: list[AttemptScore]
    requirements: list[list[Requirement]]


class _NamedCase(NamedTuple):
    """A test case with its name as a requirement. `key` is what the results of a run know it by."""

    key: Step | int
    name: str
    line: int
    source: str


def score_batch(batch: ScoreBatch, sandbox: Sandbox, cache: Cache) -> ScoredBatch:
    """Score each program on each suite, leaving out the pairs with no verdict and the suites with no case."""
    task = batch.graded.task
    verdicts = iter(batch.verdicts)
    scores = []
    with Executor(sandbox, cache, task, batch.graded.reference) as executor:
        scorers = [_SuiteScorer(executor, executor.plan(suite), batch.graded.shared_process) for suite in task.suites]
        for program in task.programs:
            for suite, scorer in zip(task.suites, scorers, strict=True):
                graded = next(verdicts)
                if graded.verdict is Verdict.NONE or not scorer.cases:
                    continue
                score = AttemptScore(
                    attempt_id=program.program_id,
                    author=program.author,
                    date=program.date,
                    task_id=task.task_id,
                    suite_id=suite.suite_id,
                    detail=": ".join(filter(None, (graded.reason, graded.detail))) or None,
                    verdict=graded.verdict.value,
                    requirements=scorer.score(program.code, graded),
                )
                scores.append(score)
    requirements = []
    for suite, scorer in zip(task.suites, scorers, strict=True):
        of_suite = [
            Requirement(task_id=task.task_id, suite_id=suite.suite_id, name=case.name, source=case.source)
            for case in scorer.cases
        ]
        requirements.append(of_suite)
    return ScoredBatch(scores, requirements)


class _SuiteScorer:
    """Finds a program's outcome on each case of one suite."""

    def __init__(self, executor: Executor, plan: Plan, shared_process: bool) -> None:
        self.cases = _name_cases(plan)
        self._executor = executor
        self._plan = plan
        self._shared_process = shared_process

    def score(self, code: Code, graded: StoredVerdict) -> list[RequirementResult]:
        if graded.verdict is Verdict.FAIL:
            return self._score_failure(code, graded)
        return self._score_pass(code)

    def _score_pass(self, code: Code) -> list[RequirementResult]:
        # A case that never ran is not counted as met, or only the programs that fail would lose it.
        skipped: set[Step | int] = set()
        if self._plan.may_skip_a_case:
            run = self._executor.grade_fully(code, self._plan, self._shared_process)
            if run.ending is Ending.PASSED:
                skipped = {key for key, result in deciding_results(self._plan, run).items() if result is None}
        results = []
        for case in self.cases:
            outcome = RequirementOutcome.NOT_REACHED if case.key in skipped else RequirementOutcome.MET
            results.append(RequirementResult(case.name, outcome))
        return results

    def _score_failure(self, code: Code, graded: StoredVerdict) -> list[RequirementResult]:
        run = self._executor.grade_fully(code, self._plan, self._shared_process)
        case_results = {}
        if run.ending is not Ending.NOT_LOADED:
            case_results = deciding_results(self._plan, run)
        results = [_requirement_result(case.name, case_results.get(case.key)) for case in self.cases]
        if graded.case and all(result.outcome is RequirementOutcome.MET for result in results):  # the program is flaky
            for case, result in zip(self.cases, results, strict=True):
                if case.line == graded.case.line:
                    result.outcome = RequirementOutcome.FAILED
                    result.evidence = "it failed when graded, but not again"
                    break
        return results


def _name_cases(plan: Plan) -> list[_NamedCase]:
    """The cases in source order, named as in "line 3". A second case on that line is "line 3 (2)"."""
    parts = {key: key if isinstance(key, Step) else plan.rows[key] for key in counted_cases(plan)}
    count_by_line: Counter[int] = Counter()
    cases = []
    for key, part in sorted(parts.items(), key=lambda item: item[1].line):
        count_by_line[part.line] += 1
        name = f"{plan.line_noun} {part.line}"
        if count_by_line[part.line] > 1:
            name += f" ({count_by_line[part.line]})"
        cases.append(_NamedCase(key, name, part.line, shorten(plan.source_of(part))))
    return cases


def _requirement_result(name: str, result: CaseResult | None) -> RequirementResult:
    if result is None:
        return RequirementResult(name, RequirementOutcome.NOT_REACHED)
    if result.passed:
        return RequirementResult(name, RequirementOutcome.MET)
    evidence = result.error
    call = deciding_call(result.calls)
    if call:
        evidence = f"{show_request(call.request)} {show_outcome(call.outcome)}"
    return RequirementResult(name, RequirementOutcome.FAILED, evidence)
