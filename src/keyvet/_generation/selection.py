"""Selection: choosing the few inputs that become cases, out of the thousands that the search tried.

This is a weighted set cover, solved greedily. Each input covers six sets of things: the wrong programs, the attempts
and the mutants that it exposes, the branches that it takes, its own features, and those of its result. Each set is
the bits of an int. A thing is worth most when it is first covered and less each time after that, and a wrong program
is worth far more than a mutant, which is worth far more than a branch or a feature. An input's worth is the sum of what
it would add, reduced if it is long or if nobody wrote it. The input that is worth most is taken, again and again, so
the cases come out with the most telling first.

Some inputs are valid but risky, because a correct program that we have not seen might fail them (see `RiskyFeatures`).
Such an input earns nothing for branches or features. It is chosen only to expose something that no chosen input does.

Once no input adds anything, the room that is left is filled with inputs that are not risky, spread evenly over the
paths through the programs.
"""

import heapq
from collections import Counter
from operator import and_, attrgetter
from typing import NamedTuple

from msgspec import Struct

from keyvet._core.suite_editing import NewCase
from keyvet._generation.features import each_bit
from keyvet._generation.inputs import Input, Origin
from keyvet._guest.program.coverage_run import RAISED, RETURNED
from keyvet._languages.coverage import CoverageResult

# What it is worth to cover one thing for the first time, the second, and so on. A second way of exposing a known
# bug is worth having: an unseen program with a like bug will not have quite the same one.
WRONG_PROGRAM_WORTH = (10_000, 600, 200, 60)
ATTEMPT_WORTH = (3_000, 400, 100, 40)
MUTANT_WORTH = (1_000, 100, 20)
BRANCH_WORTH = (60, 12, 3)
FEATURE_WORTH = (40, 10, 3, 1)
# An example from the task's text is worth this much for that alone.
EXAMPLE_WORTH = MUTANT_WORTH[0]
# A case of this many characters must be worth twice what a very short one is.
DOUBLING_CHARACTERS = 200
# The share of its worth that an input keeps if the search proposed it, and if it is risky.
PROPOSED_SHARE = 0.7
RISKY_SHARE = 0.1
# In filling the room that is left, a path gets this many pooled inputs for each other one.
POOLED_PREFERENCE = 3
# A feature is unsafe if correct programs differ on this share of the inputs that have it.
UNSAFE_SHARE = 0.1

_sets_of = attrgetter("wrong_programs", "attempts", "mutants", "branches", "features", "result_features")
_open_of = attrgetter("open")


class CandidateInput(Struct, eq=False, gc=False):
    """An input that could become a case, with the lead program's result and all that it covers."""

    input: Input
    # The encoded result, or the name of the exception if it `raises`.
    expected: bytes
    raises: bool = False
    # Other results that a person has called right too.
    others: tuple[bytes, ...] = ()
    # The most steps that a correct program took on it.
    steps: int = 0
    # Whether every correct program that was asked gives that result.
    is_agreed: bool = True
    # It is not agreed only because a correct program ran out of steps.
    is_too_slow: bool = False
    # How many attempts give that result, and how many do not.
    backers: int = 0
    dissenters: int = 0
    # What it covers. Each is a set of bits.
    features: int = 0
    result_features: int = 0
    branches: int = 0
    # Of those, the lead's; and the ways that its conditions turned out, however often.
    lead_branches: int = 0
    lead_outcomes: int = 0
    wrong_programs: int = 0
    attempts: int = 0
    mutants: int = 0

    @property
    def as_case(self) -> NewCase:
        return NewCase(self.input.text, self.expected, self.raises, self.others)

    @property
    def as_reply(self) -> CoverageResult:
        return CoverageResult(RAISED if self.raises else RETURNED, self.steps, value=self.expected)


class RiskyFeatures(NamedTuple):
    """The features of inputs that a correct program might fail. Such an input needs a reason to be chosen."""

    # Far beyond the vetted inputs. It must expose a wrong program or a mutant that nothing else does.
    remote: int = 0
    # Where correct programs tend to differ. It must expose a wrong program that nothing else does.
    unsafe: int = 0

    @property
    def all(self) -> int:
        return self.remote | self.unsafe


def choose_cases(candidates: list[CandidateInput], max_cases: int, risky: RiskyFeatures) -> list[CandidateInput]:
    """Up to `max_cases` of the candidates, with the most telling first."""
    shortlist = _shortlist(candidates, risky)
    cover = _Cover()
    # Worth only falls as more is covered, so only the one on top needs weighing again.
    heap = [(-_worth(each, cover, risky), index) for index, each in enumerate(candidates) if each in shortlist]
    heapq.heapify(heap)
    chosen: list[CandidateInput] = []
    while heap and len(chosen) < max_cases:
        _, index = heapq.heappop(heap)
        candidate = candidates[index]
        worth = _worth(candidate, cover, risky)
        if not worth:
            continue
        if heap and (-worth, index) > heap[0]:
            heapq.heappush(heap, (-worth, index))
            continue
        chosen.append(candidate)
        cover.add(candidate)
    taken = set(chosen)
    rest = [each for each in candidates if each not in taken and not each.features & risky.all]
    return chosen + _spread_over_paths(rest, chosen)[: max_cases - len(chosen)]


class _CoverCounts:
    """How often each thing of one set has been covered, and so what it is worth to cover it again."""

    def __init__(self, worths: tuple[int, ...]) -> None:
        self._worths = worths
        # Layer n holds the things that are covered exactly n times. As a set of bits, -1 is everything.
        self._layers = [-1] + [0] * (len(worths) - 1)
        # The things that are still worth covering.
        self.open = -1

    def gain(self, things: int) -> int:
        total = 0
        if things & self.open:
            for times, layer in enumerate(self._layers):
                total += self._worths[times] * (things & layer).bit_count()
        return total

    def first_time_gain(self, things: int) -> int:
        """The gain from only those things that are not covered at all."""
        return self._worths[0] * (things & self._layers[0]).bit_count()

    def add(self, things: int) -> None:
        """Move each of the things up one layer."""
        self.open &= ~(things & self._layers[-1])
        rising = 0
        for times, layer in enumerate(self._layers):
            self._layers[times] = (layer & ~things) | rising
            rising = layer & things


class _Cover:
    """All that some candidates cover between them."""

    def __init__(self) -> None:
        self.wrong_programs = _CoverCounts(WRONG_PROGRAM_WORTH)
        self.mutants = _CoverCounts(MUTANT_WORTH)
        self.attempts = _CoverCounts(ATTEMPT_WORTH)
        others = map(_CoverCounts, (BRANCH_WORTH, FEATURE_WORTH, FEATURE_WORTH))
        # In the order of `_sets_of`.
        self._counts = (self.wrong_programs, self.attempts, self.mutants, *others)

    def gain(self, candidate: CandidateInput) -> int:
        return sum(map(_CoverCounts.gain, self._counts, _sets_of(candidate)))

    def would_grow(self, candidate: CandidateInput) -> bool:
        return any(map(and_, map(_open_of, self._counts), _sets_of(candidate)))

    def add(self, candidate: CandidateInput) -> None:
        for counts, things in zip(self._counts, _sets_of(candidate), strict=True):
            counts.add(things)


def _worth(candidate: CandidateInput, cover: _Cover, risky: RiskyFeatures) -> float:
    """What it is worth to add the candidate to those that are chosen."""
    origin = candidate.input.origin
    gain: float
    if origin in (Origin.EXAMPLE, Origin.DECIDED):
        gain = cover.gain(candidate) + EXAMPLE_WORTH
    elif candidate.features & risky.all:
        gain = cover.wrong_programs.first_time_gain(candidate.wrong_programs)
        if not candidate.features & risky.unsafe:
            gain += cover.attempts.first_time_gain(candidate.attempts)
            gain += cover.mutants.first_time_gain(candidate.mutants)
        gain *= RISKY_SHARE
    else:
        gain = cover.gain(candidate)
    if origin not in (Origin.EXAMPLE, Origin.DECIDED, Origin.POOLED):
        gain *= PROPOSED_SHARE
    characters = len(candidate.input.text) + len(candidate.expected)
    return gain / (1 + characters / DOUBLING_CHARACTERS)


def _shortlist(candidates: list[CandidateInput], risky: RiskyFeatures) -> set[CandidateInput]:
    """The candidates worth weighing: the inputs that somebody wrote, and the shortest few that cover each thing."""
    shortlist = {each for each in candidates if each.input.origin is not Origin.PROPOSED}
    cover = _Cover()
    risky_bits = risky.all
    for candidate in sorted(candidates, key=lambda each: (bool(each.features & risky_bits), len(each.input.text))):
        if cover.would_grow(candidate):
            shortlist.add(candidate)
            cover.add(candidate)
    return shortlist


def _spread_over_paths(rest: list[CandidateInput], chosen: list[CandidateInput]) -> list[CandidateInput]:
    """Order `rest` so that each path through the programs gets one input, then a second; pooled inputs come sooner.

    They show nothing new of the programs at hand, but the next program will go wrong in ways of its own.
    """
    uses = Counter((each.branches, each.result_features) for each in chosen)
    rank = {}
    for candidate in rest:
        path = (candidate.branches, candidate.result_features)
        uses[path] += 1
        rank[candidate] = uses[path]
        if candidate.input.origin is not Origin.POOLED:
            rank[candidate] *= POOLED_PREFERENCE
    return sorted(rest, key=rank.__getitem__)


def unsafe_features(candidates: list[CandidateInput], exempt: int) -> int:
    """The features that best explain where correct programs differ, other than the `exempt` ones.

    Where they agree on such an input it may be by chance, and the next correct program may not. The feature with the
    greatest share of disputed inputs is taken, its inputs are put away, and the rest are looked at again.
    """
    unsafe = 0
    while True:
        disputed = [each for each in candidates if not each.is_agreed]
        counts = Counter(bit for each in disputed for bit in each_bit(each.features & ~exempt))
        shares = {}
        for bit, count in counts.items():
            total = sum(1 for each in candidates if each.features & bit)
            shares[bit] = count / (total + 2)  # so that a feature of very few inputs does not come first
        worst = max(shares, key=shares.__getitem__, default=0)
        if not worst or shares[worst] < UNSAFE_SHARE:
            return unsafe
        unsafe |= worst
        candidates = [each for each in candidates if not each.features & worst]
