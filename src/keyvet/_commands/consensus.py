"""Form a panel where no program is trusted, from unlabelled ones that agree with each other and with the tests."""

from collections import Counter
from dataclasses import dataclass, field

from keyvet._cases.plan import Plan
from keyvet._cases.shape import shape_of
from keyvet._cases.table import Entry
from keyvet._commands.forms import form_of, pooled_fuel
from keyvet._commands.jury import FIRST, examples_of
from keyvet._judge.ballot import Ballot, Tally, count
from keyvet._judge.panel import PANEL_SIZE, Split
from keyvet._read.records import Program
from keyvet._run.bench import Bench
from keyvet._run.observations import Ending, Kind
from keyvet._run.survey import Surveyed
from keyvet._run.tabled import is_met
from keyvet._search.inputs import Input, Origin
from keyvet._write.styles import typical

# Suites that are not tables need a process each, so they are asked only where the tables have fewer cases than this.
ENOUGH_CASES = 20
MOST_INPUTS = 300
# A program that runs out of fuel this often has no more of a say.
PATIENCE = 8


@dataclass
class _Paper:
    """What the programs are asked: each input with the cases that give it, and the suites that are run whole."""

    cases: dict[Input, list[tuple[Entry, bool]]] = field(default_factory=dict)
    suites: list[Plan] = field(default_factory=list)


def seek_consensus(bench: Bench, split: Split) -> None:
    """Fills in the split's panel if there is a consensus, and says in any case how far the programs agree."""
    task = bench.task
    labelled = {shape_of(program.source, task.entry_point) for program in task.programs if program.label}
    by_shape: dict[str, list[Program]] = {}
    for program in (program for program in task.programs if not program.label):
        by_shape.setdefault(shape_of(program.source, task.entry_point), []).append(program)
    programs = [alike[0] for shape, alike in by_shape.items() if shape not in labelled]
    examples = examples_of(bench)
    plans = list(dict.fromkeys(bench.plan(suite.pairs or suite.test) for suite in task.suites))
    plans = [plan for plan in plans if plan.cases and not plan.unsupported]
    form = form_of(task, typical(plans), [], programs)
    paper, inputs = _Paper(), dict[str, Input]()
    for plan in (examples, *plans):
        for entry in plan.table or ():
            if (given := form.read(entry.question, Origin.POOLED)) and (
                given.text in inputs or len(inputs) < MOST_INPUTS
            ):
                paper.cases.setdefault(inputs.setdefault(given.text, given), []).append((entry, plan is examples))
    if task.contract or task.validator:
        bench.referee.reference = programs[0].source if programs else ""
        paper.cases = {
            given: each for given, each in paper.cases.items() if not bench.referee.refuses(each[0][0].question)
        }
    if sum(not is_example for each in paper.cases.values() for _, is_example in each) < ENOUGH_CASES:
        paper.suites = [plan for plan in plans if plan.table is None]
    ballots = [
        _ballot(bench, paper, program, Surveyed(program.source, form.function), pooled_fuel(form))
        for program in programs
    ]
    _seat(bench, split, count(ballots, task.atol, form.function is None))


def _ballot(bench: Bench, paper: _Paper, program: Program, surveyed: Surveyed, fuel: int) -> Ballot:
    passed, asked = Counter[bool](), Counter(is_example for each in paper.cases.values() for _, is_example in each)
    answers: dict[object, bytes] = {}
    replies = bench.survey.run(surveyed, [given.marshalled for given in paper.cases], fuel, PATIENCE)
    for (given, cases), reply in zip(paper.cases.items(), replies, strict=False):
        if reply.returned:
            answers[given] = reply.value
            passed.update(is_example for entry, is_example in cases if is_met(entry, reply.value))
    for plan in paper.suites:
        steps = bench.trace(program.source, plan, frozenset(), FIRST).steps
        checks = [step for step in steps if plan.steps[step.step].check or step.ending is not Ending.PASSED]
        asked[False] += max(len(checks), len(plan.cases))
        passed[False] += sum(step.ending is Ending.PASSED for step in checks)
        for step in steps:
            calls = (call for call in step.calls if call.outcome.kind is Kind.RETURNED)
            answers |= {(plan, step.step, step.turn, at): call.outcome.value for at, call in enumerate(calls)}
    tests, examples = (passed[kind] / asked[kind] if asked[kind] else None for kind in (False, True))
    return Ballot(program, answers, tests, examples)


def _seat(bench: Bench, split: Split, tally: Tally) -> None:
    agreeing = [program for program in tally.agreeing if bench.loads(program.source)]
    split.consensus = tally.why
    if len(agreeing) > 1:
        split.panel, split.agreeing = agreeing[:PANEL_SIZE], agreeing[PANEL_SIZE:]
        split.dissenting = tally.dissenting
    elif tally.agreeing:
        split.consensus = "no consensus: the programs that agree do not load when they are run in the ordinary way"
