"""Put small inputs in the order in which they would add most to a suite.

An input is worth more for each wrong program that it exposes, for each rare branch that it takes, and for an answer, a
size, a style or a role that the suite has few of. Each of those is worth less every time that the suite gains it.
"""

import heapq
import re
from collections import Counter
from collections.abc import Hashable, Iterator

from keyvet._generation.inputs import Origin
from keyvet._hardening.stdin.cases import Case, Role, start_of

EXPOSING = 50.0
# The worth of the first input in each role, and how many more halve that.
ROLES = {Role.EDGE: (12.0, 2), Role.AT_A_CHANGE: (14.0, 5), Role.NEAR_A_CHANGE: (10.0, 8), Role.PLAIN: (9.0, 10)}
SUPPLIED = 6.0
KIND_OF_ANSWER = 6.0
ANSWER = 1.5
SIZE = 3.0
STYLES = 4.0
# The most that an input gets for its branches, so that long inputs do not win by those alone.
MAX_FOR_BRANCHES = 4.0
MAX_DESCRIBED_TOKENS = 2
# An answer is usual if this share of the inputs have it, and at least this many do.
USUAL_SHARE = 0.05
USUAL_COUNT = 3


def is_usual(output: bytes, outputs: Counter[bytes]) -> bool:
    return outputs[output] >= max(USUAL_COUNT, USUAL_SHARE * outputs.total())


def kind_of_answer(output: bytes) -> Hashable:
    """What an output is like, such as "a word and then a negative number"."""
    tokens = start_of(output)[:200].split()
    described = []
    for token in tokens[:MAX_DESCRIBED_TOKENS]:
        number = re.fullmatch(r"(-?)(\d+)(\.\d*)?", token)
        if number is None:
            described.append(token if token.isalpha() and len(tokens) < 4 else "word")
        elif float(token) in (-1, 0, 1):
            described.append(str(float(token)))
        else:
            described.append(f"{number[1]}{len(number[2]).bit_length()}")
    return *described, min(len(tokens), 3)


class Selection:
    """Gives the candidates, with the best first. Call `take` for each that is tried, before asking for more."""

    def __init__(self, candidates: list[Case], own: list[Case]) -> None:
        self._taken: Counter[Hashable] = Counter()
        self._traits = {case: _traits_of(case) for case in candidates}
        outputs = Counter(case.output for case in candidates)
        # A plain input with a usual answer, such as "impossible", seldom needs the whole of a program.
        self._roles = {
            case: case.role
            for case in candidates
            if case.role and not (case.role is Role.PLAIN and is_usual(case.output, outputs))
        }
        self._rarity = Counter(branch for case in candidates for branch in case.branches)
        self._waiting = [(-self._worth(case), at, case) for at, case in enumerate(candidates)]
        heapq.heapify(self._waiting)
        for case in own:
            self._taken.update(case.branches)

    def __iter__(self) -> Iterator[Case]:
        # An input's worth only falls, so one that is still the best after it is worked out again is the best of all.
        while self._waiting:
            _, at, case = heapq.heappop(self._waiting)
            worth = -self._worth(case)
            if self._waiting and worth > self._waiting[0][0]:
                heapq.heappush(self._waiting, (worth, at, case))
            else:
                yield case

    def take(self, case: Case) -> None:
        self._taken.update([*self._traits[case], *case.branches, self._roles.get(case)])

    def _worth(self, case: Case) -> float:
        taken = self._taken
        # Sorted, since a sum of floats depends on its order, and that of a set may vary.
        for_branches = sum(sorted(1 / (self._rarity[each] ** 0.5 * (1 + taken[each]) ** 2) for each in case.branches))
        for_traits = sum(weight / (1 + taken[trait]) for trait, weight in self._traits[case].items())
        if case in self._roles:
            first, halving = ROLES[self._roles[case]]
            for_traits += first / (1 + taken[self._roles[case]] / halving)
        return min(for_branches, MAX_FOR_BRANCHES) + for_traits


def _traits_of(case: Case) -> dict[Hashable, float]:
    traits: dict[Hashable, float] = {("exposes", each): EXPOSING for each in sorted(map(str, case.exposes))}
    traits["kind", kind_of_answer(case.output)] = KIND_OF_ANSWER
    traits["answer", case.output] = ANSWER
    traits["size", case.size.bit_length()] = SIZE
    if case.origin is Origin.SUPPLIED:
        traits["supplied"] = SUPPLIED
    choices = case.recipe.choices if case.recipe else {"way": "varied"}
    for choice in choices.items():
        traits[choice] = STYLES / len(choices)
    return traits
