"""Mutating, shrinking and describing inputs of any type."""

import marshal
from collections import Counter, deque
from itertools import islice

from hypothesis import example, given
from hypothesis import strategies as st

from keyvet._generation.dictionary import ValueDictionary
from keyvet._generation.features import FeatureIndex
from keyvet._generation.input_mutator import InputMutator
from keyvet._generation.inputs import CallFormat, Origin
from keyvet._generation.shrinking import simpler
from keyvet._generation.stable_random import StableRandom
from keyvet._languages.python.programs.inspection import constants_in

scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8) | st.binary(max_size=3)
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=2) | st.integers(), inner, max_size=3)
        | st.sets(st.integers() | st.text(max_size=2), max_size=3)
    ),
    max_leaves=8,
)


@given(st.lists(st.lists(values, max_size=3).map(tuple), min_size=1, max_size=4), st.text(max_size=3))
@example([([10**400, 1.5], -(10**400), float("inf")), ([2.5], 3, 1)], "")
def test_any_input_can_be_varied_shrunk_and_described_and_is_written_as_it_is_run(seeds, seed):
    dictionary = ValueDictionary(
        seeds, constants=constants_in("def f(x): return x > 1e400 or x in ('a', 2.5, 10**400, 7)")
    )
    mutator = InputMutator(dictionary, StableRandom(seed))
    features = FeatureIndex(dictionary)
    input_format = CallFormat("f", ())
    before = repr(seeds)
    for each in (*(mutator.mutate(one) for one in seeds for _ in range(30)), *islice(simpler(seeds[0]), 30)):
        assert features.of(each)
        if made := input_format.from_values(each, Origin.PROPOSED):
            assert eval(f"[{made.text}]") == list(marshal.loads(made.marshalled)) == list(each)
    assert repr(seeds) == before


def traits_of(value, features):
    mask = features.of(value)
    return {feature for feature, bit in features._bits.items() if mask & bit}


@given(st.lists(st.lists(values, max_size=3).map(tuple), min_size=1, max_size=4))
@example([([1, 1.0, True], "1"), ([True], 1), ([1.0], True)])
def test_the_features_of_an_input_do_not_depend_on_those_before_it(inputs):
    dictionary = ValueDictionary(inputs[:1])
    used = FeatureIndex(dictionary)
    for each in inputs:
        assert traits_of(each, used) == traits_of(each, FeatureIndex(dictionary))


def test_a_result_of_any_type_is_described():
    features = FeatureIndex(ValueDictionary(()))
    assert features.of(Counter("aab")) == features.of({"a": 2, "b": 1})
    assert features.of([bytearray(1)]) != features.of([deque()])
