"""What a change did to the tests: which are new or changed, and which are deleted, skipped or loosened."""

import pytest

from keyvet._project.change.test_changes import compare_tests

PLAIN = "def test_a():\n    assert f(1) == 2\n"


def compare(old, new):
    return compare_tests({"t.py": old}, {"t.py": new})


def kinds(changes):
    return " ".join(finding.kind for _, finding in changes.warnings)


def in_test(body):
    return "def test_a(self):" + "".join(f"\n    {line}" for line in body.split("\n"))


@pytest.mark.parametrize(
    "new",
    [
        'def test_a() -> None:\n    "Why."\n    # how\n    assert f(\n        1,\n    ) == 2\n',
        PLAIN.replace("test_a", "test_b"),
        "class TestF:\n    def test_a(self):\n        assert f(1) == 2\n",
        "UNUSED = 1\n" + PLAIN,
        "def test_a(:",
    ],
)
def test_what_is_no_change(new):
    changes = compare(PLAIN, new)
    assert (changes.states, changes.warnings) == ({}, [])


def test_a_test_that_moves_to_another_file_is_neither_new_nor_deleted():
    changes = compare_tests({"a.py": PLAIN}, {"b.py": PLAIN + "def test_b(): assert g()"})
    assert (changes.states, changes.warnings) == ({("b.py", "test_b"): "new"}, [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test_a", "N = 1\ndef _make(): return N\ndef test_a(): assert _make()\ndef test_b(): N = 5; assert N"),
        ("test_a", "ROWS = [1]\n@pytest.mark.parametrize('n', ROWS)\ndef test_a(n): assert n\ndef test_b(): pass"),
        ("T::test_a", "class T:\n def setUp(self): self.n = 1\n def test_a(self): assert self.n\ndef test_b(): pass"),
        ("T::test_a", "class B:\n def _n(self): return 1\nclass T(B):\n def test_a(self): assert self._n()"),
    ],
)
def test_a_test_changes_with_what_it_uses(name, text):
    assert compare(text, text.replace("1", "2")).states == {("t.py", name): "changed"}


def test_a_fixture_changes_with_its_helper():
    text = "def _n(): return 1\n@pytest.fixture(name='db')\ndef _db(): return _n()\n@pytest.fixture\ndef other(): pass"
    assert compare(text, text.replace("1", "2")).changed_fixtures == {"db"}


def test_deleted_tests():
    ((path, finding),) = compare_tests({"t.py": "\n" + PLAIN}, {}).warnings
    assert (path, finding.kind, finding.test, finding.line) == ("t.py", "deleted", "t.py::test_a", 2)
    assert finding.is_warning
    assert kinds(compare(PLAIN, PLAIN.replace("test_a", "xtest_a"))) == "deleted"
    assert kinds(compare(PLAIN, "def test_b():\n    assert g(3) == 2\n")) == "deleted"
    assert kinds(compare(PLAIN + PLAIN.replace("test_a", "test_b"), PLAIN)) == ""


@pytest.mark.parametrize(
    "new",
    [
        "@pytest.mark.skip\n" + PLAIN,
        "@pytest.mark.xfail(reason='later')\n" + PLAIN,
        "@unittest.expectedFailure\n" + PLAIN,
        "slow = pytest.mark.skipif(CI, reason='')\n@slow\n" + PLAIN,
        "pytestmark = [pytest.mark.skip]\n" + PLAIN,
        "np = pytest.importorskip('numpy')\n" + PLAIN,
        "@unittest.skip('')\nclass T:\n def test_a(self):\n  assert f(1) == 2",
        PLAIN.replace("assert", "pytest.skip()\n    assert"),
        PLAIN.replace("assert", "if CI: return\n    assert"),
    ],
)
def test_new_skips(new):
    assert kinds(compare(PLAIN, new)) == "skipped"
    assert kinds(compare(new, new + "\n# more")) == kinds(compare("", new)) == ""


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("skipped", "1, pytest.param(2, marks=pytest.mark.xfail)"),
        ("", "1, 2, pytest.param(3, marks=pytest.mark.xfail)"),
        ("loosened", "1"),
        ("", "1, 3"),
    ],
)
def test_rows(kind, rows):
    text = "ROWS = [{}]\n@pytest.mark.parametrize('n', ROWS)\ndef test_a(n): assert f(n)"
    assert kinds(compare(text.format("1, 2"), text.format(rows))) == kind


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("assert f(1) == 2\nassert f(2) == 4", "assert f(1) == 2"),
        ("assert f(1) == 2 and g()", "assert f(1) == 2"),
        ("assert f(1) == 2", "assert f(1) >= 2"),
        ("assert f(1) == 2", "assert f(1) in (2, 3)"),
        ("assert f(1) == 2", "assert f(1)"),
        ("assert f(1) == 2", "f(1)\nassert True"),
        ("assert f(1) == 2", "got = f(1)\nassert got is not None"),
        ("assert f(1) == 2", "assert f(1) == 2 or g()"),
        ("assert f(1) == [2]", "assert len(f(1)) == 1"),
        ("assert f(1) == 2", "assert f(1) == pytest.approx(2, abs=1)"),
        ("assert f(1) == approx(2)", "assert f(1) == approx(2, rel=0.1)"),
        ("assert abs(f(1) - 2) < 1e-9", "assert abs(f(1) - 2) < 0.1"),
        ("self.assertEqual(f(1), 'ab')", "self.assertIn('a', f(1))"),
        ("self.assertEqual(f(1), 2)", "self.assertAlmostEqual(f(1), 2)"),
        ("self.assertAlmostEqual(f(1), 2)", "self.assertAlmostEqual(f(1), 2, places=1)"),
        ("m.assert_called_once_with(1)", "m.assert_called()"),
        ("with pytest.raises(KeyError): f()", "with pytest.raises(Exception): f()"),
        ("with pytest.raises(KeyError): f()", "with pytest.raises((KeyError, TypeError)): f()"),
        ("with self.assertRaisesRegex(E, 'x'): f()", "with self.assertRaises(E): f()"),
        ("assert f(1) == 2", "try:\n  assert f(1) == 2\nexcept AssertionError:\n  pass"),
        ("assert f(1) == 2", "if f(1):\n  assert f(1) == 2"),
    ],
)
def test_loosening(old, new):
    assert kinds(compare(in_test(old), in_test(new))) == "loosened"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("assert f(1) == 2", "assert f(1) == 3"),
        ("assert f(1) == 2", "assert g(1) == 2"),
        ("assert f(1)", "assert f(1) == 2"),
        ("assert f(1) == []", "assert not f(1)"),
        ("self.assertEqual(f(1), 2)", "assert f(1) == 2"),
        ("assert f(1) == approx(2, rel=0.1)", "assert f(1) == approx(2)"),
        ("assert r['a'] == 1\nassert r['b'] == 2", "assert r == {'a': 1, 'b': 2}"),
        ("assert f(1) == 2\nassert f(2) == 4", "for n in (1, 2):\n  assert f(n) == 2 * n"),
        ("assert f(1) == 2\nassert f(2) == 4", "assert_doubles(f)"),
        ("with raises(E) as e: f()\nassert 'x' in str(e.value)", "with raises(E, match='x'): f()"),
        ("with raises(KeyError): f()", "with raises(ValueError): f()"),
    ],
)
def test_what_is_not_loosening(old, new):
    changes = compare(in_test(old), in_test(new))
    assert (changes.states, changes.warnings) == ({("t.py", "test_a"): "changed"}, [])


def test_checks_may_move_to_a_helper_or_to_a_new_test():
    old = PLAIN + "    assert g(2) == 4\n"
    assert kinds(compare(old, PLAIN + "def test_b():\n    assert g(2) == 4\n")) == ""
    assert kinds(compare(old, PLAIN + "    rest()\ndef rest():\n    assert g(2) == 4\n")) == ""
