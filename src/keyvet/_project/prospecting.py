"""Search for calls that tell the references from the mutants and wrong programs that the tests miss."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import msgspec

from keyvet._generation.stable_random import StableRandom
from keyvet._languages.python.syntax import NOT_LITERAL
from keyvet._project.explaining import are_alike, value_in
from keyvet._project.guest.probing import MODULE
from keyvet._project.hunts import MutationRunner, Quarry
from keyvet._project.new_cases import can_be_written, without_added_cases
from keyvet._project.probes import Call, Probe, Prospector, simpler_probes
from keyvet._project.pytest_runner import Ask, PytestRunner
from keyvet._project.reports import Observed, Report, Value
from keyvet._project.vetting import Vetting

# Shares of the budget. The rest goes to rounds of variation, each building on the calls that went a new way.
SEEDS, OPENINGS, MISFITS = 0.1, 0.45, 0.1
ROUNDS, SHRINKINGS, MAX_SIMPLER = 3, 2, 60
Tried = tuple[Probe, Observed]


class Found(NamedTuple):
    """`exposes` are positions among the quarries."""

    probe: Probe
    outcome: Observed
    exposes: list[int]


class CaseSearch:
    """`tests` is the text whose calls are the seeds, and `run` a report on it."""

    def __init__(self, rig: PytestRunner, vetting: Vetting, hunts: MutationRunner, tests: str, run: Report) -> None:
        self.spellings: dict[str, str] = {}
        self.tried = 0
        self._rig = rig
        self._vetting = vetting
        self._hunts = hunts
        self._tests = tests
        self._run = run
        self._ways: set[tuple[object, ...]] = set()

    def search(self, quarries: Sequence[Quarry], seed: int, budget: int, most_cases: int) -> list[Found]:
        prospector = Prospector(self._seeds(), self._vetting.opinions[0].text, StableRandom(f"project {seed}"))
        agreed = self._explored(prospector, budget)
        # A call that only ever gives None works by its effect, which a later call must show.
        telling = {probe.calls[-1].template for probe, outcome in agreed if outcome.text not in ("None", None)}

        def chosen(pairs: list[Tried], positions: Sequence[int]) -> list[Found]:
            pairs = [pair for pair in pairs if pair[1].text != "None" or pair[0].calls[-1].template in telling]
            pairs.sort(key=lambda pair: prospector.cost_of(pair[0]))
            costs = [prospector.cost_of(probe)[0] for probe, _ in pairs]
            return self._chosen(pairs, costs, quarries, positions)[:most_cases]

        found = chosen(agreed, range(len(quarries)))
        for _ in range(SHRINKINGS):
            smaller = [each for case in found for each in prospector.fresh(simpler_probes(case.probe), MAX_SIMPLER)]
            if not smaller:
                break
            pairs = [*self._agreed(smaller), *((case.probe, case.outcome) for case in found)]
            found = chosen(pairs, sorted(at for case in found for at in case.exposes))
        return found

    def _explored(self, prospector: Prospector, budget: int) -> list[Tried]:
        agreed = self._built_on(prospector, self._agreed(prospector.seeds(math.ceil(SEEDS * budget))))
        openings, misfits = prospector.openings(int(OPENINGS * budget)), prospector.misfits(int(MISFITS * budget))
        odd, tried = {probe.text for probe in misfits}, self._agreed(openings + misfits)
        agreed += self._built_on(prospector, [pair for pair in tried if pair[0].text not in odd])
        for turn in range(ROUNDS):
            probes = prospector.varied((budget - self.tried) // (ROUNDS - turn))
            agreed += self._built_on(prospector, self._agreed(probes))
        # An argument of another type makes a case only where the code provides for it.
        usual = {line for _, outcome in agreed for line in outcome.lines}
        return agreed + [(p, seen) for p, seen in tried if p.text in odd and (seen.raises or {*seen.lines} - usual)]

    def _built_on(self, prospector: Prospector, agreed: list[Tried]) -> list[Tried]:
        for probe, outcome in sorted(agreed, key=lambda pair: prospector.cost_of(pair[0])):
            last = probe.calls[-1]
            if (way := (last.template, *map(type, last.values), *outcome.lines)) not in self._ways:
                self._ways.add(way)
                prospector.build_on(probe)
        return agreed

    def _seeds(self) -> list[Probe]:
        ask = Ask("record", without_added_cases(self._tests), self._vetting.opinions[0].text, 0, self._vetting.endless)
        seeds = []
        for event in self._rig.ask([ask])[0].of_kind("calls"):
            self.spellings = event["spellings"]
            for owner, calls in event["seeds"]:
                read = [Call(template, tuple(value_in(Value(v, True)) for v in values)) for template, values in calls]
                if not any(value is NOT_LITERAL for call in read for value in call.values):
                    seeds.append(Probe(owner, tuple(read)))
        return seeds

    def _agreed(self, probes: list[Probe]) -> list[Tried]:
        """Each reference is asked twice: under another hash seed, and in the other order, so that state shows."""
        self.tried += len(probes)
        lines, steps = [_lines_of(probe) for probe in probes], (1, -1)
        turns = list(product(self._vetting.opinions, enumerate(steps))) if probes else []
        asks = [
            Ask("probe", self._tests, each.text, seed, (), {"probes": lines[::step]}) for each, (seed, step) in turns
        ]
        columns = []
        for answer, (_, (_, step)) in zip(self._rig.ask(asks), turns, strict=True):
            given = [each for event in answer.of_kind("outcomes") for each in event["outcomes"]]
            padded = [*msgspec.convert(given, list[Observed]), *[Observed(unfit=True)] * len(probes)]
            columns.append(padded[: len(probes)][::step])
        return [(probe, row[0]) for probe, *row in zip(probes, *columns, strict=True) if _agree(row)]

    def _chosen(
        self, agreed: list[Tried], costs: list[int], quarries: Sequence[Quarry], positions: Sequence[int]
    ) -> list[Found]:
        """Few cases, that expose the most for what they cost to read. They are given simplest first."""
        probes = [[_lines_of(probe), msgspec.to_builtins(outcome)] for probe, outcome in agreed]
        differences = self._hunts.differences(self._tests, self._run, [quarries[at] for at in positions], probes)
        left, chosen = {at: each for at, each in zip(positions, differences, strict=True) if each}, []
        while left:
            counts = Counter(probe for probes in left.values() for probe in probes)
            best = max(sorted(counts), key=lambda at: counts[at] / costs[at])
            chosen.append(Found(*agreed[best], [at for at in left if best in left[at]]))
            left = {at: each for at, each in left.items() if best not in each}
        return chosen


def _lines_of(probe: Probe) -> list[str]:
    return probe.lines(lambda name: f"{MODULE}.{name}")


def _agree(outcomes: Sequence[Observed]) -> bool:
    if not all(map(can_be_written, outcomes)) or len({(each.view, each.raises) for each in outcomes}) > 1:
        return False
    return are_alike([Value(each.text or "None", True) for each in outcomes])
