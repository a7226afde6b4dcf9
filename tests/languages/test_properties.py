"""Properties that hold for any value, suite or program, checked on generated ones."""

import ast
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keyvet
from keyvet._core.tasks import Task
from keyvet._guest.values import codec, library_types
from keyvet._languages.python.programs.static_analysis import analysis_of
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.display import show_value
from keyvet._languages.python.suites.plan import plan_suite
from keyvet._languages.python.suites.salvage import salvage
from keyvet._languages.python.values import as_literal
from tests.helpers import DOUBLE, read_rows

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
KEYS = SCALARS | st.tuples(SCALARS) | st.frozensets(SCALARS, max_size=3)
LITERALS = st.recursive(
    KEYS | st.sets(KEYS, max_size=3),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)
OTHERS = st.integers(2**300) | st.fractions() | st.decimals(allow_nan=False) | st.datetimes() | st.timedeltas()
TAGS = ["tuple", "dict", "Counter", "defaultdict", "set", "deque", "bytearray", "int", "bytes", "same", "array"]
TAGS += ["handle", *library_types.BUILDERS]
FORGED = st.recursive(
    st.none() | st.integers(-3, 300) | st.sampled_from(["", "ff", "<f8", "|O", "list", "1e999999"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(TAGS), inner, max_size=2),
    max_leaves=8,
)


def encoded(value):
    return codec.dump(codec.describe([value], 1 << 30)[0])


@given(LITERALS | OTHERS)
def test_a_value_is_the_same_after_encoding_and_decoding(value):
    copy = encoding.decode(encoded(value))
    assert (copy, type(copy), encoded(copy)) == (value, type(value), encoded(value))


@given(LITERALS)
def test_a_written_literal_equals_its_value(value):
    assert eval(as_literal(value)) == value


@settings(max_examples=500)
@given(FORGED.map(codec.dump) | st.binary(max_size=12))
def test_forged_values_are_refused_or_described_without_error(data):
    with suppress(codec.Undecodable):
        codec.Decoder(lambda *_: None).value(codec.load(data))
    assert len(show_value(data)) <= 300


LINES = [
    *(f"assert f({x}) == {y}" for x, y in [(1, 2), (2, 4), (2, 5), (None, 0), ("'é'", "'éé'"), (0.1, 3), ([0.1], 0)]),
    *(
        "assert f(0)",
        "assert not f(1)  # no",
        "assert f(1) > 9",
        "assert g(1)",
        "assert True",
        "assert f([1, ",
        "assert f('a",
    ),
    *(
        "r = f(3)",
        "r = f(None)",
        "assert r == 7",
        "want = 3",
        "assert f(1) == want",
        "print(f(None))",
        "x = 1; assert f(x) == 3",
    ),
    *(
        "def test_a():",
        "for x, y in [(1, 2), (2, 5), (None, 1)]:",
        "assert f(x) == y",
        "if f(1):",
        "else:",
        "def f(x): pass",
    ),
    *(
        "try:",
        "except TypeError:",
        "f(None)",
        "assert False",
        "pass",
        "```",
        "Some prose.",
        "",
        "# note",
        ")",
        "return",
    ),
]
SUITES = st.lists(st.tuples(st.sampled_from(["", "", "    "]), st.sampled_from(LINES)).map("".join), max_size=9).map(
    "\n".join
)


@settings(max_examples=300)
@given(SUITES | st.text(max_size=30))
def test_what_is_salvaged_always_parses(text):
    assert isinstance(ast.parse(salvage(text).text), ast.Module)


def audited(tests):
    with tempfile.TemporaryDirectory() as out:
        keyvet.audit(
            [{"task_id": 1, "entry_point": "f", "canonical_solution": DOUBLE[0]}],
            suites=[{"task_id": 1, "test": test} for test in tests],
            programs=[{"task_id": 1, "solution": DOUBLE[1], "label": "correct"}],
            out=out,
        )
        return read_rows(Path(out, "suites.jsonl"))


@settings(max_examples=6)
@given(st.lists(SUITES, min_size=30, max_size=30))
def test_listed_edits_give_the_repaired_suite_and_a_second_audit_changes_nothing(tests):
    rows = audited(tests)
    for test, row, again in zip(tests, rows, audited([row["test"] for row in rows]), strict=True):
        for edit in reversed(row["edits"]):
            assert test[edit["start"] : edit["end"]] == edit["old"]
            test = test[: edit["start"]] + edit["new"] + test[edit["end"] :]
        assert test == row["test"]
        assert (again["edits"], again["status"]) == ([], row["status"])
        if row["cases"]:  # a text with no case is left as it came, whatever its statements do
            exec(f"def f(x): return x * 2\n{test}\nglobals().get('test_a', int)()", {})


BODIES = ["x", "x * 2", "[x]", "x.pop()", "(y for y in x)", "not x", "{x}", "1 / x", "None", "sorted(x)", "f(x)", "g"]
VALUES = ["0", "1", "2", "1.0", "True", "None", "[1]", "[1, 2]", "(1,)", "'a'", "{1: 1}"]
FORMS = ["f({}) == {}", "{1} != f({0})", "f({})", "not f({})", "f({}) is None"]
ASSERTIONS = st.builds(
    lambda form, *sides: "assert " + form.format(*sides), *map(st.sampled_from, (FORMS, VALUES, VALUES))
)


@settings(max_examples=4)
@given(st.lists(st.lists(ASSERTIONS, min_size=1, max_size=3).map("\n".join), min_size=6, max_size=6))
def test_shortcuts_give_the_verdict_of_fresh_processes(tests):
    def verdicts(ending):
        task = Task(1, entry_point="f")
        sources = [f"def f(x): return {body}{ending}" for body in BODIES]
        assert all((plan_suite(test + ending, task).table is None) == bool(ending) for test in tests)
        assert all(analysis_of(source).traceless != bool(ending) for source in sources)
        with tempfile.TemporaryDirectory() as out:
            suites = [{"task_id": 1, "test": test + ending} for test in tests]
            programs = [{"task_id": 1, "solution": source} for source in sources]
            keyvet.grade([{"task_id": 1, "entry_point": "f"}], suites=suites, programs=programs, out=out)
            rows = read_rows(Path(out, "verdicts.jsonl"))
        return [(row["verdict"], row["reason"], row["case"] and row["case"]["line"]) for row in rows]

    assert verdicts("") == verdicts("\nimport os")


@pytest.mark.parametrize(
    "source",
    [
        "def f(x, seen=[]): pass",
        "seen = {}",
        "def f():\n    global n",
        "def f(): f.n = 1",
        "import functools\n@functools.cache\ndef f(): pass",
        "import random",
        "from bisect import __builtins__ as shared",
        "import math\ndef f(): return vars(math)",
        "import typing\ndef f(): return typing.sys",
        "import typing\ndef f():\n    t = typing\n    return t.sys",
        "def f(): return f.__dict__",
        "def f(): return (x for x in ()).gi_frame",
        "def f(x: (seen := [])): pass",
        "class A:\n    seen = []",
        "class A:\n    def __del__(self): pass",
    ],
)
def test_code_that_could_keep_state_is_not_stateless(source):
    assert not analysis_of(source).syntax_error
    assert not analysis_of(source).stateless


@pytest.mark.parametrize(
    "body",
    ["(yield)", "type('A', (), {})", "type(int)('A', (), {}) == 1", "'{0.a}'.format(f)", "int.mro()", "object()"],
)
def test_code_that_could_run_later_or_use_reflection_may_leave_a_trace(body):
    analysis = analysis_of(f"def f(): return {body}")
    assert (analysis.stateless, analysis.traceless) == (True, False)
