"""Search for a call that shows a mutant by replaying the tests that reach it, and comparing what they do not check.

1. A few of the tests run on the code and on the mutant, with their assertions taken out. After each step the guest
   observes the step's value, and the objects, files and output that it may have changed.
2. A mutant that is still hidden gets some more rounds, of further tests and of variations. A variation that takes a new
   course through the mutated function is varied again in the next round, so that changes add up.
3. Observing can itself change what happens. So the best differences are written as plain steps that end in the one
   expression, and run alone, under another hash seed and on another date. The first that repeats exactly is kept.

The time for all the rounds grows with the square root of the number of mutants. A round's part of it is shared
evenly, and if it is too little for all, those that have had the least come first. The guest measures the time, and its
answers are cached, so that an unchanged second run makes the same requests.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from keyvet._core.tasks import Row
from keyvet._project.guest.job import COLLECTION, REPLAY_TESTS, function_of
from keyvet._project.guest.new_cases.steps import GuestScenario
from keyvet._project.guest.new_cases.watching import WatchedFunction
from keyvet._project.mutation.mutants import HUNK, Mutant
from keyvet._project.mutation.planning import MutantPlan
from keyvet._project.mutation.runner import MutationRunner
from keyvet._project.new_cases.calls import ReplayedCall, ReplayRun, Trial
from keyvet._project.new_cases.candidates import interleave
from keyvet._project.new_cases.mutant_search import MutantSearch, public_name
from keyvet._project.new_cases.scenarios import Scenario, read_scenario
from keyvet._project.new_cases.usage import SuiteUsage
from keyvet._project.parsed import ParsedFiles

# Seconds of the processor's time for each input of the budget, if there is one mutant.
SECONDS_PER_INPUT = 0.003
# The part of the time that is left which each round may take.
ROUNDS = (0.4, 0.45, 0.6, 1.0)
MAX_FILES_TO_BORROW_FROM = 80
# What observing adds to one run of a test.
TRACING_SLOWDOWN = 2
OVERHEAD_SECONDS = 0.005
# Over a year, and at another time of day.
SECONDS_AHEAD = 400 * 86_400 + 12_345


class ReplaySearch:
    """One search. Tests in the `preferred` files are replayed first. Afterwards, `tried` counts the scenarios.

    If it is `for_cases`, it goes on for a mutant until it has a call that makes a good case.
    """

    def __init__(
        self, files: ParsedFiles, mutation: MutationRunner, preferred: Collection[Path], budget: int, for_cases: bool
    ) -> None:
        self.tried = 0
        self._files = files
        self._mutation = mutation
        self._coverage = mutation.planner.coverage
        self._preferred = set(map(str, preferred))
        self._budget = budget
        self._for_cases = for_cases
        self._unreached: set[Mutant] = set()
        self._plan = cache(self._plan_for)
        self._scenario = cache(self._read)
        self._seconds_of = cache(self._estimate)

    def run(self, mutants: Sequence[Mutant]) -> dict[Mutant, ReplayedCall | None]:
        """The call, or None, for each mutant that there was a test and the time to replay."""
        reached = [mutant for mutant in mutants if self._plan(mutant).tests]
        searches = [MutantSearch(mutant, self._tests_for(mutant), self._preferred) for mutant in reached]
        tests = self._mutation.planner.tests
        files = Counter(tests[index].file for mutant in reached for index in self._plan(mutant).tests)
        usage = SuiteUsage(self._files[Path(file)] for file, _ in files.most_common(MAX_FILES_TO_BORROW_FROM))
        total = SECONDS_PER_INPUT * self._budget * math.sqrt(len(reached))
        for number, part in enumerate(ROUNDS):
            left = total - sum(search.seconds for search in searches)
            hidden = [search for search in searches if not search.finder.has_a_call(self._for_cases)]
            if left <= 0:
                break
            for search in hidden if number else ():
                search.refill(usage, self._files)
            least = {search: self._least_seconds(search) for search in hidden if search.waiting}
            allowed = shares_of(part * left, [(search.seconds, seconds) for search, seconds in least.items()])
            self._compare({search: seconds for search, seconds in zip(least, allowed, strict=True) if seconds}, usage)
        return self._confirm([search for search in searches if search.is_reached])

    def _plan_for(self, mutant: Mutant) -> MutantPlan:
        """A mutant on a line that no test runs gets the tests of its function, since a variation may run the line."""
        plan = self._mutation.planner.plan(mutant)
        if plan.tests or mutant.function is None:
            return plan
        self._unreached.add(mutant)
        return self._mutation.planner.plan(replace(mutant, lines=list(mutant.function.lines)))._replace(mutant=mutant)

    def _read(self, index: int) -> Scenario | None:
        tests = self._coverage.tests
        definition = tests[index].definition if index < len(tests) else None
        return read_scenario(tests[index], self._files[Path(definition[0])]) if definition else None

    def _tests_for(self, mutant: Mutant) -> Iterator[Scenario]:
        """The planner's likeliest tests, with no function twice until each has had a turn."""
        tests = self._mutation.planner.tests
        by_function: defaultdict[str, list[int]] = defaultdict(list)
        for index in sorted(self._plan(mutant).tests, key=lambda each: tests[each].file not in self._preferred):
            by_function[function_of(tests[index].id)].append(index)
        return filter(None, map(self._scenario, interleave(by_function.values())))

    def _estimate(self, test: str) -> float:
        """About the time of one run, without the shared fixtures that one fork sets up for many."""
        report = self._coverage.report
        shared = report.imports.shared_fixtures.values()
        # One fixture's time may include another's.
        set_up = max((each.cpu_seconds for each in shared if each.first_test == test), default=0.0)
        return TRACING_SLOWDOWN * max(0.0, report.tests[test].cpu_seconds - set_up) + OVERHEAD_SECONDS

    def _start_seconds(self, mutant: Mutant) -> float:
        """About the time of what each of a mutant's forks must do again before its first test."""
        plan, report = self._plan(mutant), self._coverage.report
        seconds = 0.0 if plan.is_live else min(1.0, report.tests[COLLECTION].cpu_seconds) / 2
        if plan.needs_fixtures or not plan.is_live:
            seconds += sum(each.cpu_seconds for each in report.imports.shared_fixtures.values() if each.lasts)
        return seconds

    def _least_seconds(self, search: MutantSearch) -> float:
        """About the time to run a search's next scenario on the code and on the mutant."""
        return 2 * (self._start_seconds(search.mutant) + self._seconds_of(search.waiting[0].test))

    def _affordable(self, search: MutantSearch, seconds: float) -> int:
        """How many of the waiting scenarios the guest may get to, at one run each."""
        seconds -= 2 * self._start_seconds(search.mutant)
        for count, scenario in enumerate(search.waiting):
            seconds -= self._seconds_of(scenario.test)
            if seconds < 0:
                return max(1, count)
        return len(search.waiting)

    def _compare(self, allowed: Mapping[MutantSearch, float], usage: SuiteUsage) -> None:
        wanted = {search: search.waiting[: self._affordable(search, seconds)] for search, seconds in allowed.items()}
        details = {search: {"seconds": seconds} for search, seconds in allowed.items()}
        scenarios, events = self._replay(wanted, details, is_exact=False, seconds_ahead=0, readers=usage.readers)
        for search, event in zip(wanted, events, strict=True):
            search.seconds += event.get("seconds", allowed[search])
            search.mark_tried(event.get("tried", len(wanted[search])))
            self.tried += event.get("tried", 0)
            for run in msgspec.convert(event.get("runs", []), list[ReplayRun]):
                scenario = scenarios[run.scenario]
                search.add(Trial(scenario, run), self._coverage.report.tests[scenario.test].is_unittest)

    def _confirm(self, searches: Sequence[MutantSearch]) -> dict[Mutant, ReplayedCall | None]:
        claims = {search: calls for search in searches if (calls := search.finder.claims())}
        wanted = {search: [call.scenario for call in calls] for search, calls in claims.items()}
        details = {search: {"claims": [call.claim for call in calls]} for search, calls in claims.items()}
        _, events = self._replay(wanted, details, is_exact=True, seconds_ahead=SECONDS_AHEAD)
        found: dict[Mutant, ReplayedCall | None] = {search.mutant: None for search in searches}
        for (search, calls), event in zip(claims.items(), events, strict=True):
            if "confirmed" in event:
                found[search.mutant] = calls[event["confirmed"]]
        return found

    def _replay(
        self,
        wanted: Mapping[MutantSearch, list[Scenario]],
        details: Mapping[MutantSearch, Mapping[str, object]],
        is_exact: bool,
        **common: object,
    ) -> tuple[list[Scenario], list[Row]]:
        """Run each search's scenarios. It gives them all in the order of their numbers, and each search's event."""
        scenarios = list(dict.fromkeys(scenario for each in wanted.values() for scenario in each))
        numbers = {scenario: number for number, scenario in enumerate(scenarios)}
        tests = [self._mutation.planner.tests[self._coverage.indexes[each.test]] for each in scenarios]
        for_guest = [
            GuestScenario(test, each.instrumented(is_exact), each.called, bool(each.variation))
            for test, each in zip(tests, scenarios, strict=True)
        ]
        request = self._mutation.request._replace(
            task=REPLAY_TESTS,
            files={Path(test.file) for test in tests},
            seed=int(is_exact),
            details={"scenarios": for_guest, "is_exact": is_exact, **common},
        )
        plans = []
        for search, each in wanted.items():
            own: dict[str, object] = {
                "scenarios": [numbers[scenario] for scenario in each],
                "names": search.clues.variables,
            }
            own |= {"needs": lines_to_reach(search.mutant) if search.mutant in self._unreached else []}
            plans.append((self._plan(search.mutant), {**own, **self._what_to_watch(search.mutant), **details[search]}))
        return scenarios, self._mutation.run(request, plans)

    def _what_to_watch(self, mutant: Mutant) -> dict[str, object]:
        """Nothing is watched for what runs at import, since any step may see its work."""
        coverage, function, lines = self._coverage, mutant.function, lines_to_reach(mutant)
        if function and mutant in self._unreached:
            lines = list(range(function.node.body[0].lineno, function.lines.stop))
        around = mutant.file.function_round(mutant.shown.start, mutant.shown.end)
        if function is None and around and mutant.line >= around.node.lineno:  # a default, which only a call sees
            function, lines = around, list(range(around.node.body[0].lineno, around.lines.stop))
        if function is None or coverage.ran_at_import(coverage.slots_of(mutant.file.path, lines)):
            return {"watch": None, "lines": []}
        name = public_name(mutant)
        watch = WatchedFunction(str(mutant.file.path), function.lines.start, function.lines.stop - 1, name)
        return {"watch": watch, "lines": lines}


def shares_of(seconds: float, needs: Sequence[tuple[float, float]]) -> list[float]:
    """Share some time among searches, each given as the time that it has had and the least that is of use to it.

    Those that would then have had the least get their least first, while it lasts, and the rest is split evenly among
    them. The first always gets its least, so that a small budget still tries something.
    """
    shares = [0.0] * len(needs)
    served: list[int] = []
    for index in sorted(range(len(needs)), key=lambda each: sum(needs[each])):
        least = needs[index][1]
        if least <= seconds or not served:
            served.append(index)
            shares[index] = least
            seconds -= least
    for index in served:
        shares[index] += max(0.0, seconds) / len(served)
    return shares


def lines_to_reach(mutant: Mutant) -> list[int]:
    """The lines of which a call must run one to show a mutant. A hunk's old lines may run where the new ones do not."""
    if mutant.function and mutant.shown.reason == HUNK:
        return list(mutant.function.lines)
    return mutant.lines
