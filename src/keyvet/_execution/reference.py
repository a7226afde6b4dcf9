"""Decides, from the suite and the reference alone, how programs can be judged on a suite.

keyvet's own way of running may be what fails a program, so that is ruled out first. The reference runs the suite in a
separate process, as any program would. If it fails, and a shared process might give another result, it runs again in
one, and then:

- If a library is missing, or the sandbox denied something, no program can be judged on the suite here.
- If it passes only in the shared process, no program can be judged separately.
- If it fails both ways, the key is at fault, and programs are graded on it as it is.

A suite can also be broken whatever the program does. `find_suite_fault` shows that by running it with no program. A
graded program has no say in any of this, so it cannot bring about "no verdict".
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from keyvet._core.observations import Ending, Outcome, OutcomeKind, Run, StepRun, has_failed
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST, RunOptions, Variant
from keyvet._core.tasks import PYTHON_NAME, Code, Task
from keyvet._guest.suite.recorder import UNEXPECTED_PASS
from keyvet._languages.python import libraries
from keyvet._languages.python.language import PYTHON
from keyvet._languages.python.programs.static_analysis import analysis_of, only_computes
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.encoding import raised_in
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.without_program import plan_without_program
from keyvet._sandbox.interpreter import python_in_use

# Runs a program on a suite, either in separate processes or in a shared one.
RunMethod = Callable[[Code, Variant, Plan, RunOptions], Run]

_NO_MODULE = re.compile(r"No module named '(\w+)|Missing optional dependency '(\w+)")
_NO_NAME = re.compile(r"NameError: name '(\w+)' is not defined")
# Under bubblewrap, the system's files are not refused but absent.
_DENIED = re.compile(r"\[Errno (?:1\]|(?:2|13|30)\] [\w -]+: '(/(?:dev|etc|proc|sys|tmp|usr|var)\b[^']*)')")
_PLAIN_KINDS = (OutcomeKind.RAISED, OutcomeKind.TIMEOUT, OutcomeKind.MEMORY)
_BROKEN_ENDINGS = (Ending.FAILED, Ending.ERRORED, Ending.HUNG, Ending.DIED)
_NO_VERDICT = (Ending.UNSUPPORTED, Ending.SKIPPED)


class Assessment(Struct, frozen=True):
    """What is known of a suite before any program is graded on it."""

    # Why no program can be judged on it here; the libraries whose lack is the cause; and whether it imports them.
    obstacle: str = ""
    missing_libraries: tuple[str, ...] = ()
    is_suites_own: bool = False
    # Why a program can be judged on it only in the suite's own process.
    needs_shared: str = ""
    # The reference's run, if the task has one.
    run: Run | None = None


class TrustedRuns(NamedTuple):
    """The run of a trusted program that counts, and its run in a process of its own, which may be the same."""

    run: Run
    separate: Run


class ReferenceCheck:
    """Chooses between separate processes and a shared one, for the suites of one task.

    `options` are those with which the reference is tried.
    """

    def __init__(
        self,
        prompt: str,
        reference: Code | None,
        options: RunOptions,
        run_separately: RunMethod,
        run_shared: RunMethod,
    ) -> None:
        self.reference = reference
        self._prompt = prompt
        self._options = options
        self._run_separately = run_separately
        self._run_shared = run_shared
        self._assessments: dict[Plan, Assessment] = {}
        self._skippable: dict[Plan, bool] = {}
        self._trusted_runs: dict[tuple[Code, Variant, Plan, RunOptions], TrustedRuns] = {}
        # The failures of trusted programs that a shared process has shown to be real. Most reruns give the same again.
        self._confirmed: defaultdict[tuple[Code, Plan], set[object]] = defaultdict(set)

    def assess(self, plan: Plan) -> Assessment:
        if plan not in self._assessments:
            assessment = self._check_libraries(plan)
            if assessment is None and self.reference and can_run(self.reference, plan):
                assessment = _assessment_from(self.run_trusted(self.reference, FIRST, plan, self._options))
            if assessment is None:
                assessment = Assessment(needs_shared=plan.why_may_need_shared())
            self._assessments[plan] = assessment
        return self._assessments[plan]

    def is_needed_for(self, plan: Plan) -> bool:
        """Whether the texts, or the programs that were graded so far, have called for an assessment."""
        return plan in self._assessments or not self._can_skip_reference(plan)

    def obstacle_in(self, plan: Plan, runs: TrustedRuns) -> str:
        """The `obstacle` of an assessment, but from runs of the reference that carried on after failures."""
        return (self._check_libraries(plan) or _assessment_from(runs)).obstacle

    def run_graded(self, code: Code, variant: Variant, plan: Plan, options: RunOptions, may_share: bool) -> Run:
        """Run an untrusted program in the way that the assessment allows. It shares a process only if `may_share`."""
        if self._can_skip_reference(plan):
            run = self._run_separately(code, variant, plan, options)
            if not _may_be_due_to_separation(plan, run):
                return run
        assessment = self.assess(plan)
        if assessment.obstacle:
            ending = Ending.ERRORED if assessment.is_suites_own else Ending.UNSUPPORTED
            return Run(ending, error=assessment.obstacle)
        why = assessment.needs_shared
        if not why:
            run = self._run_separately(code, variant, plan, options)
            can_judge = assessment.run is not None and assessment.run.ending is Ending.PASSED
            if can_judge and run.reached_program and run.ending in _NO_VERDICT:
                run.ending = Ending.FAILED
            if assessment.run is None:
                path = _path_denied_to_suite(run, plan)
                if path:
                    return Run(Ending.UNSUPPORTED, error=f"the suite needs {path}, which the sandbox denies")
            if run.ending is not Ending.UNSUPPORTED or plan.is_for_scripts:
                return run
            why = run.error
        if may_share:
            return self._run_shared(code, variant, plan, options)
        return Run(Ending.UNSUPPORTED, error=f"{why}; try --shared-process")

    def run_trusted(self, code: Code, variant: Variant, plan: Plan, options: RunOptions) -> TrustedRuns:
        """Run a trusted program separately, and then in a shared process too if its failure leaves any doubt."""
        key = code, variant, plan, options
        runs = self._trusted_runs.get(key)
        if runs is None:
            separate = self._run_separately(*key)
            runs = TrustedRuns(self._differing_shared_run(separate, *key) or separate, separate)
            if not plan.is_for_scripts:  # whose time limits may yet be settled
                self._trusted_runs[key] = runs
        return runs

    def _differing_shared_run(
        self, separate: Run, code: Code, variant: Variant, plan: Plan, options: RunOptions
    ) -> Run | None:
        """The run in a shared process, if that does better than the separate one."""
        if _is_conclusive(plan, code.source, separate):
            return None
        failures = _failures_in(separate)
        confirmed = self._confirmed[code, plan]
        if frozenset(failures) in confirmed or confirmed.issuperset(failures):
            return None
        # A call that never ends costs several time limits there, so the suite is first tried without those.
        endless = _endless_steps(plan, code.source, separate)
        for removed in dict.fromkeys((options.removed | endless, options.removed)):
            shared = self._run_shared(code, variant, plan, replace(options, removed=removed))
            if not _shared_run_differs(shared, separate):
                # Only a run that came to its end has confirmed each failure by itself.
                confirmed.update(failures if shared.ending is Ending.PASSED else [frozenset(failures)])
                return None
        return shared

    def _can_skip_reference(self, plan: Plan) -> bool:
        """Whether the texts show that only a very large or long result could fail the reference in its own process."""
        if plan not in self._skippable:
            source = self.reference.source if self.reference and self.reference.language == PYTHON_NAME else ""
            if not isinstance(plan, PythonPlan):
                is_safe = not source or PYTHON.facts(source).is_self_contained
            elif plan.table is not None:
                is_safe = analysis_of(source).contained
            else:
                analysis = analysis_of(source)  # a set's order may not survive copying
                is_safe = bool(source) and analysis.traceless and not analysis.uses_sets and plan.is_nearly_a_table
            self._skippable[plan] = is_safe and not self._check_libraries(plan)
        return self._skippable[plan]

    def _check_libraries(self, plan: Plan) -> Assessment | None:
        missing = libraries.not_installed(libraries.imported_by_prompt(self._prompt))
        if missing:
            return _missing_libraries("the task", missing)
        missing = libraries.not_installed(plan.needed_libraries())
        if missing:
            return _missing_libraries("the suite", missing, is_suites_own=True)
        return None


def can_run(code: Code, plan: Plan) -> bool:
    """Whether the suite is of a kind that the program's language has. Only Python has functions to call."""
    return plan.is_for_scripts or code.language == PYTHON_NAME


def find_suite_fault(plan: PythonPlan, task: Task, run_alone: Callable[[PythonPlan], Run]) -> Run | None:
    """Run the part of a suite that needs no program, to see whether it is broken or can reach no case.

    If so, this gives the run that stands for every program's.
    """
    part = plan_without_program(plan, task)
    if part is None:
        return None
    run = run_alone(part)
    if run.reached_program or UNEXPECTED_PASS in run.error:  # then what was left out made the difference
        return None
    if run.ending in _BROKEN_ENDINGS:
        return Run(run.ending, error=run.error)
    if run.ending in (Ending.PASSED, Ending.SKIPPED) and not run.cases_run:
        return Run(Ending.SKIPPED, error=run.error or "none of the suite's cases can run")
    return None


def _assessment_from(runs: TrustedRuns) -> Assessment:
    """What the reference's runs show about a suite."""
    run, separate = runs
    missing = libraries.not_installed(_modules_not_found(run))
    if missing:
        return _missing_libraries("the task's reference", missing)
    need = _what_was_denied(run)
    if need:
        return Assessment(f"the task's reference or its test needs {need}, which the sandbox denies")
    if run is separate:
        return Assessment(run=run)
    if separate.ending is Ending.UNSUPPORTED:
        return Assessment(needs_shared=separate.error, run=run)
    return Assessment(needs_shared="the task's reference passes it only in one process", run=run)


def _may_be_due_to_separation(plan: Plan, run: Run) -> bool:
    """Whether a run ended as the reference's might too, only because the suite is in another process."""
    # A suite's process takes an iterator's items one at a time, which may be too slow for any program.
    if run.ending in _NO_VERDICT or (plan.table is None and run.timed_out):
        return True
    return run.fault is not None and run.fault.kind is OutcomeKind.OVERSIZED


def _modules_not_found(run: Run) -> Iterator[str]:
    for text in _error_texts(run, [Ending.RAISED]):
        found = _NO_MODULE.search(text)
        if found:
            yield found[1] or found[2]


def _what_was_denied(run: Run) -> str:
    """The first thing that the run failed for want of, because the sandbox denied it; or nothing."""
    if run.denied:
        return run.denied
    for path in _denials_in(_error_texts(run, [Ending.RAISED, Ending.ERRORED])):
        return path or "a system call"
    return ""


def _missing_libraries(who: str, missing: list[str], is_suites_own: bool = False) -> Assessment:
    names = tuple(libraries.DISTRIBUTIONS.get(name, name) for name in missing)
    why = f"{who} imports {', '.join(missing)}, which {python_in_use().name} lacks; install {' '.join(names)}"
    return Assessment(why, names, is_suites_own)


def _is_conclusive(plan: Plan, source: str, separate: Run) -> bool:
    """Whether a shared process is sure to give the same as this separate run, and so need not be tried."""
    if not plan.can_share_process or analysis_of(source).syntax_error:
        return True
    failed = [step for step in separate.steps if has_failed(step)]
    if separate.ending is Ending.PASSED and not failed:
        return True
    endless = _endless_steps(plan, source, separate)
    ended_by_its_steps = failed and separate.ending in (Ending.PASSED, failed[-1].ending)
    if ended_by_its_steps and all(
        step.step in endless or _lacks_a_name_anywhere(plan, source, step) for step in failed
    ):
        return True
    if plan.table is None or not analysis_of(source).contained:
        return False
    outcomes = [call.outcome for step in failed for call in step.calls]
    if not outcomes and separate.fault:
        outcomes = [separate.fault]
    return all(map(_is_plain_outcome, outcomes))


def _lacks_a_name_anywhere(plan: Plan, source: str, step: StepRun) -> bool:
    """Whether a step failed for want of a name that the program cannot have, in any process."""
    found = _NO_NAME.fullmatch(step.error)
    if not found or found[1] in source:
        return False
    # Python reads some other letters as ASCII ones in a name.
    return not step.calls and plan.is_contained and analysis_of(source).stateless and source.isascii()


def _endless_steps(plan: Plan, source: str, run: Run) -> frozenset[int]:
    """The steps that failed only by running out of time, as they would in any process."""
    if not run.timed_out:
        return frozenset()
    if not (analysis_of(source).stateless or (plan.table is not None and only_computes(source))):
        return frozenset()  # the suite or the sandbox may be the cause
    failed = list(filter(has_failed, run.steps))
    others = {step.step for step in failed if not _ran_out_of_time_alone(step)}
    return frozenset(step.step for step in failed) - others


def _ran_out_of_time_alone(step: StepRun) -> bool:
    """Whether a step ended with a call that ran out of time, though nothing had to cross during it."""
    if step.ending is not Ending.STOPPED or not step.calls:
        return False
    return step.calls[-1].outcome.kind is OutcomeKind.TIMEOUT and encoding.is_copy(step.calls[-1].request)


def _failures_in(run: Run) -> set[object]:
    """Each thing that went wrong in a run, without its times."""
    failures: set[object] = set()
    for step in filter(has_failed, run.steps):
        calls = ((call.request, call.outcome.kind, call.outcome.value) for call in step.calls)
        failures.add((step.step, step.turn, step.ending, step.error, *calls))
    if run.ending is not Ending.PASSED:
        fault = (run.fault.kind, run.fault.value) if run.fault else None
        failures.add((run.ending, run.error, run.cases_run, fault))
    return failures


def _is_plain_outcome(outcome: Outcome) -> bool:
    """Whether the outcome cannot have been changed by crossing from one process to another."""
    if outcome.kind is OutcomeKind.RETURNED:
        is_untagged = outcome.is_huge or encoding.is_untagged(outcome.value)
        return is_untagged or encoding.decode(outcome.value) is not encoding.NOT_PLAIN
    return outcome.kind in _PLAIN_KINDS


def _shared_run_differs(shared: Run, separate: Run) -> bool:
    """Whether something that failed separately passed in a shared process, or was denied there by the sandbox."""
    if separate.ending is Ending.UNSUPPORTED or shared.denied:
        return True
    if shared.ending is Ending.PASSED and not any(map(has_failed, shared.steps)):
        return True
    passed = {(step.step, step.turn) for step in shared.steps if step.ending is Ending.PASSED}
    if passed:  # it carried on after failures
        return any(has_failed(step) and (step.step, step.turn) in passed for step in separate.steps)
    return shared.cases_run > separate.cases_run


def _path_denied_to_suite(run: Run, plan: Plan) -> str:
    """A path that the suite's own code was denied. Its text must name the folder, or a program may have chosen it."""
    for path in filter(None, _denials_in(_suite_errors(run, [Ending.ERRORED]))):
        if re.search(rf"""['"]/{path.split("/")[1]}[/'"]""", plan.text):
            return path
    return ""


def _denials_in(errors: list[str]) -> Iterator[str]:
    """For each error that the sandbox may have caused: the path that was refused, or nothing for a system call."""
    return (found[1] or "" for found in map(_DENIED.search, errors) if found)


def _suite_errors(run: Run, endings: list[Ending]) -> list[str]:
    """What the suite itself reported of the failures of these kinds."""
    errors = [step.error for step in run.steps if step.ending in endings]
    if run.ending in endings:
        errors.append(run.error)
    return errors


def _error_texts(run: Run, endings: list[Ending]) -> list[str]:
    """The texts of the exceptions behind the failures of these kinds, and behind a failure to load."""
    outcomes = [step.calls[-1].outcome for step in run.steps if step.ending in endings and step.calls]
    if run.fault:
        outcomes.append(run.fault)
    texts = [raised_in(each).text for each in outcomes if each.kind is OutcomeKind.RAISED]
    return [*texts, *_suite_errors(run, endings)]
