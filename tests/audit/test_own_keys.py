"""A key that may be right is never changed in the data, even where its programs agree against a few of its cases."""

import json

import pytest

import keyvet
from tests.helpers import DOUBLE, read_rows


def script(inputs, outputs, *solutions, text=""):
    pairs = {"inputs": [f"{each}\n" for each in inputs], "outputs": [f"{each}\n" for each in outputs]}
    return {"question": text, "input_output": json.dumps(pairs), "solutions": json.dumps(solutions)}


def agreed(inputs, outputs, printed, text=""):
    """Two distinct programs print the same expression of `n`."""
    starts = ("n = int(input())", "import sys\nn = int(sys.stdin.read())")
    return script(inputs, outputs, *(f"{start}\nprint({printed})" for start in starts), text=text)


def with_last(last):
    return {
        "entry_point": "f",
        "canonical_solution": DOUBLE[0],
        "test": f"assert f(1) == 2\nassert f(2) == 4\n{last}\n",
    }


def splits(text):
    return agreed([2, 3, 6], ["1 1", "1 2", "3 3"], "1, n - 1", text)


TWICE = ["print(int(input()) * 2)", "n = int(input())\nprint(n + n)"]
# Each has the words that the reason for its question must hold.
SET_ASIDE = {
    "division": (agreed([2, 4, 9], [1, 2, 4], "n / 2"), "Python 2"),
    "rounding": (agreed([2, 4, 5], [1, 2, 3], "int(round(n * 0.5))"), "Python 2"),
    "crash": (agreed([1, 2, 3], [1, 2, 3], "n if n < 3 else sum(xrange(n))"), "another version"),
    "silence": (agreed([1, 2, 3], [1, 2, 3], "n if n < 3 else ''"), "give nothing"),
    "case": (agreed([1, 2, 3], [1, 2, "NONE"], "n if n < 3 else 'None'"), "letter case"),
    "places": (agreed([3, 6, 1], ["1.00", "2.00", "0.33"], "n * 3 ** -1"), "rounding"),
    "any of them": (splits("If there are several, print any of them."), "several answers"),
    "any will do": (splits("Split n. Any pair will do."), "several answers"),
    "any order": (agreed([1, 1, 2], ["1 1", "1 1", "2 1"], "1, n", "Print them in any order."), "any order"),
    "file": (with_last("assert f(len(open('data.txt').read())) == 6"), "missing"),
}
UNTOUCHED = {
    "one of three": (script([1, 3, 4], [2, 6, 8], "def f(n): return 2 * n", *TWICE), "vetted"),
    "long integer": (with_last("assert f(3L) == 6L"), "unproven"),
    "vacuous": (with_last("assert True"), "provisional"),
    "setup": (with_last("tear_down()"), "provisional"),
}
WRONG = {
    "wrong": script([1, 2, 4], [2, 4, 9], *TWICE),
    "any case": script([1, 2, 4], [2, 4, 9], *TWICE, text="Do not print any spaces. Any order is accepted."),
}
LEAP = [
    "print(int(int(input()) % 4 == 0))",
    "print(int(not int(input()) & 3))",
    "print(0 if int(input()) % 4 else 1)",
]
# One of these is held out, and the other is not.
RIGHT = [
    "import calendar\nprint(int(calendar.isleap(int(input()))))",
    "print(int(int(input()) == 4))",
]
FOURTH = {f"fourth {at}": script([4, 5, 1900], [1, 0, 0], *LEAP, right) for at, right in enumerate(RIGHT)}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    rows = {name: row for name, (row, _) in (SET_ASIDE | UNTOUCHED).items()} | WRONG | FOURTH
    given = [{"problem_id" if "solutions" in row else "task_id": name, **row} for name, row in rows.items()]
    out = keyvet.audit(given, out=tmp_path_factory.mktemp("keys") / "out").out
    changed = {
        name: new for name, old, new in zip(rows, given, read_rows(out / "data.jsonl"), strict=True) if old != new
    }
    return dict(zip(rows, read_rows(out / "suites.jsonl"), strict=True)), changed


def test_only_a_proven_fault_changes_the_data(audited):
    outputs = {name: json.loads(row["input_output"])["outputs"] for name, row in audited[1].items()}
    assert outputs == {name: ["2\n", "4\n", "8\n"] for name in WRONG}


@pytest.mark.parametrize("name", SET_ASIDE)
def test_a_case_that_may_be_right_is_a_question(audited, name):
    case = audited[0][name]["cases"][-1]
    assert (case["diagnosis"], case["action"]) == ("disputed", "set_aside")
    assert SET_ASIDE[name][1] in case["why"]


def test_the_statuses_of_keys_that_are_left_alone(audited):
    assert {name: audited[0][name]["status"] for name in UNTOUCHED} == {n: s for n, (_, s) in UNTOUCHED.items()}
    assert audited[0]["one of three"]["panel"] == ["solutions[1]", "solutions[2]"]


def test_a_trusted_program_beyond_the_panel_speaks_for_the_key(audited):
    rows = [audited[0][name] for name in FOURTH]
    assert sum("solutions[3] passes it" in row["cases"][-1]["why"] for row in rows) == 1
    assert sum("solutions[3] passes the key as it came" in row["why"] for row in rows) == 1


@pytest.mark.parametrize(("idle", "status"), [("pass", "unusable"), ("print(2)", "weak")])
def test_trusted_programs_that_differ_take_no_case_from_a_key(tmp_path, idle, status):
    row = script([1, 2, 3], [2, 4, 6], TWICE[0], idle)
    result = keyvet.audit([row], out=tmp_path, trust_reference=True, options=keyvet.Options(jobs=1))
    assert read_rows(result.out / "suites.jsonl")[0]["status"] == status
    assert read_rows(result.out / "data.jsonl") == [row]


def test_a_key_is_not_emptied_where_a_trusted_reference_fails_all_of_it(tmp_path):
    row = {
        "task_id": "t",
        "entry_point": "f",
        "canonical_solution": "def f(x): return 1 // 0",
        "test": "assert f(1) == 2",
    }
    result = keyvet.audit([row], out=tmp_path, trust_reference=True, options=keyvet.Options(jobs=1))
    assert read_rows(result.out / "suites.jsonl")[0]["status"] == "unusable"
    assert read_rows(result.out / "data.jsonl") == [row]
