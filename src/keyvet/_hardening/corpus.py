"""The seed corpus: the inputs of a task's repaired suites and examples, and the style in which to write new cases.

Inputs are not read from a suite's text. The panel's first member is run on the suite, and the calls of the steps that
pass are taken, so an input that is computed counts as well as a literal one. The same calls show what a suite checks
that a new case could not, which decides whether `freezing` must carry it.
"""

import builtins
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from keyvet._audit.panel import Panel
from keyvet._audit.vetting import VettedSuite
from keyvet._core.decisions import PersonsDecision
from keyvet._core.observations import Call, Ending, OutcomeKind, StepRun
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST
from keyvet._core.suite_editing import Draft, SuiteWriter
from keyvet._execution.decisions import Decisions, encoded_result
from keyvet._execution.executor import Executor
from keyvet._generation.inputs import CallFormat, Input, Origin, input_format_of
from keyvet._generation.scenario_format import ScenarioFormat
from keyvet._generation.selection import CandidateInput
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.pairs.writer import PairsWriter
from keyvet._languages.python.new_cases.comparison import comparison_in
from keyvet._languages.python.new_cases.writer import PythonWriter
from keyvet._languages.python.questions import question_id, request_in
from keyvet._languages.python.runner import requests
from keyvet._languages.python.runner.encoding import FALSE, NONE, TRUE, decode, is_live, raised_in
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.suite_kinds import strictness_of, typical_plan

ALLOWS_SEVERAL = (
    "its suites allow several results, or mostly check them by properties or helpers, so no new case may name one"
)
CaseFormat = CallFormat | ScenarioFormat


@dataclass
class SeedCorpus:
    """What the hardening of one task starts from."""

    input_format: CaseFormat
    writer: SuiteWriter
    decisions: Decisions
    # The usable suites, as the whole panel repaired them.
    repaired: list[Plan]
    inputs: list[Input] = field(default_factory=list)
    # The inputs that the whole panel vetted, with the first member's result. Only that member confirms the others.
    vetted: dict[Input, bytes] = field(default_factory=dict)
    # The exceptions that the task's text names and a vetted case expects.
    errors: set[bytes] = field(default_factory=set)
    # The repaired suites that make more than plain calls: they use objects, other functions or printed text.
    beyond_plain_calls: list[Plan] = field(default_factory=list)
    # The repaired suites with a check that a new case cannot express, such as a check of a type.
    checking_more: set[Plan] = field(default_factory=set)
    # For each repaired suite, the inputs whose results it names.
    stated_inputs: dict[Plan, set[Input]] = field(default_factory=dict)
    # The encoded arguments of each call on which the panel and an example differ, or the only reference and a test.
    # A new case must not settle that.
    disputed: set[bytes] = field(default_factory=set)
    # The inputs that are surely valid: those of the examples, of the task's own key and of a person's decisions.
    sure: set[Input] = field(default_factory=set)
    # By the text of an input: how many tests named the lead's result as they came, and the values that others named.
    backing_tests: Counter[str] = field(default_factory=Counter)
    other_values: dict[str, list[bytes]] = field(default_factory=dict)
    # Why no new case may be made, if none may.
    why_closed: str = ""

    def is_backed(self, given: Input) -> bool:
        """Whether something other than a program speaks for the lead's result."""
        return given in self.sure or self.backing_tests[given.text] > len(self.other_values.get(given.text, ()))

    def is_disputed(self, given: Input) -> bool:
        if not self.disputed:
            return False
        if isinstance(self.input_format, CallFormat):
            is_named = given.text in self._disputed_texts
        else:
            calls = [each.arguments for each in given.values or () if each.arguments]
            is_named = any(requests.input_of(requests.for_call("f", each)) in self.disputed for each in calls)
        return is_named and not self.decided_results(given)

    @cached_property
    def _disputed_texts(self) -> set[str]:
        """The disputed plain calls as their inputs are written, which spares encoding each new input."""
        calls = (each for each in map(decode, self.disputed) if isinstance(each, list))
        inputs = (self.input_format.from_values(tuple(arguments), Origin.POOLED) for arguments in calls)
        return {given.text for given in inputs if given}

    def question_about(self, given: Input) -> str:
        request = self.input_format.plain_call_in(given)
        if request:
            return self.decisions.question_about(request)
        return question_id(self.input_format.show(given).encode(errors="replace"))

    def decided_results(self, given: Input) -> list[bytes] | None:
        """The results that a person has called right. There are none for an input that is outside the task."""
        decision = self.decisions.on(self.question_about(given)) if self.decisions else None
        if not decision:
            return None
        results = list(map(encoded_result, decision.values))
        if isinstance(self.input_format, CallFormat):
            return results
        # A scenario's result is the list of all that it checks, so only one value of a plain call can be put in.
        is_plain = len(results) == 1 and self.input_format.checks_only_its_result(given)
        return [b"[%b]" % results[0]] if is_plain else []

    def write(self, chosen: list[CandidateInput], carried: Plan | None = None) -> Draft:
        """A suite of the chosen cases, which follow those of a carried suite if there is one."""
        return self.writer.write([each.as_case for each in chosen], carried)

    def irreplaceable(self, usable: set[Input]) -> list[Plan]:
        """The suites that new cases on the `usable` inputs cannot stand for. What only a few suites check is let go."""
        stricter = [
            plan
            for plan in self.repaired
            if plan in self.checking_more or not usable.issuperset(self.stated_inputs.get(plan, ()))
        ]
        if 2 * len(stricter) >= len(self.repaired):
            return [*self.beyond_plain_calls, *stricter]
        return self.beyond_plain_calls


def build_corpus(panel: Panel, repairs: dict[Plan, list[VettedSuite]]) -> SeedCorpus:
    """Build a task's corpus. `repairs` has each suite as the first member repaired it, and so on to the whole panel."""
    executor = panel.executor
    repaired = _usable_suites(versions[-1] for versions in repairs.values())
    repaired_by_first = _usable_suites(versions[0] for versions in repairs.values())
    examples = executor.examples
    passed = {plan: _passed_steps(panel, plan) for plan in (examples, *repaired, *repaired_by_first)}
    calls = {plan: [call for step in steps for call in step.calls] for plan, steps in passed.items()}

    model = typical_plan(repaired) or typical_plan(
        [plan for plan in repairs if plan.cases or isinstance(plan, PairsPlan)]
    )
    input_format = input_format_of(executor.task, model, panel.members)
    if not isinstance(input_format, CallFormat):  # no function is named, so only scenarios can be made
        input_format = CallFormat("", ())
    passing = [call.outcome.value for call in calls[model]] if model in repaired else []
    writer = _writer_for(executor, input_format, model, passing, repaired)
    corpus = SeedCorpus(input_format, writer, executor.decisions, repaired)

    corpus.disputed = set(map(requests.input_of, panel.task_facts.contradicted))
    for versions in repairs.values() if panel.attempts else ():
        corpus.disputed.update(_arguments_set_aside(versions[-1], executor.decisions))

    # That a person allows several results for one input says nothing of the others.
    undecided = {plan: [step for step in passed[plan] if not _allows_several(step, corpus)] for plan in repaired}
    demands = {plan: strictness_of(plan, undecided[plan], input_format.function) for plan in repaired}
    if 2 * sum(each.is_open for each in demands.values()) > len(repaired):
        corpus.why_closed = ALLOWS_SEVERAL
        corpus.beyond_plain_calls = [
            plan
            for plan in repaired
            if any(_is_beyond_a_plain_call(call, input_format, None) for call in calls[plan])
            or {call.outcome.value for call in calls[plan]} == {NONE}  # it works in place
        ]
        return corpus
    corpus.checking_more = {plan for plan, each in demands.items() if each.says_more}
    by_text: dict[str, Input] = {}
    for plan, plan_calls in calls.items():
        origin = Origin.EXAMPLE if plan is examples else Origin.POOLED
        for call in plan_calls:
            if panel.task_facts.contradicted_example([call.request]):
                continue
            given = input_format.from_request(call.request, origin)
            if given:
                given = by_text.setdefault(given.text, given)
                if plan is examples or plan in demands:
                    _add_vetted(corpus, given, call, plan, executor.task.prompt)
                if plan is examples or (plan in demands and panel.trust.has_own_keys):
                    corpus.sure.add(given)
            if plan in demands:
                _note_what_is_checked(corpus, plan, call, given, is_stated=call.request in demands[plan].stated)
    _add_decided(corpus, input_format, by_text, executor.task.decisions)
    corpus.inputs = list(by_text.values())
    for plan in repairs:
        _note_expected_values(corpus, input_format, panel, plan)
    return corpus


def _allows_several(step: StepRun, corpus: SeedCorpus) -> bool:
    decision = corpus.decisions.on(corpus.decisions.question_about(step.calls)) if corpus.decisions else None
    return decision is not None and len(decision.values) > 1


def _add_decided(
    corpus: SeedCorpus, input_format: CallFormat, by_text: dict[str, Input], decisions: list[PersonsDecision]
) -> None:
    """Take each input that a person has given a result for as a sure one, even if no suite has it."""
    requests_named = filter(None, (request_in(decision.input) for decision in decisions))
    named = filter(None, (input_format.from_request(request, Origin.DECIDED) for request in requests_named))
    for given in (*by_text.values(), *named) if decisions else ():
        results = corpus.decided_results(given)
        if results:
            given = by_text.setdefault(given.text, given)
            given.origin = Origin.DECIDED
            corpus.vetted[given] = results[0]
            corpus.sure.add(given)


def _note_expected_values(corpus: SeedCorpus, input_format: CallFormat, panel: Panel, plan: Plan) -> None:
    """Record, for each input of a suite as it came, whether its test named the lead's result or another."""
    if not plan.cases or plan.unsupported:
        return
    expected: dict[str, bytes | None] = {}
    for step in panel.executor.trace(panel.members[0].code, plan, frozenset(), FIRST).steps:
        if len(step.calls) == len(step.claim_results) == 1:
            given = input_format.from_request(step.calls[0].request, Origin.POOLED)
            [reading] = step.claim_results
            if given and reading.holds:
                expected[given.text] = None
            elif given and (reading.expected or step.calls[0].outcome.value in (TRUE, FALSE)):
                expected[given.text] = reading.expected or (FALSE if step.calls[0].outcome.value == TRUE else TRUE)
    for text, value in expected.items():
        if value is None:
            corpus.backing_tests[text] += 1
        else:
            corpus.other_values.setdefault(text, []).append(value)


def _usable_suites(suites: Iterable[VettedSuite]) -> list[Plan]:
    return list(dict.fromkeys(suite.written for suite in suites if suite.status.is_usable))


def _passed_steps(panel: Panel, plan: Plan) -> list[StepRun]:
    if not plan.cases:
        return []
    run = panel.executor.trace(panel.members[0].code, plan, frozenset(), FIRST)
    return [step for step in run.steps if step.ending is Ending.PASSED]


def _writer_for(
    executor: Executor, input_format: CallFormat, model: Plan | None, passing: list[bytes], repaired: list[Plan]
) -> SuiteWriter:
    """A writer whose cases follow `model`, a typical suite of the task. `passing` are results that pass that suite."""
    task = executor.task
    function = input_format.function
    if not input_format.as_json:
        habits = comparison_in(repaired, function, task.atol)
        lead = executor.reference.source if executor.reference else ""
        may_be_method = "class Solution" in lead and "class Solution" not in task.prompt
        style = model if isinstance(model, PythonPlan) else None
        return PythonWriter(function, style, habits, may_be_method=may_be_method)
    checker = executor.checker_for(function)
    if isinstance(model, PairsPlan):
        return PairsWriter(function, task.rules, checker, model.pairs, model.comparator.is_wrapped(passing))
    return PairsWriter(function, task.rules, checker, None, is_wrapped=False)


def _add_vetted(corpus: SeedCorpus, given: Input, call: Call, plan: Plan, task_text: str) -> None:
    """Record an input as vetted, unless the call raised an exception that a new case may not expect."""
    if call.outcome.kind is OutcomeKind.RETURNED:
        corpus.vetted.setdefault(given, call.outcome.value)
    elif call.outcome.kind is OutcomeKind.RAISED:
        name = raised_in(call.outcome).name
        is_promised = re.search(rf"\b{re.escape(name)}\b|\b(?i:raise|throw)s?\b(?! NotImplemented)", task_text)
        if is_promised and hasattr(builtins, name) and name in plan.text + task_text:
            corpus.vetted.setdefault(given, name.encode())
            corpus.errors.add(name.encode())
        else:
            corpus.checking_more.add(plan)


def _note_what_is_checked(corpus: SeedCorpus, plan: Plan, call: Call, given: Input | None, is_stated: bool) -> None:
    """Record what one call shows of a repaired suite. `is_stated` says that the suite names the call's result."""
    if plan not in corpus.beyond_plain_calls and (
        plan.listens or plan.needs_shared or _is_beyond_a_plain_call(call, corpus.input_format, given)
    ):
        corpus.beyond_plain_calls.append(plan)
    if call.outcome.kind is not OutcomeKind.RETURNED:
        return
    if given is None:
        if requests.is_call(call.request):
            corpus.checking_more.add(plan)  # its input is too long to write, or has no literal
    elif is_stated:
        corpus.stated_inputs.setdefault(plan, set()).add(given)


def _is_beyond_a_plain_call(call: Call, input_format: CaseFormat, given: Input | None) -> bool:
    """Whether it uses an object, another function than new cases call, or a keyword that no position stands for."""
    request = requests.unpack(call.request)
    if request.operation != requests.LOOKUP and (is_live(call.request) or is_live(call.outcome.value)):
        return True
    if request.operation != requests.CALL:
        return False
    return request.target != input_format.function or (given is None and request.has_keywords)


def _arguments_set_aside(suite: VettedSuite, decisions: Decisions) -> Iterator[bytes]:
    """The encoded arguments of each call in the cases that became questions."""
    for finding in suite.findings:
        for call in finding.seen[0].calls if finding.is_set_aside and finding.seen else ():
            if requests.is_call(call.request):
                yield requests.input_of(requests.by_position(call.request, decisions.parameters))
