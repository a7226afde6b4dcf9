"""The panel: the trusted programs of one task, and every run of them that vetting a suite needs.

The executor remembers runs, so asking for one again costs nothing.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from keyvet._audit import safeguards
from keyvet._audit.diagnosis import TaskFacts, diagnose_again
from keyvet._audit.examples import failed_examples
from keyvet._audit.second_witness import SecondWitnesses
from keyvet._core.diagnoses import Diagnosis, Finding, Instability
from keyvet._core.observations import Call, OutcomeKind, Run
from keyvet._core.plans import ClaimStyle, Plan
from keyvet._core.run_options import FIRST
from keyvet._core.tasks import Program
from keyvet._execution.case_results import results_by_case
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, ruling_on, ruling_without_running
from keyvet._languages.protocols import Language
from keyvet._languages.python.annotations import AnnotatedSignature, entry_calls, quoted_signature, signature_in
from keyvet._languages.python.prompt import entry_point_parameters, parameter_names
from keyvet._languages.python.replies.assembly import prompt_code
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.display import show_value
from keyvet._languages.python.runner.requests import by_position

# A constant that passes must meet the first cases too, so later expected values add next to nothing.
MAX_CONSTANTS = 20
# How many trusted programs beyond the panel are asked before a task's own key is changed.
MAX_RESERVES = 8


class Trust(Struct, frozen=True):
    """How far the programs and the suites are each believed."""

    trust_reference: bool = False
    # Whether the suites came in their tasks' own rows.
    has_own_keys: bool = False

    @property
    def defers_to_key(self) -> bool:
        return self.has_own_keys and not self.trust_reference


@dataclass(eq=False)
class Panel:
    """Up to three distinct programs whose agreement settles what a task's cases should expect."""

    executor: Executor
    members: list[Program]
    trust: Trust
    # How far untrusted programs agreed, if they were asked to.
    consensus: str = ""
    # If given, the only member needs a second witness among these before it can overrule a test.
    attempts: SecondWitnesses | None = None
    # Trusted programs that are neither members nor held out.
    reserves: list[Program] = field(default_factory=list)

    def _language(self, member: Program) -> Language:
        return self.executor.language_of(member.code)

    @cached_property
    def is_stateless(self) -> bool:
        """Whether no call of any member can affect a later one."""
        return all(self._language(member).facts(member.source).is_stateless for member in self.members)

    @cached_property
    def has_unmovable_clock(self) -> bool:
        """Whether a member reads a clock that no rerun can set ahead, so that any result may depend on the date."""
        return any(self._language(member).facts(member.source).reads_fixed_clock for member in self.members)

    @cached_property
    def task_facts(self) -> TaskFacts:
        task = self.executor.task
        names = parameter_names(task, *(member.source for member in self.members), only_keywords=True)
        failed = failed_examples(self.executor, self._first_runs)
        return TaskFacts(
            text=task.prompt,
            atol=task.atol,
            refuses=self.executor.validator.refuses,
            contradicted={
                by_position(request, names): example
                for request, example in failed.items()
                if not self.executor.decisions.about(request)
            },
            parameters=names,
            objection=self.executor.validator.objection,
            has_model_written_rule=task.has_model_written_rule,
            mistyped_parameter=self._mistyped_parameter,
            keeps_what_passes=bool(self.attempts) or self.trust.defers_to_key,
        )

    # Running a suite.

    def warm_up(self, plans: list[Plan]) -> None:
        """Make the runs in the order that starts fewest processes: every suite on one program, then the next."""
        runnable = [plan for plan in plans if plan.cases and not plan.unsupported]
        slow = set()
        for member in self.members:
            for plan in runnable:
                if self.executor.trace(member.code, plan, frozenset(), FIRST).timed_out:
                    slow.add(plan)
        for member in self.members:
            reruns = {plan: self._language(member).reruns(member.source, plan) for plan in runnable if plan not in slow}
            for variant in dict.fromkeys(variant for variants in reruns.values() for variant in variants):
                for plan, variants in reruns.items():
                    if variant in variants:
                        self.executor.trace(member.code, plan, frozenset(), variant)

    def run_suite(self, plan: Plan, removed: frozenset[int]) -> list[list[Run]]:
        """Each member's runs. If any runs out of time, none is rerun: that would cost the time limit again."""
        by_member = [[run] for run in self._first_runs(plan, removed)]
        if any(runs[0].timed_out for runs in by_member):
            return by_member
        for member, runs in zip(self.members, by_member, strict=True):
            for variant in self._language(member).reruns(member.source, plan):
                runs.append(self.executor.trace(member.code, plan, removed, variant))
        return by_member

    def _first_runs(self, plan: Plan, removed: frozenset[int] = frozenset()) -> list[Run]:
        return [self.executor.trace(member.code, plan, removed, FIRST) for member in self.members]

    # Checking findings before they are acted on.

    def why_leave_suite(self, plan: Plan) -> str | None:
        """Why a suite that was given must be left as it came, if the members fail too much of it."""
        if self.trust.trust_reference or plan.unsupported or not self.members:
            return None
        is_own_key = self.trust.has_own_keys
        if not (is_own_key or plan.has_stored_outputs):
            return None
        runs = self._first_runs(plan) if plan.cases else []

        def is_explained(request: bytes) -> bool:
            return self.task_facts.refuses(request) or bool(self.executor.decisions.about(request))

        return safeguards.why_leave_suite(plan, runs, is_explained, is_own_key, bool(self.task_facts.contradicted))

    def mark_flaky(self, plan: Plan, removed: frozenset[int], findings: list[Finding], facts: TaskFacts) -> None:
        """Make flaky each finding that does not hold on another date, in another order of sets or with other luck."""
        for index, member in enumerate(self.members):
            for probe in self._language(member).targeted_reruns(member.source, plan):
                diagnoses = [Diagnosis.WRONG_VALUE]
                if not (probe.for_new_values or self.trust.trust_reference):
                    diagnoses.append(Diagnosis.SOUND)
                to_check = [finding for finding in findings if finding.diagnosis in diagnoses and finding.seen]
                if not to_check:
                    continue
                run = self.executor.trace(replace(member.code, source=probe.source), plan, removed, probe.variant)
                if run.timed_out:
                    break
                turns_of = results_by_case(plan, run, plan.cases)
                for finding in to_check:
                    again = turns_of[finding.case].get(finding.turn)
                    if again:
                        diagnose_again(finding, index, again, probe.instability, facts)
        if self.has_unmovable_clock:
            for finding in findings:
                if finding.diagnosis is Diagnosis.WRONG_VALUE:
                    finding.diagnosis = Diagnosis.FLAKY
                    finding.why = Instability.DATE.value
                    finding.is_question = True

    def apply_safeguards(self, plan: Plan, removed: frozenset[int], findings: list[Finding]) -> None:
        """Set aside each case that may be right, though the members agree against it."""
        for finding in safeguards.answered_only_with_none(findings):
            finding.set_aside("the programs return nothing in any case, and may work in place")
        for finding in findings:
            if finding.diagnosis is Diagnosis.SOUND or finding.is_set_aside:
                continue
            why = None
            if finding.rests_on_panel and not plan.has_checker:
                why = safeguards.why_task_may_allow(finding, self.executor.task.prompt, plan.is_for_scripts)
            if not why and self.trust.has_own_keys:
                why = safeguards.why_own_key_may_be_right(finding, plan.is_for_scripts)
            if why:
                finding.set_aside(why)
        if self.trust.has_own_keys:
            self._ask_other_programs(plan, removed, findings)

    def _ask_other_programs(self, plan: Plan, removed: frozenset[int], findings: list[Finding]) -> None:
        """Set aside a case of a task's own key if a reserve passes it, or a member does in an older dialect."""
        to_check = [
            finding
            for finding in findings
            if finding.rests_on_panel and not finding.is_set_aside and finding.diagnosis is not Diagnosis.FLAKY
        ]
        if not to_check:
            return
        others = {f"{reserve.program_id} passes it": reserve.code for reserve in self.reserves[:MAX_RESERVES]}
        for member in self.members:
            for version, source in self._language(member).other_versions(member.source).items():
                others[f"{member.program_id} passes it by the rules of {version}"] = replace(member.code, source=source)
        for why, code in others.items():
            turns_of = results_by_case(plan, self.executor.trace(code, plan, removed, FIRST), plan.cases)
            for finding in to_check:
                result = turns_of[finding.case].get(finding.turn)
                if result and result.passed and not finding.is_set_aside:
                    finding.set_aside(why)

    # Checking the suite that was written.

    def first_failure(self, written: Plan) -> tuple[int | None, str] | None:
        """The step at which a member fails the suite, if that is known, and how. None if they all pass."""
        refusal = ruling_without_running(written)
        if refusal:
            return None, refusal.detail or ""
        for member in self.members:
            run = self.executor.grade_trusted(member.code, written)
            judged = ruling_on(written, run)
            if judged.verdict is not Verdict.PASS:
                step = run.steps[0].step if run.steps else None
                return step, f"{member.program_id} did not pass ({judged.reason})"
        return None

    def constant_that_passes(self, written: Plan) -> str | None:
        """A value, as a person reads it, that a program could always return and so pass the suite."""
        run = self.executor.trace(self.members[0].code, written, frozenset(), FIRST)
        values = dict.fromkeys([encoding.NONE, *_expected_values(written, run), *_spelled_out_results(written, run)])
        for value in list(filter(encoding.is_copy, values))[:MAX_CONSTANTS]:
            if ruling_on(written, self.executor.grade_constant(value, written)).verdict is Verdict.PASS:
                return show_value(value)
        return None

    # The types in the signature.

    def _mistyped_parameter(self, calls: Iterable[Call]) -> str | None:
        """A parameter whose type is wrong, in the first call that every signature refuses."""
        entry_point = self.executor.task.entry_point
        if not (self._signatures and entry_point):
            return None
        for request in dict.fromkeys(entry_calls(calls, entry_point)):
            by_signature = [each.wrongly_typed(request) for each in self._signatures]
            if all(by_signature):
                return by_signature[0][0]
        return None

    @cached_property
    def _signatures(self) -> list[AnnotatedSignature]:
        """The prompt's signature, or else those of two or more members. No signature overrules a task's own key."""
        task = self.executor.task
        if self.trust.trust_reference or self.trust.has_own_keys or not task.entry_point:
            return []
        examples = self.executor.examples
        sources = [prompt_code(task.prompt)]
        if entry_point_parameters(task) is None:
            quoted = quoted_signature(task.prompt, task.entry_point)
            if quoted:
                sources = [quoted]
            elif len(self.members) > 1:
                sources += [member.source for member in self.members]
        steps = self._first_runs(examples)[0].steps if examples.cases else []
        example_calls = list(entry_calls((call for step in steps for call in step.calls), task.entry_point))
        found = [signature_in(source, task.entry_point, task.prompt, example_calls) for source in sources]
        return [each for each in found if each]


def _expected_values(plan: Plan, run: Run) -> list[bytes]:
    """The value that each claim of the suite expected."""
    values = []
    for step in run.steps:
        check = plan.steps[step.step].check
        if check is None:
            continue
        for claim, reading in zip(check.claims, step.claim_results, strict=False):
            if claim.style is ClaimStyle.TRUE:
                values.append(encoding.TRUE)
            elif claim.style is ClaimStyle.FALSE:
                values.append(encoding.FALSE)
            elif reading.expected:
                values.append(reading.expected)
    return values


def _spelled_out_results(plan: Plan, run: Run) -> list[bytes]:
    """The results of steps that showed no expected value, where the suite's text holds that result all the same."""
    results = []
    for step in run.steps:
        if not any(reading.expected for reading in step.claim_results):
            results += [call.outcome.value for call in step.calls if call.outcome.kind is OutcomeKind.RETURNED]

    def is_spelled_out(value: bytes) -> bool:
        # Not as part of a longer word or number, nor as the last argument of a call that is being compared.
        return bool(re.search(rf"(?<![\w.]){re.escape(show_value(value))}(?![\w.])(?! *\) *[<>=!])", plan.text))

    return list(filter(is_spelled_out, dict.fromkeys(results)))
