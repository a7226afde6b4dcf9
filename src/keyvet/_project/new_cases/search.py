"""Search for calls that tell the references from the mutants and wrong programs that the tests miss.

1. The calls that the tests make are recorded as seeds.
2. Candidates are made from them until the budget is spent. Each runs on the references, and is kept only if they all
   agree on it. One that takes a new path through the module becomes a parent of later candidates.
3. Each faulty version is run on the candidates, and a greedy cover picks a few that expose the most.
4. Those are shrunk, and the cover is picked again from them and their simpler forms.
"""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from keyvet._generation.stable_random import StableRandom
from keyvet._languages.python.syntax import NOT_LITERAL
from keyvet._project.assertions import are_alike, parse_literal
from keyvet._project.guest.job import COMPARE_MUTANTS, EVALUATE_CANDIDATES, RECORD_CALLS
from keyvet._project.guest.new_cases.evaluation import MODULE
from keyvet._project.mutation.mutants import Mutant
from keyvet._project.mutation.runner import MutationRunner
from keyvet._project.new_cases.candidates import CallTemplate, CandidateCase, CandidateGenerator, simpler_candidates
from keyvet._project.new_cases.writer import NewCase, can_be_written, without_added_cases
from keyvet._project.parsed import ParsedFile
from keyvet._project.running.pytest_runner import PytestRunner, RunOutput, RunRequest
from keyvet._project.running.reports import CallOutcome, ShownValue

# Shares of the budget. The rest goes to the rounds of variation.
SEED_SHARE = 0.1
BOUNDARY_SHARE = 0.45
WRONG_TYPE_SHARE = 0.1
VARIATION_ROUNDS = 3
SHRINK_ROUNDS = 2
# For one case in one round of shrinking.
MAX_SIMPLER = 60


class SearchSettings(NamedTuple):
    """How to search. `budget` is how many candidates to try, and only `harden` `adds_cases`."""

    seed: int
    budget: int
    max_cases: int
    adds_cases: bool


class SearchTarget(NamedTuple):
    """A module, the texts of its `references`, and a file of `tests` whose `text` gives the seeds."""

    request: RunRequest
    module: ParsedFile
    references: list[str]
    tests: Path
    text: str


class ChosenCase(NamedTuple):
    """A candidate that is worth a test. `exposes` are the indexes of the faulty versions that it catches."""

    candidate: CandidateCase
    outcome: CallOutcome
    exposes: list[int]


class CaseSearch:
    """One search for cases that expose the faulty `versions`, seeded by the calls of one file of tests.

    Afterwards, `tried` is how many candidates it ran, and `spellings` is how the tests write the module's names.
    """

    def __init__(
        self, runner: PytestRunner, mutation: MutationRunner, target: SearchTarget, versions: Sequence[Mutant]
    ) -> None:
        self.spellings: dict[str, str] = {}
        self.tried = 0
        self._runner = runner
        self._mutation = mutation
        self._target = target
        self._versions = versions
        self._paths_seen: set[tuple[object, ...]] = set()

    def run(self, settings: SearchSettings) -> list[ChosenCase]:
        rng = StableRandom(f"project {settings.seed}")
        generator = CandidateGenerator(self._record_seeds(), self._target.module.text, rng)
        explored = self._explore(generator, settings.budget)
        # A call that only ever gives None works by its side effect, which a later call must show.
        informative = {case.candidate.last.template for case in explored if case.outcome.text not in ("None", None)}

        def choose(cases: list[NewCase], targets: Sequence[int]) -> list[ChosenCase]:
            cases = [
                case for case in cases if case.outcome.text != "None" or case.candidate.last.template in informative
            ]
            return self._greedy_cover(generator, cases, targets)[: settings.max_cases]

        chosen = choose(explored, range(len(self._versions)))
        for _ in range(SHRINK_ROUNDS):
            simpler = []
            for case in chosen:
                simpler += generator.take_new(simpler_candidates(case.candidate), MAX_SIMPLER)
            if not simpler:
                break
            cases = self._evaluate(simpler) + [NewCase(case.candidate, case.outcome) for case in chosen]
            chosen = choose(cases, sorted(index for case in chosen for index in case.exposes))
        return chosen

    def _record_seeds(self) -> list[CandidateCase]:
        """The calls that the tests make. Cases that keyvet added are left out, so that a second search is the same."""
        target = self._target
        request = target.request.with_texts({target.tests: without_added_cases(target.text)})
        [output] = self._runner.run([request._replace(task=RECORD_CALLS)])
        seeds = []
        for event in output.events_of("calls"):
            self.spellings = event["spellings"]
            for owner, recorded in event["seeds"]:
                calls = tuple(
                    CallTemplate(template, tuple(map(parse_literal, values))) for template, values in recorded
                )
                if not any(value is NOT_LITERAL for call in calls for value in call.values):
                    seeds.append(CandidateCase(owner, calls))
        return seeds

    def _explore(self, generator: CandidateGenerator, budget: int) -> list[NewCase]:
        """Spend the budget, and give the candidates on which the references agree."""
        agreed = self._evaluate(generator.seeds(math.ceil(SEED_SHARE * budget)))
        self._add_parents(generator, agreed)

        at_boundaries = generator.at_boundaries(int(BOUNDARY_SHARE * budget))
        with_wrong_types = generator.with_wrong_types(int(WRONG_TYPE_SHARE * budget))
        mistyped_texts = {candidate.text for candidate in with_wrong_types}
        evaluated = self._evaluate(at_boundaries + with_wrong_types)
        mistyped = [case for case in evaluated if case.candidate.text in mistyped_texts]
        well_typed = [case for case in evaluated if case.candidate.text not in mistyped_texts]
        self._add_parents(generator, well_typed)
        agreed += well_typed

        for rounds_left in range(VARIATION_ROUNDS, 0, -1):
            varied = self._evaluate(generator.varied((budget - self.tried) // rounds_left))
            self._add_parents(generator, varied)
            agreed += varied

        # An argument of the wrong type makes a case only where the code provides for it.
        usual_lines = {line for case in agreed for line in case.outcome.lines}
        return agreed + [case for case in mistyped if case.outcome.raises or set(case.outcome.lines) - usual_lines]

    def _add_parents(self, generator: CandidateGenerator, cases: list[NewCase]) -> None:
        """Give the generator the simplest candidate for each new path through the module."""
        for candidate, outcome in sorted(cases, key=lambda case: generator.cost_of(case.candidate)):
            path = (candidate.last.template, *map(type, candidate.last.values), *outcome.lines)
            if path not in self._paths_seen:
                self._paths_seen.add(path)
                generator.add_parent(candidate)

    def _evaluate(self, candidates: list[CandidateCase]) -> list[NewCase]:
        """Run candidates on the references, and keep those that always give the same outcome.

        Each reference runs them twice, the second time under another hash seed and in reverse, so that state shows.
        """
        if not candidates:
            return []
        self.tried += len(candidates)
        sources = [_lines_of(candidate) for candidate in candidates]
        requests = []
        for reference in self._target.references:
            request = self._target.request.with_texts({self._target.module.path: reference})
            for seed, ordered in enumerate((sources, sources[::-1])):
                requests.append(request.with_details(candidates=ordered)._replace(task=EVALUATE_CANDIDATES, seed=seed))
        runs = [_outcomes_in(output, len(candidates)) for output in self._runner.run(requests)]
        for reversed_run in runs[1::2]:
            reversed_run.reverse()
        by_candidate = zip(candidates, *runs, strict=True)
        return [NewCase(candidate, outcomes[0]) for candidate, *outcomes in by_candidate if _agree(outcomes)]

    def _greedy_cover(
        self, generator: CandidateGenerator, cases: list[NewCase], targets: Sequence[int]
    ) -> list[ChosenCase]:
        """Keep picking the case that exposes the most of the remaining `targets` for what it costs to read."""
        cases = sorted(cases, key=lambda case: generator.cost_of(case.candidate))
        costs = [generator.cost_of(case.candidate)[0] for case in cases]
        candidates = [[_lines_of(candidate), msgspec.to_builtins(outcome)] for candidate, outcome in cases]
        request = self._target.request.with_details(candidates=candidates)._replace(task=COMPARE_MUTANTS)
        plans = [(self._mutation.planner.plan(self._versions[target]), dict[str, object]()) for target in targets]
        differences = [event.get("differs", []) for event in self._mutation.run(request, plans)]
        # For each target that is left, the indexes of the cases that expose it.
        remaining = {target: indexes for target, indexes in zip(targets, differences, strict=True) if indexes}
        chosen = []
        while remaining:
            counts = Counter(index for indexes in remaining.values() for index in indexes)
            best = max(sorted(counts), key=lambda index: counts[index] / costs[index])
            chosen.append(
                ChosenCase(
                    cases[best].candidate,
                    cases[best].outcome,
                    [target for target in remaining if best in remaining[target]],
                )
            )
            remaining = {target: indexes for target, indexes in remaining.items() if best not in indexes}
        return chosen


def _outcomes_in(output: RunOutput, count: int) -> list[CallOutcome]:
    """Exactly `count` outcomes. A candidate that the run did not reach is unfit."""
    given = [outcome for event in output.events_of("outcomes") for outcome in event["outcomes"]]
    outcomes = msgspec.convert(given[:count], list[CallOutcome])
    return outcomes + [CallOutcome(unfit=True)] * (count - len(outcomes))


def _lines_of(candidate: CandidateCase) -> list[str]:
    """A candidate's source as the guest runs it."""
    return candidate.lines(lambda name: f"{MODULE}.{name}")


def _agree(outcomes: Sequence[CallOutcome]) -> bool:
    if not all(map(can_be_written, outcomes)) or len({(each.view, each.raises) for each in outcomes}) > 1:
        return False
    return are_alike([ShownValue(each.text or "None", True) for each in outcomes])
