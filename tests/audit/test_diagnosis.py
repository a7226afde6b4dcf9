"""The diagnosis that each kind of faulty case gets, how it is repaired, and the status of the suite."""

import pytest

import keyvet
from tests.helpers import DOUBLE, code, passes_plainly

LENGTH = ["def f(s): return len(s)", "def f(s): return sum(1 for _ in s)"]
STRICT = [
    "def f(x):\n    if x < 0: raise ValueError('negative')\n    return 2 * x",
    "def f(x):\n    if x >= 0: return x + x\n    raise ValueError('negative')",
]
EVEN = ["def f(n): return n % 2 == 0", "def f(n): return not n & 1"]
HALVES = ["def f(xs): return [x / 3 for x in xs]", "def f(xs): return [x * (1 / 3) for x in xs]"]
SORTS = ["def f(xs): xs.sort()", "def f(xs): xs[:] = sorted(xs)"]
COUNTS = [
    "def f(x, seen=[]):\n    seen.append(x)\n    return len(seen)",
    "n = 0\ndef f(x):\n    global n\n    n += 1\n    return n",
]
BASE = "assert f(1) == 2\nassert f(2) == 4\n"

# The last case of each follows two sound ones.
DROPPED = {
    "broken": ["assert ____ == f(1)", "assert g(1) == 2", "assert f(1) == 1 / 0", "assert 1 == 2", "assert f(1) == 'a"],
    "vacuous": [
        "assert True",
        "assert f",
        "assert f(1) == f(1)",
        "assert f(1) == 3 or 4",
        "assert abs(f(1)) >= 0",
        "assert (f(x) == 0 for x in [1])",
        "assert f(1) == 1 or f(1) != 1",
        "x = 4\nassert x == 4",
        "expected = f(3)\nassert f(3) == expected",
        "assert abs(f(3) - f(3)) < 1e-9",
        "assert [f(x) == 0 for x in range(3)]",
        "assert callable(f)",
        "for x in []:\n    assert f(x) == 1",
        "def never():\n    assert f(1) == 9",
        "try:\n    assert f(1) == 9\nexcept AssertionError:\n    print('failed')",
        "try:\n    f(-1)\n    assert False\nexcept Exception:\n    pass",
        "try:\n    f(-1)\nexcept ValueError:\n    pass",
    ],
    "flaky": ["x = __import__('random').randrange(999)\nassert f(x) == -1"],
    "invalid_input": ["assert f(None) == 0", "r = f(None)\nassert r == 0", "assert f(1, 2) == 3"],
    "wrong_value": [
        "assert f(3) == 2 + 2",
        "for n in range(3):\n    assert f(n) == 0",
        "assert f(f(1)) == 2 * 3",
        "assert (f(3) == 7) == True",
        "assert f('a').isupper() == True",
        "bad = [x for x in (1, 2) if f(x) != 2]\nassert bad == []",
    ],
    "invented": [
        "assert f(1) > 5",
        "assert f(1) != 2",
        "assert isinstance(f(1), str)",
        "assert f(1) == f(2)",
        "try:\n    f(-1)\nexcept ValueError:\n    pass\nelse:\n    raise AssertionError",
        "raised = False\ntry:\n    f(-1)\nexcept ValueError:\n    raised = True\nassert raised",
        "raised = False\ntry:\n    f(None)\nexcept TypeError:\n    raised = True\nassert raised",
    ],
}

REWRITTEN = [
    (DOUBLE, "assert f('a') == \"b\"", "assert f('a') == \"aa\""),
    (DOUBLE, "assert f(3) is None", "assert f(3) == 6"),
    (DOUBLE, "assert len(f([1])) == 3", "assert len(f([1])) == 2"),
    (DOUBLE, "assert f(1) == 3 and f(2) == 4 and f(3) == 0", "assert f(1) == 2 and f(2) == 4 and f(3) == 6"),
    (DOUBLE, "got = f(3)\nwant = 7\nassert got == want, want", "got = f(3)\nwant = 6\nassert got == want, want"),
    (DOUBLE, "if f(3) != 7:\n    raise AssertionError", "if f(3) != 6:\n    raise AssertionError"),
    (DOUBLE, "assert abs(f(0.25) - 0.7) < 1e-3", "assert abs(f(0.25) - 0.5) < 1e-3"),
    (DOUBLE, "assert round(f(0.123), 1) == 0.7", "assert round(f(0.123), 1) == 0.2"),
    (DOUBLE, "assert f(-0.25) == 1", "assert abs(f(-0.25) - (-0.5)) <= 1e-09"),
    (DOUBLE, "assert f(1e308) == 1", "assert f(1e308) == float('inf')"),
    (DOUBLE, "x = 1; assert f(3) == 7\r\nassert f(x) == 2\r\n", "x = 1; assert f(3) == 6\r\nassert f(x) == 2\r\n"),
    (
        DOUBLE,
        "for x, y in [(1, 2), (4, 9)]:\n    assert f(x) == y",
        "for x, y in [(1, 2), (4, 8)]:\n    assert f(x) == y",
    ),
    (
        DOUBLE,
        "rows = [{'x': 4, 'y': 9}, {'x': 1, 'y': 2}]\nfor r in rows:\n    assert f(r['x']) == r['y']",
        "rows = [{'x': 4, 'y': 8}, {'x': 1, 'y': 2}]\nfor r in rows:\n    assert f(r['x']) == r['y']",
    ),
    (
        DOUBLE,
        "def same(x, y):\n    assert f(x) == y\nsame(1, 2)\nsame(None, 0)\nsame(4, 9)\n",
        "def same(x, y):\n    assert f(x) == y\nsame(1, 2)\nsame(4, 8)\n",
    ),
    (
        DOUBLE,
        "for x, y in [\n    (1, 2),\n    (None, 0),  # nothing\n    (2, 4),\n]:\n    assert f(x) == y",
        "for x, y in [\n    (1, 2),\n    (2, 4),\n]:\n    assert f(x) == y",
    ),
    (EVEN, "assert f(3) is True\nassert not f(2)", "assert f(3) is False\nassert f(2)"),
    (SORTS, "xs = [2, 1]\nf(xs)\nassert xs == [2, 1]", "xs = [2, 1]\nf(xs)\nassert xs == [1, 2]"),
    (DOUBLE, "```python\nHere they are:\n" + BASE + "```\n", BASE),
    (DOUBLE, "    assert f(1) == 2\n    assert f(2) == 5\n", BASE),
    (DOUBLE, BASE + "print(f(None))\nimport no_such_package\n", BASE),
    (DOUBLE, "def g(x): return 2 * x\ndef f(x): return g(x)\n" + BASE, BASE),
    (DOUBLE, BASE + "def test_bad():\n    r = f(None)\n    assert r == 0\ntest_bad()\n", BASE),
    (DOUBLE, BASE + "r = f(3)\nassert r == 6\nr = f(4\nassert r == 8\n", BASE + "r = f(3)\nassert r == 6\n"),
    (DOUBLE, "```python\nassert f(1) == 2\nassert f(2) == 4```\n", BASE),
    (DOUBLE, BASE + "def test_smoke():\n    f(1)\n    f(None)\n", BASE + "def test_smoke():\n    f(1)\n"),
    (
        DOUBLE,
        "def test_a(): assert f(1) == 2\nif __name__ == '__main__':\n    test_a()\n    test_lost()\n",
        "def test_a(): assert f(1) == 2\nif __name__ == '__main__':\n    test_a()\n",
    ),
    (
        DOUBLE,
        "t = [(1, 3)]\nfor x, y in t: assert f(x) == y\nt = [(2, 5)]\nfor x, y in t: assert f(x) == y\nprint(len(t))",
        "t = [(1, 2)]\nfor x, y in t: assert f(x) == y\nt = [(2, 4)]\nfor x, y in t: assert f(x) == y\nprint(len(t))",
    ),
    (DOUBLE, BASE + "def test_cut():\n    assert f([1,\n        2,\n", BASE),
]


@pytest.mark.parametrize(("diagnosis", "case"), [(name, case) for name, cases in DROPPED.items() for case in cases])
def test_a_faulty_case_is_dropped_with_its_setup(audit, diagnosis, case):
    row = audit(BASE + case)
    assert row["diagnoses"] == ["sound", "sound", diagnosis]
    assert (row["status"], row["test"]) == ("vetted", BASE)


@pytest.mark.parametrize(("references", "before", "after"), REWRITTEN)
def test_a_wrong_value_is_rewritten_and_a_second_audit_changes_nothing(audit, references, before, after):
    row = audit("#\n" + before, references)
    assert row["test"] == "#\n" + after
    assert passes_plainly(references[1], row["test"])
    again = audit(row["test"], references)
    assert again["edits"] == []
    assert set(again["diagnoses"]) == {"sound"}


@pytest.mark.parametrize(
    ("references", "case"),
    [
        (STRICT, "try:\n    f(-1)\nexcept ValueError as e:\n    assert 'neg' in str(e)\nelse:\n    assert False"),
        (STRICT, "def test_it():\n    try:\n        f(-1)\n    except ValueError:\n        return\n    assert False"),
        (STRICT, "for x in (-1, -2):\n    try: f(x)\n    except ValueError: continue\n    assert False"),
        (DOUBLE, "bad = 0\nfor n in (1, 2):\n    if f(n) != 2 * n:\n        bad += 1\nassert bad == 0"),
        (DOUBLE, "xs = [1]\nys = xs\nf(ys)\nassert xs == [1]"),
        (DOUBLE, "try:\n    assert f(3) == 6\nexcept TypeError:\n    assert False"),
        (DOUBLE, "if f(3) != 6:\n    x = 1\n    assert False"),
    ],
)
def test_sound_cases_of_other_shapes_are_kept_byte_for_byte(audit, references, case):
    row = audit(BASE + case, references)
    assert (row["diagnoses"], row["test"], row["diff"]) == (["sound"] * 3, BASE + case, "")


def test_an_accidental_exception_is_sound_only_if_the_task_names_it(audit):
    test = "assert f('a') == 1\nassert f('') == 0\ntry:\n    f(5)\n    assert False\nexcept TypeError:\n    pass"
    assert audit(test, LENGTH)["diagnoses"][-1] == "invented"
    assert audit(test, LENGTH, prompt="Its length. Raise TypeError for a number.")["diagnoses"][-1] == "sound"


def test_floats_in_a_container_get_a_tolerance_without_an_import(audit):
    row = audit("assert f([5, 0]) == [1, 1]\nassert f([]) == []", HALVES)
    assert "import" not in row["test"]
    assert passes_plainly("def f(xs): return [x / 3 + 1e-15 for x in xs]", row["test"])
    assert not passes_plainly("def f(xs): return [x / 3 + 1e-6 for x in xs]", row["test"])
    assert not passes_plainly("def f(xs): return tuple(x / 3 for x in xs) or []", row["test"])
    assert audit(row["test"], HALVES)["edits"] == []


def test_an_expectation_that_two_cases_share_is_never_rewritten(audit):
    row = audit("want = 2\nassert f(1) == want\nassert f(2) == want\nassert f(3) == 6\n")
    assert row["test"] == "want = 2\nassert f(1) == want\nassert f(3) == 6\n"


def test_cases_after_a_removed_one_are_diagnosed_again(audit):
    row = audit("assert f(0) == 1\nassert f(-1) == 2\nassert f(0) == 3\n", COUNTS, contract="assert x >= 0")
    assert row["diagnoses"] == ["sound", "invalid_input", "wrong_value"]
    assert row["test"] == "assert f(0) == 1\nassert f(0) == 2\n"


def test_a_panel_may_differ_in_what_the_case_does_not_look_at(audit):
    references = ["def f(s): return list(set(s))", "def f(s): return sorted(set(s))"]
    assert audit("assert sorted(f('abca')) == ['a', 'b', 'c']", references)["diagnoses"] == ["sound"]


@pytest.mark.parametrize(
    "body", ["list(set('ab'))[0] == 'a'", "__import__('random').random() < 0.5", "__import__('time').time()"]
)
def test_a_result_that_depends_on_chance_is_flaky(audit, body):
    references = [f"def f(x): return {body} if x == 9 else 2 * x", "def f(x): return True if x == 9 else x + x"]
    assert audit(BASE + "assert f(9) == True", references)["diagnoses"] == ["sound", "sound", "flaky"]


def test_one_case_that_hangs_the_panel_does_not_hide_the_rest(audit):

    references = [f"def f(x):\n    while x < 0: pass\n    return {value}" for value in ("2 * x", "x + x")]
    options = keyvet.Options(limits=keyvet.Limits(cpu_seconds=0.2))
    for call in ("f(-1)", "f(0 - 1)"):
        row = audit(f"assert {call} == 0\nassert f(1) == 3\nassert f(2) == 4\n", references, options)
        assert (row["diagnoses"], row["test"]) == (["invalid_input", "wrong_value", "sound"], BASE)


def test_evidence_says_who_said_what(audit):
    row = audit(BASE + "assert f([]) == 0\n", ["def f(x): return 2 * x if x else 0", "def f(x): return x + x + 0"])
    case = row["cases"][2]
    assert (case["line"], case["diagnosis"], case["action"]) == (3, "disputed", "set_aside")
    assert (case["evidence"]["input"], case["evidence"]["expected"]) == ("f([])", "0")
    first, second = case["evidence"]["panel"]
    assert first == {"program_id": "canonical_solution", "did": "returned 0", "value": "0"}
    assert second["did"].startswith("raised TypeError")
    assert "-assert f([]) == 0\n" in row["diff"]


@pytest.mark.parametrize(
    "example",
    [
        ">>> f(3)\n    7",
        "f(3) => 7",
        ">>> n = 3\n    >>> print(f(x=n))\n    7",
        "f(3)  # Output: 7",
        "f(3) = 7, f(1) = 2",
        "* f(3) ➞ 7  # seven",
        "f(3) should return 7.",
        "Input: x = 3\n    Output: 7",
        "Examples:\n    - 1 -> 2\n    - 3 -> 7",
        "For example: `3` => `7`.",
    ],
)
def test_examples_in_the_text_are_never_overwritten(audit, example):
    row = audit(BASE + "assert f(3) == 7", prompt=f'def f(x):\n    """Double it.\n    {example}\n    """\n')
    assert (row["diagnoses"][-1], row["status"]) == ("spec_conflict", "provisional")


@pytest.mark.parametrize(
    ("test", "references", "status"),
    [
        ("", DOUBLE, "unusable"),
        ("assert not f(1)\nassert not f(3)", EVEN, "weak"),
        ("for n in (2, 4):\n    assert f(n) == True", EVEN, "weak"),
        ("assert f(1) != 5", DOUBLE, "weak"),
        (BASE, ["def f(x) return", "def f(x): return x + x"], "provisional"),
        (BASE, ["def f(x) return"], "unproven"),
        (BASE, ["def f(x):\n    import no_such_package"], "unproven"),
        (BASE, [DOUBLE[0], DOUBLE[0] + "\nprint(f(2))"], "provisional"),
        ("ok = f(2) == 4\nassert ok", DOUBLE, "weak"),
    ],
)
def test_a_suite_gets_the_first_status_that_fits(audit, test, references, status):
    assert audit(test, references)["status"] == status


def test_an_arrow_before_any_word_of_examples_is_not_one(audit):
    assert audit(BASE, prompt="Grades are\n1 -> 'A'\nDouble the grade.")["status"] == "vetted"


def test_trusted_programs_share_a_process_with_a_suite_that_needs_it(audit):
    references = ["def f(q): return 2 * q.maxsize", "def f(q): return q.maxsize + q.maxsize"]
    test = code("""
        from queue import Queue
        assert f(Queue(1)) == 2
        assert f(Queue(2)) == 5
    """)
    row = audit(test, references)
    assert (row["test"], row["shared_process"]) == (test.replace("5", "4"), True)
