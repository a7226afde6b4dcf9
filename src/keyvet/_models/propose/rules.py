"""Proposals that are code to run: generators of inputs, properties of results, and contracts on inputs.

A model's code runs only in the sandbox, under a step budget. Unlike a clock, that gives the same results on a busy
machine, so a replay writes the same files.
"""

import marshal
import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from keyvet._core.tasks import Task
from keyvet._execution.checkers import VALIDATOR_FUNCTION
from keyvet._execution.executor import Executor
from keyvet._execution.judges import BROKEN_CODE_ERRORS
from keyvet._generation.inputs import MARSHAL_VERSION
from keyvet._generation.invocations import Values
from keyvet._languages.coverage import CoverageProgram, CoverageResult
from keyvet._languages.python.programs.inspection import Parameters, compiles, returns_a_value, without_functions
from keyvet._languages.python.prompt import CONTRACT_FUNCTION, contract_program
from keyvet._languages.python.replies.assertions import contract_in
from keyvet._languages.python.replies.calls import FoundCalls
from keyvet._languages.python.replies.extraction import extract_function
from keyvet._languages.python.replies.lines import shifted
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.display import shorten
from keyvet._languages.replies.blocks import answer_of, code_blocks
from keyvet._models.propose.examples import inputs_in_suites, parameters_of, reference_of, valid_examples
from keyvet._models.propose.proposal import ContractCounts, InputCounts, Proposal, SampleOutcome
from keyvet._models.propose.suites import distinct_inputs, suite_of_inputs

STEP_BUDGET = 200_000
# Code that uses up its steps so many times is given up.
MAX_GENERATOR_OVERRUNS = 5
MAX_CONTRACT_OVERRUNS = 2
# Some tries repeat an input, and some fail.
TRIES_PER_INPUT = 3
MAX_ERROR_LENGTH = 80

# The functions that the prompts ask for, and keyvet's wrapper that seeds the generator.
GENERATE = "generate"
HOLDS = "holds"
SEEDED = "keyvet_generate"
_SEEDED_SOURCE = f"""
def {SEEDED}(seed):
    import random
    random.seed(seed)
    return {GENERATE}({{argument}})
"""
_ODD_VALUES: Values = (None, -1, 0, 10**30, 0.5, "", "?", [], [None], {})


def read_generator(executor: Executor, reply: str, sample: int, count: int) -> Proposal:
    """Run a reply's generator, and make a suite of up to `count` of its inputs."""
    source = extract_function(reply, GENERATE)
    if not source:
        return Proposal(SampleOutcome.UNREADABLE, f"it has no function {GENERATE}")
    calls, why_empty = _generate_inputs(executor, source, sample, count)
    suite = suite_of_inputs(executor.task, calls, why_empty)
    if not suite.fields:
        return replace(suite, outcome=SampleOutcome.REJECTED)
    return replace(suite, fields=suite.fields | {"generator": source})


def read_property(executor: Executor, reply: str, sample: int, count: int) -> Proposal:
    """Make a suite that checks a reply's property on each input to hand. Whether it is true is for an audit to find."""
    task = executor.task
    function = str(task.entry_point)
    source = extract_function(reply, HOLDS) or ""
    parameters = Parameters.of_function(source, HOLDS)
    if not parameters.are_known:
        return Proposal(SampleOutcome.UNREADABLE, f"it has no function {HOLDS}")

    inputs = valid_examples(task).inputs + parameters_of(task).find_calls(answer_of(reply), function).inputs
    generator = extract_function(reply, GENERATE)
    if generator:
        generated, _ = _generate_inputs(executor, generator, sample, count)
        inputs += generated.inputs
    if not inputs:
        return Proposal(SampleOutcome.REJECTED, "neither the reply nor the task gives an input to try it on")
    fitting = [text for text, values in distinct_inputs(inputs).items() if parameters.accept((None, *values))]
    if not fitting:
        return Proposal(SampleOutcome.REJECTED, f"{HOLDS} does not take the result and then the arguments")

    # A property that returns nothing makes assertions of its own.
    keyword = "assert " if returns_a_value(source, HOLDS) else ""
    test = without_functions(source, (GENERATE, function)) + "\n\n\n"
    for text in fitting:
        # The arguments are written twice, since the function may change them.
        arguments = f", {text}" if text else ""
        test += f"{keyword}{HOLDS}({function}({text}){arguments})\n"
    return Proposal(SampleOutcome.USABLE, fields={"test": test}, input_counts=InputCounts(inputs=len(fitting)))


def _generate_inputs(executor: Executor, source: str, sample: int, count: int) -> tuple[FoundCalls, str]:
    """Run a generator, and return its inputs with the reason to give if there are none."""
    takes_rng = Parameters.of_function(source, GENERATE).accept((None,))
    if "__future__" not in source:  # models often use `random` without importing it
        source = "import random\n" + source
    source += _SEEDED_SOURCE.format(argument="random.Random(seed)" if takes_rng else "")
    # The seeds follow from the sample's number alone, so a replay gives the same inputs.
    tries = TRIES_PER_INPUT * count
    seeds = [(seed,) for seed in range(sample * tries, (sample + 1) * tries)]
    results = _run(executor, CoverageProgram(source, SEEDED), seeds, MAX_GENERATOR_OVERRUNS)

    calls = FoundCalls()
    seen: set[str] = set()
    for result in results:
        values = _as_arguments(executor.task, _value_of(result)) if result.returned else None
        if values is None:
            calls.unread += 1
        elif len(seen) < count:
            calls.inputs.append(values)
            seen.update(distinct_inputs([values]))
    return calls, f"{GENERATE} {_generator_fault(results[0])}"


def _as_arguments(task: Task, value: Any) -> Values | None:
    """Take what a generator returned as an input, in whichever of the usual forms it has. None if it does not fit."""
    if not task.entry_point:
        if isinstance(value, str) and value.strip():
            return (value.removesuffix("\n") + "\n",)
        return None
    if value is None:
        return None
    parameters = parameters_of(task)
    if isinstance(value, dict) and value and list(value) == parameters.names[: len(value)]:
        return parameters.bind((), value)
    if isinstance(value, tuple) or (isinstance(value, list) and len(parameters.names) > 1):
        return parameters.bind(tuple(value))
    return parameters.bind((value,))


def _generator_fault(result: CoverageResult) -> str:
    if result.is_costly:
        return "did not end, or gave too large an input"
    if result.returned:
        return "gave nothing that fits the task"
    return f"met {_error_of(result)}"


def read_contract(executor: Executor, reply: str) -> Proposal:
    """Try a reply's contract, or its validator for standard input. It must accept the examples and refuse something."""
    task = executor.task
    if task.entry_point:
        field = "contract"
        missing = "assertion over the parameters"
        blocks = [shifted(block.code) for block in code_blocks(answer_of(reply))]
        text = contract_in(blocks, task.entry_point, set(parameters_of(task).names))
        program = CoverageProgram(
            contract_program(replace(task, contract=text), reference_of(task)) or "", CONTRACT_FUNCTION
        )
    else:
        field = "validator"
        missing = f"function {VALIDATOR_FUNCTION}"
        text = extract_function(reply, VALIDATOR_FUNCTION) or ""
        program = CoverageProgram(text, VALIDATOR_FUNCTION)
    if not text or not compiles(text):
        return Proposal(SampleOutcome.UNREADABLE, f"it has no {missing}")

    def run(inputs: Sequence[Values]) -> list[CoverageResult]:
        return _run(executor, program, inputs, MAX_CONTRACT_OVERRUNS)

    examples = valid_examples(task)
    for values, result in zip(examples.inputs, run(examples.inputs), strict=False):
        if not result.returned or _refuses(result):
            return Proposal(SampleOutcome.REJECTED, _contract_fault(result, values))
    odd_inputs = list(_odd_inputs(task, examples.inputs[0]))
    counts = ContractCounts(
        examples=len(examples.inputs),
        examples_from=examples.source,
        odd_inputs_refused=sum(map(_refuses, run(odd_inputs))),
        own_inputs_refused=sum(map(_refuses, run(inputs_in_suites(task)))),
    )
    if not counts.odd_inputs_refused:
        why = f"it refuses none of {len(odd_inputs)} odd inputs, so it says nothing"
        return Proposal(SampleOutcome.REJECTED, why, contract_counts=counts)
    return Proposal(SampleOutcome.USABLE, fields={field: text}, contract_counts=counts)


def _refuses(result: CoverageResult) -> bool:
    """Whether a contract turned an input down, as opposed to accepting it or failing by a fault of its own."""
    if result.returned:
        return _value_of(result) is False
    return not (result.is_costly or result.failed_to_load or _error_of(result) in BROKEN_CODE_ERRORS)


def _contract_fault(result: CoverageResult, example: Values) -> str:
    shown = shorten(", ".join(map(repr, example)))
    if result.is_costly:
        return f"it does not end on the example {shown}"
    if result.returned:
        return f"it refuses the example {shown}"
    verb = "refuses" if _refuses(result) else "is broken by"
    return f"it {verb} the example {shown} ({_error_of(result)})"


def _odd_inputs(task: Task, example: Values) -> Iterator[Values]:
    """Copies of an example, each spoiled in one place."""
    if not task.entry_point:
        text = example[0]
        for spoiled in ("", "?\n", text * 2, text[: len(text) // 2]):
            yield (spoiled,)
        for token in ("?", "-1", str(10**30)):
            yield (re.sub(r"\S+", token, text, count=1),)
        return
    for index, value in enumerate(example):
        others = list(_ODD_VALUES)
        if isinstance(value, str | list | tuple):
            others += [value * 2, value[::-1]]
        for other in others:
            yield (*example[:index], other, *example[index + 1 :])


def _run(
    executor: Executor, program: CoverageProgram, inputs: Sequence[Values], max_overruns: int
) -> list[CoverageResult]:
    """Call a function on each input. The results end early once it has used up its steps `max_overruns` times."""
    marshalled = [marshal.dumps(values, MARSHAL_VERSION) for values in inputs]
    return executor.coverage.run(program, marshalled, STEP_BUDGET, max_overruns)


def _value_of(result: CoverageResult) -> object:
    return encoding.decode(result.value)


def _error_of(result: CoverageResult) -> str:
    return result.value.decode(errors="replace")[:MAX_ERROR_LENGTH]
