"""Whose fault it is when a suite cannot run to its end: the suite's own, for every program alike, or the program's."""

import pytest

import keyvet
from keyvet.rewards import Grader
from tests.helpers import read_rows

RIGHT, WRONG, UNPARSED = "def f(x): return 2 * x", "def f(x): return 0", "def f(x) return"
HEAD = "import pytest, sys, unittest\nfrom solution import f\n"
SOUND = "def test_sound(): assert f(1) == 2\n"
MARK = "@pytest.mark.parametrize"
CASE = "class T(unittest.TestCase):\n    def test_it(self): self.assertEqual(f(1), 2)\n"

# Each follows a sound test.
BROKEN = {
    "too few ids": f"{MARK}('x', [1, 2], ids=['a'])\ndef test_b(x): assert f(x)",
    "a named table": f"T = [(1, 2), (3,)]\nassert f(2) == 4\n{MARK}('x, y', T)\ndef test_b(x, y): assert f(x) == y",
    "no table": f"{MARK}('x, y')\ndef test_b(x, y): assert f(x) == y",
    "a method": f"class TestB:\n    {MARK}('x, y', [(1, 2)])\n    def test_b(self, x): assert f(x)",
    "missing fixture": "def test_b(nowhere): assert f(nowhere) == 2",
    "fixture": "@pytest.fixture\ndef n(): return int('x')\ndef test_b(n): assert f(n) == 2",
    "fixture's file": "@pytest.fixture\ndef n():\n    with open('no') as s: yield s.read()\ndef test_b(n): assert f(n)",
    "fixture, after a call": "@pytest.fixture\ndef n():\n    a = f(1)\n    return a + {}['k']\ndef test_b(n): assert n",
    "fixture's end": "@pytest.fixture\ndef n():\n    yield f(1)\n    raise OSError\ndef test_b(n): assert n == 2",
    "setUp": CASE + "    def setUp(self):\n        self.a = [1]\n        self.b = self.a[3]",
    "setUpClass": CASE + "    @classmethod\n    def setUpClass(cls): cls.text = open('no').read()",
    "import": "assert f(2) == 4\nimport no_such_package",
    "import in a test": "def test_b():\n    assert f(2) == 4\n    from math import nothing",
    "expectation": "def test_b(): assert f(2) == 4 / 0",
    "fixture called": "@pytest.fixture\ndef n(): return 1\ndef test_b(): assert f(n()) == 2",
    "fixture not asked for": "@pytest.fixture\ndef n(): return 1\ndef test_b(): assert f(n) == 2",
    "table that nothing defines": f"{MARK}('x', ROWS)\ndef test_b(x): assert f(x)",
    "long row with a call": f"{MARK}('x, y', [(f(1), 2, 3)])\ndef test_b(x, y): assert x == y",
    "misspelt assertion": CASE.replace("assertEqual", "assertSame"),
    "row of a loop": "def test_b():\n    for x, y in [(1, 2), (2,)]: assert f(x) == y",
}
BROKEN_WITHOUT_A_FRAMEWORK = {
    "flat import": "assert f(1) == 2\nimport no_such_package",
    "flat falsehood": "assert f(1) == 2\nassert 1 == 2",
    "check": "def check(candidate):\n    assert candidate(1) == 2\n    import no_such_package\ncheck(f)",
}
NEVER_RUNS = {
    "marked": HEAD + "@pytest.mark.skipif(sys.platform != 'none', reason='')\n" + SOUND,
    "lacks a package": HEAD + "pytest.importorskip('no_such_package')\n" + SOUND,
    "skips itself": HEAD + "def test_it():\n    pytest.skip()\n    assert f(1) == 2",
    "own empty table": HEAD + f"{MARK}('x', [])\ndef test_it(x): assert f(x)",
}
# WRONG takes each of these round a case, or makes the suite's own code raise.
STEERED = {
    "skipif": HEAD + "@pytest.mark.skipif(f(1) == 0, reason='')\n" + SOUND,
    "skipif beside a test": HEAD + "def test_a(): assert f(0) == 0\n@pytest.mark.skipif(not f(1), reason='')\n" + SOUND,
    "skipif as text": HEAD + "@pytest.mark.skipif('f(1) == 0')\n" + SOUND,
    "skipUnless": HEAD + "works = f(1)\n@unittest.skipUnless(works, '')\n" + CASE,
    "xfail": HEAD + "@pytest.mark.xfail(f(1) == 0, reason='')\n" + SOUND,
    "mark of the module": HEAD + "if not f(1): pytestmark = pytest.mark.skip\n" + SOUND,
    "skip of the module": HEAD + "if not f(1): pytest.skip(allow_module_level=True)\n" + SOUND,
    "skip in a loop": HEAD + "R = [f(0), f(1)]\ndef test_it():\n    for i, r in enumerate(R):\n"
    "        if i and not r: pytest.skip()\n        assert r == 2 * i",
    "skip after a return": HEAD
    + "def test_a():\n    if f(1): return\n    pytest.skip()\ndef test_b(): assert f(0) == 0",
    "setUpClass": HEAD
    + CASE
    + "    @classmethod\n    def setUpClass(cls):\n        if not f(1): raise unittest.SkipTest",
    "setUp": HEAD + "class T(unittest.TestCase):\n    @classmethod\n    def setUpClass(cls): cls.r = f(1)\n"
    "    def setUp(self):\n        if not self.r: self.skipTest('')\n"
    "    def test_it(self): self.assertEqual(self.r, 2)",
    "skip in a helper": HEAD + "def leave(): pytest.skip()\ndef test_it():\n    f(1) or leave()\n    assert f(0) == 0",
    "plain skip": "import unittest\ndef test_it():\n    if not f(1): raise unittest.SkipTest\n    assert f(2) == 4",
    "early return": "def test_it():\n    if not f(1): return\n    assert f(2) == 4",
    "early exit": "import sys\nif not f(1): sys.exit(0)\nassert f(2) == 4",
    "empty loop": "for n in range(f(1)): assert n < 2",
    "empty loop in pytest": HEAD + "def test_it():\n    for n in range(f(1)): assert n < 2",
    "guard": "r = f(1)\nif r:\n    assert r == 2",
    "empty table": HEAD + f"def test_a(): assert f(0) == 0\n{MARK}('n', range(f(1)))\ndef test_b(n): assert n < 2",
    "empty fixture": HEAD + "@pytest.fixture(params=range(f(1)))\ndef n(request): return request.param\n"
    "def test_b(n): assert n < 2",
    "shape of rows": HEAD + f"{MARK}('a, b', [(1,) * f(1)])\ndef test_b(a, b): assert a == b",
    "fixture": HEAD + "@pytest.fixture\ndef n(): return 2 / f(1)\ndef test_b(n): assert n == 1",
    "import in a branch": "if not f(1):\n    import no_such_package\nassert f(0) == 0",
    "state between tests": HEAD + "S = []\ndef test_a(): S.extend([1] * f(1))\ndef test_b(): assert S[1] == 1",
    "state through a helper": "S = []\ndef add(): S.extend([1] * f(1))\nadd()\nassert S[1] == 1",
    "flag set in a branch": HEAD
    + "ok = True\nif not f(1): ok = False\n@pytest.mark.skipif(not ok, reason='')\n"
    + SOUND,
    "skip by another name": "from pytest import skip as go\nR = f(1)\ndef test_it():\n    R or go()\n    assert R",
    "exit of pytest": HEAD + "def test_it():\n    if not f(1): pytest.exit('', 0)\n    assert f(2) == 4",
    "table filled in a branch": HEAD + f"R = []\nif f(1): R.append(1)\n{MARK}('n', R)\ndef test_b(n): assert f(n)",
    "test defined in a branch": "if f(1):\n    def test_it(): assert f(2) == 4",
    "state of a function": "def g(): pass\ng.r = f(1)\nassert g.r == 2",
    "variable set again": "K = 0\ndef g(): return K\nK = f(1)\nassert g() == 2",
    "state in a fixture": HEAD + "S = []\n@pytest.fixture\ndef last(): return S[-1]\n"
    "def test_a(): S.append(f(1))\ndef test_b(last): assert last == 2",
    "fixture by another name": "from pytest import fixture as fx\n@fx\ndef r(): return f(1)\ndef test_it(r): assert r",
    "helper named as a test": "def test_one(x, y): assert f(x) == y\ntest_one(1, 2)",
    "state through an alias": "a = []\nb = a\nb.extend([1] * f(1))\nassert a[1] == 1",
}
# A right program passes these, although part of each is passed over.
PASSED_OVER = {
    "skip after a call": HEAD + "def test_it():\n    assert f(1) == 2\n    pytest.skip('the rest is to come')",
    "package after a call": HEAD + "def test_it():\n    assert f(1) == 2\n    pytest.importorskip('no_such_package')\n"
    "    import no_such_package",
    "rest of the module": HEAD + "assert f(1) == 2\npytest.importorskip('no_such_package')",
    "skip by a row": HEAD
    + "def test_it():\n    for x in (1, -1):\n        if x < 0: pytest.skip()\n        assert f(x)",
    "class after a test": HEAD + CASE + "class U(unittest.TestCase):\n    @classmethod\n"
    "    def setUpClass(cls): raise unittest.SkipTest\n    def test_it(self): self.assertEqual(f(1), 1 / 0)",
    "plain skip": "import unittest\ndef test_a(): raise unittest.SkipTest\n" + SOUND,
    "skip in a helper": HEAD + "def need():\n    if sys.argv: pytest.skip()\n"
    "def test_a():\n    f(1)\n    need()\n    import no_such_package\n" + SOUND,
    "strict xfail": HEAD + f"{MARK}('x', [1, pytest.param(0, marks=pytest.mark.xfail(strict=True))])\n"
    "def test_it(x): assert f(x)",
    "one empty loop": "for n in range(f(0)): assert n\nassert f(1) == 2",
    "only on failure": "if f(1) != 2:\n    print('wrong')\n    assert f(1) == 2",
    "caught test": "def test_a(): assert f(1) == 1 / 0\ntry: test_a()\nexcept ZeroDivisionError: pass\n"
    "assert f(1) == 2",
}
# The name of the entry point, and a suite that uses that name for something else too.
NAME_CLASHES = [
    ("check", "def check(candidate):\n    assert candidate(1) == 2\ncheck(check)"),
    ("check", "def check(x): return 2 * x\ndef check(fn): assert fn(1) == 2"),
    ("check", "def check(candidate): assert candidate(1) == 2\ndef test_check(): check(check)"),
    ("check", "import solution\ndef check(x, y): assert solution.check(x) == y\ncheck(1, 2)"),
    ("check", "class TestIt:\n    def check(self, x): assert check(x) == 2\n    def test_it(self): self.check(1)"),
    ("test_it", "def test_it(): assert test_it(1) == 2\ntest_it()"),
    (
        "test_it",
        "import pytest\nfrom solution import test_it\n" + f"{MARK}('x', [1])\ndef test_it(x): assert test_it(x)",
    ),
    ("test_it", "import pytest\nfrom solution import test_it\ndef test_a(): assert test_it(1) == 2"),
    ("candidate", "def check(candidate): assert candidate(1) == 2"),
    ("solution", "from main import solution\ndef test_solution(): assert solution(1) == 2"),
    ("solution", "import solution\ndef test_solution(): assert solution.solution(1) == 2"),
    ("solution", "from solution import solution\ndef check(solution): assert solution(1) == 2"),
]


def verdicts(out, suites, programs, entry_points=None):
    """For each suite, the verdict and reason of each program."""
    names = {name: (entry_points or {}).get(name, "f") for name in suites}
    keyvet.grade(
        [{"task_id": name, "entry_point": names[name], "test": test} for name, test in suites.items()],
        programs=[{"task_id": n, "solution": p.replace("f(", f"{names[n]}(")} for n in suites for p in programs],
        out=out,
    )
    found = {name: [] for name in suites}
    for row in read_rows(out / "verdicts.jsonl"):
        found[row["task_id"]].append(row["reason"] if row["verdict"] == "none" else row["verdict"])
    return found


def test_a_broken_suite_gives_no_program_a_verdict(tmp_path):
    suites = {name: HEAD + SOUND + test for name, test in BROKEN.items()} | BROKEN_WITHOUT_A_FRAMEWORK
    assert verdicts(tmp_path, suites, [RIGHT, WRONG, UNPARSED]) == {name: ["broken_suite"] * 3 for name in suites}


def test_a_suite_that_runs_no_case_gives_no_program_a_verdict(tmp_path):
    assert verdicts(tmp_path, NEVER_RUNS, [RIGHT, UNPARSED]) == {name: ["no_case"] * 2 for name in NEVER_RUNS}


@pytest.mark.parametrize("suites", [STEERED, PASSED_OVER], ids=["steered", "passed over"])
def test_a_program_cannot_earn_no_verdict(tmp_path, suites):
    assert verdicts(tmp_path, suites, [RIGHT, WRONG]) == {name: ["pass", "fail"] for name in suites}


def test_the_grader_tells_a_broken_suite_from_a_wrong_program():
    tests = [BROKEN_WITHOUT_A_FRAMEWORK["flat import"], STEERED["early return"]]
    with Grader(options=keyvet.Options(jobs=1)) as grader:
        rewards = [
            grade.reward for test in tests for grade in grader.grade({"entry_point": "f", "test": test}, [RIGHT, WRONG])
        ]
    assert rewards == [None, None, 1.0, 0.0]


def test_the_entry_point_may_share_its_name_with_a_test(tmp_path):
    suites = {str(at): test for at, (_, test) in enumerate(NAME_CLASHES)}
    names = {str(at): name for at, (name, _) in enumerate(NAME_CLASHES)}
    assert verdicts(tmp_path, suites, [RIGHT, WRONG], names) == {name: ["pass", "fail"] for name in suites}


def test_smoke_tests_and_doctests(tmp_path):
    pasted = 'import doctest\ndef f(x):\n    """\n    >>> f(1)\n    2\n    """\n    return 2 * x\n'
    suites = {
        "smoke": "def test_it():\n    r = f(1)\n    print(r)",
        "smoke, then a constant": HEAD + "def test_it():\n    f(1)\n    assert True",
        "doctests": pasted + "assert doctest.testmod().failed == 0",
    }
    expected = {"smoke": ["pass", "fail"], "smoke, then a constant": ["pass", "fail"], "doctests": ["unsupported"] * 2}
    assert verdicts(tmp_path, suites, [RIGHT, "def f(x): return 1 / 0"]) == expected
