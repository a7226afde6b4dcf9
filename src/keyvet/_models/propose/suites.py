"""Suites out of replies that need no running: bare inputs, and whole assertions."""

import ast
import re

from keyvet._core.tasks import Task
from keyvet._languages.markup import answer_of, code_blocks
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.replies.calls import Calls, by_place, calls_in, json_holds, value_of, written
from keyvet._languages.python.replies.lines import shifted
from keyvet._languages.python.syntax import NOT_LITERAL
from keyvet._models.propose.contracts import examples_in_text
from keyvet._models.propose.proposal import Outcome, Proposal, parameters_of
from keyvet._models.propose.streams import pairs_in

_FENCED = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)
_CHECKS = re.compile(r"^\s*(?:self\.)?assert", re.MULTILINE)


def read_inputs(task: Task, reply: str) -> Proposal:
    """Only arguments are taken from the reply, so any expected values in it are left behind."""
    answer = answer_of(reply)
    if not task.entry_point:
        return suite_of(task, Calls([(given,) for given, _ in pairs_in(answer)]), "it has no fenced input")
    calls = calls_in(answer, task.entry_point, parameters_of(task))
    calls = calls if calls.inputs else _listed(answer, parameters_of(task)) or calls
    return suite_of(task, calls, f"it has no call of {task.entry_point} with literal arguments that fit")


def suite_of(task: Task, calls: Calls, why_not: str) -> Proposal:
    """A suite with no expected values. The input of a stdin task is its one argument."""
    inputs = distinct(calls)
    facts = {"inputs": len(inputs), "repeated_inputs": len(calls.inputs) - len(inputs), "unread_inputs": calls.unread}
    facts["example_inputs"] = len(inputs.keys() & distinct(Calls(examples_in_text(task))))
    if not inputs:
        return Proposal(Outcome.UNREADABLE, why_not, facts=facts)
    if not task.entry_point:
        fields: dict[str, object] = {"input_output": {"inputs": [text for (text,) in inputs.values()]}}
    elif all(map(json_holds, inputs.values())):
        fields = {"input_output": {"fn_name": task.entry_point, "inputs": [*map(list, inputs.values())]}}
    else:
        fields = {"test": "".join(f"assert {task.entry_point}({text}) == ...\n" for text in inputs)}
    return Proposal(Outcome.USABLE, fields=fields, facts=facts)


def distinct(calls: Calls) -> dict[str, tuple[object, ...]]:
    """By their text, since 1, 1.0 and True are equal."""
    return {written(each) if by_place(each, {}, None) is not None else repr(each): each for each in calls.inputs}


def read_assertions(task: Task, reply: str) -> Proposal:
    answer = answer_of(reply)
    if not task.entry_point:
        if not (pairs := [pair for pair in pairs_in(answer) if pair[1] is not None]):
            return Proposal(Outcome.UNREADABLE, "it has no fenced input with its output")
        inputs, outputs = map(list, zip(*pairs, strict=True))
        return Proposal(Outcome.USABLE, fields={"input_output": {"inputs": inputs, "outputs": outputs}})
    test = "\n".join(shifted(block.code) for block in code_blocks(answer))
    if not _CHECKS.search(test):
        return Proposal(Outcome.UNREADABLE, "it has no assertion")
    return Proposal(Outcome.USABLE, fields={"test": test})


def _listed(answer: str, parameters: ast.arguments | None) -> Calls | None:
    """A list of lists of arguments, alone or under "inputs", as a program or a model in JSON mode gives."""
    for text in (answer, *_FENCED.findall(answer)):
        match parse(text.strip()):
            case ast.Module(body=[ast.Expr(value=node)]) if (value := value_of(node)) is not NOT_LITERAL:
                rows = value.get("inputs") if isinstance(value, dict) else value
                if isinstance(rows, list) and all(isinstance(row, list | tuple) for row in rows):
                    fit = [values for row in rows if (values := by_place(tuple(row), {}, parameters)) is not None]
                    return Calls(fit, len(rows) - len(fit))
    return None
