"""Long tables, whose calls go in batches and are seldom cached, get the same verdicts as single calls do."""

import marshal
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import keyvet
from keyvet._guest.values import codec
from keyvet._guest.values.conversation import encode_request
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.batched_calls import MIN_BATCHED_ENTRIES
from keyvet._languages.python.runner.messages import prepare_call
from keyvet._languages.python.runner.session import PythonSession
from tests.helpers import read_rows

SIZE, LATE = 3 * MIN_BATCHED_ENTRIES, 150
OPTIONS = keyvet.Options(jobs=1, limits=keyvet.Limits(cpu_seconds=0.2, result_mb=0.01))
DEEPEST = "def deepest():\n    try: return deepest() + 1\n    except RecursionError: return 0\n"
# What each program does on one late case, and how that ends.
LATE_ACTIONS = {
    "pass": None,
    "xs.append(0)": None,
    "return n + 0.0": None,
    "return -1": "wrong_answer",
    "return xs, xs": "wrong_answer",
    "return iter(xs)": "wrong_answer",
    "return 1 // 0": "exception",
    "return 'x' * 20000": "oversized",
    "xs.extend(range(20000))": "oversized",
    "return [0] * 10**10": "memory",
    "while True: pass": "timeout",
}
SUITES = {
    "assertions": {"test": "\n".join(f"assert f([{n}]) == {n}" for n in range(SIZE))},
    "pairs": {"input_output": {"fn_name": "f", "inputs": [[[n]] for n in range(SIZE)], "outputs": list(range(SIZE))}},
}


def graded(suite, sources, out):
    programs = [{"task_id": 1, "solution": source} for source in sources]
    result = keyvet.grade([{"task_id": 1, "entry_point": "f", **suite}], programs=programs, out=out, options=OPTIONS)
    return [(row["reason"], row["case"]) for row in read_rows(out / "verdicts.jsonl")], result.processes


@pytest.mark.parametrize("form", SUITES)
def test_a_late_case_is_judged_as_in_a_fresh_process(form, fresh):
    sources = [
        f"def f(xs):\n    n = xs[0]\n    if n == {LATE}:\n        {action}\n    return n" for action in LATE_ACTIONS
    ]
    rows, _ = graded(SUITES[form], sources, out := fresh())
    assert [reason for reason, _ in rows] == list(LATE_ACTIONS.values())
    assert {case["line"] for _, case in rows if case} == {LATE + 1}
    assert rows == graded(SUITES[form], [f"{source}\nimport os" for source in sources], fresh())[0]
    assert graded(SUITES[form], sources, out) == (rows, 0)


def test_calls_after_a_failure_change_nothing(fresh):
    hangs_next = f"def f(xs):\n    while xs[0] > {LATE}: pass\n    return xs[0] - (xs[0] == {LATE})"
    rows, _ = graded(SUITES["pairs"], [hangs_next, "def f(xs): return xs[0]"], fresh())
    assert [reason for reason, _ in rows] == ["wrong_answer", None]


def test_a_program_can_recurse_as_far_in_every_way(fresh):
    source = f"{DEEPEST}def f(xs): return deepest()"
    [brief, full], _ = graded(SUITES["pairs"], [source, f"{source}\nimport os"], fresh())
    assert brief == full
    depths = [int(full[1]["got"]) + more for more in (-1, 0, 1)]
    sources = [f"{DEEPEST}def f(xs): return xs[0] + (xs[0] == {LATE} and deepest() - {depth})" for depth in depths]
    assert [reason for reason, _ in graded(SUITES["pairs"], sources, fresh())[0]] == [
        "wrong_answer",
        None,
        "wrong_answer",
    ]


@pytest.mark.parametrize("last", ["", "\u00e9\ud800", '"', "\\", "\n", "\0"])
def test_a_long_text_crosses_unchanged(last):
    text = "x" * 2 * codec.LONG_TEXT + last
    assert codec.dump(text) == codec.dump([text])[1:-1]


def test_only_arguments_that_marshal_keeps_as_they_are_go_in_its_form():
    def prepared(value):
        return prepare_call(encode_request("call", "f", [], codec.describe([value], 1000)))[2]

    kept = [(1, 2.0, True), {"a{": [None]}, b"x", 1 << 300]
    assert repr(marshal.loads(prepared(kept))) == repr([kept])
    assert not any(map(prepared, (bytearray(b"x"), {1}, [frozenset("a")], range(2))))


@pytest.mark.parametrize("from_reference", [False, True])
def test_large_values_are_known_by_their_digests_and_judged_the_same(from_reference, fresh):
    right = "def f(n): return [n] * 2500"
    pairs = {"fn_name": "f", "inputs": [[n] for n in range(MIN_BATCHED_ENTRIES)]}
    outputs = {} if from_reference else {"outputs": [[n] * 2500 for n in range(MIN_BATCHED_ENTRIES)]}
    sources = {
        right: None,
        "def f(n): return [n for _ in range(2500)]": None,
        "def f(n): return [n] * 2499 + [n + 0.0]": None,
        "from collections import deque\ndef f(n): return deque([n] * 2500)": None,
        "from collections import deque\ndef f(n): return deque([min(n, 49)] * 2500)": 51,
        "def f(n): return [n] * 2499 + [n - (n == 60)]": 61,
        "def f(n): return [n + (n == 20)] * 2500": 21,
        "def f(n): return [n] * 2500 if n < 30 else 0": 31,
    }
    task = {"task_id": 1, "canonical_solution": right, "input_output": pairs | outputs}
    programs = [{"task_id": 1, "solution": source} for source in sources]
    out = keyvet.grade([task], programs=programs, out=fresh(), options=keyvet.Options(jobs=1)).out
    assert [row["case"] and row["case"]["line"] for row in read_rows(out / "verdicts.jsonl")] == [*sources.values()]


def test_a_long_text_is_known_by_its_digest(fresh):
    right = "def f(n): return 'ab' * 2500 + str(n)"
    sources = {
        "def f(n): return f\"{'ab' * 2500}{n}\"": None,
        "def f(n): return 'ab' * 2500 + str(n + (n == 40))": 41,
        "def f(n): return ('ab' * 2500 + str(n)).encode() if n == 30 else 'ab' * 2500 + str(n)": 31,
    }
    pairs = {"fn_name": "f", "inputs": [[n] for n in range(MIN_BATCHED_ENTRIES)]}
    task = {"task_id": 1, "canonical_solution": right, "input_output": pairs}
    programs = [{"task_id": 1, "solution": source} for source in sources]
    out = keyvet.grade([task], programs=programs, out=fresh(), options=keyvet.Options(jobs=1)).out
    assert [row["case"] and row["case"]["line"] for row in read_rows(out / "verdicts.jsonl")] == [*sources.values()]


REFERENCE_ACTIONS = [
    *(action for action in LATE_ACTIONS if "while" not in action),
    "return float('nan')",
    "return [float('nan')]",
    "return {'a', 'b'}",
    "return [n] * 2000",
]
INPUTS_ALONE = {"fn_name": "f", "inputs": SUITES["pairs"]["input_output"]["inputs"]}


@settings(max_examples=2, phases=[Phase.generate])
@given(
    st.lists(
        st.dictionaries(st.integers(0, SIZE), st.sampled_from(REFERENCE_ACTIONS), max_size=3), min_size=4, max_size=4
    )
)
def test_a_reference_is_judged_by_the_results_that_it_gave_as_by_another_run(drawn):
    def verdicts(ending):
        tasks, programs = [], []
        for number, actions in enumerate([*({LATE: action} for action in REFERENCE_ACTIONS), *drawn]):
            branches = "".join(f"    if n == {at}:\n        {action}\n" for at, action in actions.items())
            source = f"def f(xs):\n    n = xs[0]\n{branches}    return n\n"
            tasks.append({"task_id": number, "canonical_solution": source, "input_output": INPUTS_ALONE})
            programs.append({"task_id": number, "solution": source + ending})
        with tempfile.TemporaryDirectory() as out:
            keyvet.grade(tasks, programs=programs, out=out, options=OPTIONS)
            return [(row["reason"], row["case"]) for row in read_rows(Path(out, "verdicts.jsonl"))]

    assert verdicts("") == verdicts("import os")


def test_a_reference_that_was_slow_on_one_call_is_not_judged_by_the_result_that_it_gave(fresh):
    source = "def f(xs):\n    for _ in range(-xs[0]): pass\n    return 0\n"
    pairs = {"fn_name": "f", "inputs": [*INPUTS_ALONE["inputs"], [[-75_000_000]]]}
    prompt = 'def f(xs):\n    """Zero."""\n'
    task = {"prompt": prompt, "canonical_solution": source, "contract": "assert xs[0] >= 0", "input_output": pairs}
    [same, other], _ = graded(task, [source, f"{source}# another"], fresh())
    assert same == other


def test_a_reference_is_asked_for_each_result_once(fresh, monkeypatch):
    call_batch, answered = PythonSession.call_batch, []

    def counted(*arguments):
        seconds, values = call_batch(*arguments)
        answered.extend(values)
        return seconds, values

    monkeypatch.setattr(PythonSession, "call_batch", counted)
    graded({"canonical_solution": "def f(xs): return xs[0]", "input_output": INPUTS_ALONE}, ["f = abs"], fresh())
    assert len(answered) == SIZE


SCALARS = st.none() | st.booleans() | st.integers(-(1 << 257), 1 << 257) | st.floats() | st.text(st.characters())


@given(st.recursive(SCALARS | st.just("\ud800"), st.lists))
def test_a_value_with_no_tag_is_read_back_as_it_was(value):
    data = encoding.encode(value)
    assert repr(encoding.decode(data)) == repr(encoding.as_json(data)) == repr(value)
