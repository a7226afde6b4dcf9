"""Suspect the harness first: decide, from the suite and the reference alone, how programs can be judged on a suite.

A trusted program's failure in a process of its own is believed only if it also happens the plain way, with suite and
program in one process, and if neither a missing library nor the sandbox can be its cause. If it passes only the plain
way, no program can be judged apart. If it fails both ways, the key is at fault, and programs are graded on it as it is.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct

from keyvet._core.observations import Ending, Outcome, OutcomeKind, Run, has_failed
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST, RunOptions, Variant
from keyvet._languages.protocols import Language
from keyvet._languages.python import libraries
from keyvet._languages.python.programs.purity import traits_of
from keyvet._languages.python.runner import plain
from keyvet._languages.python.runner.encoding import raised_in

# Runs a program on a suite, in one of the two ways.
Way = Callable[[str, Variant, Plan, RunOptions], Run]

_NO_MODULE = re.compile(r"No module named '(\w+)|Missing optional dependency '(\w+)")
# Under bubblewrap, the system's files are not refused but absent.
_REFUSED = re.compile(r"\[Errno (?:1\]|(?:2|13|30)\] [\w -]+: '(/(?:dev|etc|proc|sys|tmp|usr|var)\b[^']*)')")
_PLAIN_KINDS = (OutcomeKind.RAISED, OutcomeKind.TIMEOUT, OutcomeKind.MEMORY)
_NO_VERDICT = (Ending.UNSUPPORTED, Ending.SKIPPED)


class Standing(Struct, frozen=True):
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
    apart: Run


class ReferenceCheck:
    """Chooses between the two ways of running for the suites of one task. `terms` are those of a plain grading."""

    def __init__(
        self, prompt: str, language: Language, reference: str, terms: RunOptions, apart: Way, together: Way
    ) -> None:
        self.reference = reference
        self._prompt = prompt
        self._language = language
        self._terms = terms
        self._apart = apart
        self._together = together
        self._standings: dict[Plan, Standing] = {}
        self._plain: dict[Plan, bool] = {}

    def standing(self, plan: Plan) -> Standing:
        if plan not in self._standings:
            standing = self._lacking_library(plan)
            if standing is None and self.reference:
                standing = _standing_by(self.trusted(self.reference, FIRST, plan, self._terms))
            self._standings[plan] = standing or Standing(needs_shared=plan.why_may_need_shared())
        return self._standings[plan]

    def obstacle_in(self, plan: Plan, runs: TrustedRuns) -> str:
        """As in a standing, but from runs of the reference that carried on after failures."""
        return (self._lacking_library(plan) or _standing_by(runs)).obstacle

    def graded(self, source: str, variant: Variant, plan: Plan, terms: RunOptions, may_share: bool) -> Run:
        """An untrusted program's run. It has no say in which way is taken."""
        if self._is_plain(plan):
            run = self._apart(source, variant, plan, terms)
            if not (run.ending in _NO_VERDICT or (run.fault and run.fault.kind is OutcomeKind.OVERSIZED)):
                return run
        standing = self.standing(plan)
        if standing.obstacle:
            return Run(Ending.ERRORED if standing.is_suites_own else Ending.UNSUPPORTED, error=standing.obstacle)
        why = standing.needs_shared
        if not why:
            run = self._apart(source, variant, plan, terms)
            can_judge = standing.run is not None and standing.run.ending is Ending.PASSED
            if can_judge and run.reached_program and run.ending in _NO_VERDICT:
                run.ending = Ending.FAILED
            if standing.run is None and (path := _refused_to_suite(run, plan)):
                return Run(Ending.UNSUPPORTED, error=f"the suite needs {path}, which the sandbox denies")
            if run.ending is not Ending.UNSUPPORTED:
                return run
            why = run.error
        if may_share:
            return self._together(source, variant, plan, terms)
        return Run(Ending.UNSUPPORTED, error=f"{why}; try --shared-process")

    def trusted(self, source: str, variant: Variant, plan: Plan, terms: RunOptions) -> TrustedRuns:
        apart = self._apart(source, variant, plan, terms)
        if _is_beyond_doubt(plan, source, apart):
            return TrustedRuns(apart, apart)
        together = self._together(source, variant, plan, terms)
        return TrustedRuns(together if _tells_more(together, apart) else apart, apart)

    def _is_plain(self, plan: Plan) -> bool:
        """Whether the texts show that only a very large result could fail the reference apart, so it need not run."""
        if plan not in self._plain:
            if plan.can_share_process:
                is_plain = plan.table is not None and traits_of(self.reference).contained
            else:
                is_plain = not self.reference or self._language.facts(self.reference).is_self_contained
            self._plain[plan] = is_plain and not self._lacking_library(plan)
        return self._plain[plan]

    def _lacking_library(self, plan: Plan) -> Standing | None:
        if missing := libraries.not_installed(libraries.imported_by_prompt(self._prompt)):
            return _lacking("the task", missing)
        if missing := libraries.not_installed(plan.needed_libraries()):
            return _lacking("the suite", missing, is_suites_own=True)
        return None


def _standing_by(runs: TrustedRuns) -> Standing:
    run, apart = runs
    lacked = (found[1] or found[2] for text in _errors(run, [Ending.RAISED]) if (found := _NO_MODULE.search(text)))
    if missing := libraries.not_installed(lacked):
        return _lacking("the task's reference", missing)
    refusals = _refusals_in(_errors(run, [Ending.RAISED, Ending.ERRORED]))
    if need := run.denied or next((path or "a system call" for path in refusals), ""):
        return Standing(f"the task's reference or its test needs {need}, which the sandbox denies")
    if run is apart:
        return Standing(run=run)
    why = apart.error if apart.ending is Ending.UNSUPPORTED else "the task's reference passes it only in one process"
    return Standing(needs_shared=why, run=run)


def _lacking(who: str, missing: list[str], is_suites_own: bool = False) -> Standing:
    names = tuple(libraries.DISTRIBUTIONS.get(name, name) for name in missing)
    why = f"{who} imports {', '.join(missing)}, which keyvet's Python lacks; install {' '.join(names)}"
    return Standing(why, names, is_suites_own)


def _is_beyond_doubt(plan: Plan, source: str, apart: Run) -> bool:
    """Whether one process is sure to give the same, so that the plain way need not be tried."""
    failed = [step for step in apart.steps if has_failed(step)]
    if not plan.can_share_process or traits_of(source).syntax_error or (apart.ending is Ending.PASSED and not failed):
        return True
    outcomes = [call.outcome for step in failed for call in step.calls] or filter(None, [apart.fault])
    return plan.table is not None and traits_of(source).contained and all(map(_is_plain_outcome, outcomes))


def _is_plain_outcome(outcome: Outcome) -> bool:
    if outcome.kind is OutcomeKind.RETURNED:
        return plain.decode(outcome.value) is not plain.NOT_PLAIN
    return outcome.kind in _PLAIN_KINDS


def _tells_more(together: Run, apart: Run) -> bool:
    """Whether something that failed apart passed in one process, or failed there for what the sandbox denies."""
    if apart.ending is Ending.UNSUPPORTED or together.denied:
        return True
    if together.ending is Ending.PASSED and not any(map(has_failed, together.steps)):
        return True
    passed = {(step.step, step.turn) for step in together.steps if step.ending is Ending.PASSED}
    if passed:  # it carried on after failures
        return any(has_failed(step) and (step.step, step.turn) in passed for step in apart.steps)
    return together.cases_run > apart.cases_run


def _refused_to_suite(run: Run, plan: Plan) -> str:
    """A path that the suite's own code was refused. It must name the folder, or a program could have chosen it."""
    for path in filter(None, _refusals_in(_own_errors(run, [Ending.ERRORED]))):
        if re.search(rf"""['"]/{path.split("/")[1]}[/'"]""", plan.text):
            return path
    return ""


def _refusals_in(errors: list[str]) -> Iterator[str]:
    """For each error that the sandbox may have caused: the path that was refused, or nothing for a system call."""
    return (found[1] or "" for found in map(_REFUSED.search, errors) if found)


def _own_errors(run: Run, endings: list[Ending]) -> list[str]:
    """What the suite itself reported of the failures of these kinds."""
    errors = [step.error for step in run.steps if step.ending in endings]
    return [*errors, run.error] if run.ending in endings else errors


def _errors(run: Run, endings: list[Ending]) -> list[str]:
    """The texts of the exceptions behind the failures of these kinds, and behind a failure to load."""
    failed = [step for step in run.steps if step.ending in endings]
    outcomes = [*(call.outcome for step in failed for call in step.calls[-1:]), *filter(None, [run.fault])]
    texts = [raised_in(each).text for each in outcomes if each.kind is OutcomeKind.RAISED]
    return [*texts, *_own_errors(run, endings)]
