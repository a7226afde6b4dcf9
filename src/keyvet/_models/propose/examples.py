"""What a task itself shows of its inputs: its parameters, the examples in its text, and the inputs of its suites.

An input is a tuple of arguments. For a task that reads standard input, that text is the one argument.
"""

import re
from typing import NamedTuple

from keyvet._core import bigint_json
from keyvet._core.tasks import FileCase, Label, Pairs, ProgramInput, Task
from keyvet._generation.invocations import Values
from keyvet._languages.pairs.examples import examples_in
from keyvet._languages.python.examples import example_suite
from keyvet._languages.python.programs.inspection import Parameters

# Enough of a task's own suite to show a contract that is too strict. Longer inputs are too much work to validate.
MAX_OWN_INPUTS = 200
MAX_OWN_INPUT_LENGTH = 4000
# A few samples show the format, and each one more is paid for in every request.
MAX_SAMPLES = 5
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
        samples = package_samples(task).inputs or examples_in(task.prompt).inputs
        return [(text,) for text in samples]
    # An example that expects an exception is not written as a plain assertion, and so is left out.
    assertions = "\n".join(line for line in example_suite(task).split("\n") if line.startswith("assert "))
    return parameters_of(task).find_calls(assertions, task.entry_point).inputs


def package_samples(task: Task) -> Pairs:
    """The first short samples of a package, whose statement does not hold them as a row's text does."""
    inputs, outputs = [], []
    for case in _package_tests(task):
        if case.name.startswith("sample/") and isinstance(case.given.stdin, str) and isinstance(case.answer, str):
            inputs.append(case.given.stdin)
            outputs.append(case.answer)
    return Pairs(inputs[:MAX_SAMPLES], outputs[:MAX_SAMPLES])


def stdin_tests(task: Task) -> list[FileCase]:
    """Every test of a task that reads standard input, or else the samples in its text. Only a package's have names."""
    if task.package:
        return _package_tests(task)
    texts = [text for suite in task.suites if suite.pairs and suite.is_for_scripts for text in suite.pairs.inputs]
    return [FileCase("", ProgramInput(text), "") for text in texts or examples_in(task.prompt).inputs]


def _package_tests(task: Task) -> list[FileCase]:
    return [case for suite in task.suites if suite.files for case in suite.files.cases]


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
