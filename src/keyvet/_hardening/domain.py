"""The input domain: which new inputs are within a task, and which of those are risky.

A case on an input that the task does not allow would fail correct programs, and most tasks never say what they allow.
The evidence is the *vetted* inputs, which somebody wrote and the panel confirmed, and the way that the correct programs
behave. Every rule is in terms of features (see `_generation/features.py`).

An input is **invalid**, and is never run, if it breaks a rule of the task's text, or has a shape that no vetted input
has and the text does not allow: a negative number where all were positive, say, or an unsorted list where all were
sorted. A contract or a validator replaces both rules.

A test that a model wrote is no evidence that its input is valid. So a shape is **doubtful** unless a sure input has it,
the text speaks of it, or it is usual among the vetted inputs. A doubtful input needs something to vouch for it: several
other programs that agree with the lead, or a branch of the lead that only doubtful inputs take, which shows
that its author had such inputs in mind. A result of a new type is vouched for only by other programs, since the lead
may have fallen through to it. An input is *ordinary* if it is neither doubtful nor remote.

A program that is labelled wrong and passes all else shows that the task is wider than its tests. So where there are
such labels, the search also tries one edge at a time that no vetted input has. Nothing vouches for those.

A valid input is **risky** if a correct program that we have not seen might still fail it. There are five signs:

- It is *remote*: far larger than any vetted input, or much more work. A fair program may overflow or be too slow.
  So is a doubtful input that only agreement vouches for, since programs can agree by chance outside the task.
- It has a feature on which the correct programs often differ. The task probably leaves that kind of input open, so
  where they do agree it may be by chance. A feature of an example, or of most vetted inputs, is never blamed.
- It has a feature of size at which a correct program often runs out of steps.
- It has a number so large that the programs, which all use floats, may have rounded it.
- It is *lucky*: the programs agree on it, but differ once its lists are reordered, as when they break a tie in their
  own ways. This is checked only if they have been seen to return different results. It is ignored if half of the vetted
  inputs are lucky too, since it must then be the reordered inputs that are outside the task.

The last four make an input *unsafe*, as does having nothing to vouch for it. With no second program, so does the first.
`_generation/selection.py` says what it takes for a risky input to be chosen.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from operator import or_
from types import NoneType
from typing import Any

from keyvet._generation.argument_rules import SHAPES_OF_ORDER, Parameter, read_rules
from keyvet._generation.dictionary import ValueDictionary, children, values_by_place
from keyvet._generation.features import FeatureIndex, each_bit
from keyvet._generation.input_mutator import reordered
from keyvet._generation.inputs import CallFormat, Input, Origin
from keyvet._generation.selection import CandidateInput, RiskyFeatures, unsafe_features
from keyvet._hardening.corpus import SeedCorpus
from keyvet._hardening.differential import DifferentialTester
from keyvet._languages.python.programs.inspection import parameters_of, uses_floats
from keyvet._languages.python.runner import encoding

# A longer result is not described, and a new input that has one is not used.
MAX_RESULT_BYTES = 600
# An input is laborious if it takes this many times the steps of any vetted one, and this many more.
WORK_MARGIN = 2
SPARE_STEPS = 50
# A shape is usual if this share of the vetted inputs have it, or this share of the suites do.
USUAL_SHARE_OF_INPUTS = 0.3
USUAL_SHARE_OF_SUITES = 0.9
# How many programs besides the lead must agree on a doubtful input.
MIN_OPINIONS = 3
# They must also be this many times as many as the attempts that dissent.
MIN_ODDS = 2
# The square of such an input, or such a result, has more digits than a float holds.
MAX_EXACT_INPUT, MAX_EXACT_RESULT = 2**26, 2**50


class InputDomain:
    """What the text and the vetted inputs show of one task. `constants` are the numbers and texts in its programs."""

    def __init__(
        self,
        tester: DifferentialTester,
        corpus: SeedCorpus,
        pooled: list[CandidateInput],
        constants: list[object],
        tries_new_edges: bool,
    ) -> None:
        self.tester = tester
        self.corpus = corpus
        self.function = corpus.input_format.function
        vetted = [each for each in pooled if each.is_agreed and each.input in corpus.vetted]
        sure = [each.input.values or () for each in vetted if each.input in corpus.sure]
        known = [each.input.values or () for each in vetted]
        self.rules = read_rules(tester.executor.task.prompt, list(self._parameters(vetted)), sure, known)
        self.pooled = [each for each in pooled if tester.can_validate or self.rules.allows(each.input.values or ())]
        self.vetted = [each for each in vetted if each in self.pooled]
        vetted_values = [each.input.values for each in self.vetted if each.input.values]
        self.dictionary = ValueDictionary(vetted_values, constants=[*self.rules.bounds, *constants])
        for path, alphabet in self.rules.alphabets.items():
            self.dictionary.places[path].stated_alphabet = alphabet
        self.features = FeatureIndex(self.dictionary, self.rules.is_stated)
        # Whether lucky inputs are unsafe in this task. That is known only once the search is over.
        self.avoids_luck = False
        self._tries_new_edges = tries_new_edges
        # The ways that the lead's conditions turn out on ordinary inputs.
        self._ordinary_outcomes = 0
        self._result_features = FeatureIndex(ValueDictionary(()))
        self._features_of_result = cache(self._describe_result)
        self._max_steps = WORK_MARGIN * max((each.steps for each in self.vetted), default=0) + SPARE_STEPS
        self._may_round = all(uses_floats(program.source) for program in tester.programs)
        for candidate in self.pooled:
            candidate.features = self.features.of(candidate.input.values or ())
        self._doubtful = self._doubtful_shapes()
        self._result_types = self._usual_result_types()
        self._vetted_features = _features_of_any(self.vetted)
        for candidate in self.pooled:
            self.add_run_features(candidate)
        self._vetted_branches = reduce(or_, (each.lead_branches for each in self.vetted), 0)

    @property
    def opinions(self) -> int:
        """How many programs besides the lead are taken to be correct."""
        return len(self.tester.programs) - 1

    @property
    def has_unread_demand(self) -> bool:
        """Whether a new input may break a rule of the text, with nothing to show that it does."""
        return bool(self.rules.unread) and not (self.tester.can_validate or self.opinions)

    def add_run_features(self, candidate: CandidateInput) -> None:
        """Add the features that only running an input shows: those of its result, and whether it is laborious."""
        if len(candidate.expected) < MAX_RESULT_BYTES:
            candidate.result_features = self._features_of_result(candidate.expected, candidate.raises)
        if candidate.steps > self._max_steps:
            candidate.features |= self.features.laborious
        if candidate.input not in self.corpus.sure:
            if not (self.tester.can_validate or self._result_types.issuperset(self._result_types_of(candidate))):
                candidate.features |= self.features.new_result
            if self._may_round and not self.corpus.is_backed(candidate.input) and _may_be_rounded(candidate):
                candidate.features |= self.features.rounded
        if self.takes_its_own_branch(candidate) and self.is_ordinary(candidate):
            self._ordinary_outcomes |= candidate.lead_outcomes

    def _describe_result(self, expected: bytes, raises: bool) -> int:
        return self._result_features.of(expected if raises else encoding.decode(expected), "result")

    def excludes(self, given: Input, features: int) -> bool:
        """Whether an input with these features is invalid. It never is if a contract or a validator can decide."""
        if self.tester.can_validate:
            return False
        unseen = features & self._unseen
        if self._tries_new_edges and unseen.bit_count() == 1:
            unseen &= ~self.features.edges | (self.features.named(SHAPES_OF_ORDER) if self.rules.speaks_of_order else 0)
        return bool(unseen) or not self.rules.allows(given.values or ())

    def is_ordinary(self, candidate: CandidateInput, whatever_its_size: bool = False) -> bool:
        odd = self._doubtful | self._unseen | self.features.new_result
        return not candidate.features & (odd if whatever_its_size else odd | self._remote | self.features.rounded)

    def has_unseen_shape(self, candidate: CandidateInput) -> bool:
        return bool(candidate.features & self._unseen)

    def takes_its_own_branch(self, candidate: CandidateInput) -> bool:
        """Whether one of the lead's conditions turns out on this input as it has on no ordinary one."""
        return bool(candidate.lead_outcomes & ~self._ordinary_outcomes)

    def takes_a_new_branch(self, candidate: CandidateInput) -> bool:
        """Whether the lead goes a way on this input that it goes on no vetted one."""
        return bool(candidate.lead_branches & ~self._vetted_branches)

    def mark_unvouched(self, candidates: list[CandidateInput]) -> None:
        """Mark each input that needs something to vouch for it, and has nothing, or only the agreement of programs."""
        for candidate in candidates if not self.tester.can_validate else ():
            if candidate.input in self.corpus.sure:
                continue
            if not self._is_vouched_for(candidate):
                candidate.features |= self.features.unvouched
            elif not self.is_ordinary(candidate, whatever_its_size=True) and not self.takes_its_own_branch(candidate):
                candidate.features |= self.features.only_agreed

    def _is_vouched_for(self, candidate: CandidateInput) -> bool:
        features = candidate.features
        opinions = self.opinions + candidate.backers
        if features & self._unseen:
            return False
        is_new = candidate.input.origin in (Origin.PROPOSED, Origin.SHRUNK)
        if not opinions and (features & self._remote or (is_new and self.rules.unread)):
            return False
        if features & self.features.new_result:
            return opinions >= MIN_OPINIONS and not candidate.dissenters
        is_supported = opinions >= max(MIN_OPINIONS, MIN_ODDS * candidate.dissenters)
        return not features & self._doubtful or self.takes_its_own_branch(candidate) or is_supported

    @property
    def _unseen(self) -> int:
        """The shapes that no vetted input has, and the text does not allow."""
        return 0 if self.tester.can_validate else self.features.shapes & ~self._vetted_features & ~self.features.stated

    def is_plain_result(self, candidate: CandidateInput, max_bytes: int) -> bool:
        """Whether the result of a large input is short, of a usual type, and cannot have been rounded."""
        self.add_run_features(candidate)
        is_odd = candidate.features & (self.features.new_result | self.features.rounded)
        is_float = encoding.may_hold_fraction(candidate.expected)
        return len(candidate.expected) <= max_bytes and not (is_odd or is_float or candidate.raises)

    @property
    def _remote(self) -> int:
        return self.features.remote & ~self._vetted_features & ~self.features.stated

    def risky_features(self, candidates: list[CandidateInput]) -> RiskyFeatures:
        """Work out which features are risky, from all the inputs that were tried. Those that are lucky are marked."""
        self._mark_lucky(candidates)
        remote = self._remote
        usual = self._usual_features()
        near = [each for each in candidates if not each.features & remote]
        disputed = unsafe_features([each for each in near if not each.is_too_slow], exempt=usual)
        agreed_or_slow = [each for each in near if each.is_agreed or each.is_too_slow]
        slow = unsafe_features(agreed_or_slow, exempt=usual | ~self.features.sizes)
        self.mark_unvouched(candidates)
        unsafe = self.features.lucky | self.features.rounded | self.features.unvouched | disputed | slow
        return RiskyFeatures(remote | self.features.only_agreed, unsafe)

    def lucky_among(self, candidates: list[CandidateInput]) -> set[CandidateInput]:
        """The candidates on which the correct programs' results differ once the input's lists are reordered."""
        originals = {}
        for candidate in candidates:
            for values in reordered(candidate.input.values or ()):
                variant = self.corpus.input_format.from_values(values, Origin.PROPOSED)
                if variant and not self.excludes(variant, self.features.of(variant.values)):
                    originals[variant] = candidate
        variants = self.tester.run_lead(self.tester.valid_among(list(originals)))
        self.tester.confirm(variants)
        return {originals[variant.input] for variant in variants if self.tester.has_rival_result(variant)}

    def _parameters(self, vetted: list[CandidateInput]) -> Iterator[Parameter]:
        form = self.corpus.input_format
        if isinstance(form, CallFormat):
            yield from (Parameter(name, f".{position}") for position, name in enumerate(form.parameters))
            return
        invocations = {each.path: each for candidate in vetted for each in candidate.input.values or ()}
        for path, each in invocations.items():
            called = re.findall(r"(\w+)\(\{\}\)", each.template)
            names = parameters_of(self.tester.programs[0].source, called[0]) if called else []
            names = [*names[: len(each.arguments) - len(each.keywords)], *each.keywords]
            yield from (
                Parameter(name, place) for name, (place, _) in zip(names, children(path, each.arguments), strict=False)
            )

    def _doubtful_shapes(self) -> int:
        """The shapes of vetted inputs that are not usual, and that neither a sure input nor the text has."""
        features, corpus = self.features, self.corpus
        if self.tester.can_validate:
            return 0
        vouched = features.stated | features.named(self.rules.mentioned)
        vouched |= 0 if self.rules.speaks_of_order else features.named(SHAPES_OF_ORDER)
        vouched |= _features_of_any(each for each in self.vetted if each.input in corpus.sure)
        by_input = {each.input: each for each in self.vetted}
        stated = [inputs for plan, inputs in corpus.stated_inputs.items() if plan in corpus.repaired]
        by_suite = [_features_of_any(by_input[each] for each in inputs if each in by_input) for inputs in stated]
        doubtful = 0
        for shape in each_bit(_features_of_any(self.vetted) & features.shapes & ~vouched):
            place = features.at_the_place_of(shape)
            having = [bool(each.features & shape) for each in self.vetted if each.features & place]
            is_usual = sum(having) >= USUAL_SHARE_OF_INPUTS * len(having)
            in_suites = sum(bool(each & shape) for each in by_suite)
            if not is_usual and in_suites < USUAL_SHARE_OF_SUITES * max(len(by_suite), 1):
                doubtful |= shape
        return doubtful

    def _usual_result_types(self) -> set[tuple[str, type]]:
        """The types in the results of undoubted inputs. None is what a program falls through to, so it needs more."""
        undoubted = [each for each in self.vetted if not each.features & self._doubtful]
        counts = Counter(kind for each in undoubted for kind in self._result_types_of(each))
        sure = {kind for each in self.vetted if each.input in self.corpus.sure for kind in self._result_types_of(each)}
        least_for_none = 0 if "NoneType" in self.rules.mentioned else USUAL_SHARE_OF_INPUTS * len(undoubted)
        return sure | {kind for kind, count in counts.items() if kind[1] is not NoneType or count >= least_for_none}

    def _result_types_of(self, candidate: CandidateInput) -> set[tuple[str, type]]:
        """The type of a result with its place, and likewise any None among its items."""
        if candidate.raises:
            return set()
        types = set()
        for path, value in self.corpus.input_format.results_of(candidate.input, encoding.decode(candidate.expected)):
            types.add((path, int if type(value) is float else type(value)))
            # A tree's list of values has None for each missing child.
            if (
                type(value) in (list, tuple)
                and any(item is None for item in value)
                and isinstance(self.corpus.input_format, CallFormat)
            ):
                types.add((f"{path}[]", NoneType))
        return types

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


def _may_be_rounded(candidate: CandidateInput) -> bool:
    """Whether a result that is compared exactly rests on numbers that a float may not hold."""

    def integers_in(value: Any) -> list[int]:
        return [abs(each) for found in values_by_place([(value,)]).values() for each in found if type(each) is int]

    result = None if candidate.raises else encoding.decode(candidate.expected)
    if type(result) is float:
        return False
    is_huge = max(integers_in(result), default=0) >= MAX_EXACT_RESULT
    return is_huge or max(integers_in(candidate.input.values), default=0) >= MAX_EXACT_INPUT


def _features_of_any(candidates: Iterable[CandidateInput]) -> int:
    features = 0
    for candidate in candidates:
        features |= candidate.features
    return features
