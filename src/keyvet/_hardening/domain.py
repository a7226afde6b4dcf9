"""The input domain: which new inputs are within a task, and which of those are risky.

A case on an input that the task does not allow would fail correct programs, and most tasks never say what they allow.
The evidence is the *vetted* inputs, which somebody wrote and the panel confirmed, and the way that the correct programs
behave. Every rule is in terms of features (see `_generation/features.py`).

An input is **invalid**, and is never run, if it has a shape that no vetted input has: a negative number where all were
positive, say, or an unsorted list where all were sorted. A contract or a validator replaces this rule.

A valid input is **risky** if a correct program that we have not seen might still fail it. There are four signs:

- It is *remote*: far larger than any vetted input, or much more work. A fair program may overflow or be too slow.
- It has a feature on which the correct programs often differ. The task probably leaves that kind of input open, so
  where they do agree it may be by chance. A feature of an example, or of most vetted inputs, is never blamed.
- It has a feature of size at which a correct program often runs out of steps.
- It is *lucky*: the programs agree on it, but differ once its lists are reordered, as when they break a tie in their
  own ways. This is checked only if they have been seen to return different results. It is ignored if half of the vetted
  inputs are lucky too, since it must then be the reordered inputs that are outside the task.

The last three make an input *unsafe*. `_generation/selection.py` says what it takes for a risky input to be chosen.
"""

from collections import Counter
from collections.abc import Iterable

from keyvet._generation.dictionary import ValueDictionary
from keyvet._generation.features import FeatureIndex, each_bit
from keyvet._generation.input_mutator import reordered
from keyvet._generation.inputs import Origin
from keyvet._generation.selection import CandidateInput, RiskyFeatures, unsafe_features
from keyvet._hardening.corpus import SeedCorpus
from keyvet._hardening.differential import DifferentialTester
from keyvet._languages.python.runner import encoding

# A longer result is not described, and a new input that has one is not used.
MAX_RESULT_BYTES = 600
# An input is laborious if it takes this many times the steps of any vetted one, and this many more.
WORK_MARGIN = 2
SPARE_STEPS = 50


class InputDomain:
    """What the vetted inputs show of one task. `constants` are the numbers and texts in its programs."""

    def __init__(
        self, tester: DifferentialTester, corpus: SeedCorpus, pooled: list[CandidateInput], constants: list[object]
    ) -> None:
        self.tester = tester
        self.corpus = corpus
        self.pooled = pooled
        self.vetted = [each for each in pooled if each.is_agreed and each.input in corpus.vetted]
        vetted_values = [each.input.values for each in self.vetted if each.input.values]
        self.dictionary = ValueDictionary(vetted_values, constants=constants)
        self.features = FeatureIndex(self.dictionary)
        # Whether lucky inputs are unsafe in this task. That is known only once the search is over.
        self.avoids_luck = False
        self._result_features = FeatureIndex(ValueDictionary(()))
        self._max_steps = WORK_MARGIN * max((each.steps for each in self.vetted), default=0) + SPARE_STEPS
        for candidate in pooled:
            candidate.features = self.features.of(candidate.input.values or ())
            self.add_run_features(candidate)
        self._vetted_features = _features_of_any(self.vetted)

    def add_run_features(self, candidate: CandidateInput) -> None:
        """Add the features that only running an input shows: those of its result, and whether it is laborious."""
        if len(candidate.expected) < MAX_RESULT_BYTES:
            result = candidate.expected if candidate.raises else encoding.decode(candidate.expected)
            candidate.result_features = self._result_features.of(result, "result")
        if candidate.steps > self._max_steps:
            candidate.features |= self.features.laborious

    def excludes(self, features: int) -> bool:
        """Whether these features make an input invalid. They never do if a contract or a validator can decide."""
        if self.tester.can_validate:
            return False
        return bool(features & self.features.shapes & ~self._vetted_features)

    def risky_features(self, candidates: list[CandidateInput]) -> RiskyFeatures:
        """Work out which features are risky, from all the inputs that were tried. Those that are lucky are marked."""
        self._mark_lucky(candidates)
        remote = self.features.remote & ~self._vetted_features
        usual = self._usual_features()
        near = [each for each in candidates if not each.features & remote]
        disputed = unsafe_features([each for each in near if not each.is_too_slow], exempt=usual)
        agreed_or_slow = [each for each in near if each.is_agreed or each.is_too_slow]
        slow = unsafe_features(agreed_or_slow, exempt=usual | ~self.features.sizes)
        return RiskyFeatures(remote, unsafe=self.features.lucky | disputed | slow)

    def lucky_among(self, candidates: list[CandidateInput]) -> set[CandidateInput]:
        """The candidates on which the correct programs' results differ once the input's lists are reordered."""
        originals = {}
        for candidate in candidates:
            for values in reordered(candidate.input.values or ()):
                variant = self.corpus.input_format.from_values(values, Origin.PROPOSED)
                if variant and not self.excludes(self.features.of(variant.values)):
                    originals[variant] = candidate
        variants = self.tester.run_lead(self.tester.valid_among(list(originals)))
        self.tester.confirm(variants)
        return {originals[variant.input] for variant in variants if self.tester.has_rival_result(variant)}

    def _mark_lucky(self, candidates: list[CandidateInput]) -> None:
        if any(map(self.tester.has_rival_result, candidates)):
            self.avoids_luck = 2 * len(self.lucky_among(self.vetted)) < len(self.vetted)
        if self.avoids_luck:
            for candidate in self.lucky_among([each for each in candidates if each.is_agreed]):
                candidate.features |= self.features.lucky

    def _usual_features(self) -> int:
        """The features that the task surely allows: those of its examples, and those of most vetted inputs."""
        usual = _features_of_any(each for each in self.vetted if each.input.origin is Origin.EXAMPLE)
        counts = Counter(bit for each in self.vetted for bit in each_bit(each.features))
        for bit, count in counts.items():
            if 2 * count > len(self.vetted):
                usual |= bit
        return usual


def _features_of_any(candidates: Iterable[CandidateInput]) -> int:
    features = 0
    for candidate in candidates:
        features |= candidate.features
    return features
