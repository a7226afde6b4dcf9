"""How a task's programs take their input, and the inputs that its suites give them."""

from keyvet._core.plans import Plan
from keyvet._core.tasks import Program, Task
from keyvet._generation.inference import infer_layout
from keyvet._generation.inputs import Arguments, StandardInput
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.python.prompt import parameter_names
from keyvet._languages.python.runner import requests

# Fuel for one call, and for one run of a script, on an input that somebody wrote. That is a few hundredths of a
# second for a call; contest programs often fill a large table before they read anything.
POOLED_FUEL, POOLED_SCRIPT_FUEL = 100_000, 1_500_000


def form_of(task: Task, model: Plan | None, asked: list[bytes], programs: list[Program]) -> Arguments | StandardInput:
    """`model` is a typical suite of the task, and `asked` has questions to learn the layout of standard input from."""
    function = model.pairs.fn_name if isinstance(model, PairsPlan) else task.entry_point
    if function is None:
        return StandardInput(infer_layout([requests.stdin_of(each) for each in asked if requests.is_stdin(each)]))
    names = parameter_names(task, *(program.source for program in programs))
    return Arguments(function, names, as_json=isinstance(model, PairsPlan))


def pooled_fuel(form: Arguments | StandardInput) -> int:
    return POOLED_FUEL if form.function else POOLED_SCRIPT_FUEL
