"""What a task's repaired suites and its examples have to offer: inputs, and a way of writing cases."""

import builtins
import re
from dataclasses import dataclass, field

from keyvet._cases.plan import Plan
from keyvet._commands.forms import form_of
from keyvet._commands.jury import FIRST, Jury, examples_of
from keyvet._commands.vetting import Vetted
from keyvet._judge.views import View, asks_only_properties, view_in
from keyvet._run.observations import Call, Ending, Kind, is_live
from keyvet._search.inputs import Arguments, Input, Origin, StandardInput
from keyvet._write.styles import PairsStyle, PythonStyle, typical


@dataclass
class Pool:
    form: Arguments | StandardInput
    style: PairsStyle | PythonStyle
    view: View
    # The usable suites, as the whole panel repaired them.
    repaired: list[Plan]
    inputs: list[Input] = field(default_factory=list)
    # Those that the whole panel vetted, with the first member's result. The rest only that member vouches for.
    vetted: dict[Input, bytes] = field(default_factory=dict)
    # The exceptions that the task's text names and a vetted case expects.
    errors: set[bytes] = field(default_factory=set)
    # The repaired suites that ask for more than the results of plain calls.
    elaborate: list[Plan] = field(default_factory=list)


def gather(jury: Jury, repairs: dict[Plan, list[Vetted]]) -> Pool:
    bench, task = jury.bench, jury.bench.task
    repaired, by_one = (
        list(dict.fromkeys(each[at].written for each in repairs.values() if each[at].status.is_usable))
        for at in (-1, 0)
    )
    examples = examples_of(bench)
    calls = {plan: _sound_calls(jury, plan) for plan in (examples, *repaired, *by_one)}
    model = typical(repaired) or typical([plan for plan in repairs if plan.cases or plan.pairs])
    form = form_of(task, model, [call.question for plan in (examples, *repaired) for call in calls[plan]], jury.members)
    if form.function is None or form.as_json:
        wraps = model in repaired and bench.pairings[model].is_wrapped(call.outcome.value for call in calls[model])
        pool = Pool(form, PairsStyle(form.function, wraps), View.EXACT, repaired)
    else:
        view = view_in(repaired)
        pool = Pool(form, PythonStyle(form.function, model, view, task.atol), view, repaired)

    if asks_only_properties(repaired):
        return pool
    seen: set[str] = set()
    for plan, made in calls.items():
        read = [
            (call, form.read(call.question, Origin.EXAMPLE if plan is examples else Origin.POOLED)) for call in made
        ]
        if plan in repaired and (plan.listens or plan.needs_shared or any(_is_elaborate(call, form) for call in made)):
            pool.elaborate.append(plan)
        for call, given in read:
            if given and given.text not in seen and not jury.spec.example_among([call.question]):
                seen.add(given.text)
                pool.inputs.append(given)
                if plan is examples or plan in repaired:
                    _vouch_for(pool, given, call, task.prompt)
    return pool


def _sound_calls(jury: Jury, plan: Plan) -> list[Call]:
    if not plan.cases:
        return []
    run = jury.bench.trace(jury.members[0].source, plan, frozenset(), FIRST)
    return [call for step in run.steps if step.ending is Ending.PASSED for call in step.calls]


def _is_elaborate(call: Call, form: Arguments | StandardInput) -> bool:
    """It uses an object, or a function besides the one that new cases call."""
    _, operation, target, _ = call.question.split(b"\n", 3)
    is_other = operation == b"call" and target.decode(errors="replace") != form.function
    return is_other or (operation != b"lookup" and (is_live(call.question) or is_live(call.outcome.value)))


def _vouch_for(pool: Pool, given: Input, call: Call, text: str) -> None:
    if call.outcome.kind is Kind.RETURNED:
        pool.vetted[given] = call.outcome.value
    elif call.outcome.kind is Kind.RAISED:
        name = call.outcome.raised.name
        if hasattr(builtins, name) and re.search(rf"\b{name}\b|\b(?i:raise|throw)s?\b(?! NotImplemented)", text):
            pool.vetted[given] = name.encode()
            pool.errors.add(name.encode())
