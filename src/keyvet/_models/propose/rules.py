"""Suites out of rules: a generator, which is run in the sandbox to give inputs, and a property."""

import ast
import marshal
from collections.abc import Sequence
from typing import Any

from keyvet._core.tasks import Task
from keyvet._execution.executor import Executor
from keyvet._generation.inputs import MARSHAL_VERSION, Values
from keyvet._languages.markup import answer_of
from keyvet._languages.python.parsing import Function, parse
from keyvet._languages.python.replies.calls import Calls, by_place, calls_in
from keyvet._languages.python.replies.replies import extract_function
from keyvet._languages.python.runner import plain
from keyvet._languages.python.runner.coverage import Reply, Surveyed
from keyvet._languages.python.syntax import walk
from keyvet._models.propose.contracts import examples_to_accept
from keyvet._models.propose.proposal import Outcome, Proposal, names_of, parameters_of
from keyvet._models.propose.suites import distinct, suite_of

GENERATE, HOLDS, SEEDED = "generate", "holds", "keyvet_generate"
# Fuel, unlike a clock, gives the same inputs on a busy machine.
FUEL = 200_000
# Some tries repeat an input, and some fail. A generator that keeps running out of fuel is given up.
TRIES_FOR_AN_INPUT, PATIENCE = 3, 5
_SEEDED = f"""
def {SEEDED}(seed):
    import random
    random.seed(seed)
    return {GENERATE}({{}})
"""


def read_generator(executor: Executor, reply: str, number: int, count: int) -> Proposal:
    if not (source := extract_function(reply, GENERATE)):
        return Proposal(Outcome.UNREADABLE, f"it has no function {GENERATE}")
    calls, why_not = _generated(executor, source, number, count)
    proposal = suite_of(executor.task, calls, why_not)
    if not proposal.fields:
        return Proposal(Outcome.REJECTED, why_not, facts=proposal.facts)
    return Proposal(Outcome.USABLE, fields=proposal.fields | {"generator": source}, facts=proposal.facts)


def read_property(executor: Executor, reply: str, number: int, count: int) -> Proposal:
    """Whether the property is true is for the audit to find."""
    task, function = executor.task, str(executor.task.entry_point)
    source = extract_function(reply, HOLDS)
    if not source or not (holds := _definition(source, HOLDS)):
        return Proposal(Outcome.UNREADABLE, f"it has no function {HOLDS}")
    calls = Calls(examples_to_accept(task).inputs + calls_in(answer_of(reply), function, parameters_of(task)).inputs)
    if generator := extract_function(reply, GENERATE):
        calls.inputs += _generated(executor, generator, number, count)[0].inputs
    if not calls.inputs:
        return Proposal(Outcome.REJECTED, "neither the reply nor the task gives an input to try it on")
    fit = [text for text, values in distinct(calls).items() if by_place((None, *values), {}, holds.args) is not None]
    if not fit:
        return Proposal(Outcome.REJECTED, f"{HOLDS} does not take the result and then the arguments")
    start = "assert " if any(isinstance(node, ast.Return) and node.value for node in walk(holds)) else ""
    # The arguments are written twice, since the function may change them.
    cases = "".join(f"{start}{HOLDS}({function}({text}){', ' * bool(text)}{text})\n" for text in fit)
    test = f"{_without(source, (GENERATE, function))}\n\n\n{cases}"
    return Proposal(Outcome.USABLE, fields={"test": test}, facts={"inputs": len(fit)})


def _generated(executor: Executor, source: str, number: int, count: int) -> tuple[Calls, str]:
    """Also says why there are none. The seeds follow from the sample's number alone, so a replay gives the same."""
    generate = _definition(source, GENERATE)
    takes_nothing = generate is not None and by_place((None,), {}, generate.args) is None
    # Models often use `random` without importing it.
    start = "" if "__future__" in source else "import random\n"
    program = Surveyed(start + source + _SEEDED.format("" if takes_nothing else "random.Random(seed)"), SEEDED)
    tries = TRIES_FOR_AN_INPUT * count
    seeds = [marshal.dumps((number * tries + at,), MARSHAL_VERSION) for at in range(tries)]
    replies, calls = executor.survey.run(program, seeds, FUEL, PATIENCE), Calls()
    seen: set[str] = set()
    for reply in replies:
        values = _as_arguments(executor.task, plain.decode(reply.value)) if reply.returned else None
        if values is None:
            calls.unread += 1
        elif len(seen) < count:
            calls.inputs.append(values)
            seen.update(distinct(Calls([values])))
    return calls, f"{GENERATE} {_fault(replies[0])}"


def _as_arguments(task: Task, value: Any) -> Values | None:
    if not task.entry_point:
        return (value.removesuffix("\n") + "\n",) if isinstance(value, str) and value.strip() else None
    names, parameters = names_of(task) or [], parameters_of(task)
    if isinstance(value, dict) and value and [*value] == names[: len(value)]:
        return by_place((), value, parameters)
    if isinstance(value, tuple) or (isinstance(value, list) and len(names) > 1):
        return by_place(tuple(value), {}, parameters)
    return None if value is None else by_place((value,), {}, parameters)


def _fault(reply: Reply) -> str:
    if reply.is_costly:
        return "did not end, or gave too large an input"
    return "gave nothing that fits the task" if reply.returned else f"met {reply.value.decode(errors='replace')[:80]}"


def _definition(source: str, name: str) -> Function | None:
    body = tree.body if (tree := parse(source, whole=True)) else []
    return next((each for each in reversed(body) if isinstance(each, Function) and each.name == name), None)


def _without(source: str, functions: Sequence[str]) -> str:
    body = tree.body if (tree := parse(source)) else []
    kept = [each for each in body if not (isinstance(each, Function) and each.name in functions)]
    return ast.unparse(ast.Module(kept, []))
