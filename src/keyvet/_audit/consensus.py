"""Form a panel where no program is trusted, from unlabelled ones that agree with each other and with the tests."""

from collections import Counter
from dataclasses import dataclass, field

from keyvet._audit.ballot import ProgramOutputs, Tally, count
from keyvet._audit.examples import examples_of
from keyvet._audit.forms import form_of, pooled_fuel
from keyvet._audit.split import PANEL_SIZE, Split, distinct_unlabelled
from keyvet._core.observations import Ending
from keyvet._core.plans import Plan, TableEntry
from keyvet._core.tasks import Pairs, Program
from keyvet._execution.executor import Executor
from keyvet._generation.inputs import Arguments, Input, Origin, StandardInput
from keyvet._languages.coverage import Surveyed
from keyvet._languages.pairs.comparator import OutputComparator
from keyvet._languages.python.prompt import signature
from keyvet._languages.python.repair.values import all_agree
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.encoding import encode
from keyvet._languages.python.runner.wording import deciding_call
from keyvet._languages.suite_kinds import typical

# Suites that are not tables need a process each, so they are asked only where the tables have fewer cases than this.
ENOUGH_CASES = 20
MAX_INPUTS = 300
# A program that runs out of fuel this often has no more of a say.
PATIENCE = 8
# Where many results are right, or the result is an object, passing is the only answer to compare.
PASSED = encode("passed")


@dataclass
class _Paper:
    """What the programs are asked: each input with the cases that give it, and the suites that are run whole."""

    cases: dict[Input, list[TableEntry]] = field(default_factory=dict)
    examples: list[tuple[Input, TableEntry]] = field(default_factory=list)
    suites: list[Plan] = field(default_factory=list)
    # By input; or, in a suite that is run whole, by turn of a case.
    tests: Counter[object] = field(default_factory=Counter)


def seek_consensus(executor: Executor, split: Split) -> None:
    """Fills in the split's panel if there is a consensus, and says in any case how far the programs agree."""
    task, programs = executor.task, distinct_unlabelled(executor.task, executor.language)
    plans = list(dict.fromkeys(executor.plan(suite) for suite in task.suites))
    plans = [plan for plan in plans if plan.cases and not plan.unsupported]
    form = form_of(task, typical(plans), [], programs)
    paper = _set_paper(executor, form, plans)
    ballots = [_ballot(executor, form, paper, program) for program in programs]

    def is_alike(one: bytes, other: bytes) -> bool:
        if form.function and not form.as_json:
            return all_agree((one, other), task.atol)
        return OutputComparator(Pairs([], [], form.function), task.rules, None).are_alike(one, other)

    _seat(executor, split, count(ballots, paper.tests, len(paper.examples), is_alike))


def _set_paper(executor: Executor, form: Arguments | StandardInput, plans: list[Plan]) -> _Paper:
    paper, inputs, examples = _Paper(), dict[str, Input](), examples_of(executor)
    # A contract needs the names of the parameters. If the prompt lacks them, it has to wait for the panel.
    has_rules = not executor.task.contract or signature(executor.task) is not None
    for plan in (examples, *plans):
        for entry in plan.table or ():
            given = form.read(entry.request, Origin.POOLED)
            has_room = given and (given.text in inputs or len(inputs) < MAX_INPUTS)
            if given and has_room and not (has_rules and executor.validator.refuses(entry.request)):
                given = inputs.setdefault(given.text, given)
                cases = paper.cases.setdefault(given, [])
                if plan is examples:
                    paper.examples.append((given, entry))
                else:
                    cases.append(entry)
                    paper.tests[given] += 1
    if paper.tests.total() < ENOUGH_CASES:
        paper.suites = [plan for plan in plans if plan.table is None]
    return paper


def _ballot(executor: Executor, form: Arguments | StandardInput, paper: _Paper, program: Program) -> ProgramOutputs:
    ballot, marshalled = ProgramOutputs(program), [given.marshalled for given in paper.cases]
    replies = executor.survey.run(Surveyed(program.source, form.function), marshalled, pooled_fuel(form), PATIENCE)
    for (given, cases), reply in zip(paper.cases.items(), replies, strict=False):
        if reply.returned:
            ballot.answers[given] = reply.value
            ballot.passed[given] = sum(bool(entry.is_met(reply.value)) for entry in cases)
    answers = ((entry, ballot.answers.get(given)) for given, entry in paper.examples)
    ballot.examples_passed = sum(bool(answer and entry.is_met(answer)) for entry, answer in answers)
    if executor.task.checker:
        ballot.answers |= {
            given: PASSED for given, cases in paper.cases.items() if 0 < len(cases) == ballot.passed[given]
        }
    for plan in paper.suites:
        for step in executor.grade_fully(program.source, plan, may_share=False).steps:
            if plan.steps[step.step].check and step.ending in (Ending.PASSED, Ending.FAILED):
                turn, call = (plan, step.step, step.turn), deciding_call(step.calls)
                paper.tests[turn], ballot.passed[turn] = 1, step.ending is Ending.PASSED
                ballot.answers[turn] = PASSED if ballot.passed[turn] else call.outcome.value if call else encoding.NONE
    return ballot


def _seat(executor: Executor, split: Split, tally: Tally) -> None:
    agreeing = [program for program in tally.agreeing if executor.loads(program.source)]
    split.consensus = tally.why
    if len(agreeing) > 1:
        split.panel, split.agreeing = agreeing[:PANEL_SIZE], agreeing[PANEL_SIZE:]
        split.dissenting = tally.dissenting
    elif tally.agreeing:
        split.consensus = "no consensus: the programs that agree do not load when they are run in the ordinary way"
