"""The parts of hardening that run nothing: layouts, proposals, shrinking, metering and mutants."""

import ast
import marshal
from collections import Counter, deque
from itertools import islice

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from keyvet._core.edits import apply
from keyvet._generation.dictionary import ValueDictionary
from keyvet._generation.features import Features
from keyvet._generation.inference import infer_layout
from keyvet._generation.inputs import Arguments, Origin, StandardInput
from keyvet._generation.mutator import InputMutator
from keyvet._generation.shrinking import simpler
from keyvet._generation.stable_random import StableRandom
from keyvet._guest.program.meter import StepMeter
from keyvet._languages.python.programs.inspection import constants_in
from keyvet._languages.python.programs.metering import metered
from keyvet._languages.python.programs.mutants import mutations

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
    stock = ValueDictionary(seeds, constants=constants_in("def f(x): return x > 1e400 or x in ('a', 2.5, 10**400, 7)"))
    proposer, features, form = InputMutator(stock, StableRandom(seed)), Features(stock), Arguments("f", ())
    before = repr(seeds)
    for each in (*(proposer.varied(one) for one in seeds for _ in range(30)), *islice(simpler(seeds[0]), 30)):
        assert features.of(each)
        if made := form.made(each, Origin.PROPOSED):
            assert eval(f"[{made.text}]") == list(marshal.loads(made.marshalled)) == list(each)
    assert repr(seeds) == before


LAYOUTS = {
    "a counted line": (["3\n1 2 3\n", "2\n7 9\n"], (0, [4]), "1\n4\n"),
    "two lines of one count": (["2 9\n1 2\n3 4\n", "3 7\n1 1 1\n2 2 2\n"], (0, 5, [1], [6, 7]), "1 5\n1\n6\n"),
    "cases": (["2\n1\n5\n3\n1 2 3\n", "1\n2\n4 4\n"], (9, [(9, [1, 2])]), "1\n2\n1 2\n"),
    "edges": (["3\n1 2\n2 3\n", "4\n1 2\n1 3\n1 4\n"], (0, [(1, 2)]), "2\n1 2\n"),
    "a grid": (["2 3\n.#.\n...\n", "3 1\n#\n.\n#\n"], (0, 0, ["##", "."]), "2 2\n##\n..\n"),
    "rows that count themselves": (["2\n0\n2 5 6\n", "1\n1 4\n"], (0, [[7, 7, 7]]), "1\n3 7 7 7\n"),
    "twice the count": (["1\n5 6\n", "3\n1 2 3 4 5 6\n"], (0, [1, 2, 3, 4, 5]), "2\n1 2 3 4\n"),
    "one more than the count": (["1\n5 6\n", "3\n1 2 3 4\n"], (0, [1, 2, 3]), "2\n1 2 3\n"),
    "a line of any length": (["4 5 6\n", "7\n"], ([1, 2],), "1 2\n"),
    "words and decimals": (["ab 0.5\n", "c 12.25\n"], ("x", 3.0), "x 3.0\n"),
}


@pytest.mark.parametrize(("samples", "changed", "written"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout_reads_its_samples_and_keeps_counts_true(samples, changed, written):
    layout = infer_layout(samples)
    assert [layout.written(layout.parsed(sample)) for sample in samples] == samples
    assert layout.written(changed) == written


def test_a_length_that_follows_from_a_count_by_an_unknown_rule_gives_no_layout():
    assert infer_layout(["2\n1 2 3 4\n", "3\n1 2 3 4 5 6 7 8 9\n", "1\n7\n"]) is None


def test_a_token_holds_no_white_space():
    form = StandardInput(infer_layout(["ab\n", "c\n"]))
    made = [form.made((word,), Origin.PROPOSED) for word in ("x", " x", "x\t", "x\n", "")]
    assert [each and each.text for each in made] == ["x\n", None, None, None, None]


def test_a_result_of_any_type_is_described():
    features = Features(ValueDictionary(()))
    assert features.of(Counter("aab")) == features.of({"a": 2, "b": 1})
    assert features.of([bytearray(1)]) != features.of([deque()])


@given(
    st.lists(
        st.lists(st.lists(st.sampled_from(["0", "1", "2", "3", "-1", "a", "0.5"]), max_size=3), max_size=5), max_size=3
    )
)
def test_whatever_layout_is_found_gives_back_the_tokens_of_its_samples(samples):
    texts = ["".join(" ".join(line) + "\n" for line in lines) for lines in samples]
    layout = infer_layout(texts)
    for text in (text for text in texts if layout and text.strip()):
        assert layout.written(layout.parsed(text)).split() == text.split()


PROGRAM = '''
def f(xs: list[int], mode="up") -> int:
    """Adds 1."""
    total = 0
    for at in range(len(xs)):
        if xs[at] < 0 or xs[at] in (7, 8, 9):
            continue
        total += 2 ** xs[at] + len([0] * at) + sum(range(at))
    while total > 40 and mode.lower() != "down":
        total //= 2
    match mode:
        case "none":
            return [x for x in xs if 0 < x <= 3] or None
    return max(total, 1) if xs else 0

def unused(): return 123
'''


def run_metered(source, arguments, fuel):
    compiled = metered(source, with_marks=True)
    meter = StepMeter(compiled.marks)
    meter.fill(namespace := meter.names(), fuel)
    exec(marshal.loads(compiled.code), namespace)
    return namespace["f"](*arguments), meter


@given(st.lists(st.integers(-2, 12), max_size=6), st.sampled_from(["up", "DOWN", "none"]))
def test_metering_changes_no_result(xs, mode):
    exec(PROGRAM, plain := {})
    assert run_metered(PROGRAM, (xs, mode), 10_000)[0] == plain["f"](xs, mode)


def test_marks_tell_a_boundary_from_either_side_of_it():
    marks = [run_metered("def f(n): return n > 10", (n,), 9)[1].marks() for n in (3, 4, 9, 10, 11, 20)]
    assert marks[0] == marks[1] and len(set(marks)) == 5


@pytest.mark.parametrize(
    "body", ["while 1:\n        try: pass\n        except: pass", "sum(range(10**15))", "3**10**n"]
)
def test_fuel_stops_what_would_not_end(body):
    with pytest.raises(StopIteration):
        run_metered(f"def f(n):\n    {body}", (12,), 1000)


def test_mutants_are_of_every_kind_and_leave_alone_what_never_runs():
    edits = mutations(PROGRAM, "f")
    assert {edit.reason for edit in edits} == {"comparison", "boundary", "constant", "operator", "member", "branch"}
    for edit in edits:
        mutant = apply(PROGRAM, [edit])
        assert ast.dump(ast.parse(mutant)) != ast.dump(ast.parse(PROGRAM))
        assert all(part in mutant for part in ('"""Adds 1."""', "return 123", "list[int]"))
