"""Tests that pass and prove nothing are reported, and sound tests that look like them are not."""

import ast
import asyncio
import inspect
import sys
import types
import unittest
from textwrap import dedent

import pytest

from keyvet._languages.python.parsing import Function
from keyvet._project.checks import statements_in
from keyvet._project.diagnosis import proving_nothing
from keyvet._project.plan import functions_in, plan_in_project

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
        found = proving_nothing.tests_that_prove_nothing(plan, tests, started, {"loans"}, (), {"fine", "Shelf"})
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
    assert proving_nothing.tests_that_prove_nothing(plan, tests, {3}, {"loans"}, (), ()) == []
