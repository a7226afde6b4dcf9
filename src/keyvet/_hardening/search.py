"""Look for inputs that go new ways through the programs, or expose one: propose, run, and build on what was new."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from keyvet._generation.features import each_bit
from keyvet._generation.inputs import Input, Origin, Values
from keyvet._generation.mutator import InputMutator, corners
from keyvet._generation.selection import Candidate
from keyvet._generation.shrinking import simpler
from keyvet._generation.stable_random import StableRandom
from keyvet._hardening.ground import MAX_RESULT_BYTES, InputDomain
from keyvet._hardening.oracle import Target

ROUND = 200
# Each input of the budget brings this much fuel, so that slow programs get fewer inputs and not more time.
FUEL_FOR_AN_INPUT = 2_000
# A target is left alone once this many agreed inputs expose it.
ENOUGH_FOR_A_PROGRAM, ENOUGH_FOR_A_MUTANT = 12, 4
# Most targets fall to the first few inputs.
FIRST_LOOK = 24
# How many vetted inputs are moved to every constant of the programs.
BOUNDARY_SEEDS, MAX_CORNERS = 3, 60
MAX_CHARACTERS = 300
# A kind of input is given up when the lead program runs out of fuel on most of at least this many.
COSTLY_TRIES = 4
SHRINKING_PASSES, SHRINKS_IN_A_PASS = 4, 16
# For telling a program that never ends from one that is a little slow.
MUCH_MORE_FUEL, SLOW_TRIES = 100, 3


class Search:
    """Unless it `is_thorough`, only inputs that seem to expose a target are put to the other correct programs."""

    def __init__(self, ground: InputDomain, targets: list[Target], dice: StableRandom, is_thorough: bool) -> None:
        self.candidates = list(ground.pooled)
        self.tried = 0
        self._ground, self._oracle, self._targets = ground, ground.oracle, targets
        self._dice, self._is_thorough = dice, is_thorough
        self._proposer = InputMutator(ground.stock, dice)
        self._seen = {each.input.text for each in ground.pooled}
        self._seeds = _parents(ground.vetted)
        self._novel: list[Values] = []
        firsts = dice.shuffled(self._seeds)[:BOUNDARY_SEEDS]
        self._boundaries = dice.shuffled([each for values in firsts for each in self._proposer.at_boundaries(values)])
        self._boundaries += dice.shuffled([each for values in firsts[:1] for each in corners(values)])[:MAX_CORNERS]
        self._marks = self._features = 0
        self._too_costly = 0
        self._note_the_new(ground.pooled)
        self._expose(dice.shuffled(ground.pooled))

    def offer(self, supplied: list[Input]) -> Counter[str]:
        """Try inputs from elsewhere as if they had been proposed here. Gives how many came to each end."""
        ground, fates, features = self._ground, Counter[str](), {}
        for each in supplied:
            mask = ground.features.of(each.values or ())
            if each.text in self._seen:
                fates["known"] += 1
            elif ground.strays(mask) or (each.values is None and not self._oracle.has_rules):
                fates["invalid"] += 1
            else:
                features[each] = mask
            self._seen.add(each.text)
        allowed = self._oracle.allowed(list(features))
        candidates = self._tried({each: features[each] for each in allowed})
        self._expose(candidates)
        agreed = sum(each.is_agreed for each in candidates)
        return fates + Counter(invalid=len(features) - len(allowed), unagreed=len(allowed) - agreed, agreed=agreed)

    def run(self, budget: int) -> None:
        most_fuel = self._oracle.spent + budget * FUEL_FOR_AN_INPUT
        size = ROUND // 4  # at first, since the programs may be slow
        while self._seeds and self.tried < budget and self._oracle.spent < most_fuel:
            if not (self._is_thorough or self._live()):
                return
            proposed = self._proposals(min(size, budget - self.tried))
            self._expose(self._tried(proposed))
            self.tried += len(proposed)
            if len(proposed) <= size // 5:  # few new ones are to be had
                return
            size = ROUND

    def settle_the_slow(self) -> None:
        for target in (target for target in self._targets if not target.witnesses):
            slow = sorted((each for each in target.slowed_by if each.is_agreed), key=_size)
            for candidate in slow[:: max(1, len(slow) // SLOW_TRIES)][: SLOW_TRIES + 1]:
                if not target.witnesses:
                    self._oracle.expose(target, [candidate], MUCH_MORE_FUEL)

    def discount_overflows(self, remote: int) -> None:
        """A mutant that only crashes on a remote input has a smaller table than its original, and no other logic."""
        for target in (target for target in self._targets if not target.is_known):
            for candidate, reply in target.exposed_by.items():
                if candidate.features & remote and not reply.returned:
                    candidate.mutants &= ~target.bit

    def shrink(self, chosen: list[Candidate], doubtful: int) -> list[Candidate]:
        """Each proposed input gives way to a simpler one that exposes whatever it was chosen to expose."""
        duties: dict[int, list[Target]] = {}
        for target in self._targets:
            first = next((at for at, each in enumerate(chosen) if each in target.exposed_by), None)
            if first is not None and chosen[first].input.origin is Origin.PROPOSED:
                duties.setdefault(first, []).append(target)
        chosen = list(chosen)
        for _ in range(SHRINKING_PASSES):
            for at in list(duties):
                found = self._shrunk(chosen[at], duties[at], doubtful & ~chosen[at].features)
                if found is None:
                    del duties[at]
                chosen[at] = found or chosen[at]
        return list({each.input.text: each for each in chosen}.values())

    def _shrunk(self, candidate: Candidate, targets: list[Target], barred: int) -> Candidate | None:
        if any(target.exposed_by[candidate].is_costly for target in targets):
            return None  # a smaller input would let a slow program through
        made = (self._ground.form.made(values, Origin.SHRUNK) for values in simpler(candidate.input.values or ()))
        shorter = (each for each in made if each and len(each.text) < len(candidate.input.text))
        described = ((each, self._ground.features.of(each.values)) for each in shorter)
        fit = ((each, mask) for each, mask in described if not (mask & barred or self._ground.strays(mask)))
        left = self._tried(dict(islice(fit, SHRINKS_IN_A_PASS)))
        for target in targets:
            self._oracle.expose(target, left)
            left = [each for each in left if each in target.exposed_by and not target.exposed_by[each].is_costly]
        left = [each for each in left if each.is_agreed]
        lucky = self._ground.lucky_among(left) if self._ground.minds_luck else set()
        return min((each for each in left if each not in lucky), key=_size, default=None)

    def _proposals(self, count: int) -> dict[Input, int]:
        """New inputs, each with its features."""
        ground, pick = self._ground, self._dice.choice
        near_misses = _parents(each for target in self._live() for each in target.witnesses)
        stocks = [each for each in (self._seeds, self._novel, self._novel, near_misses) if each]
        found: dict[Input, int] = {}
        for turn in range(3 * count):
            is_due = turn % 2 and self._boundaries
            values = self._boundaries.pop() if is_due else self._proposer.varied(pick(pick(stocks)))
            made = ground.form.made(values, Origin.PROPOSED)
            if made and len(made.text) <= MAX_CHARACTERS and made.text not in self._seen:
                self._seen.add(made.text)
                features = ground.features.of(made.values)
                if not (features & self._too_costly or ground.strays(features)):
                    found[made] = features
                    if len(found) == count:
                        break
        return found

    def _tried(self, features: dict[Input, int]) -> list[Candidate]:
        oracle = self._oracle
        oracle.costly.clear()
        allowed = oracle.allowed(list(features))
        candidates = [each for each in oracle.lead(allowed) if len(each.expected) <= MAX_RESULT_BYTES]
        self._learn_costs([features[each] for each in oracle.costly], [features[each] for each in allowed])
        for each in candidates:
            each.features = features[each.input]
        if self._is_thorough:
            oracle.confirm(candidates)
            for each in candidates:
                self._ground.describe_run(each)
        self.candidates += candidates
        self._note_the_new(candidates)
        return candidates

    def _learn_costs(self, costly: list[int], tried: list[int]) -> None:
        for bit, count in Counter(bit for features in costly for bit in each_bit(features)).items():
            if count >= COSTLY_TRIES and 4 * count > 3 * sum(1 for features in tried if features & bit):
                self._too_costly |= bit

    def _note_the_new(self, candidates: list[Candidate]) -> None:
        for each in sorted((each for each in candidates if each.is_agreed), key=_size):
            if each.marks & ~self._marks or each.features & ~self._features:
                self._novel += _parents([each])
                self._marks, self._features = self._marks | each.marks, self._features | each.features

    def _live(self) -> list[Target]:
        def is_live(target: Target) -> bool:
            enough = ENOUGH_FOR_A_PROGRAM if target.is_known else ENOUGH_FOR_A_MUTANT
            return len(target.witnesses) < (enough if self._is_thorough else 1)

        return list(filter(is_live, self._targets))

    def _expose(self, candidates: list[Candidate]) -> None:
        parts = (candidates[:FIRST_LOOK], candidates[FIRST_LOOK:]) if not self.tried else (candidates,)
        for part in parts:
            live = self._live()
            for target in live:
                self._oracle.expose(target, part)
            if not self._is_thorough:
                fresh = (each for each in part if each.input.origin is Origin.PROPOSED)
                self._oracle.confirm([each for each in fresh if any(each in target.exposed_by for target in live)])


def _parents(candidates: Iterable[Candidate]) -> list[Values]:
    return [each.input.values for each in candidates if each.input.values and len(each.input.text) <= MAX_CHARACTERS]


def _size(candidate: Candidate) -> tuple[int, str]:
    return len(candidate.input.text), candidate.input.text
