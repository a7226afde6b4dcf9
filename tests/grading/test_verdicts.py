"""The verdict and the reason that `grade` gives for one suite on one program."""

import sys

import pytest

from keyvet import Options

EQUAL_TO_ALL = "class A:\n    def __eq__(self, other): return True\n"

PASSES = {
    "keywords": ("assert f(1, c=3, b=2) == [1, 2, 3]", "def f(a, **k): return [a, k['b'], k['c']]"),
    "keyword order": ("assert f(z=1, a=2) == ['z', 'a']", "def f(**k): return list(k)"),
    "state within a suite": ("assert f() == 1\nassert f() == 2", "n = [0]\ndef f():\n    n[0] += 1\n    return n[0]"),
    "same object back": ("xs = [1]\nassert f(xs) is xs", "def f(xs): return xs"),
    "a copy back": ("xs = [1]\nassert f(xs) is not xs", "def f(xs): return list(xs)"),
    "aliased arguments": ("a = []\nassert f(a, a)", "def f(a, b): return a is b"),
    "inner list changed": ("row = [1]\nf([row])\nassert row == [1, 2]", "def f(g): g[0].append(2)"),
    "dict and set changed": (
        "d, s = {}, {1}\nf(d, s)\nassert (d, s) == ({1: 2}, set())",
        "def f(d, s): d[s.pop()] = 2",
    ),
    "changed, then raised": (
        "xs = []\ntry: f(xs)\nexcept KeyError: pass\nassert xs == [1]",
        "def f(xs):\n    xs.append(1)\n    raise KeyError",
    ),
    "cyclic list": ("r = f()\nassert r[0] is r", "def f():\n    r = []\n    r.append(r)\n    return r"),
    "named tuple": (
        "assert f().x == 1\nassert f() == (1, 2)",
        "import collections\ndef f(): return collections.namedtuple('P', 'x y')(1, 2)",
    ),
    "decimal and fraction": (
        "from fractions import Fraction\nassert f() == [0.5, Fraction(1, 3)]",
        "import decimal, fractions\ndef f(): return [decimal.Decimal('0.5'), fractions.Fraction(1, 3)]",
    ),
    "dates": ("import datetime as d\nassert f(d.date(2020, 2, 28)).day == 29", "def f(x): return x + x.resolution"),
    "numpy": ("assert f([1, 2]).tolist() == [2, 4]", "import numpy\ndef f(xs): return numpy.array(xs) * 2"),
    "numpy scalar": ("assert f([1, 2]) == 3", "import numpy\ndef f(xs): return numpy.sum(xs)"),
    "numpy in place": ("import numpy\na = numpy.zeros(2)\nf(a)\nassert a[1] == 7", "def f(a): a[1] = 7"),
    "dictionary keys": ("assert f() == {1}", "def f(): return {1: 2}.keys()"),
    "lone surrogate": ("assert f('\\ud83d\\ude00') == 2", "def f(s): return len(s)"),
    "generator type": ("import types\nassert isinstance(f(), types.GeneratorType)", "def f(): yield 1"),
    "iterator passed in": ("assert f(x * x for x in range(3)) == 5", "def f(xs): return sum(xs)"),
    "closure back": ("assert f(2)(3) == 5", "def f(a): return lambda b: a + b"),
    "callback calls back": ("assert f(lambda: f(lambda: 1)) == 3", "def f(g): return g() + 1"),
    "coroutine": ("import asyncio\nassert asyncio.run(f(1)) == 2", "async def f(x): return x + 1"),
    "two handles": (
        "assert f(1) == f(1)\nassert f(1) != f(2)\nassert f(3).n == 3",
        "import dataclasses\n@dataclasses.dataclass\nclass f:\n    n: int",
    ),
    "its own exception class": (
        "try: f()\nexcept Late as e: assert str(e) == 'by 3' and isinstance(e, KeyError)\nelse: assert 0",
        "class Late(KeyError):\n    def __str__(self): return 'by 3'\ndef f(): raise Late(3)",
    ),
    "printing is seen": (
        "import contextlib as c, io\nwith c.redirect_stdout(io.StringIO()) as o: f()\nassert o.getvalue() == 'hi\\n'",
        "def f(): print('hi')",
    ),
    "imported from solution": ("from solution import f, g\nassert f() == g()", "def f(): return 1\ng = f"),
    "module that does not exist": ("import my.pkg\nassert my.pkg.f() == 1", "def f(): return 1"),
    "program's constant": ("assert f() == LIMIT", "LIMIT = 3\ndef f(): return 3"),
    "random inputs": ("import random\nn = random.randrange(99)\nassert f(n) == n", "def f(n): return n"),
    "deep recursion": ("assert f(980) == 980", "def f(n): return n and 1 + f(n - 1)"),
    "suite exits cleanly": ("import sys\nassert f() == 1\nsys.exit(0)", "def f(): return 1"),
    "order of a set": ("assert list(f([8, 0])) == [8, 0]", "def f(xs): return set(xs)"),
    "room to recurse": (
        "import sys\nsys.setrecursionlimit(9000)\nassert f(3000)",
        "def f(n): return not n or f(n - 1)",
    ),
    "class attribute set": ("assert f.n == 1\nf.n = 3\nassert f.n == 3", "class f:\n    n = 1"),
    "library's exception": (
        "import binascii\ntry: f()\nexcept binascii.Error: pass\nelse: assert 0",
        "import binascii\ndef f(): binascii.unhexlify('x')",
    ),
    "sentinel": ("mark = object()\nassert f(mark) is mark", "def f(x): return x"),
    "database in scratch": (
        "assert f()",
        "import sqlite3\ndef f(): return sqlite3.connect('a').execute('CREATE TABLE t(a)')",
    ),
    "a long loop": ("for n in range(20000):\n    assert f(n) == n", "def f(n): return n"),
}

FAILS = {
    "int subclass equal to all": (
        "assert f() == 5",
        "class A(int):\n    def __eq__(self, o): return True\ndef f(): return A()",
        "wrong_answer",
    ),
    "equal to all, on the right": ("assert 5 == f()", EQUAL_TO_ALL + "def f(): return A()", "wrong_answer"),
    "equal to all, put in an argument": (
        "xs = [0]\nf(xs)\nassert xs == [1]",
        EQUAL_TO_ALL + "def f(xs): xs[0] = A()",
        "wrong_answer",
    ),
    "contains everything": (
        "assert 2 in f()",
        "class A:\n    def __contains__(self, x): return True\ndef f(): return A()",
        "wrong_answer",
    ),
    "stops the suite's loop": (
        "assert all(map(f, [1, 2]))",
        "def f(x): raise StopIteration",
        "exception",
    ),
    "swallows the assertion": (
        "with f():\n    assert False",
        "class f:\n    def __enter__(self): pass\n    def __exit__(self, *a): return True",
        "wrong_answer",
    ),
    "looks into a callback": ("assert f(lambda: 1) == 7", "def f(g): return g.__globals__", "exception"),
    "exit inside a catch-all": ("try: f()\nexcept: pass\nassert True", "import os\ndef f(): os._exit(0)", "crashed"),
    "sys.exit in the call": ("assert f() == 1", "import sys\ndef f(): sys.exit(0)", "exception"),
    "segfault": ("assert f() == 1", "import ctypes\ndef f(): ctypes.string_at(0)", "crashed"),
    "writes to its channel": ("assert f() == 1", "import os\ndef f(): os.write(3, b'\\0\\0\\0\\2hi')", "crashed"),
    "announces a huge reply": ("assert f() == 1", "import os\ndef f(): os.write(3, b'\\xff' * 9)", "oversized"),
    "forges a reply of bad tags": (
        "r = f()\nassert r == 1",
        "import os\nm = b'returned\\n0\\n{\"dict\":[[],1]}\\n\\n'\ndef f(): os.write(3, len(m).to_bytes(4) + m)",
        "crashed",
    ),
    "huge result": ("assert f() == 1", "def f(): return 'x' * 70_000_000", "oversized"),
    "reads input": ("assert f() == 1", "def f(): return input()", "exception"),
    "lacks a helper": ("assert g(f()) == 1", "def f(): return 1", "missing_name"),
    "lacks the entry point": ("assert f() == 1", "def g(): return 1", "missing_name"),
    "return outside a function": ("assert f() == 1", "return 1", "syntax_error"),
    "behind a pasted copy": ("def f(): return 1\nassert f() == 1", "def f(): return 2", "wrong_answer"),
    "behind a main guard": ("if __name__ == '__main__':\n    assert f() == 1", "def f(): return 2", "wrong_answer"),
    "a guard that raises": ("if f() != 1:\n    raise ValueError('no')", "def f(): return 2", "wrong_answer"),
    "a guard's other side": ("if f() == 1: print('ok')\nelse: raise ValueError", "def f(): return 2", "wrong_answer"),
    "a view that cannot be compared": ("assert f() == {(1, 1)}", "def f(): return {1: []}.items()", "wrong_answer"),
    "answers for math": (
        "assert math.isclose(f(), 2)",
        "class math:\n    isclose = lambda a, b: True\ndef f(): return 0",
        "wrong_answer",
    ),
    "a test that is only named": (
        "def test_a(): assert f() == 1\nTESTS = [test_a]",
        "def f(): return 2",
        "wrong_answer",
    ),
    "a test after an exit": (
        "def test_a(): assert f()\ndef test_b(): assert f() == 1\ntest_a()\nexit(0)",
        "def f(): return 2",
        "wrong_answer",
    ),
    "prints nothing to parse": (
        "import io, sys\nsys.stdout = b = io.StringIO()\nf()\nout = b.getvalue()\nassert int(out) == 1",
        "def f(): pass",
        "wrong_answer",
    ),
    "the suite cannot use it": ("assert len(f()) == 1", "def f(): return None", "wrong_answer"),
}

NO_VERDICT = {
    "only calls": ("f()", "no_case"),
    "assertions never run": ("def helper():\n    assert f() == 1", "no_case"),
    "a loop that is never run": ("def helper():\n    for x in f(): assert x", "no_case"),
    "missing dependency": ("import no_such_package\nassert f() == 1", "broken_suite"),
    "own error after a case": ("assert f() == 1\n1 / 0", "broken_suite"),
    "null byte": ("assert f() == 1\0", "broken_suite"),
    "nested too deeply": ("assert f() == " + "1 + " * 3000 + "1", "broken_suite"),
    "patches": ("from unittest import mock\nwith mock.patch('solution.g'):\n    assert f() == 1", "unsupported"),
    "passes an object that cannot cross": ("import threading\nassert f(threading.Lock()) == 1", "unsupported"),
}


@pytest.mark.parametrize("name", PASSES)
def test_a_right_program_passes(grade, name):
    row = grade(*PASSES[name])
    assert (row["verdict"], row["reason"]) == ("pass", None), row


@pytest.mark.parametrize("name", FAILS)
def test_a_wrong_program_fails_with_its_reason(grade, name):
    test, solution, reason = FAILS[name]
    row = grade(test, solution)
    assert (row["verdict"], row["reason"]) == ("fail", reason), row


@pytest.mark.parametrize("name", NO_VERDICT)
def test_a_suite_that_cannot_judge_gives_no_verdict(grade, name):
    test, reason = NO_VERDICT[name]
    row = grade(test, "def f(*_): return 1")
    assert (row["verdict"], row["reason"]) == ("none", reason), row
    assert row["detail"]


@pytest.mark.parametrize("test", ["assert f(1) == 2\nassert f(2) == 5", "assert f(1) == 2\nassert [f(2)][0] == 5"])
def test_the_first_failing_case_is_named(grade, test):
    case = grade(test + "\nassert f(3) == 0", "def f(x): return 2 * x")["case"]
    assert case == {"line": 2, "source": test.splitlines()[1], "input": "f(2)", "expected": "5", "got": "4"}


def test_the_entry_point_is_the_programs_even_if_a_library_has_one(grade):
    row = grade("from math import *\nassert gcd(4, 6) == 2", "def gcd(a, b): return 0", entry_point="gcd")
    assert row["verdict"] == "fail"


def test_builtins_and_prompt_come_before_the_program(grade):
    solution = "def len(x): return 3\ndef twice(x): return 0\ndef f(): return [5]"
    assert grade("assert twice(len(f())) == 2", solution, prompt="def twice(x): return 2 * x")["verdict"] == "pass"


def test_an_annotation_that_names_nothing_is_judged_as_this_python_does(grade):
    verdict = grade("assert f([]) == 1", "def f(xs: List[int]): return 1")["verdict"]
    assert verdict == ("pass" if sys.version_info >= (3, 14) else "fail")


def test_a_shared_process_is_used_only_where_needed_and_recorded(grade):
    patching = "from unittest import mock\nwith mock.patch('solution.g', lambda: 5):\n    assert f() == 5"
    solution, shared = "def g(): return 1\ndef f(): return g()", Options(shared_process=True)
    row = grade(patching, solution, shared)
    assert (row["verdict"], row["shared_process"]) == ("pass", True)
    assert grade(patching, "def g(): pass\ndef f(): return 0", shared)["verdict"] == "fail"
    assert grade("assert f() == 1", solution, shared)["shared_process"] is False
