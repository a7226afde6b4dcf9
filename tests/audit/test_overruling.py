"""What may overrule a test: two witnesses, the task's own words, or `trust_reference`. Never the clock."""

import datetime
import json

import pytest

import keyvet
from tests.helpers import DOUBLE, cli, passes_plainly, read_rows, write_rows

BASE = "assert f(1) == 2\nassert f(2) == 4\n"
NINE, EIGHT = BASE + "assert f(4) == 9\n", BASE + "assert f(4) == 8\n"
ONE = DOUBLE[:1]
AGREES = ["def f(x): return x + x", "def f(x): return x << 1"]
SIDES = ["def f(x): return 2 * x + x // 4", "def f(x): return {4: 9}.get(x, 2 * x)"]
LARGEST, NO_LARGEST = "assert f([1, 2]) == 2\nassert f([5]) == 5\n", "assert f([]) is None\n"
RAISES = "try:\n    f({})\n    assert False\nexcept {}:\n    pass\n"
MEANS = ["def f(xs): return sum(xs) / len(xs)", "def f(xs):\n    total = sum(xs)\n    return total / len(xs)"]
EXAMPLE = 'def f(x):\n    """\n    >>> f(7)\n    14\n    """\n'
ECHO = ["def f(*given, **named): return 2", "def f(*given, **named): return 1 + 1"]
NODE = "class Node:\n    def __init__(self): self.value = 4\n"


def case(test, references=ONE, attempts=(), last="sound", written=None, data=None, **task):
    """`last` is the diagnosis of the last case. The written suite and the data are the `test`, unless given."""
    return {
        "test": test,
        "references": references,
        "attempts": attempts,
        "task": task,
        "expected": (last, test if written is None else written, test if data is None else data),
    }


def disputed(test, kept=BASE, **rest):
    return case(kept + test, last="disputed", written=kept, **rest)


def changed(test, to, last, **rest):
    return case(test, last=last, written=to, data=to, **rest)


def dated(imports, value, expected, last="flaky"):
    references = [f"import {imports}\ndef f(x): return {value} if x == 9 else {rest}" for rest in ("2 * x", "x + x")]
    return changed(f"{BASE}assert f(9) == {expected}\n", BASE, last, references=references)


def typed(annotation, argument, fits, text=""):
    """Each has a first case that calls with no argument."""
    first, prompt = "assert f() == 2\n", f'def f(x: {annotation}):\n    """{text}"""\n'
    test = f"{first}assert f({argument}) == 2\n"
    if fits:
        return case(test, ECHO, prompt=prompt)
    return changed(test, first, "invalid_input", references=ECHO, prompt=prompt)


def loosened(test, to, references=MEANS):
    return case(test, references, written=to)


THIS_YEAR = datetime.date.today().year
CASES = {
    "a wrong value": disputed("assert f(4) == 9\n"),
    "a truth test": disputed("assert not f(4)\n"),
    "a property": disputed("assert f(4) > 9\n"),
    "an exception": disputed(RAISES.format(-1, "ValueError")),
    "a crash": disputed("assert f(None) == 0\n"),
    "a result that the test cannot use": disputed("assert f(4)[0] == 8\n"),
    "a function that the task names": disputed("assert g(1) == 1\n", prompt="Write f and g."),
    "too slow": disputed("assert f(-1) == -2\n", references=["def f(x):\n    while x < 0: pass\n    return 2 * x"]),
    "an unstable reference": disputed(
        "assert f(9) == ['a', 'b', 'c']\n", references=["def f(x): return list(set('abc')) if x == 9 else 2 * x"]
    ),
    "a name from nowhere": changed(BASE + "assert g(1) == 1\n", BASE, "broken"),
    "a contract needs no witness": changed(
        BASE + "assert f(-1) == 0\n", BASE, "invalid_input", contract="assert x > 0"
    ),
    "an accident that the test expects": case(BASE + RAISES.format(None, "TypeError")),
    "a row": case(
        "for x, y in [(1, 2), (4, 9), (2, 4)]:\n    assert f(x) == y\n",
        last="disputed",
        written="for x, y in [(1, 2), (2, 4)]:\n    assert f(x) == y\n",
    ),
    "a proven fault beside a question": case("assert True\n" + NINE, last="disputed", written=BASE, data=NINE),
    "a failing call": case(BASE + "f(None)\n", written=BASE),
    "a witness": changed(NINE, EIGHT, "wrong_value", attempts=AGREES[:1]),
    "a majority": changed(NINE, EIGHT, "wrong_value", attempts=[*AGREES, SIDES[0], "def f(x): return 0", "def f(:"]),
    "a witness for a row": changed(
        "import pytest\n@pytest.mark.parametrize('x, y', [(1, 2), (4, 9)])\ndef test_f(x, y): assert f(x) == y\n",
        "import pytest\n@pytest.mark.parametrize('x, y', [(1, 2), (4, 8)])\ndef test_f(x, y): assert f(x) == y\n",
        "wrong_value",
        attempts=AGREES[:1],
    ),
    "a witness to a crash": changed(BASE + "assert f(None) == 0\n", BASE, "invalid_input", attempts=AGREES[:1]),
    "a witness that passes the example": changed(NINE, EIGHT, "wrong_value", attempts=AGREES[:1], prompt=EXAMPLE),
    "a tie": disputed("assert f(4) == 9\n", attempts=[*AGREES, *SIDES]),
    "copies vote once": disputed("assert f(4) == 9\n", attempts=[AGREES[0], "def f(y): return y + y", SIDES[0]]),
    "a copy of the reference": disputed("assert f(4) == 9\n", attempts=["def f(n):\n    return 2 * n  # same"]),
    "a third value": disputed("assert f(4) == 9\n", attempts=["def f(x): return 2 ** x"]),
    "it fails the example": disputed("assert f(4) == 9\n", attempts=["def f(x): return 2 * x % 10"], prompt=EXAMPLE),
    "it fails everything": disputed("assert f(4) == 9\n", attempts=["def f(x): return 8"]),
    "another crash": disputed(
        NO_LARGEST, LARGEST, references=["def f(xs): return max(xs)"], attempts=["def f(xs): return sorted(xs)[-1]"]
    ),
    "the whole panel is slow": case(
        BASE + "assert f(-1) == -2\n",
        [f"def f(x):\n    while x < 0: pass\n    return {value}" for value in ("2 * x", "x + x")],
        last="invalid_input",
        written=BASE,
    ),
    "the panel differs": disputed("assert f(4) == 9\n", references=[*ONE, SIDES[0]]),
    "a clock by another name": dated("datetime", "getattr(datetime.date, 'today')().year", 1999),
    "the time of a file": case(
        BASE + "assert f(9) is None\n",
        [f"import os\ndef f(x): return os.stat('.').st_mtime > 0 if x == 9 else {rest}" for rest in ("2 * x", "x + x")],
        last="flaky",
        written=BASE,
    ),
    "the time zone": dated("datetime", "datetime.datetime.fromtimestamp(0).hour", 19),
    "a signature in prose": changed(
        BASE + "assert f('a') == 0\n", BASE, "invalid_input", references=DOUBLE, prompt="Write `f(x: int) -> int`."
    ),
    "the signature of a method": changed(
        BASE + "assert Solution().f('a') == 0\n",
        BASE,
        "invalid_input",
        references=[f"class Solution:\n    def f(self, x: int): return {body}" for body in ("2 * x", "x + x")],
    ),
    "several answers": disputed("assert f(4) == 9\n", references=DOUBLE, prompt="Return any number above x."),
    "the year": dated("datetime", "datetime.datetime.now().year", 1999),
    "the month": dated("datetime", "datetime.datetime.utcnow().month == 12", None),
    "the weekday": dated("datetime", "datetime.date.today().weekday() == 0", None),
    "the hour": dated("time", "time.gmtime().tm_hour < 12", None),
    "a formatted date": dated("time", "time.strftime('%Y')", "'1999'"),
    "a far date": dated("time", "time.time_ns() < 5e18", False),
    "numpy's date": case(
        BASE + "assert f(9) == '1999'\n",
        [f"import numpy\ndef f(x): return str(numpy.datetime64('today')) if x == 9 else {r}" for r in ("2*x", "x+x")],
        last="flaky",
        written=BASE,
    ),
    "right only this year": case(
        f"{BASE}assert f(9) == {THIS_YEAR}\n",
        ["from datetime import date\ndef f(x): return date.today().year if x == 9 else 2 * x"],
        last="flaky",
        written=BASE,
    ),
    "both sides read the clock": case(
        "import datetime as d, time\nassert f(1) == d.date.today()\nassert type(f(1)) is d.date\n"
        "assert f(1).year == time.localtime().tm_year\nassert f(1) < d.date(2100, 1, 1)\n",
        ["from datetime import datetime\ndef f(x): return datetime.now().date()"],
    ),
    "a clock that does not matter": changed(
        NINE, EIGHT, "wrong_value", references=[f"import time\nstart = time.time()\n{each}" for each in DOUBLE]
    ),
    "a set beside a name of the program's": case(
        BASE, ["str = any = list = 2\ndef f(x): return sum(str * x for _ in {'a'})"]
    ),
    "a placeholder": changed(BASE + "assert f(4) == ...\n", EIGHT, "wrong_value"),
    "a rare chance": dated("random", "random.random() < 0.9", None),
    "None for an int": typed("int", "None", False),
    "a float for an int": typed("int", "2.5", False),
    "a keyword": typed("'str'", "x=5", False),
    "a string for a list": typed("List[str]", "'ab'", False),
    "an item": typed("typing.List[int]", "[1, 'a']", False),
    "a value": typed("dict[str, int | None]", "{'a': 'b'}", False),
    "outside a union": typed("Optional[int]", "'a'", False),
    "an int for a float": typed("list[float]", "[1, 2.5]", True),
    "a bool for an int": typed("int", "True", True),
    "a tuple for a list": typed("List[int]", "(1, 2)", True),
    "None for an Optional": typed("Optional[int]", "None", True),
    "None as the default": typed("int = None", "None", True),
    "a tuple of any length": typed("Tuple[int, ...]", "(1, 2, 3)", True),
    "a subclass": typed("dict", "__import__('collections').Counter('a')", True),
    "a class of the task's": typed("TreeNode", "None", True),
    "an example contradicts it": typed("List[int]", "[0.5]", True, ">>> f([1.5])\n    2\n    "),
    "the text provides for it": typed("int", "'a'", True, "Return 2 if x is not an integer."),
    "the text provides for None": typed("str", "None", True, "Return 2 if x is None."),
    "a wrong type that must raise": case(
        BASE + RAISES.format("'a'", "TypeError"),
        [f"def f(x: int):\n    if x == 'a': raise TypeError\n    return {value}" for value in ("2 * x", "x + x")],
    ),
    "the panel's signature": changed(
        BASE + "assert f('a') == 'aa'\n",
        BASE,
        "invalid_input",
        references=[r.replace("(x)", "(x: int)") for r in DOUBLE],
    ),
    "one reference's signature": case(BASE + "assert f('a') == 'aa'\n", ["def f(x: int): return 2 * x"]),
    "a float with a rounding error": loosened(
        "assert f([1, 0, 0]) == 0.3333333333333333, 'a third'\n",
        "assert abs(f([1, 0, 0]) - 0.3333333333333333) <= 1e-09, 'a third'\n",
    ),
    "a float that is right by luck": loosened(
        "assert 0.2 == f([0.1, 0.3])\n", "assert abs(f([0.1, 0.3]) - 0.2) <= 1e-09\n"
    ),
    "a float in unittest": loosened(
        "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(f([0.1, 0.3]), 0.2)\n",
        "import unittest\nclass T(unittest.TestCase):\n"
        "    def test(self): self.assertAlmostEqual(f([0.1, 0.3]), 0.2, delta=1e-09)\n",
    ),
    "exact floats": case(
        "assert f([1, 2]) == 1.5\nassert f([0.1]) == 0.1\nassert round(f([0.1, 0.3]), 1) == 0.2", MEANS
    ),
}
FLOAT_TABLE = (
    "for xs, mean in [([1, 3], 2), ([1, 1, 2], 9), ([0.1, 0.2, 0.3], 0.20000000000000004)]:\n    assert f(xs) == mean\n"
)
OTHERS = {
    "floats in a table": case(FLOAT_TABLE, MEANS),
    "a computed float": case("assert f([2]) == 2\nassert f([0.1, 0.2, 0.3]) == (0.1 + 0.2 + 0.3) / 3\n", MEANS),
    "a shared process": case(
        NODE + "assert f(Node()) == 9\nassert f(Node()) > 0\n",
        ["def f(n): return 2 * n.value"],
        ["import sys\ndef f(n): return 8 if 'Node' in vars(sys.modules['__main__']) else 1"],
    ),
}


def inputs_of(cases):
    tasks, suites, programs = [], [], []
    for name, each in cases.items():
        canonical, *others = each["references"]
        tasks.append({"task_id": name, "entry_point": "f", "canonical_solution": canonical, **each["task"]})
        suites.append({"task_id": name, "test": each["test"]})
        programs += [{"task_id": name, "solution": source, "label": "correct"} for source in others]
        programs += [{"task_id": name, "solution": source} for source in each["attempts"]]
    return {"tasks": tasks, "suites": suites, "programs": programs or None}


def by_task(path):
    return {row["task_id"]: row for row in read_rows(path)}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    options = keyvet.Options(limits=keyvet.Limits(cpu_seconds=0.1, wall_seconds=10))
    out = keyvet.audit(**inputs_of(CASES | OTHERS), out=tmp_path_factory.mktemp("out"), options=options).out
    return by_task(out / "suites.jsonl"), by_task(out / "data.jsonl"), (out / "questions.txt").read_text()


def test_the_diagnosis_the_written_suite_and_the_data(audited):
    rows, data, questions = audited
    found = {name: (rows[name]["cases"][-1]["diagnosis"], rows[name]["test"], data[name]["test"]) for name in CASES}
    assert {name: found[name] for name in CASES if found[name] != CASES[name]["expected"]} == {}
    for name, (last, written, in_data) in found.items():
        assert (f"task {name}" in questions.splitlines()) == (last != "sound" and written != in_data), name


def test_the_evidence_names_the_attempts(audited):
    [*_, confirmed] = audited[0]["a majority"]["cases"]
    assert confirmed["why"].endswith("attempts that agree with the reference: 2, with the test: 1")
    assert [each["did"] for each in confirmed["evidence"]["panel"]] == ["returned 8"] * 3 + ["returned 9"]
    assert (audited[0]["a majority"]["status"], audited[0]["a majority"]["panel"]) == (
        "provisional",
        ["canonical_solution"],
    )
    assert ": the only reference crashes on it; no second program confirms that\n    input: f(None)" in audited[2]


def test_an_attempt_never_shares_the_process_of_a_suite(audited):
    assert audited[0]["a shared process"]["cases"][0]["diagnosis"] == "disputed"


@pytest.mark.parametrize("name", ["floats in a table", "a computed float"])
def test_an_exact_float_does_not_fail_another_order_of_adding(audited, name):
    written = audited[0][name]["test"]
    assert passes_plainly("import statistics\nf = statistics.mean", written)
    assert not passes_plainly("def f(xs): return sum(xs) / len(xs) + (1e-6 if 0.1 in xs else 0)", written)


def test_trust_reference_lets_one_reference_decide_and_is_verified(tmp_path):
    names = ("a wrong value", "a crash", "a tie", "the year")
    given = inputs_of({name: CASES[name] for name in names})
    tasks, suites, programs = (write_rows(tmp_path / f"{kind}.jsonl", rows) for kind, rows in given.items())
    out = tmp_path / "out"
    assert (
        cli("audit", tasks, "--suites", suites, "--programs", programs, "--out", out, "--trust-reference").returncode
        == 0
    )
    assert [row["test"] for row in read_rows(out / "data.jsonl")] == [EIGHT, BASE, EIGHT, BASE]
    summary = json.loads((out / "summary.json").read_text())
    # The first release wrote no such setting, and always trusted the reference.
    for record in (summary, summary["certificate"]):
        assert record["settings"].pop("trust_reference") is True
    (out / "summary.json").write_text(json.dumps(summary))
    assert keyvet.verify(out).summary["drift"] == []


def test_a_witness_does_not_measure_and_one_reference_keeps_its_meaning(tmp_path):
    given = inputs_of({"alone": case("assert f(4) == 9"), "heard": CASES["a witness"]})
    result = keyvet.audit(**given, out=tmp_path / "out")
    measured = result.summary["measured"]
    assert [measured["overall"][name]["yield"]["k"] for name in ("one_reference", "panel")] == [2, 1]
    assert [rates["yield"]["n"] for rates in measured["by_panel_size"].values()] == [2, 0, 0]
    pool = [{"task_id": "heard", "label": "correct", "solution": source} for source in AGREES]
    report = keyvet.verify(result.out, programs=pool, tasks=given["tasks"], original_programs=given["programs"]).summary
    assert (report["pool"]["correct"], report["pool"]["left_out"]["copy_of_a_maker"]) == (1, 1)


def apps(name, inputs, outputs, *solutions, **more):
    pairs = json.dumps({"inputs": inputs, "outputs": outputs, **more})
    return {"problem_id": name, "question": "", "input_output": pairs, "solutions": json.dumps(solutions)}


HALF = ["print(int(input()) / 2)", "n = int(input())\nprint(n / 2)"]
NO_DRIVER = apps("driver", ["1\n", "2\n"], ["1\n", "2\n"], "def f(): return 1", "def f(): return 2")
FAILED_KEYS = [
    (NO_DRIVER, "a driver that is missing"),
    (
        apps("in place", [[[2, 1]]], [[1, 2]], "def f(a): a.sort()", "def f(a): a[:] = sorted(a)", fn_name="f"),
        "in place",
    ),
    (apps("python 2", ["5\n", "3\n"], ["2\n", "1\n"], *HALF), "Python 2"),
    (
        apps(
            "checker",
            ["4\n", "2\n"],
            ["2 2\n", "1 1\n"],
            "print(1, int(input()) - 1)",
            "n = int(input()) // 2\nprint(n, n)",
        ),
        "checker",
    ),
    ({"task_id": "one", "canonical_solution": ONE[0], "test": "assert f(1) == 2\nassert f(2) == 5"}, "fail 1 of its 2"),
    ({"task_id": "helper", "canonical_solution": ONE[0], "test": "assert f(make(1)) == 2"}, "helper that is missing"),
    ({"task_id": "longs", "canonical_solution": ONE[0], "test": "assert f(1) == 2L"}, "do not parse"),
]


@pytest.mark.parametrize("command", [keyvet.audit, keyvet.harden])
def test_a_key_that_its_own_programs_fail_by_half_is_left_as_it_came(tmp_path, command):
    given = [row for row, _ in FAILED_KEYS]
    out = command(given, out=tmp_path / "out").out
    for row, (original, words) in zip(read_rows(out / "suites.jsonl"), FAILED_KEYS, strict=True):
        assert row["status"] == "unproven"
        assert words in row["why"]
        assert row.get("test") == original.get("test")
    if command is keyvet.audit:
        assert read_rows(out / "data.jsonl") == given


def test_other_pairs_are_repaired_unless_the_programs_give_nothing(tmp_path):
    tasks = [NO_DRIVER, apps("wrong", ["5\n"], ["7\n"], *HALF)]
    suites = [{"task_id": row["problem_id"], "input_output": row["input_output"]} for row in tasks]
    rows = read_rows(keyvet.audit(tasks, suites=suites, out=tmp_path / "out").out / "suites.jsonl")
    assert [json.loads(row["input_output"])["outputs"] for row in rows] == [["1\n", "2\n"], ["2.5\n"]]
    assert rows[0]["status"] == "unproven"


def test_a_script_does_not_write_the_date_and_an_own_key_is_never_emptied(tmp_path):
    year = "import datetime as d\nn = int(input())\nprint(d.datetime.{}.year if n == 9 else n)"
    dated = apps("year", ["1", "2", "9"], ["1", "2", "1999"], year.format("today()"), year.format("now(d.UTC)"))
    smoke = {"task_id": "smoke", "canonical_solution": ONE[0], "test": "f(1)"}
    first, second = read_rows(keyvet.audit([dated, smoke], out=tmp_path).out / "data.jsonl")
    assert (json.loads(first["input_output"])["outputs"], second) == (["1", "2"], smoke)


def test_an_output_that_the_checker_refuses_is_a_question(tmp_path):
    task = {
        "task_id": "sum",
        "canonical_solution": "print(1, int(input()) - 1)",
        "checker": "def check(given, expected, output): return sum(map(int, output.split())) == int(given)",
        "input_output": {"inputs": ["4", "5", "6"], "outputs": ["2 2", "3 2", "3 4"]},
    }
    hints = task | {"task_id": "hints", "input_output": {"inputs": ["4", "5"], "outputs": ["0", "0"]}}
    out = keyvet.audit([task, hints], out=tmp_path / "out").out
    diagnoses = [[case["diagnosis"] for case in row["cases"]] for row in read_rows(out / "suites.jsonl")]
    assert diagnoses == [["sound", "sound", "disputed"], ["sound", "sound"]]
    assert read_rows(out / "data.jsonl") == [task, hints]


def test_the_order_of_a_set_of_two_is_never_kept_or_written_by_luck(audit):
    """One in 32 of these has the same order under all six hash seeds."""
    references = ["def f(s): return list(set(s))", "def f(s): return [*{c for c in s}]"]
    words = [first + second for first in "abcdefghijklm" for second in "nopqrstuvwxyz"]
    row = audit("assert f('a') == ['a']\n" + "".join(f"assert f({w!r}) == {[*w]}\n" for w in words), references)
    assert row["diagnoses"] == ["sound"] + ["flaky"] * len(words)


def test_harden_settles_no_dispute_and_pins_no_date_or_luck(tmp_path):
    age = "import datetime\ndef f(year): return max(0, datetime.date.today().year - year)"
    cases = {
        "leap": case(
            "assert f(2024)\nassert not f(2023)\nassert f(4)\nassert not f(1900)", ["def f(y): return y % 4 == 0"]
        ),
        "age": case(f"assert f(9000) == 0\nassert f(2100) == 0\nassert f(2000) == {THIS_YEAR - 2000}", [age]),
        "coin": case(
            "assert f(0) == 0\nassert f(-5) == -5",
            ["import random\ndef f(n): return n + (n > 0) * random.randrange(2)"],
        ),
    }
    rows = by_task(keyvet.harden(**inputs_of(cases), out=tmp_path / "out", budget=200).out / "suites.jsonl")
    assert all(row["cases"] for row in rows.values())
    assert "(1900)" not in rows["leap"]["test"]
    assert passes_plainly("def f(year): return max(0, 2099 - year)", rows["age"]["test"])
    assert passes_plainly("def f(n): return n if n <= 0 else None", rows["coin"]["test"])
