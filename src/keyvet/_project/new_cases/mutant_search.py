"""Keep what the replays of one mutant have shown, and choose the tests and variations that it meets next."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

from keyvet._project.mutation.mutants import Mutant
from keyvet._project.new_cases.calls import CallFinder, Trial
from keyvet._project.new_cases.candidates import interleave
from keyvet._project.new_cases.clues import Clues, topics_in
from keyvet._project.new_cases.scenarios import Scenario
from keyvet._project.new_cases.usage import SuiteUsage
from keyvet._project.new_cases.variations import Variation, Variations
from keyvet._project.parsed import ParsedFiles

FIRST_TESTS = 5
MAX_TESTS_TO_READ = 300
MAX_SCENARIOS_IN_A_ROUND = 64
# Of so many scenarios in a later round, one is a further test.
SCENARIOS_PER_TEST = 5
MAX_PARENTS_IN_A_ROUND = 4
# Added to the rank of a variation: for each earlier one of its kind, for each of its parent, and if that is varied too.
RANK_OF_A_REPEAT = 0.6
RANK_OF_A_SIBLING = 0.05
RANK_OF_A_SECOND_CHANGE = 0.5


class MutantSearch:
    """The search for one mutant. `waiting` are the scenarios to try next, and `seconds` is the time that it has had."""

    def __init__(self, mutant: Mutant, tests: Iterator[Scenario], preferred: Collection[str]) -> None:
        self.mutant = mutant
        self.clues = Clues(mutant)
        self.finder = CallFinder(public_name(mutant), preferred)
        self.seconds = 0.0
        self.is_reached = False
        self._tests = _in_order(tests, self.clues, public_name(mutant).rpartition(".")[2])
        self.waiting = list(islice(self._tests, FIRST_TESTS))
        self._parents: list[tuple[bool, bool, Trial]] = []
        self._courses: set[tuple[object, ...]] = set()
        self._variations: list[Variation] = []
        self._kinds: Counter[object] = Counter()
        self._made: set[object] = set()

    def add(self, trial: Trial, is_unittest: bool) -> None:
        scenario, run = trial = trial.with_parameters()
        self.is_reached = True
        self.finder.add(trial, is_unittest)
        course = run.is_infected, *run.lines
        is_new = course not in self._courses
        self._courses.add(course)
        if not scenario.variation or (is_new and run.is_sound):
            self._parents.append((not run.is_infected, not is_new, trial))

    def refill(self, usage: SuiteUsage, files: ParsedFiles) -> None:
        """Make the likeliest variations that are left, and some further tests, the scenarios that are `waiting`."""
        self._parents.sort(key=lambda each: each[:2])
        parents, self._parents = self._parents[:MAX_PARENTS_IN_A_ROUND], self._parents[MAX_PARENTS_IN_A_ROUND:]
        for *_, trial in parents:
            extra = RANK_OF_A_SECOND_CHANGE * bool(trial.scenario.variation) - trial.run.is_infected
            for each in sorted(Variations(trial, self.clues, usage, files).all(), key=lambda each: each.rank):
                repeats = RANK_OF_A_REPEAT * self._kinds[each.kind] + RANK_OF_A_SIBLING * self._kinds[each.parent]
                self._variations.append(each._replace(rank=each.rank + extra + repeats))
                self._kinds.update([each.kind, each.parent])
        self._variations.sort(key=lambda each: each.rank)
        tests = [scenario for scenario in self.waiting if not scenario.variation]
        tests += islice(self._tests, max(0, MAX_SCENARIOS_IN_A_ROUND // SCENARIOS_PER_TEST - len(tests)))
        fresh: dict[object, Scenario] = {}
        for scenario in filter(None, (each.scenario() for each in self._variations)):
            if (scenario.test, scenario.steps) not in self._made:
                fresh.setdefault((scenario.test, scenario.steps), scenario)
            if len(fresh) + len(tests) >= MAX_SCENARIOS_IN_A_ROUND:
                break
        self.waiting = list(fresh.values())
        for place, test in enumerate(tests, 1):
            self.waiting.insert(place * SCENARIOS_PER_TEST - 1, test)

    def mark_tried(self, count: int) -> None:
        self._made.update((each.test, each.steps) for each in self.waiting[:count])
        del self.waiting[:count]


def _in_order(tests: Iterator[Scenario], clues: Clues, function: str) -> Iterator[Scenario]:
    """Some tests in the order to replay them.

    Three orders take turns: the tests that share rare words with the code about the mutant, those that call its
    `function` themselves, and the order that was given.
    """
    first = list(islice(tests, MAX_TESTS_TO_READ))
    direct = [each for each in first if function and function in each.called]
    return chain(dict.fromkeys(interleave([_most_alike(first, clues), direct, first])), tests)


def _most_alike(scenarios: Sequence[Scenario], clues: Clues) -> list[Scenario]:
    """The scenarios that share words with the code about a mutant. A word counts for less the more of them have it."""
    shared = {each: topics & clues.topics for each in scenarios if (topics := _topics_of(each)) & clues.topics}
    counts = Counter(word for words in shared.values() for word in words)
    return sorted(shared, key=lambda each: -math.fsum(1 / counts[word] for word in shared[each]))


def _topics_of(scenario: Scenario) -> frozenset[str]:
    return topics_in(scenario.test).union(*(topics_in(step.text) for step in scenario.steps))


def public_name(mutant: Mutant) -> str:
    """The dotted name of the mutated function, or its class if it makes one. It is empty unless it is public."""
    function = mutant.file.function_round(mutant.shown.start, mutant.shown.end)
    if function is None:
        return ""
    name = function.name.removesuffix(".__init__")
    return "" if any(part.startswith("_") for part in name.split(".")) else name
