"""Finding the format in which a task's programs take their input."""

from keyvet._core.plans import Plan
from keyvet._core.tasks import Program, Task
from keyvet._generation.inputs import Arguments, Form, StandardInput
from keyvet._generation.stdin_inference import infer_grammar
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.python.prompt import parameter_names
from keyvet._languages.python.runner import requests

# The step budget for one call on an input that somebody wrote, which comes to a few hundredths of a second.
POOLED_FUEL = 100_000
# The same for one run of a script. Contest programs often fill a large table before they read anything.
POOLED_SCRIPT_STEPS = 1_500_000


def input_format_of(task: Task, model: Plan | None, samples: list[bytes], programs: list[Program]) -> Form:
    """The format in which a task's programs take their input.

    `model` is a typical suite of the task, and `samples` are requests to learn the grammar of standard input from.
    """
    function = model.pairs.fn_name if isinstance(model, PairsPlan) else task.entry_point
    if function is None:
        texts = [requests.stdin_of(request) for request in samples if requests.is_stdin(request)]
        return StandardInput(infer_grammar(texts))
    names = parameter_names(task, *(program.source for program in programs))
    return Arguments(function, names, as_json=isinstance(model, PairsPlan))


def pooled_step_budget(input_format: Form) -> int:
    """The steps that a program gets for an input that somebody wrote."""
    return POOLED_FUEL if input_format.function else POOLED_SCRIPT_STEPS
