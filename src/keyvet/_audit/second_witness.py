"""Second witnesses: unlabelled attempts that confirm a lone reference, so that it may overrule a test.

One program is not enough to change a test, since the test may have found a bug in it. So where the panel has one
member, each finding that rests on it is put to the task's attempts. The finding stands if more of them agree with the
reference than pass the test. Otherwise it becomes a question.

The two sides are not held to the same standard. Any attempt that passes the task's examples can side with the test. To
side with the reference it must also be *credible*, which means that it passes half of the suite's sound cases.
"""

from collections import Counter
from functools import cached_property, partial
from itertools import islice

from keyvet._audit.diagnosis import TaskFacts, got_no_value, look_alike
from keyvet._audit.examples import failed_examples
from keyvet._audit.split import distinct_unlabelled, fingerprint_of
from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.observations import CaseResult, Ending, OutcomeKind
from keyvet._core.plans import Plan
from keyvet._core.tasks import Id, Program
from keyvet._execution.case_results import results_by_case
from keyvet._execution.executor import Executor
from keyvet._languages.python.runner.display import deciding_call
from keyvet._languages.python.runner.encoding import raised_in

# How many attempts of a task are tried on its examples, and how many of those that pass are run on its suites.
MAX_TRIED = 48
MAX_WITNESSES = 12
# The sound cases of a table that are put to an attempt besides those in dispute, to tell it from one that fails all.
MAX_CONTROLS = 6
# Each case that an attempt does not finish costs a whole time limit. So it gets this many in a run, and this many
# such runs, after which it is no longer heard.
MAX_STOPS = 2
MAX_SLOW_RUNS = 2
# How many attempts on each side the evidence names.
MAX_NAMED = 3


class SecondWitnesses:
    """The attempts of one task that can be witnesses. They are untrusted, so none shares a process with a suite."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._slow_runs: Counter[Id] = Counter()

    def settle(
        self, plan: Plan, removed: frozenset[int], findings: list[Finding], facts: TaskFacts, is_table: bool
    ) -> None:
        """Confirm each finding that rests on the reference alone, or else make it a question.

        `is_table` says that no case depends on another, so that only those which matter need be run.
        """
        in_dispute = [finding for finding in findings if finding.rests_on_panel]
        confirmable = list(filter(_can_be_confirmed, in_dispute))
        controls = [finding for finding in findings if finding.diagnosis is Diagnosis.SOUND and finding.seen]
        if is_table:
            controls = controls[:MAX_CONTROLS]
            needed = {finding.case for finding in (*confirmable, *controls)}
            removed |= {case.number for case in plan.cases if case not in needed}

        testimony: dict[Finding, dict[Id, CaseResult]] = {finding: {} for finding in in_dispute}
        credible = set()
        witnesses = self._programs if confirmable else []
        for attempt in witnesses:
            if self._slow_runs[attempt.program_id] == MAX_SLOW_RUNS:
                continue
            run = self._executor.grade_fully(attempt.code, plan, False, removed, MAX_STOPS)
            self._slow_runs[attempt.program_id] += run.timed_out
            turns_of = results_by_case(plan, run, plan.cases)
            on_controls = [turns_of[control.case].get(control.turn) for control in controls]
            if 2 * sum(1 for result in on_controls if result and result.passed) >= len(controls):
                credible.add(attempt.program_id)
            for finding in confirmable:
                if finding.turn in turns_of[finding.case]:
                    testimony[finding][attempt.program_id] = turns_of[finding.case][finding.turn]
        for finding in in_dispute:
            _weigh(finding, testimony[finding], credible, facts)

    @cached_property
    def _programs(self) -> list[Program]:
        task = self._executor.task
        attempts = distinct_unlabelled(task)
        # By fingerprint, so that the order of the input does not decide which are used.
        attempts.sort(key=lambda attempt: fingerprint_of(attempt, task))
        return list(islice(filter(self._passes_examples, attempts[:MAX_TRIED]), MAX_WITNESSES))

    def _passes_examples(self, attempt: Program) -> bool:
        executor = self._executor
        if not executor.loads(attempt.code):
            return False
        return not failed_examples(executor, lambda plan: [executor.grade_fully(attempt.code, plan, may_share=False)])


def _can_be_confirmed(finding: Finding) -> bool:
    """Nothing that an attempt does shows that the reference is right to vary, or to run out of time."""
    return finding.diagnosis is not Diagnosis.FLAKY and not finding.is_question and bool(finding.views[0][0])


def _weigh(finding: Finding, results: dict[Id, CaseResult], credible: set[Id], facts: TaskFacts) -> None:
    """Let the finding stand if the attempts' `results` confirm it, and otherwise make it a question."""
    for_reference = [
        name for name, result in results.items() if name in credible and _agrees_with_reference(finding, result, facts)
    ]
    for_test = [name for name, result in results.items() if result.passed]
    finding.attempts = {name: results[name] for name in (*for_reference[:MAX_NAMED], *for_test[:MAX_NAMED])}
    votes = f"attempts that agree with the reference: {len(for_reference)}, with the test: {len(for_test)}"
    if len(for_reference) > len(for_test):
        finding.why += f"; {votes}"
        return
    if finding.diagnosis is Diagnosis.FLAKY:
        finding.why = f"the only reference does not always pass it: {finding.why}"
    elif results:
        finding.why = f"the only reference {_how_it_fails(finding)}; {votes}"
    else:
        finding.why = f"the only reference {_how_it_fails(finding)}; no second program confirms that"
    finding.diagnosis = Diagnosis.DISPUTED


def _agrees_with_reference(finding: Finding, attempt: CaseResult, facts: TaskFacts) -> bool:
    check = finding.case.check
    reference = finding.views[0][0]
    assert check and reference
    if attempt.passed or _exception_name(attempt) != _exception_name(reference):
        return False
    return look_alike(check, [reference, attempt], partial(facts.agree, finding.case, exactly=False))


def _exception_name(result: CaseResult) -> str | None:
    call = deciding_call(result.calls)
    if call and call.outcome.kind is OutcomeKind.RAISED:
        return raised_in(call.outcome).name
    return None


def _how_it_fails(finding: Finding) -> str:
    if any(result.ending in (Ending.STOPPED, Ending.HUNG) for result in finding.seen):
        return "does not finish it"
    if any(map(got_no_value, finding.seen)):
        return "crashes on it"
    return "fails it"
