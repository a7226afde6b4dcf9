"""Search for made-up calls, with only literals as arguments, that tell the references from some mutants.

1. The calls that the tests make to each mutated module are recorded as seeds.
2. Candidates are made from the seeds that enter a mutated function, until the budget is spent. One that takes a new
   path through its module becomes a parent of later candidates.
3. Each mutant is run on the candidates. The simplest one that shows it is shrunk, and it is run on those forms too.
4. A candidate counts only if every reference gives the same for it, under two hash seeds and in two orders.

Each step is one request for all the modules, since starting pytest takes longer than most steps do.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from keyvet._generation.stable_random import StableRandom
from keyvet._languages.python.syntax import NOT_LITERAL
from keyvet._project.assertions import are_alike, parse_literal
from keyvet._project.discovery.settings import SearchSettings
from keyvet._project.guest.job import COMPARE_MUTANTS, EVALUATE_CANDIDATES, RECORD_CALLS, function_of
from keyvet._project.guest.new_cases.evaluation import MODULE
from keyvet._project.mutation.mutants import Mutant
from keyvet._project.mutation.runner import MutationRunner
from keyvet._project.new_cases.candidates import (
    CallTemplate,
    CandidateCase,
    CandidateGenerator,
    interleave,
    simpler_candidates,
)
from keyvet._project.new_cases.replay import lines_to_reach
from keyvet._project.new_cases.writer import MadeUpCase, can_be_written, without_added_cases
from keyvet._project.parsed import ParsedFile
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.reports import CallOutcome, ShownValue, TestRun
from keyvet._project.running.requests import RunOutput
from keyvet._project.summary import DistinguishingCall

# Shares of the budget. The rest goes to the rounds of variation.
SEED_SHARE = 0.2
BOUNDARY_SHARE = 0.4
WRONG_TYPE_SHARE = 0.1
VARIATION_ROUNDS = 2
# For one case.
MAX_SIMPLER = 60
# The tests that give seeds may take this long, if there is one mutant. It grows with the square root of their number.
RECORDING_SECONDS = 0.3
# What recording adds to one test.
OVERHEAD_SECONDS = 0.003


class MadeUpCall(NamedTuple):
    """A case, with the outcome that a mutant gave for it."""

    case: MadeUpCase
    on_mutant: CallOutcome

    def shown(self) -> DistinguishingCall:
        candidate, outcome = self.case.candidate, self.case.outcome
        *lines, last = candidate.lines(str, "subject")
        call = "\n".join([*lines, f"{outcome.view}({last})" if outcome.view else last])
        return DistinguishingCall(call, _in_words(outcome), _in_words(self.on_mutant))


class _Module:
    """The search in one module. `cases` are the candidates that entered the function of one of its `mutants`."""

    def __init__(self, mutants: list[Mutant], seeds: list[CandidateCase], settings: SearchSettings) -> None:
        self.file = mutants[0].file
        self.mutants = mutants
        self.generator = CandidateGenerator(seeds, self.file.text, StableRandom(f"project {settings.seed}"))
        self.cases: list[MadeUpCase] = []
        self._paths_seen: set[tuple[object, ...]] = set()

    def add(self, cases: Iterable[MadeUpCase], are_parents: bool = True) -> None:
        """Keep the cases that matter. The simplest one for each new path through the module becomes a parent."""
        functions = [mutant.function for mutant in self.mutants]
        lines = {line for function in functions if function for line in function.lines}
        for case in self.simplest_first(cases):
            if all(functions) and lines.isdisjoint(case.outcome.lines):
                continue
            self.cases.append(case)
            path = (case.candidate.last.template, *map(type, case.candidate.last.values), *case.outcome.lines)
            if are_parents and path not in self._paths_seen:
                self._paths_seen.add(path)
                self.generator.add_parent(case.candidate)

    def simplest_first(self, cases: Iterable[MadeUpCase]) -> list[MadeUpCase]:
        return sorted(cases, key=lambda case: self.generator.cost_of(case.candidate))

    def is_provided_for(self, case: MadeUpCase, other_type: type) -> bool:
        """Whether the code refuses an argument of another type, or has a guard for it that leads somewhere new."""
        if case.outcome.raises:
            return case.outcome.raises == "TypeError"
        lines = [self.file.source.lines[line - 1] for line in case.outcome.lines]
        if other_type is type(None):
            is_named = any(" is None" in line for line in lines)
        else:
            is_named = any(other_type.__name__ in line.partition("isinstance(")[2] for line in lines)
        return is_named and not {line for each in self.cases for line in each.outcome.lines} >= set(case.outcome.lines)


class CaseSearch:
    """One search. `references` has the texts of each module that has others than its own.

    Afterwards, `tried` is how many candidates it ran, `searched` are the mutants that any of them could have shown, and
    `spellings` is how each file of tests writes each module's names, by the paths of the module and then of the file.
    """

    def __init__(
        self,
        runner: PytestRunner,
        mutation: MutationRunner,
        references: Mapping[Path, list[str]],
        settings: SearchSettings,
    ) -> None:
        self.spellings: dict[str, dict[str, dict[str, str]]] = {}
        self.searched: list[Mutant] = []
        self.tried = 0
        self._runner = runner
        self._mutation = mutation
        self._coverage = mutation.planner.coverage
        self._references = references
        self._settings = settings
        self._request = mutation.request

    def run(self, homes: Mapping[Mutant, ParsedFile]) -> dict[Mutant, list[MadeUpCall]]:
        """The calls that show each mutant, the simplest first. Its home is the file that its case would join."""
        by_file: defaultdict[ParsedFile, list[Mutant]] = defaultdict(list)
        for mutant in homes:
            by_file[mutant.file].append(mutant)
        imported = self._coverage.report.imports.files
        names = {
            str(file.path): imported.get(str(file.path)) or self._runner.layout.module_name(file.path)
            for file in by_file
        }
        # One file of tests is collected for each module, since it may be what puts the module on the path.
        files = {homes[mutants[0]].path for mutants in by_file.values()}
        self._request = self._request._replace(files=files).with_details(modules=names)
        seeds = self._record_seeds(homes)
        modules = [_Module(mutants, seeds[str(file.path)], self._settings) for file, mutants in by_file.items()]
        self._explore([module for module in modules if seeds[str(module.file.path)]])
        found = self._compare({module: module.cases for module in modules}, list(homes))
        simpler = {}
        for module in modules:
            simplest = [found[mutant][0].case.candidate for mutant in module.mutants if mutant in found]
            forms = (module.generator.take_new(simpler_candidates(each), MAX_SIMPLER) for each in simplest)
            simpler[module] = [candidate for each in forms for candidate in each]
        for mutant, calls in self._compare(self._evaluate(simpler), list(found)).items():
            found[mutant] += calls
        return self._steady(modules, found)

    def _record_seeds(self, homes: Mapping[Mutant, ParsedFile]) -> defaultdict[str, list[CandidateCase]]:
        """The calls that the tests make, by module. Cases that keyvet added are left out, lest they breed more."""
        tests = self._seed_tests(list(homes))
        request = self._request.only(tests)
        texts = {file.path: without_added_cases(request.texts.get(file.path, file.text)) for file in homes.values()}
        request = request.with_texts(texts)._replace(task=RECORD_CALLS, files={*texts, *(request.files or ())})
        [output] = self._runner.run([request])
        seeds = defaultdict(list)
        for event in output.events_of("calls"):
            self.spellings[event["path"]] = event["spellings"]
            for owner, recorded in event["seeds"]:
                calls = tuple(
                    CallTemplate(template, tuple(map(parse_literal, values))) for template, values in recorded
                )
                if not any(value is NOT_LITERAL for call in calls for value in call.values):
                    seeds[event["path"]].append(CandidateCase(owner, calls))
        return seeds

    def _seed_tests(self, mutants: list[Mutant]) -> list[TestRun]:
        """Tests from any file, as time allows: those that reach each function in turn, and then each module."""
        coverage = self._coverage
        places = dict.fromkeys((each.file.path, each.function.lines) for each in mutants if each.function)
        modules = dict.fromkeys((each.file.path, None) for each in mutants)
        seconds = RECORDING_SECONDS * math.sqrt(len(mutants))
        chosen: dict[int, TestRun] = {}
        for group in (places, modules):
            reaching = (self._quickest_first(coverage.reaching(coverage.slots_of(*place))) for place in group)
            for index in interleave(reaching):
                if seconds > 0 and index not in chosen:
                    chosen[index] = coverage.tests[index]
                    seconds -= chosen[index].cpu_seconds + OVERHEAD_SECONDS
        return list(chosen.values())

    def _quickest_first(self, indexes: list[int]) -> list[int]:
        """Some tests, with no function twice until each has had a turn."""
        tests = self._coverage.tests
        by_function = defaultdict(list)
        for index in sorted(indexes, key=lambda index: tests[index].cpu_seconds):
            by_function[function_of(tests[index].id)].append(index)
        return list(interleave(by_function.values()))

    def _explore(self, modules: list[_Module]) -> None:
        """Spend the budget. A module's share falls with the square root of their number."""
        budget = self._settings.budget
        seeds = {module: module.generator.seeds(math.ceil(SEED_SHARE * budget)) for module in modules}
        for module, cases in self._evaluate(seeds).items():
            module.add(cases)
        modules = [module for module in modules if module.cases]
        budget = int(budget / math.sqrt(len(modules) or 1))

        at_boundaries = {module: module.generator.at_boundaries(int(BOUNDARY_SHARE * budget)) for module in modules}
        mistyped = {module: module.generator.with_wrong_types(int(WRONG_TYPE_SHARE * budget)) for module in modules}
        first = self._evaluate(
            {each: [*at_boundaries[each], *(pair[0] for pair in mistyped[each])] for each in modules}
        )
        types = {(module, each.text): kind for module in modules for each, kind in mistyped[module]}
        for module, cases in first.items():
            module.add(case for case in cases if (module, case.candidate.text) not in types)

        count = int(budget * (1 - SEED_SHARE - BOUNDARY_SHARE - WRONG_TYPE_SHARE) / VARIATION_ROUNDS)
        for _ in range(VARIATION_ROUNDS):
            for module, cases in self._evaluate({each: each.generator.varied(count) for each in modules}).items():
                module.add(cases)

        for module, cases in first.items():
            typed = ((case, types.get((module, case.candidate.text))) for case in cases)
            module.add([case for case, kind in typed if kind and module.is_provided_for(case, kind)], are_parents=False)

    def _evaluate(
        self, candidates: Mapping[_Module, list[CandidateCase]], is_final: bool = False
    ) -> dict[_Module, list[MadeUpCase]]:
        """Run candidates on the code, and keep those whose outcome a test could assert.

        If it `is_final`, every reference runs them in reverse and under another hash seed, so that state shows.
        """
        flat = [(module, candidate) for module, each in candidates.items() for candidate in each]
        if not flat:
            return {}
        texts: list[dict[Path, str]] = [{}]
        if is_final:
            flat.reverse()
            texts += ({path: text} for path, each in self._references.items() for text in each[1:])
        else:
            self.tried += len(flat)
        sources = [(str(module.file.path), _lines_of(candidate)) for module, candidate in flat]
        request = self._request.with_details(candidates=sources)._replace(task=EVALUATE_CANDIDATES, seed=int(is_final))
        runs = [_outcomes_in(output, len(flat)) for output in self._runner.run(list(map(request.with_texts, texts)))]
        cases = defaultdict(list)
        for (module, candidate), *outcomes in zip(flat, *runs, strict=True):
            if _agree(outcomes):
                name = self._request.details["modules"][str(module.file.path)]
                cases[module].append(MadeUpCase(module.file, name, candidate, outcomes[0]))
        return cases

    def _compare(
        self, cases: Mapping[_Module, list[MadeUpCase]], mutants: Sequence[Mutant]
    ) -> dict[Mutant, list[MadeUpCall]]:
        """Run each mutant on the cases of its module that reach it."""
        ordered = {module.file: module.simplest_first(_informative(each)) for module, each in cases.items()}
        reached = {file: {line for case in each for line in case.outcome.lines} for file, each in ordered.items()}
        mutants = [each for each in mutants if reached.get(each.file) and _is_among(each, reached[each.file])]
        self.searched += mutants
        candidates = {
            str(file.path): [(_lines_of(case.candidate), msgspec.to_builtins(case.outcome)) for case in each]
            for file, each in ordered.items()
        }
        request = self._request.with_details(candidates=candidates)._replace(task=COMPARE_MUTANTS)
        events = self._mutation.run(request, [(self._mutation.planner.plan(mutant), {}) for mutant in mutants])
        return {
            mutant: [
                MadeUpCall(ordered[mutant.file][index], msgspec.convert(outcome, CallOutcome))
                for index, outcome in event["differs"]
            ]
            for mutant, event in zip(mutants, events, strict=True)
            if event.get("differs")
        }

    def _steady(self, modules: list[_Module], found: dict[Mutant, list[MadeUpCall]]) -> dict[Mutant, list[MadeUpCall]]:
        """The calls that the references give the same for in another run, the simplest first."""
        candidates = {}
        for module in modules:
            calls = (call for mutant in module.mutants for call in found.get(mutant, ()))
            candidates[module] = list({call.case.candidate.text: call.case.candidate for call in calls}.values())
        steady = {}
        for module, cases in self._evaluate(candidates, is_final=True).items():
            again = {case.candidate.text: case.outcome for case in module.simplest_first(cases)}
            for mutant in module.mutants:
                by_text = {call.case.candidate.text: call for call in found.get(mutant, ())}
                kept = [by_text[text] for text in again if text in by_text]
                steady[mutant] = [call for call in kept if _agree([call.case.outcome, again[call.case.candidate.text]])]
        return {mutant: calls for mutant, calls in steady.items() if calls}


def _is_among(mutant: Mutant, lines: set[int]) -> bool:
    """Whether a call that runs some lines may show a mutant."""
    return mutant.function is None or not lines.isdisjoint(lines_to_reach(mutant))


def _informative(cases: list[MadeUpCase]) -> list[MadeUpCase]:
    """A call that only ever gives None works by its side effect, which a later call must show."""
    templates = {case.candidate.last.template for case in cases if case.outcome.text not in ("None", None)}
    return [case for case in cases if case.outcome.text != "None" or case.candidate.last.template in templates]


def _in_words(outcome: CallOutcome) -> str:
    if outcome.raises:
        return f"raises {outcome.raises}"
    return f"gives {outcome.text or 'a value that has no short literal'}"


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
