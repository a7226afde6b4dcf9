"""How a hardened suite is written: its tolerances, its style, and the suites that it carries."""

import subprocess
import sys

import pytest

from tests.hardening.helpers import LARGEST, SHIPPING, SHIPPING_BUGS, SHIPPING_TEST
from tests.helpers import passes_plainly, read_rows


def test_floats_get_a_tolerance(harden):
    means = ["def f(xs): return [sum(xs) / len(xs)]", "def f(xs): return [sum(x / len(xs) for x in xs)]"]
    row = harden("assert f([1.0, 2.0]) == [1.5]\nassert f([0.5, 4.0, 3.0]) == [2.5]\n", means)
    assert passes_plainly("def f(xs): return [sum(xs[::-1]) * (1 / len(xs))]", row["test"])
    assert not passes_plainly("def f(xs): return [round(sum(xs) / len(xs), 2)]", row["test"])


def test_it_demands_no_order_where_the_tests_demand_none(harden):
    row = harden(
        "assert set(f([3, 1, 3])) == {1, 3}\nassert set(f([2])) == {2}\n", ["def f(xs): return sorted(set(xs))"]
    )
    assert len(row["cases"]) > 20
    assert passes_plainly("def f(xs): return list(dict.fromkeys(xs))", row["test"])


ROOT, ROUGH_ROOT = "def f(n): return n ** 0.5", "def f(n): return round(n ** 0.5, 4)"
# A suite, its reference, and another program that the suite is right to pass.
LENIENT = {
    "list": ("assert list(f(3)) == [0, 1, 2]", "def f(n): return [*range(n)]", "def f(n): yield from range(n)"),
    "a view in a variable": (
        "got = sorted(f(3))\nassert got == [0, 1, 2]",
        "def f(n): return [*range(n)]",
        "def f(n): return [*range(n)][::-1]",
    ),
    "round": ("assert round(f(3), 2) == 1.73", ROOT, ROUGH_ROOT),
    "abs": ("close = 0.01\nassert abs(f(3) - 1.732) < close", ROOT, ROUGH_ROOT),
    "isclose": ("import math\nassert math.isclose(f(3), 1.732, rel_tol=1e-3)", ROOT, ROUGH_ROOT),
}


@pytest.mark.parametrize(("test", "reference", "other"), LENIENT.values(), ids=LENIENT)
def test_new_cases_are_as_lenient_as_the_tests(harden, test, reference, other):
    written = harden(test, [reference], settings={"budget": 50})["test"]
    assert passes_plainly(other, written)
    assert not passes_plainly(f"{reference}\ng = f\ndef f(n): return g(3)", written)


@pytest.mark.parametrize(
    "test",
    [
        "assert f([1, 1, 2, 2]) in ([1], [2])\nassert f([3, 3, 4]) == [3]\nassert f([5]) == [5]\n",
        "assert len(f([1, 1, 2, 2])) == 1\nassert len(f([3, 4])) == 1\n",
    ],
)
def test_it_picks_no_answer_where_the_tests_allow_several(harden, test):
    assert harden(test, ["def f(xs): return [max(xs, key=xs.count)]"])["test"] == test


TOTAL = "def f(xs, *, start=0):\n    if not xs:\n        raise ValueError('empty')\n    return sum(xs, start)"
# A case that no new one can say again, and a program that only it fails.
RICHER = {
    "a keyword": ("assert f([1], start=5) == 6", "def f(xs, *, start=0): return sum(xs)"),
    "an argument": ("xs = [3, 1]\nassert f(xs) == 4\nassert xs == [3, 1]", "def f(xs): return xs.sort() or sum(xs)"),
    "an argument from a table": (
        "for xs, kept in [([3, 1], [3, 1])]:\n    assert f(xs) == 4\n    assert xs == kept",
        "def f(xs): return xs.sort() or sum(xs)",
    ),
    "a type": ("assert isinstance(f([3]), int)", "def f(xs): return float(sum(xs))"),
    "a long input": ("assert f([1] * 5000) == 5000", "def f(xs): return sum(xs[:999])"),
    "an exception": (
        "try:\n    f([])\n    assert False\nexcept ValueError:\n    pass",
        "def f(xs): return sum(xs)",
    ),
}


@pytest.mark.parametrize(("case", "bug"), RICHER.values(), ids=RICHER)
def test_it_loses_nothing_that_the_suite_checked(harden, case, bug):
    written = harden(f"assert f([1, 2]) == 3\nassert f([4]) == 4\n{case}\n", [TOTAL], settings={"budget": 50})["test"]
    assert passes_plainly(TOTAL, written) and not passes_plainly(bug, written)
    assert written.count("f([1, 2])") == 1 and written.count("assert") > 10


def test_a_mutant_that_a_carried_suite_fails_is_caught(harden):
    test = "".join(f"assert f({weight}) in range({price}, {price + 1})\n" for weight, price in ((19, 2), (20, 5)))
    row = harden(test + SHIPPING_TEST, SHIPPING[:1], settings={"max_cases": 1, "budget": 100})
    assert row["test"] == test + SHIPPING_TEST
    fates = {each["diff"].splitlines()[-1]: each["fate"] for each in read_rows(row["out"] / "mutants.jsonl")}
    for price in ("6 if weight >= 20", "5 if weight >= 21", "5 if weight >= 19"):
        assert fates[f"+    return {price} else 2"] == "caught"


def test_plain_cases_never_pass_the_limit(harden):
    assert len(harden(SHIPPING_TEST, SHIPPING, settings={"max_cases": 1, "budget": 0})["cases"]) == 1


def test_long_pairs_take_the_room_that_is_left(harden):
    lengths = [1, 2, 2000, 3000, 4000]
    pairs = {"inputs": ["a" * n + "\n" for n in lengths], "outputs": [f"{n}\n" for n in lengths]}
    row = harden(pairs, ["print(len(input()))"], settings={"max_cases": 10, "budget": 0}, entry_point=None)
    assert sorted(map(int, row["input_output"]["outputs"])) == lengths


def test_it_demands_no_value_where_the_tests_name_none(harden):
    test = "assert 12 % f(12) == 0 < f(12) - 1\nassert 35 % f(35) == 0 < f(35) - 1\n"
    row = harden(test, ["def f(n): return next(d for d in range(2, n + 1) if n % d == 0)"])
    assert passes_plainly("def f(n): return n", row["test"])
    assert not passes_plainly("def f(n): return 1", row["test"])


def test_an_exception_that_the_task_names_is_a_case(harden):
    test = "assert f(4) == 8\ntry:\n    f(-1)\n    assert False\nexcept ValueError:\n    pass\n"
    strict = "def f(n):\n    if n < 0:\n        raise ValueError(n)\n    return 2 * n\n"
    row = harden(test, [strict], prompt="Double n. Raise ValueError if it is negative.")
    assert passes_plainly(strict, row["test"])
    assert not passes_plainly("def f(n): return 2 * n", row["test"])


def test_a_suite_that_plain_cases_cannot_stand_for_is_carried(harden):
    test = "xs = [3, 1, 2]\nf(xs)\nassert xs == [1, 2, 3]\n"
    row = harden(test, ["def f(xs): xs.sort()", "def f(xs): xs[:] = sorted(xs)"])
    assert (row["status"], row["test"][: len(test)]) == ("vetted", test)
    assert [case["origin"] for case in row["cases"]].count("carried") == 1 < len(row["cases"])


def test_new_cases_follow_those_of_a_suite_that_uses_other_names(harden):
    test = "def check(candidate):\n    assert candidate(100) == 5\n    assert g(1) == 0\n\n\ncheck(f)\n"
    helper = "def g(n): return n - 1\n"
    row = harden(test, [each + helper for each in SHIPPING])
    assert row["test"].startswith(test.partition("\n\n")[0]) and row["test"].endswith("\n\n\ncheck(f)\n")
    assert passes_plainly(SHIPPING[0] + helper, row["test"])
    assert not passes_plainly(SHIPPING[0] + "g = abs", row["test"])
    assert not passes_plainly(SHIPPING_BUGS[0] + helper, row["test"])


STYLES = {
    "pytest": "import pytest\nfrom solution import f\n"
    "@pytest.mark.parametrize('w, p', [(1, 2), (100, 5), (900, 9)])\n"
    "def test_price(w, p):\n    assert f(w) == p\n",
    "unittest": "import unittest\nimport solution\n\nclass T(unittest.TestCase):\n    def test_it(self):\n"
    "        self.assertEqual(solution.f(100), 5)\n\nif __name__ == '__main__':\n    unittest.main()\n",
}


@pytest.mark.parametrize("runner", STYLES)
def test_it_runs_where_the_tasks_own_suite_ran(harden, tmp_path, runner):
    (tmp_path / "test_it.py").write_text(harden(STYLES[runner], SHIPPING)["test"])
    for program, status in ((SHIPPING[1], 0), (SHIPPING_BUGS[0], 1)):
        (tmp_path / "solution.py").write_text(program)
        run = [sys.executable, "-B", *(["-m", "pytest", "-q", "--tb=no"] if runner == "pytest" else []), "test_it.py"]
        assert subprocess.run(run, cwd=tmp_path, capture_output=True, timeout=60, check=False).returncode == status


CALLED = "def test_it():\n    assert f(100) == 5\n"
METHOD = (
    "from unittest import TestCase, main\nclass T(TestCase):\n"
    "    def test_it(self):\n        self.assertEqual(f(100), 5)\n"
)
SCRIPTS = {
    "a called function": CALLED + "test_it()\n",
    "a guarded call": CALLED + "    assert type(f(1)) is int\nif __name__ == '__main__':\n    test_it()\n",
    "unittest": METHOD + "main()\n",
    "carried unittest": METHOD + "        self.assertIsInstance(f(100), int)\nif __name__ == '__main__':\n    main()\n",
    "an exit": "import sys\nassert f(100) == 5\nassert type(f(100)) is int\nsys.exit(0)\n",
}


@pytest.mark.parametrize("test", SCRIPTS.values(), ids=SCRIPTS)
def test_a_suite_that_ran_as_a_script_still_does(harden, test):
    written = harden(test, SHIPPING[:1], settings={"budget": 100, "max_cases": 20})["test"]
    for program, status in ((SHIPPING[1], 0), (SHIPPING_BUGS[0], 1)):
        run = [sys.executable, "-I", "-S", "-c", program + written]
        assert subprocess.run(run, capture_output=True, timeout=30, check=False).returncode == status
    assert ("int" in written) == ("int" in test)


def test_an_uncalled_check_stays_uncalled(harden):
    row = harden("def check(candidate):\n    assert candidate(100) == 5\n", SHIPPING)
    assert row["test"].startswith("def check(candidate):\n    assert candidate(")
    assert passes_plainly(SHIPPING_BUGS[0], row["test"])
    assert not passes_plainly(SHIPPING_BUGS[0], row["test"] + "check(f)")


def test_pairs_for_a_function_stay_pairs(harden):
    row = harden({"fn_name": "f", "inputs": [[[1, 5]], [[7, 2, 3]]], "outputs": [5, 7]}, LARGEST)
    written = row["input_output"]
    assert written["fn_name"] == "f" and len(written["inputs"]) > 20
    assert written["outputs"] == [max(xs) for (xs,) in written["inputs"]]
