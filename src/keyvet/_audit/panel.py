"""A panel at work on one task: the runs that vetting needs, each made once."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from keyvet._audit.attempts import Attempts
from keyvet._audit.diagnosis import Spec, diagnose_again
from keyvet._audit.doubts import doubt_in_own_key, doubt_in_task, unanswered
from keyvet._audit.examples import examples_of, failed_examples
from keyvet._audit.misfit import why_misfit
from keyvet._core.diagnoses import Diagnosis, Finding, Instability
from keyvet._core.observations import Call, OutcomeKind, Run
from keyvet._core.plans import ClaimStyle, Plan
from keyvet._core.run_options import FIRST
from keyvet._core.tasks import Program
from keyvet._execution.executor import Executor
from keyvet._execution.sightings import sightings_in
from keyvet._execution.verdicts import Verdict, ruling_on, ruling_without_running
from keyvet._languages.protocols import Language
from keyvet._languages.python.prompt import parameter_names, signature
from keyvet._languages.python.repair.signatures import Signature, entry_calls, quoted_signature, signature_in
from keyvet._languages.python.replies.assembly import prompt_code
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.requests import by_position
from keyvet._languages.python.runner.wording import show_value

# A constant that passes must meet the first cases too, so later expected values add next to nothing.
MAX_CONSTANTS = 20
# How many trusted programs beyond the panel are asked before a task's own key is changed.
MAX_RESERVES = 8


class Trust(Struct, frozen=True):
    """How far each side is believed. `has_own_keys` says that the suites came in their tasks' own rows."""

    trust_reference: bool = False
    has_own_keys: bool = False

    @property
    def defers_to_key(self) -> bool:
        return self.has_own_keys and not self.trust_reference


@dataclass(eq=False)
class Panel:
    """`consensus` says how far untrusted programs agreed, if they were asked to.

    With `attempts`, the only member needs a second witness among them before it can overrule a test.
    `reserves` are trusted programs that are neither members nor held out.
    """

    executor: Executor
    members: list[Program]
    trust: Trust
    consensus: str = ""
    attempts: Attempts | None = None
    reserves: list[Program] = field(default_factory=list)

    @property
    def language(self) -> Language:
        return self.executor.language

    @cached_property
    def is_stateless(self) -> bool:
        return all(self.language.facts(member.source).is_stateless for member in self.members)

    @cached_property
    def reads_compiled_clock(self) -> bool:
        return any(self.language.facts(member.source).reads_fixed_clock for member in self.members)

    @cached_property
    def spec(self) -> Spec:
        task, trust = self.executor.task, self.trust
        names = parameter_names(task, *(member.source for member in self.members), only_keywords=True)
        failed = failed_examples(self.executor, self._first_runs)
        return Spec(
            task.prompt,
            task.atol,
            self.executor.validator.refuses,
            {by_position(asked, names): example for asked, example in failed.items()},
            names,
            has_model_written_rule=task.has_model_written_rule,
            mistyped=self._mistyped,
            keeps_what_passes=bool(self.attempts) or trust.defers_to_key,
        )

    def misfit(self, plan: Plan) -> str | None:
        """Why a suite that was given must be left as it came, if the members fail too much of it."""
        is_own_key, has_outputs = self.trust.has_own_keys, plan.has_stored_outputs
        if self.trust.trust_reference or plan.unsupported or not (self.members and (is_own_key or has_outputs)):
            return None
        runs = self._first_runs(plan) if plan.cases else []
        return why_misfit(plan, runs, self.spec.refuses, is_own_key, bool(self.spec.contradicted))

    def runs(self, plan: Plan, removed: frozenset[int]) -> list[list[Run]]:
        """Each member's runs. If any runs out of time, none is rerun: that would cost the time limit again."""
        firsts = self._first_runs(plan, removed)
        if any(run.timed_out for run in firsts):
            return [[run] for run in firsts]
        return [
            [
                first,
                *(
                    self.executor.trace(member.source, plan, removed, other)
                    for other in self.language.reruns(member.source, plan)
                ),
            ]
            for member, first in zip(self.members, firsts, strict=True)
        ]

    def probe(self, plan: Plan, removed: frozenset[int], findings: list[Finding], spec: Spec) -> None:
        """Make flaky each finding that does not hold on another date, in another order of sets or with other luck."""
        for at, member in enumerate(self.members):
            for probe in self.language.probes(member.source, plan):
                doubted = [Diagnosis.WRONG_VALUE]
                if not (probe.for_new_values or self.trust.trust_reference):
                    doubted.append(Diagnosis.SOUND)
                if not (asked := [finding for finding in findings if finding.diagnosis in doubted and finding.seen]):
                    continue
                run = self.executor.trace(probe.source, plan, removed, probe.variant)
                if run.timed_out:
                    break
                seen = sightings_in(plan, run, plan.cases)
                for finding in asked:
                    if again := seen[finding.case].get(finding.turn):
                        diagnose_again(finding, at, again, probe.shows, spec)
        for finding in findings if self.reads_compiled_clock else ():
            if finding.diagnosis is Diagnosis.WRONG_VALUE:
                finding.diagnosis, finding.why, finding.is_question = Diagnosis.FLAKY, Instability.DATE.value, True

    def raise_doubts(self, plan: Plan, removed: frozenset[int], findings: list[Finding]) -> None:
        """Set aside each case that may be right, though the members agree against it."""
        task = self.executor.task
        for finding in unanswered(findings):
            finding.set_aside("the programs return nothing in any case, and may work in place")
        for finding in findings:
            if finding.diagnosis is Diagnosis.SOUND or finding.is_set_aside:
                continue
            doubt = None
            if finding.rests_on_panel and not plan.has_checker:
                doubt = doubt_in_task(finding, task.prompt, plan.is_for_scripts)
            if not doubt and self.trust.has_own_keys:
                doubt = doubt_in_own_key(finding, plan.is_for_scripts)
            if doubt:
                finding.set_aside(doubt)
        if self.trust.has_own_keys:
            self._hear_others(plan, removed, findings)

    def _hear_others(self, plan: Plan, removed: frozenset[int], findings: list[Finding]) -> None:
        """A case of a task's own key stands if a reserve passes it, or a member does in an older dialect."""
        asked = [f for f in findings if f.rests_on_panel and not f.is_set_aside and f.diagnosis is not Diagnosis.FLAKY]
        if not asked:
            return
        others = {f"{each.program_id} passes it": each.source for each in self.reserves[:MAX_RESERVES]}
        for member in self.members:
            for version, source in self.language.other_readings(member.source).items():
                others[f"{member.program_id} passes it by the rules of {version}"] = source
        for doubt, source in others.items():
            seen = sightings_in(plan, self.executor.trace(source, plan, removed, FIRST), plan.cases)
            for finding in asked:
                if not finding.is_set_aside and (other := seen[finding.case].get(finding.turn)) and other.passed:
                    finding.set_aside(doubt)

    def warm_up(self, plans: list[Plan]) -> None:
        """Make the runs in the order that starts fewest processes: every suite on one program, then the next."""
        runnable = [plan for plan in plans if plan.cases and not plan.unsupported]
        slow = {
            p for m in self.members for p in runnable if self.executor.trace(m.source, p, frozenset(), FIRST).timed_out
        }
        for member in self.members:
            reruns = {plan: self.language.reruns(member.source, plan) for plan in runnable if plan not in slow}
            for variant in dict.fromkeys(variant for variants in reruns.values() for variant in variants):
                for plan, variants in reruns.items():
                    if variant in variants:
                        self.executor.trace(member.source, plan, frozenset(), variant)

    def objection(self, written: Plan) -> tuple[int | None, str] | None:
        """The step at which a member fails the suite, and how; None if all pass."""
        if ruling := ruling_without_running(written):
            return None, ruling.detail or ""
        for member in self.members:
            run = self.executor.grade_trusted(member.source, written)
            if (ruling := ruling_on(written, run)).verdict is not Verdict.PASS:
                return run.steps[0].step if run.steps else None, f"{member.program_id} did not pass ({ruling.reason})"
        return None

    def constant_that_passes(self, written: Plan) -> str | None:
        run = self.executor.trace(self.members[0].source, written, frozenset(), FIRST)
        values = [encoding.NONE]
        for step in run.steps:
            check = written.steps[step.step].check
            for claim, reading in zip(check.claims if check else (), step.readings, strict=False):
                truth = {ClaimStyle.TRUE: encoding.TRUE, ClaimStyle.FALSE: encoding.FALSE}.get(claim.style)
                values += [value for value in (truth or reading.expected,) if value]
        # A case of another shape may still spell out the value that the panel gives.
        calls = (call for step in run.steps if not any(r.expected for r in step.readings) for call in step.calls)
        results = dict.fromkeys(call.outcome.value for call in calls if call.outcome.kind is OutcomeKind.RETURNED)
        values += [
            value
            for value in results
            if re.search(rf"(?<![\w.]){re.escape(show_value(value))}(?![\w.])(?! *\) *[<>=!])", written.text)
        ]
        for value in [v for v in dict.fromkeys(values) if encoding.is_copy(v)][:MAX_CONSTANTS]:
            if ruling_on(written, self.executor.grade_constant(value, written)).verdict is Verdict.PASS:
                return show_value(value)
        return None

    def _first_runs(self, plan: Plan, removed: frozenset[int] = frozenset()) -> list[Run]:
        return [self.executor.trace(member.source, plan, removed, FIRST) for member in self.members]

    def _mistyped(self, calls: Iterable[Call]) -> str | None:
        if not (self._signatures and (entry_point := self.executor.task.entry_point)):
            return None
        for question in dict.fromkeys(entry_calls(calls, entry_point)):
            if all(misfits := [each.misfits(question) for each in self._signatures]):
                return misfits[0][0]
        return None

    @cached_property
    def _signatures(self) -> list[Signature]:
        """The prompt's, or else those of two or more members. None overrules a task's own key."""
        task, examples = self.executor.task, examples_of(self.executor)
        if self.trust.trust_reference or self.trust.has_own_keys or not task.entry_point:
            return []
        sources = [prompt_code(task.prompt)]
        if signature(task) is None:
            if quoted := quoted_signature(task.prompt, task.entry_point):
                sources = [quoted]
            elif len(self.members) > 1:
                sources += [member.source for member in self.members]
        steps = self._first_runs(examples)[0].steps if examples.cases else []
        calls = list(entry_calls((call for step in steps for call in step.calls), task.entry_point))
        return [found for source in sources if (found := signature_in(source, task.entry_point, task.prompt, calls))]
