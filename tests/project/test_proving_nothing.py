"""Tests that pass and prove nothing are reported, and sound tests that look like them are not."""

import ast
import asyncio
import inspect
import re
import sys
import types
import unittest
from textwrap import dedent

import pytest

from keyvet._languages.python.parsing import Function
from keyvet._project.checks import statements_in
from keyvet._project.diagnosis import proving_nothing
from keyvet._project.diagnosis.always_true import SourceOutline
from keyvet._project.plan import functions_in, plan_in_project
from tests.project.helpers import TESTS, Project, named

SOURCE = """
import dataclasses
LIMIT = 3

@dataclasses.dataclass
class Book:
    title: str

class Shelf:
    def __init__(self): self.books = []
    def count(self): return len(self.books)

def fine(days):
    if days < 0:
        raise ValueError("negative")
    return days * 2

def overdue(days): return [day for day in days if day > LIMIT]
def each(items, callback):
    for item in items:
        callback(item)
async def fetch(days): return overdue(days)
"""
OUTLINE = SourceOutline([ast.parse(SOURCE)])
HEAD = """
import contextlib, sys, unittest, pytest, loans
from unittest import mock
from unittest.mock import AsyncMock, Mock, patch
from loans import LIMIT, Book, Shelf, each, fetch, fine, overdue
"""


@pytest.fixture
def vet(monkeypatch):
    """Runs a file's tests under a tracer, and gives the kinds reported. A warning's kind ends in a question mark."""
    module = types.ModuleType("loans")
    monkeypatch.setitem(sys.modules, "loans", module)
    exec(compile(SOURCE, "source", "exec"), vars(module))

    def run(text):
        text = HEAD + dedent(text)
        plan = plan_in_project(text, {"loans"})
        names = {"__name__": "tests"}
        exec(compile(text, "tests", "exec"), names)
        lines, tests = set(), {}
        for line, step in functions_in(plan).items():
            function = _collected(step, names)
            if function and inspect.unwrap(function).__code__.co_firstlineno == line:
                reaches_source = "source" in _trace(function, lines)
                tests[line] = proving_nothing.TestEvidence(step.node.name, True, False, reaches_source)
        started = {
            each.lineno for each in statements_in(plan.tree) if lines & {*range(each.lineno, each.end_lineno + 1)}
        }
        found = proving_nothing.tests_that_prove_nothing(plan, tests, started, {"loans"}, (), OUTLINE)
        return " ".join(finding.kind + "?" * finding.is_warning for finding in found)

    return run


def _collected(step, names):
    if not (isinstance(step.node, Function) and step.node.name.startswith("test")):
        return None
    if not (step.parent and isinstance(step.parent.node, ast.ClassDef)):
        return names[step.node.name]
    instance = names[step.parent.node.name]()
    if isinstance(instance, unittest.TestCase):
        instance.setUp()
    return getattr(instance, step.node.name, None)


def _trace(function, lines):
    files = set()

    def tracer(frame, event, _):
        files.add(frame.f_code.co_filename)
        if frame.f_code.co_filename == "tests" and event == "line":
            lines.add(frame.f_lineno)
        return tracer

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        result = function()
        if inspect.iscoroutine(result):
            asyncio.run(result)
    finally:
        sys.settrace(before)
    return files


def in_test(body, start="def test_it():"):
    return start + "".join(f"\n        {line}" for line in body.split("\n"))


BODIES = [
    ("never_calls", "m = Mock(return_value=4)\nassert m(2) == 4\nm.assert_called_once_with(2)"),
    ("never_calls", "with patch('loans.fine', return_value=9):\n  assert loans.fine(1) == 9"),
    ("never_calls", "with mock.patch.object(loans, 'fine') as f:\n  f.return_value = 9\n  assert loans.fine(1) == 9"),
    ("never_calls", "with patch('loans.fine', return_value=9):\n  from loans import fine\n  assert fine(1) == 9"),
    ("never_calls", "days = 3\nassert days * 2 == 6"),
    ("never_calls?", "m = Mock(spec=Shelf)\nm.count.return_value = 1\nassert m.count() == 1"),
    ("never_calls?", "s = Shelf()\nwith patch.object(s, 'count', return_value=5):\n  assert s.count() == 5"),
    ("", "assert LIMIT == 3"),
    ("", "assert Book('a').title == 'a'"),
    ("", "with patch('loans.LIMIT', 9):\n  assert loans.LIMIT == 9\nassert loans.LIMIT == 3"),
    ("", "import pathlib\nassert pathlib.Path('.').exists()"),
    ("", "m = Mock()\neach([1], m)\nm.assert_called_once_with(1)"),
    ("never_checks", "for day in overdue([1]):\n  assert day == 0"),
    ("never_checks", "late = overdue([1])\nif late:\n  assert late[0] == 0"),
    ("never_checks", "late = overdue([1])\nif not late:\n  return\nassert late[0] == 0"),
    ("never_checks", "fine(1)\nreturn\nassert fine(1) == 0"),
    ("never_checks", "with pytest.raises(ValueError) as e:\n  fine(-1)\n  assert 'x' in str(e.value)"),
    ("never_checks", "try:\n  fine(1)\nexcept ValueError as e:\n  assert 'x' in str(e)"),
    ("never_checks", "try:\n  got = fine(-1)\n  assert got == 0\nexcept ValueError:\n  pass"),
    ("never_checks", "def inner():\n  assert fine(1) == 0\nfine(1)"),
    ("never_checks?", "assert fine(1) == 2\nfor day in overdue([1]):\n  assert day == 0"),
    ("never_checks?", "for day in overdue([1]):\n  assert day != 1"),
    ("", "try:\n  fine(-1)\nexcept ValueError as e:\n  assert 'neg' in str(e)\nelse:\n  assert False"),
    ("", "try:\n  fine(1)\nexcept ValueError:\n  pytest.fail('raised')"),
    ("", "try:\n  fine(-1)\n  pytest.fail('no error')\nexcept Exception:\n  pass"),
    ("", "def never(item):\n  assert False\neach([], never)"),
    ("", "got = fine(1)\nif sys.platform == 'plan9':\n  assert got == 0"),
    ("", "got = fine(1)\nif got != 2:\n  assert got == 2"),
    ("", "if overdue([1]):\n  pytest.fail('late')"),
    ("", "if fine(1) > 5:\n  assert fine(2) == 0\nelse:\n  assert fine(2) == 4"),
    ("", "try:\n  import no_such_library\nexcept ImportError:\n  return\nassert fine(1) == 2"),
    ("", "lib = None\nwith contextlib.suppress(ImportError):\n  import no_such_library as lib\n"
         "if lib is None:\n  return\nassert fine(1) == 2"),
    ("vacuous", "try:\n  assert fine(1) == 0\nexcept AssertionError as e:\n  print(e)"),
    ("vacuous", "try:\n  assert fine(1) == 0\nexcept Exception:\n  return"),
    ("vacuous", "with contextlib.suppress(AssertionError):\n  assert fine(1) == 0"),
    ("vacuous", "try:\n  fine(1)\n  assert False\nexcept Exception:\n  pass"),
    ("", "for n in (0, 1):\n  try:\n    assert fine(n) == 2\n    break\n  except AssertionError:\n    pass\n"
         "else:\n  assert False"),
    ("vacuous", "m = Mock()\neach([1], m)\nm.called_once_with(2)"),
    ("vacuous", "fine(1)\npytest.raises(ValueError)"),
    ("vacuous", "fine(1)\nassert True"),
    ("vacuous?", "assert fine(1) == 2\nassert True"),
    ("vacuous", "assert fine(1) == fine(1)"),
    ("weak?", "fine(1)"),
    ("weak?", "got = fine(1)\nassert got is not None\nassert isinstance(got, int)"),
    ("weak?", "assert len(overdue([])) >= 0"),
    ("weak?", "with pytest.raises(Exception):\n  fine(dais=1)"),
    ("weak?", "expected = fine(1)\nassert fine(1) == expected"),
    ("", "with pytest.raises(Exception, match='neg'):\n  fine(-1)"),
    ("", "with pytest.raises(Exception) as e:\n  fine(-1)\nassert 'neg' in str(e.value)"),
    ("", "s = Shelf()\nbefore = s.count()\nfine(1)\nassert s.count() == before"),
    ("", "got = fine(1)\nassert got is not None\nassert got == 2"),
]  # fmt: skip


@pytest.mark.parametrize("start", ["def test_it():", "class TestIt:\n    async def test_it(self):"])
@pytest.mark.parametrize(("kinds", "body"), BODIES)
def test_bodies(vet, kinds, body, start):
    assert vet(in_test(body, start)) == kinds


@pytest.mark.parametrize(
    ("kinds", "body"),
    [
        ("never_calls", "self.assertEqual(self.double(), 1)"),
        ("never_checks", "for day in overdue([1]):\n  self.assertEqual(day, 0)"),
        ("never_checks", "with self.assertRaises(ValueError):\n  fine(-1)\n  self.assertEqual(fine(1), 0)"),
        ("vacuous", "try:\n  self.assertEqual(fine(1), 0)\nexcept Exception:\n  pass"),
        ("weak?", "self.assertIsNotNone(fine(1))"),
        ("weak?", "self.assertGreaterEqual(len(overdue([])), 0)"),
        ("weak?", "self.assertRaises(Exception, fine, -1)"),
        ("", "self.is_even(fine(1))"),
        ("", "eq = self.assertEqual\neq(fine(1), 2)"),
        ("", "try:\n  fine(1)\nexcept ValueError:\n  self.fail()"),
    ],
)
def test_unittest_methods(vet, kinds, body):
    start = """class Loans(unittest.TestCase):
    def setUp(self): self.double = Mock(return_value=1)
    def is_even(self, n): self.assertEqual(n % 2, 0)
    def test_it(self):"""
    assert vet(in_test(body, start)) == kinds


@pytest.mark.parametrize(
    ("kinds", "text"),
    [
        ("never_calls", "@patch('loans.fine', return_value=1)\ndef test_it(f): assert loans.fine(5) == 1"),
        ("never_calls", "async def test_it():\n m = AsyncMock(return_value=1)\n assert await m() == 1"),
        ("never_checks", "async def test_it():\n for day in await fetch([]):\n  assert day == 0"),
        ("vacuous", "def fine(days): return days * 2\ndef test_it(): assert fine(1) == 2"),
        ("", "SEEN = []\neach([1], SEEN.append)\ndef test_it(): assert SEEN == [1]"),
        ("", "def same(a, b): assert a == b\ndef test_it(): same(fine(1), 2)"),
        ("", "def test_does_not_raise(): fine(1)"),
        ("shadowed", "def test_it(): assert fine(1) == 0\ndef test_it(): assert fine(1) == 2"),
        ("shadowed?", "def test_it(): assert fine(1) == 2\ndef test_it(): assert fine(1) == 2"),
        ("shadowed", "class TestIt:\n def test_a(_): assert fine(1) == 0\n def test_a(_): assert fine(1) == 2"),
        ("shadowed", "class TestIt:\n def test_a(_): assert fine(1)\nclass TestIt:\n def test_b(_): assert fine(1)"),
        ("", "if LIMIT:\n def test_it(): assert fine(1) == 2\nelse:\n def test_it(): assert fine(1) == 0"),
    ],
)
def test_files(vet, kinds, text):
    assert vet(text) == kinds


@pytest.mark.parametrize(("is_passing", "is_partly_skipped"), [(False, False), (True, True)])
def test_a_test_that_fails_or_did_not_run_in_full_is_not_blamed(is_passing, is_partly_skipped):
    plan = plan_in_project("from loans import f\ndef test_it():\n for x in f(1):\n  assert x == 1", {"loans"})
    tests = {2: proving_nothing.TestEvidence("t", is_passing, is_partly_skipped, True)}
    assert proving_nothing.tests_that_prove_nothing(plan, tests, {3}, {"loans"}, (), OUTLINE) == []


SHOP = """
class Cart:
    def __init__(self, log=None):
        self.items = []
        if log:
            log("made")
    def size(self):
        return len(self.items)
    @property
    def is_empty(self):
        return not self.items
    async def load(self):
        return 1

def total(prices):
    return sum(prices)
def tags(text):
    return [word for word in text.split() if word.startswith("#")]
def each_tag(text):
    yield from tags(text)
async def fetch():
    return 1
"""
CONFTEST = """
import pytest
from pkg.shop import Cart, total

@pytest.fixture(autouse=True)
def warm():
    total([1])
    yield
    total([2])

@pytest.fixture
def far():
    return Cart()
"""
# Each test's name starts with what is to be said of it.
SHOP_TESTS = """
import asyncio, contextlib, unittest, pytest
from unittest.mock import *
from pkg import shop
from pkg.shop import *

NO_ROWS = []

@pytest.fixture
def cart():
    return Cart()
@pytest.fixture
def idle():
    made = Mock()
    made.get.return_value = 1
    return made
@pytest.fixture
def log():
    return Mock()
@pytest.fixture
def logged(log):
    return Cart(log)

def test_never_calls_mock(cart):
    m = MagicMock(return_value=3)
    assert m() == 3
def test_never_calls_class(cart):
    with patch.object(Cart, "size", return_value=3):
        assert cart.size() == 3
def test_never_calls_object(far, monkeypatch):
    monkeypatch.setattr(far, "size", lambda: 3)
    assert far.size() == 3
def test_never_calls_idle(idle, cart):
    assert idle.get() == 1
def test_sound_handed(log, logged):
    log("again")
    assert log.call_count == 2
def test_sound_wraps():
    with patch("pkg.shop.total", wraps=shop.total):
        assert shop.total([1]) == 1
def test_sound_not_started():
    patch("pkg.shop.total")
    assert shop.total([1]) == 1
def test_sound_imported_before():
    with patch("pkg.shop.total"):
        assert total([1]) == 1
def test_sound_stand_in(cart):
    with patch.object(Cart, "size", lambda it: it.is_empty):
        assert cart.size() is True

def test_never_checks_return():
    with contextlib.nullcontext():
        if not tags("x"):
            return
    assert tags("x") == 3
def test_never_checks_switch():
    later = True
    total([1])
    if later:
        return
    assert total([1]) == 3
def test_never_checks_all():
    assert all(tag == "é" for tag in tags("é"))
def test_sound_all():
    assert all(tag == "#a" for tag in each_tag("#a"))
@pytest.mark.parametrize("text", ["", "#a"])
def test_sound_all_of_some(text):
    assert all(tag == "#a" for tag in tags(text))
def test_warning_all_denied():
    assert all(tag != "a" for tag in tags("a"))
@pytest.mark.parametrize("n", NO_ROWS)
def test_never_checks_rows(n):
    assert total([n]) == 9

def test_vacuous_size(cart):
    assert cart.size
def test_warning_size(far):
    assert far.size
def test_sound_property(cart):
    assert cart.is_empty
def test_vacuous_coroutine():
    assert fetch()
def test_vacuous_generator():
    got = each_tag("")
    assert got
def test_sound_awaited():
    assert asyncio.run(fetch())

class Base(unittest.TestCase):
    def setUp(self):
        self.log = Mock()
        self.idle = Mock(return_value=1)
        self.cart = Cart(self.log)

class Shop(Base):
    def test_never_calls_own(self):
        m = Mock(return_value=3)
        self.assertEqual(m(), 3)
    @patch("pkg.shop.total", return_value=9)
    def test_never_calls_decorated(self, total):
        self.assertEqual(shop.total([1]), 9)
        total.assert_called_once()
    def test_never_calls_attribute(self):
        self.assertEqual(self.idle(), 1)
    def test_sound_made(self):
        self.assertEqual(self.cart.items, [])
    def test_sound_logged(self):
        self.log("again")
        self.assertEqual(self.log.call_count, 2)
    async def test_never_checks_coroutine(self):
        self.assertEqual(await fetch(), 9)
    def test_never_checks_generator(self):
        yield
        self.assertEqual(total([1]), 9)
    def test_vacuous_load(self):
        self.assertTrue(self.cart.load())

class Awaited(unittest.IsolatedAsyncioTestCase):
    async def test_sound_coroutine(self):
        got = await fetch()
        self.assertTrue(got)
"""


def test_a_project_whose_set_up_uses_its_source(tmp_path):
    files = {"src/pkg/shop.py": SHOP, "tests/conftest.py": CONFTEST, TESTS: SHOP_TESTS}
    summary = Project(tmp_path, files).audit_all()
    names = re.findall(r"def (test_(never_calls|never_checks|vacuous|warning)_\w+)", SHOP_TESTS)
    found = {name.partition("[")[0]: kind for name, kind in named(summary["findings"]).items()}
    assert found == {name: kind for name, kind in names if kind != "warning"}
    assert named(summary["warnings"]).keys() == {name for name, kind in names if kind == "warning"}
