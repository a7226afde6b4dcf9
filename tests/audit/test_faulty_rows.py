"""In the audit, one faulty test or row costs only itself, and the counts say what became of each row."""

import json

import pytest

import keyvet
from tests.helpers import DOUBLE, read_rows

MARK = "@pytest.mark.parametrize"
SOUND = "import pytest, unittest\ndef test_sound():\n    assert f(1) == 2\n    assert f(2) == 4\n"
LOOP = "for x, y in T: assert f(x) == y\n"
CLASS = "class {}(unittest.TestCase):\n    def test_it(self): self.assertEqual(f(1), 2)\n"

# In each suite, <<a|b>> is `a` as it comes and `b` as it is written, and <<a>> is removed.
SUITES = {
    "a test lacks a column": SOUND + f"T = [(1, 2), (3, 6)]\n{MARK}('x, y', T)\ndef test_a(x, y): assert f(x) == y\n"
    f"<<{MARK}('x, y, z', T)\ndef test_b(x, y, z): assert f(x) == y\n>>",
    "a method lacks a column": f"import pytest\n{MARK}('x, y', [(1, 2), (3, 6)])\nclass TestIt:\n"
    "    def test_a(self, x, y): assert f(x) == y\n<<    def test_b(self, x): assert f(x)\n>>",
    "a smoke test lacks a fixture": SOUND + "<<def test_b(nowhere): f(nowhere)\n>>",
    "a class cannot be set up": "import unittest\n"
    + CLASS.format("A")
    + f"<<{CLASS.format('B')}    @classmethod\n    def setUpClass(cls): 1 / 0\n>>",
    "a bare row": f"import pytest\n{MARK}('x, y', [(1, 2), <<3, >>(2, 4)])\ndef test_a(x, y): assert f(x) == y",
    "a row raises": f"import pytest\n{MARK}('x, y', [(1, 2), <<(1 / 0, 3), >>(2, 4)])\n"
    "def test_a(x, y): assert f(x) == y",
    "a loop's row raises": "T = [(1, 2), <<(int('x'), 3), (2, f(None)), (lost, 1), >>(f(1), 4)]\n" + LOOP,
    "a loop's row is short": "T = [(1, 2), <<(3,), >>(2, 4)]\n" + LOOP,
    "a helper's row raises": "def same(a, b): assert f(a) == b\n"
    "for x, y in [(1, 2), <<(1 / 0, 0), >>(2, 4)]: same(x, y)",
    "indexed": "xs = [1, <<None, >>3]\nys = [2, <<0, >><<7|6>>]\nfor i in range(len(xs)): assert f(xs[i]) == ys[i], i",
    "indexed rows": "T = [(1, 2), <<(None, 0), >>(3, <<7|6>>)]\nfor i in range(len(T)):\n    x, y = T[i]\n"
    "    assert f(x) == y",
    "enumerated": "xs = [1, <<None, >>3]\nys = [2, <<0, >><<7|6>>]\nfor i, x in enumerate(xs): assert f(x) == ys[i]",
    "zipped": "xs = [1, <<None, >>3]\nys = [2, <<0, >><<7|6>>]\nfor x, y in zip(xs, ys): assert f(x) == y",
    "the index is an input": "ys = [0, <<3|2>>, 4]\nfor i in range(len(ys)): assert f(i) == ys[i]",
    "a short column": "xs, ys = [1, 2, 3], [2, 4]\n"
    "for i in <<|(row for at, row in enumerate(>>range(len(xs))<<|) if at not in [2])>>: assert f(xs[i]) == ys[i]",
    "appended": "T = []\nT.append((1, 2))\n<<T.append((None, 0))\n>>T += [(2, <<5|4>>)]\nT.extend([(3, 6)])\n" + LOOP,
    "computed": "T = [(x, 2 * x) for x in range(3)]\nT.append((5, 11))\n"
    "for x, y in <<|(row for at, row in enumerate(>>T<<|) if at not in [3])>>: assert f(x) == y",
    "computed, and raises": "T = [(x, 2 * x * x // x) for x in <<|(row for at, row in enumerate(>>range(3)"
    "<<|) if at not in [0])>>]\n" + LOOP,
    "computed for pytest": "import pytest\nT = [(x, 2 * x) for x in range(3)] + [(5, 11)]\n"
    f"{MARK}('x, y', <<|[row for at, row in enumerate(>>T<<|) if at not in [3]]>>)\ndef test_a(x, y): assert f(x) == y",
    "computed for a helper": "def same(a): assert f(a) == a + a\n"
    "for x in <<|(row for at, row in enumerate(>>sorted([1, 2]) + [None]<<|) if at not in [2])>>: same(x)",
    "failures in a list": "bad = []\nfor x, y in [(1, 2), <<(None, 0), >>(2, <<5|4>>)]:\n    got = f(x)\n"
    "    if got != y:\n        bad.append(f'{x}: {got}, not {y}')\nassert not bad, bad",
    "failures caught": "bad = []\nfor x, y in [(1, 2), <<(None, 0), >>(2, <<5|4>>)]:\n    try: assert f(x) == y\n"
    "    except Exception as e: bad.append(e)\nassert bad == []",
    "passes counted": "T = [(1, 2), <<(None, 0), >>(2, <<5|4>>)]\nn = 0\nfor x, y in T:\n    if f(x) == y: n += 1\n"
    "    else: print(x, y)\nassert n == len(T)",
    "results": "def test_it():\n    oks = []\n    for x, y in [(1, 2), (2, <<5|4>>)]: oks.append(f(x) == y)\n"
    "    assert all(oks)",
    "a flag": "ok = True\nfor x, y in [(1, 2), (2, <<5|4>>)]:\n    if f(x) != y: ok = False\n"
    "if not ok: raise AssertionError",
    "a comprehension": "T = [(1, 2), <<(None, 0), >>(2, <<5|4>>)]\nbad = [(x, y) for x, y in T if f(x) != y]\n"
    "assert not bad",
    "all": "assert all(f(x) == y for x, y in [(1, 2), <<(None, 0), >>(2, <<5|4>>)])",
    "smoke tests": "def test_a(): f(1)\n<<def test_b(): f(None)\n>>",
    "only calls": "print(f(1))\n",
    "doctests": '"""\n>>> f(1)\n2\n"""\nimport doctest\ndoctest.testmod()\n',
    "bare doctests": ">>> f(1)\n2\n",
}


def versions(marked):
    before, after = "", ""
    for piece in marked.split("<<"):
        change, _, rest = piece.rpartition(">>") if before or not marked.startswith(piece) else ("", "", piece)
        old, _, new = change.partition("|")
        before, after = before + old + rest, after + new + rest
    return before, after


def audited(out, tests):
    keyvet.audit(
        [{"task_id": name, "entry_point": "f", "canonical_solution": DOUBLE[0]} for name in tests],
        suites=[{"task_id": name, "test": test} for name, test in tests.items()],
        programs=[{"task_id": name, "solution": DOUBLE[1], "label": "correct"} for name in tests],
        out=out,
    )
    return {row["task_id"]: row for row in read_rows(out / "suites.jsonl")}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return audited(tmp_path_factory.mktemp("out"), {name: versions(marked)[0] for name, marked in SUITES.items()})


@pytest.mark.parametrize("name", SUITES)
def test_a_fault_costs_only_itself(written, name):
    assert written[name]["test"] == versions(SUITES[name])[1]


def test_each_row_is_counted_as_it_fared(tmp_path):
    test = "for x, y in [(1, 2), (2, 5), (None, 0), (3, 6), (4, 8), (5, 10)]:\n    assert f(x) == y\n"
    test += "    assert f(x) != 6\n"
    first, second = audited(tmp_path, {"t": test})["t"]["cases"]
    assert [(row["diagnosis"], row["action"]) for row in first["rows"]] == [
        ("wrong_value", "rewritten"),
        ("invalid_input", "dropped"),
        ("invented", "dropped"),
    ]
    assert first["rows"][2]["why"].startswith("it went with the case on line 3")
    assert (first["action"], second["counts"]["actions"]) == ("rewritten", {"kept": 4, "dropped": 2})
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["actions"] == {"kept": 7, "rewritten": 1, "dropped": 4, "set_aside": 0}
