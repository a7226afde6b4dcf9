"""A contract out of a reply, tried in the sandbox: it must accept the task's examples, and refuse something."""

import ast
import marshal
import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from keyvet._core import jsontext
from keyvet._core.tasks import Task
from keyvet._execution.checkers import OWN_FAULTS, VALIDATOR_FUNCTION
from keyvet._execution.executor import Executor
from keyvet._generation.inputs import MARSHAL_VERSION, Values
from keyvet._languages.markup import answer_of, code_blocks
from keyvet._languages.pairs.plan import examples_in
from keyvet._languages.python.examples import example_suite
from keyvet._languages.python.parsing import Function, parse
from keyvet._languages.python.prompt import CONTRACT_FUNCTION, contract_program
from keyvet._languages.python.replies.calls import calls_in
from keyvet._languages.python.replies.lines import shifted
from keyvet._languages.python.replies.replies import extract_function
from keyvet._languages.python.runner.coverage import Reply, Surveyed
from keyvet._languages.python.runner.wording import shorten
from keyvet._languages.python.syntax import binds, called, names_in, walk
from keyvet._models.propose.proposal import Outcome, Proposal, names_of, parameters_of, reference_of

FUEL, PATIENCE = 200_000, 2
# Enough of a task's own suite to show a contract that is too strict. Longer inputs are too much work to validate.
MAX_OWN_INPUTS, LONGEST_OWN_INPUT = 200, 4000
_ODD_VALUES: Values = (None, -1, 0, 10**30, 0.5, "", "?", [], [None], {})


class Examples(NamedTuple):
    """`source` is "text", or "suite" where the text has none. The input of a stdin task is its one argument."""

    inputs: list[Values]
    source: str


def examples_in_text(task: Task) -> list[Values]:
    if task.entry_point:  # an example that expects an exception is not written as a plain assertion
        asserted = "\n".join(line for line in example_suite(task).split("\n") if line.startswith("assert "))
        return calls_in(asserted, task.entry_point, parameters_of(task)).inputs
    return [(text,) for text in examples_in(task.prompt).inputs]


def examples_to_accept(task: Task) -> Examples:
    inputs = examples_in_text(task)
    return Examples(inputs, "text") if inputs else Examples(_own_inputs(task), "suite")


def read_contract(executor: Executor, reply: str) -> Proposal:
    task = executor.task
    if task.entry_point:
        field, text = "contract", _conditions(task, reply)
        program = Surveyed(contract_program(replace(task, contract=text), reference_of(task)) or "", CONTRACT_FUNCTION)
    else:
        field, text = "validator", extract_function(reply, VALIDATOR_FUNCTION) or ""
        program = Surveyed(text, VALIDATOR_FUNCTION)
    if not text or not parse(text, whole=True):
        wanted = "assertion over the parameters" if task.entry_point else f"function {VALIDATOR_FUNCTION}"
        return Proposal(Outcome.UNREADABLE, f"it has no {wanted}")

    def run(inputs: list[Values]) -> list[Reply]:
        return executor.survey.run(program, [marshal.dumps(each, MARSHAL_VERSION) for each in inputs], FUEL, PATIENCE)

    examples = examples_to_accept(task)
    for values, answer in zip(examples.inputs, run(examples.inputs), strict=False):
        if not answer.returned or _refuses(answer):
            did = "does not end on" if answer.is_costly else "refuses" if _refuses(answer) else "is broken by"
            error = "" if answer.returned or answer.is_costly else f" ({answer.value.decode(errors='replace')[:80]})"
            return Proposal(Outcome.REJECTED, f"it {did} the example {shorten(', '.join(map(repr, values)))}{error}")
    odd, own = [*_odd_inputs(task, examples.inputs[0])], _own_inputs(task)
    facts = {"examples": len(examples.inputs), "examples_from": examples.source}
    facts |= {"odd_inputs_refused": sum(map(_refuses, run(odd))), "own_inputs_refused": sum(map(_refuses, run(own)))}
    if not facts["odd_inputs_refused"]:
        return Proposal(Outcome.REJECTED, f"it refuses none of {len(odd)} odd inputs, so it says nothing", facts=facts)
    return Proposal(Outcome.USABLE, fields={field: text}, facts=facts)


def best_of(proposals: list[Proposal]) -> Proposal | None:
    """One that is too strict does harm, and one that is too lax only does less good."""
    usable = (each for each in proposals if each.fields)
    return min(usable, key=lambda p: (p.facts["own_inputs_refused"], -p.facts["odd_inputs_refused"]), default=None)


def _refuses(reply: Reply) -> bool:
    if reply.returned:
        return reply.value == b"false"
    return not (reply.is_costly or reply.unloaded or reply.value.decode(errors="replace") in OWN_FAULTS)


def _own_inputs(task: Task) -> list[Values]:
    inputs: list[Values] = []
    for suite in task.suites:
        if suite.pairs:
            texts = [text for text in suite.pairs.inputs if len(text) <= LONGEST_OWN_INPUT][:MAX_OWN_INPUTS]
            inputs += [tuple(jsontext.loads(text)) if suite.pairs.fn_name else (text,) for text in texts]
        elif task.entry_point:
            asserted = "\n".join(re.findall(r"^\s*(?:assert |self\.assert(?!Raises)).*", suite.test, re.MULTILINE))
            for name in (task.entry_point, "candidate"):
                inputs += calls_in(asserted, name, parameters_of(task)).inputs
    return inputs[:MAX_OWN_INPUTS]


def _odd_inputs(task: Task, example: Values) -> Iterator[Values]:
    """The example, spoiled in one place."""
    if not task.entry_point:
        text = example[0]
        yield from ((each,) for each in ("", "?\n", text * 2, text[: len(text) // 2]))
        yield from ((re.sub(r"\S+", token, text, count=1),) for token in ("?", "-1", str(10**30)))
        return
    for at, value in enumerate(example):
        near = (value * 2, value[::-1]) if isinstance(value, str | list | tuple) else ()
        yield from ((*example[:at], other, *example[at + 1 :]) for other in (*_ODD_VALUES, *near))


def _conditions(task: Task, reply: str) -> str:
    """The reply's checks of the parameters, whether or not it wrapped them in a function, and what those need."""
    names, found = set(names_of(task) or ()), list[ast.stmt]()
    for block in code_blocks(answer_of(reply)):
        for statement in tree.body if (tree := parse(shifted(block.code))) else ():
            is_wrapper = isinstance(statement, Function) and _wraps(statement, names)
            found += statement.body if is_wrapper and isinstance(statement, Function) else [statement]
    found = [each for each in found if _is_about_inputs(each, task, names)]
    checkers = {each.name for each in found if isinstance(each, Function) and _checks(each)}
    kept: list[ast.stmt] = []
    for statement in reversed(found):
        is_handed_on = called(statement) in checkers and names & names_in(statement)
        is_check = not isinstance(statement, Function) and (_checks(statement) or is_handed_on)
        if is_check or binds(statement) & names_in(*kept):
            kept.insert(0, statement)
    imports = [each for each in found if isinstance(each, ast.Import | ast.ImportFrom) and each not in kept]
    kept[:0] = [each for each in imports if binds(each) & names_in(*kept)]
    return ast.unparse(ast.Module(kept, [])) if names & names_in(*kept) else ""


def _wraps(function: Function, names: set[str]) -> bool:
    return {each.arg for each in function.args.args} == names and any(map(_checks, function.body))


def _checks(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Assert | ast.Raise) for node in walk(statement))


def _is_about_inputs(statement: ast.stmt, task: Task, names: set[str]) -> bool:
    """Not so for a test, a part of a solution, or a line that sets a parameter to try it out."""
    nodes = walk(statement)
    if any(called(node) == task.entry_point for node in nodes) or task.entry_point in binds(statement):
        return False
    if isinstance(statement, ast.Assign | ast.AnnAssign) and binds(statement) & names:
        return bool(names & names_in(statement.value))
    return isinstance(statement, Function) or not any(isinstance(node, ast.Return | ast.Yield) for node in nodes)
