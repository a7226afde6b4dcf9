"""The prompts of `keyvet propose`. They are made from a task's text and samples, never its programs or other tests.

A recording finds its replies by their prompts, so any change of wording here stops earlier runs from being replayed.
"""

import re
from string import Template

from keyvet._core.errors import InputError
from keyvet._core.tasks import Task
from keyvet._languages.pairs.examples import examples_in
from keyvet._models.propose.examples import package_samples, parameters_of, stdin_tests, valid_examples
from keyvet._models.propose.proposal import Ask

DEFAULT_TEMPLATE = "Here is a programming task.\n\n$prompt\n\n$instruction"
PLACEHOLDERS = ("prompt", "instruction", "task_id", "entry_point", "signature", "contract", "count")
_READS_INPUT = re.compile(r"standard input|\bstdin\b|^\W*input\W*$", re.IGNORECASE | re.MULTILINE)

_VARIED = "Keep to what the task allows, and include edge cases."
_ONE_BLOCK = "Reply with one Python code block."
_STANDARD_LIBRARY = "Use only the standard library."
_GENERATE = "a Python function `generate(rng)` that uses `rng`, a `random.Random`, to make one small valid input"
_FOR_FUNCTIONS = {
    Ask.INPUTS: "Do not solve it. Write {count} different calls of `{signature}` that would test a solution, one on "
    f"each line, with literal arguments. {_VARIED} Give no results. {_ONE_BLOCK}",
    Ask.GENERATOR: f"Do not solve it. Write {_GENERATE} for `{{signature}}`, and returns the arguments as a tuple. "
    f"{_VARIED} {_ONE_BLOCK}",
    Ask.PROPERTY: "Do not solve it. Write a Python function `holds(result, {names})` that returns True if `result` has "
    "the properties that every correct result of `{signature}` must have, and False if not. Also write "
    f"{_GENERATE}, and returns the arguments as a tuple. {_ONE_BLOCK}",
    Ask.CONTRACT: "Do not solve it. Write `assert` statements over the parameters of `{signature}` that hold for every "
    "valid input and fail for an invalid one: types, ranges and formats, as far as the task states them. Do not "
    f"call the function. {_ONE_BLOCK}",
    Ask.ASSERTIONS: "Do not solve it. Write {count} different `assert` statements, one on each line, that compare a "
    f"call of `{{signature}}` with its expected result. {_VARIED} {_ONE_BLOCK}",
    Ask.PROGRAMS: f"Write the whole function `{{signature}}`, with any imports that it needs. {_ONE_BLOCK}",
}
_FOR_METHODS = _FOR_FUNCTIONS | {
    Ask.PROGRAMS: "Write the whole class `Solution`, with its method `{name}` and any imports that it needs. "
    f"{_ONE_BLOCK}"
}
_EACH_INPUT = "Do not solve it. Write {count} different small inputs, each the whole of a program's standard input, "
_FOR_SCRIPTS = {
    Ask.INPUTS: f"{_EACH_INPUT}in a fenced block of its own labelled `input`. {_VARIED} Give no outputs.",
    Ask.GENERATOR: f"Do not solve it. Write {_GENERATE}, and returns it as the whole text of standard input. "
    f"{_VARIED} {_ONE_BLOCK}",
    Ask.CONTRACT: "Do not solve it. Write a Python function `validate(text)` that gets the whole of standard input, "
    f"and asserts that it has the format and keeps to the limits that the task states. {_ONE_BLOCK}",
    Ask.ASSERTIONS: f"{_EACH_INPUT}in a fenced block labelled `input`. After each, give its expected output in a "
    f"block labelled `output`. {_VARIED}",
    Ask.PROGRAMS: f"Write a whole Python program that solves it. {_ONE_BLOCK}",
    Ask.VALIDATORS: "Do not solve it. Write a whole Python script that reads one input of this task from standard "
    "input, and checks that it has the format and keeps to every limit and guarantee that the task states. If so, the "
    "script must end normally. If not, it must raise an exception or exit with status 1. Allow extra white space at "
    "the end of a line or of the input, and a last line with no line break. Add no limit that the task does not "
    f"state. {_STANDARD_LIBRARY} {_ONE_BLOCK}",
    Ask.GENERATORS: "Do not solve it. Write a whole Python script that reads one line `SEED SIZE` from standard input, "
    "and prints one valid input of this task and nothing else. SEED is a whole number, from which all of the script's "
    "random choices must follow. SIZE is `small` for an input that could be checked by hand, `medium` for one that a "
    "slow solution could still answer, or `large` for one at the task's limits. Let different seeds give inputs of "
    f"different shapes. {_VARIED} {_STANDARD_LIBRARY} {_ONE_BLOCK}",
}


class Prompter:
    """Writes the prompt for each task, from keyvet's own template or the user's."""

    def __init__(self, ask: Ask, count: int, template: str | None) -> None:
        self._ask = ask
        self._count = count
        if not isinstance(template, str | None):
            raise InputError(f"the prompt must be the text of a template, not a {type(template).__name__}")
        self._template = Template(DEFAULT_TEMPLATE if template is None else template)
        used = self._template.get_identifiers()
        unknown = [name for name in used if name not in PLACEHOLDERS]
        if unknown:
            known = ", ".join(f"${name}" for name in PLACEHOLDERS)
            raise InputError(f"the prompt has ${unknown[0]}, but only {known} are filled in; write $$ for a dollar")
        if not {"prompt", "task_id"}.intersection(used):
            raise InputError("the prompt must hold $prompt or $task_id, or it would be the same for every task")
        self._needs_text = "prompt" in used

    def skip_reason(self, task: Task) -> str:
        """Why no reply could be used for a task, so that none should be paid for. Empty if one could."""
        if self._needs_text and not task.prompt.strip():
            return "it has no 'prompt' to show"
        if task.rules.not_by_output and (task.package or self._ask.is_script):
            return task.rules.not_by_output
        if self._ask.is_script and task.entry_point:
            return "a script needs standard input, and the task calls a function"
        if self._ask is not Ask.PROGRAMS and not (task.entry_point or _reads_input(task)):
            return "it has no 'entry_point', and does not seem to read standard input"
        if self._ask is Ask.PROPERTY and not task.entry_point:
            return "a property needs a function, and the task reads standard input"
        if self._ask is Ask.VALIDATORS and not stdin_tests(task):
            return "it has no test that a validator could be tried on"
        if self._ask is not Ask.CONTRACT:
            return ""
        if task.contract.strip() or task.validator:
            return "it has a contract or a validator already"
        if task.entry_point and not parameters_of(task).are_known:
            return "neither its prompt nor its reference has a function with the entry point's parameters"
        if not valid_examples(task).inputs:
            return "it has no example that a contract could be tried on"
        return ""

    def prompt(self, task: Task) -> str:
        parameters = parameters_of(task)
        names = ", ".join(parameters.names) if parameters.are_known else "*arguments"
        if task.entry_point:
            signature = f"{task.entry_point}({names})"
            wording = (_FOR_METHODS if _is_tested_as_method(task) else _FOR_FUNCTIONS)[self._ask]
        else:
            signature = ""
            wording = _FOR_SCRIPTS[self._ask]
        return self._template.safe_substitute(
            prompt=_statement_with_samples(task),
            instruction=wording.format(count=self._count, signature=signature, names=names, name=task.entry_point),
            task_id=task.task_id,
            entry_point=task.entry_point or "",
            signature=signature,
            contract=task.contract or task.validator,
            count=self._count,
        )


def _is_tested_as_method(task: Task) -> bool:
    """Whether the text asks for a `Solution` and a suite makes one by itself, so that a bare function would fail."""
    tests = (suite.test for suite in task.suites)
    return "class Solution" in task.prompt and any(f"Solution().{task.entry_point}" in test for test in tests)


def _statement_with_samples(task: Task) -> str:
    parts = [task.prompt.strip("\n")]
    samples = package_samples(task)
    for number, (given, answer) in enumerate(zip(samples.inputs, samples.outputs or (), strict=True), 1):
        parts += [f"Sample Input {number}\n{given.rstrip()}", f"Sample Output {number}\n{answer.rstrip()}"]
    return "\n\n".join(parts)


def _reads_input(task: Task) -> bool:
    """Whether a task's suites or its text show that it reads standard input."""
    has_pairs = any(suite.pairs and suite.pairs.inputs for suite in task.suites)
    return has_pairs or bool(task.package or examples_in(task.prompt).inputs or _READS_INPUT.search(task.prompt))
