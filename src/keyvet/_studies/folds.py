"""One task of a study of feedback: tests are chosen on one fold of wrong programs, and scored on the other."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from keyvet._audit.forms import POOLED_FUEL
from keyvet._audit.split import split_programs
from keyvet._core.tasks import Label, Program
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Verdict, ruling_on
from keyvet._generation.dictionary import ValueDictionary
from keyvet._generation.inputs import Arguments, Input, Origin, Values
from keyvet._generation.mutator import InputMutator
from keyvet._generation.stable_random import StableRandom
from keyvet._languages.markup import answer_of
from keyvet._languages.python.prompt import signature
from keyvet._languages.python.repair.values import as_literal
from keyvet._languages.python.runner import plain
from keyvet._languages.python.runner.coverage import Reply, Surveyed
from keyvet._languages.python.runner.tabled import is_met
from keyvet._languages.python.suites.table import Entry
from keyvet._studies.assertions import assertions_in

# A mutation that gives an input which was tried before is drawn again, so many times.
MAX_DRAWS = 10


class Test(NamedTuple):
    """`catches` are places in the selection fold. One that the reference fails is not valid, and catches nothing."""

    text: str
    given: Input | None = None
    is_valid: bool = False
    catches: frozenset[int] = frozenset()


class Score(NamedTuple):
    """How many of the scoring fold the frozen tests catch, before and after the panel removes some."""

    apparent: int
    audited: int
    kept: int
    removed: int


class Folds:
    def __init__(self, executor: Executor) -> None:
        task, self._executor = executor.task, executor
        split = split_programs(task, lambda program: executor.loads(program.source))
        self.panel = split.panel
        self.selection = [program for program in split.build if program.label is Label.WRONG]
        self.scoring = [program for program in split.held_out if program.label is Label.WRONG]
        executor.referee.reference = self.panel[0].source if self.panel else ""
        parameters = signature(task, executor.referee.reference)
        names = tuple(each.arg for each in (*parameters.posonlyargs, *parameters.args)) if parameters else ()
        self._form = Arguments(task.entry_point or "", names)
        self._surveyed = [Surveyed(program.source, task.entry_point) for program in (*self.panel[:1], *self.selection)]
        self._tried: dict[str, Test] = {}

    def why_unfit(self) -> str | None:
        lacks = {
            "no entry point": not self._executor.task.entry_point,
            "fewer than two trusted programs": len(self.panel) < 2,
            "a fold with no wrong program": not (self.selection and self.scoring),
        }
        return next((why for why, applies in lacks.items() if applies), None)

    def tests_in(self, reply: str, most: int) -> list[Test]:
        """The first assertions that compare a literal call with a literal, wherever they stand in the reply."""
        texts = filter(self._entry, assertions_in(answer_of(reply)))
        return self._tried_all(list(islice(texts, most)))

    def mutants_of(self, tests: Sequence[Test], count: int, dice: StableRandom) -> list[Test]:
        """Of inputs near those of the best tests so far. The reference alone gives their expected values."""
        parents = _arguments_of(chosen(tests, count))
        proposer = InputMutator(ValueDictionary(_arguments_of([test for test in tests if test.is_valid]), ()), dice)
        seen, inputs = {test.given.text for test in tests if test.given}, []
        for _ in range(count if parents else 0):
            drawn = (self._form.made(proposer.varied(dice.choice(parents)), Origin.PROPOSED) for _ in range(MAX_DRAWS))
            if new := next((each for each in drawn if each and each.text not in seen), None):
                seen.add(new.text)
                inputs.append(new)
        replies = self._replies(self._surveyed[0], inputs)
        return self._tried_all([self._assertion(given, reply) for given, reply in zip(inputs, replies, strict=True)])

    def score(self, frozen: Sequence[Test]) -> Score:
        """By real runs. What the panel disputes, or the contract refuses, is removed and not replaced."""
        believed = [test for test in frozen if not self._fails(self.panel[0], [test])]
        upheld = [test for test in believed if not self._is_disputed(test)]
        apparent = [program for program in self.scoring if self._fails(program, believed)]
        audited = apparent if upheld == believed else [program for program in apparent if self._fails(program, upheld)]
        return Score(len(apparent), len(audited), len(believed), len(believed) - len(upheld))

    def _assertion(self, given: Input, reply: Reply) -> str:
        """If the reference gave no plain value, it is one that nothing passes, and still spends the budget."""
        value = plain.decode(reply.value) if reply.returned else plain.NOT_PLAIN
        literal = None if value is plain.NOT_PLAIN else as_literal(value)
        return f"assert {self._form.function}({given.text}) == {literal or '...'}"

    def _is_disputed(self, test: Test) -> bool:
        entry = self._entry(test.text)
        return (
            not entry
            or self._executor.referee.refuses(entry.question)
            or any(self._fails(p, [test]) for p in self.panel[1:])
        )

    def _fails(self, program: Program, tests: Sequence[Test]) -> bool:
        if not tests:
            return False
        plan = self._executor.plan("".join(f"{test.text}\n" for test in tests))
        return ruling_on(plan, self._executor.grade(program.source, plan)).verdict is Verdict.FAIL

    def _entry(self, text: str) -> Entry | None:
        table = self._executor.plan(text).table
        return table[0] if table else None

    def _tried_all(self, texts: list[str]) -> list[Test]:
        new = {text: entry for text in texts if text not in self._tried and (entry := self._entry(text))}
        inputs = {
            text: given for text, entry in new.items() if (given := self._form.read(entry.question, Origin.POOLED))
        }
        reference, *wrong = (self._replies(program, [*inputs.values()]) for program in self._surveyed)
        for at, (text, given) in enumerate(inputs.items()):
            is_valid = _passes(new[text], reference[at])
            catches = (place for place, replies in enumerate(wrong) if is_valid and not _passes(new[text], replies[at]))
            self._tried[text] = Test(text, given, is_valid, frozenset(catches))
        return [self._tried.get(text, Test(text)) for text in texts]

    def _replies(self, program: Surveyed, inputs: list[Input]) -> list[Reply]:
        return self._executor.survey.run(program, [each.marshalled for each in inputs], POOLED_FUEL)


def chosen(tests: Sequence[Test], most: int) -> list[Test]:
    """Greedily, by the wrong programs that each adds; then by how many it catches in all, and then in order."""
    left = list({test.text: test for test in tests if test.is_valid}.values())
    picked: list[Test] = []
    caught: frozenset[int] = frozenset()
    while left and len(picked) < most:
        picked.append(max(left, key=lambda test: (len(test.catches - caught), len(test.catches))))
        left.remove(picked[-1])
        caught |= picked[-1].catches
    return picked


def _passes(entry: Entry, reply: Reply) -> bool:
    return reply.returned and bool(is_met(entry, reply.value))


def _arguments_of(tests: Sequence[Test]) -> list[Values]:
    return [test.given.values for test in tests if test.given and test.given.values is not None]
