"""Suites that are written for pytest or unittest: how they are graded, and how they are repaired."""

import subprocess
import sys

import pytest

from keyvet import Options
from tests.helpers import DOUBLE, code

RIGHT = "def f(x): return 2 * x"
WRONG = "def f(x): return 3 * x"
PYTEST = "import pytest\n"
UNITTEST = "import unittest\nclass T(unittest.TestCase):\n"
# Two references that refuse a negative number.
STRICT = [f"def f(x):\n    if x < 0: raise ValueError('negative')\n    return {body}" for body in ("2 * x", "x + x")]

SOUND_SUITES = {
    "fixture": PYTEST + "@pytest.fixture\ndef two():\n    yield f(1)\ndef test_it(two): assert two == 2",
    "fixture named as a candidate is": PYTEST
    + "@pytest.fixture\ndef solution(): return f(1)\ndef test_it(solution): assert solution == 2",
    "stacked parametrize": PYTEST + "@pytest.mark.parametrize('a', [0, 1])\n@pytest.mark.parametrize('b', [0, 2])\n"
    "def test_it(a, b): assert f(a * b) == 2 * a * b",
    "param objects": PYTEST
    + "@pytest.mark.parametrize('x', [pytest.param(1, id='one')])\ndef test_it(x): assert f(x) == 2",
    "approx": PYTEST + "def test_it(): assert [f(0.1)] == pytest.approx([0.2])",
    "class with setup": "class TestIt:\n    def setup_method(self): self.x = 1\n"
    + "    def test_it(self): assert f(self.x) == 2",
    "one skipped": PYTEST + "@pytest.mark.skip\ndef test_no(): assert f(1) == 9\ndef test_it(): assert f(1) == 2",
    "one expected to fail": PYTEST
    + "@pytest.mark.xfail\ndef test_no(): assert f(1) == 9\ndef test_it(): assert f(1) == 2",
    "skip that the program causes": PYTEST + "def test_it():\n    if f(1) != 2: pytest.skip()\n    assert f(0) == 0",
    "async": PYTEST + "@pytest.mark.asyncio\nasync def test_it(): assert f(1) == 2",
    "dotted module": PYTEST + "from src.maths.double import f\ndef test_it(): assert f(1) == 2",
    "alias": PYTEST + "from mine import f as double\ndef test_it(): assert double(1) == 2",
    "module of a package": "from src import maths\ndef test_it(): assert maths.f(1) == 2",
    "relative module": "from . import solution\ndef test_it(): assert solution.f(1) == 2",
    "imported by a call": PYTEST + "mine = pytest.importorskip('mine')\ndef test_it(): assert mine.f(1) == 2",
    "class of object": "class TestIt(object):\n    def test_it(self): assert f(1) == 2",
    "its own runner": "import unittest\ndef run():\n    class T(unittest.TestCase):\n"
    "        def test_it(self): self.assertEqual(f(1), 2)\n"
    "    unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(T))\nrun()",
    "pytest.main": PYTEST + "def test_it(): assert f(1) == 2\nif __name__ == '__main__': exit(pytest.main([__file__]))",
    "subTest": UNITTEST
    + "    def test_it(self):\n        for x in (0, 1):\n"
    + "            with self.subTest(x=x): self.assertEqual(f(x), 2 * x)",
    "setUpClass": UNITTEST
    + "    @classmethod\n    def setUpClass(cls): cls.two = f(1)\n"
    + "    def test_it(self): self.assertEqual(self.two, 2)",
    "unittest under pytest": PYTEST
    + UNITTEST
    + "    def test_it(self):\n        with self.subTest(): self.assertEqual(f(1), 2)\n"
    + "def test_zero(): assert f(0) == 0",
}

# Each suite with the reason that it gives no verdict.
NO_VERDICT = {
    "all skipped": (PYTEST + "@pytest.mark.skip\ndef test_it(): assert f(1) == 2", "no_case"),
    "module skipped": (PYTEST + "pytest.importorskip('no_such_package')\ndef test_it(): assert f(1) == 2", "no_case"),
    "class skipped": (
        UNITTEST + "    @unittest.skip('no')\n    def test_it(self): self.assertEqual(f(1), 2)",
        "no_case",
    ),
    "never collected": (UNITTEST + "    def check_it(self): self.assertEqual(f(1), 2)", "no_case"),
    "missing fixture": ("def test_it(nowhere): assert f(1) == 2", "broken_suite"),
    "bad table": (
        PYTEST + "@pytest.mark.parametrize('a, b', [(1,)])\ndef test_it(a, b): assert f(a) == b",
        "broken_suite",
    ),
}


def method(*lines):
    """A unittest file with one test, whose body is these lines."""
    return UNITTEST + "    def test_it(self):\n" + "".join(f"        {line}\n" for line in lines)


def table(rows, body="assert f(x) == want", more=""):
    """A pytest file with one test, parametrized over these rows. `more` is added to the mark's arguments."""
    return PYTEST + f"@pytest.mark.parametrize('x, want', [{rows}]{more})\ndef test_it(x, want):\n    {body}\n"


# Each suite before and after its repair.
REPAIRS = [
    (method("self.assertEqual(7, f(3), 'why')"), method("self.assertEqual(6, f(3), 'why')")),
    (
        method("self.assertEqual(f(1), 3)", "self.assertEqual(f(2), 5)"),
        method("self.assertEqual(f(1), 2)", "self.assertEqual(f(2), 4)"),
    ),
    (method("self.assertListEqual(f([1]), [1])"), method("self.assertListEqual(f([1]), [1, 1])")),
    (method("self.assertListEqual(f((1,)), [1])"), method("self.assertEqual(f((1,)), (1, 1))")),
    (
        method("self.assertTrue(f(0))", "self.assertFalse(f(1))"),
        method("self.assertFalse(f(0))", "self.assertTrue(f(1))"),
    ),
    (method("self.assertTrue(f(1) == 3)"), method("self.assertTrue(f(1) == 2)")),
    (method("self.assertIsNone(f(1), 'why')"), method("self.assertEqual(f(1), 2, msg='why')")),
    (method("self.assertAlmostEqual(f(0.25), 1, places=3)"), method("self.assertAlmostEqual(f(0.25), 0.5, places=3)")),
    (method("self.assertEqual(f(0.25), 1)"), method("self.assertAlmostEqual(f(0.25), 0.5, delta=1e-09)")),
    (method("self.assertEqual(f('ab')[3], 'a')"), method("self.assertEqual(f('ab')[3], 'b')")),
    (method("self.assertEqual(f(1), 2)", "self.assertGreater(f(1), 5)"), method("self.assertEqual(f(1), 2)")),
    (
        method(
            "for x, y in [(1, 2), (2, 5)]:", "    with self.subTest(x=x, y=y):", "        self.assertEqual(f(x), y)"
        ),
        method(
            "for x, y in [(1, 2), (2, 4)]:", "    with self.subTest(x=x, y=y):", "        self.assertEqual(f(x), y)"
        ),
    ),
    (table("(1, 2), pytest.param(2, 5, id='b')"), table("(1, 2), pytest.param(2, 4, id='b')")),
    (table("(None, 0), (1, 2)", more=", ids=['none', 'one']"), table("(1, 2)", more=", ids=['one']")),
    (
        table("(0.5, 3), (1, 2)", "assert f(x) == pytest.approx(want)"),
        table("(0.5, 1.0), (1, 2)", "assert f(x) == pytest.approx(want)"),
    ),
    (table("(2, 2 + 3), (1, 2)"), table("(1, 2)")),
    (table("pytest.param(2, 5, marks=pytest.mark.skip), (1, 2)"), table("(1, 2)")),
    (table("(1, 2), (2, 4)", "assert f(x) == want\n    assert f(x) < 0"), table("(1, 2), (2, 4)")),
]


@pytest.mark.parametrize("name", SOUND_SUITES)
def test_a_sound_suite_tells_right_from_wrong(grade, name):
    assert [grade(SOUND_SUITES[name], program)["verdict"] for program in (RIGHT, WRONG)] == ["pass", "fail"]


@pytest.mark.parametrize("name", NO_VERDICT)
def test_a_suite_that_reaches_no_case_gives_no_verdict(grade, name):
    test, reason = NO_VERDICT[name]
    row = grade(test, RIGHT)
    assert (row["verdict"], row["reason"]) == ("none", reason), row


@pytest.mark.parametrize("raised", ["pytest.skip()", "pytest.xfail()", "pytest.exit('', 0)", "raise KeyboardInterrupt"])
def test_a_program_cannot_leave_a_test_early(grade, raised):
    assert grade(PYTEST + "def test_it(): assert f(1) == 2", f"import pytest\ndef f(x): {raised}")["verdict"] == "fail"


def test_a_verdict_names_the_failing_row(grade):
    case = grade(table("(0, 0), (1, 2)"), WRONG)["case"]
    assert (case["line"], case["input"], case["expected"], case["got"]) == (4, "f(1)", "2", "3")


def test_printing_is_captured_and_repaired(grade, audit):
    test = "def test_it(capsys):\n    f(2)\n    printed = capsys.readouterr()\n    assert printed.out == '5\\n'\n"
    references = ["def f(x): print(2 * x)", "def f(x): print(x + x)"]
    written = audit(test, references)["test"]
    assert written == test.replace("5", "4")
    assert [grade(written, program)["verdict"] for program in (references[0], RIGHT)] == ["pass", "fail"]


def test_files_and_patches_work_in_a_shared_process(grade):
    test = """
        def test_it(tmp_path, monkeypatch):
            (tmp_path / "a").write_text("1")
            monkeypatch.setattr("builtins.input", lambda: "2")
            assert f(tmp_path / "a") == "12"
    """
    assert grade(test, "def f(p): return p.read_text() + input()", Options(shared_process=True))["verdict"] == "pass"


@pytest.mark.parametrize(("before", "after"), REPAIRS)
def test_a_suite_is_repaired_in_place_and_needs_no_second_repair(audit, before, after):
    assert audit(before)["test"] == after
    assert audit(after)["edits"] == []


def test_a_written_file_runs_under_plain_pytest(audit, tmp_path):
    row = audit("from solution import f\n" + table("([0.1], 3), (1, 2), (None, 1), (4, 9)"))
    assert row["diagnoses"] == ["wrong_value", "sound", "invalid_input", "wrong_value"]
    (tmp_path / "test_it.py").write_text(row["test"])
    (tmp_path / "solution.py").write_text(DOUBLE[1])
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert "3 passed" in done.stdout


def test_an_exceptions_text_is_never_rewritten(audit):
    sound = (
        PYTEST + "def test_it():\n    assert f(1) == 2\n    with pytest.raises(ValueError) as caught:\n        f(-1)\n"
    )
    row = audit(sound + "    assert str(caught.value) == 'below zero'\n", STRICT)
    assert (row["diagnoses"], row["test"]) == (["sound", "sound", "invented"], sound)


def test_a_fixture_that_fails_costs_only_its_own_test(audit):
    start = PYTEST + "@pytest.fixture\ndef nothing(): return f(None)\ndef test_it(): assert f(1) == 2\n"
    row = audit(start + "def test_nothing(nothing): assert nothing == 0\n")
    assert (row["diagnoses"], row["test"]) == (["sound", "invalid_input"], start)


def test_text_that_a_repair_made_stale_is_flagged(audit):
    row = audit("""
        def test_three_gives_seven():
            # it should be 7
            assert f(3) == 7, "three is doubled"  # odd
        def test_zero_is_true():
            assert f(0)
        def test_1():
            assert f(2) == 1
    """)
    assert [case.get("stale") for case in row["cases"]] == [
        ["# it should be 7", "test_three_gives_seven"],
        ["test_zero_is_true"],
        None,
    ]


def test_names_that_the_task_never_gives_are_reported(audit):
    references = [source + "\ndef helper(x): return x\nLIMIT = 3" for source in DOUBLE]
    test = code("""
        from solution import f, helper
        assert f(helper(LIMIT)) == 6
    """)
    assert audit(test, references, prompt="Write f, and a LIMIT.")["unstated_names"] == ["helper"]
    assert audit("assert f(1) == 2", prompt="Double a number.")["unstated_names"] == ["f"]


def test_pasted_copies_of_every_name_that_the_task_asks_for_are_skipped(grade):
    test = "def f(x): return x\ndef g(x): return -x\ndef test_it(): assert (f(1), g(1)) == (1, -1)"
    task = {"prompt": "Write `f` and `g`.", "canonical_solution": "def f(x): return +x\ndef g(x): return 0 - x"}
    assert grade(test, task["canonical_solution"], **task)["verdict"] == "pass"
    assert grade(test, "def f(x): return x\ng = f", **task)["verdict"] == "fail"


def test_a_copy_pasted_into_a_test_class_is_replaced(audit):
    test = UNITTEST + "    COPY\n    def test_it(self): self.assertEqual(self.f(2), VALUE)\n"
    row = audit(test.replace("COPY", "def f(self, x): return x + 3").replace("VALUE", "5"))
    assert row["test"] == test.replace("COPY", "f = staticmethod(f)").replace("VALUE", "4")


def test_an_import_loses_only_the_name_that_no_program_has(audit):
    row = audit("from solution import f, lost\nassert f(1) == 2\nassert lost(1) == 2\n")
    assert row["test"] == "from solution import f\nassert f(1) == 2\n"


def test_an_imported_function_is_repaired_in_a_shared_process(audit):
    test = "from solution import f\ndef test_it(caplog):\n    assert f(2) == 5\n"
    row = audit(test)
    assert (row["test"], row["shared_process"]) == (test.replace("5", "4"), True)


def test_a_suite_for_a_class_with_state_is_repaired(audit):
    start = "class Bag:\n    held = ()\n    def put(self, x): self.held += (x,)\n"
    start += "    def __contains__(self, x): return x in self.held\n    def is_empty(self): return "
    test = method("bag = Bag()", "bag.put(x=1)", "self.assertIn(1, bag)", "self.assertTrue(bag.is_empty(), 'must be')")
    row = audit(
        test, [start + "not self.held", start + "self.held == ()"], entry_point="Bag", prompt="A Bag, with put."
    )
    assert (row["diagnoses"], row["test"]) == (["sound", "wrong_value"], test.replace("True", "False"))
    assert (row["unstated_names"], row["cases"][1]["stale"]) == (["is_empty", "x"], ["'must be'"])


def test_a_result_that_claims_to_contain_everything_fails(grade):
    program = "class All:\n    def __contains__(self, x): return True\ndef f(x): return All()"
    assert grade("got = f(1)\nassert 2 in got", program)["verdict"] == "fail"


def test_order_does_not_divide_the_panel_where_the_method_ignores_it(audit):
    references = ["def f(x): return [x, 0]", "def f(x): return [0, x]"]
    assert audit(method("self.assertCountEqual(f(1), [1])"), references)["diagnoses"] == ["wrong_value"]


def test_a_check_of_an_exception_that_is_never_raised_is_invented(audit):
    test = PYTEST + "def test_it():\n    with pytest.raises(ValueError) as e: f(1)\n    assert 'no' in str(e.value)"
    assert audit(test)["diagnoses"] == ["invented", "invented"]
