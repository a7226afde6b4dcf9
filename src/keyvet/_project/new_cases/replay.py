"""Search for a call that shows a mutant by replaying the tests that reach it, and comparing what they do not check.

1. A few of the tests run on the code and on the mutant, with their assertions taken out. After each step the guest
   observes the step's value, and the objects, files and output that it may have changed.
2. Where that shows nothing, the same is done with one argument of a test varied.
3. Observing can itself change what happens. So the best differences are written as plain steps that end in the one
   expression, and run again under another hash seed and on another date. Only one that repeats exactly is kept, in the
   shortest form that does.

The time for each part grows with the square root of the number of mutants. It is reckoned from how long the tests took,
and never from the clock, so that an unchanged second run makes the same requests.
"""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from keyvet._languages.python.syntax import names_in
from keyvet._project.guest.job import COLLECTION, REPLAY_TESTS, function_of
from keyvet._project.guest.mutation.suite_check import PassingTest
from keyvet._project.guest.new_cases.replay import ENDING, INSIDE, RAISES, RETURNS, VALUE
from keyvet._project.guest.tracing import WatchedFunction
from keyvet._project.mutation.mutants import HUNK, Mutant
from keyvet._project.mutation.runner import MutationRunner
from keyvet._project.new_cases.candidates import interleave
from keyvet._project.new_cases.names import unused_name
from keyvet._project.new_cases.scenarios import Scenario, Step, StepKind, read_scenario, shorter_forms, source_of
from keyvet._project.new_cases.variations import KnownOptions, Variations
from keyvet._project.parsed import ParsedFiles
from keyvet._project.plan import parse_expression
from keyvet._project.summary import DistinguishingCall

MAX_TESTS = 6
MAX_TESTS_TO_VARY = 4
MAX_VARIATIONS = 96
MAX_DIFFERENCES_TO_CONFIRM = 2
# Seconds of the tests' own time for each input of the budget, if there is one mutant.
REPLAY_SECONDS_PER_INPUT = 0.003
VARIATION_SECONDS_PER_INPUT = 0.0008
# What observing adds to one run of a test, and the time after which a mutant gets no further test.
TRACING_SLOWDOWN = 2
OVERHEAD_SECONDS = 0.01
MAX_SECONDS_PER_MUTANT = 0.3
# Over a year, and at another time of day.
SECONDS_AHEAD = 400 * 86_400 + 12_345
MAX_INLINE_CHARACTERS = 60
MAX_SHOWN_LINES = 14
_PRIVATE = re.compile(r"\._[^\W_]")


class Difference(msgspec.Struct, frozen=True):
    """An observation after a `step` that a mutant changes. See the guest's `Narrowed` for the other fields."""

    step: int
    expression: str
    code: str
    mutant: str
    whole: str
    fragments: tuple[str, ...]


class ReplayRun(msgspec.Struct, frozen=True):
    """What one scenario showed. `reaching` are the steps that run the mutant's statement.

    `parameters` has the literals of the test's parameters, `flags` the true or false arguments of each function that it
    calls, and `errors` the module of each class of exception that it meets.
    """

    scenario: int
    reaching: list[int]
    parameters: dict[str, str | None]
    flags: dict[str, dict[str, bool]]
    errors: dict[str, str]
    differences: list[Difference]


class ReplayedCall(NamedTuple):
    """A scenario whose last step shows a `difference`, unless that is inside the mutated function.

    As a case, it may also check the last steps of some `further` calls, whose other steps are the same.
    """

    scenario: Scenario
    difference: Difference
    errors: Mapping[str, str]
    is_unittest: bool
    further: tuple["ReplayedCall", ...] = ()

    @property
    def is_inside(self) -> bool:
        return self.difference.step == INSIDE

    def shown(self) -> DistinguishingCall:
        scenario, difference = self.scenario, self.difference
        code, mutant = _in_words(difference.code), _in_words(difference.mutant)
        if self.is_inside:
            return DistinguishingCall(difference.expression, code, mutant, scenario.test)
        steps = list(scenario.steps)
        if difference.whole:
            steps[-1] = steps[-1]._replace(text=difference.whole)
            ours, theirs = difference.fragments
            code = f"gives a text with {ours}" if ours else "gives a text without that"
            mutant = f"gives a text with {theirs}" if theirs else "gives a text without that"
            if not ours:
                code = f"gives a text without {theirs}"
        if len(steps) > 1 and steps[-2].text.startswith(f"{steps[-1].text} = ") and steps[-2].depth == steps[-1].depth:
            name = steps.pop().text
            steps[-1] = steps[-1]._replace(text=steps[-1].text.removeprefix(f"{name} = "))
        lines = "\n".join(source_of(steps)).split("\n")
        if scenario.variation:
            origin = f"# as in {scenario.test}, but {' '.join(scenario.variation.split())}"
            return DistinguishingCall("\n".join([origin, *lines]), code, mutant)
        if len(lines) > MAX_SHOWN_LINES:
            lines = ["...", *lines[-MAX_SHOWN_LINES:]]
        return DistinguishingCall("\n".join(lines), code, mutant, scenario.test)


_Runs = dict[Mutant, list[tuple[Scenario, ReplayRun]]]


class ReplaySearch:
    """One search. Tests in the `preferred` files are replayed first. Afterwards, `tried` counts the scenarios."""

    def __init__(self, files: ParsedFiles, mutation: MutationRunner, preferred: Collection[Path], budget: int) -> None:
        self.tried = 0
        self._files = files
        self._mutation = mutation
        self._coverage = mutation.planner.coverage
        self._preferred = set(map(str, preferred))
        self._budget = budget
        self._plan = cache(mutation.planner.plan)
        self._scenario = cache(self._read)
        self._words_of = cache(lambda file: set(re.findall(r"\w+", file.text)))

    def run(self, mutants: Sequence[Mutant]) -> dict[Mutant, ReplayedCall | None]:
        """The call, or None, for each mutant that there was a test and the time to replay."""
        scale = self._budget * math.sqrt(len(mutants))
        chosen = self._within(mutants, REPLAY_SECONDS_PER_INPUT * scale)
        runs = self._replay(chosen)
        runs = {mutant: each for mutant, each in runs.items() if each}
        hidden = {mutant: each for mutant, each in runs.items() if not any(self._candidates(each, is_inside=False))}
        varied = self._replay(self._variations(hidden, VARIATION_SECONDS_PER_INPUT * scale))
        return self._confirm({mutant: [*each, *varied.get(mutant, ())] for mutant, each in runs.items()})

    def _read(self, index: int) -> Scenario | None:
        tests = self._coverage.tests
        definition = tests[index].definition if index < len(tests) else None
        return read_scenario(tests[index], self._files[Path(definition[0])]) if definition else None

    def _within(self, mutants: Sequence[Mutant], seconds: float) -> dict[Mutant, list[Scenario]]:
        """The tests to replay for as many mutants as there is time for, the cheapest first."""
        scenarios = {mutant: self._tests_for(mutant) for mutant in mutants}
        costs = {mutant: self._seconds_for(mutant, each) for mutant, each in scenarios.items() if each}
        chosen: dict[Mutant, list[Scenario]] = {}
        for mutant in sorted(costs, key=costs.__getitem__):
            if chosen and costs[mutant] > seconds:
                break
            seconds -= costs[mutant]
            chosen[mutant] = scenarios[mutant]
        return {mutant: chosen[mutant] for mutant in mutants if mutant in chosen}

    def _tests_for(self, mutant: Mutant) -> list[Scenario]:
        """The planner's likeliest tests, with no function twice until each has had a turn."""
        tests = self._mutation.planner.tests
        by_function: defaultdict[str, list[int]] = defaultdict(list)
        for index in sorted(self._plan(mutant).tests, key=lambda each: tests[each].file not in self._preferred):
            by_function[function_of(tests[index].id)].append(index)
        chosen: list[Scenario] = []
        for scenario in filter(None, map(self._scenario, interleave(by_function.values()))):
            if len(chosen) == MAX_TESTS or sum(map(self._seconds_of, chosen)) > MAX_SECONDS_PER_MUTANT:
                break
            chosen.append(scenario)
        return chosen

    def _test_of(self, scenario: Scenario) -> PassingTest:
        return self._mutation.planner.tests[self._coverage.indexes[scenario.test]]

    def _seconds_of(self, scenario: Scenario) -> float:
        """The time of one run, without the shared fixtures that one fork sets up for many."""
        report = self._coverage.report
        shared = report.imports.shared_fixtures.values()
        # One fixture's time may include another's.
        set_up = max((each.cpu_seconds for each in shared if each.first_test == scenario.test), default=0.0)
        return TRACING_SLOWDOWN * max(0.0, report.tests[scenario.test].cpu_seconds - set_up) + OVERHEAD_SECONDS

    def _seconds_for(self, mutant: Mutant, scenarios: Sequence[Scenario]) -> float:
        """The time to run some scenarios on the code, on a mutant, and on the code again."""
        return 3 * (sum(map(self._seconds_of, scenarios)) + self._start_seconds(mutant))

    def _start_seconds(self, mutant: Mutant) -> float:
        """What each of a mutant's forks must do again before its first test."""
        plan, report = self._plan(mutant), self._coverage.report
        seconds = 0.0 if plan.is_live else min(1.0, report.tests[COLLECTION].cpu_seconds)
        if plan.needs_fixtures or not plan.is_live:
            seconds += sum(each.cpu_seconds for each in report.imports.shared_fixtures.values() if each.lasts)
        return seconds

    def _variations(self, runs: _Runs, seconds: float) -> dict[Mutant, list[Scenario]]:
        """Variations for each statement in turn, until the time is spent. The mutants of one statement share them."""
        by_statement: defaultdict[object, list[Mutant]] = defaultdict(list)
        for mutant in sorted(runs, key=self._start_seconds):
            by_statement[mutant.file, *mutant.lines].append(mutant)
        files = dict.fromkeys(scenario.file for each in runs.values() for scenario, _ in each)
        options = KnownOptions(files)
        waiting = []
        for mutants in by_statement.values():
            variations = Variations(mutants, options)
            simplest = sorted(runs[mutants[0]], key=lambda pair: _length_of(pair[0]))[:MAX_TESTS_TO_VARY]
            of_tests = []
            for scenario, run in simplest:
                inlined = scenario.with_parameters(run.parameters)
                of_tests.append(
                    variations.of(inlined, [step + len(inlined.inlined) for step in run.reaching], run.flags)
                )
            waiting.append([(mutants, each) for each in interleave(of_tests)][:MAX_VARIATIONS])
        chosen: defaultdict[Mutant, list[Scenario]] = defaultdict(list)
        for mutants, scenario in interleave(waiting):
            if seconds <= 0:
                break
            seconds -= self._seconds_of(scenario) * (1 + len(mutants))
            for mutant in mutants:
                if mutant not in chosen:
                    seconds -= 2 * self._start_seconds(mutant)
                chosen[mutant].append(scenario)
        return chosen

    def _confirm(self, runs: _Runs) -> dict[Mutant, ReplayedCall | None]:
        claims = {
            mutant: [*self._claims(each, is_inside=False), *self._claims(each, is_inside=True)[:1]]
            for mutant, each in runs.items()
        }
        confirmed = self._replay({mutant: [call.scenario for call in each] for mutant, each in claims.items()}, True)
        found: dict[Mutant, ReplayedCall | None] = {}
        for mutant, calls in claims.items():
            repeated = dict(confirmed.get(mutant, ()))
            found[mutant] = next((call for call in calls if _repeats(call, repeated.get(call.scenario))), None)
        return found

    def _claims(self, runs: list[tuple[Scenario, ReplayRun]], is_inside: bool) -> list[ReplayedCall]:
        """The forms of the best differences, each from another scenario or about another object."""
        best: dict[object, ReplayedCall] = {}
        for call in sorted(self._candidates(runs, is_inside), key=self._cost_of):
            best.setdefault((call.scenario, call.difference.expression == ENDING), call)
        chosen = list(best.values())[:MAX_DIFFERENCES_TO_CONFIRM]
        return chosen if is_inside else [form for call in chosen for form in _plain_forms(call)]

    def _candidates(self, runs: list[tuple[Scenario, ReplayRun]], is_inside: bool) -> Iterator[ReplayedCall]:
        for scenario, run in runs:
            inlined = scenario if scenario.variation or is_inside else scenario.with_parameters(run.parameters)
            added = len(inlined.steps) - len(scenario.steps)
            for difference in run.differences:
                if (difference.step == INSIDE) == is_inside and _is_telling(scenario, difference):
                    moved = msgspec.structs.replace(difference, step=difference.step + added)
                    yield ReplayedCall(
                        inlined, moved, run.errors, self._coverage.report.tests[scenario.test].is_unittest
                    )

    def _cost_of(self, call: ReplayedCall) -> int:
        """How hard a difference is to read. What the file's tests already look at is the easiest."""
        difference, scenario = call.difference, call.scenario
        expression = (difference.whole or difference.expression).replace(VALUE, "")
        attributes = re.findall(r"\.(\w+)", expression)
        cost = 15 * len(attributes) + 60 * len(set(attributes) - self._words_of(scenario.file))
        cost += 50 * expression.startswith("len(") + 30 * (difference.code == "False" and bool(difference.whole))
        cost += 150 * (difference.code == RETURNS) + 100 * (str(scenario.file.path) not in self._preferred)
        return cost + len(expression) + sum(len(step.text) for step in scenario.steps[: difference.step + 1]) // 8

    def _what_to_watch(self, mutant: Mutant) -> dict[str, object]:
        """Nothing is watched for what runs at import, since any step may see its work."""
        function, coverage = mutant.function, self._coverage
        if function is None or coverage.ran_at_import(coverage.slots.of(mutant.file.path, mutant.lines)):
            return {"watch": None}
        is_private = any(name.startswith("_") for name in function.name.split("."))
        name = "" if is_private else function.name
        watch = WatchedFunction(str(mutant.file.path), function.lines.start, function.lines.stop - 1, name)
        return {"watch": watch, "lines": lines_to_reach(mutant)}

    def _files_for(self, scenarios: Sequence[Scenario]) -> set[Path]:
        tests = (self._coverage.report.tests[scenario.test] for scenario in scenarios)
        return {Path(test.file) for test in tests}

    def _replay(self, wanted: Mapping[Mutant, list[Scenario]], is_exact: bool = False) -> _Runs:
        """Run each mutant's scenarios, and give those that are sound and reach it."""
        wanted = {mutant: list(dict.fromkeys(each)) for mutant, each in wanted.items() if each}
        scenarios = list(dict.fromkeys(scenario for each in wanted.values() for scenario in each))
        numbers = {scenario: number for number, scenario in enumerate(scenarios)}
        self.tried += len(scenarios)
        for_guest = [
            (self._test_of(each), each.instrumented(is_exact), bool(each.variation), is_exact) for each in scenarios
        ]
        request = self._mutation.request._replace(
            task=REPLAY_TESTS,
            files=self._files_for(scenarios),
            seed=int(is_exact),
            details={"scenarios": for_guest, "seconds_ahead": SECONDS_AHEAD if is_exact else 0},
        )
        plans = [
            (self._plan(mutant), {"scenarios": [numbers[scenario] for scenario in each], **self._what_to_watch(mutant)})
            for mutant, each in wanted.items()
        ]
        events = self._mutation.run(request, plans)
        return {
            mutant: [(scenarios[run.scenario], run) for run in msgspec.convert(event.get("runs", []), list[ReplayRun])]
            for mutant, event in zip(wanted, events, strict=True)
        }


def _in_words(text: str) -> str:
    """What a call did, from the text of an observation."""
    if text == RETURNS:
        return "raises nothing"
    if text.startswith(RAISES):
        return text
    if text.startswith("<"):
        return f"gives another {text.strip('<>')}"
    return f"gives {text}"


def lines_to_reach(mutant: Mutant) -> list[int]:
    """The lines of which a call must run one to show a mutant. A hunk's old lines may run where the new ones do not."""
    if mutant.function and mutant.shown.reason == HUNK:
        return list(mutant.function.lines)
    return mutant.lines


def _is_telling(scenario: Scenario, difference: Difference) -> bool:
    """Whether a difference is about the step's own work, and about what users of the code can see."""
    if _PRIVATE.search(difference.expression) or difference.code.startswith("<"):
        return False
    if difference.step == INSIDE:
        return True
    step = scenario.steps[difference.step]
    if step.expects_an_error or (VALUE in difference.expression and _PRIVATE.search(step.text)):
        return False
    if difference.expression == ENDING:
        return step.kind is not StepKind.BLOCK or not scenario.variation
    if difference.mutant.startswith(RAISES):
        return not names_in(parse_expression(difference.expression)).isdisjoint({VALUE, *step.bound})
    return True


def _plain_forms(call: ReplayedCall) -> list[ReplayedCall]:
    """The scenarios that end in a difference's expression, the shortest first."""
    scenario, difference = call.scenario, call.difference
    steps = scenario.up_to(difference.step)
    if difference.expression != ENDING:
        observed = steps[len(steps) - (scenario.end_of(difference.step) - difference.step)]
        stand_in = VALUE
        if VALUE in difference.expression:
            stand_in = steps.pop().text
            has_calls = not re.fullmatch(r"[\w.]+", stand_in)
            is_simple = isinstance(parse_expression(stand_in), ast.Call | ast.Attribute | ast.Subscript)
            if has_calls and (
                not is_simple
                or "\n" in stand_in
                or len(stand_in + difference.expression) > MAX_INLINE_CHARACTERS + len(VALUE)
            ):
                name = unused_name("result", {*scenario.arguments, *(name for step in steps for name in step.bound)})
                steps.append(Step(f"{name} = {stand_in}", StepKind.STATEMENT, observed.depth))
                stand_in = name
        steps.append(Step(difference.expression.replace(VALUE, stand_in), StepKind.EXPRESSION, observed.depth))
        difference = msgspec.structs.replace(difference, whole=difference.whole.replace(VALUE, stand_in))
    return [
        call._replace(scenario=scenario._replace(steps=form), difference=difference) for form in shorter_forms(steps)
    ]


def _repeats(call: ReplayedCall, run: ReplayRun | None) -> bool:
    """Whether a run of a call's scenario gave the same on the code, and on the mutant, as the first time."""
    claimed = call.difference
    expression = claimed.expression if call.is_inside or claimed.expression == ENDING else VALUE
    return run is not None and any(
        (each.expression, each.code) == (expression, claimed.code)
        and (each.mutant == claimed.mutant or claimed.mutant.startswith("<"))
        for each in run.differences
    )


def _length_of(scenario: Scenario) -> int:
    return sum(len(step.text) for step in scenario.steps)
