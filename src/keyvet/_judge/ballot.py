"""Find the untrusted programs that agree with each other, with most of the tests and with the task's examples."""

from dataclasses import dataclass, field

from keyvet._cases import answers
from keyvet._judge.rates import percent
from keyvet._judge.values import all_agree
from keyvet._read.records import Program

LEAST_PROGRAMS, LEAST_INPUTS = 2, 3
# Of the inputs that the leading program answers, the share that another must answer alike. The tests' inputs are
# not all valid, so correct programs differ on some.
LEAST_AGREEMENT = 0.9
# A program may pass this much less of the tests than the leader does, and still stand with it or against it.
MARGIN = 0.04


@dataclass(eq=False)
class Ballot:
    """`tests` and `examples` are the shares that the program passes; None where the task has none."""

    program: Program
    answers: dict[object, bytes]
    tests: float | None
    examples: float | None

    @property
    def score(self) -> float:
        return self.tests if self.tests is not None else self.examples or 0.0


@dataclass
class Tally:
    why: str
    # The best first.
    agreeing: list[Program] = field(default_factory=list)
    dissenting: list[Program] = field(default_factory=list)


def count(ballots: list[Ballot], atol: float, is_stdin: bool) -> Tally:
    def is_alike(one: bytes, other: bytes | None) -> bool:
        if other is None or one == other:
            return one == other
        if is_stdin:
            return answers.same_tokens(str(answers.as_json(one)), str(answers.as_json(other)), atol)
        return all_agree((one, other), atol)

    def following(leader: Ballot) -> list[Ballot]:
        least = LEAST_AGREEMENT * len(leader.answers)
        return [b for b in best if sum(is_alike(v, b.answers.get(k)) for k, v in leader.answers.items()) >= least]

    if len(ballots) < LEAST_PROGRAMS:
        return Tally(
            f"no consensus: it takes {LEAST_PROGRAMS} distinct unlabelled programs, and there are {len(ballots)}"
        )
    able = [b for b in ballots if b.score > 0.5 and (b.examples is None or b.examples >= 0.5)]
    if not able:
        return Tally("no consensus: no program passes most of the tests and the task's examples")
    able.sort(key=lambda ballot: (-(ballot.examples or 0), -ballot.score))
    best = [b for b in able if b.examples == able[0].examples and b.score >= able[0].score - MARGIN]
    group = max(map(following, best), key=len)
    rivals = max((len([b for b in following(each) if b not in group]) for each in best if each not in group), default=0)
    if len(group[0].answers) < LEAST_INPUTS:
        return Tally(f"no consensus: the tests give fewer than {LEAST_INPUTS} inputs to compare the programs on")
    if len(group) < LEAST_PROGRAMS:
        return Tally("no consensus: no other program agrees with the one that passes most of the tests")
    if rivals >= len(group):
        return Tally(f"no consensus: {len(group)} programs agree on one reading of the task, and {rivals} on another")
    why = f"{len(group)} of {len(ballots)} distinct untrusted programs agree"
    why += f"; the best passes {percent(group[0].score)} of the tests"
    return Tally(why, [b.program for b in group], [b.program for b in ballots if b not in group])
