"""What a task's repaired suites and its examples have to offer: inputs, and a way of writing cases."""

import builtins
import re
from dataclasses import dataclass, field

from keyvet._audit.examples import examples_of
from keyvet._audit.forms import form_of
from keyvet._audit.panel import Panel
from keyvet._audit.vetting import Vetted
from keyvet._core.observations import Call, Ending, OutcomeKind, StepRun
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST
from keyvet._core.writing import Draft, SuiteWriter
from keyvet._execution.executor import Executor
from keyvet._generation.inputs import Arguments, Input, Origin, StandardInput
from keyvet._generation.selection import Candidate
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.pairs.writer import PairsWriter
from keyvet._languages.python.repair.styles import PythonWriter
from keyvet._languages.python.repair.views import sight_in
from keyvet._languages.python.runner import requests
from keyvet._languages.python.runner.encoding import is_live, raised_in
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.suite_kinds import demands_of, typical


@dataclass
class SeedCorpus:
    form: Arguments | StandardInput
    writer: SuiteWriter
    # The usable suites, as the whole panel repaired them.
    repaired: list[Plan]
    inputs: list[Input] = field(default_factory=list)
    # Those that the whole panel vetted, with the first member's result. The rest only that member vouches for.
    vetted: dict[Input, bytes] = field(default_factory=dict)
    # The exceptions that the task's text names and a vetted case expects.
    errors: set[bytes] = field(default_factory=set)
    # The repaired suites that ask for more than the results of plain calls.
    elaborate: list[Plan] = field(default_factory=list)
    # Those with a case that a new one cannot say again, and the inputs whose results each suite names.
    richer: set[Plan] = field(default_factory=set)
    stated: dict[Plan, set[Input]] = field(default_factory=dict)
    # The text of each input on which the only reference and a test differ. A new case must not settle that.
    disputed: set[str] = field(default_factory=set)

    def write(self, chosen: list[Candidate], carried: Plan | None = None) -> Draft:
        return self.writer.write([each.as_case for each in chosen], carried)

    def irreplaceable(self, usable: set[Input]) -> list[Plan]:
        """The suites that new cases on these inputs cannot stand for. What only a few suites ask is let go."""
        richer = [plan for plan in self.repaired if plan in self.richer or not self.stated.get(plan, usable) <= usable]
        return [*self.elaborate, *richer] if 2 * len(richer) >= len(self.repaired) else self.elaborate


def gather(jury: Panel, repairs: dict[Plan, list[Vetted]]) -> SeedCorpus:
    executor, task = jury.executor, jury.executor.task
    repaired, by_one = (
        list(dict.fromkeys(each[at].written for each in repairs.values() if each[at].status.is_usable))
        for at in (-1, 0)
    )
    examples = examples_of(executor)
    passed = {plan: _passed_steps(jury, plan) for plan in (examples, *repaired, *by_one)}
    calls = {plan: [call for step in steps for call in step.calls] for plan, steps in passed.items()}
    model = typical(repaired) or typical([plan for plan in repairs if plan.cases or isinstance(plan, PairsPlan)])
    form = form_of(task, model, [call.request for plan in (examples, *repaired) for call in calls[plan]], jury.members)
    results = [call.outcome.value for call in calls[model]] if model in repaired else []
    pool = SeedCorpus(form, _writer_for(executor, form, model, results, repaired), repaired)

    demands = {plan: demands_of(plan, passed[plan], form.function) for plan in repaired}
    if 2 * sum(each.is_open for each in demands.values()) > len(repaired):
        return pool
    pool.richer = {plan for plan, each in demands.items() if each.says_more}
    by_text: dict[str, Input] = {}
    for plan, made in calls.items():
        for call in (call for call in made if not jury.spec.example_among([call.request])):
            given = form.read(call.request, Origin.EXAMPLE if plan is examples else Origin.POOLED)
            given = given and by_text.setdefault(given.text, given)
            if given and (plan is examples or plan in demands):
                _vouch_for(pool, given, call, plan, task.prompt)
            if plan in demands:
                _note_demand(pool, plan, call, given, call.request in demands[plan].stated)
    pool.inputs = list(by_text.values())
    if jury.attempts:
        asked = (form.read(question, Origin.POOLED) for each in repairs.values() for question in _in_dispute(each[-1]))
        pool.disputed = {given.text for given in asked if given}
    return pool


def _writer_for(
    executor: Executor, form: Arguments | StandardInput, model: Plan | None, passing: list[bytes], repaired: list[Plan]
) -> SuiteWriter:
    """New cases follow `model`, a typical suite of the task. `passing` are results that pass it."""
    task = executor.task
    if form.function is not None and not form.as_json:
        sight = sight_in(repaired, form.function, task.atol)
        return PythonWriter(form.function, model if isinstance(model, PythonPlan) else None, sight)
    checker = executor.checker_for(form.function)
    if isinstance(model, PairsPlan):
        return PairsWriter(form.function, task.rules, checker, model.pairs, model.comparator.is_wrapped(passing))
    return PairsWriter(form.function, task.rules, checker, None, is_wrapped=False)


def _in_dispute(vetted: Vetted) -> list[bytes]:
    findings = [turn.finding for turns in vetted.decided.values() for turn in turns if turn.finding.is_set_aside]
    return [call.request for finding in findings for seen in finding.seen[:1] for call in seen.calls]


def _passed_steps(jury: Panel, plan: Plan) -> list[StepRun]:
    steps = jury.executor.trace(jury.members[0].source, plan, frozenset(), FIRST).steps if plan.cases else []
    return [step for step in steps if step.ending is Ending.PASSED]


def _note_demand(pool: SeedCorpus, plan: Plan, call: Call, given: Input | None, is_stated: bool) -> None:
    if plan not in pool.elaborate and (plan.listens or plan.needs_shared or _is_elaborate(call, pool.form, given)):
        pool.elaborate.append(plan)
    if given is None:
        if requests.is_call(call.request) and call.outcome.kind is OutcomeKind.RETURNED:
            pool.richer.add(plan)  # its input is too long to write, or has no literal
    elif is_stated and call.outcome.kind is OutcomeKind.RETURNED:
        pool.stated.setdefault(plan, set()).add(given)


def _is_elaborate(call: Call, form: Arguments | StandardInput, given: Input | None) -> bool:
    """It uses an object, another function than new cases call, or a keyword that no place stands for."""
    request = requests.unpack(call.request)
    is_other = request.target != form.function or (given is None and request.has_keywords)
    uses_object = request.operation != requests.LOOKUP and (is_live(call.request) or is_live(call.outcome.value))
    return uses_object or (request.operation == requests.CALL and is_other)


def _vouch_for(pool: SeedCorpus, given: Input, call: Call, plan: Plan, text: str) -> None:
    if call.outcome.kind is OutcomeKind.RETURNED:
        pool.vetted.setdefault(given, call.outcome.value)
    elif call.outcome.kind is OutcomeKind.RAISED:
        name = raised_in(call.outcome).name
        is_promised = re.search(rf"\b{re.escape(name)}\b|\b(?i:raise|throw)s?\b(?! NotImplemented)", text)
        if is_promised and hasattr(builtins, name) and name in plan.text + text:
            pool.vetted.setdefault(given, name.encode())
            pool.errors.add(name.encode())
        else:
            pool.richer.add(plan)
