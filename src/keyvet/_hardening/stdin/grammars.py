"""Settle on the grammar of a task's input, by trying the likeliest ones on its validator or else on its programs."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice

from keyvet._core.observations import RETURNED
from keyvet._core.tasks import Program, Task
from keyvet._generation.inputs import Origin
from keyvet._generation.statement.facts import Facts
from keyvet._generation.stdin.checking import violation
from keyvet._generation.stdin.columns import Dictionary
from keyvet._generation.stdin.generator import Generator
from keyvet._generation.stdin.learning import learn_grammars
from keyvet._generation.stdin.probing import Prober
from keyvet._generation.stdin.recipes import Recipe, Size
from keyvet._hardening.stdin.cases import Case
from keyvet._hardening.stdin.gates import Gates
from keyvet._languages.toolchains.definitions import CHECKTESTDATA

LEARNING = "learning"
# The share of the budget by which the grammar is settled.
UNTIL = 0.25
# Where a task has no samples, this many of its first tests stand in.
FIRST_TESTS = 2
MAX_GRAMMARS = 5
INPUTS_PER_GRAMMAR = 8
# The first grammar of which this many inputs work is taken. A right one may still miss a rule that makes most invalid.
ENOUGH_INPUTS = 3
MAX_DICTIONARY = 200
MAX_WORD_CHARACTERS = 60


class _OutOfTime(Exception):
    """The share of the budget for learning is spent."""


def settle_grammar(gates: Gates, own: list[Case], facts: Facts, seed: int, max_bytes: int) -> Generator | None:
    """A generator for the best grammar, which the gates are given too. None if no grammar fits the tests."""
    executor = gates.suite.executor
    readable = [case for case in own if case.text]
    samples = [case for case in readable if case.origin is Origin.EXAMPLE] or readable[:FIRST_TESTS]
    others = [case.text for case in readable if case not in samples]
    grammars = learn_grammars(
        [case.text for case in samples], others, facts, list(_ctd_sources(executor.task)), gates.has_validator
    )
    dictionary = _dictionary(gates, facts, gates.programs)
    turns = gates.budget.turns(LEARNING, UNTIL, count())

    def works(text: str) -> bool:
        if next(turns, None) is None:
            raise _OutOfTime
        return _works(gates, text)

    best: tuple[Generator, list[tuple[str, Recipe | None]]] | None = None
    with suppress(_OutOfTime):
        for grammar in islice(grammars, MAX_GRAMMARS):
            generator = Generator(grammar, dictionary, max_bytes)
            working: list[tuple[str, Recipe | None]] = []
            best = best or (generator, working)
            for number in range(INPUTS_PER_GRAMMAR):
                recipe = Recipe(-seed * INPUTS_PER_GRAMMAR - number - 1, Size.SMALL)
                text = generator.make(recipe)
                if text and not violation(grammar, text) and works(text):
                    working.append((text, recipe))
                if len(working) == ENOUGH_INPUTS:
                    break
            if len(working) > len(best[1]) + 1:
                best = generator, working
            if len(best[1]) == ENOUGH_INPUTS:
                break
        if best and gates.has_validator:
            Prober(best[0], [*best[1], *((case.text, None) for case in samples)], works).probe()
    if best is None:
        return None
    gates.grammar = best[0].grammar
    return best[0]


def _works(gates: Gates, text: str) -> bool:
    """Whether the validator accepts an input. With none, it is whether a few programs can read it in the same way."""
    case = gates.suite.new_case(text, Origin.PROPOSED, "")
    try:
        if gates.has_validator:
            return gates.suite.executor.validator.approves(case.request)
        if gates.run_lead(case).kind is not RETURNED:
            return False
        return not any(gates.exposes(case, each.code, gates.allowed[each]) for each in gates.programs[1:3])
    finally:
        gates.suite.release(case)


def _ctd_sources(task: Task) -> Iterator[str]:
    for judge in task.validators:
        for file in judge.code.files:
            if file.name.endswith(CHECKTESTDATA.suffixes):
                yield file.data.decode(errors="replace")


def _dictionary(gates: Gates, facts: Facts, programs: list[Program]) -> Dictionary:
    constants: list[object] = list(facts.quoted)
    for program in programs:
        constants += gates.suite.executor.language_of(program.code).constants(program.source)
    numbers = [each for each in constants if type(each) is int]
    words = [each.strip() for each in constants if isinstance(each, str) and len(each) <= MAX_WORD_CHARACTERS]
    return Dictionary(list(dict.fromkeys(numbers))[:MAX_DICTIONARY], list(dict.fromkeys(words))[:MAX_DICTIONARY])
