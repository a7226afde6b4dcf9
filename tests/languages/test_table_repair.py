"""Tables of cases, wherever a suite keeps them, and the expectations that can be traced to a literal."""

import pytest

from tests.helpers import code

EXTREMES = ["def f(xs): return min(xs), max(xs)", "def f(xs): return sorted(xs)[0], sorted(xs)[-1]"]
STRICT = [f"def f(x):\n    if x < 0: raise ValueError('negative')\n    return {body}" for body in ("2 * x", "x + x")]
FAULTY, REPAIRED = "[(1, 2), (2, 5), (3, 6), (None, 0)]", "[(1, 2), (2, 4), (3, 6)]"
MARK = "pytest.mark.parametrize"
TEST = "def test_it(x, want): assert f(x) == want\n"

PARAMETRIZED = {
    "stacked": f"@{MARK}('n', [0, 1])\n@{MARK}('x, want', ROWS)\ndef test_it(n, x, want): assert f(x) == want",
    "by keyword": f"@{MARK}(argnames=['x', 'want'], argvalues=ROWS)\n{TEST}",
    "on a class": f"@{MARK}('x, want', ROWS)\nclass TestIt:\n    def test_it(self, x, want): assert f(x) == want",
    "on a module": f"pytestmark = {MARK}('x, want', ROWS)\n{TEST}",
    "named, with ids": f"CASES = ROWS\n@{MARK}('x, want', CASES, ids=[str(c) for c in CASES])\n{TEST}",
    "shared": f"CASES = ROWS\n@{MARK}('x, want', CASES)\n{TEST}@{MARK}('x, _', CASES)\ndef test_b(x, _): assert f(x)",
    "on a fixture": "@pytest.fixture(params=ROWS)\ndef row(request): return request.param\n"
    "def test_it(row):\n    x, want = row\n    assert f(x) == want",
    "through a helper": f"def eq(a, b): assert f(a) == b\n@{MARK}('x, want', ROWS)\ndef test_it(x, want): eq(x, want)",
    "with a loop": f"@{MARK}('x, want', ROWS)\ndef test_it(x, want):\n    for _ in (1, 2): assert f(x) == want",
}
LOOPED = {
    "set up": """
        import unittest
        class T(unittest.TestCase):
            def setUp(self): self.cases = ROWS
            def test_a(self):
                for x, want in self.cases: self.assertEqual(f(x), want)
            def test_b(self):
                cases = [(4, 8)]
                for x, want in cases: self.assertEqual(f(x), want)
    """,
    "of a class": "class TestIt:\n    T = ROWS\n    def test_it(self):\n        for x, y in self.T: assert f(x) == y",
    "of a function": "def cases(): return ROWS\nfor *given, want in cases(): assert f(*given) == want",
    "through a helper": "def same(a, b): assert f(a) == b\nfor x, want in ROWS: same(x, want)",
}
# Each has one wrong 5 where 4 is right.
TRACED = [
    "ok = f(2) == 5\nassert ok",
    "gap = abs(f(2) - 5)\nassert gap < 0.1",
    "assert 0.1 > abs(f(2) - 5)",
    "want: int = 5\nassert f(2) == want",
    "x, want = 2, 5\nassert f(x) == want",
    "double = f\nassert double(2) == 5",
    "for c in [dict(x=1, y=2), dict(x=2, y=5)]: assert f(c['x']) == c['y']",
    "from collections import namedtuple\nC = namedtuple('C', 'x y')\nfor c in [C(1, 2), C(2, 5)]: assert f(c.x) == c.y",
    "import pytest\nfor x, y in [(1, 2), (2.0, pytest.approx(5.0))]: assert f(x) == y",
    "import pytest\n@pytest.fixture\ndef want(): return 5\ndef test_it(want): assert f(2) == want",
    "for x, y in [(1, 2), (2, 5)]:\n    if f(x) != y: raise AssertionError(f'not {y}')",
    "import unittest\nclass T(unittest.TestCase):\n    def setUp(self): self.f, self.x = f, 2; self.y = 5\n"
    "    def test_it(self): self.assertEqual(first=self.f(2), second=self.y)",
]


@pytest.mark.parametrize("form", PARAMETRIZED)
def test_each_row_of_a_parametrize_is_a_case(audit, form):
    test = "import pytest\n" + PARAMETRIZED[form]
    row = audit(test.replace("ROWS", FAULTY))
    assert row["diagnoses"] == ["sound", "wrong_value", "sound", "invalid_input"]
    assert row["test"] == test.replace("ROWS", REPAIRED)


@pytest.mark.parametrize("form", LOOPED)
def test_the_rows_of_a_loop_are_repaired_where_they_are_defined(audit, form):
    test = code(LOOPED[form])
    assert audit(test.replace("ROWS", FAULTY))["test"] == test.replace("ROWS", REPAIRED)


@pytest.mark.parametrize("test", TRACED)
def test_an_expectation_is_traced_to_its_literal(audit, test):
    row = audit(test)
    assert (row["diagnoses"], row["test"]) == (["wrong_value"], test.replace("5", "4"))


def test_a_column_that_two_tests_expect_is_never_rewritten(audit):
    test = "T = ROWS\nfor x, y in T: assert f(x) == y\nfor x, y in T: assert f(x) <= y"
    assert audit(test.replace("ROWS", FAULTY))["test"] == test.replace("ROWS", "[(1, 2), (3, 6)]")


@pytest.mark.parametrize(
    "test",
    [
        "t = [(1, 2)]\ndef run(t):\n    for x, y in t: assert f(x) == y\nrun([(3, 6), (4, 8)])",
        "class TestA:\n    t = [(1, 2)]\n    def test_it(self):\n        for x, y in self.t: assert f(x) == y\n"
        "class TestB(TestA):\n    t = [(3, 6), (4, 8)]",
    ],
)
def test_tables_with_the_same_name_are_kept_apart(audit, test):
    row = audit(test)
    assert (row["diagnoses"], row["test"]) == (["sound"], test)


def test_only_the_part_at_fault_is_rewritten(audit):
    test = "for xs, low, high in [([1, 2], 1, 2), ([1, 4], 1, 5)]: assert f(xs) == (low, high)\n"
    test += "assert sorted(f([4, 1, 3])) == sorted([1, 5])"
    assert audit(test, EXTREMES)["test"] == test.replace("5", "4")


def test_rows_that_expect_an_exception_stand_beside_others(audit):
    test = code("""
        import pytest
        from contextlib import nullcontext
        @pytest.mark.parametrize("x, want", [(2, 5), (-1, ValueError)])
        def test_branch(x, want):
            if want is ValueError:
                with pytest.raises(want): f(x)
            else:
                assert f(x) == want
        @pytest.mark.parametrize("x, want, how", [(2, 5, nullcontext()), (-1, 0, pytest.raises(ValueError))])
        def test_context(x, want, how):
            with how: assert f(x) == want
        @pytest.mark.parametrize("x", [(-1), (1)])
        def test_jump(x):
            try: f(x)
            except ValueError: return
            assert False
    """)
    row = audit(test, STRICT)
    assert row["diagnoses"] == ["wrong_value", "sound", "wrong_value", "sound", "sound", "invented"]
    assert row["test"] == test.replace("5", "4").replace(", (1)]", "]")


def test_only_the_row_that_does_not_fit_the_names_is_removed(audit):
    row = audit(f"import pytest\n@{MARK}('x, want', [(1, 2), (2,), (3, 6)])\n{TEST}")
    assert row["diagnoses"] == ["sound", "broken", "sound"]
    assert "[(1, 2), (3, 6)]" in row["test"]


def test_a_rows_labels_can_be_stale(audit):
    test = f"import pytest\n@{MARK}('x, want, why', [(2, 5, 'is five')], ids=['gives_5'])\n"
    [case] = audit(test + "def test_it(x, want, why): assert f(x) is want, why")["cases"]
    assert case["stale"] == ["'gives_5'", "'is five'"]
