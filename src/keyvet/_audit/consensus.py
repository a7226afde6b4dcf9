"""Consensus: forming a panel from unlabelled programs that agree, for a task with no trusted program.

Every distinct program is run on the inputs of the task's examples and tests. Then `find_consensus` narrows them down:

1. Only the programs that pass the most examples stay in, and they must pass at least half.
2. An input that most of them raise on is taken to be outside the task, so its tests are ignored.
3. A program's *score* is the share of the other tests that it passes. Only those above half stay in.
4. Each program near the best score leads a group, of those that give its answer on nearly every input. The largest
   group wins, unless it has one program or a rival is as large.
5. A sizeable minority joins the group, so that the inputs on which the two differ become questions.
6. A member is put out if it gives a value that a test rejects, where most of the group pass that test.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from keyvet._audit.split import PANEL_SIZE, Split, distinct_unlabelled
from keyvet._core.observations import Ending
from keyvet._core.plans import Plan, TableEntry
from keyvet._core.rates import percent
from keyvet._core.tasks import PYTHON_NAME, Pairs, Program
from keyvet._execution.executor import Executor
from keyvet._generation.inputs import Input, InputFormat, Origin, input_format_of, pooled_step_budget
from keyvet._languages.coverage import CoverageProgram
from keyvet._languages.pairs.comparator import OutputComparator
from keyvet._languages.python.prompt import entry_point_parameters
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.display import deciding_call
from keyvet._languages.python.values import all_agree
from keyvet._languages.suite_kinds import typical_plan

# Suites that are not tables need a process each, so they are run only where the tables have fewer cases than this.
ENOUGH_CASES = 20
MAX_INPUTS = 300
# A program that runs out of steps this often is given no more inputs.
MAX_OVERRUNS = 8
# Where many results are right, or the result is an object, passing is the only answer to compare.
PASSED = encoding.encode("passed")

MIN_PROGRAMS = 2
MIN_INPUTS = 3
# The share of the inputs that two programs must answer alike. Not all are valid, so correct programs differ on some.
MIN_AGREEMENT = 0.9
# A program that passes this much less of the tests than the best one can still lead a group.
LEADER_MARGIN = 0.1
# A second group joins the first if it has this many programs and this share of its size, and scores within this margin.
MIN_MINORITY = 3
MIN_MINORITY_SHARE = 0.5
MINORITY_MARGIN = 0.2
# A member is outvoted if it gives a value that a test rejects, where this share of the group passes that test.
OUTVOTING_SHARE = 0.75

# Whether two encoded results are one answer.
AreAlike = Callable[[bytes, bytes], bool]


@dataclass(eq=False)
class ProgramOutputs:
    """What one program did. An input is an `Input` or, in a suite that is run whole, one turn of a case."""

    program: Program
    # By input: what it answered, and how many of the tests of that input it passed.
    answers: dict[object, bytes] = field(default_factory=dict)
    passed: Counter[object] = field(default_factory=Counter)
    examples_passed: int = 0


@dataclass
class Consensus:
    """The programs that agree, with the best first, and the rest. If none agree, `why` gives the reason."""

    why: str
    agreeing: list[Program] = field(default_factory=list)
    dissenting: list[Program] = field(default_factory=list)


@dataclass
class _Tests:
    """What the programs are run on: each input with the cases that give it, and the suites that are run whole."""

    cases: dict[Input, list[TableEntry]] = field(default_factory=dict)
    examples: list[tuple[Input, TableEntry]] = field(default_factory=list)
    whole_suites: list[Plan] = field(default_factory=list)
    # How many tests there are of each input.
    counts: Counter[object] = field(default_factory=Counter)


def seek_consensus(executor: Executor, split: Split) -> None:
    """Fill in the split's panel if there is a consensus, and say in any case how far the programs agree."""
    task = executor.task
    programs = distinct_unlabelled(task)
    plans = list(dict.fromkeys(executor.plan(suite) for suite in task.suites))
    plans = [plan for plan in plans if plan.cases and not plan.unsupported]
    if task.is_contest and all(plan.is_for_scripts for plan in plans):
        consensus = _by_ordinary_runs(executor, plans, programs)
    else:
        consensus = _by_runs_with_coverage(executor, plans, [each for each in programs if each.language == PYTHON_NAME])
    split.consensus = consensus.why
    loadable = [program for program in consensus.agreeing if executor.loads(program.code)]
    if len(loadable) >= MIN_PROGRAMS:
        split.panel = loadable[:PANEL_SIZE]
        split.agreeing = loadable[PANEL_SIZE:]
        split.dissenting = consensus.dissenting
    elif consensus.agreeing:
        split.consensus = "no consensus: the programs that agree do not load when they are run in the ordinary way"


# Running the programs.


def _by_runs_with_coverage(executor: Executor, plans: list[Plan], programs: list[Program]) -> Consensus:
    """Python programs answer hundreds of inputs in one process."""
    task = executor.task
    input_format = input_format_of(task, typical_plan(plans), programs)
    tests = _gather_tests(executor, input_format, plans)
    outputs = [_run_tests(executor, input_format, tests, program) for program in programs]

    def are_alike(one: bytes, other: bytes) -> bool:
        if input_format.function and not input_format.as_json:
            return all_agree((one, other), task.atol)
        return OutputComparator(Pairs([], [], input_format.function), task.rules, None).are_alike(one, other)

    return find_consensus(outputs, tests.counts, len(tests.examples), are_alike)


def _by_ordinary_runs(executor: Executor, plans: list[Plan], programs: list[Program]) -> Consensus:
    """A contest's programs are run as they are for a verdict. All outputs that pass a test are one answer."""
    examples = executor.examples
    tests = _Tests()
    all_outputs = []
    for program in programs:
        outputs = ProgramOutputs(program)
        if examples.cases and not examples.unsupported:
            steps = executor.grade_fully(program.code, examples, may_share=False).steps
            outputs.examples_passed = sum(step.ending is Ending.PASSED for step in steps)
        for plan in plans:
            _run_whole_suite(executor, plan, tests, outputs)
        all_outputs.append(outputs)
    comparator = OutputComparator(Pairs([], [], None), executor.task.rules, None)
    example_count = 0 if examples.unsupported else len(examples.cases)
    return find_consensus(all_outputs, tests.counts, example_count, comparator.are_alike)


def _gather_tests(executor: Executor, input_format: InputFormat, plans: list[Plan]) -> _Tests:
    tests = _Tests()
    examples = executor.examples
    by_text: dict[str, Input] = {}
    # A contract needs the names of the parameters. If the prompt lacks them, it has to wait for the panel.
    can_validate = not executor.task.contract or entry_point_parameters(executor.task) is not None
    for plan in (examples, *plans):
        for entry in plan.table or ():
            given = input_format.from_request(entry.request, Origin.POOLED)
            if given is None or (given.text not in by_text and len(by_text) >= MAX_INPUTS):
                continue
            if can_validate and executor.validator.refuses(entry.request):
                continue
            given = by_text.setdefault(given.text, given)
            cases = tests.cases.setdefault(given, [])
            if plan is examples:
                tests.examples.append((given, entry))
            else:
                cases.append(entry)
                tests.counts[given] += 1
    if tests.counts.total() < ENOUGH_CASES:
        tests.whole_suites = [plan for plan in plans if plan.table is None]
    return tests


def _run_tests(executor: Executor, input_format: InputFormat, tests: _Tests, program: Program) -> ProgramOutputs:
    outputs = ProgramOutputs(program)
    marshalled = [given.marshalled for given in tests.cases]
    budget = pooled_step_budget(input_format)
    replies = executor.coverage.run(
        CoverageProgram(program.source, input_format.function), marshalled, budget, MAX_OVERRUNS
    )
    for (given, cases), reply in zip(tests.cases.items(), replies, strict=False):
        if reply.returned:
            outputs.answers[given] = reply.value
            outputs.passed[given] = sum(1 for entry in cases if entry.is_met(reply.value))
    for given, entry in tests.examples:
        answer = outputs.answers.get(given)
        if answer and entry.is_met(answer):
            outputs.examples_passed += 1
    if executor.task.has_checker:
        for given, cases in tests.cases.items():
            if cases and outputs.passed[given] == len(cases):
                outputs.answers[given] = PASSED
    for plan in tests.whole_suites:
        _run_whole_suite(executor, plan, tests, outputs)
    return outputs


def _run_whole_suite(executor: Executor, plan: Plan, tests: _Tests, outputs: ProgramOutputs) -> None:
    """Count each turn of a case that the program passes or fails as one more input, with one test."""
    for step in executor.grade_fully(outputs.program.code, plan, may_share=False).steps:
        if not plan.steps[step.step].check or step.ending not in (Ending.PASSED, Ending.FAILED):
            continue
        turn = (plan, step.step, step.turn)
        tests.counts[turn] = 1
        if step.ending is Ending.PASSED:
            outputs.passed[turn] = 1
            outputs.answers[turn] = PASSED
        else:
            call = deciding_call(step.calls)
            outputs.passed[turn] = 0
            outputs.answers[turn] = call.outcome.value if call else encoding.NONE


# Finding the group that agrees.


def find_consensus(
    programs: list[ProgramOutputs], test_counts: Counter[object], example_count: int, are_alike: AreAlike
) -> Consensus:
    """Find the programs that agree with each other, with most of the tests and with the task's examples."""
    if len(programs) < MIN_PROGRAMS:
        return _no_consensus(f"it takes {MIN_PROGRAMS} distinct unlabelled programs, and there are {len(programs)}")
    most_examples = max(program.examples_passed for program in programs)
    if 2 * most_examples < example_count:
        return _no_consensus("no program passes most of the task's examples")
    contenders = [program for program in programs if program.examples_passed == most_examples and program.answers]

    answer_counts = Counter(given for program in contenders for given in program.answers)
    inputs = [given for given, count in answer_counts.items() if 2 * count > len(contenders)]
    if len(inputs) < MIN_INPUTS:
        return _no_consensus(f"there are fewer than {MIN_INPUTS} inputs to compare the programs on")

    total = sum(test_counts[given] for given in inputs)
    score = dict.fromkeys(contenders, 1.0)
    if total:
        score = {program: sum(program.passed[given] for given in inputs) / total for program in contenders}
    ranked = sorted((program for program in contenders if score[program] > 0.5), key=lambda program: -score[program])
    if not ranked:
        return _no_consensus("no program passes most of the tests")
    best = score[ranked[0]]

    leaders = [program for program in ranked if score[program] >= best - LEADER_MARGIN]
    groups = [_followers(leader, ranked, inputs, are_alike) for leader in leaders]
    group = max(groups, key=len)
    rivals = max(len(set(other) - set(group)) for other in groups)
    if len(group) < MIN_PROGRAMS:
        return _no_consensus("no other program agrees with the one that passes most of the tests")
    if rivals >= len(group):
        return _no_consensus(f"{len(group)} programs agree on one reading of the task, and {rivals} on another")

    outsiders = [program for program in ranked if program not in group and score[program] >= best - MINORITY_MARGIN]
    minority = max((_followers(leader, outsiders, inputs, are_alike) for leader in outsiders), key=len, default=[])
    if len(minority) >= max(MIN_MINORITY, MIN_MINORITY_SHARE * len(group)):
        group += minority
    group = _without_the_outvoted(group, inputs)

    why = f"{len(group)} of {len(programs)} distinct untrusted programs agree"
    if total:
        why += f"; the best passes {percent(score[group[0]])} of the tests"
    return Consensus(why, [each.program for each in group], [each.program for each in programs if each not in group])


def _followers(
    leader: ProgramOutputs, programs: list[ProgramOutputs], inputs: list[object], are_alike: AreAlike
) -> list[ProgramOutputs]:
    """The programs that give the leader's answer on nearly every input. Two that both give none agree."""

    def agrees(program: ProgramOutputs, given: object) -> bool:
        expected = leader.answers.get(given)
        answer = program.answers.get(given)
        return answer == expected or (expected is not None and answer is not None and are_alike(expected, answer))

    needed = MIN_AGREEMENT * len(inputs)
    return [program for program in programs if sum(agrees(program, given) for given in inputs) >= needed]


def _without_the_outvoted(group: list[ProgramOutputs], inputs: list[object]) -> list[ProgramOutputs]:
    """The group without those that give a value which a test and most of the others contradict.

    One that raises stays in: it may be refusing an input that the task does not allow.
    """
    outvoted: set[ProgramOutputs] = set()
    for given in inputs:
        passes = [member.passed[given] for member in group]
        if max(passes) and passes.count(max(passes)) >= OUTVOTING_SHARE * len(group):
            outvoted.update(member for member in group if given in member.answers and not member.passed[given])
    left = [member for member in group if member not in outvoted]
    return left if len(left) >= MIN_PROGRAMS else group


def _no_consensus(why: str) -> Consensus:
    return Consensus(f"no consensus: {why}")
