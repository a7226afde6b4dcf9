"""What a task itself shows of its inputs: its parameters, the examples in its text, and the inputs of its suites.

An input is a tuple of arguments. For a task that reads standard input, that text is the one argument.
"""

import re
from typing import NamedTuple

from keyvet._core import bigint_json
from keyvet._core.tasks import Label, Pairs, Task
from keyvet._generation.inputs import Values
from keyvet._languages.pairs.examples import examples_in
from keyvet._languages.python.examples import example_suite
from keyvet._languages.python.programs.inspection import Parameters

# Enough of a task's own suite to show a contract that is too strict. Longer inputs are too much work to validate.
MAX_OWN_INPUTS = 200
MAX_OWN_INPUT_LENGTH = 4000
_ASSERTION = re.compile(r"^\s*(?:assert |self\.assert(?!Raises)).*", re.MULTILINE)


class ExampleInputs(NamedTuple):
    """Inputs that are known to be valid. `source` is "text", or "suite" where the task's text has no examples."""

    inputs: list[Values]
    source: str


def reference_of(task: Task) -> str:
    """The source of a trusted program, if there is one. Only the names of its parameters may reach a proposer."""
    if task.canonical:
        return task.canonical.source
    for program in task.programs:
        if program.label == Label.CORRECT:
            return program.source
    return ""


def parameters_of(task: Task) -> Parameters:
    return Parameters.of_entry_point(task, reference_of(task))


def valid_examples(task: Task) -> ExampleInputs:
    inputs = inputs_in_text(task)
    if inputs:
        return ExampleInputs(inputs, "text")
    return ExampleInputs(inputs_in_suites(task), "suite")


def inputs_in_text(task: Task) -> list[Values]:
    if not task.entry_point:
        return [(text,) for text in examples_in(task.prompt).inputs]
    # An example that expects an exception is not written as a plain assertion, and so is left out.
    assertions = "\n".join(line for line in example_suite(task).split("\n") if line.startswith("assert "))
    return parameters_of(task).find_calls(assertions, task.entry_point).inputs


def inputs_in_suites(task: Task) -> list[Values]:
    inputs: list[Values] = []
    for suite in task.suites:
        if suite.pairs:
            inputs += _inputs_in_pairs(suite.pairs)
        elif task.entry_point:
            assertions = "\n".join(_ASSERTION.findall(suite.test))
            for name in (task.entry_point, "candidate"):
                inputs += parameters_of(task).find_calls(assertions, name).inputs
    return inputs[:MAX_OWN_INPUTS]


def _inputs_in_pairs(pairs: Pairs) -> list[Values]:
    texts = [text for text in pairs.inputs if len(text) <= MAX_OWN_INPUT_LENGTH][:MAX_OWN_INPUTS]
    if pairs.fn_name:
        return [tuple(bigint_json.loads(text)) for text in texts]
    return [(text,) for text in texts]
