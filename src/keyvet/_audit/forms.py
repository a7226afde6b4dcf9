"""How a task's programs take their input, and the inputs that its suites give them."""

from keyvet._core.tasks import Program, Task
from keyvet._generation.inference import infer_layout
from keyvet._generation.inputs import Arguments, StandardInput, stdin_of
from keyvet._languages.pairs.plan import STDIN
from keyvet._languages.python.prompt import signature
from keyvet._languages.python.suites.plan import Plan

# Fuel for one call, and for one run of a script, on an input that somebody wrote. That is a few hundredths of a
# second for a call; contest programs often fill a large table before they read anything.
POOLED_FUEL, POOLED_SCRIPT_FUEL = 100_000, 1_500_000


def form_of(task: Task, model: Plan | None, asked: list[bytes], programs: list[Program]) -> Arguments | StandardInput:
    """`model` is a typical suite of the task, and `asked` has questions to learn the layout of standard input from."""
    pairs = model.pairs if model else None
    function = pairs.fn_name if pairs else task.entry_point
    if function is None:
        return StandardInput(infer_layout([stdin_of(each) for each in asked if f"\n{STDIN}\n".encode() in each]))
    parameters = signature(task, *(program.source for program in programs))
    names = tuple(each.arg for each in (*parameters.posonlyargs, *parameters.args)) if parameters else ()
    return Arguments(function, names, pairs is not None)


def pooled_fuel(form: Arguments | StandardInput) -> int:
    return POOLED_FUEL if form.function else POOLED_SCRIPT_FUEL
