"""What the vetted inputs show of a task, and which inputs there is reason to doubt."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from operator import or_

from keyvet._generation.dictionary import ValueDictionary
from keyvet._generation.features import Features, each_bit
from keyvet._generation.inputs import Origin
from keyvet._generation.mutator import reordered
from keyvet._generation.selection import Candidate, Doubts, unsafe_features
from keyvet._hardening.oracle import Oracle
from keyvet._hardening.pool import SeedCorpus
from keyvet._languages.python.runner import plain

MAX_RESULT_BYTES = 600
# An input is laborious if it takes this many times the fuel of any vetted one. A fair program may be too slow for it.
WORK_MARGIN, LITTLE_FUEL = 2, 50


class InputDomain:
    def __init__(self, oracle: Oracle, pool: SeedCorpus, pooled: list[Candidate], constants: list[object]) -> None:
        self.oracle, self.form, self.stated = oracle, pool.form, pool.stated
        self.pooled = pooled
        self.minds_luck = False
        self.vetted = [each for each in pooled if each.is_agreed and each.input in pool.vetted]
        self.stock = ValueDictionary(
            (each.input.values for each in self.vetted if each.input.values), constants=constants
        )
        self.features, self._results = Features(self.stock), Features(ValueDictionary(()))
        self._most_fuel = WORK_MARGIN * max((each.fuel for each in self.vetted), default=0) + LITTLE_FUEL
        for each in pooled:
            each.features = self.features.of(each.input.values or ())
            self.describe_run(each)
        self.known = _union(each.features for each in self.vetted)

    def describe_run(self, candidate: Candidate) -> None:
        result = candidate.expected if candidate.raises else plain.decode(candidate.expected)
        candidate.results = self._results.of(result, "result") if len(candidate.expected) < MAX_RESULT_BYTES else 0
        candidate.features |= self.features.laborious if candidate.fuel > self._most_fuel else 0

    def strays(self, features: int) -> bool:
        """With a contract or a validator, that alone says what is valid."""
        return not self.oracle.has_rules and bool(features & self.features.shapes & ~self.known)

    def lucky_among(self, candidates: list[Candidate]) -> set[Candidate]:
        """Those that correct programs differ on once their lists are reordered. They agree by luck, as on a tie."""
        turned = {}
        for each in candidates:
            for values in reordered(each.input.values or ()):
                made = self.form.made(values, Origin.PROPOSED)
                if made and not self.strays(self.features.of(made.values)):
                    turned[made] = each
        twins = self.oracle.lead(self.oracle.allowed(list(turned)))
        self.oracle.confirm(twins)
        return {turned[twin.input] for twin in twins if self.oracle.has_rival_result(twin)}

    def doubts(self, candidates: list[Candidate]) -> Doubts:
        if any(map(self.oracle.has_rival_result, candidates)):
            # If most vetted inputs seem lucky, it is the reordered ones that are outside the task.
            self.minds_luck = 2 * len(self.lucky_among(self.vetted)) < len(self.vetted)
        if self.minds_luck:
            for each in self.lucky_among([each for each in candidates if each.is_agreed]):
                each.features |= self.features.lucky
        remote = self.features.reaches & ~self.known
        examples = _union(each.features for each in self.vetted if each.input.origin is Origin.EXAMPLE)
        counts = Counter(bit for each in self.vetted for bit in each_bit(each.features))
        certain = examples | sum(bit for bit, count in counts.items() if 2 * count > len(self.vetted))
        near = [each for each in candidates if not each.features & remote]
        disputed = unsafe_features([each for each in near if not each.is_too_slow], certain)
        timed = [each for each in near if each.is_agreed or each.is_too_slow]
        return Doubts(remote, self.features.lucky | disputed | unsafe_features(timed, certain | ~self.features.sizes))


def _union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
