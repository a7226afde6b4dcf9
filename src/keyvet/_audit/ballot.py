"""Find the untrusted programs that agree with each other, with most of the tests and with the task's examples."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from keyvet._core.rates import percent
from keyvet._core.tasks import Program

MIN_PROGRAMS, MIN_INPUTS = 2, 3
# The share of the inputs that two programs must answer alike. Not all are valid, so correct programs differ on some.
MIN_AGREEMENT = 0.9
# A program that passes this much less of the tests than the best one can still lead a group.
MARGIN = 0.1
# A second group must be heard if it has this many programs and this share of the first, and scores within this margin.
MIN_MINORITY, MINORITY_SHARE, MINORITY_MARGIN = 3, 0.5, 0.2
# A member is outvoted if it gives a value that a test rejects, where this share of the group passes that test.
OUTVOTING_SHARE = 0.75

Alike = Callable[[bytes, bytes], bool]


@dataclass(eq=False)
class ProgramOutputs:
    """By input: what the program answered, and how many of the tests of that input it passed."""

    program: Program
    answers: dict[object, bytes] = field(default_factory=dict)
    passed: Counter[object] = field(default_factory=Counter)
    examples_passed: int = 0


@dataclass
class Tally:
    why: str
    # The best first.
    agreeing: list[Program] = field(default_factory=list)
    dissenting: list[Program] = field(default_factory=list)


def count(ballots: list[ProgramOutputs], tests: Counter[object], examples: int, is_alike: Alike) -> Tally:
    """`tests` has how many tests there are of each input."""
    if len(ballots) < MIN_PROGRAMS:
        return _none(f"it takes {MIN_PROGRAMS} distinct unlabelled programs, and there are {len(ballots)}")
    most_examples = max(ballot.examples_passed for ballot in ballots)
    if 2 * most_examples < examples:
        return _none("no program passes most of the task's examples")
    running = [ballot for ballot in ballots if ballot.examples_passed == most_examples and ballot.answers]
    # An input that most of them raise on is taken to be outside the task, so its tests have no say.
    answered = Counter(given for ballot in running for given in ballot.answers)
    inputs = [given for given, times in answered.items() if 2 * times > len(running)]
    if len(inputs) < MIN_INPUTS:
        return _none(f"there are fewer than {MIN_INPUTS} inputs to compare the programs on")
    total = sum(tests[given] for given in inputs)
    score = {ballot: sum(ballot.passed[given] for given in inputs) / total if total else 1.0 for ballot in running}
    able = sorted((ballot for ballot in running if score[ballot] > 0.5), key=lambda ballot: -score[ballot])
    if not able:
        return _none("no program passes most of the tests")

    def following(leader: ProgramOutputs) -> list[ProgramOutputs]:
        def agreement(other: ProgramOutputs) -> int:
            both = ((leader.answers.get(given), other.answers.get(given)) for given in inputs)
            return sum(one == two or (one is not None and two is not None and is_alike(one, two)) for one, two in both)

        return [other for other in able if agreement(other) >= MIN_AGREEMENT * len(inputs)]

    groups = [following(leader) for leader in able if score[leader] >= score[able[0]] - MARGIN]
    group = max(groups, key=len)
    rivals = max(len([ballot for ballot in other if ballot not in group]) for other in groups)
    if len(group) < MIN_PROGRAMS:
        return _none("no other program agrees with the one that passes most of the tests")
    if rivals >= len(group):
        return _none(f"{len(group)} programs agree on one reading of the task, and {rivals} on another")
    # The inputs that a sizeable minority reads in another way are open questions, so it too must agree on each case.
    outside = [ballot for ballot in able if ballot not in group and score[ballot] >= score[able[0]] - MINORITY_MARGIN]
    minority = max(([each for each in following(leader) if each in outside] for leader in outside), key=len, default=[])
    group += minority if len(minority) >= max(MIN_MINORITY, MINORITY_SHARE * len(group)) else []
    group = _without_the_outvoted(group, inputs)
    why = f"{len(group)} of {len(ballots)} distinct untrusted programs agree"
    why += f"; the best passes {percent(score[group[0]])} of the tests" if total else ""
    return Tally(why, [each.program for each in group], [each.program for each in ballots if each not in group])


def _without_the_outvoted(group: list[ProgramOutputs], inputs: list[object]) -> list[ProgramOutputs]:
    """One that raises stays in: it may be refusing an input that the task does not allow."""
    outvoted: set[ProgramOutputs] = set()
    for given in inputs:
        passes = [ballot.passed[given] for ballot in group]
        if max(passes) and passes.count(max(passes)) >= OUTVOTING_SHARE * len(group):
            outvoted.update(ballot for ballot in group if given in ballot.answers and not ballot.passed[given])
    left = [ballot for ballot in group if ballot not in outvoted]
    return left if len(left) >= MIN_PROGRAMS else group


def _none(why: str) -> Tally:
    return Tally(f"no consensus: {why}")
