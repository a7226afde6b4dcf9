"""Choose the few inputs that say most, the most telling first; and find the kinds of input that are unsafe to use."""

import heapq
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from keyvet._core.writing import NewCase
from keyvet._generation.features import each_bit
from keyvet._generation.inputs import Input, Origin

# What it is worth to cover one thing for the first time, the second, and so on. A second way of exposing a known
# bug is worth having: an unseen program with a like bug will not have quite the same one.
WRONG_PROGRAM = (10_000, 600, 200, 60)
MUTANT = (1_000, 100, 20)
MARK = (60, 12, 3)
FEATURE = (40, 10, 3, 1)
WORTHS = (WRONG_PROGRAM, MUTANT, MARK, FEATURE, FEATURE)
# A case of this many characters must be worth twice what a very short one is.
DOUBLING_CHARACTERS = 200
# What is left of the worth of an input that nobody wrote, and of one that is of a doubtful kind.
PROPOSED_SHARE, DOUBTFUL_SHARE = 0.7, 0.1
# A kind of input is unsafe if correct programs differ on this share of it.
UNSAFE_SHARE = 0.1


@dataclass(eq=False, slots=True)
class Candidate:
    """An input with the lead program's result, and sets of what it shows."""

    input: Input
    expected: bytes
    raises: bool = False
    # The most that a correct program used.
    fuel: int = 0
    is_agreed: bool = True
    # It is not agreed only because a correct program ran out of fuel.
    is_too_slow: bool = False
    features: int = 0
    results: int = 0
    marks: int = 0
    wrong_programs: int = 0
    mutants: int = 0

    @property
    def as_case(self) -> NewCase:
        return NewCase(self.input.text, self.expected, self.raises)


class Doubts(NamedTuple):
    """The features of inputs that a correct program might fail. Such an input needs a reason to be chosen."""

    # Far beyond the vetted inputs. It must expose a wrong program or a mutant that nothing else does.
    remote: int = 0
    # Where correct programs tend to differ. It must expose a wrong program that nothing else does.
    unsafe: int = 0

    @property
    def all(self) -> int:
        return self.remote | self.unsafe


def choose(candidates: list[Candidate], most: int, doubts: Doubts) -> list[Candidate]:
    doubtful = doubts.all
    covers, contenders = [_Cover(worths) for worths in WORTHS], _contenders(candidates, doubtful)

    def worth(each: Candidate) -> float:
        origin = each.input.origin
        if each.features & doubtful and origin is not Origin.EXAMPLE:
            mutants = 0 if each.features & doubts.unsafe else each.mutants
            gain = DOUBTFUL_SHARE * (covers[0].gain(each.wrong_programs, depth=1) + covers[1].gain(mutants, depth=1))
        else:
            gain = sum(map(_Cover.gain, covers, _sets(each))) + MUTANT[0] * (origin is Origin.EXAMPLE)
        share = 1 if origin in (Origin.EXAMPLE, Origin.POOLED) else PROPOSED_SHARE
        return gain * share / (1 + (len(each.input.text) + len(each.expected)) / DOUBLING_CHARACTERS)

    # Worth only falls as more is covered, so only the one on top needs weighing again.
    heap = [(-worth(each), at) for at, each in enumerate(candidates) if each in contenders]
    heapq.heapify(heap)
    chosen: list[Candidate] = []
    while heap and len(chosen) < most:
        at = heapq.heappop(heap)[1]
        if not (now := worth(candidates[at])):
            continue
        if heap and (-now, at) > heap[0]:
            heapq.heappush(heap, (-now, at))
            continue
        chosen.append(candidates[at])
        for cover, things in zip(covers, _sets(candidates[at]), strict=True):
            cover.add(things)
    taken = set(chosen)
    rest = [each for each in candidates if each not in taken and not each.features & doubtful]
    return chosen + _varied(rest, chosen)[: most - len(chosen)]


def _contenders(candidates: list[Candidate], doubtful: int) -> set[Candidate]:
    """Those that somebody wrote, and the shortest few that show each thing. Weighing the rest would be wasted."""
    covers = [_Cover(worths) for worths in WORTHS]
    found = {each for each in candidates if each.input.origin is not Origin.PROPOSED}
    for each in sorted(candidates, key=lambda each: (bool(each.features & doubtful), len(each.input.text))):
        if any(map(_Cover.wants, covers, _sets(each))):
            found.add(each)
            for cover, things in zip(covers, _sets(each), strict=True):
                cover.add(things)
    return found


def _varied(rest: list[Candidate], chosen: list[Candidate]) -> list[Candidate]:
    """One input for each way through the programs, then a second; those that somebody wrote before the others.

    They show nothing new of the programs at hand, but the next program will go wrong in ways of its own.
    """
    uses = Counter((each.marks, each.results) for each in chosen)
    ranked = []
    for each in rest:
        uses[each.marks, each.results] += 1
        ranked.append((uses[each.marks, each.results] * (1 if each.input.origin is Origin.POOLED else 3), each))
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]


def _sets(each: Candidate) -> tuple[int, ...]:
    return each.wrong_programs, each.mutants, each.marks, each.features, each.results


class _Cover:
    def __init__(self, worths: tuple[int, ...]) -> None:
        self._worths = worths
        # The things that are covered exactly so many times.
        self._layers = [-1, *[0] * (len(worths) - 1)]
        self._open = -1

    def gain(self, things: int, depth: int | None = None) -> int:
        layers = zip(self._worths[:depth], self._layers, strict=False)
        return sum(worth * (things & layer).bit_count() for worth, layer in layers) if things & self._open else 0

    def wants(self, things: int) -> bool:
        return bool(things & self._open)

    def add(self, things: int) -> None:
        self._open &= ~(things & self._layers[-1])
        risen = [0, *(layer & things for layer in self._layers)]
        self._layers = [layer & ~things | below for layer, below in zip(self._layers, risen, strict=False)]


def unsafe_features(candidates: list[Candidate], certain: int) -> int:
    """The features that best explain where correct programs differ, other than the `certain` ones.

    Where they agree on such an input it may be by chance, and the next correct program may not.
    """
    unsafe, left = 0, candidates
    while disputed := [each for each in left if not each.is_agreed]:
        counts = Counter(bit for each in disputed for bit in each_bit(each.features & ~certain))
        shares = {bit: count / (2 + sum(1 for each in left if each.features & bit)) for bit, count in counts.items()}
        worst = max(shares, key=shares.__getitem__, default=0)
        if not worst or shares[worst] < UNSAFE_SHARE:
            break
        unsafe |= worst
        left = [each for each in left if not each.features & worst]
    return unsafe
